"""Takes a run from wherever it stands to its next stop: each step in turn, and then the record of how it ended."""

import asyncio
import sqlite3
from contextlib import suppress
from dataclasses import field, replace

from orchestrator.core.errors import InputError, Interrupted, OrchestratorError, Paused
from orchestrator.core.frozen import frozen
from orchestrator.engines.engine import BatchOptions
from orchestrator.ledger.database import disk_trouble
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.ledger.records import RunState
from orchestrator.ledger.status import Status, read_status
from orchestrator.loop.precedence import whole_groups
from orchestrator.operations.commit.uncommitted import record_uncommitted
from orchestrator.operations.consent import has_checks
from orchestrator.operations.corrections import read_corrections
from orchestrator.operations.listing import has_ended_round, needs_listing, read_source, record_items
from orchestrator.operations.lost_answers import tell_of_lost_answers
from orchestrator.operations.missing_changes import take_back_partly_missing
from orchestrator.operations.notices import tell_of_empty_lists
from orchestrator.operations.open import Job
from orchestrator.operations.options import Options, StepStarted, Watcher
from orchestrator.operations.status import with_workspace
from orchestrator.operations.step import open_step
from orchestrator.planning.retraction import Retraction
from orchestrator.planning.reuse import save_procedure
from orchestrator.planning.student.advice import require_packages
from orchestrator.sinks.output.file import would_change_output, write_results
from orchestrator.sinks.verify import Verifier
from orchestrator.workspace.in_place import Shell
from orchestrator.workspace.journal import Journal

FAILURES_LISTED = 20
FIRST_PATHS = 5


@frozen
class RunResult:
    status: Status
    error: OrchestratorError | None = None
    """What stopped the run, if it neither finished nor reached its limit."""
    not_previewed: list[str] = field(default_factory=list)
    """The steps that a plan or a dry run could not try."""

    would_change: bool = False
    """A dry run with --exit-code has found something to do."""

    @property
    def exit_code(self) -> int:
        if self.error:
            return self.error.exit_code
        return int(bool(self.status.items.failed or self.status.problems or self.would_change))


async def execute(job: Job, options: Options, watcher: Watcher, *, retry: bool = False) -> RunResult:
    ledger, steps = job.ledger, _Steps(job, options, watcher, retry)
    if options.mode == "run" and any(has_checks(step.recipe) for step in ledger.steps):
        record_uncommitted(ledger)
    ledger.set_state("running")
    first_batch = ledger.batches.latest()
    error: OrchestratorError | None = None
    try:
        read_corrections(ledger, job.workspace, job.notice)
        await steps.run()
    except OrchestratorError as stopped:
        error = stopped
    except asyncio.CancelledError:
        error = Interrupted("Stopped at once.")
    except (OSError, sqlite3.OperationalError) as trouble:
        error = disk_trouble(trouble, ledger.folder)
    if isinstance(error, InputError) and ledger.batches.latest() > first_batch:
        error = Paused(str(error))  # Exit 2 would say that nothing was changed.
    if error and steps.current.step_name and not isinstance(error, Interrupted):
        error.args = (steps.current.labelled(str(error)),)
    error = steps.record_ending(error)
    if isinstance(error, InputError):
        raise error
    not_previewed = [step.step_name or "" for step in ledger.steps if options.mode != "run" and not step.is_listed]
    if not_previewed:
        job.notice(f"Not previewed: {', '.join(not_previewed)}. A step's items depend on what the steps before it do.")
    status = with_workspace(read_status(ledger, failures=FAILURES_LISTED), ledger)
    return RunResult(status, error, not_previewed, options.exit_code and steps.would_change)


