"""Hands out copies of the workspace for commands to run in: private copies where they can be had, or else mirrors."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from orchestrator.core.changes import Content
from orchestrator.core.errors import ItemError
from orchestrator.process import scratch
from orchestrator.process.children import Children
from orchestrator.process.overlays import NoOverlay, Overlays, find_overlays, is_foreign
from orchestrator.process.shell import CommandResult
from orchestrator.recipe.schema import Command
from orchestrator.workspace import files
from orchestrator.workspace.copy import Contents, Copy
from orchestrator.workspace.mirror import Mirror
from orchestrator.workspace.private_copy import Dates, PrivateCopy, stand_ins
from orchestrator.workspace.workspace import Workspace

# These hand the work to a service, which would read the unchanged workspace, or need rights that a namespace lacks.
_WORKS_OUTSIDE = re.compile(
    r"""(?:^|[\s;&|(`'"!])(?:[\w./~-]*/)?"""
    r"(docker|docker-compose|podman|nerdctl|sudo|bazel|bazelisk|buck2|gradlew?|mvnd|dmypy|eslint_d|prettierd)\s"
)
# An overlay cannot rename a folder that lies in the workspace itself.
_CANNOT_RENAME = re.compile(r"Invalid cross-device link|\bEXDEV\b")


class Copies:
    def __init__(self, workspace: Workspace, children: Children) -> None:
        self._workspace, self._children = workspace, children
        self._overlays: Overlays | NoOverlay | None = None
        self._finding, self._writing = asyncio.Lock(), asyncio.Lock()
        self._idle_copies: list[PrivateCopy] = []
        self._idle_mirrors: list[Mirror] = []
        self._open: set[asyncio.Event] = set()
        self._pinned: dict[str, Content | None] = {}
        self._has_readers = False
        self._dates = Dates()

    async def obstacle(self, command: Command | None = None) -> str | None:
        """Says in a clause why this command gets a mirror, or returns None if it gets a private copy."""
        found = await self._overlays_for(command)
        return str(found) if isinstance(found, NoOverlay) else None

    def is_to_blame(self, result: CommandResult) -> bool:
        """Says whether a command failed because it ran in a private copy. If so, all later copies are mirrors."""
        if result.ok or not _CANNOT_RENAME.search(result.output):
            return False
        self._overlays = NoOverlay("it renames a folder, which an overlay cannot do")
        return True

    @asynccontextmanager
    async def open(self, command: Command, contents: Contents) -> AsyncIterator[Copy]:
        """Opens a copy for this command, with the verified content and these files in place of the workspace's."""
        found = await self._overlays_for(command)
        async with self.mirror(contents) if isinstance(found, NoOverlay) else self._private(found, contents) as copy:
            yield copy

    @asynccontextmanager
    async def mirror(self, contents: Contents) -> AsyncIterator[Copy]:
        with scratch.must_have_room(self._children.scratch):
            mirror = self._idle_mirrors.pop() if self._idle_mirrors else Mirror(self._workspace, self._children)
            await mirror.show(contents)
            yield mirror
        self._idle_mirrors.append(mirror)

    @asynccontextmanager
    async def writing(self, paths: Iterable[str]) -> AsyncIterator[None]:
        """Whoever writes these files in the workspace holds this, one at a time.

        A private copy lies on the workspace itself, and would show the writes. So those that are open are waited for,
        and those that are opened from now on bring their own copy of these files as they are now.
        """
        async with self._writing:
            try:
                if self._has_readers:
                    self._pin(paths)
                if self._pinned:
                    for closed in list(self._open):
                        await closed.wait()
                yield
            finally:
                self._pinned = {}

    @contextmanager
    def reading(self) -> Iterator[Contents]:
        """Writers wait until this ends. Gives the files that may be written meanwhile, as they are before that."""
        closed, self._has_readers = asyncio.Event(), True
        self._open.add(closed)
        try:
            yield {**self._workspace.overlay, **self._pinned}
        finally:
            self._open.remove(closed)
            closed.set()

    def _pin(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(ItemError):
                self._pinned[path] = self._workspace.read(path)
            self._pinned[str(files.temporary(Path(path)))] = None

    async def _overlays_for(self, command: Command | None) -> Overlays | NoOverlay:
        if command and (program := _WORKS_OUTSIDE.search(command.run)):
            return NoOverlay(f"{program[1]} does its work outside the command's own processes")
        async with self._finding:
            if self._overlays is None:
                try:
                    self._overlays = await asyncio.to_thread(find_overlays, self._workspace.root, self._children)
                except NoOverlay as refusal:
                    self._overlays = refusal
        return self._overlays

    @asynccontextmanager
    async def _private(self, overlays: Overlays, contents: Contents) -> AsyncIterator[Copy]:
        idle = self._idle_copies
        with scratch.must_have_room(overlays.scratch):
            copy = idle.pop() if idle else PrivateCopy(self._workspace, self._children, overlays, self._dates)
            try:
                with self.reading() as pinned:
                    own_files, own_folders = stand_ins(self._workspace, self._foreign(overlays))
                    copy.show({**own_files, **pinned, **contents}, own_folders)
                    yield copy
            finally:
                await asyncio.to_thread(copy.clear)
        idle.append(copy)

    def _foreign(self, overlays: Overlays) -> list[str]:
        """Adds the run's own files to the foreign ones, since a file made in a shared folder takes its group."""
        if not overlays.foreign:
            return []
        paths = list(overlays.foreign)
        for path in set(self._workspace.writes):
            with suppress(OSError):
                if is_foreign(os.lstat(self._workspace.root / path)):
                    paths.append(path)
        return paths
