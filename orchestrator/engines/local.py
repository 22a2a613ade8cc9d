"""The engine of one machine. Each Ray worker has one too, over its own copy of the workspace."""

import asyncio
from dataclasses import dataclass

from orchestrator.checks.command import CheckRequest
from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.engines.engine import DEFAULT_CONCURRENCY
from orchestrator.models.catalog import make_provider
from orchestrator.models.provider import Provider
from orchestrator.process.children import Children
from orchestrator.process.cores import commands_at_once
from orchestrator.process.scripts import ScriptPool
from orchestrator.process.shell import CommandResult, uses_paths
from orchestrator.recipe.schema import Recipe
from orchestrator.workspace.copies import Copies
from orchestrator.workspace.copy import Copy
from orchestrator.workspace.workspace import Workspace


@dataclass
class LocalEngine:
    recipe: Recipe
    workspace: Workspace
    copies: Copies
    children: Children
    sandboxed: bool
    notice: Notify
    concurrency: int = DEFAULT_CONCURRENCY

    def __post_init__(self) -> None:
        check = self.recipe.check
        self._slots = asyncio.Semaphore((check and check.concurrency) or commands_at_once())

    def scripts(self, source: str) -> ScriptPool:
        root, limits = self.workspace.root, self.recipe.script_limits
        withheld = () if source == self.recipe.script else self.workspace.withheld
        try:
            return ScriptPool(
                self.children, source, root=root, limits=limits, sandboxed=self.sandboxed, withheld=withheld
            )
        except InputError as no_sandbox:
            raise InputError(f"{no_sandbox} This is the script:\n\n{source}") from None

    async def check(self, request: CheckRequest) -> CommandResult | None:
        """Returns None if no private copy can be had, so that the check has to run in a mirror or in place."""
        assert self.recipe.check
        if await self.copies.obstacle(self.recipe.check):
            return None
        async with self._slots, self.copies.open(self.recipe.check, request.contents) as copy:
            result = await self._check_in(copy, request)
        # While it waited for a slot, another check may have ended the private copies. A mirror's verdict is no proof.
        return None if self.copies.is_to_blame(result) or await self.copies.obstacle(self.recipe.check) else result

    async def check_in_mirror(self, request: CheckRequest) -> CommandResult:
        async with self._slots, self.copies.mirror(request.contents) as copy:
            return await self._check_in(copy, request)

    async def _check_in(self, copy: Copy, request: CheckRequest) -> CommandResult:
        check, paths = self.recipe.check, request.paths
        assert check
        if not paths and uses_paths(check):
            (file := copy.folder / "item.json").write_bytes(request.row)
            paths = [str(file)]
        return await copy.run(check, self.recipe.params, paths, request.row)

    async def require(self, name: str) -> None:
        self.provider(name)

    def provider(self, name: str) -> Provider:
        return make_provider(name, notice=self.notice, context_tokens=self.recipe.budget.context_tokens)
