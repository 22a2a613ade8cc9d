"""A frozen dataclass for the records that a run makes for every item."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """Only the type checker refuses a change to it. With `frozen=True`, making one takes several times as long."""
    return dataclass(unsafe_hash=True)(cls)
