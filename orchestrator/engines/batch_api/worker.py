"""The sub-agent when its replies take hours: a fork is parked in the ledger, and taken up when its reply is in."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.billing.budget import OverBudget
from orchestrator.billing.meter import RequestSpec
from orchestrator.billing.model_pool import ModelPool
from orchestrator.core.changes import digest, fingerprint
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt
from orchestrator.core.keys import redact
from orchestrator.core.proposal import NotLanded, Proposal, Rejected, Waiting, WorkerResult
from orchestrator.core.protocols import Retry, Source, Worker, load_all
from orchestrator.ledger.batch_api import PendingItem, PendingRequest, PendingRole, RequestStage, SavedFork
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.requests import Charge
from orchestrator.loop.scheduler import Assignment
from orchestrator.models.catalog import has_batch_api
from orchestrator.models.conversation import Checkpoint, Conversation
from orchestrator.models.provider import Fault, Reply
from orchestrator.sources.source import target_was_saved
from orchestrator.workers.agent.forks import Fork
from orchestrator.workers.agent.tools import MOST_ROUNDS, calls_tools, with_results
from orchestrator.workers.agent.worker import AgentWorker, within_budget

# Items that keep colliding, over a file or a decision, would lose to each other in every round.
MOST_RESTARTS_PARKED = 2


class BatchApiWorker(Worker):
    """Stands in for the sub-agent during one round. Under another engine it only finishes the forks that it finds."""

    def __init__(self, agent: AgentWorker, models: ModelPool, ledger: StepLedger, source: Source) -> None:
        self.agent, self.name, self._models, self._source = agent, agent.name, models, source
        self._ledger, self._requests = ledger, ledger.pending_requests
        self.briefing = digest(json.dumps([turn.text for turn in agent.full_checkpoint.turns]).encode())
        """Names the task, facts, instructions and examples. While it stands, an answer is worth landing."""
        self.items, self.charge = 0, Charge()
        """What has been parked for the next round, and the most that it can cost."""
        self.most_items = math.inf
        self.is_short_of_money = False
        """Whether it has run into money that is only reserved, for submissions that are out."""
        self._unexplained = 0
        """How many requests the batch API has refused that were answered when they were sent directly."""
        self._mended: set[str] = set()
        """The refusals whose cause is known and gone. The other requests that got one go back into a batch."""

    @property
    def batch_size(self) -> int:
        return self.agent.batch_size

    @property
    def concurrency(self) -> int:
        """While a round has a size, batches go one at a time, so as not to pass it."""
        if self._models.in_rounds and self.most_items == math.inf:
            return self.agent.ramp.limit
        return self.agent.concurrency

    def accepts(self, attempt: Attempt) -> bool:
        return self.agent.accepts(attempt)

    def capacity(self, inputs: Sequence[Input]) -> int:
        return self.agent.capacity(inputs)

    def after_failure(self, rejected: Rejected) -> Retry | None:
        return self.agent.after_failure(rejected)

    def settled(self, landed: Sequence[Proposal], not_landed: Sequence[NotLanded]) -> None:
        self.agent.settled(landed, not_landed)

    def to_take_up(self, stage: RequestStage, last: int) -> Iterator[Assignment]:
        """An item that has changed since it was asked about leaves its fork, and is asked about anew."""
        for parked in self._requests.at(stage, last):
            members = {pending.item: pending for pending in self._requests.items_of(parked.number)}
            attempts = self._ledger.items.pending_among(list(members))
            found, _ = load_all(self._source, (replace(a, restarts=members[a.item.number].restarts) for a in attempts))
            if inputs := [given for given in found if _key(given) == members[given.item.number].key]:
                self._requests.remove_items(members.keys() - {given.item.number for given in inputs})
                yield Assignment(self, inputs)
            else:
                self._requests.release(parked.number)

    async def propose(self, inputs: Sequence[Input]) -> list[WorkerResult]:
        try:
            return await within_budget(inputs, self._propose(inputs))
        except OverBudget as pause:
            self.wait_for_money(pause)
            return [*map(Waiting, inputs)]

    def wait_for_money(self, pause: OverBudget) -> None:
        """Money that is only reserved comes free when the submissions are in. Otherwise the run pauses."""
        if not self._ledger.submissions.open():
            raise pause
        self.is_short_of_money = True

    async def _propose(self, inputs: Sequence[Input]) -> list[WorkerResult]:
        if not (parked := self._requests.holding(inputs[0].item.number)):
            return await self.agent.recall_or_ask(inputs, self._ask_later if self._models.in_rounds else None)
        targets = {pending.item: pending.target for pending in self._requests.items_of(parked.number)}
        saved = {each.item.number: each for each in inputs if _target_of(each) != targets[each.item.number]}
        failed = [Rejected(each, "permanent", target_was_saved(each.item)) for each in saved.values()]
        self._requests.remove_items(saved)
        rest = [given for given in inputs if given.item.number not in saved]
        return [*failed, *(await self._take_up(parked, rest) if rest else ())]

    async def _ask_later(self, inputs: Sequence[Input]) -> list[WorkerResult]:
        if (fork := await self.agent.open_fork(inputs)) is None:
            return await self.agent.ask_now(inputs)
        if not self._may_park(fork, inputs):
            return await self.agent.follow(fork, inputs)
        try:
            fork = replace(fork, conversation=await fork.model.with_pictures(fork.conversation, "worker"))
        except Fault as fault:
            return await self.agent.conclude(fork, inputs, fault)
        members = self._pending_items(inputs)
        own = [given for given, pending in zip(inputs, members, strict=True) if pending.role != "twin"]
        if len(own) < len(inputs):
            fork = await self.agent.open_fork(own) if own else None
        with self._ledger.transaction():
            if fork:
                self._requests.add_items(self._park(fork), [pending for pending in members if pending.role != "twin"])
            for twin in (pending for pending in members if pending.role == "twin"):
                self._requests.add_items(self._requests.led_by(twin.key), [twin])
        return [*map(Waiting, inputs)]

    def _pending_items(self, inputs: Sequence[Input]) -> list[PendingItem]:
        """Of equal rows only the first, their leader, is asked about. The others are its twins, and get its answer."""
        members, leaders, may_share = [], set[str](), self.agent.may_share_answers
        for given in inputs:
            role: PendingRole = "asked"
            if may_share and not given.attempt.comment and self._requests.is_shared(given.fingerprint):
                is_led = given.fingerprint in leaders or self._requests.led_by(given.fingerprint)
                role = "twin" if is_led and given.attempt.is_fresh else "leader"
                leaders.add(given.fingerprint)
            members.append(PendingItem(given.item.number, _key(given), _target_of(given), given.attempt.restarts, role))
        return members

    def _may_park(self, fork: Fork, inputs: Sequence[Input]) -> bool:
        if self.agent.tries_its_work:
            return False
        colliding = any(given.attempt.restarts > MOST_RESTARTS_PARKED for given in inputs)
        # The ledger holds no key, so a text with one in it would not come back as it was.
        text = fork.conversation.turns[-1].text
        return self._models.in_rounds and has_batch_api(fork.model.name) and not colliding and redact(text) == text

    def _park(self, fork: Fork, number: int | None = None) -> int:
        self.items += len(fork.spec.items)
        quote = fork.model.quote(fork.conversation, fork.spec)
        self.charge += quote.charge
        saved = SavedFork(
            model=fork.model.name,
            checkpoint=self.agent.checkpoint.hash,
            turns=fork.conversation.turns,
            answer_tokens=fork.spec.answer_tokens,
            item_bytes=fork.item_bytes,
            seen=fork.tools.seen,
            told=fork.notebook.told,
            since=fork.tools.since,
            max_output=quote.max_output,
        )
        return self._requests.park(saved, self.briefing, number)

    async def _take_up(self, parked: PendingRequest, inputs: Sequence[Input]) -> list[WorkerResult]:
        """Goes on with a parked fork: judges its reply, parks it for another round, or finishes it directly."""
        fork = await self._restore(parked, inputs)
        ending, refusal = await self._ending(parked, fork), None
        if isinstance(ending, Fault):
            refusal, ending = str(ending), None  # Only asking directly finds out whether its items are to blame.
        if isinstance(ending, Reply) and calls_tools(ending) and fork.tool_rounds < MOST_ROUNDS:
            try:
                further = await with_results(
                    fork.model, fork.conversation.add(ending.turn), fork.tools, fork.tool_rounds
                )
                fork, ending = replace(fork, conversation=further), None
            except Fault as no_room:
                ending = no_room
        if isinstance(ending, Reply) and ending.stop == "refusal" and not self._is_current(parked.fork):
            ending = None  # The model that the run now has may do it.
        if ending is None and not self._is_current(parked.fork):
            self._requests.release(parked.number)  # Thinking holds only for its own model and checkpoint.
            return await self._propose(inputs)
        if refusal and refusal in self._mended and not parked.faults:
            self._requests.wait_again(parked.number, faulted=True)
            return [*map(Waiting, inputs)]
        if ending is None and not refusal and self._may_park(fork, inputs):
            self._park(fork, parked.number)
            return [*map(Waiting, inputs)]
        if ending is None:
            self._requests.release(parked.number)
            results = await (self._after_refusal(fork, inputs, refusal) if refusal else self.agent.follow(fork, inputs))
        else:
            if isinstance(ending, Reply):
                await fork.model.check_refusal(fork.conversation, fork.spec, ending)
            results = await self.agent.conclude(fork, inputs, ending)
        with self._ledger.transaction():
            self.agent.answers.keep(results)
            if self.agent.may_share_answers:
                self._tell_twins(parked.number, inputs, results)
            self._requests.release(parked.number)
        return results

    async def _after_refusal(self, fork: Fork, inputs: Sequence[Input], refusal: str) -> list[WorkerResult]:
        known = fork.model.profile.now
        ending = await self.agent.forks.ending_of(fork)
        if not fork.model.profile.now.asks_as(known):
            self._mended.add(refusal)
        elif isinstance(ending, Reply):
            self._unexplained += 1
            # This request differs from the refused one only by the cache's long lifetime. Once could be chance.
            if self._unexplained > 1:
                fork.model.profile.refuse(["long cache"], fork.model.wanted)
                self._mended.add(refusal)
        return await self.agent.conclude(fork, inputs, ending)

    def _tell_twins(self, fork: int, inputs: Sequence[Input], results: Sequence[WorkerResult]) -> None:
        """Hands each answer on to the equal rows. They wait for one retry of their leader, and no longer."""
        keys = {given.item.number: given.fingerprint for given in inputs}
        for result in results:
            if not isinstance(result, Rejected):
                self._requests.share(fork, result.item.number)
            elif result.kind != "batch_too_large" and (result.kind != "wrong" or self._was_last_shared_try(result)):
                self._requests.stop_sharing(keys[result.attempt.item.number])

    def _was_last_shared_try(self, rejected: Rejected) -> bool:
        return rejected.attempt.tries > 0 or self._ledger.recipe.batch.attempts == 1

    def _is_current(self, saved: SavedFork) -> bool:
        return self._was_asked_under(saved, self.agent.checkpoint)

    def _was_asked_under(self, saved: SavedFork, *checkpoints: Checkpoint) -> bool:
        names, hashes = self._models.names, [each.hash for each in checkpoints]
        return saved.checkpoint in hashes and saved.model in (names.worker, names.planner)

    async def _ending(self, parked: PendingRequest, fork: Fork) -> Reply | Fault | None:
        """Returns what has come back for the fork, or None if it has to be sent again."""
        if parked.stage != "back" or parked.ticket is None:
            return None
        if fork.conversation.pictures:
            try:
                await fork.model.require_sight(fork.conversation, "worker")
            except Fault as blind:
                return blind
            profiles = self._ledger.run.run_state.profiles
            if any(each.name == parked.fork.model and each.sight == "doubted" for each in profiles):
                return None  # The run has another model now, so the one that answered has not been tested.
        return parked.fault or self._ledger.requests.reply(parked.ticket.number)

    async def _restore(self, parked: PendingRequest, inputs: Sequence[Input]) -> Fork:
        saved, agent = parked.fork, self.agent
        model = await self._models.get(saved.model) if saved.model == self._models.names.planner else agent.model
        tools = agent.forks.tools(notebook := agent.forks.notebook(saved.told), saved.seen, inputs)
        # An answer that rests on tools, or came from a model or checkpoint that the run no longer has, is not cached.
        tools.used = len(saved.turns) > 1 or not self._was_asked_under(saved, agent.checkpoint, agent.full_checkpoint)
        tools.since = saved.since
        spec = RequestSpec("worker", saved.answer_tokens, [given.item.number for given in inputs])
        return Fork(model, Conversation(agent.checkpoint, saved.turns), spec, saved.item_bytes, tools, notebook)


def _key(given: Input) -> str:
    """A reply's edits hold only for the draft that the request showed."""
    return given.fingerprint + (digest(repr(given.draft.files).encode(errors="replace"))[:16] if given.draft else "")


def _target_of(given: Input) -> str:
    return fingerprint(given.basis.get(given.item.target or ""))
