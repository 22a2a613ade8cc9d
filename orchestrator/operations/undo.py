"""`undo` and `rewind`. Either all of it is taken back, or nothing changes."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from orchestrator.core.changes import USER, FileChange, Outcome, Place
from orchestrator.core.errors import Conflict, InputError
from orchestrator.core.frozen import frozen
from orchestrator.core.stop import interruptible
from orchestrator.core.wording import some
from orchestrator.ledger.intents import Intent
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.scope import step_of
from orchestrator.operations.corrections import read_corrections
from orchestrator.operations.derived import follow_results
from orchestrator.operations.naming import items_named
from orchestrator.operations.open import Job, locked_run, open_job, writing_to
from orchestrator.operations.options import Options, Watcher
from orchestrator.planning.retraction import withdraw_predictions
from orchestrator.planning.reuse import withdraw_procedure
from orchestrator.sinks.output.file import write_results
from orchestrator.sinks.output.versions import missing_output
from orchestrator.workspace.files import Moved
from orchestrator.workspace.journal import Journal
from orchestrator.workspace.undo import Reversal


@frozen
class TakenBack:
    run: str
    batches: int
    items: int
    files: int
    problem: str | None
    """Why the output file could not follow."""
    named: Sequence[str] = ()
    """If items were chosen one by one: their names."""
    others: Sequence[str] = ()
    """The names of those that went with them, being of the same group."""


async def undo_batch(name: str | None, batch: int, options: Options, watcher: Watcher) -> TakenBack:
    async with writable(name, options, watcher) as job:
        job.ledger.batches.get(batch)
        kept = [outcome for outcome in job.ledger.batches.outcomes(batch) if outcome.undone_after is None]
        return take_back(job, {batch: kept} if kept else {}, force=options.force)


async def undo_items(
    name: str | None, items: Sequence[str], batch: int | None, options: Options, watcher: Watcher
) -> TakenBack:
    """Each of `items` is an id, a path, a folder or a glob."""
    async with writable(name, options, watcher) as job:
        batches, named = job.ledger.batches, items_named(job.ledger, items)
        wanted = named.items
        if batch is None and (own := (wanted - named.one_by_one).intersection(batches.items_by(USER))):
            wanted = wanted - own
            names = [job.ledger.items.get(number).name for number in sorted(own)]
            job.notice(f"Your corrections stay: {some(names)}. To drop one, give its id.")
        places = [(batches.holding(number) if batch is None else batch, number) for number in wanted]
        found = in_place(job.ledger, places)
        going = {outcome.item.number for kept in found.values() for outcome in kept}
        if absent := [typed for typed, numbers in named.by_name.items() if going.isdisjoint(numbers)]:
            where = "" if batch is None else f" in batch {batches.get(batch).number}"
            raise InputError(
                f"Nothing of {', '.join(absent)} is in place{where}, so nothing was taken back. "
                "`orchestrator diff --stat` lists what is."
            )
        return _take_back_named(job, found, wanted, force=options.force)


async def undo_places(name: str | None, places: Collection[Place], options: Options, watcher: Watcher) -> TakenBack:
    async with writable(name, options, watcher) as job:
        return _take_back_named(job, in_place(job.ledger, places), {item for _, item in places})


def _take_back_named(job: Job, batches: dict[int, list[Outcome]], named: set[int], *, force: bool = False) -> TakenBack:
    items = [outcome.item for kept in batches.values() for outcome in kept]
    return replace(
        take_back(job, batches, force=force),
        named=list(dict.fromkeys(item.name for item in items if item.number in named)),
        others=list(dict.fromkeys(item.name for item in items if item.number not in named)),
    )


def in_place(ledger: Ledger, places: Collection[Place]) -> dict[int, list[Outcome]]:
    """By batch, those of these outcomes that have not been taken back, and those that go together with them."""
    wanted, found = set(places), dict[int, list[Outcome]]()
    for number in sorted({batch for batch, _ in wanted}):
        kept = [outcome for outcome in ledger.batches.outcomes(number) if outcome.undone_after is None]
        named = [outcome for outcome in kept if (number, outcome.item.number) in wanted]
        if named:
            found[number] = kept if named[0].item.group else named  # A group lands as a batch of its own.
    return found


async def rewind_run(name: str | None, to: int, options: Options, watcher: Watcher) -> TakenBack:
    async with writable(name, options, watcher) as job:
        if to:
            job.ledger.batches.get(to)
        later = {batch.number: kept for batch, kept in job.ledger.batches.kept(after=to) if batch.worker != USER}
        if own := [str(batch.number) for batch in job.ledger.batches.all(to) if batch.worker == USER and batch.kept]:
            job.notice(f"Your corrections stay: batch {some(own)}. `orchestrator undo --batch N` drops them.")
        return take_back(job, later, rewind_to=to, force=options.force)


@asynccontextmanager
async def writable(name: str | None, options: Options, watcher: Watcher) -> AsyncIterator[Job]:
    """Opens a run for an undo, a redo or a correction. Afterwards, the steps that read its rows follow the change."""
    async with locked_run(name, options, watcher) as (folder, lock):
        with writing_to(folder, lock, watcher) as ledger:
            async with open_job(ledger, ledger.setup, lock, options, watcher) as job:
                read_corrections(ledger, job.workspace, job.notice)
                yield job
                follow_results(job)


def stuck(job: Job, places: Collection[Place]) -> set[Place]:
    """Returns the places that cannot be taken back, since a later edit is in the way. It changes nothing."""

    def goes_back(batches: dict[int, list[Outcome]]) -> bool:
        try:
            _reversal(job, batches, force=False).changes()
        except Conflict:
            return False
        return True

    found, batches = set[Place](), in_place(job.ledger, places)
    if goes_back(batches):
        return found
    for number, kept in batches.items():
        units = [kept] if kept[0].item.group else [[each] for each in kept if each.changes]
        for together in units:
            if not goes_back({number: together}):
                found.update((number, each.item.number) for each in together)
    return found


def _reversal(job: Job, batches: dict[int, list[Outcome]], *, force: bool) -> Reversal:
    """Works out how to take these outcomes back, newest first. It writes nothing."""
    root, going = job.workspace.root, {outcome.item.number for kept in batches.values() for outcome in kept}
    reversal, retired = Reversal(root), job.ledger.items.retired()
    # An item's first change cannot go alone: the second would still count as done, and nothing would redo the first.
    done_again = job.ledger.batches.done_again() if retired & going else {}
    for outcome in (each for kept in batches.values() for each in kept if each.changes):
        if (later := done_again.get(outcome.item.number)) and later not in going:
            raise Conflict(
                f"Nothing was changed, because a refresh or a later round has done {outcome.item.name} again since. "
                "`orchestrator undo --item PATH` takes back both of its changes."
            )
    for number in sorted(batches, reverse=True):
        changes = [change for outcome in batches[number] for change in outcome.changes]
        # The file of a retired item may have left with it.
        reversal.take_back([each for each in batches[number] if each.item.number in retired], force=True)
        listed = [each for each in batches[number] if each.item.number not in retired]
        if not (reversal.take_back(listed, force=force) or force):
            raise _not_here(number, [change.path for change in changes])
        # Equal bytes do not make it the same file: undoing the later batch would then take this one's away.
        for path in (change.path for change in changes if not change.after):
            if job.ledger.batches.creators_since(number, path) - going and (root / path).exists():
                reversal.refuse(path, "a later batch has given its name to another file")
        # The later change is recorded under the new name, where nothing would find it any more.
        for path in (change.path for change in changes if change.renamed_from):
            if job.ledger.batches.editors_since(number, path) - going and (root / path).exists():
                reversal.refuse(path, "a later batch has changed it under its new name")
    if not force and (outputs := list(filter(None, map(missing_output, _steps_of(job.ledger, batches))))):
        raise _not_here(max(batches), outputs)
    return reversal


def _writes(job: Job, reversal: Reversal) -> list[FileChange]:
    changes = reversal.changes()
    if reversal.absent:
        job.notice(f"Left as they are, since the change was not in them: {some(sorted(reversal.absent))}")
    if blocked := [name for change in changes if (name := job.workspace.read_only(change))]:
        raise Conflict(
            f"Nothing was changed. Read-only: {', '.join(blocked)}. Allow writing (chmod u+w), and try again."
        )
    return changes


def _steps_of(ledger: Ledger, batches: dict[int, list[Outcome]]) -> list[StepLedger]:
    indexes = {step_of(outcome.item.number) for kept in batches.values() for outcome in kept}
    return [step for step in ledger.steps if step.index in indexes]


def _not_here(batch: int, paths: list[str]) -> Conflict:
    return Conflict(
        f"Nothing was changed or recorded, because the change of batch {batch} is not here: {some(paths)}.\n"
        "If it is on another branch or in a stash, go back to it and try again. "
        "If it is gone for good, `undo` or `rewind` with --force counts it as taken back."
    )


def take_back(
    job: Job,
    batches: dict[int, list[Outcome]],
    rewind_to: int | None = None,
    also: Callable[[Sequence[FileChange]], None] | None = None,
    *,
    force: bool = False,
) -> TakenBack:
    """Writes the files back and records that, in one transaction.

    `also` is called inside that transaction, with the changes that were written.
    """
    ledger, journal = job.ledger, Journal(job.workspace, job.ledger)
    with interruptible(job.stop):
        changes = _writes(job, _reversal(job, batches, force=force))
    outcomes = [outcome for kept in batches.values() for outcome in kept]
    touched = _steps_of(ledger, batches)
    # A rewind also reopens failures, in whatever step they are.
    steps = touched if rewind_to is None else [step for step in ledger.steps if step.is_listed]
    # To drop a correction of one's own says nothing against the plan.
    work = {number: kept for number, kept in batches.items() if ledger.batches.get(number).worker != USER}
    faulted = _steps_of(ledger, work)
    # The cache is cleared first, so that a kill in between cannot let a rejected answer come back.
    plan_keys = [step.step_state.plan_key for step in (faulted if touched else steps)]
    job.cache.evict(filter(None, [*plan_keys, *(outcome.cache_key for outcome in outcomes)]))
    for step in faulted:
        withdraw_procedure(step)
    try:
        journal.write(Intent(changes))
    except Moved as moved:
        raise Conflict(f"Nothing was changed: {moved} has just been saved, or is behind a link. Try again.") from None
    with journal.committing(changes):
        for number, kept in batches.items():
            ledger.batches.mark_undone(number, [outcome.item.number for outcome in kept])
        ledger.notes.follow_batches(rewind_to)
        if also:
            also(changes)
        if rewind_to is not None:
            ledger.items.reopen_after(rewind_to)
            ledger.requests.forget_replays()
            # A file that later rounds had done with has its findings back.
            for step in touched:
                if step.recipe.items.findings:
                    step.step_state.refresh_due = True
        has_work = ledger.items.tally().pending or any(each.step_state.refresh_due for each in touched)
        if has_work and (outcomes or ledger.state[0] == "finished"):
            ledger.set_state("paused")
        for step in touched:
            step.step_state.verify_at_end_problem = None
        for step in steps:
            withdraw_predictions(step, [outcome.item.number for outcome in outcomes], is_rewind=rewind_to is not None)
            # If this command is cut off, the next one writes the output file.
            step.step_state.results_due = step.recipe.output is not None
    for step in steps:
        write_results(step, job.workspace, job.notice)
    journal.flush()
    problem = next(filter(None, (step.step_state.output_problem for step in steps)), None)
    return TakenBack(ledger.name, len(batches), len(outcomes), len(changes), problem)
