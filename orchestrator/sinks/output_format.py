"""Writes a job's results as CSV or JSON Lines."""

import codecs
import csv
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from orchestrator.core.item import Item
from orchestrator.ledger.ledger import StepLedger
from orchestrator.recipe.paths import suffix
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.columns import find_column, unused_name

ERROR, BY = "_error", "_by"
NOT_FINISHED = {"pending": "pending: the run has not finished this item", "undone": "undone"}
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@\uff0b\uff0d\uff1d\uff20]")
_HARMLESS = re.compile(r" *[-+]([.,]?\d[\d.,]*([eE][-+]?\d+)?%?)? *", re.ASCII)


@dataclass(frozen=True, slots=True)
class OutputRow:
    item: Item
    result: dict[str, Any] | None
    error: str | None
    by: str | None = None
    """Who gave the result."""


@dataclass(frozen=True, slots=True)
class Columns:
    """Under the names that they have in the file."""

    inputs: list[str]
    key: list[str]
    """The inputs that a row is known by when its others have changed. Empty if the recipe names none."""
    results: dict[str, str]
    """By the result's field."""
    ours: tuple[str, ...]
    """`_error`, and `_by` if it is asked for."""

    def among(self, header: Collection[str]) -> "Columns":
        inputs, key = ([name for name in names if name in header] for names in (self.inputs, self.key))
        results = {field: name for field, name in self.results.items() if name in header}
        return Columns(inputs, key if key == self.key else [], results, self.ours)


def output_rows(step: StepLedger) -> Iterator[OutputRow]:
    for status in step.items.statuses():
        error = status.error or NOT_FINISHED.get(status.state)
        yield OutputRow(status.item, status.result, error, status.worker)


def columns_of(recipe: Recipe, outcomes: Iterable[OutputRow]) -> Columns:
    own: dict[str, None] = {}
    keys, ours = dict.fromkeys(_declared(recipe)), _our_columns(recipe)
    for outcome in outcomes:
        own.update(dict.fromkeys(_own_fields(outcome.item, ours)))
        keys.update(dict.fromkeys(outcome.result or {}))
    return _as_columns(recipe, own, _result_columns(keys, own, ours))


def _as_columns(recipe: Recipe, own: Collection[str], results: dict[str, str]) -> Columns:
    assert recipe.output is not None
    items, spelt = recipe.items, _cell if suffix(recipe.output.path) == ".csv" else str
    wanted = [items.id] if items.id else items.columns
    key = [
        spelt(column) for name in ([*wanted, *items.for_each] if wanted else ()) if (column := find_column(name, own))
    ]
    named = {field: spelt(name) for field, name in results.items()}
    return Columns([*map(spelt, own)], key, named, _our_columns(recipe))


def own_cells(recipe: Recipe, item: Item, *, is_csv: bool) -> dict[str, Any]:
    """The item's own fields as the file has them."""
    fields = _own_fields(item, _our_columns(recipe))
    return {_cell(name): _cell(value) for name, value in fields.items()} if is_csv else fields


def output_row(recipe: Recipe, outcome: OutputRow) -> dict[str, Any]:
    """The item's own fields, then the result's, then `_by` if it is asked for, then `_error` if it did not finish."""
    ours = _our_columns(recipe)
    keys = dict.fromkeys([*_declared(recipe), *(outcome.result or {})])
    return _joined(outcome, _result_columns(keys, _own_fields(outcome.item, ours), ours), ours)


def write_output(out: BinaryIO, recipe: Recipe, outcomes: Callable[[], Iterable[OutputRow]]) -> Columns:
    """Goes through the outcomes twice, since JSON rows need not share columns."""
    assert recipe.output is not None
    own: dict[str, None] = {}
    keys, ours = dict.fromkeys(_declared(recipe)), _our_columns(recipe)
    unfinished, is_ascii = False, True
    for outcome in outcomes():
        fields = _own_fields(outcome.item, ours)
        own.update(dict.fromkeys(fields))
        keys.update(dict.fromkeys(outcome.result or {}))
        unfinished = unfinished or _error(outcome) is not None
        is_ascii = is_ascii and all(map(_is_ascii, (fields, outcome.result, outcome.error)))
    names = _result_columns(keys, own, ours)
    rows = (_joined(outcome, names, ours) for outcome in outcomes())
    text = codecs.getwriter("utf-8")(out, "backslashreplace")
    if suffix(recipe.output.path) == ".csv":
        columns = [*own, *names.values(), *(name for name in ours if name != ERROR or unfinished)]
        if not (is_ascii and _is_ascii(columns)):
            out.write(codecs.BOM_UTF8)  # Without it, Excel reads the file in the system's old encoding.
        writer = csv.writer(text)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    else:
        for row in rows:
            text.write(json_line(row))
    return _as_columns(recipe, own, names)


def json_line(row: dict[str, Any]) -> str:
    # Many readers end a line at these characters too.
    return re.sub("[\x85\u2028\u2029]", lambda found: json.dumps(found[0])[1:-1], _json(row)) + "\n"


def _our_columns(recipe: Recipe) -> tuple[str, ...]:
    return (BY, ERROR) if recipe.output and recipe.output.provenance else (ERROR,)


def _declared(recipe: Recipe) -> list[str]:
    return list(recipe.output.result_schema.get("properties", {})) if recipe.output else []


def _own_fields(item: Item, ours: Collection[str]) -> dict[str, Any]:
    if item.row is None:
        return ({"item": item.text} if item.path is None else {"path": item.path}) | item.values
    if item.row.keys().isdisjoint(ours):
        return item.row | item.values
    # The input is an earlier job's output, whose errors and workers are not this job's.
    earlier = {name: unused_name(f"{name}_input", item.row) for name in ours}
    return {earlier.get(key, key): value for key, value in item.row.items()} | item.values


def _result_columns(keys: Collection[str], own: Collection[str], ours: Collection[str]) -> dict[str, str]:
    taken = {*own, *keys}
    return {key: unused_name(f"{key}_result", taken) if key in own or key in ours else key for key in keys}


def _error(outcome: OutputRow) -> str | None:
    return outcome.error or ("not done yet" if outcome.result is None else None)


def _joined(outcome: OutputRow, names: dict[str, str], ours: Collection[str]) -> dict[str, Any]:
    result = outcome.result or {}
    row = _own_fields(outcome.item, ours) | {name: result[key] for key, name in names.items() if key in result}
    if outcome.by and BY in ours:
        row[BY] = outcome.by
    if error := _error(outcome):
        row[ERROR] = error
    return row


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _is_ascii(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_ascii, value)) and all(map(_is_ascii, value.values()))
    return all(map(_is_ascii, value)) if isinstance(value, list) else not isinstance(value, str) or value.isascii()


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else _json(value)
    return f"'{value}" if _FORMULA.match(value) and not _HARMLESS.fullmatch(value) else value


def uncelled(text: str) -> str:
    """Without the `'` that keeps it from running as a formula."""
    return text[1:] if text.startswith("'") and _cell(text[1:]) == text else text
