"""The workspace's files, less what git ignores and what belongs to git or to a run."""

import os
import posixpath
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.git.ignore import Ignored
from orchestrator.recipe.paths import LEDGER_FILE
from orchestrator.workspace.globs import fits_locale, matches

__all__ = ["Tree", "matches"]


class Tree:
    """Paths are relative to the root, with `/`."""

    def __init__(
        self,
        root: Path,
        on_unreadable: Callable[[str], None] | None = None,
        notice: Callable[[str], None] | None = None,
    ) -> None:
        self.root = Path(os.path.realpath(root))
        self._prefix = str(self.root).rstrip("/") + "/"
        self._on_unreadable = on_unreadable
        self._ignored = Ignored(self.root, notice)
        self._last_real_folder: str | None = None

    def files(self, under: str = "", depth: int | None = None) -> Iterator[str]:
        """Lists files in order, at most `depth` levels down. A link to a file, or to nothing, counts as a file."""
        under = "/".join(_parts(under))
        full = self._prefix + under
        is_dir = os.path.isdir(full)
        folder = self.root / (under if is_dir else posixpath.dirname(under))
        if self.ignored(under, is_dir) or os.path.realpath(folder) != str(folder):
            return
        if is_dir:
            yield from self._walk(under, depth)
        elif os.path.isfile(full) or os.path.islink(full):
            yield under

    def ignored(self, path: str, is_dir: bool = False) -> bool:
        """Says whether the path, which need not exist, is one that `files` leaves out."""
        normal = "/".join(_parts(path))
        return self.reserved(path, is_dir) or (normal != "" and self._ignored.holds(normal, is_dir))

    def reserved(self, path: str, is_dir: bool = False) -> bool:
        """Says whether the path belongs to git or to a run, or is outside the workspace."""
        return path.startswith("/") or any(self._reserved(*step) for step in _steps(path, is_dir))

    def resolve(self, path: str) -> str | None:
        """Returns the path with links followed, or None if that is outside the workspace."""
        if not fits_locale(path):
            raise InputError(
                f"{path!r:.200} cannot be a file's name in this locale, whose encoding is "
                f"{sys.getfilesystemencoding()}. Choose another name, or run with LC_ALL=C.UTF-8."
            )
        real = path if path.startswith("/") else self._prefix + path
        folder, _, name = real.rpartition("/")
        # Listing resolves each file of a folder in turn, and the folder's own links need following only once.
        if folder != self._last_real_folder or name in ("", ".", "..") or os.path.islink(real):
            real = os.path.realpath(real)
            self._last_real_folder = real.rpartition("/")[0]
        return real[len(self._prefix) :] if f"{real}/".startswith(self._prefix) else None

    def _reserved(self, path: str, is_dir: bool) -> bool:
        name = path.rpartition("/")[2]
        if name.lower() in (".git", "..") or (name.startswith(".orchestrator-") and name.endswith(".tmp")):
            return True
        return is_dir and os.path.exists(f"{self._prefix}{path}/{LEDGER_FILE}")

    def _walk(self, folder: str, depth: int | None) -> Iterator[str]:
        start = f"{folder}/" if folder else ""
        for name in self._names(folder):
            is_dir = name.endswith("/")
            path = start + name.removesuffix("/")
            if (is_dir and depth == 1) or self._reserved(path, is_dir) or self._ignored.holds(path, is_dir):
                continue
            if is_dir:
                yield from self._walk(path, depth and depth - 1)
            else:
                yield path

    def _names(self, folder: str) -> list[str]:
        """A folder's name ends in `/`, which makes the walk's order that of the whole paths."""
        names = []
        try:
            with os.scandir(self._prefix + folder) as entries:
                for entry in entries:
                    if entry.is_symlink():
                        if not os.path.isdir(entry.path):
                            names.append(entry.name)
                    elif entry.is_dir() or entry.is_file():
                        names.append(f"{entry.name}/" if entry.is_dir() else entry.name)
        except OSError:
            if self._on_unreadable:
                self._on_unreadable(folder or ".")
        return sorted(names)


def _parts(path: str) -> list[str]:
    clean = posixpath.normpath(path)
    return [] if clean == "." else clean.split("/")


def _steps(path: str, is_dir: bool) -> Iterator[tuple[str, bool]]:
    """Names each folder on the way down, and then the path itself."""
    parts = _parts(path)
    for length in range(1, len(parts) + 1):
        yield "/".join(parts[:length]), is_dir or length < len(parts)
