"""The values of pandas, Polars, NumPy, Arrow and Pydantic as plain JSON data, without importing any of them."""

import dataclasses
import datetime
import math
from collections.abc import Mapping, Set
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

_AS_TEXT = ("Period", "Interval")


def plain_value(value: Any) -> Any:
    """A value that has no plain form, such as bytes, is returned as it is."""
    kind = type(value)
    if value is None or kind in (str, int, bool):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else _not_finite(value)
    if isinstance(value, Mapping):
        return _plain_mapping(value)
    if isinstance(value, list | tuple):
        return [plain_value(each) for each in value]
    if isinstance(value, Set):
        # A set's own order changes from one process to the next, and so would the item's fingerprint.
        return sorted(map(plain_value, value), key=repr)
    if isinstance(value, Enum):
        return plain_value(value.value)
    if hasattr(kind, "dtype") and hasattr(kind, "tolist"):
        return _plain_array(value)
    if hasattr(kind, "model_dump"):
        return plain_value(value.model_dump(mode="json"))
    if dataclasses.is_dataclass(kind):
        return {field.name: plain_value(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return _plain_scalar(value)


def _plain_scalar(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, Decimal) and value.is_nan()):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        # Python writes minus one hour as "-1 day, 23:00:00".
        return f"-{-value}" if value.days < 0 else str(value)
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, UUID) or type(value).__name__ in _AS_TEXT:
        return str(value)
    return value


def _not_finite(number: float) -> str | None:
    """NaN stands for a missing value. Infinity is a value, but JSON has no number for it."""
    return None if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _plain_mapping(mapping: Mapping[Any, Any]) -> dict[Any, Any]:
    plain = {_plain_key(key): plain_value(each) for key, each in mapping.items()}
    if len(plain) < len(mapping):
        raise ValueError("two of its keys are the same as text")
    return plain


def _plain_key(key: Any) -> Any:
    return key if key is None or isinstance(key, str | int | float) else str(plain_value(key))


def _plain_array(value: Any) -> Any:
    """An array, a Series or one of NumPy's scalars."""
    # A row of a pandas frame is a Series, whose index has the columns' names.
    if hasattr(type(value), "items") and value.index.inferred_type != "integer":
        return _plain_mapping(value)
    if value.ndim:
        return [plain_value(each) for each in value]
    if value.dtype.names:
        return {name: plain_value(value[name]) for name in value.dtype.names}
    if value.dtype.kind in ("m", "M"):
        # `tolist` would give counts of nanoseconds.
        return None if str(value) == "NaT" else str(value)
    # By way of text, a 32-bit 19.99 does not become 19.989999771118164.
    return plain_value(float(str(value)) if value.dtype.kind == "f" else value.tolist())
