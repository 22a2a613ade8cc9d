"""A review's redo: takes items back, and has the sub-agent do them again with the user's comment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from orchestrator.core.changes import Batch, FileChange, Outcome, Place
from orchestrator.core.errors import InputError, Interrupted, OrchestratorError
from orchestrator.core.frozen import frozen
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt
from orchestrator.core.proposal import Proposal
from orchestrator.core.wording import STAYS_UNDONE, some
from orchestrator.ledger.ledger import StepLedger
from orchestrator.notes.editing import add_note
from orchestrator.operations.execute import execute, mark_current
from orchestrator.operations.flags import models_with_flags, with_flags
from orchestrator.operations.notices import tell_of_new_model
from orchestrator.operations.open import Job
from orchestrator.operations.options import Opened, Options, Watcher
from orchestrator.operations.requirements import require_stored_keys
from orchestrator.operations.rows_file import require_same_rows
from orchestrator.operations.step import OpenStep, open_step
from orchestrator.operations.undo import in_place, take_back, writable
from orchestrator.planning.reuse import withdraw_procedure
from orchestrator.sinks.output.file import write_results
from orchestrator.sinks.review import ask_again, sent_back
from orchestrator.sinks.verify import Verifier
from orchestrator.workspace.drafts import merged_onto
from orchestrator.workspace.journal import Journal


@frozen
class Redone:
    batches: range
    """The numbers of the batches that the redo has landed."""
    problems: list[str]


async def redo_items(
    name: str, comments: Mapping[Place, str], options: Options, watcher: Watcher, *, pin: str = ""
) -> Redone:
    """Only these items are worked on, each with its comment. `pin` becomes a pinned note.

    If it raises, they are still in place, unless the error is `Interrupted`.
    """
    async with writable(name, options, watcher) as job:
        ledger, before = job.ledger, job.ledger.batches.latest()
        if not (batches := in_place(ledger, comments)):
            raise InputError(f"These items have been taken back already. {STAYS_UNDONE}")
        step, *others = (ledger.steps[index] for index in {ledger.batches.get(number).step for number in batches})
        if others:
            raise InputError("A comment is for the items of one step. Send those of each step back by themselves.")
        retired = step.items.retired()
        require_stored_keys(ledger.name, ledger.setup, [step.plan()])
        require_same_rows(step, job.notice)
        if any(each.item.number in retired for outcomes in batches.values() for each in outcomes):
            raise InputError(
                "A refresh or a later round has retired this work, or done it again. Send the later batch back instead."
            )
        if not step.agreed_plan:
            raise InputError("This run's edited recipe has no agreed plan yet. Run `orchestrator resume` first.")

        def record(reverted: Sequence[FileChange]) -> None:
            # A draft that lacked the edits made since would be dropped, and the first answer's work with it.
            now = {change.path: change.after for change in reverted}
            for number, outcomes in batches.items():
                drafts = [replace(each, changes=merged_onto(each.changes, now)) for each in outcomes]
                ask_again(step, number, attempts_for(ledger.batches.get(number), drafts, comments))
            if pin:
                add_note(step, pin, pinned=True)

        shell, setup, models = job.shell_for(step.recipe), ledger.setup, step.models
        verifier = Verifier(step, shell)
        new_models = models_with_flags(step.recipe, models, options)
        ledger.save_setup(with_flags(setup, options))
        step.models = new_models
        async with open_step(job, step, shell, verifier, options) as opened:
            opened.workers.models.in_rounds = False  # The user is waiting for this answer.
            try:
                await opened.workers.prepare_redo()
            except BaseException:
                ledger.save_setup(setup)  # The run takes on the flags' model only if that gives it a sub-agent.
                step.models = models
                raise
            tell_of_new_model(step, models, step.models, step.recipe, job.notice)
            mark_current(step)
            if pin:
                # A pin that does not fit is refused before any file is touched.
                with ledger.database.rehearsal():
                    add_note(step, pin, pinned=True)
            if step.recipe.verify:
                job.events.activity("Running verify before the first change")
                changes = (change for outcomes in batches.values() for each in outcomes for change in each.changes)
                await verifier.require_green([change.path for change in changes if change.after])
            take_back(replace(job, workspace=shell.workspace), batches, also=record)
            problems = await _work(job, step, opened, [each.item.number for kept in batches.values() for each in kept])
        if not ledger.items.tally().pending:
            problems += await _go_on(job, options, watcher)
            withdraw_procedure(step)  # The plan may have just been saved, and it made what the user sent back.
        return Redone(range(before + 1, ledger.batches.latest() + 1), problems)


def attempts_for(batch: Batch, outcomes: list[Outcome], comments: Mapping[Place, str]) -> list[Attempt]:
    """The other items of a group come back too, and are told whom the comment is about."""
    named = [each.item for each in outcomes if (batch.number, each.item.number) in comments]
    aside = (
        f"About {some([item.name for item in named])}, which this item goes together with. "
        f"Keep this draft unless it must follow: {comments[batch.number, named[0].number]}"
    )
    return [
        sent_back(
            Proposal(Input(Attempt(each.item, comment=each.comment)), batch.worker, each.changes, each.result),
            comments.get((batch.number, each.item.number), aside),
        )
        for each in outcomes
    ]


async def _go_on(job: Job, options: Options, watcher: Watcher) -> list[str]:
    """Later steps follow the new answer, and the run ends as usual. Gives what went wrong."""
    later = job.ledger.steps[1:]
    if not all(step.is_listed for step in later):
        return []  # A step that has not started waits for `resume`.
    if job.ledger.setup.engine == "batch" and any(step.is_outdated for step in later):
        return ["The later steps have yet to follow. `orchestrator resume` sends them to the batch API."]
    try:
        result = await execute(job, options, watcher)
    except InputError as error:
        return [str(error)]
    if isinstance(result.error, Interrupted):
        raise result.error
    return [*result.status.problems, *([str(result.error)] if result.error else [])]


async def _work(job: Job, step: StepLedger, opened: OpenStep, numbers: list[int]) -> list[str]:
    """Gives what stopped it, if anything did."""
    ledger, reason = job.ledger, None
    ledger.set_state("running")
    job.events.emit(Opened(ledger.folder, resumed=True))
    try:
        await opened.do_again(numbers)
    except Interrupted:
        raise
    except OrchestratorError as error:
        reason = str(error)
    finally:
        write_results(step, job.workspace, job.notice)
        Journal(job.workspace, ledger).flush()
        ledger.set_state("interrupted" if job.stop.asked else "paused", reason)
    return [f"{reason}\nYour comment is kept, and `orchestrator resume` does what is left with it."] if reason else []
