"""The values of pandas, Polars, NumPy and Arrow as plain JSON data, without importing any of them."""

import datetime
import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID


def plain_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: plain_value(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain_value(each) for each in value]
    if type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta | Decimal | UUID):
        return str(value)
    if hasattr(value, "dtype") and hasattr(value, "tolist"):
        # NumPy would turn its times into counts of nanoseconds.
        return plain_value((value.astype(str) if getattr(value.dtype, "kind", "") in ("m", "M") else value).tolist())
    return value
