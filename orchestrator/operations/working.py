"""Works through a run's pending items under its agreed plan: batches, the chores between them, and rounds."""

from collections.abc import Callable

from orchestrator.checks.command import Checker
from orchestrator.core.errors import Interrupted, Paused
from orchestrator.core.wording import some
from orchestrator.engines.batch_api.clients import BatchOptions
from orchestrator.loop.runner import Runner
from orchestrator.loop.scheduler import Queue
from orchestrator.models.conversation import estimate_tokens
from orchestrator.notes.consolidation import Consolidator
from orchestrator.notes.editing import require_pins_to_fit
from orchestrator.operations.job import Job
from orchestrator.operations.options import Working
from orchestrator.planning.distillation import Distiller
from orchestrator.sinks.files import Lander
from orchestrator.workers.pool import WorkerPool


async def run_batches(
    job: Job, workers: WorkerPool, checker: Checker, lander: Lander, last: int, wishes: BatchOptions
) -> None:
    ledger = job.ledger
    if agent := workers.agent:
        ledger.step_state.checkpoint_tokens = ledger.step_state.checkpoint_tokens or estimate_tokens(
            agent.checkpoint.size
        )
        ledger.step_state.notes_room = agent.notes_room
        require_pins_to_fit(ledger)
    queue, runner = Queue(job, workers, last), Runner(job, workers, checker, lander)
    # Each of these needs a moment with no batch in flight.
    chores = (Distiller(job, workers, checker, queue, last), Consolidator(job, workers))

    async def drain(is_full: Callable[[], bool]) -> None:
        while True:
            await runner.run(queue, lambda: is_full() or any(chore.is_due() for chore in chores))
            due = [chore for chore in chores if chore.is_due()]
            if not (job.stop.asked or queue.stopped_early) and due and ledger.items.count_pending(last):
                await due[0].step()
            elif job.stop.asked or is_full() or not queue.has_more():
                return

    job.emit(Working(ledger.items.count_pending(last)))
    with job.stop.gently(workers.models.stop):
        # Another engine needs rounds too, while anything is left from the batch engine.
        if (agent and workers.models.in_rounds) or not ledger.pending_requests.is_empty():
            from orchestrator.engines.batch_api.rounds import (
                Rounds,  # It brings the HTTP clients, which a script can spare.
            )

            if await Rounds(job, workers, queue, drain, wishes).run():
                return
        else:
            await drain(lambda: False)
    if ledger.items.count_pending(last):
        raise Interrupted("Stopped after the batches in flight.") if job.stop.asked else why_stuck(queue)


def why_stuck(queue: Queue) -> Paused:
    return Paused(queue.stopped_early or f"Read-only: {some(queue.blocked)}. Allow writing (chmod u+w), then resume.")
