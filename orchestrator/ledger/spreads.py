"""The offer to redo other items with the comment of a redo. It is kept until the user takes it or turns it down."""

from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple, Self

from orchestrator.core.changes import Place
from orchestrator.core.frozen import frozen

MOST_EXAMPLES = 3


class OtherItem(NamedTuple):
    batch: int
    item: int
    occurrences: int

    @property
    def place(self) -> Place:
        return self.batch, self.item


@frozen
class CorrectedPattern:
    label: str
    variants: list[str]
    """The exact labels under which verdicts on it are stored."""
    noun: str
    corrected: int
    """How many of its occurrences the redo removed or changed."""
    example: int
    """The item in which it did so most often."""
    lines: list[str]
    """The first few that the redo changed there, each after its sign."""
    others: list[OtherItem]
    """The other items that still have the pattern."""


@frozen
class Spread:
    step: int
    redone: list[Place]
    """The batch and the item of each new answer."""
    comment: str
    patterns: Sequence[CorrectedPattern]
    not_offered: int
    """How many more patterns the redo corrected."""

    @classmethod
    def from_data(cls, redone: list[list[int]], patterns: list[dict[str, Any]], **rest: Any) -> Self:
        for each in patterns:
            each["others"] = [OtherItem(*other) for other in each["others"]]
        places = [(batch, item) for batch, item in redone]
        return cls(redone=places, patterns=[CorrectedPattern(**each) for each in patterns], **rest)

    @property
    def items(self) -> set[int]:
        """The items that were redone."""
        return {item for _, item in self.redone}

    @property
    def places(self) -> set[Place]:
        """The (batch, item) of each item that is on offer."""
        return {other.place for each in self.patterns for other in each.others}

    @property
    def examples(self) -> dict[int, list[str]]:
        """A few of the redone items, with the lines that changed in each."""
        return dict(islice({each.example: each.lines for each in self.patterns}.items(), MOST_EXAMPLES))

    def among(self, in_place: Set[Place]) -> Self | None:
        """Drops the items that have been undone, redone or corrected since the offer was made.

        Returns None if no item is left, or if a redone item that serves as an example is gone.
        """
        left = [replace(each, others=[it for it in each.others if it.place in in_place]) for each in self.patterns]
        patterns = [each for each in left if each.others]
        examples = {each.example for each in self.patterns}
        stands = all((batch, item) in in_place for batch, item in self.redone if item in examples)
        return replace(self, patterns=patterns) if patterns and stands else None
