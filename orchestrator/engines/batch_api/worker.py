"""The sub-agent when its replies take hours: a fork is parked in the ledger, and taken up when its reply is in."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.billing.metered_model import RequestSpec
from orchestrator.billing.model_pool import ModelPool
from orchestrator.core.changes import digest, fingerprint
from orchestrator.core.keys import redact
from orchestrator.core.proposal import Input, Rejected, WorkerResult, read_sources, target_was_saved
from orchestrator.ledger.pending_requests import PendingItem, PendingRequest, PendingRole, SavedFork, Stage
from orchestrator.ledger.requests import Charge
from orchestrator.loop.scheduler import Work
from orchestrator.models.catalog import has_batch_api
from orchestrator.models.conversation import Conversation
from orchestrator.models.provider import Fault, Reply
from orchestrator.operations.job import Job
from orchestrator.workers.agent.tools import MOST_ROUNDS, calls_tools, with_results
from orchestrator.workers.agent.worker import AgentWorker, Fork

# Items that keep colliding, over a file or a decision, would lose to each other in every round.
MOST_RESTARTS_PARKED = 2


class RoundWorker:
    """Under another engine it parks nothing, and finishes the forks that it finds."""

    def __init__(self, job: Job, agent: AgentWorker, models: ModelPool) -> None:
        self._job, self.agent, self._models, self._parking = job, agent, models, job.ledger.pending_requests
        self.briefing = digest(json.dumps([turn.text for turn in agent.checkpoint.turns]).encode())
        """Names the task, facts, instructions and examples. While it stands, an answer is worth landing."""
        self.items, self.charge = 0, Charge()
        """What has been parked for the next round, and the most that it can cost."""

    def to_take_up(self, stage: Stage, last: int) -> Iterator[Work]:
        """An item that has changed since it was asked about leaves its fork, and is asked about anew."""
        for parked in self._parking.at(stage, last):
            seats = {seat.item: seat for seat in self._parking.seats(parked.number)}
            attempts = self._job.ledger.items.pending_among(list(seats))
            found, _ = read_sources(self._job, (replace(a, restarts=seats[a.item.number].restarts) for a in attempts))
            if sources := [source for source in found if source.key == seats[source.item.number].key]:
                self._parking.unseat(seats.keys() - {source.item.number for source in sources})
                yield Work("agent", sources)
            else:
                self._parking.release(parked.number)

    async def propose(self, sources: Sequence[Input]) -> list[WorkerResult]:
        if not (parked := self._parking.holding(sources[0].item.number)):
            return await self.agent.propose(sources, self._ask_later if self._models.in_rounds else None)
        targets = {seat.item: seat.target for seat in self._parking.seats(parked.number)}
        saved = {each.item.number: each for each in sources if _target_of(each) != targets[each.item.number]}
        failed = [Rejected(each.attempt, "hopeless", target_was_saved(each.item)) for each in saved.values()]
        self._parking.unseat(saved)
        rest = [source for source in sources if source.item.number not in saved]
        return [*failed, *(await self._take_up(parked, rest) if rest else ())]

    async def _ask_later(self, sources: Sequence[Input]) -> list[WorkerResult]:
        if (fork := await self.agent.open_fork(sources)) is None:
            return await self.agent.ask_now(sources)
        if not self._may_park(fork, sources):
            return await self.agent.follow(fork, sources)
        seats = self._seats(sources)
        own = [source for source, seat in zip(sources, seats, strict=True) if seat.role != "twin"]
        if len(own) < len(sources):
            fork = await self.agent.open_fork(own) if own else None
        with self._job.ledger.transaction():
            if fork:
                self._parking.seat(self._park(fork), [seat for seat in seats if seat.role != "twin"])
            for twin in (seat for seat in seats if seat.role == "twin"):
                self._parking.seat(self._parking.led_by(twin.key), [twin])
        return _parked(sources)

    def _seats(self, sources: Sequence[Input]) -> list[PendingItem]:
        seats, leaders, may_share = [], set[str](), self.agent.may_share_answers
        for source in sources:
            role: PendingRole = "asked"
            if may_share and not source.attempt.comment and self._parking.is_shared(source.key):
                is_led = source.key in leaders or self._parking.led_by(source.key)
                role = "twin" if is_led and source.attempt.is_fresh else "leader"
                leaders.add(source.key)
            seats.append(PendingItem(source.item.number, source.key, _target_of(source), source.attempt.restarts, role))
        return seats

    def _may_park(self, fork: Fork, sources: Sequence[Input]) -> bool:
        colliding = any(source.attempt.restarts > MOST_RESTARTS_PARKED for source in sources)
        # The ledger holds no key, so a text with one in it would not come back as it was.
        text = fork.conversation.turns[-1].text
        return self._models.in_rounds and has_batch_api(fork.model.name) and not colliding and redact(text) == text

    def _park(self, fork: Fork, number: int | None = None) -> int:
        self.items += len(fork.purpose.items)
        self.charge += fork.model.quote(fork.conversation, fork.purpose).charge
        saved = SavedFork(
            model=fork.model.name,
            checkpoint=self.agent.checkpoint.hash,
            turns=fork.conversation.turns,
            answer_tokens=fork.purpose.answer_tokens,
            item_bytes=fork.item_bytes,
            seen=fork.looker.seen,
            told=fork.notebook.told,
            since=fork.looker.since,
        )
        return self._parking.park(saved, self.briefing, number)

    async def _take_up(self, parked: PendingRequest, sources: Sequence[Input]) -> list[WorkerResult]:
        fork, ending = await self._restore(parked, sources), self._ending(parked)
        if isinstance(ending, Reply) and calls_tools(ending) and fork.tool_rounds < MOST_ROUNDS:
            try:
                further = with_results(fork.model, fork.conversation.add(ending.turn), fork.looker, fork.tool_rounds)
                fork, ending = replace(fork, conversation=further), None
            except Fault as no_room:
                ending = no_room
        if ending is None and not self._is_current(parked.fork):
            self._parking.release(parked.number)  # Thinking holds only for its own model and checkpoint.
            return await self.propose(sources)
        if ending is None and self._may_park(fork, sources):
            self._park(fork, parked.number)
            return _parked(sources)
        if ending is None:
            self._parking.release(parked.number)
            verdicts = await self.agent.follow(fork, sources)
        else:
            verdicts = await self.agent.conclude(fork, sources, ending)
        with self._job.ledger.transaction():
            self.agent.book.keep(verdicts)
            if self.agent.may_share_answers:
                self._tell_twins(parked.number, sources, verdicts)
            self._parking.release(parked.number)
        return verdicts

    def _tell_twins(self, fork: int, sources: Sequence[Input], verdicts: Sequence[WorkerResult]) -> None:
        """They wait for one retry of their leader, and no longer."""
        keys = {source.item.number: source.key for source in sources}
        for verdict in verdicts:
            if not isinstance(verdict, Rejected):
                self._parking.share(fork, verdict.item.number)
            elif verdict.kind != "too_many" and (verdict.kind != "wrong" or self._is_late(verdict)):
                self._parking.stop_sharing(keys[verdict.attempt.item.number])

    def _is_late(self, setback: Rejected) -> bool:
        return setback.attempt.tries > 0 or self._job.recipe.batch.attempts == 1

    def _is_current(self, saved: SavedFork) -> bool:
        names = self._models.names
        return saved.checkpoint == self.agent.checkpoint.hash and saved.model in (names.worker, names.planner)

    def _ending(self, parked: PendingRequest) -> Reply | Fault | None:
        if parked.stage != "back" or parked.ticket is None:
            return None
        return parked.fault or self._job.ledger.requests.reply(parked.ticket.number)

    async def _restore(self, parked: PendingRequest, sources: Sequence[Input]) -> Fork:
        saved, agent = parked.fork, self.agent
        model = await self._models.planner() if saved.model == self._models.names.planner else agent.model
        looker = agent.looker(notebook := agent.notebook(saved.told), saved.seen)
        # An answer that rests on tools, or came from a model or checkpoint that the run no longer has, is not cached.
        looker.used = len(saved.turns) > 1 or not self._is_current(saved)
        looker.since = saved.since
        purpose = RequestSpec("worker", saved.answer_tokens, [source.item.number for source in sources])
        return Fork(model, Conversation(agent.checkpoint, saved.turns), purpose, saved.item_bytes, looker, notebook)


def _target_of(source: Input) -> str:
    return fingerprint(source.basis.get(source.item.target or ""))


def _parked(sources: Sequence[Input]) -> list[WorkerResult]:
    return [Rejected(source.attempt, "parked", "") for source in sources]
