"""Arrow's values as plain JSON data, and back. Importing this imports pyarrow."""

import base64
import math
import re
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa

from orchestrator.core.frozen import frozen
from orchestrator.core.plain_values import plain_value

_EPOCH, _SECOND, _BILLION = datetime(1970, 1, 1), timedelta(seconds=1), 10**9
_NANOSECONDS = {"s": _BILLION, "ms": 10**6, "us": 1000, "ns": 1}
_FRACTION = re.compile(r"\.(\d+)")
_BASE64 = "base64:"


def _same(value: Any) -> Any:
    return value


@frozen
class ArrowCodec:
    """Converts the values of one Arrow type."""

    storage: pa.DataType
    """The same layout with integers for times, since Python's own classes hold no nanoseconds."""
    to_plain: Callable[[Any], Any] = _same
    from_plain: Callable[[Any], Any] = _same

    def read(self, value: Any) -> Any:
        return None if value is None else self.to_plain(value)

    def write(self, value: Any) -> Any:
        return None if value is None else self.from_plain(value)

    def values(self, array: pa.Array) -> list[Any]:
        values: list[Any] = (array if array.type == self.storage else array.view(self.storage)).to_pylist()
        return values if self.to_plain is _same else [*map(self.read, values)]

    def array(self, values: Sequence[Any], kind: pa.DataType) -> pa.Array:
        array = pa.array(values if self.from_plain is _same else [*map(self.write, values)], self.storage)
        return array if kind == self.storage else array.view(kind)


def codec_for(kind: pa.DataType) -> ArrowCodec:
    types = pa.types
    if isinstance(kind, pa.UuidType):
        return ArrowCodec(kind.storage_type, lambda data: plain_value(UUID(bytes=data)), lambda text: UUID(text).bytes)
    if isinstance(kind, pa.BaseExtensionType):
        return codec_for(kind.storage_type)
    if types.is_dictionary(kind):
        inner = codec_for(kind.value_type)
        return ArrowCodec(pa.dictionary(kind.index_type, inner.storage, kind.ordered), inner.to_plain, inner.from_plain)
    if types.is_nested(kind):
        return _struct(kind) if types.is_struct(kind) else _map(kind) if types.is_map(kind) else _list(kind)
    if types.is_date(kind):
        return ArrowCodec(kind, plain_value, date.fromisoformat)
    if types.is_temporal(kind):
        return _time(kind)
    if types.is_decimal(kind):
        return ArrowCodec(kind, plain_value, Decimal)
    if types.is_floating(kind):
        return ArrowCodec(kind, _single_float if types.is_float32(kind) else plain_value, float)
    return ArrowCodec(kind, _from_bytes, _to_bytes) if "binary" in str(kind) else ArrowCodec(kind)


def _struct(kind: pa.StructType) -> ArrowCodec:
    inner = {field.name: codec_for(field.type) for field in kind}
    return ArrowCodec(
        pa.struct([field.with_type(inner[field.name].storage) for field in kind]),
        lambda record: {name: codec.read(record[name]) for name, codec in inner.items()},
        lambda record: {name: codec.write(record.get(name)) for name, codec in inner.items()},
    )


def _list(kind: pa.DataType) -> ArrowCodec:
    inner = codec_for(kind.value_type)
    field = kind.value_field.with_type(inner.storage)
    makers = {pa.LargeListType: pa.large_list, pa.ListViewType: pa.list_view, pa.LargeListViewType: pa.large_list_view}
    storage = makers[type(kind)](field) if type(kind) in makers else pa.list_(field, getattr(kind, "list_size", -1))
    return ArrowCodec(storage, lambda values: [*map(inner.read, values)], lambda values: [*map(inner.write, values)])


def _map(kind: pa.MapType) -> ArrowCodec:
    keys, items = codec_for(kind.key_type), codec_for(kind.item_type)

    def to_plain(entries: list[tuple[Any, Any]]) -> object:
        pairs = [[keys.read(key), items.read(item)] for key, item in entries]
        names = {key for key, _ in pairs if isinstance(key, str)}
        return dict(pairs) if len(names) == len(pairs) else pairs

    def from_plain(pairs: Any) -> object:
        pairs = pairs.items() if isinstance(pairs, dict) else pairs
        return [(keys.write(key), items.write(item)) for key, item in pairs]

    storage = pa.map_(kind.key_field.with_type(keys.storage), kind.item_field.with_type(items.storage))
    return ArrowCodec(storage, to_plain, from_plain)


def _time(kind: pa.DataType) -> ArrowCodec:
    """Timestamps, times of day and durations, in ISO 8601."""
    scale, storage = _NANOSECONDS[kind.unit], pa.int32() if kind.bit_width == 32 else pa.int64()
    if pa.types.is_duration(kind):
        return ArrowCodec(storage, lambda count: _duration(count * scale), lambda text: _length(text) // scale)
    if pa.types.is_time(kind):
        day = f"{_EPOCH.date()}T"
        return ArrowCodec(
            storage,
            lambda count: _moment(count * scale, None).removeprefix(day),
            lambda text: _since_epoch(day + text) // scale,
        )
    zone = pa.scalar(0, pa.timestamp("s", kind.tz)).as_py().tzinfo
    return ArrowCodec(storage, lambda count: _moment(count * scale, zone), lambda text: _since_epoch(text) // scale)


def _moment(nanoseconds: int, zone: Any) -> str:
    seconds, rest = divmod(nanoseconds, _BILLION)
    moment = _EPOCH + timedelta(seconds=seconds)
    if zone:
        moment = moment.replace(tzinfo=UTC)
        with suppress(OverflowError):  # The last day of 9999 often stands for "never".
            moment = moment.astimezone(zone)
    text = moment.isoformat()
    return text[:19] + _fraction(rest) + text[19:]


def _since_epoch(text: str) -> int:
    moment = datetime.fromisoformat(_FRACTION.sub("", text))
    seconds = (moment - _EPOCH.replace(tzinfo=UTC if moment.tzinfo else None)) // _SECOND
    fraction = _FRACTION.search(text)
    return seconds * _BILLION + (int(fraction[1].ljust(9, "0")) if fraction else 0)


def _duration(nanoseconds: int) -> str:
    seconds, rest = divmod(abs(nanoseconds), _BILLION)
    return f"{'-' if nanoseconds < 0 else ''}PT{seconds}{_fraction(rest)}S"


def _length(text: str) -> int:
    return int(Decimal(text.replace("PT", "").removesuffix("S")) * _BILLION)


def _fraction(nanoseconds: int) -> str:
    return f".{nanoseconds:09}".removesuffix("000") if nanoseconds else ""


def _single_float(number: float) -> Any:
    """Gives the number with the fewest digits that has the same 32 bits, so that 0.1 is not 0.10000000149."""
    if not math.isfinite(number):
        return plain_value(number)
    bits = struct.pack("f", number)
    shorter = (float(f"{number:.{digits}g}") for digits in range(6, 10))
    return next((each for each in shorter if struct.pack("f", each) == bits), number)


def _from_bytes(data: bytes) -> str:
    """Older writers store text as bytes, so what reads as text is shown as text."""
    with suppress(UnicodeDecodeError):
        if not re.search(rf"^{_BASE64}|[\0-\x08\x0e-\x1f]", text := data.decode()):
            return text
    return _BASE64 + base64.b64encode(data).decode()


def _to_bytes(text: str) -> bytes:
    return base64.b64decode(text.removeprefix(_BASE64)) if text.startswith(_BASE64) else text.encode()