class _Steps:
    """Goes through the steps for one command, and keeps what has to last from one step to the next."""

    def __init__(self, job: Job, options: Options, watcher: Watcher, retry: bool) -> None:
        self._job, self._options, self._watcher, self._retry = job, options, watcher, retry
        self._limit = options.limit
        """How many more items this command may do."""
        self._why_held: str | None = None
        self.current = job.ledger.steps[0]
        self.would_change = False

    async def run(self) -> None:
        job, steps = self._job, self._job.ledger.steps
        for step in steps:
            if self._options.mode != "plan" and (needs_listing(step) or step.items.tally().pending):
                require_packages(step.recipe)
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            shell = job.shell_for(step.recipe)
            self._retract_untrusted(step, shell)
            if needs_listing(step) or step.items.tally().pending:
                if self._limit == 0 or self._is_held(steps[: step.index]):
                    return
                await self._start(step, shell)
            self.current = step
            await self._work(step, shell, following)
            while has_ended_round(step):
                await self._list(step, shell)
                if self._limit != 0:
                    await self._work(step, shell, following)
            if not await self._end_step(step, shell, following):
                return
        has_items = any(step.items.last_number() > step.scope.base for step in steps)
        # A recipe with findings has reached its goal when it has no items.
        if not (has_items or self._options.exit_code or any(step.recipe.items.findings for step in steps)):
            raise InputError("No step has any items, so there is nothing to do.")

    def _is_held(self, earlier: list[StepLedger]) -> bool:
        """Whether trouble in an earlier step keeps the next one from starting. Only the user can waive that."""
        for step in earlier:
            if step.step_state.failures_waived or not (trouble := _trouble_of(step)):
                continue
            if not (self._options.keep_going or step.run.run_state.keeps_going):
                self._why_held = (
                    f"Stopped after step {step.step_name}: {trouble} "
                    "`orchestrator resume --keep-going` goes on to the next step regardless."
                )
                return True
            step.step_state.failures_waived = True
        return False

    async def _start(self, step: StepLedger, shell: Shell) -> None:
        job, self.current = self._job, step
        if job.stop.asked:
            raise Interrupted("Stopped before the next step.")
        if step.step_name:
            job.events.emit(StepStarted(step.index + 1, len(job.ledger.steps), step.step_name))
        if needs_listing(step):
            await self._list(step, shell)
            if self._retry and step.source_step:
                step.items.reopen()  # Rows that have just come back may have failed, or been undone, before they left.

    async def _list(self, step: StepLedger, shell: Shell) -> None:
        job = self._job
        if job.stop.asked:
            raise Interrupted("Stopped before listing the items.")
        if step.is_listed and step.is_outdated:
            take_back_partly_missing(step, shell)
        record_items(job, step, await read_source(job, step.recipe, shell, step), shell, self._options)

    def _retract_untrusted(self, step: StepLedger, shell: Shell) -> None:
        """Reopens the results of a script or the student that can no longer be trusted.

        A step with nothing pending is reopened only if the user asks for that, or has edited its recipe.
        """
        retraction = Retraction(step, shell.workspace, self._job.notice)
        if self._retry or step.items.tally().pending:
            retraction.flagged()
        if self._retry:
            retraction.uncertified()
        retraction.lapsed()
        if self._options.check_result:
            retraction.rejected_by(self._options.check_result)

    async def _work(self, step: StepLedger, shell: Shell, following: StepLedger | None) -> None:
        """Gets the step a plan if it has none, and does its pending items as far as the limit allows."""
        options, watcher = self._options, self._watcher
        last = step.scope.last if self._limit is None else step.items.number_of_nth_pending(self._limit)
        last = whole_groups(step, last)
        count, is_latest = step.items.count_pending(last), not (following and following.is_listed)
        if not (count or (is_latest and step.agreed_plan and step.submissions.open())):
            return
        self._limit = self._limit and max(0, self._limit - count)
        mark_current(step)
        verifier = Verifier(step, shell)
        if options.mode == "run" and step.recipe.verify:
            self._job.events.activity("Running verify before the first change")
            await verifier.require_green(_paths_to_verify(step))
        async with open_step(self._job, step, shell, verifier, options) as opened:
            has_preview = not step.agreed_plan
            await opened.agree_on_plan(last, watcher)
            if not has_preview:
                tell_of_lost_answers(opened.workers, last, self._job.notice)
            if options.mode != "plan":
                confirm = watcher.confirm if watcher.can_ask else None
                await opened.do_pending(last, BatchOptions(options.detach, options.resubmit, confirm))
            self._options = replace(options, reviewer=opened.reviewer)

    async def _end_step(self, step: StepLedger, shell: Shell, following: StepLedger | None) -> bool:
        """Gives whether the run can go on to the following step."""
        job = self._job
        if self._options.mode != "run":
            return self._end_preview(step, shell, following)
        if step.items.tally().pending:
            return False
        # Once a later step has begun, the workspace is no longer as this one left it, so only new work is a reason.
        has_news = following is None or following.step_state.listed_after != step.batches.work_before(following.index)
        if has_news or step.step_state.verify_at_end_problem:
            tell_of_empty_lists(step, job.notice)
            await self._verify_at_end(step, shell)
        if following:
            write_results(step, job.workspace, job.notice)
        return True

    def _end_preview(self, step: StepLedger, shell: Shell, following: StepLedger | None) -> bool:
        """A preview stops at the first change, since a later step would list the files without that change."""
        tally = step.items.tally()
        if step.recipe.items.findings and tally.done:
            self._job.notice(
                step.labelled("Only the first round is previewed, since the findings are listed from the disk.")
            )
        if step.recipe.output and (following or self._options.exit_code) and not tally.pending:
            self.would_change |= would_change_output(step, shell.workspace)
        else:
            self.would_change |= bool(tally.done or (step.recipe.items.findings and tally.total))
        # An earlier step's rows come from the ledger, which a dry run has too.
        reads_results = step.recipe.output and following and following.outline.from_step
        return not (tally.pending or (self.would_change and not reads_results))

    async def _verify_at_end(self, step: StepLedger, shell: Shell) -> None:
        """A step that has ended well also saves its plan as a procedure."""
        job, problem = self._job, None
        if command := step.recipe.verify_at_end:
            write_results(step, job.workspace, job.notice)
            job.events.activity("Running verify_at_end")
            result = await shell.run(command)
            problem = None if result.ok else f"The changes are kept, but verify_at_end {result.failure}"
        step.step_state.verify_at_end_problem = problem
        tally = step.items.tally()
        # A run that uses nothing from earlier ones leaves nothing for later ones.
        if tally.done and job.cache.reuse and not (tally.failed or tally.undone or problem or step.batches.flagged()):
            save_procedure(step, job.notice)

    def record_ending(self, error: OrchestratorError | None) -> OrchestratorError | None:
        job, ledger, step = self._job, self._job.ledger, self.current
        try:
            if self._options.mode == "run" and not (isinstance(error, InputError) and _has_no_plan_to_follow(step)):
                write_results(step, job.workspace, job.notice)
                Journal(job.workspace, ledger).flush()
        except (OSError, sqlite3.OperationalError) as trouble:
            error = error or disk_trouble(trouble, ledger.folder)
        job.cache.flush()  # The state is the last write: a finished run has nothing left to lose to a kill.
        state: RunState = "paused" if error or has_work_left(ledger) else "finished"
        # If even this cannot be written, the run reads as interrupted, and resumes the same.
        with suppress(sqlite3.OperationalError):
            ledger.set_state(
                "interrupted" if isinstance(error, Interrupted) else state, str(error) if error else self._why_held
            )
        return error


