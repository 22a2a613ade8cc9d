"""The parts that a step is made of. A new kind of item, worker, check or output is one more class for one of these."""

from collections.abc import Iterator
from typing import Protocol

from orchestrator.core.item import Attempt, Item
from orchestrator.core.proposal import Input


class Source(Protocol):
    def items(self) -> Iterator[Item]:
        """Raises `InputError`, perhaps after some items, if they cannot be listed."""

    def load(self, attempt: Attempt) -> Input:
        """The item as it reads now. Raises `ItemError` if it cannot be worked on."""
