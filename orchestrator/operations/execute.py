"""Carries a run from wherever it stands to its next stop: plan, show, ask, batches, and the wind-up."""

import asyncio
import sqlite3
import sys
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from orchestrator.billing.model_pool import ModelPool
from orchestrator.checks.command import Checker
from orchestrator.core.errors import InputError, Interrupted, OrchestratorError, Paused
from orchestrator.core.events import Activity
from orchestrator.core.plan import Plan
from orchestrator.engines.batch_api.clients import BatchOptions
from orchestrator.ledger.database import disk_trouble
from orchestrator.ledger.records import RunState
from orchestrator.ledger.status import Status, read_status
from orchestrator.operations.consent import plan_needs_consent
from orchestrator.operations.engines import on_its_engine
from orchestrator.operations.job import Job
from orchestrator.operations.options import Options, Watcher
from orchestrator.operations.working import run_batches
from orchestrator.planning.certification import Certifier
from orchestrator.planning.preview import prepare
from orchestrator.planning.retraction import retract_flagged, retract_lapsed, retract_uncertified
from orchestrator.planning.reuse import leave_procedure
from orchestrator.process.shell import run_command
from orchestrator.sinks.files import Lander
from orchestrator.sinks.output_file import write_results
from orchestrator.workers.pool import WorkerPool
from orchestrator.workspace.journal import Journal

FAILURES_LISTED = 20
FIRST_PATHS = 5


@dataclass(frozen=True, slots=True)
class RunResult:
    status: Status
    error: OrchestratorError | None = None
    """What stopped the run, if it neither finished nor reached its limit."""
    not_previewed: list[str] = field(default_factory=list)
    """The steps that a plan or a dry run could not try."""

    @property
    def exit_code(self) -> int:
        return self.error.exit_code if self.error else int(bool(self.status.items.failed or self.status.problems))


async def execute(job: Job, options: Options, watcher: Watcher, *, retry: bool = False) -> RunResult:
    ledger = job.ledger
    ledger.set_state("running")
    first_batch = ledger.batches.latest()
    error: OrchestratorError | None = None
    try:
        _retract_untrusted(job, retry)
        await _work(job, options, watcher)
    except OrchestratorError as stopped:
        error = stopped
    except asyncio.CancelledError:
        error = Interrupted("Stopped at once.")
    except (OSError, sqlite3.OperationalError) as trouble:
        error = disk_trouble(trouble, ledger.folder)
    if isinstance(error, InputError) and ledger.batches.latest() > first_batch:
        error = Paused(str(error))  # Exit 2 would say that nothing was changed.
    error = _wind_up(job, options, error)
    if isinstance(error, InputError):
        raise error
    return RunResult(read_status(ledger, failures=FAILURES_LISTED), error)


def _retract_untrusted(job: Job, retry: bool) -> None:
    """A run with nothing pending is reopened only if the user asks for that, or has edited its recipe."""
    if retry or job.ledger.items.tally().pending:
        retract_flagged(job)
    if retry:
        retract_uncertified(job)
    retract_lapsed(job)


async def _work(job: Job, options: Options, watcher: Watcher) -> None:
    items = job.ledger.items
    last = sys.maxsize if options.limit is None else items.last_of_first(options.limit)
    if items.count_pending(last) or job.ledger.submissions.open():
        lander = Lander(job)
        if options.mode == "run" and job.recipe.verify:
            job.emit(Activity("Running verify before the first change"))
            await lander.verifier.require_green(_paths_to_verify(job))
        async with on_its_engine(job, options) as placed, aclosing(WorkerPool(placed, ModelPool(placed))) as workers:
            checker = Checker(placed)
            await _agree_on_plan(placed, workers, checker, last, options, watcher)
            if options.mode == "plan":
                return
            wishes = BatchOptions(options.detach, options.resubmit, watcher.confirm if watcher.can_ask else None)
            await run_batches(placed, workers, checker, lander, last, wishes)
    if options.mode == "run" and not items.tally().pending:
        await _verify_at_end(job)
        tally = items.tally()
        if tally.done and not (
            tally.failed or tally.undone or job.ledger.step_state.verify_at_end_problem or job.ledger.batches.flagged()
        ):
            leave_procedure(job)


