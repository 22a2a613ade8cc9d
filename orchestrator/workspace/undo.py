"""Works out what taking changes back means for the files as they are now."""

from collections.abc import Iterable
from pathlib import Path

from orchestrator.core.changes import Content, FileChange, Outcome
from orchestrator.core.errors import Conflict, ItemError
from orchestrator.diff.merge import merge, share_kept
from orchestrator.workspace import files


class Reversal:
    """Takes outcomes back, newest first, in memory. `changes` then gives the writes, or refuses them all."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.absent: set[str] = set()
        """The files that had nothing of their change. They stay as they are."""
        self._on_disk: dict[str, Content | None] = {}
        self._wanted: dict[str, Content | None] = {}
        self._conflicts: dict[str, str] = {}

    def take_back(self, outcomes: Iterable[Outcome], *, force: bool) -> bool:
        """Returns False if the outcomes changed files, and the workspace has none of those changes.

        Edits decide that if there are any, then creations, then deletions. The last two are weaker evidence: a new
        file outlives a stash, and a deleted one may never have been on this branch.

        With `force`, a file that lacks its change is no conflict.
        """
        edits, creations, deletions = list[bool](), list[bool](), list[bool]()
        for outcome in outcomes:
            by_path = {change.path: change for change in outcome.changes}
            origins = {change.renamed_from for change in outcome.changes}
            for change in outcome.changes:
                try:
                    if change.renamed_from:
                        old = by_path[change.renamed_from]
                        edits.append(self._is_renamed(old, change))
                        self._rename_back(old, change)
                    elif change.path not in origins:
                        found = deletions if not change.after else edits if change.before else creations
                        found.append(self._has(change))
                        self._wanted[change.path] = self._without(change, is_here=found[-1])
                except ItemError as error:
                    if not (force and change.path in self.absent):
                        self.refuse(change.path, str(error))
        return any(edits or creations or deletions or [True])

    def _has(self, change: FileChange) -> bool:
        if share_kept(change, self._now(change.path)):
            return True
        self.absent.add(change.path)
        return False

    def _is_renamed(self, old: FileChange, new: FileChange) -> bool:
        """Whether the rename is in place. That includes a file that has its old name back but keeps the edit."""
        at_old = self._now(old.path)
        if self._now(new.path) is not None and at_old != old.before:
            return True
        if old.before != new.after and share_kept(FileChange(old.path, old.before, new.after), at_old):
            return True
        self.absent.add(new.path)
        return False

    def _without(self, change: FileChange, *, is_here: bool) -> Content | None:
        now = self._now(change.path)
        # Worked out in either case, since it raises if the user has written something else in the change's place.
        reverted = reverse(change, now)
        return reverted if is_here else now

    def refuse(self, path: str, reason: str) -> None:
        self._conflicts.setdefault(path, reason)

    def _rename_back(self, old: FileChange, new: FileChange) -> None:
        at_old, at_new = self._now(old.path), self._now(new.path)
        if at_old is not None and at_new is None:
            self._wanted[old.path] = reverse(FileChange(old.path, old.before, new.after), at_old)
            return
        if at_old not in (None, old.before):
            raise ItemError(f"its old name, {old.path}, is taken")
        self._wanted[old.path] = reverse(FileChange(new.path, old.before, new.after), at_new)
        self._wanted[new.path] = None

    def _now(self, path: str) -> Content | None:
        if path not in self._wanted:
            self._wanted[path] = self._on_disk[path] = files.read(self._root / path, limit=2**31)
        return self._wanted[path]

    def changes(self) -> list[FileChange]:
        if self._conflicts:
            listed = "".join(f"\n  {path}: {reason}" for path, reason in sorted(self._conflicts.items()))
            raise Conflict(
                f"Nothing was changed, because later edits are in the way:{listed}\n"
                "Undo the later batch first, or put those lines back by hand, and try again."
            )
        changes = (FileChange(path, self._on_disk[path], wanted) for path, wanted in self._wanted.items())
        return [change for change in changes if change.before != change.after]


def reverse(change: FileChange, now: Content | None) -> Content | None:
    """Returns `now` without the change, and with every later edit. Raises ItemError if the two conflict."""
    before, after = change.before, change.after
    if now in (after, before):
        return before
    if now is None:
        raise ItemError("it has been deleted or renamed since")
    if after is None:
        raise ItemError("the batch deleted it, and another file has taken its name")
    if before is None:
        if now.data != after.data:
            raise ItemError("the batch created it, and it has been edited since")
        return None
    merged = merge(after.data, before.data, now.data)
    if merged is None:
        raise ItemError("the same lines have been edited since")
    return Content(merged, before.mode if now.mode == after.mode else now.mode)
