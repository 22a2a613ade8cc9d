"""An item is one file, row or list entry. An attempt is an item together with what its earlier tries taught."""

import json
from dataclasses import field
from typing import Any, Literal, Self

from orchestrator.core.frozen import frozen


@frozen
class Finding:
    """What a linter, a compiler or a test says about a place in a file."""

    line: int
    """Lines count from 1. A finding about the whole file has 0."""
    column: int | None
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message


@frozen
class Item:
    """A source fills in `path`, `row` or `text`, and `id` if it has ids of its own. Listing adds the rest."""

    number: int = 0
    """The number is unique in the run. The first step counts from 1."""
    id: str = ""
    """Its number within the step as text, or the value of the recipe's `id` column. A refresh keeps it."""
    path: str | None = None
    """A file's path, relative to the workspace and with links resolved."""
    row: dict[str, Any] | None = None
    text: str | None = None
    """A list entry's text. A file's text is not kept here, but read when its turn comes."""
    values: dict[str, str] = field(default_factory=dict)
    """This item's value for each `for_each` name."""
    target: str | None = None
    """With `items.target`: the file that the item writes in place of its own."""
    problem: str | None = None
    """Why the item cannot be worked on, if that is plain from listing it."""
    findings: tuple[Finding, ...] = ()
    found_in: str | None = None
    """The fingerprint of the file that the findings are about."""
    group: str | None = None
    """Items of the same group are checked, verified, landed and undone as one."""
    after: tuple[str, ...] = ()
    """The files whose items must land first."""
    rows: list[dict[str, Any]] | None = None
    """With `group_by`, the item is an aggregate: `row` has the values that these rows share."""
    missing: int = 0
    """For an aggregate: how many items with its values did not finish before this step."""
    unplaced: int = 0
    """How many items failed before their values were known. They may be missing from any aggregate."""
    origins: tuple[int, ...] = ()
    """With `items.from`: the numbers of the earlier step's items that it was made from."""
    hidden: tuple[str, ...] = ()
    """The columns of `row` that the earlier step hid from its models."""

    @property
    def own_file(self) -> str | None:
        """The file that it writes."""
        return self.target or self.path

    @property
    def name(self) -> str:
        """What people call it."""
        base = self.path or (self._row_name if self.text is None else self.text[:60])
        return f"{base} ({', '.join(self.values.values())})" if self.values else base

    @property
    def _row_name(self) -> str:
        row = self.row or {}
        if self.rows is not None:
            return ", ".join(f"{column} = {value}"[:60] for column, value in row.items()) or "all rows"
        return f"row {self.id} of {row['path']}" if self.origins and "path" in row else f"row {self.id}"

    def key(self, *, by_id: bool) -> str:
        """A refresh recognises the item by this: the source's own id, or else its path or content.

        Equal rows without ids have the same key.
        """
        return self.id if by_id else json.dumps([self.path, self.row, self.text, self.values], sort_keys=True)


ItemState = Literal["pending", "done", "unchanged", "failed", "undone"]


LONGEST_FEEDBACK = 8_000
MOST_RESTARTS = 25


@frozen
class DraftFile:
    path: str
    basis: str
    """The fingerprint of the file that the text was made from."""
    text: str | None
    """None deletes the file."""
    raw: str | None = None
    mode: int = 0
    """`raw` and `mode` are set if the draft changes the mode, the encoding or the line ends.

    `raw` holds the file's bytes read as Latin-1, so that JSON can store them.
    """


@frozen
class SavedDraft:
    """Work on an item that has not landed, and from which its next try goes on."""

    worker: str
    files: tuple[DraftFile, ...]
    rename_to: str | None = None
    """The new name of the item's own file. `files` has that file under its old name."""
    reason: str = ""
    """Why it has not landed."""

    @property
    def texts(self) -> dict[str, str | None]:
        return {file.path: file.text for file in self.files}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        return cls(**{**data, "files": tuple(DraftFile(**file) for file in data["files"])})


@frozen
class Attempt:
    """An item on its way, with what its next try needs to know."""

    item: Item
    tries: int = 0
    """How many answers of the worker that has it have failed."""
    failure: str = ""
    """Why the last answer failed."""
    candidate: str = ""
    """The answer that failed."""
    also_show: tuple[str, ...] = ()
    """Other files that the last answer changed without having seen them."""
    restarts: int = 0
    """How often the item started again because someone else had changed its files."""
    comment: str = ""
    """What the user said on sending it back. Such an item needs a worker that can follow a comment."""
    rejected: str = ""
    """The answer that the user sent back."""
    is_misfit: bool = False
    """Whether the failure only says how the answer departs from the schema, and so quotes nothing of the item."""
    decisions: tuple[str, ...] = ()
    """The decisions of other batches that its last answers went against."""
    draft: SavedDraft | None = None
    deferral: str = ""
    """Why the script left it to the next worker."""
    passed: tuple[str, ...] = ()
    """The workers that have handed it on, and do not get it again."""
    wants_whole: bool = False
    """Whether the sub-agent has asked for the whole file in place of an excerpt."""

    @property
    def files(self) -> set[str]:
        """The files that the item is known to change."""
        return {*filter(None, [self.item.own_file]), *self.also_show, *(self.draft.texts if self.draft else ())}

    @property
    def is_fresh(self) -> bool:
        """Whether the item itself is all that a request would say of it."""
        return not (self.tries or self.failure or self.also_show or self.comment or self.draft or self.wants_whole)
