"""One file, row or list entry."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Item:
    """A source fills in `path`, `row` or `text`, and `id` if it has ids of its own. Listing adds the rest."""

    number: int = 0
    """Unique in the run. The first step counts from 1."""
    id: str = ""
    """Its number within the step as text, or the value of the recipe's `id` column. A refresh keeps it."""
    path: str | None = None
    """For a file: relative to the workspace, with links resolved."""
    row: dict[str, Any] | None = None
    text: str | None = None
    """For a list entry. A file's text is read when its turn comes."""
    values: dict[str, str] = field(default_factory=dict)
    """This item's value for each `for_each` name."""
    target: str | None = None
    problem: str | None = None
    """Why the item cannot be worked on, if that is plain from listing it."""

    @property
    def name(self) -> str:
        """What people call it."""
        base = self.path or (f"row {self.id}" if self.text is None else self.text[:60])
        return f"{base} ({', '.join(self.values.values())})" if self.values else base

    def key(self, *, by_id: bool) -> str:
        """What a later listing knows it by: the source's own id, or else its path or content. Equal rows share one."""
        return self.id if by_id else json.dumps([self.path, self.row, self.text, self.values], sort_keys=True)


ItemState = Literal["pending", "done", "unchanged", "failed", "undone"]


LONGEST_FEEDBACK = 8_000
MOST_RESTARTS = 25


@dataclass(frozen=True, slots=True)
class Attempt:
    """An item on its way, with what its next try needs to know."""

    item: Item
    tries: int = 0
    """How many of the sub-agent's answers have failed."""
    failure: str = ""
    candidate: str = ""
    """The answer that failed."""
    also_show: tuple[str, ...] = ()
    """Other files that the last answer changed without having seen them."""
    restarts: int = 0
    """How often its files changed under it."""
    comment: str = ""
    """What the user said on sending it back. Only the sub-agent may do such an item."""
    rejected: str = ""
    """The answer that the user sent back."""
    is_misfit: bool = False
    """Whether the failure only says how the answer departs from the schema, and so quotes nothing of the item."""
    decisions: tuple[str, ...] = ()
    """The decisions of other batches that its last answers went against."""

    @property
    def is_fresh(self) -> bool:
        """Whether the item itself is all that a request would say of it."""
        return not (self.tries or self.failure or self.also_show or self.comment)
