"""`items.group_by`: one item for all the rows that agree in some columns."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.core.errors import ItemError
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Item
from orchestrator.sources.columns import find_column
from orchestrator.sources.results import ResultSource
from orchestrator.sources.rows import RowSource, shown_part, without_empty_error
from orchestrator.sources.source import BaseSource

NO_ROWS = "none of the items that its rows come from has finished"


@dataclass
class _Aggregate:
    key: dict[str, Any]
    rows: list[dict[str, Any]] = field(default_factory=list)
    origins: dict[int, None] = field(default_factory=dict)
    """The numbers of the earlier step's items that the rows were made from, in order and each once."""
    missing: int = 0


class AggregateSource(BaseSource):
    def items(self) -> Iterator[Item]:
        """The aggregates come in the order of their first rows."""
        items, found, unplaced = self.recipe.items, dict[str, _Aggregate](), 0
        source_class = ResultSource if items.from_step else RowSource
        source = source_class(self.recipe, self.workspace, self.settings, self.notice, step=self.step)
        for item in source.selected():
            key = _key(item.row or {}, items.group_by or ())
            if item.problem and None in key.values():
                unplaced += 1  # It failed before it got these values, so it may belong to any aggregate.
                continue
            aggregate = found.setdefault(json.dumps(key, sort_keys=True), _Aggregate(key))
            if item.problem:
                aggregate.missing += 1
            else:
                row = shown_part(item, items)
                aggregate.rows.append(row if items.columns else without_empty_error(row))
                aggregate.origins.update(dict.fromkeys(item.origins))
        if missing := unplaced + sum(each.missing for each in found.values()):
            self.notice(f"Items that are missing from the groups, since they did not finish earlier: {missing:,}.")
        for each in found.values() or [_Aggregate({})]:
            yield Item(
                row=each.key, rows=each.rows, missing=each.missing, unplaced=unplaced, origins=tuple(each.origins),
                problem=None if each.rows else NO_ROWS,
            )  # fmt: skip

    def load(self, attempt: Attempt) -> Input:
        item = attempt.item
        if item.problem:
            raise ItemError(item.problem)
        return Input(self.with_valid_draft(attempt), row=item.row, rows=item.rows, basis=self.read_target(item))


def _key(row: dict[str, Any], columns: Sequence[str]) -> dict[str, Any]:
    return {name: _plain(row.get(find_column(name, row) or name)) for name in columns}


def _plain(cell: Any) -> Any:
    """As in `where`, space around text does not count, 1.0 is 1, and all ways to have no value are one."""
    if isinstance(cell, str):
        return cell.strip() or None
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return None if cell == [] else cell
