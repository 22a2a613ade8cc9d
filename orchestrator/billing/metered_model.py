"""A model as a run uses it: paced, within the budget, and with every request in the ledger."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from orchestrator.billing.budget import Allowance, Budget, worst_case
from orchestrator.billing.prompt_cache import CacheHitMonitor, PromptCache
from orchestrator.ledger.requests import Bill, Charge, RequestStore, Role, Ticket
from orchestrator.models.conversation import BYTES_PER_TOKEN, Checkpoint, Conversation, Turn, estimate_tokens
from orchestrator.models.faults import BadRequest, stated_window
from orchestrator.models.prices import Pricing
from orchestrator.models.provider import Abilities, Fault, FaultKind, Keep, Provider, Reply, Usage
from orchestrator.models.retries import HeldBack, Pacer

# Models get worse with length well inside their window.
DEFAULT_CONTEXT_TOKENS = 48_000
PROMPT_SHARE_OF_WINDOW = 0.7
DENSITY_MARGIN = 0.9
THINKING_TOKENS = 8_000
MOST_OUTPUT = 48_000
# What providers add around the text: role marks, and their own words on tools and the answer's format.
OVERHEAD_TOKENS = 600
PROBE = Turn("user", "There are no items this time.")
PROBE_OUTPUT = 64
# If warming fails, or its replies outlast the cache, requests must not go on waiting for each other.
MOST_WAITS_TO_WARM = 3


@dataclass(frozen=True, slots=True)
class RequestSpec:
    role: Role
    answer_tokens: int
    """Room for the answer, apart from thinking."""
    items: Sequence[int] = ()
    replay_key: str | None = None
    """A reply that the ledger holds under this key is used in place of a new request."""


@dataclass
class MeteredModel:
    provider: Provider
    abilities: Abilities
    pricing: Pricing | None
    pacer: Pacer
    budget: Budget
    requests: RequestStore
    context_tokens: int | None
    notice: Callable[[str], None] = lambda _: None

    def __post_init__(self) -> None:
        self.name = self.provider.name
        self.batch_pricing = self.pricing.in_batches() if self.pricing else None
        self._checkpoint_tokens: dict[str, int] = {}
        self._caches: dict[str, tuple[PromptCache | None, CacheHitMonitor]] = {}
        self._told = False
        self._record = Recorder(self.requests.together).write
        self._surcharge = 0
        self._bytes_per_token: float = BYTES_PER_TOKEN

    @property
    def room(self) -> int:
        """The most bytes that a request may hold."""
        return int(self._most_tokens * self._bytes_per_token)

    @property
    def _most_tokens(self) -> int:
        tokens = self.context_tokens or DEFAULT_CONTEXT_TOKENS
        if self.abilities.window:
            tokens = min(tokens, int(self.abilities.window * PROMPT_SHARE_OF_WINDOW))
        return tokens

    async def ask(self, conversation: Conversation, spec: RequestSpec) -> Reply:
        if spec.replay_key and (reply := self.requests.replay(spec.replay_key)):
            return reply
        wanted = self._output_room(conversation, spec)
        attempt = partial(self._attempt, conversation, spec, wanted, iter(range(MOST_WAITS_TO_WARM)))
        try:
            return await self.pacer.call(attempt, partial(self._probe, conversation, spec.role))
        except Fault as fault:
            if window := stated_window(fault):
                self.abilities = replace(self.abilities, window=window)
            # Some servers count the room for the answer against the window, however short the prompt.
            if conversation.size > self.room or self._output_room(conversation, spec) >= wanted:
                raise
        return await self.ask(conversation, spec)

    def quote(self, conversation: Conversation, spec: RequestSpec) -> Allowance:
        """The worst case for this request in a provider's batch API."""
        output = self._output_room(conversation, spec)
        return Allowance(worst_case(self.batch_pricing, self._prompt_bound(conversation), output), output)

    def _output_room(self, conversation: Conversation, spec: RequestSpec) -> int:
        wanted = min(MOST_OUTPUT, spec.answer_tokens + THINKING_TOKENS * self.abilities.thinks)
        if self.abilities.window:
            return max(64, min(wanted, self.abilities.window - estimate_tokens(conversation.size)))
        return wanted

    async def _probe(self, conversation: Conversation, role: Role) -> Reply:
        return await self._attempt(conversation.rewind().add(PROBE), RequestSpec(role, 0), PROBE_OUTPUT, iter(()))

    async def _attempt(self, conversation: Conversation, spec: RequestSpec, wanted: int, waits: Iterator[int]) -> Reply:
        # Only the worker's checkpoint is used again and again.
        if spec.role != "worker":
            return await self._send(conversation, spec, wanted, Keep.BRIEFLY, self.pricing)
        prompt_cache, hits = self._cache(conversation.base)
        if prompt_cache is None:
            reply, due = await self._send(conversation, spec, wanted, Keep.USUAL, self.pricing), True
        elif prompt_cache.is_being_warmed and next(waits, None) is not None:
            await prompt_cache.wait()
            raise HeldBack
        else:
            due = prompt_cache.is_warm
            reply = await self._send_cached(conversation, spec, wanted, prompt_cache)
        if reply.usage:
            hits.see(conversation, reply.usage, due=due)
            if prompt_cache:
                prompt_cache.is_cached = not hits.never_cached
        return reply

    async def _send_cached(
        self, conversation: Conversation, spec: RequestSpec, wanted: int, prompt_cache: PromptCache
    ) -> Reply:
        use, reply = prompt_cache.set_out(), None
        keep = Keep.LONG if prompt_cache.is_long else Keep.USUAL
        pricing = (
            self.pricing.writing_for(prompt_cache.lifetime) if self.pricing and prompt_cache.is_long else self.pricing
        )
        try:
            reply = await self._send(conversation, spec, wanted, keep, pricing)
        except BadRequest as fault:
            if keep is not Keep.LONG or "ttl" not in str(fault).lower():
                raise
            prompt_cache.do_without_long()
            raise Fault(FaultKind.PASSING, str(fault), usage=Usage(), retry_after=0) from None
        finally:
            prompt_cache.came_back(use, answered=reply is not None)
        return reply

    def _cache(self, checkpoint: Checkpoint) -> tuple[PromptCache | None, CacheHitMonitor]:
        if checkpoint.hash not in self._caches:
            rules = self.abilities.cache
            self._caches[checkpoint.hash] = (
                PromptCache(rules) if rules else None,
                CacheHitMonitor(self.name, rules, self._tell_once),
            )
        return self._caches[checkpoint.hash]

    def _tell_once(self, text: str) -> None:
        if not self._told:
            self._told = True
            self.notice(text)

    async def _send(
        self, conversation: Conversation, spec: RequestSpec, wanted: int, keep: Keep, pricing: Pricing | None
    ) -> Reply:
        prompt = self._prompt_bound(conversation)
        allowed = await self.budget.reserve(pricing, prompt, wanted)
        try:
            ticket = await self._begin(conversation, spec, allowed.charge)
            started = time.monotonic()
            try:
                reply = await self.provider.send(conversation, allowed.max_output, keep)
            except Fault as fault:
                bill = bill_for(pricing, fault.usage, allowed.charge, 0, time.monotonic() - started)
                await self._record(partial(self.requests.settle, ticket, bill, str(fault)))
                raise
            at_most = worst_case(pricing, prompt, min(allowed.max_output, reply.turn.size))
            bill = bill_for(pricing, reply.usage, at_most, dropped_by(conversation, reply), time.monotonic() - started)
            for_want_of_money = reply.stop == "cut_off" and allowed.max_output < wanted
            replay_key = None if for_want_of_money else spec.replay_key
            await self._record(partial(self.requests.settle, ticket, bill, reply, replay_key))
        finally:
            self.budget.release()
        if reply.usage:
            self._surcharge += max(0, reply.usage.prompt - prompt)
            self.learn(conversation, reply.usage)
        if for_want_of_money:
            raise self.budget.exhausted()
        return reply

    def learn(self, conversation: Conversation, usage: Usage) -> None:
        self._checkpoint_tokens.setdefault(conversation.base.hash, usage.prompt)
        if usage.prompt > self._most_tokens:
            # Digits and rare scripts take more tokens than was reckoned. Later requests allow for that.
            density = DENSITY_MARGIN * conversation.size / usage.prompt
            self._bytes_per_token = max(1, min(self._bytes_per_token, density))

    async def _begin(self, conversation: Conversation, spec: RequestSpec, charge: Charge) -> Ticket:
        try:
            return await self._record(
                partial(self.requests.begin, spec.role, self.name, conversation, charge, spec.items)
            )
        finally:
            self.budget.recorded(charge)

    def _prompt_bound(self, conversation: Conversation) -> int:
        """No token is shorter than a byte, and a checkpoint is no longer than a whole request that held it."""
        checkpoint = conversation.base.size + OVERHEAD_TOKENS
        checkpoint = min(checkpoint, self._checkpoint_tokens.get(conversation.base.hash, checkpoint))
        return checkpoint + sum(turn.size + 16 for turn in conversation.turns) + self._surcharge


