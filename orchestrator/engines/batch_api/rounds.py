"""The rounds: land what has come back, park what is to be asked, submit it, wait."""

import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing

from orchestrator.billing.budget import OverBudget
from orchestrator.core.errors import Paused
from orchestrator.core.events import Activity
from orchestrator.engines.batch_api.clients import BatchClients, BatchOptions
from orchestrator.engines.batch_api.collecting import Collector
from orchestrator.engines.batch_api.sending import Sender
from orchestrator.engines.batch_api.watching import Watch
from orchestrator.engines.batch_api.worker import RoundWorker
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.pending_requests import Stage
from orchestrator.ledger.state import Round
from orchestrator.ledger.submissions import Submission
from orchestrator.loop.scheduler import Queue, commonest
from orchestrator.operations.job import Job
from orchestrator.workers.pool import WorkerPool

Drain = Callable[[Callable[[], bool]], Awaitable[None]]
"""Runs the batch loop until the queue is empty, or until its argument says that the round is full."""


class Rounds:
    def __init__(self, job: Job, workers: WorkerPool, queue: Queue, drain: Drain, wishes: BatchOptions) -> None:
        self._job, self._ledger, self._workers, self._post = job, job.ledger, workers, BatchClients(job.notice)
        self._queue, self._last, self._drain, self._wishes = queue, queue.last, drain, wishes
        self._collector = Collector(job, workers.models, self._post)
        self._sender = Sender(job, workers.models, self._post, self._collector)
        self._watch = Watch(job, self._post, self._collector, wishes)

    async def run(self) -> bool:
        """Gives whether it has left early because the user wished to detach."""
        async with aclosing(self._post):
            with self._job.stop.gently(self._post.stop):
                return await self._go_round()

    async def _go_round(self) -> bool:
        self._start_round()
        await self._watch.look()
        # What waits from an earlier command may be stale by now, so it is taken up too.
        stages: Sequence[Stage] = ("waiting", "back")
        while True:
            is_short_of_money = await self._try_round(stages)
            work_is_left = is_short_of_money or self._queue.has_more() or self._is_any("waiting")
            if self._is_stopped or not (work_is_left or self._awaited()):
                return False
            if not self._ledger.submissions.open():
                await self._post.wait()  # The provider has just refused a submission.
            elif not await self._wait():
                return not self._is_stopped
            stages = ("back",) if self._workers.models.in_rounds else stages

    async def _try_round(self, stages: Sequence[Stage]) -> bool:
        """Gives whether it ran into money that is only reserved, for submissions that are out."""
        worker = self._start_round()
        is_backed_up = self._is_any("waiting") and bool(self._awaited())
        try:
            for forks in [worker.to_take_up(stage, self._last) for stage in stages] if worker else ():
                self._queue.take_up(forks)
                await self._drain(lambda: False)
            if self._collector.trouble:
                raise self._collector.trouble
            if worker and self._workers.models.in_rounds and not self._is_stopped:
                await self._send_more(worker, is_backed_up)
            else:
                await self._new_items(lambda: False)
        except OverBudget:
            if not self._ledger.submissions.open():
                raise
            return True
        return False

    def _start_round(self) -> RoundWorker | None:
        """Releases the forks that are out of date. Gives the round's worker, if the plan has a sub-agent."""
        agent, models, parking = self._workers.agent, self._workers.models, self._ledger.pending_requests
        self._workers.round_worker = worker = RoundWorker(self._job, agent, models) if agent else None
        if dropped := parking.release_outdated(worker.briefing if worker else None):
            self._job.notice(f"{dropped:,} items were submitted before the recipe was edited, and are done anew.")
        if agent:
            parking.release_unsendable(agent.checkpoint.hash, [models.names.worker, models.names.planner])
        return worker

    async def _send_more(self, worker: RoundWorker, is_backed_up: bool) -> None:
        agent, left = worker.agent, self._workers.models.budget.left()
        growth = RoundSizer(self._ledger, agent.checkpoint.hash, self._last)
        size = 0 if is_backed_up else growth.next_size(any_out=bool(self._awaited()))
        # While a round has a size, batches go one at a time, so as not to pass it.
        agent.warm = agent.warm or size == math.inf
        await self._new_items(lambda: worker.items >= size or (worker.items > 0 and not left.covers(worker.charge)))
        if self._is_any("waiting") and not self._is_stopped:
            if growth.is_first and size and self._queue.has_more():
                self._job.notice("A small round goes first, to gather notes and try the plan. The bulk follows it.")
            growth.going_out()
            await self._sender.send(agent.checkpoint, self._last)

    async def _new_items(self, is_full: Callable[[], bool]) -> None:
        self._queue.start_over()
        await self._drain(is_full)

    async def _wait(self) -> bool:
        """Until a submission is closed. False if the run is to leave before that."""
        self._post.hurry()
        said = None
        while not (self._is_stopped or (self._wishes.detach and not self._watch.is_searching)):
            awaited = self._ledger.submissions.open()
            done, total = sum(each.done for each in awaited), sum(each.requests for each in awaited)
            if said != (said := f"Waiting for the provider: {done:,} of {total:,} requests are reported done"):
                self._job.emit(Activity(said))
            await self._post.wait()
            if not self._is_stopped and await self._watch.look():
                return True
        return False

    def _awaited(self) -> list[Submission]:
        """Less those that hold only items beyond the limit."""
        return [
            each
            for each in self._ledger.submissions.open()
            if self._ledger.pending_requests.first_item_of(each.tag) <= self._last
        ]

    def _is_any(self, stage: Stage) -> bool:
        return any(self._ledger.pending_requests.at(stage, self._last))

    @property
    def _is_stopped(self) -> bool:
        return self._job.stop.asked or bool(self._queue.stopped_early)


