"""Takes back what a script did once it is no longer trusted, so that those items are done again."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from orchestrator.core.changes import FileChange, Outcome
from orchestrator.core.errors import ItemError
from orchestrator.core.plan import Plan
from orchestrator.ledger.agreement import all_plans
from orchestrator.ledger.intents import Intent
from orchestrator.operations.job import Job
from orchestrator.workspace.files import Moved
from orchestrator.workspace.journal import Journal


def retract_flagged(job: Job) -> None:
    _retract(job, [batch.number for batch in job.ledger.batches.flagged()], "the script was dropped")


def retract_uncertified(job: Job) -> None:
    """Only a run from before scripts needed a certificate has such rows."""
    if job.recipe.output:
        _retract(job, _batches_of(job, lambda plan: plan.has_unproven_script), "the script had no certificate")


def retract_lapsed(job: Job) -> None:
    """After an edit to the recipe, a certificate may be for another job, or for a looser promise."""
    ledger, plan = job.ledger, job.ledger.plan()
    samples = ledger.samples.among(plan.certificates if plan else None)
    is_too_loose = any(sample.promised < job.recipe.agreement for sample in samples)
    if plan is None or is_too_loose:
        _retract(job, _batches_of(job, lambda each: each.certificates is not None), "the recipe was edited")
    if plan and is_too_loose:
        ledger.adopt(replace(plan, certificates=None))


def _batches_of(job: Job, wanted: Callable[[Plan], bool]) -> list[int]:
    plans = [number for number, plan in all_plans(job.ledger) if wanted(plan)]
    return [batch for number in plans for batch in job.ledger.batches.unreviewed_by_script(number)]


def _retract(job: Job, batches: Iterable[int], why: str) -> None:
    """What the user has kept in a review stays, and so does a change to a file that has changed since."""
    count = 0
    for batch in sorted(batches, reverse=True):
        outcomes = [each for each in job.ledger.batches.outcomes(batch) if _may_go(job, each)]
        if outcomes and _take_back(job, batch, outcomes):
            count += len(outcomes)
    if count:
        job.notice(f"Items that a script did are done again, because {why}: {count:,}.")


def _may_go(job: Job, outcome: Outcome) -> bool:
    if outcome.undone_after is not None or outcome.approved:
        return False
    try:
        undoing = _inverse(outcome)
        return all(job.workspace.read(c.path) == c.before and not job.workspace.read_only(c) for c in undoing)
    except ItemError:
        return False


def _inverse(outcome: Outcome) -> list[FileChange]:
    return [FileChange(change.path, change.after, change.before) for change in outcome.changes]


def _take_back(job: Job, batch: int, outcomes: list[Outcome]) -> bool:
    """False if a file has just been saved. Then the batch stays as it is."""
    ledger, journal = job.ledger, Journal(job.workspace, job.ledger)
    changes, numbers = [c for each in outcomes for c in _inverse(each)], [each.item.number for each in outcomes]
    if is_pretended := ledger.setup.dry or not changes:
        job.workspace.pretend(changes)
    else:
        try:
            journal.write(Intent(changes))
        except Moved:
            return False
    with ledger.transaction() if is_pretended else journal.committing(changes):
        ledger.batches.mark_undone(batch, numbers)
        ledger.items.mark(numbers, "pending", None)
        if job.recipe.output and not ledger.setup.dry:
            ledger.step_state.results_due = True
    return True
