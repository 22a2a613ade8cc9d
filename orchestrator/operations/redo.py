"""A review's redo: takes items back, and has the sub-agent do them again with the user's comment."""

from collections.abc import Collection
from contextlib import aclosing
from dataclasses import dataclass

from orchestrator.billing.model_pool import ModelPool
from orchestrator.checks.command import Checker
from orchestrator.core.errors import InputError, Interrupted, OrchestratorError
from orchestrator.core.events import Activity
from orchestrator.core.item import Attempt
from orchestrator.loop.runner import Runner
from orchestrator.loop.scheduler import Queue
from orchestrator.notes.editing import add_note
from orchestrator.operations.engines import on_its_engine
from orchestrator.operations.job import Job
from orchestrator.operations.notices import tell_of_new_model
from orchestrator.operations.options import Opened, Options, Watcher, Working
from orchestrator.operations.resume import execute_in_workspace, require_stored_keys, with_flags
from orchestrator.operations.rows_file import require_same_rows
from orchestrator.operations.undo import Place, in_place, take_back, writable
from orchestrator.operations.working import why_stuck
from orchestrator.planning.reuse import withdraw_procedure
from orchestrator.sinks.files import Lander
from orchestrator.sinks.output_file import write_results
from orchestrator.sinks.review import call_in_agent
from orchestrator.workers.agent.request import require_comment, sent_back
from orchestrator.workers.pool import WorkerPool
from orchestrator.workspace.journal import Journal


@dataclass(frozen=True, slots=True)
class Redone:
    batches: range
    """The new ones."""
    problems: list[str]


async def redo_items(
    name: str, places: Collection[Place], comment: str, options: Options, watcher: Watcher, *, pin: bool = False
) -> Redone:
    """Only these items are worked on. If it raises, they are still in place, unless the error is `Interrupted`."""
    require_comment(comment)
    async with writable(name, options, watcher) as job:
        ledger, before = job.ledger, job.ledger.batches.latest()
        if not (batches := in_place(ledger, places)):
            raise InputError("These items have been taken back already. `orchestrator resume --retry` does them again.")
        require_stored_keys(ledger.name, ledger.setup, ledger.plan())
        require_same_rows(ledger.steps[0], job.notice)
        again = {
            number: [sent_back(Attempt(each.item, comment=each.comment), each, comment) for each in outcomes]
            for number, outcomes in batches.items()
        }

        def record() -> None:
            for number, attempts in again.items():
                ledger.items.mark([attempt.item.number for attempt in attempts], "pending", None)
                ledger.reviews.ask_again(number, attempts)
            if pin:
                add_note(ledger, comment, pinned=True)

        async with on_its_engine(job, options) as placed, aclosing(await _workers(placed, options)) as workers:
            if pin:
                # A pin that does not fit is refused before any file is touched.
                with ledger.database.rehearsal():
                    add_note(ledger, comment, pinned=True)
            changed = [c.path for outcomes in batches.values() for each in outcomes for c in each.changes if c.after]
            lander = Lander(job)
            if job.recipe.verify:
                job.emit(Activity("Running verify before the first change"))
                await lander.verifier.require_green(changed)
            take_back(job, batches, also=record)
            problems = await _work(placed, workers, lander, [each for attempts in again.values() for each in attempts])
        if not ledger.items.tally().pending:
            problems += (await execute_in_workspace(job, options, watcher)).status.problems
            withdraw_procedure(job)  # The plan that `carry` has just saved made what the user sent back.
        return Redone(range(before + 1, ledger.batches.latest() + 1), problems)


async def _workers(job: Job, options: Options) -> WorkerPool:
    """The sub-agent alone. The run takes on the flags' model and budget only if that gives it one."""
    setup = job.ledger.setup
    if not setup.agreed_plan:
        raise InputError("This run's edited recipe has no agreed plan yet. Run `orchestrator resume` first.")
    job.ledger.save_setup(with_flags(setup, options))
    workers = WorkerPool(job, ModelPool(job))
    workers.models.in_rounds = False  # The user is waiting for this answer.
    try:
        await call_in_agent(job, workers)
    except BaseException:
        job.ledger.save_setup(setup)
        await workers.aclose()
        raise
    tell_of_new_model(job.ledger.steps[0], setup.models, job.ledger.setup.models, job.recipe, job.notice)
    return workers


async def _work(job: Job, workers: WorkerPool, lander: Lander, attempts: list[Attempt]) -> list[str]:
    """Gives what stopped it, if anything did."""
    ledger, queue, reason = job.ledger, Queue.of(job, workers, attempts), None
    ledger.set_state("running")
    job.emit(Opened(ledger.folder, resumed=True))
    job.emit(Working(len(attempts)))
    try:
        with job.stop.gently(workers.models.stop):
            await Runner(job, workers, Checker(job), lander).run(queue, lambda: False)
        if job.stop.asked:
            raise Interrupted("Stopped. `orchestrator resume` does what is left, with your comment.")
        if queue.stopped_early or queue.blocked:
            raise why_stuck(queue)
    except Interrupted:
        raise
    except OrchestratorError as error:
        reason = str(error)
    finally:
        write_results(ledger.steps[0], job.workspace, job.notice)
        Journal(job.workspace, ledger).flush()
        ledger.set_state("interrupted" if job.stop.asked else "paused", reason)
    return [f"{reason}\nYour comment is kept, and `orchestrator resume` does what is left with it."] * bool(reason)
