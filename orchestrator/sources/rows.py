"""`items.rows`: each row of a file is an item. The files themselves are read in `tables/`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from orchestrator.core.errors import InputError, ItemError
from orchestrator.core.events import Notify
from orchestrator.core.input import Input
from orchestrator.core.item import Attempt, Item
from orchestrator.core.markup import clip
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.records import ErrorColumn
from orchestrator.recipe.paths import STREAM
from orchestrator.recipe.problems import choices
from orchestrator.recipe.schema import Items
from orchestrator.sources.columns import find_column
from orchestrator.sources.output_rows import ERROR
from orchestrator.sources.row_ids import RowIds
from orchestrator.sources.source import BaseSource, NoItems, SourceSettings
from orchestrator.sources.tables.reader import rows_in
from orchestrator.sources.tables.rows_file import Row, RowsFile
from orchestrator.sources.where import Where
from orchestrator.workspace.workspace import Workspace

LONGEST_ERROR = 200
STANDARD_INPUT = "standard input"


def _rows_file(items: Items, workspace: Workspace, settings: SourceSettings, notice: Notify) -> RowsFile:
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
    if source.format != "parquet":
        return None
    from orchestrator.sources.tables.parquet import column_types, types_to_text

    return types_to_text(column_types(source))


def shown_row(row: Mapping[str, Any], columns: Sequence[str] | None) -> dict[str, Any]:
    """What a model or script sees. Chosen columns are spelt as the recipe spells them."""
    if columns is None:
        return dict(row)
    return {name: row[column] for name in columns if (column := find_column(name, row)) is not None}


def shown_part(item: Item, items: Items) -> dict[str, Any]:
    """The columns of an item's row that a worker sees. Those that an earlier step hid need naming in `columns`."""
    row = item.row or {}
    if item.hidden and not items.columns:
        return {name: value for name, value in row.items() if name not in item.hidden}
    return shown_row(row, items.columns)


def without_empty_error(row: Mapping[str, Any]) -> dict[str, Any]:
    """Drops an empty `_error`, and an empty `_error_input`, which is what a later step calls that column.

    An output file has the column only while some row is unfinished. Its coming and going must not change the others.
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
        """Yields each row with its line number. A row that an earlier job did not finish gets a `problem`."""
        items = self.recipe.items
        kind = self.settings.error_column
        errors_are_data = kind == "data" or any(column == ERROR for _, column in items.named_columns)
        for row in rows_in(_rows_file(items, self.workspace, self.settings, self.notice)):
            error = None if errors_are_data else row.values.get(ERROR)
            yield row.line, Item(row=row.values, problem=_unfinished(error, kind) if error else None)

    def known_columns(self) -> list[str]:
        """The columns that count as existing even if no row has a value for them."""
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
