"""Runs a worker's commands on a draft, in a copy of the workspace."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestrator.process.cores import commands_at_once
from orchestrator.recipe.schema import Command
from orchestrator.workspace.copy import Contents, Copy
from orchestrator.workspace.in_place import Shell

IN_A_MIRROR = (
    "So it runs in a mirror in another folder. What reaches the workspace by an editable install, an absolute path or "
    "a link in an ignored folder sees the real files, and can write to them."
)


class CopyRunner:
    def __init__(self, shell: Shell, key: str, at_once: int | None = None) -> None:
        self.shell, self._key = shell, key
        self._slots = asyncio.Semaphore(at_once or commands_at_once())
        self._told = False

    @asynccontextmanager
    async def open(self, command: Command, contents: Contents) -> AsyncIterator[Copy]:
        shell = self.shell
        if (obstacle := await shell.copies.obstacle(command)) and not self._told:
            self._told = True
            shell.events.notice(f"`{self._key}` gets no private copy here: {obstacle}. {IN_A_MIRROR}")
        async with self._slots, shell.copies.open(command, {**shell.without_runs, **contents}) as copy:
            yield copy
