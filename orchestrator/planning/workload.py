"""How much work some items are for the sub-agent. Estimates are made from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.core.input import Input
from orchestrator.core.markup import size_of
from orchestrator.core.picture import Picture
from orchestrator.models.conversation import size_of_pictures
from orchestrator.recipe.schema import Recipe
from orchestrator.workers.agent.parts.asking import LEAST_ROOM_TO_SPLIT
from orchestrator.workers.agent.request import item_text, pictures_of


@dataclass
class Workload:
    """Sums over items, as the sub-agent would get them. They are not whole numbers once a sample is scaled up."""

    items: float = 0
    size: float = 0
    """In bytes. A picture counts as the bytes of a text with as many tokens."""
    places: float = 0
    """The places that an answer has to deal with: one for each item, and one for each match of `items.matching`."""
    picture_size: float = 0
    pictures: float = 0
    long: dict[tuple[int, int], float] = field(default_factory=dict)
    """Of the items that may need parts, how many have each size and number of pictures."""

    def add(self, recipe: Recipe, text: str, items: int = 1, sign: int = 1, pictures: Sequence[Picture] = ()) -> None:
        pattern, picture_size = recipe.items.pattern, size_of_pictures(pictures)
        size = size_of(text) + picture_size
        self.items += sign * items
        self.size += sign * size
        self.picture_size += sign * picture_size
        self.pictures += sign * len(pictures)
        self.places += sign * (items + len(pattern.findall(text) if pattern else ()))
        if size > LEAST_ROOM_TO_SPLIT:
            self.long[size, len(pictures)] = self.long.get((size, len(pictures)), 0) + sign

    def add_item(self, recipe: Recipe, given: Input, sign: int = 1) -> None:
        self.add(recipe, item_text(given), sign=sign, pictures=pictures_of([given]))

    def weight(self, recipe: Recipe) -> float:
        """Returns a number that is in proportion to the length of the answers, as far as the items tell."""
        return self.size if answers_grow(recipe) else self.places

    def times(self, factor: float) -> "Workload":
        sums = (self.items, self.size, self.places, self.picture_size, self.pictures)
        items, size, places, picture_size, pictures = (each * factor for each in sums)
        long = {extent: count * factor for extent, count in self.long.items()}
        return Workload(items, size, places, picture_size, pictures, long)

    def __add__(self, other: "Workload") -> "Workload":
        long = {extent: self.long.get(extent, 0) + other.long.get(extent, 0) for extent in self.long | other.long}
        return Workload(
            self.items + other.items,
            self.size + other.size,
            self.places + other.places,
            self.picture_size + other.picture_size,
            self.pictures + other.pictures,
            long,
        )


def answers_grow(recipe: Recipe) -> bool:
    """Says whether a longer item has a longer answer, as with a `target` or with the records in a file."""
    if recipe.output and recipe.items.kind == "file":
        from orchestrator.workers.agent.parts.fields import Fields  # Late, so that a script's run starts quickly.

        return Fields(recipe.output.result_schema).has_lists
    return bool(recipe.items.target)