FIRST_ROUND, FEW_FAILURES = 40, 4
# While decisions are being made, a request that loses one is paid for again.
GROWTH = 4


class RoundSizer:
    def __init__(self, ledger: Ledger, checkpoint: str, last: int) -> None:
        self._ledger, self._last = ledger, last
        if (stored := ledger.step_state.round) and stored.checkpoint == checkpoint:
            self._stage = stored
        else:
            is_proven = ledger.batches.count_by("agent", ledger.plan_number) >= FIRST_ROUND
            size = FIRST_ROUND * GROWTH if ledger.notes.latest_decision() else None
            self._stage = Round(checkpoint, size if is_proven else FIRST_ROUND)

    @property
    def is_first(self) -> bool:
        return self._stage.size == FIRST_ROUND

    def next_size(self, *, any_out: bool) -> float:
        """Asked when all that has come back has landed. Raises `Paused`, once, if the first round went badly."""
        stage, items = self._stage, self._ledger.items
        if not (stage.size and stage.is_out):
            return stage.size or math.inf
        failures, passed = items.first_tries(stage.on_trial)
        half = len(stage.on_trial) / 2
        # Most may have yet to answer: they are calling tools, say, or their submission expired.
        undecided = len(failures) <= half and passed < half
        if any_out or (
            undecided and not set(stage.on_trial).isdisjoint(self._ledger.pending_requests.asked(self._last))
        ):
            return 0
        deciding = self._ledger.notes.latest_decision() > stage.decision
        self._save(Round(stage.checkpoint, stage.size * GROWTH if deciding else None))
        if len(failures) > max(half, FEW_FAILURES) and items.count_pending(self._last) > len(stage.on_trial):
            raise _went_badly(failures, len(stage.on_trial))
        return self._stage.size or math.inf

    def going_out(self) -> None:
        stage = self._stage
        if stage.size and not stage.is_out:
            on_trial = self._ledger.pending_requests.asked(self._last) if self.is_first else []
            self._save(Round(stage.checkpoint, stage.size, True, on_trial, self._ledger.notes.latest_decision()))

    def _save(self, stage: Round) -> None:
        self._stage = stage
        self._ledger.step_state.round = stage


def _went_badly(failures: list[str], asked: int) -> Paused:
    return Paused(
        f"Stopped before the bulk is paid for: {len(failures)} of the first round's {asked} items failed, most often "
        f"with: {commonest(failures)}\n"
        "Mend the recipe and run `resume --retry --recipe FILE`, or go on as it is with `resume`."
    )
