"""The rounds: land what has come back, park what is to be asked, submit it, wait."""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

from orchestrator.billing.budget import OverBudget
from orchestrator.core.errors import Paused
from orchestrator.core.events import Events
from orchestrator.core.proposal import commonest
from orchestrator.core.protocols import Chore
from orchestrator.core.stop import Stop
from orchestrator.engines.batch_api.clients import BatchClients
from orchestrator.engines.batch_api.collecting import Collector
from orchestrator.engines.batch_api.sending import Sender
from orchestrator.engines.batch_api.watching import SubmissionWatcher
from orchestrator.engines.batch_api.worker import BatchApiWorker
from orchestrator.engines.engine import BatchOptions
from orchestrator.ledger.batch_api import Stage, Submission
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.requests import Charge
from orchestrator.ledger.state import Round
from orchestrator.loop.scheduler import Scheduler
from orchestrator.workers.pool import WorkerPool

FIRST_ROUND, FEW_FAILURES = 40, 4
# While decisions are being made, a request that loses one is paid for again.
GROWTH = 4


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
        self._is_backed_up, self._money = False, Charge()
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
        """It also releases the forks that are out of date."""
        agent, models, requests = self._workers.agent, self._workers.models, self._ledger.pending_requests
        self._worker = BatchApiWorker(agent, models, self._ledger, self._scheduler.step.source) if agent else None
        self._workers.stand_in_for_agent(self._worker)
        if dropped := requests.release_outdated(self._worker.briefing if self._worker else None):
            self._events.notice(f"{dropped:,} items were submitted before the recipe was edited, and are done anew.")
        if agent:
            requests.release_unsendable(agent.checkpoint.hash, [models.names.worker, models.names.planner])

    def _next_round(self) -> None:
        self._take_up(("back",) if self._workers.models.in_rounds else ("waiting", "back"))

    def _take_up(self, stages: Sequence[Stage]) -> None:
        self._new_worker()
        self._phase, self._sizer, worker = "landing", None, self._worker
        self._is_backed_up = self._is_any("waiting") and bool(self._awaited())
        forks = [worker.to_take_up(stage, self._last) for stage in stages] if worker else []
        self._scheduler.resume_waiting(chain(*forks))

    def _fill(self) -> None:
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
        """Until a submission is closed. False if the run is to leave before that."""
        self._clients.hurry()
        said = None
        while not (self._stop.asked or (self._options.detach and not self._watcher.is_searching)):
            awaited = self._ledger.submissions.open()
            done, total = sum(each.done for each in awaited), sum(each.requests for each in awaited)
            if said != (said := f"Waiting for the provider: {done:,} of {total:,} requests are reported done"):
                self._events.activity(said)
            await self._clients.wait()
            if not self._stop.asked and await self._watcher.look():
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


@dataclass(frozen=True)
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


class RoundSizer:
    """How many new items go into a round. The first is small, and the bulk follows only if that goes well."""

    def __init__(self, ledger: StepLedger, checkpoint: str, last: int) -> None:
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
