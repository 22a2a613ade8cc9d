"""The workspace as one command sees it: at its own path, with some files replaced, and with its writes kept apart.

Nothing is copied but the replaced files. They form a layer over the workspace, and the kernel puts what the command
writes into another above that.
"""

import os
import stat
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from orchestrator.core.changes import Content
from orchestrator.core.errors import ItemError, Paused
from orchestrator.process import mounter, scratch
from orchestrator.process.children import Children
from orchestrator.process.guardian import remove_tree
from orchestrator.process.overlays import Overlays, launcher
from orchestrator.process.shell import CommandResult, WorkerSetting, run_command
from orchestrator.recipe.schema import Command
from orchestrator.workspace.copy import Contents, Written, read_back
from orchestrator.workspace.workspace import Workspace


class Dates:
    """Chooses the modification time of each replaced file, so that no two of its contents share a second.

    Python's bytecode and other caches recognise a file by its size and the second in which it was changed.
    """

    def __init__(self) -> None:
        self._latest: dict[Path, tuple[int, float]] = {}

    def of(self, original: Path, data: bytes) -> float:
        content, date = self._latest.get(original, (None, 0.0))
        with suppress(OSError):
            if (own := original.stat().st_mtime) >= int(date):
                content, date = None, own
        if content != hash(data):
            date = max(time.time(), int(date) + 1)
            self._latest[original] = hash(data), date
        return date


class PrivateCopy:
    def __init__(self, workspace: Workspace, children: Children, overlays: Overlays, dates: Dates) -> None:
        self._workspace, self._children, self._overlays, self._dates = workspace, children, overlays, dates
        self.folder = Path(tempfile.mkdtemp(dir=overlays.scratch))
        self._top = overlays.covered[0]
        self._prefix = workspace.root.relative_to(self._top)
        self._layer, self._upper = self.folder / "0" / "shown", self.folder / "0" / "upper" / self._prefix
        self._layer.mkdir(parents=True)
        self._shown: dict[str, Content | None] = {}
        self._places: dict[str, PurePosixPath] = {}
        self._since = 0

    def show(self, contents: Contents, own_folders: Sequence[str]) -> None:
        """Makes the layer hold these files. Only differences are written, since a dry run's layer keeps growing."""
        self._since = time.time_ns()
        stale = [path for path, content in self._shown.items() if content is None or contents.get(path) != content]
        for path in stale:
            del self._shown[path]
            if place := self._places.pop(path, None):
                self._take_out(place)
        for folder in ("", *own_folders):
            self._make_folder(PurePosixPath(self._prefix, folder))
        # Deletions come last, so that one gives way to a folder of the same name.
        for path in sorted(contents.keys() - self._shown.keys(), key=lambda path: contents[path] is None):
            self._put(path, contents[path])
            self._shown[path] = contents[path]

    async def run(
        self,
        command: Command,
        params: Mapping[str, str],
        paths: Sequence[str] = (),
        stdin: bytes = b"",
        worker: WorkerSetting | None = None,
    ) -> CommandResult:
        root = self._workspace.root
        prefix = launcher(self._overlays.covered, self.folder, root)
        result = await run_command(
            self._children, command, cwd=root, params=params, paths=paths, stdin=stdin, launcher=prefix, worker=worker
        )
        if not result.ok:
            scratch.require_room(self._overlays.scratch, result.output)
        if result.code == mounter.FAILED and result.output.startswith(mounter.COMPLAINT):
            raise Paused(f"{result.output}. `orchestrator resume` tries again, and does without one if it must.")
        return result

    def written(self) -> Written:
        return read_back(self._workspace, self._shown, self._upper, self._written_in("", False), self._since)

    def clear(self) -> None:
        """Throws away what the command wrote."""
        for index in range(len(self._overlays.covered)):
            for name in ("upper", "work"):
                remove_tree(f"{self.folder}/{index}/{name}")

    def _put(self, path: str, content: Content | None) -> None:
        place = PurePosixPath(self._prefix, path)
        if content is None:
            # A folder that is about to be made for the file is hidden with it.
            while not (self._top / place.parent).is_dir() and not (self._layer / place.parent).is_dir():
                place = place.parent
            if any(os.path.isfile(self._layer / each) for each in place.parents) or (self._layer / place).exists():
                return
        self._make_folder(place.parent)
        file = self._layer / place
        if content is None:
            os.mknod(file, stat.S_IFCHR, 0)  # This is how an overlay says that there is no such file.
        else:
            remove_tree(str(file))
            file.write_bytes(content.data)
            file.chmod(content.mode)
            date = self._dates.of(self._top / place, content.data)
            os.utime(file, (date, date))
        self._places[path] = place

    def _make_folder(self, place: PurePosixPath) -> None:
        folder = self._layer / place
        if folder.is_dir():
            return
        self._make_folder(place.parent)
        folder.unlink(missing_ok=True)
        folder.mkdir()
        if (self._top / place).is_dir():
            folder.chmod(stat.S_IMODE((self._top / place).stat().st_mode) | stat.S_IRWXU)

    def _take_out(self, place: PurePosixPath) -> None:
        with suppress(OSError):  # The first folder that is not empty ends it.
            (self._layer / place).unlink()
            for folder in place.parents[:-1]:
                (self._layer / folder).rmdir()

    def _written_in(self, path: str, replaced: bool) -> Iterator[str]:
        """Finds the upper layer's paths at and under this one. `replaced` says whether a folder above was."""
        entry = self._upper / path
        if not os.path.lexists(entry):
            return
        if entry.is_symlink() or not entry.is_dir():
            yield path
            yield from self._files_under(path)
            return
        if path:
            yield path
            if self._workspace.tree.ignored(path, True) and not any(p.startswith(f"{path}/") for p in self._shown):
                return
        entry.chmod(stat.S_IRWXU)
        if not replaced and _is_opaque(entry):
            replaced = True
            yield from self._files_under(path)
        for name in os.listdir(entry):
            yield from self._written_in(f"{path}/{name}" if path else name, replaced)

    def _files_under(self, path: str) -> Iterator[str]:
        """Finds the files that the command was shown in a folder of this name."""
        folder = self._workspace.root / path
        if folder.is_dir() and not folder.is_symlink():
            yield from self._workspace.tree.files(path)
        elif not (self._layer / self._prefix / path).is_dir():
            return
        yield from (each for each, content in self._shown.items() if content and each.startswith(f"{path}/"))


def stand_ins(workspace: Workspace, foreign: Sequence[str]) -> tuple[dict[str, Content | None], list[str]]:
    """Returns the foreign files and folders, of which a command is shown copies that are the user's own."""
    contents, folders = {}, []
    for path in foreign:
        if (workspace.root / path).is_dir():
            folders.append(path)
        else:
            with suppress(ItemError):
                contents[path] = workspace.read(path)
    return contents, folders


def _is_opaque(folder: Path) -> bool:
    """Says whether the command removed the folder and made it anew."""
    return sys.platform == "linux" and "user.overlay.opaque" in os.listxattr(folder)
