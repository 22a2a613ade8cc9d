"""Takes a run from wherever it stands to its next stop: each step in turn, and then the wind-up."""

import asyncio
import sqlite3
import sys
from contextlib import suppress
from dataclasses import dataclass, field

from orchestrator.core.errors import InputError, Interrupted, OrchestratorError, Paused
from orchestrator.engines.batch_api.options import BatchOptions
from orchestrator.ledger.database import disk_trouble
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.records import RunState
from orchestrator.ledger.status import Status, read_status
from orchestrator.operations.commit.uncommitted import record_uncommitted
from orchestrator.operations.consent import has_checks
from orchestrator.operations.job import Job
from orchestrator.operations.options import Options, Watcher
from orchestrator.operations.status import with_workspace
from orchestrator.operations.step import open_step
from orchestrator.planning.retraction import Retraction
from orchestrator.planning.reuse import leave_procedure
from orchestrator.sinks.output_file import write_results
from orchestrator.sinks.verify import Verifier
from orchestrator.workspace.in_place import Shell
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
    ledger, steps = job.ledger, _Steps(job, options, watcher, retry)
    if options.mode == "run" and any(has_checks(step.recipe) for step in ledger.steps):
        record_uncommitted(ledger)
    ledger.set_state("running")
    first_batch = ledger.batches.latest()
    error: OrchestratorError | None = None
    try:
        await steps.run()
    except OrchestratorError as stopped:
        error = stopped
    except asyncio.CancelledError:
        error = Interrupted("Stopped at once.")
    except (OSError, sqlite3.OperationalError) as trouble:
        error = disk_trouble(trouble, ledger.folder)
    if isinstance(error, InputError) and ledger.batches.latest() > first_batch:
        error = Paused(str(error))  # Exit 2 would say that nothing was changed.
    error = steps.wind_up(error)
    if isinstance(error, InputError):
        raise error
    return RunResult(with_workspace(read_status(ledger, failures=FAILURES_LISTED), ledger), error)


class _Steps:
    def __init__(self, job: Job, options: Options, watcher: Watcher, retry: bool) -> None:
        self._job, self._options, self._watcher, self._retry = job, options, watcher, retry
        self._current = job.ledger.steps[0]

    async def run(self) -> None:
        step = self._current
        shell = self._job.shell_for(step.recipe)
        self._retract_untrusted(step, shell)
        await self._work(step, shell)
        if self._options.mode == "run" and not step.items.tally().pending:
            await self._finish(step, shell)

    def _retract_untrusted(self, step: StepLedger, shell: Shell) -> None:
        """A step with nothing pending is reopened only if the user asks for that, or has edited its recipe."""
        retraction = Retraction(step, shell.workspace, self._job.notice)
        if self._retry or step.items.tally().pending:
            retraction.flagged()
        if self._retry:
            retraction.uncertified()
        retraction.lapsed()

    async def _work(self, step: StepLedger, shell: Shell) -> None:
        options, watcher = self._options, self._watcher
        last = sys.maxsize if options.limit is None else step.items.last_of_first(options.limit)
        if not (step.items.count_pending(last) or step.submissions.open()):
            return
        verifier = Verifier(step, shell)
        if options.mode == "run" and step.recipe.verify:
            self._job.events.activity("Running verify before the first change")
            await verifier.require_green(_paths_to_verify(step))
        async with open_step(self._job, step, shell, verifier, options) as opened:
            await opened.agree_on_plan(last, watcher)
            if options.mode != "plan":
                confirm = watcher.confirm if watcher.can_ask else None
                await opened.do_pending(last, BatchOptions(options.detach, options.resubmit, confirm))

    async def _finish(self, step: StepLedger, shell: Shell) -> None:
        job, problem = self._job, None
        if command := step.recipe.verify_at_end:
            write_results(step.recipe, job.workspace, job.ledger, job.notice)
            job.events.activity("Running verify_at_end")
            result = await shell.run(command)
            problem = None if result.ok else f"The changes are kept, but verify_at_end {result.failure}"
        step.step_state.verify_at_end_problem = problem
        tally = step.items.tally()
        # A run that uses nothing from earlier ones leaves nothing for later ones.
        if tally.done and job.cache.reuse and not (tally.failed or tally.undone or problem or step.batches.flagged()):
            leave_procedure(step, job.notice)

    def wind_up(self, error: OrchestratorError | None) -> OrchestratorError | None:
        job, ledger, step = self._job, self._job.ledger, self._current
        try:
            if self._options.mode == "run" and not (isinstance(error, InputError) and _has_no_plan_to_follow(step)):
                write_results(step.recipe, job.workspace, ledger, job.notice)
                Journal(job.workspace, ledger).flush()
        except (OSError, sqlite3.OperationalError) as trouble:
            error = error or disk_trouble(trouble, ledger.folder)
        job.cache.flush()  # The state is the last write: a finished run has nothing left to lose to a kill.
        state: RunState = "paused" if error or ledger.items.tally().pending else "finished"
        # If even this cannot be written, the run reads as interrupted, and resumes the same.
        with suppress(sqlite3.OperationalError):
            ledger.set_state("interrupted" if isinstance(error, Interrupted) else state, str(error) if error else None)
        return error


def _paths_to_verify(step: StepLedger) -> list[str]:
    """The latest batch's files, or before there is one those of the first items."""
    batches = step.batches
    for batch in reversed(batches.all(max(0, batches.latest() - 20))):
        kept = [outcome for outcome in batches.outcomes(batch.number) if outcome.undone_after is None]
        if paths := [change.path for outcome in kept for change in outcome.changes if change.after]:
            return paths
    last = step.items.last_of_first(step.recipe.batch.size or FIRST_PATHS)
    first = (attempt.item for attempt in step.items.pending(last))
    return [path for item in first if not item.problem and (path := item.target or item.path)]


def _has_no_plan_to_follow(step: StepLedger) -> bool:
    """Then the output keeps the rows that were reopened for a plan which has just been declined or refused."""
    plan = step.plan()
    if plan is None or (step.recipe.output and plan.has_unproven_script):
        return True
    return not (step.batches.all() and step.agreed_plan)