def bill_for(pricing: Pricing | None, usage: Usage | None, at_most: Charge, dropped: int, seconds: float) -> Bill:
    usd = pricing.cost(usage or Usage()) if pricing else 0.0 if usage == Usage() else None
    return Bill(usage, usd, Charge() if usage else at_most, dropped, seconds)


def dropped_by(conversation: Conversation, reply: Reply) -> int:
    """The tokens that this exchange added to the fork, all of which the rewind drops."""
    newest = conversation.turns[-1].size
    if reply.usage is None:
        return estimate_tokens(newest + reply.turn.size)
    return reply.usage.prompt * newest // conversation.size + reply.usage.output


T = TypeVar("T")


class Recorder:
    def __init__(self, transaction: Callable[[], AbstractContextManager[None]]) -> None:
        self._transaction = transaction
        self._waiting: list[tuple[Callable[[], Any], asyncio.Future[Any]]] = []

    def write(self, change: Callable[[], T]) -> "asyncio.Future[T]":
        """Done once the change is committed. It is made even if its caller is cancelled meanwhile."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._commit)
        done: asyncio.Future[T] = loop.create_future()
        self._waiting.append((change, done))
        return done

    def _commit(self) -> None:
        waiting, self._waiting = self._waiting, []
        try:
            with self._transaction():
                results = [change() for change, _ in waiting]
        except Exception as error:
            for _, done in waiting:
                if not done.cancelled():
                    done.set_exception(error)
            return
        for (_, done), result in zip(waiting, results, strict=True):
            if not done.cancelled():
                done.set_result(result)