async def _agree_on_plan(
    job: Job, workers: WorkerPool, checker: Checker, last: int, options: Options, watcher: Watcher
) -> None:
    ledger = job.ledger
    if ledger.setup.agreed_plan and (plan := ledger.plan()):
        await workers.follow(await _with_certificate(job, Certifier(job, workers, checker, last), plan))
        return
    asking = plan_needs_consent(job.recipe, ledger.setup, options) and not options.yes
    job.emit(await prepare(job, workers, checker, last, thorough=asking or options.mode == "plan"))
    if asking and not watcher.confirm("Go ahead?"):
        job.cache.evict(filter(None, [ledger.step_state.plan_key]))
        raise InputError(
            "The plan was declined, and nothing was changed. For another, edit the recipe or pass --fresh."
        )
    ledger.amend_setup(agreed_plan=True)


async def _with_certificate(job: Job, certifier: Certifier, plan: Plan) -> Plan:
    """An agreed plan's script may still lack its sample, such as after a small --limit."""
    if (settled := await certifier.settle(plan)) == plan:
        return plan
    with job.ledger.transaction():
        job.ledger.adopt(settled)
        if (settled.script, settled.disputed) != (plan.script, plan.disputed):
            retract_uncertified(job)
    return settled


def _paths_to_verify(job: Job) -> list[str]:
    """The latest batch's files, or before there is one those of the first items."""
    batches = job.ledger.batches
    for batch in reversed(batches.all(max(0, batches.latest() - 20))):
        kept = [outcome for outcome in batches.outcomes(batch.number) if outcome.undone_after is None]
        if paths := [change.path for outcome in kept for change in outcome.changes if change.after]:
            return paths
    last = job.ledger.items.last_of_first(job.recipe.batch.size or FIRST_PATHS)
    first = (attempt.item for attempt in job.ledger.items.pending(last))
    return [path for item in first if not item.problem and (path := item.target or item.path)]


async def _verify_at_end(job: Job) -> None:
    problem = None
    if command := job.recipe.verify_at_end:
        write_results(job.ledger.steps[0], job.workspace, job.notice)
        job.emit(Activity("Running verify_at_end"))
        result = await run_command(job.children, command, cwd=job.workspace.root, params=job.recipe.params)
        problem = None if result.ok else f"The changes are kept, but verify_at_end {result.failure}"
    job.ledger.step_state.verify_at_end_problem = problem


def _wind_up(job: Job, options: Options, error: OrchestratorError | None) -> OrchestratorError | None:
    ledger = job.ledger
    try:
        if options.mode == "run" and not (isinstance(error, InputError) and _has_no_plan_to_follow(job)):
            write_results(ledger.steps[0], job.workspace, job.notice)
            Journal(job.workspace, ledger).flush()
    except (OSError, sqlite3.OperationalError) as trouble:
        error = error or disk_trouble(trouble, ledger.folder)
    job.cache.flush()  # The state is the last write: a finished run has nothing left to lose to a kill.
    state: RunState = "paused" if error or ledger.items.tally().pending else "finished"
    # If even this cannot be written, the run reads as interrupted, and resumes the same.
    with suppress(sqlite3.OperationalError):
        ledger.set_state("interrupted" if isinstance(error, Interrupted) else state, str(error) if error else None)
    return error


def _has_no_plan_to_follow(job: Job) -> bool:
    """Then the output keeps the rows that were reopened for a plan which has just been declined or refused."""
    ledger, plan = job.ledger, job.ledger.plan()
    if plan is None or (job.recipe.output and plan.has_unproven_script):
        return True
    return not (ledger.batches.latest() and ledger.setup.agreed_plan)
