"""What an item was made from, step by step."""

from collections.abc import Iterator

from orchestrator.core.item import Item
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.scope import step_of


def origin_lines(ledger: Ledger, item: Item) -> Iterator[str]:
    """Follows the item's origins back to the first step. Each is written as `--item` takes it."""
    numbers = item.origins
    while numbers:
        step, earlier = ledger.steps[step_of(numbers[0])].step_name, dict[int, None]()
        for origin in map(ledger.items.get, numbers):
            yield f"Made from {step}:{origin.id} ({origin.name})"
            earlier.update(dict.fromkeys(origin.origins))
        numbers = tuple(earlier)
