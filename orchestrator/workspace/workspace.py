"""The user's folder as workers see it: verified content only."""

import os
import posixpath
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.core.changes import Content, FileChange, fingerprint
from orchestrator.core.errors import ItemError
from orchestrator.core.keys import is_secret
from orchestrator.core.text import LARGEST_FILE, TextFile, decode, refuse_document
from orchestrator.ledger.traces import file_digest
from orchestrator.recipe.paths import LEDGER_FILE
from orchestrator.workspace import files
from orchestrator.workspace.tree import Tree

LONGEST_NAME = 255


@dataclass(frozen=True, slots=True)
class Moment:
    writes: int
    nanoseconds: int


class Workspace:
    def __init__(self, root: Path, encoding: str | None = None) -> None:
        self.root = root.resolve()
        self.encoding = encoding
        """The recipe's, for files that are not UTF-8."""
        self.withheld: tuple[Path, ...] = ()
        """Files that no model may see, under any name."""
        self.tree = Tree(self.root)
        self.new_file_mode = files.default_mode()
        self.overlay: dict[str, Content | None] = {}
        """What stands in for the disk: the old content of a batch under `verify`, or the new content of a dry run."""
        self.writes: list[str] = []
        """Every path that this process has written or overlaid, in order. Mirrors catch up from it."""
        self._last_write: dict[str, Moment] = {}
        self._hidden = False
        self._opened = self.now()

    def read(self, path: str, limit: int = LARGEST_FILE) -> Content | None:
        if path in self.overlay:
            return self.overlay[path]
        content = files.read(f"{self.root}/{path}", limit)
        return replace(content, encoding=self.encoding) if content and self.encoding else content

    def head(self, path: str, count: int) -> bytes:
        """The first bytes of a file. Raises OSError."""
        if content := self.overlay.get(path):
            return content.data[:count]
        return files.head(f"{self.root}/{path}", count)

    def size(self, path: str) -> int:
        if content := self.overlay.get(path):
            return len(content.data)
        with suppress(OSError):
            return os.path.getsize(f"{self.root}/{path}")
        return 0

    def fingerprint(self, path: str) -> str:
        """For a file that may be too large to hold in memory."""
        return fingerprint(self.overlay[path]) if path in self.overlay else file_digest(f"{self.root}/{path}") or ""

    def decode(self, content: Content) -> TextFile:
        """Decodes a file as a worker may read it. Raises ItemError."""
        file = decode(content.data, self.encoding)
        if not self.encoding:
            refuse_document(content.data)
        return file

    def content(self, data: bytes, before: Content | None) -> Content:
        """Gives a file new bytes, and keeps its mode."""
        return Content(data, before.mode if before else self.new_file_mode, self.encoding)

    def hide(self, changes: Iterable[FileChange]) -> None:
        """Readers go on seeing the old content until `reveal`."""
        self._hidden = True
        for change in changes:
            self.overlay[change.path] = change.before
            self._note(change.path)

    def reveal(self) -> None:
        for path in self.overlay:
            self._note(path)
        self.overlay.clear()
        self._hidden = False

    def is_hidden(self, path: str) -> bool:
        return self._hidden and path in self.overlay

    def pretend(self, changes: Iterable[FileChange]) -> None:
        """Readers see the new content, and the disk keeps the old."""
        for change in changes:
            self.overlay[change.path] = change.after
            self._note(change.path)

    def _note(self, path: str) -> None:
        self.writes.append(path)
        self._last_write[path] = self.now()

    def now(self) -> Moment:
        return Moment(len(self.writes), time.time_ns())

    def changed_since(self, path: str, moment: Moment) -> bool:
        if path in self._last_write and self._last_write[path].writes > moment.writes:
            return True
        try:
            return moment.nanoseconds < os.lstat(self.root / path).st_ctime_ns <= time.time_ns()
        except OSError:
            return False

    def has_written(self, path: str) -> bool:
        return path in self._last_write

    def saved_by_others(self, path: str) -> bool:
        """Says whether someone else has written the file while this process has been running."""
        return not self.is_hidden(path) and self.changed_since(path, self._last_write.get(path, self._opened))

    def files(self, under: str) -> list[str]:
        """Lists the files that are not ignored."""
        inside = {path for path in self.overlay if not under or f"{path}/".startswith(f"{under}/")}
        return sorted(path for path in inside.union(self.tree.files(under)) if self.overlay.get(path, True))

    def resolve(self, path: str) -> str:
        """Returns the real, relative form of a path that a model or script named. Refuses what no job may touch."""
        try:
            parts = os.fsencode(path).split(b"/")
        except UnicodeError:
            parts = [b"\0"]
        if not parts[-1] or any(b"\0" in part or len(part) > LONGEST_NAME for part in parts):
            raise ItemError(f"{path!r} is not a usable file name")
        if posixpath.isabs(path):
            raise ItemError(f"{path} is an absolute path; give paths relative to the workspace")
        real = Path(os.path.realpath(self.root / path))
        if not real.is_relative_to(self.root) or real == self.root:
            raise ItemError(f"{path} is outside the workspace")
        relative = real.relative_to(self.root)
        if any(part.lower() == ".git" for part in relative.parts):
            raise ItemError(f"{path} is inside .git, which no job may touch")
        in_a_run = any(os.path.exists(self.root / folder / LEDGER_FILE) for folder in relative.parents[:-1])
        if in_a_run or real.name == LEDGER_FILE:
            raise ItemError(f"{path} belongs to a run's own folder")
        return relative.as_posix()

    def may_show(self, path: str) -> bool:
        """Says whether a model that asks for this resolved path may see it."""
        return not (is_secret(path) or self.tree.ignored(path) or self._is_withheld(path))

    def _is_withheld(self, path: str) -> bool:
        for file in self.withheld:
            with suppress(OSError):
                if file.samefile(self.root / path):
                    return True
        return False

    def read_only(self, change: FileChange) -> str | None:
        """Names what is read-only. Renaming over such a file would work, and override its owner's wish."""
        file = f"{self.root}/{change.path}"
        if change.before and not (change.before.mode & 0o222 and os.access(file, os.W_OK)):
            return change.path
        folder = os.path.dirname(file)
        while not (change.before or os.path.exists(folder)):
            folder = os.path.dirname(folder)
        return None if os.access(folder, os.W_OK) else f"the folder of {change.path}"
