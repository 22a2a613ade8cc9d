"""Requests leave from the nodes, each with its own keys, behind the coordinator's one budget and one pacer."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.engines.ray.reports import Lost, NodeReport, own_version, reported, require_version, result_of
from orchestrator.models.catalog import make_provider
from orchestrator.models.conversation import Checkpoint, Conversation, Turn
from orchestrator.models.faults import Unavailable
from orchestrator.models.provider import USUAL_FEATURES, Abilities, FaultKind, Features, Keep, Provider, Reply

T = TypeVar("T")
MOST_REQUESTS_A_NODE = 10_000
SECONDS_BETWEEN_ROLL_CALLS = 10
SECONDS_TO_CLOSE = 5


@frozen
class Request:
    hash: str
    checkpoint: "ray.ObjectRef[Checkpoint]"
    """Fetched only by a node that does not have it yet."""
    turns: tuple[Turn, ...]
    max_output: int
    keep: Keep
    features: Features


class Caller:
    """The Ray actor that sends one node's requests. It opens a model when first needed, so it can be restarted."""

    def __init__(self, version: str, context_tokens: int | None) -> None:
        self._version, self._context_tokens = version, context_tokens
        self._providers: dict[str, Provider] = {}
        self._abilities: dict[str, Abilities] = {}
        self._checkpoints: dict[str, Checkpoint] = {}
        self._opening = asyncio.Lock()
        self._notices: list[str] = []

    async def require(self, name: str) -> NodeReport[None]:
        return await self._report(self._make(name))

    async def open(self, name: str) -> NodeReport[Abilities]:
        return await self._report(self._open(name))

    async def send(self, name: str, request: Request) -> NodeReport[Reply]:
        return await self._report(self._send(name, request))

    async def close(self, name: str) -> None:
        self._abilities.pop(name, None)
        if name in self._providers:
            await self._providers.pop(name).close()

    async def _make(self, name: str) -> None:
        if name not in self._providers:
            require_version(self._version)
            self._providers[name] = make_provider(
                name, notice=self._notices.append, context_tokens=self._context_tokens
            )

    async def _open(self, name: str) -> Abilities:
        async with self._opening:
            if name not in self._abilities:
                await self._make(name)
                self._abilities[name] = await self._providers[name].open()
        return self._abilities[name]

    async def _send(self, name: str, request: Request) -> Reply:
        await self._open(name)
        if request.hash not in self._checkpoints:
            self._checkpoints[request.hash] = await request.checkpoint
        conversation = Conversation(self._checkpoints[request.hash], request.turns)
        return await self._providers[name].send(conversation, request.max_output, request.keep, request.features)

    async def _report(self, work: Awaitable[T]) -> NodeReport[T]:
        report = replace(await reported(work), notices=tuple(self._notices))
        self._notices.clear()
        return report


class Callers:
    """One actor on each node that has a CPU, also on those that join later."""

    def __init__(self, context_tokens: int | None, notice: Notify) -> None:
        self._context_tokens, self.notice = context_tokens, notice
        self._by_node: dict[str, Any] = {}
        self._next_roll_call = 0.0

    def all(self) -> list[Any]:
        if time.monotonic() >= self._next_roll_call:
            self._next_roll_call = time.monotonic() + SECONDS_BETWEEN_ROLL_CALLS
            alive = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
            names = [node["NodeID"] for node in [node for node in alive if node["Resources"].get("CPU")] or alive]
            self._by_node = {name: self._by_node.get(name) or self._start(name) for name in names}
        return self.started()

    def started(self) -> list[Any]:
        return list(self._by_node.values())

    async def ask_each(self, ask: Callable[[Any], "ray.ObjectRef[NodeReport[T]]"]) -> list[T]:
        """A node that is lost meanwhile is left out, unless all are."""
        callers, found = self.all(), list[T]()
        results = await asyncio.gather(*(result_of(ask(each), self.notice) for each in callers), return_exceptions=True)
        for caller, result in zip(callers, results, strict=True):
            if isinstance(result, Lost) and not all(isinstance(other, Lost) for other in results):
                self.notice(f"A node is left out for now. {result.gist}")
                self.forget(caller)
            elif isinstance(result, BaseException):
                raise result
            else:
                found.append(result)
        return found

    def forget(self, caller: Any) -> None:
        self._by_node = {name: other for name, other in self._by_node.items() if other is not caller}
        self._next_roll_call = self._next_roll_call if self._by_node else 0

    def close(self) -> None:
        for caller in self.started():
            ray.kill(caller)

    def _start(self, node: str) -> Any:
        here = NodeAffinitySchedulingStrategy(node, soft=False)
        actor = ray.remote(Caller).options(num_cpus=0, max_concurrency=MOST_REQUESTS_A_NODE, scheduling_strategy=here)
        return actor.remote(own_version(), self._context_tokens)


class RemoteProvider:
    def __init__(self, callers: Callers, name: str) -> None:
        self.name, self._callers, self._turns = name, callers, count()
        self._checkpoints: dict[str, ray.ObjectRef[Checkpoint]] = {}

    async def open(self) -> Abilities:
        found: list[Abilities] = await self._callers.ask_each(lambda caller: caller.open.remote(self.name))
        least = min(found, key=lambda abilities: (abilities.tools, abilities.window or math.inf))
        is_embedded = self.name.partition("/")[0] == "local"  # Then each node has a server of its own.
        return replace(least, slots=sum(each.slots or 1 for each in found)) if is_embedded else least

    async def send(
        self,
        conversation: Conversation,
        max_output: int,
        keep: Keep = Keep.BRIEFLY,
        features: Features = USUAL_FEATURES,
    ) -> Reply:
        """Ray must not repeat a request: each try may be billed, and needs its own share of the budget."""
        base, callers = conversation.base, self._callers.all()
        if base.hash not in self._checkpoints:
            self._checkpoints[base.hash] = ray.put(base)
        request = Request(base.hash, self._checkpoints[base.hash], conversation.turns, max_output, keep, features)
        caller = callers[next(self._turns) % len(callers)]
        sending: ray.ObjectRef[NodeReport[Reply]] = caller.send.remote(self.name, request)
        try:
            return await result_of(sending, self._callers.notice)
        except Lost as lost:
            self._callers.forget(caller)
            raise Unavailable(FaultKind.PASSING, lost.gist) from lost

    async def close(self) -> None:
        closing = [caller.close.remote(self.name) for caller in self._callers.started()]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*closing, return_exceptions=True), SECONDS_TO_CLOSE)
