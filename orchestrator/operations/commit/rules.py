"""What the repository's settings, attributes and ignore rules mean for the files of a run."""

import os
from collections.abc import Collection, Mapping

from orchestrator.core.changes import Content
from orchestrator.git.command import EXECUTABLE, REGULAR, SUBMODULE, Blob, Git, TreeEntry, folders_of, joined, records

FILTERS = ("filter", "ident", "working-tree-encoding")
LINE_ENDS = ("text", "eol", "crlf")


class Rules:
    def __init__(self, git: Git, paths: Collection[str], tree: Mapping[str, TreeEntry]) -> None:
        self._git = git
        self.nested = _nested(git, paths, tree)
        """Files that belong to a submodule, or to another repository inside this one."""
        self.ignored = _ignored(git, [path for path in paths if path not in tree and path not in self.nested])
        self._trusts_modes = git.is_on("core.fileMode", default=True)
        self._filtered: set[str] = set()
        self._converted = set(paths) if git.is_on("core.autocrlf") else set()
        found = records(git.run("check-attr", "-z", "--stdin", *FILTERS, *LINE_ENDS, feed=joined(paths)))
        for path, attribute, value in zip(found[::3], found[1::3], found[2::3], strict=True):
            if value not in ("unspecified", "unset"):
                (self._filtered if attribute in FILTERS else self._converted).add(path)

    def blob(self, path: str, content: Content | None, stored: Blob | None) -> Blob | None:
        """What `git add` would store. `stored` is the version that the repository has now."""
        if content is None:
            return None
        data = content.data
        # A file that was committed with CRLF keeps it, or every line would count as changed.
        keeps_line_ends = b"\r\n" not in data or (stored is not None and b"\r\n" in stored.data)
        if path in self._filtered or (path in self._converted and not keeps_line_ends):
            name = self._git.line("hash-object", "-w", "--stdin", f"--path={path}", feed=data)
            data = self._git.run("cat-file", "blob", name)
        return Blob(EXECUTABLE if content.mode & 0o100 and self._trusts_modes else REGULAR, data)


def _nested(git: Git, paths: Collection[str], tree: Mapping[str, TreeEntry]) -> set[str]:
    repositories = {
        folder
        for folder in {folder for path in paths for folder in folders_of(path)}
        if (folder in tree and tree[folder].mode == SUBMODULE) or os.path.lexists(git.top / folder / ".git")
    }
    return {path for path in paths if not repositories.isdisjoint(folders_of(path))}


def _ignored(git: Git, paths: Collection[str]) -> set[str]:
    # check-ignore refuses --literal-pathspecs. The ./ keeps a leading colon from being read as magic.
    feed = joined(f"./{path}" for path in paths)
    found = git.run("check-ignore", "--no-index", "-z", "--stdin", feed=feed, fine=(0, 1)) if paths else b""
    return {path.removeprefix("./") for path in records(found)}
