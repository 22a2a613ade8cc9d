"""Reads rows from CSV, TSV, JSON, JSON Lines and xlsx."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.recipe.schema import Items, row_format
from orchestrator.sources.columns import find_column
from orchestrator.sources.delimited import delimited_rows
from orchestrator.sources.json_rows import json_rows
from orchestrator.sources.rows_file import Row, RowsFile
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
