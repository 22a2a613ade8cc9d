"""The rounds: land what has come back, park what is to be asked, submit it, wait."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from itertools import chain
from pathlib import Path
from typing import Literal

from orchestrator.billing.budget import OverBudget
from orchestrator.core.events import Events
from orchestrator.core.frozen import frozen
from orchestrator.core.protocols import Chore
from orchestrator.core.stop import Stop
from orchestrator.engines.batch_api.clients import BatchClients
from orchestrator.engines.batch_api.collecting import Collector
from orchestrator.engines.batch_api.sending import Sender
from orchestrator.engines.batch_api.sizing import RoundSizer
from orchestrator.engines.batch_api.watching import SubmissionWatcher
from orchestrator.engines.batch_api.worker import BatchApiWorker
from orchestrator.engines.engine import BatchOptions
from orchestrator.ledger.batch_api import RequestStage, Submission
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.requests import Charge
from orchestrator.loop.scheduler import Scheduler
from orchestrator.workers.pool import WorkerPool


class Rounds(Chore):
    """The loop lands what has come back, and then fills a round. This chore comes between, and sends and waits."""

    def __init__(
        self,
        ledger: StepLedger,
        workers: WorkerPool,
        scheduler: Scheduler,
        last: int,
        options: BatchOptions,
        events: Events,
        stop: Stop,
        scratch: Path,
    ) -> None:
        self._ledger, self._workers, self._scheduler, self._last = ledger, workers, scheduler, last
        self._options, self._events, self._stop, self._clients = options, events, stop, BatchClients(events.notice)
        self._collector = Collector(ledger, workers.models, self._clients, events)
        self._sender = Sender(ledger, workers.models, self._clients, self._collector, events, stop, scratch)
        self._watcher = SubmissionWatcher(ledger, self._clients, self._collector, options, events)
        self._worker: BatchApiWorker | None = None
        self._sizer: RoundSizer | None = None
        self._phase: Literal["landing", "filling", "over"] = "landing"
        self._is_backed_up = False
        """Whether requests of an earlier round still wait to be sent. No new ones are parked until they are out."""
        self._money = Charge()
        """What was left of the budget when this round began to fill."""
        self.has_detached = False

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        async with aclosing(self._clients):
            with self._stop.gently(self._clients.stop):
                self._new_worker()
                await self._watcher.look()
                # What waits from an earlier command may be stale by now, so it is taken up too.
                self._take_up(("waiting", "back"))
                yield

    def sharing_budget_with(self, chore: Chore) -> Chore:
        return _ChoreBetweenRounds(chore, self)

    def wait_for_money(self, pause: OverBudget) -> None:
        if not self._worker:
            raise pause
        self._worker.wait_for_money(pause)

    def is_due(self, *, is_idle: bool) -> bool:
        return self._phase != "over" and (is_idle or self.is_short_of_money or self._is_full)

    async def run(self) -> None:
        if self._phase == "landing" and not self.is_short_of_money:
            self._fill()
            return
        if not self.is_short_of_money:
            await self._send()
        work_is_left = self.is_short_of_money or self._scheduler.has_more() or self._is_any("waiting")
        if self._stop.asked or not (work_is_left or self._awaited()):
            self._end()
        elif not self._ledger.submissions.open():
            await self._clients.wait()  # The provider has just refused a submission.
            self._next_round()
        elif await self._wait():
            self._next_round()
        else:
            self.has_detached = not self._stop.asked
            self._end()

    @property
    def is_short_of_money(self) -> bool:
        return self._worker is not None and self._worker.is_short_of_money

    @property
    def _is_full(self) -> bool:
        if not (self._sizer and (worker := self._worker)):
            return False
        return worker.items >= worker.most_items or (worker.items > 0 and not self._money.covers(worker.charge))

    def _new_worker(self) -> None:
        """Each round has a worker of its own. Making it also releases the forks that are out of date."""
        agent, models, requests = self._workers.agent, self._workers.models, self._ledger.pending_requests
        self._worker = BatchApiWorker(agent, models, self._ledger, self._scheduler.step.source) if agent else None
        self._workers.stand_in_for_agent(self._worker)
        if dropped := requests.release_outdated(self._worker.briefing if self._worker else None):
            self._events.notice(f"{dropped:,} items were submitted before the recipe was edited, and are done anew.")
        if agent:
            requests.release_unsendable(agent.checkpoint.hash, [models.names.worker, models.names.planner])

    def _next_round(self) -> None:
        self._take_up(("back",) if self._workers.models.in_rounds else ("waiting", "back"))

    def _take_up(self, stages: Sequence[RequestStage]) -> None:
        """Gives the loop the parked forks that are at these stages, and nothing else."""
        self._new_worker()
        self._phase, self._sizer, worker = "landing", None, self._worker
        self._is_backed_up = self._is_any("waiting") and bool(self._awaited())
        forks = [worker.to_take_up(stage, self._last) for stage in stages] if worker else []
        self._scheduler.resume_waiting(chain(*forks))

    def _fill(self) -> None:
        """Lets the loop hand out pending items, which the worker parks for the next round."""
        if self._collector.trouble:
            raise self._collector.trouble
        if (worker := self._worker) and self._workers.models.in_rounds:
            self._money = self._workers.models.budget.left()
            self._sizer = RoundSizer(self._ledger, worker.agent.checkpoint.hash, self._last)
            worker.most_items = 0 if self._is_backed_up else self._sizer.next_size(any_out=bool(self._awaited()))
        self._phase = "filling"
        self._scheduler.start_over()

    async def _send(self) -> None:
        if not (self._sizer and self._worker and self._is_any("waiting")):
            return
        if self._sizer.is_first and self._worker.most_items and self._scheduler.has_more():
            self._events.notice("A small round goes first, to gather notes and try the plan. The bulk follows it.")
        self._sizer.going_out()
        try:
            await self._sender.send(self._worker.agent.checkpoint, self._last)
        except OverBudget as pause:
            self.wait_for_money(pause)

    def _end(self) -> None:
        self._phase = "over"
        self._scheduler.resume_waiting(iter(()))

    async def _wait(self) -> bool:
        """Waits until a submission is closed. Returns False if the run is to leave before that."""
        self._clients.hurry()
        said = None
        while not (self._stop.asked or (self._options.detach and not self._watcher.is_searching)):
            awaited = self._ledger.submissions.open()
            done, total = sum(each.done for each in awaited), sum(each.requests for each in awaited)
            progress = f"Waiting for the provider: {done:,} of {total:,} requests are reported done"
            if progress != said:
                self._events.activity(said := progress)
            await self._clients.wait()
            if not self._stop.asked and await self._watcher.look():
                return True
        return False

    def _awaited(self) -> list[Submission]:
        """Lists the open submissions, without those that hold only items beyond --limit."""
        return [
            each
            for each in self._ledger.submissions.open()
            if self._ledger.pending_requests.first_item_of(each.tag) <= self._last
        ]

    def _is_any(self, stage: RequestStage) -> bool:
        return any(self._ledger.pending_requests.at(stage, self._last))


@frozen
class _ChoreBetweenRounds(Chore):
    """A chore that meets reserved money waits for the next round, as a batch does."""

    chore: Chore
    rounds: Rounds

    def is_due(self, *, is_idle: bool) -> bool:
        return not self.rounds.is_short_of_money and self.chore.is_due(is_idle=is_idle)

    async def run(self) -> None:
        try:
            await self.chore.run()
        except OverBudget as pause:
            self.rounds.wait_for_money(pause)
