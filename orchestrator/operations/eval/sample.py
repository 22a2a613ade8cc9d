"""Reads a recipe's rows for `eval`: hides the gold columns, draws the sample, and says what looks wrong with them."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.core.item import Item
from orchestrator.core.markup import as_json
from orchestrator.core.wording import some
from orchestrator.operations.eval.gold import GoldField, GoldValue, gold_fields, text_of
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.columns import folded
from orchestrator.sources.listing import list_items
from orchestrator.sources.rows import shown_row

LONGEST_NAMED = 60


@frozen
class GoldSample:
    recipe: Recipe
    """With the gold columns left out of `items.columns`."""
    was_shown: bool
    """Whether the recipe as it is written would show one of them."""
    fields: list[GoldField]
    gold: dict[int, list[GoldValue]]
    """For each sampled row by its number, a value for each of the fields."""
    rows: int
    without_gold: int
    rows_digest: str
    """Of all but the gold, so that mending a gold value costs nothing."""
    warnings: list[str]


def draw_sample(recipe: Recipe, root: Path, flags: Sequence[str], size: int, seed: int, notice: Notify) -> GoldSample:
    assert recipe.output and recipe.items.rows
    columns = dict.fromkeys(name for item in list_items(recipe, root, notice=notice) for name in item.row or ())
    fields = gold_fields(flags, recipe.output.result_schema, columns, recipe.items.rows)
    hiding = _hiding(recipe, list(columns), fields)
    reading = _Reading(hiding, fields)
    with_gold = reading.gold_of(list_items(recipe, root, notice=lambda _: None))
    # A row's place in the draw depends on no other row, so a larger sample holds the smaller one.
    drawn = heapq.nsmallest(size, with_gold, key=lambda row: digest(f"{seed}:{row[0]}".encode()))
    reading.require_usable()
    return GoldSample(
        hiding,
        hiding.items.columns != recipe.items.columns,
        fields,
        dict(sorted(drawn, key=lambda row: row[0])),
        reading.rows,
        reading.rows - reading.with_gold,
        reading.hash.hexdigest(),
        list(reading.warnings()),
    )


def without_gold(item: Item, fields: Sequence[GoldField]) -> Item:
    hidden = {folded(field.column) for field in fields}
    return replace(item, row={name: value for name, value in (item.row or {}).items() if folded(name) not in hidden})


def _hiding(recipe: Recipe, columns: list[str], fields: Sequence[GoldField]) -> Recipe:
    items, hidden = recipe.items, {folded(field.column) for field in fields}
    if items.id and folded(items.id) in hidden:
        raise InputError(
            f"items.id is the gold column '{items.id}', and the model sees each row's id. "
            "Name another column, or remove items.id to have the rows numbered."
        )
    if not (shown := [name for name in items.columns or columns if folded(name) not in hidden]):
        raise InputError("Without the gold, the model would see no column at all. Check --gold and items.columns.")
    return recipe.model_copy(update={"items": items.model_copy(update={"columns": shown})})


class _Reading:
    """One pass over the rows, and what it has found."""

    def __init__(self, recipe: Recipe, fields: Sequence[GoldField]) -> None:
        self._items, self._fields = recipe.items, fields
        self.rows = self.with_gold = 0
        self.hash = hashlib.sha256()
        self._impossible = {field: Counter[str]() for field in fields}
        self._respelled = {field: dict[str, str]() for field in fields}
        seen = [*(recipe.items.columns or ()), *filter(None, [recipe.items.id])]
        self._copies = dict.fromkeys(fields, seen)
        """The columns that the model sees and that have held the gold value in every row so far."""
        self._examples = [_cells(example.input) for example in recipe.examples]
        self._in_examples = 0

    def gold_of(self, items: Iterator[Item]) -> Iterator[tuple[int, list[GoldValue]]]:
        for item in items:
            self.rows += 1
            self.hash.update(as_json(without_gold(item, self._fields).row).encode(errors="replace"))
            row = item.row or {}
            values = [value for field in self._fields if (value := field.value_in(row))]
            if len(values) == len(self._fields):
                self.with_gold += 1
                for field, value in zip(self._fields, values, strict=True):
                    self._note(field, value, row)
                self._in_examples += _cells(shown_row(row, self._items.columns)) in self._examples
                yield item.number, values

    def _note(self, field: GoldField, value: GoldValue, row: Mapping[str, Any]) -> None:
        if not value.readings:
            self._impossible[field][value.text[:LONGEST_NAMED]] += 1
        elif value.is_respelled:
            self._respelled[field][value.text] = value.shown
        shown = shown_row(row, self._copies[field])
        self._copies[field] = [name for name, cell in shown.items() if text_of(cell) == value.text]

    def require_usable(self) -> None:
        if not self.with_gold:
            columns = " and ".join(f"'{field.column}'" for field in self._fields)
            raise InputError(f"No row of {self._items.rows} has a value in {columns}. Fill some in, or name another.")
        for field, values in self._impossible.items():
            if values.total() == self.with_gold:
                raise InputError(
                    f"output.schema allows none of the values in the column '{field.column}' as '{field.name}': "
                    f"{_counted(values)}. Name another column, or mend the schema or the spelling."
                )

    def warnings(self) -> Iterator[str]:
        if self._in_examples:
            yield (
                f"The recipe's examples give away the answer for {self._in_examples:,} of the {self.with_gold:,} rows "
                "with a gold value. Empty their gold cells, or the accuracy comes out too high."
            )
        for field in self._fields:
            if values := self._impossible[field]:
                yield (
                    f"No answer can be right for {values.total():,} of the rows, since output.schema does not allow "
                    f"their gold values as '{field.name}': {_counted(values)}. They count as wrong. Check the spelling."
                )
            if spellings := self._respelled[field]:
                pairs = [f"{written!r} as {read!r}" for written, read in spellings.items()]
                yield f"Gold values of '{field.column}' are read in the schema's spelling: {some(pairs)}."
            for name in dict.fromkeys(self._copies[field]):
                yield (
                    f"The model sees the column '{name}', which equals the gold column '{field.column}' in every row. "
                    "Leave it out of items.columns, or the accuracy means nothing."
                )


def _cells(row: Mapping[str, Any] | str | None) -> set[str]:
    return set(map(text_of, row.values() if isinstance(row, Mapping) else [row]))


def _counted(values: Counter[str]) -> str:
    return some([f"{text!r} ({times:,})" for text, times in values.most_common()])
