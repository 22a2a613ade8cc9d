"""Notices what changes in the workspace while a command runs there."""

import os
import stat
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import field

from orchestrator.core.changes import Content
from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.workspace import files
from orchestrator.workspace.files import Stamp
from orchestrator.workspace.workspace import Workspace

MOST_BYTES = 128 << 20


@frozen
class Differences:
    edited: dict[str, Content] = field(default_factory=dict)
    """Files that were changed or deleted, with what they held before."""
    created: list[str] = field(default_factory=list)
    """New files and folders, ignored ones too. A new folder stands for all that is in it."""
    others: list[str] = field(default_factory=list)
    """Files that were changed or deleted, and whose content was not kept."""


class Snapshot:
    """Ignored folders are not looked into. `keeps` says of which files the content is wanted."""

    def __init__(self, workspace: Workspace, keeps: Callable[[str], bool]) -> None:
        self._workspace, self._keeps = workspace, keeps
        self._stamps: dict[str, Stamp | None] = {}
        self._contents: dict[str, Content] = {}
        self._is_ignored: dict[str, bool] = {}
        self._room = MOST_BYTES

    def take(self) -> None:
        """Reads only what has changed since the last one."""
        old, self._stamps = self._stamps, self._scan()
        for path in _differing(old, self._stamps):
            if stale := self._contents.pop(path, None):
                self._room += len(stale.data)
            if self._stamps.get(path) and self._keeps(path):
                with suppress(ItemError):
                    if (content := files.read(f"{self._workspace.root}/{path}")) and len(content.data) <= self._room:
                        self._contents[path] = content
                        self._room -= len(content.data)

    def differences(self, apart_from: Collection[str], *, with_ignored: bool) -> Differences:
        now, found, tree = self._scan(), Differences(), self._workspace.tree
        for path in sorted(_differing(self._stamps, now).difference(apart_from)):
            if path not in self._stamps:
                folder = path.rpartition("/")[0]
                if (not folder or folder in self._stamps) and not tree.reserved(path, now[path] is None):
                    found.created.append(path)
            elif self._stamps[path] is None or (tree.ignored(path) and not with_ignored):
                continue
            elif path not in self._contents:
                found.others.append(path)
            elif not files.holds(self._workspace.root / path, self._contents[path]):
                found.edited[path] = self._contents[path]
        return found

    def _scan(self) -> dict[str, Stamp | None]:
        """A folder has no stamp."""
        stamps: dict[str, Stamp | None] = {}
        pending = [""]
        while pending:
            prefix, entries = pending.pop(), []
            with suppress(OSError), os.scandir(f"{self._workspace.root}/{prefix}") as listing:
                entries = list(listing)
            for entry in entries:
                path = prefix + entry.name
                try:
                    found = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                stamps[path] = None if stat.S_ISDIR(found.st_mode) else files.stamp(found)
                if stamps[path] is None and not self._ignores_folder(path):
                    pending.append(f"{path}/")
        return stamps

    def _ignores_folder(self, path: str) -> bool:
        if path not in self._is_ignored:
            self._is_ignored[path] = self._workspace.tree.ignored(path, is_dir=True)
        return self._is_ignored[path]


def _differing(old: dict[str, Stamp | None], new: dict[str, Stamp | None]) -> set[str]:
    return {path for path, _ in old.items() ^ new.items()}
