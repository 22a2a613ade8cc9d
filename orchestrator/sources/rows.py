"""Rows as items, from CSV, TSV, JSON, JSON Lines, xlsx and Parquet."""

import gzip
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Item
from orchestrator.core.markup import clip
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.records import ErrorColumn
from orchestrator.recipe.paths import STREAM
from orchestrator.recipe.problems import choices
from orchestrator.recipe.schema import Items, row_format
from orchestrator.sources.columns import find_column
from orchestrator.sources.delimited import delimited_rows
from orchestrator.sources.json_rows import json_rows
from orchestrator.sources.output_rows import ERROR
from orchestrator.sources.row_ids import RowIds
from orchestrator.sources.rows_file import Row, RowsFile
from orchestrator.sources.source import BaseSource, NoItems, SourceSettings
from orchestrator.sources.where import Where
from orchestrator.sources.workbook import workbook_rows
from orchestrator.workspace.workspace import Workspace

LONGEST_ERROR = 200
STANDARD_INPUT = "standard input"


def require_pyarrow(name: str) -> None:
    if find_spec("pyarrow") is None:
        raise InputError(f"{name}: Parquet needs pyarrow. Install this package with its extra: pip install '.[tables]'")


def _parquet_rows(source: RowsFile) -> Iterator[Row]:
    require_pyarrow(source.name)
    from orchestrator.sources.parquet import parquet_rows

    return parquet_rows(source)


_READERS = {"workbook": workbook_rows, "parquet": _parquet_rows, "json": json_rows, "delimited": delimited_rows}


def read_rows(path: Path, name: str, options: Items, notice: Callable[[str], None]) -> Iterator[Row]:
    """`name` stands for the file in messages, and its ending gives the format."""
    return _rows_in(RowsFile(path, name, options, notice))


def _rows_in(source: RowsFile) -> Iterator[Row]:
    try:
        if source.path.is_dir():
            raise source.error(None, "this is a folder. Name one file, or join the folder's files into one.")
        if not source.path.is_file():
            raise source.error(None, "there is no such file. items.rows is relative to the workspace (see --root).")
        yield from _READERS[_format(source)](source)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise source.error(None, f"the gzip data is cut short or damaged ({error}). Copy it again.") from None
    except OSError as error:
        raise source.error(None, f"it cannot be read: {error.strerror}. Check its permissions.") from None


def _format(source: RowsFile) -> str:
    return row_format(f"rows{source.ending}")


def _rows_file(items: Items, workspace: Workspace, settings: SourceSettings, notice: Callable[[str], None]) -> RowsFile:
    assert items.rows
    if items.rows == STREAM:
        if settings.piped_rows is None or not settings.piped_rows.exists():
            fix = "Start a new run with the rows piped in, or save them in a file and name that."
            raise InputError(f"items.rows is '-', but only `run` and `plan` read standard input. {fix}")
        return RowsFile(settings.piped_rows, STANDARD_INPUT, items, notice, is_piped=True)
    if workspace.tree.resolve(items.rows) is None:
        fix = "Copy the file in, or see --root."
        raise InputError(f"items.rows: {items.rows} is a link that leaves the workspace. {fix}")
    return RowsFile(workspace.tree.root / items.rows, items.rows, items, notice)


def input_types(step: StepLedger, workspace: Workspace) -> str | None:
    """The types of a Parquet file's columns, for a Parquet output to keep. Call it once the rows have been read."""
    if not step.recipe.items.rows:
        return None
    source = _rows_file(step.recipe.items, workspace, SourceSettings.of(step.run, step.setup), lambda _: None)
    if _format(source) != "parquet":
        return None
    from orchestrator.sources.parquet import column_types, types_to_text

    return types_to_text(column_types(source))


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


def without_empty_error(row: Mapping[str, Any]) -> dict[str, Any]:
    """An output file has `_error` only while some row is unfinished, which makes the others no different.

    A step that reads such a file hands the column on as `_error_input`.
    """
    return {name: value for name, value in row.items() if value or not name.startswith(ERROR)}


class RowSource(BaseSource):
    @property
    def name(self) -> str:
        """What messages call the place that the rows come from."""
        return STANDARD_INPUT if self.recipe.items.rows == STREAM else self.recipe.items.rows or ""

    def items(self) -> Iterator[Item]:
        unfinished = 0
        for item in self.selected():
            unfinished += bool(item.problem)
            yield item
        if unfinished:
            self.notice(f"Rows of {self.name} that have an {ERROR} are no data, and fail at no cost: {unfinished:,}.")

    def read(self) -> Iterator[tuple[int, Item]]:
        """Each row after its line. One that did not finish in the job that wrote it has a `problem`."""
        items = self.recipe.items
        kind = self.settings.error_column
        errors_are_data = kind == "data" or any(column == ERROR for _, column in items.named_columns)
        for row in _rows_in(_rows_file(items, self.workspace, self.settings, self.notice)):
            error = None if errors_are_data else row.values.get(ERROR)
            yield row.line, Item(row=row.values, problem=_unfinished(error, kind) if error else None)

    def known_columns(self) -> list[str]:
        """Those that are there even if no row has a value for them."""
        return []

    def selected(self) -> Iterator[Item]:
        """The rows that `where` keeps, with their ids. Raises `InputError` if a column that is named is not there."""
        items = self.recipe.items
        with closing(RowIds(items.id or "", self.name)) as ids:
            for line, item in self._kept():
                has_id = items.id and not (item.problem and items.from_step)
                yield replace(item, id=ids.take(Row(line, item.row or {}))) if has_id else item

    def _kept(self) -> Iterator[tuple[int, Item]]:
        items, where = self.recipe.items, Where(self.recipe.items.where)
        # JSON rows need not all have the same keys, so a column is missing only if no row has it.
        known = self.known_columns() if items.named_columns else []
        unseen = [(key, column) for key, column in items.named_columns if find_column(column, known) is None]
        has_data = False
        for line, item in self.read():
            row = item.row or {}
            if not item.problem:
                known, has_data = known or list(row), True
            unseen = [(key, column) for key, column in unseen if find_column(column, row) is None]
            if clash := next((key for key in items.for_each if key in row), None):
                raise InputError(f"items.for_each: '{clash}' is also a column of {self.name}. Choose another name.")
            if where.keeps(item):
                yield line, item
        if not where.kept + where.left_out:
            raise NoItems(f"No items: {self.name} has no rows of data.", is_clean=True)
        # Rows that did not finish lack the columns of the results.
        if unseen and has_data:
            key, column = unseen[0]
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


def _unfinished(error: object, kind: ErrorColumn) -> str:
    fix = (
        "map its frame again, or if that column is data, rename it"
        if kind == "of a frame"
        else "use `resume --refresh`, or if that column is data, rename it or name it in items.columns"
    )
    said = clip(str(error), LONGEST_ERROR)
    return f"it did not finish in the job that wrote it ({ERROR}: {said}). Finish that job and {fix}"
