"""The rows and columns of a job's output. `formats` turns them into a file."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from orchestrator.core.item import Item
from orchestrator.ledger.ledger import StepLedger
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.formats.base import OutputTable
from orchestrator.sinks.formats.registry import format_of
from orchestrator.sources.columns import find_column, unused_name

ERROR, BY = "_error", "_by"
NOT_FINISHED = {"pending": "pending: the run has not finished this item", "undone": "undone"}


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
    items, spelt = recipe.items, format_of(recipe).cell
    wanted = [items.id] if items.id else items.columns
    key = [
        spelt(column) for name in ([*wanted, *items.for_each] if wanted else ()) if (column := find_column(name, own))
    ]
    named = {field: spelt(name) for field, name in results.items()}
    return Columns([*map(spelt, own)], key, named, _our_columns(recipe))


def own_cells(recipe: Recipe, item: Item) -> dict[str, Any]:
    """The item's own fields as the file has them."""
    spelt = format_of(recipe).cell
    return {spelt(name): spelt(value) for name, value in _own_fields(item, _our_columns(recipe)).items()}


def output_row(recipe: Recipe, outcome: OutputRow) -> dict[str, Any]:
    """The item's own fields, then the result's, then `_by` if it is asked for, then `_error` if it did not finish."""
    ours = _our_columns(recipe)
    keys = dict.fromkeys([*_declared(recipe), *(outcome.result or {})])
    return _joined(outcome, _result_columns(keys, _own_fields(outcome.item, ours), ours), ours)


def output_table(recipe: Recipe, outcomes: Callable[[], Iterable[OutputRow]]) -> tuple[OutputTable, Columns]:
    """Goes through the outcomes once for the header, since JSON rows need not share columns."""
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
    header = [*own, *names.values(), *(name for name in ours if name != ERROR or unfinished)]
    table = OutputTable(header, lambda: (_joined(outcome, names, ours) for outcome in outcomes()), is_ascii)
    return table, _as_columns(recipe, own, names)


def write_output(out: BinaryIO, recipe: Recipe, outcomes: Callable[[], Iterable[OutputRow]]) -> Columns:
    table, columns = output_table(recipe, outcomes)
    format_of(recipe).write(out, table)
    return columns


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


def _is_ascii(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_ascii, value)) and all(map(_is_ascii, value.values()))
    return all(map(_is_ascii, value)) if isinstance(value, list) else not isinstance(value, str) or value.isascii()
