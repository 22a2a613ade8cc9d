"""The Ray engine, as the coordinator sees it. Ray places the tasks, moves their data, and repeats those it loses."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import TypeVar

import ray

from orchestrator.engines.engine import DEFAULT_CONCURRENCY, CheckRequest, Scripts
from orchestrator.engines.ray import tasks
from orchestrator.engines.ray.callers import Callers, RemoteProvider
from orchestrator.engines.ray.reports import Report, ending, own_version
from orchestrator.engines.ray.shipping import WorkspaceSender
from orchestrator.engines.ray.tasks import Checked, TaskContext
from orchestrator.models.provider import Provider
from orchestrator.operations.job import Job
from orchestrator.process.scripts import ScriptInput, ScriptOutcome
from orchestrator.process.shell import CommandResult
from orchestrator.workspace.copy import Contents

T = TypeVar("T")
ITEMS_A_TASK = 100
TASK_RETRIES = 5


class RayEngine:
    def __init__(self, job: Job, *, sandboxed: bool) -> None:
        self._job, self._shipper = job, WorkspaceSender(job.workspace, job.ledger.batches.changed_paths(), job.notice)
        self._order = TaskContext(
            os.urandom(8).hex(), own_version(), job.workspace.root, ray.put(job.recipe), sandboxed
        )
        as_task = ray.remote(num_cpus=1, max_retries=TASK_RETRIES)
        self._script_task, self._check_task = as_task(tasks.run_script), as_task(tasks.run_check)
        most_checks = job.recipe.check and job.recipe.check.concurrency
        self._check_slots = asyncio.Semaphore(most_checks) if most_checks else nullcontext()
        self._callers = Callers(job.recipe.budget.context_tokens, job.notice)
        self._said: set[str] = set()
        self.copies = job.engine.copies
        self.concurrency = max(DEFAULT_CONCURRENCY, int(ray.cluster_resources().get("CPU", 0)))

    def scripts(self, source: str) -> Scripts:
        return _RemoteScripts(self, source)

    async def run_script(self, source: str, inputs: Sequence[ScriptInput]) -> list[ScriptOutcome]:
        return await self._ending(self._script_task.remote(await self._order_now(), source, inputs))

    async def check(self, specimen: CheckRequest) -> CommandResult | None:
        # A node may share the coordinator's disk, where it must not see a batch that is under `verify`.
        reading: AbstractContextManager[Contents] = (
            self.copies.reading() if self._job.recipe.verify else nullcontext({})
        )
        async with self._check_slots:
            with reading as pinned:
                sent = replace(specimen, contents={**pinned, **specimen.contents})
                checked: Checked = await self._ending(self._check_task.remote(await self._order_now(), sent))
        if checked.result is None:
            self._say_once("A Ray node has no private copy for `check`, so its checks are run on this machine.")
            return await self._job.engine.check(specimen)
        if not checked.at_same_path:
            self._say_once(
                f"A Ray node has no folder {self._job.workspace.root}, so `check` runs there in a copy at another "
                "path. It cannot see git, ignored files or the folders above, and what is installed on that node "
                "does not hold the change. `verify` runs on this machine, and sees all of them."
            )
        return checked.result

    async def check_in_mirror(self, specimen: CheckRequest) -> CommandResult:
        return await self._job.engine.check_in_mirror(specimen)

    async def require(self, name: str) -> None:
        await self._callers.ask_each(lambda caller: caller.require.remote(name))

    def provider(self, name: str) -> Provider:
        return RemoteProvider(self._callers, name)

    def close(self) -> None:
        self._callers.close()

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._job.notice(text)

    async def _ending(self, task: "ray.ObjectRef[Report[T]]") -> T:
        return await ending(task, self._job.notice)

    async def _order_now(self) -> TaskContext:
        return replace(self._order, shipments=await self._shipper.latest())


@dataclass(frozen=True, slots=True)
class _RemoteScripts:
    engine: RayEngine
    source: str

    async def run(self, inputs: Sequence[ScriptInput]) -> list[ScriptOutcome]:
        pieces = [inputs[start : start + ITEMS_A_TASK] for start in range(0, len(inputs), ITEMS_A_TASK)]
        done = await asyncio.gather(*(self.engine.run_script(self.source, piece) for piece in pieces))
        return [outcome for piece in done for outcome in piece]

    async def close(self) -> None:
        """The workers keep their script hosts until another script comes."""
