"""Rows as items, from CSV, TSV, JSON, JSON Lines and xlsx."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Item
from orchestrator.core.markup import clip
from orchestrator.recipe.problems import choices
from orchestrator.recipe.schema import Items, row_format
from orchestrator.sources.columns import find_column
from orchestrator.sources.delimited import delimited_rows
from orchestrator.sources.json_rows import json_rows
from orchestrator.sources.output_rows import ERROR
from orchestrator.sources.rows_file import Row, RowsFile
from orchestrator.sources.source import BaseSource, NoItems
from orchestrator.sources.where import Where
from orchestrator.sources.workbook import workbook_rows

LONGEST_ERROR = 200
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


def shown_part(item: Item, items: Items) -> dict[str, Any]:
    """Of an item that is one row. What an earlier step hid stays hidden, unless `columns` names it."""
    row = item.row or {}
    return shown_row(
        row, [name for name in row if name not in item.hidden] if item.hidden and not items.columns else items.columns
    )


class RowSource(BaseSource):
    @property
    def name(self) -> str:
        """What messages call the place that the rows come from."""
        return self.recipe.items.rows or ""

    def items(self) -> Iterator[Item]:
        unfinished = 0
        for item in self.selected():
            unfinished += bool(item.problem)
            yield item
        if unfinished:
            self.notice(f"Rows of {self.name} that have an {ERROR} are no data, and fail at no cost: {unfinished:,}.")

    def read(self) -> Iterator[tuple[int, Item]]:
        """Each row after its line. One that did not finish in the job that wrote it has a `problem`."""
        items, tree, name = self.recipe.items, self.workspace.tree, self.name
        if tree.resolve(name) is None:
            raise InputError(
                f"items.rows: {name} is a link that leaves the workspace. Copy the file in, or see --root."
            )
        errors_are_data = any(column == ERROR for _, column in items.named_columns)
        for row in read_rows(tree.root / name, name, items, self.notice):
            error = None if errors_are_data else row.values.get(ERROR)
            yield row.line, Item(row=row.values, problem=_unfinished(error) if error else None)

    def known_columns(self) -> list[str]:
        """Those that are there even if no row has a value for them."""
        return []

    def selected(self) -> Iterator[Item]:
        """The rows that `where` keeps, with their ids. Raises `InputError` if a column that is named is not there."""
        items, where, id_lines = self.recipe.items, Where(self.recipe.items.where), dict[str, int]()
        # JSON rows need not all have the same keys, so a column is missing only if no row has it.
        known = self.known_columns() if items.named_columns else []
        unseen = [(key, column) for key, column in items.named_columns if find_column(column, known) is None]
        for line, item in self.read():
            row = item.row or {}
            if not item.problem:
                known = known or list(row)
            unseen = [(key, column) for key, column in unseen if find_column(column, row) is None]
            if clash := next((key for key in items.for_each if key in row), None):
                raise InputError(f"items.for_each: '{clash}' is also a column of {self.name}. Choose another name.")
            if where.keeps(item):
                has_id = items.id and not (item.problem and items.from_step)
                yield replace(item, id=_row_id(Row(line, row), items.id or "", self.name, id_lines)) if has_id else item
        if not where.kept + where.left_out:
            raise NoItems(f"No items: {self.name} has no rows of data.", is_clean=True)
        for key, column in unseen if known else ():
            raise InputError(f"items.{key}: {self.name} has no column '{column}'. {choices(column, known)}")
        where.tell(self.notice)
        if not where.kept:
            raise NoItems(f"No items: no row of {self.name} matches items.where.", is_clean=True)

    def load(self, attempt: Attempt) -> Input:
        item = attempt.item
        if item.problem:
            raise ItemError(item.problem)
        row = shown_part(item, self.recipe.items)
        return Input(self.with_valid_draft(attempt), row=row, basis=self.read_target(item))


def _unfinished(error: object) -> str:
    return (
        f"it did not finish in the job that wrote it ({ERROR}: {clip(str(error), LONGEST_ERROR)}). Finish that job and "
        f"use `resume --refresh`, or name {ERROR} in items.columns if it is data"
    )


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