def has_work_left(ledger: Ledger) -> bool:
    return bool(ledger.items.tally().pending) or any(map(needs_listing, ledger.steps))


def mark_current(step: StepLedger) -> None:
    """Records that this step is about to do items. New failures hold the next step back, even after --keep-going."""
    if step.recipe.items.findings and not step.setup.dry:
        step.step_state.findings = replace(step.step_state.findings, is_open=True)
    if len(step.run.steps) > 1:
        with step.transaction():
            step.run.run_state.current_step, step.step_state.failures_waived = step.index, False


def _trouble_of(step: StepLedger) -> str | None:
    """The middle of the message that `_is_held` gives, or None if the step has ended well."""
    if failed := step.items.tally().failed:
        return f"{failed:,} of its items failed. `orchestrator resume --retry` tries them again, and"
    if step.step_state.verify_at_end_problem:
        return "its verify_at_end failed. `orchestrator resume` runs that again, and"
    if step.step_state.output_problem:
        return "its output file could not be written. `orchestrator resume` tries that again, and"
    return None


def _paths_to_verify(step: StepLedger) -> list[str]:
    """The latest batch's files, or before there is one those of the first items."""
    batches = step.batches
    for batch in reversed(batches.all(max(0, batches.latest() - 20))):
        kept = [outcome for outcome in batches.outcomes(batch.number) if outcome.undone_after is None]
        if paths := [change.path for outcome in kept for change in outcome.changes if change.after]:
            return paths
    last = step.items.number_of_nth_pending(step.recipe.batch.size or FIRST_PATHS)
    first = (attempt.item for attempt in step.items.pending(last))
    return [path for item in first if not item.problem and (path := item.target or item.path)]


def _has_no_plan_to_follow(step: StepLedger) -> bool:
    """Whether its plan was declined or refused. The output file then keeps the rows that were reopened for it."""
    plan = step.plan()
    if plan is None or (step.recipe.output and plan.has_unproven_script):
        return True
    return not (step.batches.has_landed() and step.agreed_plan)
