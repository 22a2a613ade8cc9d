"""Rows as items, from CSV, TSV, JSON, JSON Lines and xlsx."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Item
from orchestrator.recipe.problems import choices
from orchestrator.recipe.schema import Items, row_format
from orchestrator.sources.columns import find_column
from orchestrator.sources.delimited import delimited_rows
from orchestrator.sources.json_rows import json_rows
from orchestrator.sources.rows_file import Row, RowsFile
from orchestrator.sources.source import BaseSource, NoItems
from orchestrator.sources.workbook import workbook_rows

_READERS = {"workbook": workbook_rows, "json": json_rows, "delimited": delimited_rows}


def read_rows(path: Path, name: str, options: Items, notice: Callable[[str], None]) -> Iterator[Row]:
    """`name` stands for the file in messages, and its ending gives the format."""
    source = RowsFile(path, name, options, notice)
    try:
        if not path.is_file():
            raise source.error(None, "there is no such file. items.rows is relative to the workspace (see --root).")
        yield from _READERS[row_format(name)](source)
    except OSError as error:
        raise source.error(None, f"it cannot be read: {error.strerror}. Check its permissions.") from None


def shown_row(row: Mapping[str, Any], columns: Sequence[str] | None) -> dict[str, Any]:
    """What a model or script sees. Chosen columns are spelt as the recipe spells them."""
    if columns is None:
        return dict(row)
    return {name: row[column] for name in columns if (column := find_column(name, row)) is not None}


class RowSource(BaseSource):
    def items(self) -> Iterator[Item]:
        items, tree, name = self.recipe.items, self.workspace.tree, self.recipe.items.rows
        assert name is not None
        if tree.resolve(name) is None:
            raise InputError(
                f"items.rows: {name} is a link that leaves the workspace. Copy the file in, or see --root."
            )
        id_lines: dict[str, int] = {}
        # JSON rows need not all have the same keys, so a column is missing only if no row has it.
        unseen = list(items.columns or [])
        first: Row | None = None
        for row in read_rows(tree.root / name, name, items, self.notice):
            first = first or row
            unseen = [column for column in unseen if find_column(column, row.values) is None]
            if clash := next((key for key in items.for_each if key in row.values), None):
                raise InputError(f"items.for_each: '{clash}' is also a column of {name}. Choose another name.")
            yield Item(id=_row_id(row, items.id, name, id_lines) if items.id else "", row=row.values)
        if first is None:
            raise NoItems(f"No items: {name} has no rows of data.", is_clean=True)
        if unseen:
            raise InputError(f"items.columns: {name} has no column '{unseen[0]}'. {choices(unseen[0], first.values)}")

    def load(self, attempt: Attempt) -> Input:
        row = shown_row(attempt.item.row or {}, self.recipe.items.columns)
        return Input(self.with_valid_draft(attempt), row=row, basis=self.read_target(attempt.item))


def _row_id(row: Row, wanted: str, name: str, lines: dict[str, int]) -> str:
    column = find_column(wanted, row.values)
    if column is None:
        raise InputError(f"{name}:{row.line}: no column '{wanted}' for items.id. {choices(wanted, row.values)}")
    value = row.values[column]
    text = "" if value is None or isinstance(value, list | dict) else str(value).strip()
    fix = "or remove items.id to have the rows numbered"
    if not text:
        raise InputError(f"{name}:{row.line}: the id column '{column}' is empty or not one value. Fill it in, {fix}.")
    if text in lines:
        raise InputError(f"{name}:{row.line}: the id '{text}' is also on line {lines[text]}. Make it unique, {fix}.")
    lines[text] = row.line
    return text
