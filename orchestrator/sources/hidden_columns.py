"""Keeps the columns that `items.columns` leaves out from the models, and from the scripts that they write."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from orchestrator.core.markup import as_json
from orchestrator.recipe.schema import Recipe
from orchestrator.sources.columns import find_column
from orchestrator.sources.rows import shown_row
from orchestrator.sources.tables.reader import read_rows

HIDDEN = "[hidden]"


def files_with_hidden_columns(recipe: Recipe, root: Path) -> tuple[Path, ...]:
    """The rows file, and the output file, which repeats every column."""
    if recipe.items.rows is None or recipe.items.columns is None:
        return ()
    if recipe.output and recipe.items.kind == "row":
        return root / recipe.items.rows, root / recipe.output.path
    return (root / recipe.items.rows,)


def withheld_files(steps: Sequence[Recipe], own: Recipe, root: Path) -> tuple[Path, ...]:
    """The files with any step's hidden columns, except for a rows file that step `own` is shown in full anyway."""
    files = dict.fromkeys(file for recipe in (own, *steps) for file in files_with_hidden_columns(recipe, root))
    files |= dict.fromkeys(root / path for path in _later_outputs_with_hidden_columns(steps))
    if own.items.rows and own.items.columns is None:
        files.pop(root / own.items.rows, None)
    return tuple(files)


def _later_outputs_with_hidden_columns(steps: Sequence[Recipe]) -> Iterator[str]:
    """Hidden columns go along with the rows from step to step, until those are grouped."""
    outputs, hiding = {step.name: step.output.path for step in steps if step.output}, set[str | None]()
    for step in steps:
        items = step.items
        if items.from_step and items.columns:
            yield outputs[items.from_step]
        if items.kind == "row" and step.output and (items.columns or (items.from_step and items.from_step in hiding)):
            hiding.add(step.name)
            yield step.output.path


def context_without_hidden_columns(recipe: Recipe, root: Path, path: str) -> str | None:
    """What stands for such a file in `context`: the rows, with the shown columns only. None for any other file."""
    file, items = root / path, recipe.items
    hidden = [each for each in files_with_hidden_columns(recipe, root) if each.exists()]
    if items.rows is None or not (file.exists() and any(map(file.samefile, hidden))):
        return None
    # Listing the items gives the reader's notices.
    rows = read_rows(root / items.rows, items.rows, items, lambda _: None)
    return "".join(f"{as_json(shown_row(row.values, items.columns))}\n" for row in rows)


def without_hidden_values(failure: str, whole: Mapping[str, object] | None, shown: Mapping[str, object] | None) -> str:
    """Blanks the hidden values in a check's output. The check is given the whole row, and may have printed it."""
    if not (whole and shown):
        return failure
    columns = {find_column(name, whole) for name in shown}
    values = {form for column, value in whole.items() if column not in columns for form in _printed_forms(value)}
    values -= {"", *_printed_forms(shown)}
    if not values:
        return failure
    longest_first = "|".join(map(re.escape, sorted(values, key=len, reverse=True)))
    return re.sub(rf"(?<![A-Za-z0-9])(?:{longest_first})(?![A-Za-z0-9])", HIDDEN, failure)


def _printed_forms(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _printed_forms(each)
    elif isinstance(value, str):
        quoted = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value))
        yield from (text[1:-1].strip() for text in quoted)
        for line in value.splitlines():
            yield from (line.strip(), line.strip().replace('"', '""'))
    elif value is not None:
        yield from (str(value), json.dumps(value))
