"""Takes the workspace to the nodes: all of it once, and then what has changed."""

import asyncio
import os
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import ray

from orchestrator.core.changes import Content
from orchestrator.core.errors import ItemError
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.core.keys import holds_secrets
from orchestrator.workspace.files import Stamp, holds, stamp
from orchestrator.workspace.mirror import put
from orchestrator.workspace.workspace import Workspace

CHUNK_BYTES = 32 << 20
# A scan finds the user's own edits. Scans are spaced out to take at most a tenth of the time.
SECONDS_BETWEEN_SCANS = 1.0
MOST_NOTICES = 10


@frozen
class Link:
    target: Path
    """Relative if it is inside the workspace. Otherwise it is linked only where the node has that path too."""


@frozen
class Folder:
    pass


ShippedEntry = Content | Link | Folder | None
FileChunk = list[tuple[str, ShippedEntry]]


@frozen
class Shipment:
    """The entries for a stretch of the log of paths, as they were at its end."""

    start: int
    end: int
    chunks: tuple["ray.ObjectRef[FileChunk]", ...]


class WorkspaceSender:
    def __init__(self, workspace: Workspace, landed: set[str], notice: Notify) -> None:
        """`landed` are the files that the run had written before this command."""
        self._workspace, self._landed, self._notice = workspace, landed, notice
        self._log = list(landed)
        self._left_behind = 0
        self._stamps: dict[str, Stamp | None] = {}
        self._shipments: list[Shipment] = []
        self._caught_up, self._next_scan = 0, 0.0
        self._turn = asyncio.Lock()

    async def latest(self) -> tuple[Shipment, ...]:
        """Together they give the verified content as it is now. Ray moves each to a node when it is first needed."""
        async with self._turn:
            if time.monotonic() >= self._next_scan:
                started = time.monotonic()
                self._log += await asyncio.to_thread(self._changed)
                self._next_scan = time.monotonic() + max(SECONDS_BETWEEN_SCANS, 9 * (time.monotonic() - started))
            self._log += self._workspace.writes[self._caught_up :]
            self._caught_up = len(self._workspace.writes)
            if len(self._log) > (self._shipments[-1].end if self._shipments else 0):
                self._ship()
            return tuple(self._shipments)

    def _ship(self) -> None:
        shipments, end = self._shipments, len(self._log)
        start = shipments[-1].end if shipments else 0
        # Later changes are merged by doubling, so that a task names a few shipments and not one for each batch.
        while len(shipments) > 1 and shipments[-1].end - shipments[-1].start <= end - start:
            start = shipments.pop().start
        chunks = self._chunks(sorted(set(self._log[start:end])))
        shipments.append(Shipment(start, end, tuple(map(ray.put, chunks))))

    def _chunks(self, paths: Iterable[str]) -> Iterator[FileChunk]:
        chunk: FileChunk = []
        size = 0
        for path in paths:
            chunk.append((path, entry := self._entry(path)))
            size += len(entry.data) if isinstance(entry, Content) else 0
            if size > CHUNK_BYTES:
                yield chunk
                chunk, size = [], 0
        yield chunk

    def _entry(self, path: str) -> ShippedEntry:
        workspace, file = self._workspace, self._workspace.root / path
        if path in workspace.overlay:
            return workspace.overlay[path]
        self._stamps[path] = self._stamp(path)
        if file.is_symlink():
            real = Path(os.path.realpath(file))
            return Link(real.relative_to(workspace.root) if real.is_relative_to(workspace.root) else real)
        if not file.exists():
            return None
        if self._stays_here(path, file.is_dir()):
            return Link(file)
        try:
            return Folder() if file.is_dir() else workspace.read(path)
        except ItemError as error:
            if file.is_file() and self._left_behind < MOST_NOTICES:
                self._left_behind += 1
                self._notice(f"{path} is not sent to the nodes, so scripts and checks may not see it: {error}.")
            return Link(file)

    def _stays_here(self, path: str, is_folder: bool) -> bool:
        """What is ignored or may hold secrets is not sent, unless the job itself wrote it."""
        is_private = holds_secrets(path.rpartition("/")[2]) or self._workspace.tree.ignored(path, is_folder)
        return is_private and not (path in self._landed or self._workspace.has_written(path))

    def _changed(self) -> list[str]:
        paths = {*self._walk(""), *self._stamps}
        return [path for path in paths if self._stamp(path) != self._stamps.get(path)]

    def _walk(self, folder: str) -> Iterator[str]:
        entries = []
        with suppress(OSError), os.scandir(self._workspace.root / folder) as found:
            entries = [entry for entry in found if entry.name != "__pycache__"]
        for entry in entries:
            yield (path := f"{folder}/{entry.name}".lstrip("/"))
            if entry.is_dir(follow_symlinks=False) and not self._stays_here(path, True):
                yield from self._walk(path)

    def _stamp(self, path: str) -> Stamp | None:
        try:
            found = os.lstat(f"{self._workspace.root}/{path}")
        except OSError:
            return None
        # A folder's own time changes with its files, and those are looked at one by one.
        return (found.st_ino, 0, 0) if stat.S_ISDIR(found.st_mode) else stamp(found)


class NodeCopy:
    """The workspace as one Ray worker holds it."""

    def __init__(self, original: Path, scratch: Path) -> None:
        self._original, self._end = original, 0
        # Some tools take a project's name from its folder, so the copy's has the same.
        (root := Path(tempfile.mkdtemp(dir=scratch), original.name or "workspace")).mkdir()
        self.workspace = Workspace(root)
        self.at_same_path = Workspace(original) if original.is_dir() else None
        """The node's own folder at the coordinator's path, overlaid with the files in which the two differ."""

    def catch_up(self, shipments: Iterable[Shipment]) -> None:
        for shipment in shipments:
            if shipment.end > self._end:
                for chunk in shipment.chunks:
                    for path, entry in ray.get(chunk):
                        self._unpack(path, entry)
                        self._compare(path, entry)
                self._end = shipment.end

    def _compare(self, path: str, entry: ShippedEntry) -> None:
        if own := self.at_same_path:
            own.overlay.pop(path, None)
            if isinstance(entry, Content | None) and not holds(own.root / path, entry):
                own.overlay[path] = entry

    def _unpack(self, path: str, entry: ShippedEntry) -> None:
        root = self.workspace.root
        file = root / path
        # An ignored folder that is a real one here holds files that the job has written.
        if entry in (Folder(), Link(self._original / path)) and file.is_dir() and not file.is_symlink():
            return
        if entry is None and not os.path.lexists(file):
            return
        put(root, path, entry if isinstance(entry, Content) else None, self._original)
        if isinstance(entry, Folder):
            file.mkdir()
        elif isinstance(entry, Link) and (not entry.target.is_absolute() or os.path.lexists(entry.target)):
            file.symlink_to(root / entry.target)
