"""What it takes to make the work tree look like another tree, worked out without touching it."""

import os
import tempfile
from pathlib import Path

from orchestrator.core.changes import Content
from orchestrator.core.paths import folders_of
from orchestrator.git.command import EXECUTABLE, REGULAR, Git, TreeEntry, joined, records


class Checkouts:
    """`folder` is for a private index, and must last as long as this object."""

    def __init__(self, git: Git, folder: Path) -> None:
        self._git, self._index = git, folder / "index"
        self._contents: dict[tuple[str, TreeEntry], Content] = {}

    def of(self, tree: str) -> dict[str, Content | None]:
        """The files that differ, as a checkout would write them. None is a file or folder that would not be there.

        Ignored files, submodules and the tree's links stay as they are.
        """
        git, index, entries = self._git, self._index, self._git.tree(tree)
        # The index keeps what it knows of the files that two trees share, so those are read only once.
        git.run("read-tree", "--reset", "-i", tree, index=index)
        git.run("update-index", "-q", "--refresh", index=index, fine=(0, 1))
        differing = records(git.run("ls-files", "-z", "--modified", "--others", "--exclude-standard", index=index))
        wanted = {path: entries[path] for path in differing if path in entries}
        wanted = {path: entry for path, entry in wanted.items() if entry.mode in (REGULAR, EXECUTABLE)}
        self._load({path: entry for path, entry in wanted.items() if (path, entry) not in self._contents})
        # A repository inside this one is listed with a slash at its end.
        extra = {path for path in differing if path not in entries and not path.endswith("/")}
        hidden = self._with_folders(extra, entries)
        return dict.fromkeys(hidden) | {path: self._contents[path, entry] for path, entry in wanted.items()}

    def _load(self, entries: dict[str, TreeEntry]) -> None:
        """Through git's filters and line-end settings."""
        with tempfile.TemporaryDirectory(dir=self._index.parent) as folder:
            feed = joined(entries)
            self._git.run("checkout-index", f"--prefix={folder}/", "-z", "--stdin", feed=feed, index=self._index)
            for path, entry in entries.items():
                mode = 0o755 if entry.mode == EXECUTABLE else 0o644
                self._contents[path, entry] = Content(Path(folder, path).read_bytes(), mode)

    def _with_folders(self, extra: set[str], entries: dict[str, TreeEntry]) -> set[str]:
        """Hides a whole folder if all of its files are hidden, since Python would import an empty one as a package."""
        kept = {folder for path in entries for folder in folders_of(path)}
        folders = {folder for path in extra for folder in folders_of(path)} - kept
        gone = extra | {folder for folder in folders if folder in entries or self._holds_only(folder, extra)}
        return {path for path in gone if gone.isdisjoint(folders_of(path))}

    def _holds_only(self, folder: str, paths: set[str]) -> bool:
        top = self._git.top
        return all(
            os.path.relpath(f"{inner}/{name}", top) in paths
            for inner, _, names in os.walk(top / folder)
            if os.path.basename(inner) != "__pycache__"
            for name in names
        )
