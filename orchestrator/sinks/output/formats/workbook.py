"""An xlsx workbook as the output file."""

import json
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any, BinaryIO, Self

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._writer import WorksheetWriter
from openpyxl.writer.excel import ExcelWriter

from orchestrator.core.encodings import escape_surrogates
from orchestrator.recipe.schema import Items
from orchestrator.sinks.output.formats.base import Cells, Format, OutputTable, Unwritable
from orchestrator.sinks.output.reformatting import is_reformatted
from orchestrator.sources.columns import unused_name
from orchestrator.sources.tables.rows_file import Row, RowsFile
from orchestrator.sources.tables.workbook import cell_text, has_formulas, sheet_names, stored_rows

SHEET = "results"
MOST_ROWS, MOST_COLUMNS, LONGEST_CELL = 2**20 - 1, 2**14, 2**15 - 1
LARGEST_INTEGER = 10**15 - 1
"""A spreadsheet keeps 15 digits, and would turn the rest into zeros."""
LONGEST_IN_TEXT_FORMAT = 255
"""Some versions of Excel show a longer cell in that format as ####."""
_NO_TIME = datetime(1980, 1, 1)
_NEEDS_ESCAPE = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}[_\0-\x1f\ufffe\uffff])")


class SheetCell(str):
    """A cell's text. It remembers the number or the date behind it, so that a merge can write that back."""

    stored: Any

    def __new__(cls, stored: Any) -> Self:
        cell = super().__new__(cls, "" if stored is None else cell_text(stored, ""))
        cell.stored = stored
        return cell


