"""Reads a file of rows with the reader for its format: CSV, TSV, JSON, JSON Lines, xlsx or Parquet."""

import gzip
import zlib
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.recipe.schema import Items
from orchestrator.sources.tables.delimited import delimited_rows
from orchestrator.sources.tables.json_rows import json_rows
from orchestrator.sources.tables.rows_file import Row, RowsFile
from orchestrator.sources.tables.workbook import workbook_rows


def require_pyarrow(name: str) -> None:
    if find_spec("pyarrow") is None:
        raise InputError(f"{name}: Parquet needs pyarrow. In your clone of orchestrator, run: pip install '.[tables]'")


def _parquet_rows(source: RowsFile) -> Iterator[Row]:
    require_pyarrow(source.name)
    from orchestrator.sources.tables.parquet import parquet_rows

    return parquet_rows(source)


_READERS = {"workbook": workbook_rows, "parquet": _parquet_rows, "json": json_rows, "delimited": delimited_rows}


def read_rows(path: Path, name: str, options: Items, notice: Notify) -> Iterator[Row]:
    """`name` stands for the file in messages, and its ending gives the format."""
    return rows_in(RowsFile(path, name, options, notice))


def rows_in(source: RowsFile) -> Iterator[Row]:
    try:
        if source.path.is_dir():
            raise source.error(None, "this is a folder. Name one file, or join the folder's files into one.")
        if not source.path.is_file():
            raise source.error(None, "there is no such file. items.rows is relative to the workspace (see --root).")
        yield from _READERS[source.format](source)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise source.error(None, f"the gzip data is cut short or damaged ({error}). Copy it again.") from None
    except OSError as error:
        raise source.error(None, f"it cannot be read: {error.strerror}. Check its permissions.") from None
