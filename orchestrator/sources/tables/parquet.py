"""Reads a Parquet file a few rows at a time. Importing this imports pyarrow."""

import base64
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.core.wording import some
from orchestrator.sources.columns import unused_name
from orchestrator.sources.tables.arrow_values import ArrowCodec, codec_for
from orchestrator.sources.tables.rows_file import LARGEST_ROW, Row, RowsFile

ROWS_AT_ONCE, BYTES_AT_ONCE = 1024, 2**20
Types = dict[str, pa.DataType]


def parquet_rows(source: RowsFile) -> Iterator[Row]:
    """A row's number stands for its line."""
    with _opened(source) as file:
        names, number = _names(file.schema_arrow, source), 0
        codecs = [codec_for(field.type) for field in file.schema_arrow]
        counters = {name: iter(values) for name, values in _range_indexes(file).items() if name not in names}
        with_nan: dict[str, None] = {}
        _tell_of_periods(file.schema_arrow, source)
        for batch in file.iter_batches(_batch_size(file.metadata), use_threads=False):
            columns: list[list[Any]] = [list(islice(counter, len(batch))) for counter in counters.values()]
            for name, codec, array in zip(names, codecs, batch.columns, strict=True):
                columns.append(_values(name, codec, array, source))
                if name not in with_nan and _has_nan(array):
                    with_nan[name] = None
            is_large = batch.nbytes > LARGEST_ROW
            for values in zip(*columns, strict=True):
                number += 1
                if is_large and len(json.dumps(values, ensure_ascii=False)) > LARGEST_ROW:
                    raise source.error(number, f"this row is over the limit of {LARGEST_ROW:,} characters. Shorten it.")
                yield Row(number, dict(zip([*counters, *names], values, strict=True)))
        if names and number != file.metadata.num_rows:
            raise ValueError(f"it has {number:,} of its {file.metadata.num_rows:,} rows")
    if with_nan:
        source.notice(
            f"{source.name}: NaN is read as a missing value, and is null in the output: {some(list(with_nan))}."
        )


def column_types(source: RowsFile) -> Types:
    with _opened(source) as file:
        return dict(zip(_names(file.schema_arrow, source), file.schema_arrow.types, strict=True))


def types_to_text(types: Types) -> str:
    return base64.b64encode(pa.schema(types).serialize()).decode()


def types_from_text(text: str) -> Types:
    return {field.name: field.type for field in pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))}


@contextmanager
def _opened(source: RowsFile) -> Iterator[pq.ParquetFile]:
    with source.path.open("rb") as stream:
        try:
            # Without a buffer of its own size, each column of a row group is read whole.
            # As nanoseconds, Spark's timestamps would wrap around outside the years 1677 to 2262.
            yield pq.ParquetFile(
                stream,
                buffer_size=2**16,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",
                page_checksum_verification=True,
            )
        except (pa.ArrowException, OSError, ValueError) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise source.error(None, f"not a readable Parquet file ({cause}). Export or download it again.") from None


def _batch_size(metadata: pq.FileMetaData) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    row_bytes = max((group.total_byte_size // group.num_rows for group in groups if group.num_rows), default=0)
    return max(1, min(ROWS_AT_ONCE, BYTES_AT_ONCE // max(1, row_bytes)))


def _values(name: str, codec: ArrowCodec, array: pa.Array, source: RowsFile) -> list[Any]:
    try:
        return codec.values(array)
    except (OverflowError, ValueError) as error:
        fix = "Mend it, or export the file without that column."
        raise source.error(None, f"the column '{name}' has a value that cannot be read ({error}). {fix}") from None


def _has_nan(array: pa.Array) -> bool:
    """Looks inside lists and structs too."""
    if pa.types.is_floating(array.type):
        return any(math.isnan(number) for number in array.to_pylist() if number is not None)
    if isinstance(array, pa.ExtensionArray):
        return _has_nan(array.storage)
    if isinstance(array, pa.StructArray):
        return any(map(_has_nan, array.flatten()))
    return pa.types.is_nested(array.type) and _has_nan(array.values)


def _names(schema: pa.Schema, source: RowsFile) -> list[str]:
    names: list[str] = []
    for place, name in enumerate(schema.names, 1):
        if name in names:
            new = unused_name(name, {*schema.names, *names})
            source.notice(f"{source.name}: column {place} repeats the name '{name}', so it is called '{new}'.")
            name = new
        names.append(name)
    return names


def _tell_of_periods(schema: pa.Schema, source: RowsFile) -> None:
    for field in schema:
        if b"pandas.period" in (field.metadata or {}).values() or "pandas.period" in str(field.type):
            source.notice(
                f"{source.name}: '{field.name}' holds pandas periods, which are read as their count since 1970. "
                "To have dates, save the column with astype(str)."
            )


def _range_indexes(file: pq.ParquetFile) -> dict[str, range]:
    """pandas stores an index that counts evenly, such as ids from 1, as a note and not as a column."""
    indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    named = [each for each in indexes if isinstance(each, dict) and each.get("name") is not None]
    ranges = {str(each["name"]): range(each["start"], each["stop"], each["step"]) for each in named}
    # Another program may have filtered the rows and kept the note.
    return {name: values for name, values in ranges.items() if len(values) == file.metadata.num_rows}
