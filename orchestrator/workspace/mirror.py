"""Stands in for a private copy where there is none: a copy of the workspace in another folder, kept up to date.

Ignored folders, large files and what lies beside the workspace are links to the real ones.
"""

import asyncio
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from orchestrator.core.changes import Content
from orchestrator.core.errors import ItemError
from orchestrator.core.text import LARGEST_FILE
from orchestrator.git.mirror import copy_git_folder
from orchestrator.process import scratch
from orchestrator.process.children import Children
from orchestrator.process.guardian import remove_tree
from orchestrator.process.shell import CommandResult, WorkerSetting, run_command
from orchestrator.recipe.schema import Command
from orchestrator.workspace.copy import Contents, Written, read_back
from orchestrator.workspace.files import Stamp, stamp
from orchestrator.workspace.workspace import Workspace

# Of a folder above the workspace with more entries than this, only the files are linked.
MOST_NEIGHBOURS = 200


class Mirror:
    def __init__(self, workspace: Workspace, children: Children) -> None:
        self._workspace, self._children = workspace, children
        self.folder = Path(tempfile.mkdtemp(dir=children.scratch))
        self.root = self.folder.joinpath("root", *workspace.root.parts[1:])
        self._copied: dict[str, tuple[Stamp, Stamp]] = {}
        self._shown: dict[str, Content | None] = {}
        self._since = 0

    async def show(self, contents: Contents) -> None:
        """Makes the mirror hold the workspace's verified content, with these files in place of its own."""
        workspace, self._since = self._workspace, time.time_ns()
        earlier = len(workspace.writes)
        if not self.root.exists():
            self._link_surroundings()
        # The scan finds the user's edits and what the last command left behind.
        await asyncio.to_thread(self._scan, "")
        await asyncio.to_thread(copy_git_folder, workspace.root, self.root)
        self._shown = {}
        for path in {*workspace.overlay, *workspace.writes[earlier:]}:
            with suppress(ItemError):
                self._shown[path] = workspace.read(path)
        self._shown |= contents
        for path, content in self._shown.items():
            self._put(path, content)

    async def run(
        self,
        command: Command,
        params: Mapping[str, str],
        paths: Sequence[str] = (),
        stdin: bytes = b"",
        worker: WorkerSetting | None = None,
    ) -> CommandResult:
        result = await run_command(
            self._children, command, cwd=self.root, params=params, paths=paths, stdin=stdin, worker=worker
        )
        if not result.ok:
            scratch.require_room(self._children.scratch, result.output)
        return result

    def written(self) -> Written:
        gone = [path for path in self._copied if not os.path.lexists(self.root / path)]
        paths = [*self._shown, *gone, *self._written_in("")]
        return read_back(self._workspace, self._shown, self.root, paths, self._since)

    def _written_in(self, folder: str) -> Iterator[str]:
        entries = []
        with suppress(OSError), os.scandir(self.root / folder) as found:
            entries = list(found)
        for entry in entries:
            path = f"{folder}/{entry.name}" if folder else entry.name
            if path == ".git":
                continue
            if entry.is_dir(follow_symlinks=False):
                if not (self._workspace.root / path).is_dir():
                    yield path
                yield from self._written_in(path)
            elif path not in self._copied or self._copied[path][1] != stamp(entry.stat(follow_symlinks=False)):
                yield path

    def _link_surroundings(self) -> None:
        """Tools look for their settings in the folders above."""
        self.root.mkdir(parents=True)
        for original, copy in zip(self._workspace.root.parents, self.root.parents, strict=False):
            entries = []
            with suppress(OSError), os.scandir(original) as found:
                entries = [entry for entry in found if entry.name != ".git"]
            for entry in entries:
                with suppress(FileExistsError):
                    if len(entries) <= MOST_NEIGHBOURS or os.path.isfile(entry):
                        (copy / entry.name).symlink_to(entry.path)

    def _scan(self, folder: str) -> None:
        copy = self.root / folder
        if copy.is_symlink() or not copy.is_dir():
            remove_tree(str(copy))
            copy.mkdir(parents=True)
        if not os.access(copy, os.R_OK | os.W_OK | os.X_OK) or not copy.stat().st_mode & stat.S_IWUSR:
            copy.chmod(0o755)
        entries: dict[str, os.DirEntry[str]] = {}
        with suppress(FileNotFoundError, PermissionError), os.scandir(self._workspace.root / folder) as found:
            # Python would trust a stale .pyc whose source kept its size and second.
            entries = {entry.name: entry for entry in found if entry.name != "__pycache__"}
        for name in set(os.listdir(copy)) - set(entries):
            remove_tree(str(copy / name))
        for name, entry in entries.items():
            with suppress(FileNotFoundError, PermissionError):
                self._scan_entry(f"{folder}/{name}" if folder else name, entry)

    def _scan_entry(self, path: str, entry: os.DirEntry[str]) -> None:
        found, copy = entry.stat(follow_symlinks=False), self.root / path
        with suppress(FileNotFoundError):
            if self._copied.get(path) == (stamp(found), stamp(copy.lstat())):
                return
        is_folder = stat.S_ISDIR(found.st_mode)
        # Git's index is copied like any file, so that what a command stages stays in the mirror.
        if is_folder and (path == ".git" or not self._workspace.tree.ignored(path, is_dir=True)):
            self._scan(path)
            return
        remove_tree(str(copy))
        if entry.is_symlink():
            real = Path(os.path.realpath(entry.path))
            inside = real.is_relative_to(self._workspace.root)
            copy.symlink_to(self.root / real.relative_to(self._workspace.root) if inside else real)
        elif stat.S_ISREG(found.st_mode) and found.st_size <= LARGEST_FILE:
            shutil.copy2(entry.path, copy)
        else:
            copy.symlink_to(entry.path)
        self._copied[path] = (stamp(found), stamp(copy.lstat()))

    def _put(self, path: str, content: Content | None) -> None:
        # Within one tick of the clock, the new copy can have the very stamp of the old.
        self._copied.pop(path, None)
        put(self.root, path, content, self._workspace.root)


def put(root: Path, path: str, content: Content | None, original: Path) -> None:
    """Replaces or removes whatever is at this path in a copy, and never writes through a link to the `original`."""
    for folder in reversed(PurePosixPath(path).parents[:-1]):
        _own_folder(root / folder, original / folder)
    copy = root / path
    remove_tree(str(copy))
    if content is not None:
        copy.write_bytes(content.data)
        copy.chmod(content.mode)


def _own_folder(copy: Path, original: Path) -> None:
    """A linked folder becomes a folder of links."""
    if copy.is_dir() and not copy.is_symlink():
        return
    remove_tree(str(copy))
    copy.mkdir()
    if original.is_dir():
        for name in os.listdir(original):
            (copy / name).symlink_to(original / name)
