"""Scripts and checks as Ray tasks."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TypeVar

import ray

from orchestrator.core.keys import redact
from orchestrator.engines.engine import CheckRequest
from orchestrator.engines.local import LocalEngine
from orchestrator.engines.ray.reports import Report, reported, require_version
from orchestrator.engines.ray.shipping import NodeCopy, Shipment
from orchestrator.process import scratch
from orchestrator.process.children import Children
from orchestrator.process.scripts import ScriptInput, ScriptOutcome, ScriptPool
from orchestrator.process.shell import CommandResult
from orchestrator.recipe.schema import Recipe

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class TaskContext:
    """What every task of a run is told."""

    run: str
    version: str
    root: Path
    recipe: "ray.ObjectRef[Recipe]"
    sandboxed: bool
    shipments: Sequence[Shipment] = ()


@dataclass(frozen=True, slots=True)
class Checked:
    result: CommandResult | None
    """None if the node has the workspace's path and cannot show the change there."""
    at_same_path: bool


def run_script(order: TaskContext, source: str, inputs: Sequence[ScriptInput]) -> Report[list[ScriptOutcome]]:
    return _worker().do(order, lambda bench: bench.run_script(source, inputs))


def run_check(order: TaskContext, specimen: CheckRequest) -> Report[Checked]:
    return _worker().do(order, lambda bench: bench.check(specimen))


class _Bench:
    """What a worker process keeps between the tasks of one run. Its guardian clears it away when the process ends."""

    def __init__(self, order: TaskContext, children: Children) -> None:
        self.run, self._scratch, recipe = order.run, children.scratch, ray.get(order.recipe)
        with scratch.must_have_room(self._scratch):
            self._copy = NodeCopy(order.root, self._scratch)
        self._engine = LocalEngine(recipe, self._copy.workspace, children, order.sandboxed, print)
        own = self._copy.at_same_path
        self._at_same_path = own and LocalEngine(recipe, own, children, order.sandboxed, print)
        self._script: tuple[str, ScriptPool] | None = None

    def catch_up(self, shipments: Sequence[Shipment]) -> None:
        with scratch.must_have_room(self._scratch):
            self._copy.catch_up(shipments)

    async def run_script(self, source: str, inputs: Sequence[ScriptInput]) -> list[ScriptOutcome]:
        if self._script is None or self._script[0] != source:
            await self.aclose()
            self._script = source, self._engine.scripts(source)
        return await self._script[1].run(inputs)

    async def check(self, specimen: CheckRequest) -> Checked:
        if self._at_same_path:
            result = await self._at_same_path.check(specimen)
        else:
            result = await self._engine.check(specimen) or await self._engine.check_in_mirror(specimen)
        # Only this node knows its own keys.
        return Checked(result and replace(result, output=redact(result.output)), self._at_same_path is not None)

    async def aclose(self) -> None:
        if self._script:
            await self._script[1].close()
            self._script = None


class _Worker:
    def __init__(self) -> None:
        self._loop, self._stack = asyncio.Runner(), AsyncExitStack()
        self._bench: _Bench | None = None

    def do(self, order: TaskContext, work: Callable[[_Bench], Awaitable[T]]) -> Report[T]:
        return self._loop.run(reported(self._do(order, work)))

    async def _do(self, order: TaskContext, work: Callable[[_Bench], Awaitable[T]]) -> T:
        if self._bench is None or self._bench.run != order.run:
            require_version(order.version)
            await self._stack.aclose()
            self._bench = _Bench(
                order, await self._stack.enter_async_context(Children(outside=order.root, in_ray=True))
            )
            self._stack.push_async_callback(self._bench.aclose)
        self._bench.catch_up(order.shipments)
        return await work(self._bench)


@cache
def _worker() -> _Worker:
    return _Worker()
