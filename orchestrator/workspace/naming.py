"""Which files the user means by a path, a folder or a glob that they have typed."""

import os
import posixpath
from collections.abc import Collection
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.workspace.globs import fits_locale, fixed_start, matches


def paths_named(name: str, paths: Collection[str], root: Path) -> set[str]:
    """Those of `paths`, which are from the workspace `root`, that `name` stands for. There may be none.

    The name is read from the workspace and from the current folder. A file's own path from the workspace always
    means that file. Any other name that would mean different files in the two readings is refused.
    """
    if not name or "\0" in name or not fits_locale(name):
        return set()  # An empty name is more likely an unset variable than a wish for everything.
    if (plain := posixpath.normpath(name)) in paths:
        return {plain}
    root = Path(os.path.realpath(root))
    if name.startswith(f"{root}/"):
        # The workspace's own path may hold what looks like a wildcard.
        return _read_from(root, "." + name.removeprefix(str(root)), paths, root)
    from_root, from_here = (_read_from(start, name, paths, root) for start in (root, Path.cwd()))
    if from_root and from_here and from_root != from_here:
        raise InputError(
            f"{name!r} means other files from the workspace than from the current folder. "
            f"Write '{root / name}' or '{Path.cwd() / name}'."
        )
    return from_root or from_here


def _read_from(start: Path, name: str, paths: Collection[str], root: Path) -> set[str]:
    # What the name spells comes first, so that `[id].py` does not also mean `i.py`.
    if spelled := _at(start / name, paths, root):
        return set(spelled.values())
    fixed = fixed_start(name) or ("/" if name.startswith("/") else "")
    if not (glob := posixpath.normpath(name).removeprefix(fixed).lstrip("/")) or glob == ".":
        return set()
    globs = [f"{glob}/" if name.endswith("/") else glob]
    return {path for rest, path in _at(start / fixed, paths, root).items() if rest and matches(rest, globs)}


def _at(place: Path, paths: Collection[str], root: Path) -> dict[str, str]:
    """The paths at or below this place, each under what is left of it from there. A place outside has none."""
    real = Path(os.path.realpath(place))
    if not real.is_relative_to(root):
        return {}
    prefix = "" if real == root else f"{real.relative_to(root)}/"
    return {path[len(prefix) :]: path for path in paths if f"{path}/".startswith(prefix)}
