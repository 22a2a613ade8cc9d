"""The Ray actor that sends a node's requests, with that node's own keys."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass, replace
from typing import TypeVar

import ray

from orchestrator.engines.ray.reports import NodeReport, reported, require_version
from orchestrator.models.catalog import make_provider
from orchestrator.models.conversation import Checkpoint, Conversation, Turn
from orchestrator.models.provider import Abilities, Keep, Provider, Reply

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Request:
    hash: str
    checkpoint: "ray.ObjectRef[Checkpoint]"
    """Fetched only by a node that does not have it yet."""
    turns: tuple[Turn, ...]
    max_output: int
    keep: Keep


class Caller:
    """It opens a model when that is first needed, so it can be restarted at any time."""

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
        return await self._providers[name].send(conversation, request.max_output, request.keep)

    async def _report(self, work: Awaitable[T]) -> NodeReport[T]:
        report = replace(await reported(work), notices=tuple(self._notices))
        self._notices.clear()
        return report
