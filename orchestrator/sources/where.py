"""`items.where`: which rows are kept."""

from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.core.events import Notify
from orchestrator.core.item import Item
from orchestrator.core.markup import to_json
from orchestrator.core.wording import MOST_NAMED
from orchestrator.recipe.json_values import as_number
from orchestrator.recipe.pipeline_rules import EMPTY
from orchestrator.sources.columns import find_column


class Where:
    """The filter. It remembers which values it has met, so that it can point out one that is misspelt."""

    def __init__(self, wanted: Mapping[str, Sequence[str]]) -> None:
        self._wanted = wanted
        self._unseen = {(column, value) for column, values in wanted.items() for value in values}
        self._others: dict[str, dict[str, None]] = {column: {} for column in wanted}
        self.kept = self.left_out = 0

    def keeps(self, item: Item) -> bool:
        """An item that did not finish is kept unless a value that it has rules it out."""
        row, is_kept = item.row or {}, True
        for column in self._wanted:
            cell = row.get(find_column(column, row) or column)
            if not (item.problem and cell in (None, "")):
                is_kept &= self._matches(column, cell)
        self.kept += is_kept
        self.left_out += not is_kept
        return is_kept

    def _matches(self, column: str, cell: Any) -> bool:
        """A list matches if one of its elements does."""
        cells = (cell or [None]) if isinstance(cell, list) else [cell]
        found = {(column, value) for value in self._wanted[column] for each in cells if _is_spelt(each, value)}
        self._unseen -= found
        if not found and len(others := self._others[column]) < MOST_NAMED:
            others[to_json(cell)[:40]] = None
        return bool(found)

    def tell(self, notice: Notify) -> None:
        if self.left_out:
            notice(f"items.where keeps {self.kept:,} of {self.kept + self.left_out:,} rows.")
        for column, value in sorted(self._unseen):
            if others := self._others[column]:
                notice(f"items.where: no row has '{value}' in {column}. It holds values such as {', '.join(others)}.")


def _is_spelt(cell: Any, value: str) -> bool:
    """Whether the recipe's text stands for this cell. Text stays text, so `7` does not match `007`."""
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return value in EMPTY
    if isinstance(cell, bool) or value.lower() in ("true", "false"):
        return str(cell).strip().lower() == value.lower()
    if isinstance(cell, int | float):
        return bool(as_number(value) == cell)
    return isinstance(cell, str) and cell.strip() == value.strip()
