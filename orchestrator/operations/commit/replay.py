"""Applies a run's changes to a commit's files in memory, under the repository's settings and ignore rules."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from orchestrator.core.changes import Content, FileChange
from orchestrator.core.errors import ItemError
from orchestrator.core.paths import folders_of
from orchestrator.diff.merge import distance, is_lost, merge
from orchestrator.git.command import EXECUTABLE, REGULAR, SUBMODULE, Blob, Git, TreeEntry, joined, records
from orchestrator.operations.commit.changesets import PlannedChange
from orchestrator.operations.commit.lists import ChangeKey
from orchestrator.operations.commit.ties import connected
from orchestrator.workspace import files

FILTERS = ("filter", "ident", "working-tree-encoding")
LINE_ENDS = ("text", "eol", "crlf")
Files = dict[str, Blob | None]
"""None stands for no file."""
Deleted = dict[ChangeKey, Blob | None]
"""By the key of a change that deletes a file, that file as it was."""


class RepositoryRules:
    """What git's settings say about these paths: which it does not track, and how it stores the others."""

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


class Replay:
    """The files of the commit `tip`, as they are after the changes that have been applied so far."""

    def __init__(
        self, git: Git, tip: str | None, wanted: Sequence[PlannedChange], deleted_in: dict[str, Deleted] | None = None
    ) -> None:
        self._git, self._tree = git, git.tree(tip)
        changes = [self._from_top(change.file) for change in wanted]
        paths = {path for change in changes for path in (change.path, change.renamed_from) if path}
        self._rules = RepositoryRules(git, paths, self._tree)
        self.start = git.read({path: self._tree[path] for path in paths if path in self._tree})
        self.now: Files = {path: self.start.get(path) for path in paths}
        self.origins: dict[str, str] = {}
        """The name that each renamed file had at the start."""
        self.left_out: dict[str, str] = {}
        self.conflicts: dict[str, str] = {}
        self.deleted: Deleted = {}
        self._deleted_in = deleted_in or {}
        self._last = {change.path: change for change in changes}
        self._folders = {folder for path in self._tree if path not in paths for folder in folders_of(path)}
        self._done = self._done_already(wanted)

    def apply(self, changes: Iterable[PlannedChange]) -> Files:
        """Returns the files that differ afterwards. A change that does not fit is put in `conflicts`."""
        earlier: Files = {}
        for change in changes:
            if change.key in self._done:
                continue
            file = self._from_top(change.file)
            try:
                for path, blob in self._outcome(change, file).items():
                    earlier.setdefault(path, self.now[path])
                    self.now[path] = blob
            except ItemError as error:
                if not self._is_committed(file.path):
                    self.conflicts.setdefault(file.path, str(error))
        return {path: self.now[path] for path, blob in earlier.items() if self.now[path] != blob}

    def _from_top(self, file: FileChange) -> FileChange:
        prefix = self._git.prefix
        return FileChange(prefix + file.path, file.before, file.after, file.renamed_from and prefix + file.renamed_from)

    def _done_already(self, changes: Sequence[PlannedChange]) -> set[ChangeKey]:
        """The changes that git has although no trailer says so, as after a merge that dropped the trailers.

        Of a series of changes to one file, these are all up to the version that git has.
        """
        series_of = {path: n for n, paths in enumerate(connected(each.paths for each in changes)) for path in paths}
        all_series: dict[int, list[PlannedChange]] = defaultdict(list)
        for change in changes:
            all_series[series_of[change.file.path]].append(change)
        done: set[ChangeKey] = set()
        for series in (each for each in all_series.values() if len(each) > 1):
            state: dict[str, Content | None] = {}
            for change in reversed(series):
                state |= dict.fromkeys(change.paths) | {change.paths[0]: change.file.before}
            if self._git_has(state):
                continue
            for count, change in enumerate(series, 1):
                state |= dict.fromkeys(change.paths) | {change.file.path: change.file.after}
                # In the middle of a series, a missing file proves nothing: it may never have been in git.
                if (any(state.values()) or count == len(series)) and self._git_has(state):
                    done |= {each.key for each in series[:count]}
        return done

    def _git_has(self, state: Mapping[str, Content | None]) -> bool:
        paths = {self._git.prefix + path: content for path, content in state.items()}
        return all(self._rules.blob(path, it, self.now[path]) == self.now[path] for path, it in paths.items())

    def _outcome(self, wanted: PlannedChange, change: FileChange) -> Files:
        """The files as one change leaves them. `change` is `wanted.file` with paths from the repository's top."""
        path, source = change.path, change.renamed_from or change.path
        if self.now[source] is None and self.now[path] is not None:
            source = path  # The user has committed the rename.
        if reason := self._reason_to_leave(wanted, change, source):
            self.left_out.setdefault(path, reason)
            return {}
        theirs = self.now[source]
        before, after = self._rules.blob(source, change.before, theirs), self._rules.blob(path, change.after, theirs)
        if after is None:
            self.deleted[wanted.key] = theirs
            # What the user had not committed went with the file. One that is there again is a new one.
            if theirs not in (None, before) and os.path.lexists(self._git.top / path):
                raise ItemError("a batch deleted it, and another version has been committed")
            return {path: None}
        if theirs is None:
            self._make_room(path)
            return {path: self._as_before(wanted, path) if wanted.undoes else after}
        if wanted.item is None and before is None:
            return {} if self._on_disk(path) == theirs else {path: Blob(theirs.mode, after.data)}
        if wanted.undoes and source == path and before and _has_lost(after, before, theirs):
            return {}  # A rebase has dropped the change already, which is why a refresh counts it as taken back.
        merged = combine(before, after, theirs)
        if source == path:
            return {path: merged}
        if self.now[path] is not None:
            raise ItemError(f"a batch renamed {source} to it, and another file has that name in git")
        self._make_room(path, leaving=source)
        self.origins[path] = self.origins.pop(source, source)
        return {source: None, path: merged}

    def _reason_to_leave(self, wanted: PlannedChange, change: FileChange, source: str) -> str | None:
        if change.path in self._rules.nested or source in self._rules.nested:
            return "in a submodule or another repository"
        if self.now[source] is not None or change.after is None or (wanted.undoes and not change.before):
            return None
        if source in self._rules.ignored:
            return "ignored by git"
        # Adding it would commit the user's own lines too.
        return "not in git yet" if change.before and wanted.item else None

    def _make_room(self, path: str, leaving: str = "") -> None:
        for folder in folders_of(path):
            is_file = self.now[folder] is not None if folder in self.now else folder in self._tree
            if is_file and folder != leaving:
                raise ItemError(f"{folder} is a file in git")
        if path in self._folders:
            raise ItemError("it is a folder in git")

    def _as_before(self, change: PlannedChange, path: str) -> Blob | None:
        """A deleted file comes back as git had it: the one that the batch found may hold uncommitted lines."""
        commit = change.undoes or ""
        if commit not in self._deleted_in:
            self._deleted_in[commit] = {}
            # That commit may have made, edited or renamed the file first, so it is played again up to the deletion.
            changes = change.changes_there()
            again = Replay(self._git, self._git.commit_at(f"{commit}^"), changes, self._deleted_in)
            again.apply(changes)
            self._deleted_in[commit] = again.deleted
        if (blob := self._deleted_in[commit].get(change.key)) is None:
            self.left_out.setdefault(path, "not in git yet")
        return blob

    def _on_disk(self, path: str) -> Blob | None:
        with suppress(ItemError):
            return self._rules.blob(path, files.read(self._git.top / path, limit=2**31), self.now[path])
        return None

    def _is_committed(self, path: str) -> bool:
        """Whether the user has committed the file as the last batch left it, so that earlier ones no longer apply."""
        last, theirs = self._last[path], self.now[path]
        if theirs is None or last.after is None or last.before is None or theirs != self.start.get(path):
            return False
        before, after = (self._rules.blob(path, side, theirs) for side in (last.before, last.after))
        return before is not None and after is not None and _has_change(before.data, after.data, theirs.data)


