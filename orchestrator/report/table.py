"""The columns of a step's results, under the names that its output file gives them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from orchestrator.core.item import Item
from orchestrator.core.keys import without_keys
from orchestrator.core.markup import as_json
from orchestrator.recipe.fields import field_schemas
from orchestrator.recipe.labels import labels_of
from orchestrator.recipe.schema import Recipe
from orchestrator.report.diffs import Diff, field_diff
from orchestrator.report.text import clipped, shown
from orchestrator.sources.output_rows import declared_fields, our_columns, own_fields, result_columns, split_result

Cell = str | list[str] | None
"""A list of plain values stays a list, so that each can be counted and filtered by."""


class Column(NamedTuple):
    name: str
    labels: list[str]
    """The values that the schema allows, if they are few."""


class ReportColumns(NamedTuple):
    given: list[Column]
    result: list[Column]


class ReportTable:
    """Gains columns as rows come, since JSON rows need not share them."""

    def __init__(self, recipe: Recipe) -> None:
        assert recipe.output
        self._output, self._ours = recipe.output, our_columns(recipe)
        self._given, self._result = dict[str, None](), dict.fromkeys(declared_fields(recipe))

    def given_cells(self, item: Item) -> list[Cell]:
        return _cells(self._given, own_fields(item, self._ours))

    def result_rows(self, result: dict[str, Any]) -> list[list[Cell]]:
        """`output.each` makes several rows. An empty list makes one without cells, so that its item is seen."""
        rows = split_result(result, self._output.each) if self._output.each else [result]
        return [_cells(self._result, row) for row in rows] or [[]]

    def rewrites(self, item: Item, result: dict[str, Any], batch: int) -> Iterator[Diff]:
        """Where the result gives one of the item's texts anew, the words that differ are marked."""
        given = own_fields(item, self._ours) if item.text is None else {"text": item.text}
        for field, new in result.items():
            old = given.get(field)
            if isinstance(old, str) and isinstance(new, str) and old != new and not self._output.each:
                yield field_diff(self.name_of(field), old, new, batch)

    def name_of(self, field: str) -> str:
        return result_columns(self._result, self._given, self._ours).get(field, field)

    def columns(self) -> ReportColumns:
        schemas, root = field_schemas(self._output), self._output.result_schema
        return ReportColumns(
            [Column(shown(name), []) for name in self._given],
            [
                Column(shown(self.name_of(field)), [*map(label_text, labels_of(schemas.get(field), root))])
                for field in self._result
            ],
        )


def value_text(value: object) -> str:
    return clipped(value if isinstance(value, str) else as_json(value))


def label_text(value: object) -> str:
    """Does what `value_text` does, for a value that may still hold an API key."""
    return value_text(without_keys(value) if isinstance(value, str) else value)


def _cells(columns: dict[str, None], fields: dict[str, Any]) -> list[Cell]:
    columns.update(dict.fromkeys(fields))
    return [_cell(fields[name]) if name in fields else None for name in columns]


def _cell(value: object) -> Cell:
    if isinstance(value, list) and not any(isinstance(each, dict | list) for each in value):
        return [value_text(each) for each in value]
    return value_text(value)
