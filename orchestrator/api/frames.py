"""The rows of a data frame as plain data. Frames are known by their methods, so no library is imported."""

from collections import Counter
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.core.plain_values import plain_value


def frame_rows(items: Any) -> list[object] | None:
    """None if this is neither a frame nor one column of a frame. Iterating a frame would give its columns."""
    kind = type(items)  # On a pandas frame itself, any column is an attribute.
    if hasattr(kind, "to_dicts"):  # Polars
        rows = items.to_dicts()
    elif hasattr(kind, "to_pylist"):  # Arrow
        _require_unique(getattr(items, "column_names", ()))
        rows = items.to_pylist()
    elif hasattr(kind, "to_list"):  # a Series
        rows = items.to_list()
    elif hasattr(kind, "to_dict") and hasattr(items, "columns"):  # pandas
        rows = _pandas_rows(items)
    else:
        return None
    return [plain_value(row) for row in rows]


def _pandas_rows(frame: Any) -> Any:
    # An index with a name is data, as after set_index or groupby.
    index = getattr(getattr(frame, "index", None), "names", ())
    if named := [name for name in index if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    _require_unique(frame.columns)
    return frame.to_dict(orient="records")


def _require_unique(columns: Any) -> None:
    if repeated := [name for name, times in Counter(map(str, columns)).items() if times > 1]:
        raise InputError(f"items has several columns called '{repeated[0]}'. Rename them, or drop all but one.")
