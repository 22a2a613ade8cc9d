"""Takes the rows out of a data frame, and puts result columns beside them. No library is needed until then."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Protocol

from orchestrator.core.errors import InputError
from orchestrator.core.plain_values import plain_value
from orchestrator.sources.columns import unused_name

VALUE = "value"
"""The column of items that are single values."""
FrameColumns = Mapping[str, list[Any]]


class Frame(Protocol):
    """A copy of the caller's frame, so that results stay beside their rows whatever is done to the original."""

    def rows(self) -> Iterable[object]: ...

    def names(self) -> list[str]:
        """Returns the names that are taken, which a new column cannot have."""

    def with_columns(self, added: FrameColumns, renamed: Mapping[str, str]) -> Any:
        """A new frame of the same library."""


def frame_of(items: Any) -> Frame | None:
    """None if this is neither a frame nor one column of a frame."""
    # A subclass, such as a GeoDataFrame, comes from another package.
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(items).__mro__}
    if kinds & {("pandas", "DataFrame"), ("pandas", "Series")}:
        return _Pandas(items.copy())
    if kinds & {("polars", "DataFrame"), ("polars", "Series")}:
        return _Polars(items.clone())
    if ("polars", "LazyFrame") in kinds:
        return _Polars(items.collect())
    if kinds & {("pyarrow", "Table"), ("pyarrow", "RecordBatch")}:
        return _Arrow(items)
    return None


class _Pandas:
    def __init__(self, data: Any) -> None:
        self._data = data
        self._frame = data if data.ndim == 2 else data.to_frame(VALUE if data.name is None else data.name)

    def rows(self) -> Iterable[object]:
        if self._data.ndim == 1:
            return _pandas_values(self._data)
        columns = [*self._index_columns(), *((_column_name(name), column) for name, column in self._frame.items())]
        names = _unique([name for name, _ in columns])
        values = (_pandas_values(column) for _, column in columns)
        return (dict(zip(names, row, strict=True)) for row in zip(*values, strict=True))

    def _index_columns(self) -> Iterator[tuple[str, Any]]:
        """An index is data, as after set_index or groupby, unless it is only numbers without a name."""
        index, taken = self._frame.index, {_column_name(name) for name in self._frame.columns}
        for level, name in enumerate(index.names):
            values = index.get_level_values(level)
            if name is None and values.inferred_type == "integer":
                continue
            name = "index" if name is None else _column_name(name)
            is_a_column = name in self._frame.columns and values.to_series(index=index).equals(self._frame[name])
            if not is_a_column:
                taken.add(name := unused_name(name, taken))
                yield name, values

    def names(self) -> list[str]:
        names = [*self._frame.columns.get_level_values(0), *self._frame.index.names]
        return [name for name in names if isinstance(name, str)]

    def with_columns(self, added: FrameColumns, renamed: Mapping[str, str]) -> Any:
        import pandas

        frame = self._frame.rename(columns=renamed) if renamed else self._frame.copy()
        for name, values in added.items():
            column = pandas.Series(values, index=frame.index, dtype=_pandas_type(values))
            lower_levels = [""] * (frame.columns.nlevels - 1)
            frame.insert(len(frame.columns), (name, *lower_levels) if lower_levels else name, column)
        return frame


def _pandas_values(column: Any) -> Iterable[object]:
    # The column itself would widen a 32-bit float, and add digits that were never there.
    values: Iterable[object] = column.to_numpy(na_value=math.nan) if column.dtype.kind == "f" else column
    return values


def _column_name(name: object) -> str:
    levels = name if isinstance(name, tuple) else (name,)
    return ".".join(filter(None, (str(plain_value(level)) for level in levels)))


def _pandas_type(values: list[Any]) -> str | None:
    """Left to itself, pandas makes floats of whole numbers as soon as one row has failed."""
    given = [value for value in values if value is not None]
    kinds = set(map(type, given))
    if kinds == {int}:
        return "Int64" if all(abs(value) < 2**63 for value in given) else "object"
    return "boolean" if kinds == {bool} else None


class _Polars:
    def __init__(self, data: Any) -> None:
        self._is_series = not hasattr(data, "columns")
        self._frame = data.to_frame(data.name or VALUE) if self._is_series else data

    def rows(self) -> Iterable[object]:
        import polars

        # By way of text, a 32-bit float gains no digits.
        frame = self._frame.with_columns(polars.col(polars.Float32).cast(polars.String).cast(polars.Float64))
        rows: Iterable[object] = frame.to_series().to_list() if self._is_series else frame.iter_rows(named=True)
        return rows

    def names(self) -> list[str]:
        return list(self._frame.columns)

    def with_columns(self, added: FrameColumns, renamed: Mapping[str, str]) -> Any:
        return self._frame.rename(dict(renamed)).hstack([self._column(name, each) for name, each in added.items()])

    def _column(self, name: str, values: list[Any]) -> Any:
        import polars

        with suppress(polars.exceptions.PolarsError, TypeError, ValueError, OverflowError):
            column = polars.from_dicts([{name: value} for value in values], infer_schema_length=None).to_series()
            if column.dtype != polars.Null and _holds(column.to_list(), values):
                return column
        return polars.Series(name, _as_text(values), polars.String)


class _Arrow:
    def __init__(self, table: Any) -> None:
        self._table = table

    def rows(self) -> Iterable[object]:
        names, values = _unique(self.names()), map(_arrow_values, self._table.columns)
        return (dict(zip(names, row, strict=True)) for row in zip(*values, strict=True))

    def names(self) -> list[str]:
        return list(self._table.column_names)

    def with_columns(self, added: FrameColumns, renamed: Mapping[str, str]) -> Any:
        table = self._table.rename_columns(dict(renamed))
        for name, values in added.items():
            table = table.append_column(name, self._column(values))
        return table

    def _column(self, values: list[Any]) -> Any:
        import pyarrow

        with suppress(pyarrow.ArrowException, OverflowError):
            column = pyarrow.array(values)
            if column.type != pyarrow.null() and _holds(column.to_pylist(), values):
                return column
        return pyarrow.array(_as_text(values), pyarrow.string())


def _arrow_values(column: Any) -> list[object]:
    # By way of text, a 32-bit float gains no digits.
    return list((column.cast("string").cast("float64") if column.type == "float32" else column).to_pylist())


def _unique(names: list[str]) -> list[str]:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise InputError(f"items has several columns called '{repeated[0]}'. Rename them, or drop all but one.")
    return names


def _holds(stored: Any, value: Any) -> bool:
    """Whether a typed column has kept a value as it was. A struct has null for the keys that only other rows have."""
    if isinstance(stored, dict) and isinstance(value, dict):
        return all(_holds(stored.get(key), value.get(key)) for key in stored.keys() | value.keys())
    if isinstance(stored, list) and isinstance(value, list):
        return len(stored) == len(value) and all(map(_holds, stored, value))
    return bool(stored == value) and isinstance(stored, bool) == isinstance(value, bool)


def _as_text(values: list[Any]) -> list[str | None]:
    """Writes each value as JSON. This is for a column whose values share no type, or are all missing."""
    return [None if value is None else json.dumps(plain_value(value), ensure_ascii=False) for value in values]
