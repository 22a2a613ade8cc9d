"""What the two kinds of copy have in common: a command runs in one, and what it wrote can be read back."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Protocol

from orchestrator.core.changes import Content, FileChange
from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.process.shell import CommandResult, WorkerSetting
from orchestrator.recipe.schema import Command
from orchestrator.workspace import files
from orchestrator.workspace.workspace import Workspace

Contents = Mapping[str, Content | None]
"""Files by their paths. None means that there is no such file."""


@frozen
class Written:
    """What a command did to its copy."""

    changes: list[FileChange] = field(default_factory=list)
    """The files that it created, changed or deleted. Ignored ones count only if they were put into the copy."""
    others: list[str] = field(default_factory=list)
    """What else it wrote to: folders, links, ignored paths, and files too large for a change."""
    folders: set[str] = field(default_factory=set)
    """The paths in `others` that are folders."""


class Copy(Protocol):
    """A private copy or a mirror. `Copies` hands them out."""

    folder: Path
    """This lies outside the workspace, and holds files that the command is to be given."""

    async def run(
        self,
        command: Command,
        params: Mapping[str, str],
        paths: Sequence[str] = (),
        stdin: bytes = b"",
        worker: WorkerSetting | None = None,
    ) -> CommandResult:
        """Runs the command. Open the copy anew for each command."""

    def written(self) -> Written: ...


def read_back(workspace: Workspace, shown: Contents, copy: Path, paths: Iterable[str], since: int) -> Written:
    """Compares these paths under `copy` with what the command was shown, which was at the time `since`."""
    written = Written()
    for path in sorted(set(paths)):
        # If the user has saved the file meanwhile, what the command started from is no longer known.
        if path not in shown and (workspace.tree.ignored(path) or _saved_since(workspace.root / path, since)):
            written.others.append(path)
            continue
        try:
            before = shown[path] if path in shown else files.read(workspace.root / path)
            after = None if _is_gone(copy, path) else files.read(copy / path)
        except ItemError:
            written.others.append(path)
            continue
        if before != after:
            written.changes.append(FileChange(path, before, after))
    written.folders.update(path for path in written.others if _is_folder(copy, workspace.root, path))
    return written


def _is_folder(copy: Path, root: Path, path: str) -> bool:
    """Looks in the copy, or in the workspace if the command has removed the path."""
    file = (root if _is_gone(copy, path) else copy) / path
    return file.is_dir() and not file.is_symlink()


def _is_gone(copy: Path, path: str) -> bool:
    """An overlay marks a deleted file with a device. A file is also gone if a link stands in place of its folder."""
    file = copy / path
    return not os.path.lexists(file) or file.is_char_device() or file.parent.resolve() != file.parent


def _saved_since(file: Path, nanoseconds: int) -> bool:
    return os.path.lexists(file) and file.lstat().st_ctime_ns > nanoseconds
