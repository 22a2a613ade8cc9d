"""Parquet as the output file. Importing this imports pyarrow."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.core.encodings import escape_surrogates
from orchestrator.recipe.schema import Items
from orchestrator.sinks.output.formats.base import Cells, Format, OutputTable, Table
from orchestrator.sinks.output.formats.column_types import SeenTypes, fitted
from orchestrator.sources.tables.arrow_values import codec_for
from orchestrator.sources.tables.parquet import Types, column_types, parquet_rows, types_from_text
from orchestrator.sources.tables.rows_file import RowsFile

ROWS_AT_ONCE, CHARACTERS_AT_ONCE = 1024, 2**22
GROUP_BYTES, GROUP_ROWS = 2**22, 2**16


class Parquet(Format):
    is_binary = True

    def write(self, out: BinaryIO, table: OutputTable) -> None:
        types = types_from_text(table.input_types) if table.input_types else {}
        _write(out, table, {name: kind for name, kind in types.items() if name not in table.reused_names})

    def rewrite(self, out: BinaryIO, header: list[str], rows: Callable[[], Iterable[Cells]], like: Path) -> None:
        _write(out, OutputTable(header, rows), _types_in(like))

    def write_merged(self, out: BinaryIO, table: Table, ours: Path, theirs: Path) -> None:
        _write(out, OutputTable(table.columns, lambda: table.rows), _types_in(theirs) | _types_in(ours))

    def cell(self, value: Any) -> Any:
        return escape_surrogates(value) if isinstance(value, str) else value

    def comparable(self, cell: Any) -> Any:
        """A column's type may have made 1 into 1.0 or into text, or have filled in an object's missing keys."""
        return _comparable(cell)

    def header(self, written: Path) -> list[str]:
        return list(_types_in(written))

    def rows(self, written: Path) -> Iterator[Cells]:
        return (row.values for row in parquet_rows(_source(written)))


def _types_in(file: Path) -> Types:
    return column_types(_source(file))


def _source(file: Path) -> RowsFile:
    return RowsFile(file, file.name, Items(), lambda _: None)


class _Column:
    """It keeps the type that it came with, unless one of its values would not be read back the same."""

    def __init__(self, name: str, schema: Any, known: pa.DataType | None) -> None:
        self.name, self._seen = name, SeenTypes()
        self._seen.expect(schema)
        if known is not None and pa.types.is_dictionary(known):
            # The order of the categories is not among the values, and a wrong one would be worse than none.
            known = pa.dictionary(known.index_type, known.value_type)
        self._known, self._codec = known, None if known is None else codec_for(known)

    def see(self, values: list[Any]) -> None:
        for value in values:
            self._seen.see(value)
        if self._codec:
            with suppress(pa.ArrowException, ArithmeticError, AttributeError, TypeError, ValueError):
                if self._codec.values(self.array(values)) == values:
                    return
            self._known = self._codec = None

    def arrow_type(self) -> pa.DataType:
        return self._known if self._codec else self._seen.arrow_type()

    def array(self, values: list[Any]) -> pa.Array:
        kind = self.arrow_type()
        if self._codec:
            return self._codec.array(values, kind)
        return pa.array([fitted(value, kind) for value in values], kind)


def _write(out: BinaryIO, table: OutputTable, known: Types) -> None:
    """Goes through the rows twice, since the last one may decide a column's type."""
    columns = [_Column(name, table.schemas.get(name), known.get(name)) for name in table.header]
    for rows in _chunks(table.rows()):
        for column in columns:
            column.see([row.get(column.name) for row in rows])
    schema = pa.schema([(escape_surrogates(column.name), column.arrow_type()) for column in columns])
    with pq.ParquetWriter(out, schema, write_page_checksum=True) as writer:
        group, size, count = [], 0, 0
        for rows in _chunks(table.rows()):
            arrays = [column.array([row.get(column.name) for row in rows]) for column in columns]
            group.append(pa.record_batch(arrays, schema=schema))
            size, count = size + group[-1].nbytes, count + len(rows)
            if size >= GROUP_BYTES or count >= GROUP_ROWS:
                writer.write_table(pa.Table.from_batches(group))
                group, size, count = [], 0, 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _chunks(rows: Iterable[Cells]) -> Iterator[list[Cells]]:
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += len(repr(row))
        if len(chunk) == ROWS_AT_ONCE or size >= CHARACTERS_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _comparable(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            if not isinstance(parsed := json.loads(value), str):
                return _comparable(parsed)
        return escape_surrogates(value)
    if isinstance(value, dict):
        return {name: _comparable(each) for name, each in value.items() if each is not None}
    if isinstance(value, list):
        return [*map(_comparable, value)]
    return int(value) if isinstance(value, float) and value.is_integer() else value