def combine(before: Blob | None, after: Blob, theirs: Blob) -> Blob:
    """`theirs`, with the change from `before` to `after`."""
    if theirs.mode not in (REGULAR, EXECUTABLE):
        raise ItemError("it is a link or a submodule in git")
    if before is None:
        if theirs.data != after.data:
            raise ItemError("a batch created it, and git has another file of that name")
        return theirs
    mode = theirs.mode if before.mode == after.mode else after.mode
    if theirs.data == before.data:
        return Blob(mode, after.data)
    if _has_change(before.data, after.data, theirs.data):
        return Blob(mode, theirs.data)
    if b"\0" in theirs.data:
        raise ItemError("git stores it as binary, and that version is not the one the batch started from")
    if (data := merge(before.data, after.data, theirs.data)) is None:
        raise ItemError("the lines that a batch changed are different in git")
    return Blob(mode, data)


def _has_lost(before: Blob, after: Blob, theirs: Blob) -> bool:
    old, new, now = (Content(blob.data, 0) for blob in (before, after, theirs))
    return is_lost(FileChange("", old, new), now)


def _has_change(before: bytes, after: bytes, theirs: bytes) -> bool:
    """Whether `theirs` has the change already. A merge could then insert the same lines a second time."""
    return after in (before, theirs) or distance(before, after) + distance(after, theirs) <= distance(before, theirs)
