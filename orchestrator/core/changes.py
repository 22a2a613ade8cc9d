"""Changes to files, and the record of what a batch did."""

import hashlib
from collections.abc import Sequence
from dataclasses import field
from typing import Any

from orchestrator.core.frozen import frozen
from orchestrator.core.item import Item, ItemState

USER = "user"
"""The worker of a batch of corrections."""
Place = tuple[int, int]
"""Names one outcome, by the numbers of its batch and its item."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@frozen
class Content:
    data: bytes
    mode: int
    encoding: str | None = field(default=None, compare=False)
    """The recipe's `items.encoding`, which whoever shows the bytes as text needs."""


def fingerprint(content: Content | None) -> str:
    """Returns a hash of the file's bytes, or an empty string if there is no such file."""
    return digest(content.data) if content else ""


@frozen
class FileChange:
    """One file before and after. None means that there is no such file. A rename is a deletion and a creation."""

    path: str
    before: Content | None
    after: Content | None
    renamed_from: str | None = None


@frozen
class Outcome:
    """What a batch did for one item."""

    item: Item
    changes: tuple[FileChange, ...] = ()
    result: dict[str, Any] | None = None
    tries: int = 1
    cache_key: str | None = None
    undone_after: int | None = None
    """If it was taken back: the number of the latest batch at that time."""
    check_output: str = ""
    """What `check` printed as it passed."""
    comment: str = ""
    """What the user asked for, if this is a redo."""
    approved: bool = False
    """Whether the user has kept it in a review."""

    @property
    def state(self) -> ItemState:
        return "done" if self.changes or self.result is not None else "unchanged"


@frozen
class Batch:
    """A batch that has landed, as the ledger lists it."""

    number: int
    worker: str
    plan: int
    items: int
    kept: int
    """How many of its items have not been taken back."""
    flag: str | None
    """Why it deserves a second look."""
    step: int = 0
    """The index of the step that made it."""


def pair_renames(changes: Sequence[FileChange]) -> list[FileChange]:
    """A rename's deletion and creation become one change, from the old content to the new."""
    if not (origins := {change.renamed_from for change in changes if change.renamed_from}):
        return list(changes)
    before = {change.path: change.before for change in changes}
    return [
        FileChange(change.path, before[change.renamed_from or change.path], change.after, change.renamed_from)
        for change in changes
        if change.path not in origins
    ]
