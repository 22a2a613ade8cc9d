"""CSV as the output file."""

import codecs
import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from orchestrator.core.encodings import marked_encoding
from orchestrator.core.frozen import frozen
from orchestrator.recipe.schema import Items
from orchestrator.sinks.output.formats.base import Cells, Format, OutputTable, Table, Unreadable
from orchestrator.sinks.output.reformatting import has_more_digits
from orchestrator.sources.tables.reader import read_rows
from orchestrator.sources.tables.rows_file import LARGEST_ROW, Row

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@\uff0b\uff0d\uff1d\uff20]")
_HARMLESS = re.compile(r" *[-+]([.,]?\d[\d.,]*([eE][-+]?\d+)?%?)? *", re.ASCII)


@frozen
class Csv(Format):
    is_for_spreadsheets: bool = True
    """Otherwise it has neither the formula guard nor a byte-order mark, which programs would take for data."""
    has_text_cells = True

    def write(self, out: BinaryIO, table: OutputTable) -> None:
        if self.is_for_spreadsheets and not (table.is_ascii and all(map(str.isascii, table.header))):
            out.write(codecs.BOM_UTF8)  # Without it, Excel reads the file in the system's old encoding.
        writer = csv.writer(codecs.getwriter("utf-8")(out, "backslashreplace"))
        writer.writerow(map(self.cell, table.header))
        writer.writerows([self.cell(row.get(column)) for column in table.header] for row in table.rows())

    def rewrite(self, out: BinaryIO, header: list[str], rows: Callable[[], Iterable[Cells]], like: Path) -> None:
        if _has_mark(like):
            out.write(codecs.BOM_UTF8)
        writer = csv.DictWriter(codecs.getwriter("utf-8")(out), header)
        writer.writeheader()
        writer.writerows(rows())

    def write_merged(self, out: BinaryIO, table: Table, ours: Path, theirs: Path) -> None:
        stream = io.StringIO(newline="")
        writer = csv.DictWriter(stream, table.columns, delimiter=table.delimiter)
        writer.writeheader()
        writer.writerows(table.rows)
        text = stream.getvalue()
        needs_mark = self.is_for_spreadsheets and not text.isascii()
        out.write(text.encode("utf-8-sig" if needs_mark or _has_mark(theirs) else "utf-8"))

    def cell(self, value: Any) -> str:
        if not isinstance(value, str):
            return "" if value is None else json.dumps(value, ensure_ascii=False)
        is_formula = self.is_for_spreadsheets and _FORMULA.match(value) and not _HARMLESS.fullmatch(value)
        return f"'{value}" if is_formula else value

    def unguarded(self, cell: str) -> str:
        return cell[1:] if cell.startswith("'") and self.cell(cell[1:]) == cell else cell

    def header(self, written: Path) -> list[str]:
        with written.open(encoding="utf-8-sig", newline="") as stream:
            return next(csv.reader(stream), [])

    def rows(self, written: Path) -> Iterator[Cells]:
        csv.field_size_limit(max(LARGEST_ROW, csv.field_size_limit()))
        with written.open(encoding="utf-8-sig", newline="") as stream:
            yield from csv.DictReader(stream)

    def edited_rows(self, file: Path, name: str, written: Path) -> Iterator[Row]:
        with written.open("rb") as ours, file.open("rb") as theirs:
            headers = {each.readline(LARGEST_ROW).removeprefix(codecs.BOM_UTF8).strip() for each in (ours, theirs)}
        # Only a file with another header than the run's needs a guess.
        options = Items(columns=self.header(written) or None, delimiter="," if len(headers) == 1 else None)
        return read_rows(file, name, options, lambda _: None)

    def load(self, file: Path, inputs: Collection[str] | None = None) -> Table:
        data = file.read_bytes()
        return _parsed(data) if inputs is None else _parsed_as_saved(data, inputs)

    def is_retyped(self, written: str, found: str) -> bool:
        return has_more_digits(written, found)


def _has_mark(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(3) == codecs.BOM_UTF8


def _parsed_as_saved(data: bytes, inputs: Collection[str]) -> Table:
    """A spreadsheet takes the separator and the encoding from the user's language."""
    try:
        data.decode()
    except UnicodeDecodeError:
        try:
            data = data.decode(marked_encoding(data) or "cp1252").encode()
        except UnicodeError:
            raise Unreadable from None
    for delimiter in ",;\t":
        with suppress(Unreadable):
            if set(inputs) <= set((table := _parsed(data, delimiter)).columns):
                return table
    raise Unreadable


def _parsed(data: bytes, delimiter: str = ",") -> Table:
    try:
        text = io.StringIO(data.decode("utf-8-sig"), newline="")
        columns, *lines = csv.reader(text, delimiter=delimiter, strict=True)
    except (ValueError, csv.Error):
        raise Unreadable from None
    if len(set(columns)) < len(columns) or any(len(line) > len(columns) for line in lines):
        raise Unreadable
    rows = [{name: cell for name, cell in zip(columns, line, strict=False) if cell} for line in lines if line]
    return Table(rows, columns, delimiter)
