"""The Ray engine, as the coordinator sees it. Ray places the tasks, moves their data, and repeats those it loses."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from typing import TypeVar

import ray

from orchestrator.checks.command import CheckRequest
from orchestrator.core.frozen import frozen
from orchestrator.engines.engine import DEFAULT_CONCURRENCY
from orchestrator.engines.local import LocalEngine
from orchestrator.engines.ray import tasks
from orchestrator.engines.ray.reports import NodeReport, own_version, result_of
from orchestrator.engines.ray.requests import Callers, RemoteProvider
from orchestrator.engines.ray.shipping import WorkspaceSender
from orchestrator.engines.ray.tasks import Checked, TaskContext
from orchestrator.models.provider import Provider
from orchestrator.process.scripts import ScriptInput, ScriptOutcome
from orchestrator.process.shell import CommandResult
from orchestrator.workers.script import ScriptRunner
from orchestrator.workspace.copy import Contents

T = TypeVar("T")
ITEMS_A_TASK = 100
TASK_RETRIES = 5


class RayEngine:
    def __init__(self, local: LocalEngine, landed: set[str]) -> None:
        """`landed` are the files that the run has written so far."""
        self._local, self._sender = local, WorkspaceSender(local.workspace, landed, local.notice)
        recipe, root = local.recipe, local.workspace.root
        withheld = [file.relative_to(root) for file in local.workspace.withheld]
        self._context = TaskContext(
            os.urandom(8).hex(),
            own_version(),
            root,
            ray.put(recipe),
            local.sandboxed,
            withheld,
            local.children.secret_variables,
        )
        as_task = ray.remote(num_cpus=1, max_retries=TASK_RETRIES)
        self._script_task, self._check_task = as_task(tasks.run_script), as_task(tasks.run_check)
        most_checks = recipe.check and recipe.check.concurrency
        self._check_slots = asyncio.Semaphore(most_checks) if most_checks else nullcontext()
        self._callers = Callers(recipe.budget.context_tokens, local.notice)
        self._say_once = cache(local.notice)
        self.concurrency = max(DEFAULT_CONCURRENCY, int(ray.cluster_resources().get("CPU", 0)))

    def scripts(self, source: str) -> ScriptRunner:
        return _RemoteScripts(self, source)

    async def run_script(self, source: str, inputs: Sequence[ScriptInput]) -> list[ScriptOutcome]:
        return await self._result_of(self._script_task.remote(await self._context_now(), source, inputs))

    async def check(self, request: CheckRequest) -> CommandResult | None:
        # A node may share the coordinator's disk, where it must not see a batch that is under `verify`.
        reading: AbstractContextManager[Contents] = (
            self._local.copies.reading() if self._local.recipe.verify else nullcontext({})
        )
        async with self._check_slots:
            with reading as pinned:
                sent = replace(request, contents={**pinned, **request.contents})
                checked: Checked = await self._result_of(self._check_task.remote(await self._context_now(), sent))
        if checked.result is None:
            self._say_once("A Ray node has no private copy for `check`, so its checks are run on this machine.")
            return await self._local.check(request)
        if not checked.at_same_path:
            self._say_once(
                f"A Ray node has no folder {self._local.workspace.root}, so `check` runs there in a copy at another "
                "path. It cannot see git, ignored files or the folders above, and what is installed on that node "
                "does not hold the change. `verify` runs on this machine, and sees all of them."
            )
        return checked.result

    async def check_in_mirror(self, request: CheckRequest) -> CommandResult:
        return await self._local.check_in_mirror(request)

    async def require(self, name: str) -> None:
        await self._callers.ask_each(lambda caller: caller.require.remote(name))

    def provider(self, name: str) -> Provider:
        return RemoteProvider(self._callers, name)

    def close(self) -> None:
        self._callers.close()

    async def _result_of(self, task: "ray.ObjectRef[NodeReport[T]]") -> T:
        return await result_of(task, self._local.notice)

    async def _context_now(self) -> TaskContext:
        return replace(self._context, shipments=await self._sender.latest())


@frozen
class _RemoteScripts:
    engine: RayEngine
    source: str

    async def run(self, inputs: Sequence[ScriptInput]) -> list[ScriptOutcome]:
        pieces = [inputs[start : start + ITEMS_A_TASK] for start in range(0, len(inputs), ITEMS_A_TASK)]
        done = await asyncio.gather(*(self.engine.run_script(self.source, piece) for piece in pieces))
        return [outcome for piece in done for outcome in piece]

    async def close(self) -> None:
        """The workers keep their script hosts until another script comes."""