class Xlsx(Format):
    has_text_cells = has_limits = is_binary = True

    def write(self, out: BinaryIO, table: OutputTable) -> None:
        self.require_room(count := 0, {name: name for name in table.header})
        for count, row in enumerate(table.rows(), 1):
            self.require_room(count, row)
        book = Workbook(write_only=True)
        book.properties.created = book.properties.modified = _NO_TIME
        book.properties.creator = None
        sheet: Any = book.create_sheet(SHEET)
        sheet.freeze_panes = "A2"
        # A sheet that does not state its size is read to its end each time that it is opened.
        sheet.calculate_dimension = lambda: f"A1:{get_column_letter(len(table.header) or 1)}{count + 1}"
        with tempfile.TemporaryFile() as xml:
            sheet._writer = _SheetWriter(sheet, xml)
            with closing(sheet):
                sheet.append([_typed(sheet, name) for name in table.header])
                for row in table.rows():
                    sheet.append([_typed(sheet, row.get(name)) for name in table.header])
            ExcelWriter(book, _UndatedZip(out, "w", zipfile.ZIP_DEFLATED)).save()

    def require_room(self, number: int, row: Cells) -> None:
        if number > MOST_ROWS:
            raise Unwritable(f"a sheet has room for {MOST_ROWS:,} rows below its header, and there are more")
        if len(row) > MOST_COLUMNS:
            raise Unwritable(f"a sheet has room for {MOST_COLUMNS:,} columns, and there are {len(row):,}")
        for name, value in row.items():
            # Excel counts an emoji as two characters.
            text = _escaped(stored) if isinstance(stored := _stored(value), str) else ""
            if (size := len(text.encode("utf-16-le")) // 2) > LONGEST_CELL:
                raise Unwritable(
                    f"a cell has room for {LONGEST_CELL:,} characters, and '{name:.80}' in row {number:,} has {size:,}"
                )

    def cell(self, value: Any) -> str:
        return str(SheetCell(_stored(value)))

    def comparable(self, cell: Any) -> Any:
        return cell and cell.replace("\r\n", "\n").replace("\r", "\n")

    def header(self, written: Path) -> list[str]:
        return _names(_trimmed(next(stored_rows(_source(written, written.name)), [])))

    def rows(self, written: Path) -> Iterator[Cells]:
        return (row.values for row in self.edited_rows(written, written.name, written))

    def edited_rows(self, file: Path, name: str, written: Path) -> Iterator[Row]:
        """The stored values, since showing a column as a percentage is no edit."""
        rows = stored_rows(_source(file, name))
        names = _names(header := _trimmed(next(rows, [])))
        for line, values in enumerate(map(_trimmed, rows), 2):
            if len(values) > len(names):
                names = _names(header + [None] * (len(values) - len(header)))
            if values:
                yield Row(line, {name: SheetCell(value) for name, value in zip_longest(names, values)})

    def is_edit(self, written: Any, found: Any, *, holds_text: bool) -> bool:
        # Saving changes no text but its line ends. Yet a program such as pandas makes a number of the text 007.
        if holds_text and all(isinstance(getattr(cell, "stored", None), str) for cell in (written, found)):
            return bool(self.comparable(written) != self.comparable(found))
        return not is_reformatted(written, found)

    def extras(self, file: Path) -> str | None:
        source = _source(file, file.name)
        if len(sheet_names(source)) > 1:
            return "other sheets"
        with zipfile.ZipFile(file) as archive:
            if any(re.search("comment|chart|media/", part, re.IGNORECASE) for part in archive.namelist()):
                return "comments, charts or pictures"
        return "formulas" if has_formulas(source) else None


def _source(file: Path, name: str) -> RowsFile:
    unnamed = RowsFile(file, name, Items(), lambda _: None)
    return RowsFile(file, name, Items(sheet=SHEET), unnamed.notice) if SHEET in sheet_names(unnamed) else unnamed


def _trimmed(values: list[Any]) -> list[Any]:
    """A cell that is only formatted is stored too."""
    while values and values[-1] is None:
        values.pop()
    return values


def _names(header: list[Any]) -> list[str]:
    names: dict[str, None] = {}
    for place, value in enumerate(header, 1):
        names[unused_name(str(SheetCell(value)) or f"column_{place}", names)] = None
    return list(names)


def _stored(value: Any) -> Any:
    """A number, a boolean or text, or a date that the user has typed."""
    if isinstance(value, SheetCell) and not isinstance(value.stored, str):
        return value.stored
    if isinstance(value, list | dict) or (isinstance(value, int) and abs(value) > LARGEST_INTEGER):
        value = json.dumps(value, ensure_ascii=False)
    return (escape_surrogates(value) or None) if isinstance(value, str) else value


def _escaped(text: str) -> str:
    """XML has no place for control characters, and turns a carriage return into a line feed."""
    return _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def _typed(sheet: Any, value: Any) -> Any:
    """Left to itself, openpyxl takes `=1+1` for a formula and `#N/A` for an error, and rounds a float to 16 digits."""
    stored = _stored(value)
    if isinstance(stored, float):
        cell = WriteOnlyCell(sheet, repr(stored))
        cell.data_type = "n"
    elif isinstance(stored, str):
        cell = WriteOnlyCell(sheet, _escaped(stored))
        cell.data_type = "s"
        if len(stored) <= LONGEST_IN_TEXT_FORMAT:
            cell.number_format = "@"  # So that it stays text when the user edits it.
    else:
        return stored
    return cell


class _SheetWriter(WorksheetWriter):
    """Writes to a file with no name. openpyxl's own has one, and a kill would leave it behind with all the rows."""

    def __init__(self, sheet: Any, xml: IO[bytes]) -> None:
        super().__init__(sheet, xml)
        self.write_top()

    def cleanup(self) -> None:
        pass


class _UndatedZip(zipfile.ZipFile):
    """Its entries carry no time of writing, so that the same rows give the same bytes."""

    def open(self, name: Any, mode: Any = "r", pwd: bytes | None = None, *, force_zip64: bool = False) -> IO[bytes]:
        if isinstance(name, zipfile.ZipInfo):
            name.date_time = _NO_TIME.timetuple()[:6]
        return super().open(name, mode, pwd, force_zip64=force_zip64)

    def write(self, xml: Any, name: str) -> None:  # type: ignore[override]
        """openpyxl adds the sheet in this way, and hands over the open file of `_SheetWriter`."""
        entry = zipfile.ZipInfo(name)
        entry.compress_type, entry.file_size = self.compression, xml.seek(0, os.SEEK_END)
        xml.seek(0)
        with self.open(entry, "w") as stream:
            shutil.copyfileobj(xml, stream)
