"""Sends one request within the budget, and has it in the ledger before it leaves and once it is billed."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from orchestrator.billing.budget import Budget, worst_case
from orchestrator.core.frozen import frozen
from orchestrator.ledger.requests import Bill, Charge, RequestStore, Role, Ticket
from orchestrator.models.conversation import Conversation, estimate_tokens
from orchestrator.models.limits import TokenLimits
from orchestrator.models.prices import Pricing
from orchestrator.models.probes import Sent
from orchestrator.models.profile import ProfileKeeper
from orchestrator.models.provider import Fault, Keep, Provider, Reply, Usage

T = TypeVar("T")


@frozen
class RequestSpec:
    """What a request is for."""

    role: Role
    answer_tokens: int
    """Room for the answer, apart from thinking."""
    items: Sequence[int] = ()
    replay_key: str | None = None
    """A reply that the ledger holds under this key is used in place of a new request."""
    is_short: bool = False
    """Whether the answer is a few words for each item."""


@dataclass(slots=True)
class Call:
    """One request on its way. The budget may lower the cap in `sent`."""

    sent: Sent
    spec: RequestSpec
    keep: Keep
    pricing: Pricing | None
    is_final: Callable[[Reply], bool] = lambda _: True
    """Says whether a resumed run may use this reply again. It is asked once, as soon as the reply is in."""
    seconds: float = 0.0


class Meter:
    def __init__(
        self, provider: Provider, room: TokenLimits, profile: ProfileKeeper, budget: Budget, requests: RequestStore
    ) -> None:
        self._provider, self._room, self._budget, self._requests = provider, room, budget, requests
        self._profile, self._record = profile, Recorder(requests.together).write

    async def send(self, call: Call) -> Reply:
        conversation, wanted, pricing = call.sent.conversation, call.sent.max_output, call.pricing
        prompt, markup = self._room.prompt_bound(conversation), self._profile.now.markup
        dearest = pricing.times(markup) if pricing and markup > 1 else pricing
        # Some servers do not hold thinking to the cap, so what it has taken is set aside in any case.
        least = self._room.least_output
        allowed = await self._budget.reserve(dearest, prompt, max(wanted, least), least)
        cap = min(wanted, allowed.max_output)
        call.sent = call.sent if cap == wanted else replace(call.sent, max_output=cap)
        try:
            ticket = await self._begin(call, allowed.charge)
            try:
                reply = await self._timed(call)
            except Fault as fault:
                bill = bill_for(pricing, fault.usage, allowed.charge, 0, call.seconds)
                await self._record(partial(self._requests.settle, ticket, bill, str(fault)))
                raise
            at_most = worst_case(pricing, prompt, cap if reply.stop == "cut_off" else min(cap, reply.turn.size))
            bill = bill_for(pricing, reply.usage, at_most, dropped_by(conversation, reply), call.seconds)
            for_want_of_money = reply.stop == "cut_off" and cap < wanted
            await self._record(partial(self._settle, call, ticket, bill, reply, may_replay=not for_want_of_money))
        finally:
            self._budget.release()
        if for_want_of_money:
            raise self._budget.exhausted()
        return reply

    def _settle(self, call: Call, ticket: Ticket, bill: Bill, reply: Reply, *, may_replay: bool) -> None:
        """Stores the reply, and in the same transaction what it shows about the server."""
        if reply.usage:
            self._learn(call.sent.conversation, reply.usage, call.pricing)
        replay_key = call.spec.replay_key if call.is_final(reply) and may_replay else None
        self._requests.settle(ticket, bill, reply, replay_key)

    async def _timed(self, call: Call) -> Reply:
        sent, started = call.sent, time.monotonic()
        try:
            return await self._provider.send(sent.conversation, sent.max_output, call.keep, sent.features)
        finally:
            call.seconds = time.monotonic() - started

    async def _begin(self, call: Call, charge: Charge) -> Ticket:
        spec, name = call.spec, self._provider.name
        try:
            return await self._record(
                partial(self._requests.begin, spec.role, name, call.sent.conversation, charge, spec.items)
            )
        finally:
            self._budget.recorded(charge)

    def _learn(self, conversation: Conversation, usage: Usage, pricing: Pricing | None) -> None:
        self._room.learn_count(conversation, usage)
        if pricing and (usage.usd or usage.markup > 1) and (listed := pricing.cost(replace(usage, markup=1, usd=0))):
            self._profile.update(
                markup=max(self._profile.now.markup, math.ceil(100 * pricing.cost(usage) / listed) / 100)
            )


def bill_for(pricing: Pricing | None, usage: Usage | None, at_most: Charge, dropped: int, seconds: float) -> Bill:
    """Without `usage`, the provider has not said what it charges, so the budget counts `at_most`."""
    if pricing:
        usd: float | None = pricing.cost(usage or Usage())
    else:
        usd = 0.0 if usage == Usage() else None
    return Bill(usage, usd, Charge() if usage else at_most, dropped, seconds)


def dropped_by(conversation: Conversation, reply: Reply) -> int:
    """Counts the tokens that this exchange added to the fork. They are dropped when it returns to the checkpoint."""
    newest = conversation.turns[-1].size
    if reply.usage is None:
        return estimate_tokens(newest + reply.turn.size)
    return reply.usage.prompt * newest // conversation.size + reply.usage.output


class Recorder:
    """Commits the records of all the requests that are ready at the same moment in one transaction."""

    def __init__(self, transaction: Callable[[], AbstractContextManager[None]]) -> None:
        self._transaction = transaction
        self._waiting: list[tuple[Callable[[], Any], asyncio.Future[Any]]] = []

    def write(self, change: Callable[[], T]) -> "asyncio.Future[T]":
        """The future is done once the change is committed. The change is made even if its caller is cancelled."""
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
