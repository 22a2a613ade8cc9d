"""Scripts and checks as Ray tasks."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

import ray

from orchestrator.checks.command import CheckRequest
from orchestrator.core.frozen import frozen
from orchestrator.core.keys import redact
from orchestrator.engines.local import LocalEngine
from orchestrator.engines.ray.reports import NodeReport, reported, require_version
from orchestrator.engines.ray.shipping import NodeCopy, Shipment
from orchestrator.process import scratch
from orchestrator.process.children import Children
from orchestrator.process.scripts import ScriptInput, ScriptOutcome, ScriptPool
from orchestrator.process.shell import CommandResult
from orchestrator.recipe.schema import Recipe
from orchestrator.workspace.copies import Copies
from orchestrator.workspace.workspace import Workspace

T = TypeVar("T")


@frozen
class TaskContext:
    """What every task of a run is told."""

    run: str
    version: str
    root: Path
    recipe: "ray.ObjectRef[Recipe]"
    sandboxed: bool
    withheld: Sequence[Path]
    """The files that a model's script may not read, from the workspace."""
    secret_variables: Collection[str]
    shipments: Sequence[Shipment] = ()


@frozen
class Checked:
    result: CommandResult | None
    """None if the node has the workspace's path and cannot show the change there."""
    at_same_path: bool


def run_script(context: TaskContext, source: str, inputs: Sequence[ScriptInput]) -> NodeReport[list[ScriptOutcome]]:
    return _process().do(context, lambda state: state.run_script(source, inputs))


def run_check(context: TaskContext, request: CheckRequest) -> NodeReport[Checked]:
    return _process().do(context, lambda state: state.check(request))


class _NodeState:
    """What a worker process keeps between the tasks of one run. Its guardian clears it away when the process ends."""

    def __init__(self, context: TaskContext, children: Children) -> None:
        self.run, self._scratch, recipe = context.run, children.scratch, ray.get(context.recipe)
        with scratch.must_have_room(self._scratch):
            self._copy = NodeCopy(context.root, self._scratch)

        def engine(workspace: Workspace) -> LocalEngine:
            workspace.withheld = tuple(workspace.root / path for path in context.withheld)
            return LocalEngine(recipe, workspace, Copies(workspace, children), children, context.sandboxed, print)

        self._engine = engine(self._copy.workspace)
        self._at_same_path = self._copy.at_same_path and engine(self._copy.at_same_path)
        self._script: tuple[str, ScriptPool] | None = None

    def catch_up(self, shipments: Sequence[Shipment]) -> None:
        with scratch.must_have_room(self._scratch):
            self._copy.catch_up(shipments)

    async def run_script(self, source: str, inputs: Sequence[ScriptInput]) -> list[ScriptOutcome]:
        if self._script is None or self._script[0] != source:
            await self.aclose()
            self._script = source, self._engine.scripts(source)
        return await self._script[1].run(inputs)

    async def check(self, request: CheckRequest) -> Checked:
        if self._at_same_path:
            result = await self._at_same_path.check(request)
        else:
            result = await self._engine.check(request) or await self._engine.check_in_mirror(request)
        # Only this node knows its own keys.
        return Checked(result and replace(result, output=redact(result.output)), self._at_same_path is not None)

    async def aclose(self) -> None:
        if self._script:
            await self._script[1].close()
            self._script = None


class _NodeProcess:
    def __init__(self) -> None:
        self._loop, self._stack = asyncio.Runner(), AsyncExitStack()
        self._state: _NodeState | None = None

    def do(self, context: TaskContext, work: Callable[[_NodeState], Awaitable[T]]) -> NodeReport[T]:
        return self._loop.run(reported(self._do(context, work)))

    async def _do(self, context: TaskContext, work: Callable[[_NodeState], Awaitable[T]]) -> T:
        if self._state is None or self._state.run != context.run:
            require_version(context.version)
            await self._stack.aclose()
            children = await self._stack.enter_async_context(Children(outside=context.root, in_ray=True))
            children.secret_variables = context.secret_variables
            self._state = _NodeState(context, children)
            self._stack.push_async_callback(self._state.aclose)
        self._state.catch_up(context.shipments)
        return await work(self._state)


@cache
def _process() -> _NodeProcess:
    return _NodeProcess()
