"""What is asked of each format of the output file: to write it, and to read it back with the user's edits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import field
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.recipe.schema import Items
from orchestrator.sinks.output.reformatting import is_reformatted
from orchestrator.sources.tables.reader import read_rows
from orchestrator.sources.tables.rows_file import Row

Cells = dict[str, Any]


class Unreadable(Exception):
    """The user's copy is no longer a table with the run's columns."""


class Unwritable(Exception):
    """The format cannot hold the table as it is. The message says what does not fit."""


@frozen
class OutputTable:
    header: list[str]
    rows: Callable[[], Iterable[Cells]]
    """Yields the rows from the start each time it is called. A row need not have every column."""
    is_ascii: bool = False
    schemas: Mapping[str, Any] = field(default_factory=dict)
    """The JSON Schema of each column that has one."""
    input_types: str | None = None
    """The column types of the Parquet file that the rows came from."""
    reused_names: Collection[str] = ()
    """Grouping drops that file's columns, so a later result may have the name of one, but not its type."""


@frozen
class Table:
    """A whole file in memory, for a merge. An empty cell counts as absent, so that a column can come and go."""

    rows: list[Cells]
    columns: list[str]
    """Empty for JSON Lines."""
    delimiter: str = ","


class Format(ABC):
    has_header = True
    has_text_cells = False
    """Whether every cell is read back as text, so that the schema has to say what it means."""
    has_limits = False
    """Whether `require_room` may refuse a row."""
    is_binary = False
    """Such a file is compressed, cannot be merged by its lines, and may hold formatting that is lost in a rewrite."""

    @abstractmethod
    def write(self, out: BinaryIO, table: OutputTable) -> None:
        """The same table gives the same bytes. Raises `Unwritable` sooner than cut or change a value."""

    def rewrite(self, out: BinaryIO, header: list[str], rows: Callable[[], Iterable[Cells]], like: Path) -> None:
        """Writes rows that were read back, in the manner of the file `like`."""
        self.write(out, OutputTable(header, rows))

    def write_merged(self, out: BinaryIO, table: Table, ours: Path, theirs: Path) -> None:
        self.rewrite(out, table.columns, lambda: table.rows, ours)

    def cell(self, value: Any) -> Any:
        """A value or a column's name, as it is read back."""
        return value

    def comparable(self, cell: Any) -> Any:
        """A form of the cell that depends neither on its column's type nor on how the file was saved."""
        return cell

    def require_room(self, number: int, row: Cells) -> None:  # noqa: B027
        """Raises `Unwritable` if the format has no room for this row, as the table's row of that number."""

    def unguarded(self, cell: str) -> str:
        """Removes what the method `cell` has added to keep a spreadsheet from running the text."""
        return str(cell)

    @abstractmethod
    def header(self, written: Path) -> list[str]:
        """Reads the column names of a file that the run wrote."""

    @abstractmethod
    def rows(self, written: Path) -> Iterator[Cells]:
        """Reads the rows of a file that the run wrote."""

    def edited_rows(self, file: Path, name: str, written: Path) -> Iterator[Row]:
        """Reads the user's copy of `written`, however that was saved. Raises `InputError` if it is no table."""
        return read_rows(file, name, Items(), lambda _: None)

    def load(self, file: Path, inputs: Collection[str] | None = None) -> Table:
        """`inputs` are the columns by which the user's copy is recognised. Raises `Unreadable`."""
        empty = "" if self.has_text_cells else None
        try:
            rows = [{name: cell for name, cell in row.items() if cell != empty} for row in self.rows(file)]
            # The user may have filled cells under no name.
            table = Table(rows, list(dict.fromkeys(chain(self.header(file), *rows))))
        except InputError:
            raise Unreadable from None
        if not set(inputs or ()) <= set(table.columns):
            raise Unreadable
        return table

    def is_edit(self, written: Any, found: Any, *, holds_text: bool) -> bool:
        """Whether a person, and no saving program, has changed the cell. In a field of text, 3.1 and 3.10 differ."""
        is_retyped = holds_text and isinstance(written, str) and isinstance(found, str) and written != found
        return (is_retyped and self.is_retyped(written, found)) or not is_reformatted(written, found)

    def is_retyped(self, written: str, found: str) -> bool:
        """For two spellings of a text: whether no program would have saved the one as the other."""
        return True

    def extras(self, file: Path) -> str | None:
        """Names the work that the user's copy holds besides its cells, and that a rewrite would lose."""
        return None
