"""A job's results as a table with a header. `formats` turns it into a file."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import dropwhile
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.core.item import Item
from orchestrator.ledger.ledger import StepLedger
from orchestrator.recipe.fields import field_schemas, row_fields
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.output.formats.base import OutputTable, Unwritable
from orchestrator.sinks.output.formats.registry import format_of
from orchestrator.sources.columns import find_column
from orchestrator.sources.output_rows import (
    ERROR,
    OutputRow,
    all_fields,
    declared_fields,
    our_columns,
    output_rows,
    own_fields,
    scan_columns,
)


@frozen
class Columns:
    """The output's columns by their role, under the names that they have in the file."""

    inputs: list[str]
    key: list[str]
    """The inputs that a row is known by when its others have changed. Empty if the recipe names none."""
    results: dict[str, str]
    """The column of each field of the result."""
    ours: tuple[str, ...]
    """`_error`, and `_by` if it is asked for."""

    def among(self, header: Collection[str]) -> "Columns":
        inputs, key = ([name for name in names if name in header] for names in (self.inputs, self.key))
        results = {field: name for field, name in self.results.items() if name in header}
        return Columns(inputs, key if key == self.key else [], results, self.ours)


def columns_of(recipe: Recipe, rows: Iterable[OutputRow]) -> Columns:
    return _as_columns(recipe, *scan_columns(recipe, rows))


def _as_columns(recipe: Recipe, own: Collection[str], results: dict[str, str]) -> Columns:
    assert recipe.output is not None
    items, spelt = recipe.items, format_of(recipe).cell
    wanted = [items.id] if items.id else items.columns
    key = [
        spelt(column) for name in ([*wanted, *items.for_each] if wanted else ()) if (column := find_column(name, own))
    ]
    named = {field: spelt(name) for field, name in results.items()}
    return Columns([*map(spelt, own)], key, named, our_columns(recipe))


def own_cells(recipe: Recipe, item: Item) -> dict[str, Any]:
    """The item's own fields as the file has them."""
    spelt = format_of(recipe).cell
    return {spelt(name): spelt(value) for name, value in own_fields(item, our_columns(recipe)).items()}


def output_table(recipe: Recipe, rows: Callable[[], Iterable[OutputRow]]) -> tuple[OutputTable, Columns]:
    """Goes through the rows once for the header, since JSON rows need not share columns."""
    ours, unfinished, is_ascii = our_columns(recipe), False, True

    def noted(row: OutputRow) -> OutputRow:
        nonlocal unfinished, is_ascii
        unfinished = unfinished or row.why_unfinished is not None
        is_ascii = is_ascii and all(map(_is_ascii, (own_fields(row.item, ours), row.result, row.error)))
        return row

    own, names = scan_columns(recipe, map(noted, rows()))
    header = [*own, *names.values(), *(name for name in ours if name != ERROR or unfinished)]
    table = OutputTable(header, lambda: (all_fields(row, names, ours) for row in rows()), is_ascii)
    return table, _as_columns(recipe, own, names)


def step_table(step: StepLedger) -> tuple[OutputTable, Columns]:
    """The step's table, with the column types that its schema and its input give."""
    assert step.recipe.output
    table, columns = output_table(step.recipe, lambda: output_rows(step))
    schemas = {columns.results[field]: schema for field, schema in field_schemas(step.recipe.output).items()}
    chain = [step]
    while earlier := chain[0].source_step:
        chain.insert(0, earlier)
    since_grouping = dropwhile(lambda each: each.recipe.items.kind != "aggregate", chain)
    results = {name for each in since_grouping for name in declared_fields(each.recipe)}
    types = chain[0].step_state.input_types
    return replace(table, schemas=schemas, input_types=types, reused_names=results), columns


def with_room(items: Iterable[Item], recipe: Recipe) -> Iterator[Item]:
    """Passes the items on. Raises `InputError` before any is paid for if the output could not hold their own fields."""
    if not (recipe.output and (form := format_of(recipe)).has_limits):
        yield from items
        return
    ours, results = our_columns(recipe), dict.fromkeys(row_fields(recipe.output))
    for number, item in enumerate(items, 1):
        try:
            form.require_room(number, results | dict.fromkeys(ours) | own_fields(item, ours))
        except Unwritable as reason:
            fix = "Write .csv, .jsonl or .parquet instead."
            raise InputError(f"output.path: {recipe.output.path} cannot hold these items: {reason}. {fix}") from None
        yield item


def _is_ascii(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_ascii, value)) and all(map(_is_ascii, value.values()))
    return all(map(_is_ascii, value)) if isinstance(value, list) else not isinstance(value, str) or value.isascii()
