"""A step's results as rows, as its output file has them and as a later step reads them."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

from orchestrator.core.frozen import frozen
from orchestrator.core.item import Item
from orchestrator.ledger.ledger import StepLedger
from orchestrator.recipe.fields import row_fields
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.columns import unused_name

ERROR, BY, MISSING = "_error", "_by", "_missing"
NOT_FINISHED = {"pending": "pending: the run has not finished this item", "undone": "undone"}


@frozen
class OutputRow:
    item: Item
    result: dict[str, Any] | None
    error: str | None
    by: str | None = None
    """Who gave the result."""

    @property
    def why_unfinished(self) -> str | None:
        return self.error or ("not done yet" if self.result is None else None)


def output_rows(step: StepLedger) -> Iterator[OutputRow]:
    """Yields a row for each item, or with `output.each` for each element of a finished item's list."""
    each = step.recipe.output and step.recipe.output.each
    for status in step.items.statuses():
        row = OutputRow(status.item, status.result, status.error or NOT_FINISHED.get(status.state), status.worker)
        if each and row.result is not None:
            yield from (replace(row, result=fields) for fields in split_result(row.result, each))
        else:
            yield row


def split_result(result: dict[str, Any], each: str) -> Iterator[dict[str, Any]]:
    """Yields a row for each element of the list, with the element's fields and the result's other fields."""
    others = {name: value for name, value in result.items() if name != each}
    for element in result.get(each) or ():
        fields = element if isinstance(element, dict) else {each: element}
        # The recipe's rules keep declared fields apart, but a schema may allow others.
        taken = {*fields, *others}
        yield fields | {unused_name(name, taken) if name in fields else name: value for name, value in others.items()}


def our_columns(recipe: Recipe) -> tuple[str, ...]:
    """The columns that orchestrator itself adds to the output."""
    return (BY, ERROR) if recipe.output and recipe.output.provenance else (ERROR,)


def declared_fields(recipe: Recipe) -> list[str]:
    return list(row_fields(recipe.output)) if recipe.output else []


def own_fields(item: Item, ours: Collection[str]) -> dict[str, Any]:
    """The part of an output row that comes from the item: its path, text or columns, and its `for_each` values."""
    if item.row is None:
        return ({"item": item.text} if item.path is None else {"path": item.path}) | item.values
    if missing := item.missing + item.unplaced:
        return item.row | item.values | {MISSING: missing}
    if item.row.keys().isdisjoint(ours):
        return item.row | item.values
    earlier = input_columns(item.row, ours)
    return {earlier.get(key, key): value for key, value in item.row.items()} | item.values


def input_columns(own: Collection[str], ours: Collection[str]) -> dict[str, str]:
    """Gives new names to `_error` and `_by` in an input that is the output of an earlier job."""
    return {name: unused_name(f"{name}_input", own) for name in ours if name in own}


def scan_columns(recipe: Recipe, rows: Iterable[OutputRow]) -> tuple[list[str], dict[str, str]]:
    """The items' own columns, and the column of each field of the results. JSON rows need not share columns."""
    own: dict[str, None] = {}
    keys, ours = dict.fromkeys(declared_fields(recipe)), our_columns(recipe)
    for row in rows:
        own.update(dict.fromkeys(own_fields(row.item, ours)))
        keys.update(dict.fromkeys(row.result or {}))
    return list(own), result_columns(keys, own, ours)


def result_columns(keys: Collection[str], own: Collection[str], ours: Collection[str]) -> dict[str, str]:
    taken = {*own, *keys}
    return {key: unused_name(f"{key}_result", taken) if key in own or key in ours else key for key in keys}


def data_fields(row: OutputRow, names: dict[str, str], ours: Collection[str]) -> dict[str, Any]:
    """The item's own fields, and then the result's."""
    result = row.result or {}
    return own_fields(row.item, ours) | {name: result[key] for key, name in names.items() if key in result}


def all_fields(row: OutputRow, names: dict[str, str], ours: Collection[str]) -> dict[str, Any]:
    """After the data come `_by` if it is asked for, and `_error` if the item did not finish."""
    fields = data_fields(row, names, ours)
    if row.by and BY in ours:
        fields[BY] = row.by
    if error := row.why_unfinished:
        fields[ERROR] = error
    return fields


def output_row(recipe: Recipe, row: OutputRow) -> dict[str, Any]:
    """The fields of a single row, with its columns named as if there were no other rows."""
    return all_fields(row, scan_columns(recipe, [row])[1], our_columns(recipe))
