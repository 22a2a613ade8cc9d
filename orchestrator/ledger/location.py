"""Finds a run's workspace after folders have been copied or renamed. A run follows its folder."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from orchestrator.core.frozen import frozen
from orchestrator.ledger.database import Database
from orchestrator.ledger.records import Setup
from orchestrator.ledger.traces import Traces
from orchestrator.recipe.paths import LEDGER_FILE


@frozen
class RecordedLocation:
    """Where the run was when it was last written. A ledger of format 1 knows only its workspace's path."""

    folder: str
    """The run's own folder, with links resolved."""
    root_inode: int
    """A renamed folder keeps its inode, but a new folder may get that of a deleted one. So this alone is no proof."""


@frozen
class PresentLocation:
    """Where the run's workspace and recipe are now."""

    root: Path
    """If no workspace was found, this is the recorded one. So it need not exist."""
    recipe_path: str
    original: Path | None = None
    """If this run's folder was copied without its workspace: the run that `root` belongs to."""


class Locator:
    def __init__(self, database: Database, setup: Setup, recorded: RecordedLocation | None) -> None:
        self._db, self._setup, self._recorded = database, setup, recorded
        self._folder, self._old_root = database.path.parent.resolve(), Path(setup.root)

    def find(self, near: Path) -> PresentLocation:
        """`near` is where the user is. It is tried for a workspace that has left its runs folder behind."""
        original = self._original()
        root = self._moved_along(original)
        if root is None and original:
            return PresentLocation(self._old_root, self._setup.recipe_path, original)
        root = root or self._moved_alone(near) or self._old_root
        return PresentLocation(root, self._recipe_path(root))

    @cached_property
    def _traces(self) -> Traces:
        return Traces(self._db, self._setup)

    def _layouts(self) -> Iterator[tuple[Path, Path]]:
        """Yields pairs: where the run's folder may have been, and where the workspace is if the two moved together."""
        if self._recorded:
            old = Path(self._recorded.folder)
            if old != self._folder:
                yield old, Path(os.path.normpath(self._folder / os.path.relpath(self._old_root, old)))
            return
        # Any folder above the run may be what was moved, and may have been any folder above the workspace.
        for top in self._folder.parents:
            for old_top in (self._old_root, *self._old_root.parents):
                if top == old_top:
                    return
                yield old_top / self._folder.relative_to(top), top / self._old_root.relative_to(old_top)

    def _original(self) -> Path | None:
        """The run of which this one is a copy, if it is still in its place."""
        for old, _ in self._layouts():
            if os.path.exists(old / LEDGER_FILE) and not old.samefile(self._folder):
                return old
        return None

    def _moved_along(self, original: Path | None) -> Path | None:
        """Finds a workspace that was moved or copied together with the run's folder."""
        roots = [
            root
            for old, root in self._layouts()
            if original in (None, old) and os.path.isdir(root) and root.resolve() != self._old_root
        ]
        if not roots:
            return None
        traces = self._traces
        if original or not os.path.isdir(self._old_root):
            found = [*filter(self._has_inode, roots), *filter(traces.has_work, roots), *filter(traces.has_names, roots)]
            if not found and traces.are_none() and (original or self._recorded):
                found = roots
        else:
            # Either the run's folder was moved alone, or the project was moved and another has taken its place,
            # or this is a copy whose original has lost its runs.
            found = [root for root in roots if self._has_inode(root)]
            found += (root for root in roots if root.resolve() in self._folder.parents and traces.suits(root))
            if not self._has_inode(self._old_root) and (self._recorded or not traces.has_work(self._old_root)):
                found += filter(traces.has_names if self._recorded else traces.has_work, roots)
        return found[0].resolve() if found else None

    def _moved_alone(self, near: Path) -> Path | None:
        """Finds a workspace that was moved while the run's folder stayed."""
        is_gone = not os.path.isdir(self._old_root)
        if not is_gone and (not self._recorded or self._has_inode(self._old_root)):
            return None
        near = near.resolve()
        below = (near / self._old_root.relative_to(top) for top in self._old_root.parents)
        for root in filter(os.path.isdir, (near, *below, *near.parents)):
            if (self._has_inode(root) and self._traces.has_names(root)) or (is_gone and self._traces.suits(root)):
                return root.resolve()
        siblings = filter(os.path.isdir, self._old_root.parent.glob("*"))
        return next((root.resolve() for root in siblings if self._has_inode(root) and self._traces.suits(root)), None)

    def _has_inode(self, root: Path) -> bool:
        return self._recorded is not None and root.stat().st_ino == self._recorded.root_inode

    def _recipe_path(self, root: Path) -> str:
        """A recipe inside what was moved has moved too."""
        recipe = Path(self._setup.recipe_path)
        if root == self._old_root:
            return str(recipe)
        moved = os.path.normpath(root / os.path.relpath(recipe, self._old_root))
        has_moved = recipe.is_relative_to(self._old_root) or os.path.exists(moved) or not os.path.exists(recipe)
        return moved if has_moved else str(recipe)
