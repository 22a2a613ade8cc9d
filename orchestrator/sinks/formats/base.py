"""What is asked of each format of the output file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, BinaryIO

Cells = dict[str, Any]


@dataclass(frozen=True, slots=True)
class OutputTable:
    header: list[str]
    rows: Callable[[], Iterable[Cells]]
    """From the start each time it is called. A row need not have every column."""
    is_ascii: bool = False


class Format(ABC):
    @abstractmethod
    def write(self, out: BinaryIO, table: OutputTable) -> None:
        """The same table gives the same bytes."""

    def cell(self, value: Any) -> Any:
        """A value or a column's name, as it is read back from the file."""
        return value
