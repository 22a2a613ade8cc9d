"""The entries that a recipe writes out under `items.list`."""

from collections.abc import Iterator

from orchestrator.core.item import Item
from orchestrator.sources.source import BaseSource


class ListSource(BaseSource):
    def items(self) -> Iterator[Item]:
        return (Item(text=entry) for entry in self.recipe.items.entries or [])
