"""Reads CSV and TSV, whatever separates the cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from orchestrator.core.frozen import frozen
from orchestrator.recipe.schema import delimiter_of
from orchestrator.sources.tables.grid import SAMPLE, Record, header_place, table_rows, without_gaps
from orchestrator.sources.tables.rows_file import LARGEST_ROW, Row, RowsFile

_SEPARATORS = ("\t", ",", ";", "|")
_NO_SEPARATOR = "\x1f"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


@frozen
class _Reading:
    """One way to read the file."""

    source: RowsFile
    encoding: str
    delimiter: str = ","
    skipped: int = 0
    """Lines at the top that are not part of the table."""
    quoted: bool = True
    spaced: bool = False
    """Whether a space follows each separator."""

    def lines(self) -> Iterator[str]:
        with self.source.open_text(self.encoding, newline="") as file:
            # A line that is cut short here is still over the limit in `parsed`, even without its byte-order mark.
            for number, line in enumerate(iter(lambda: file.readline(LARGEST_ROW + 2), "")):
                # Files joined end to end have a byte-order mark on each part, and DOS tools end a file with Ctrl-Z.
                if number >= self.skipped and line != "\x1a":
                    yield line.removeprefix("\ufeff")

    def parsed(self, lines: Iterator[str], strict: bool) -> Iterator[Record]:
        first = self.skipped + 1

        def trimmed() -> Iterator[str]:
            size = 0
            for number, line in enumerate(lines, first):
                size = len(line) if number == first else size + len(line)
                if size > LARGEST_ROW:
                    raise self.source.too_large(first)
                yield _trim_after_quote(line) if number == first and self.delimiter != "\t" else line

        quote = '"' if self.quoted else None
        reader = csv.reader(
            trimmed(), delimiter=self.delimiter, quotechar=quote, skipinitialspace=self.spaced, strict=strict
        )
        try:
            for cells in reader:
                yield Record(first, cells)
                first = self.skipped + reader.line_num + 1
        except csv.Error:
            raise _BadQuotes(first) from None

    def sample(self) -> list[Record]:
        return list(islice(without_gaps(self.parsed(islice(self.lines(), 50 * SAMPLE), strict=False)), SAMPLE))

    def records(self) -> Iterator[Record]:
        return without_gaps(self.parsed(self.lines(), strict=True))


class _BadQuotes(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def _trim_after_quote(line: str) -> str:
    """Drops the spaces after the quote that closes a one-line record, which a strict reader refuses."""
    text = line.rstrip("\r\n")
    trimmed = text.rstrip(" ")
    if len(trimmed) == len(text) or (len(trimmed) - len(trimmed.rstrip('"'))) % 2 == 0:
        return line
    return trimmed + line[len(text) :] if trimmed.count('"') % 2 == 0 and re.search(r'(^|[,;\t|])"', text) else line


def delimited_rows(source: RowsFile) -> Iterator[Row]:
    csv.field_size_limit(max(LARGEST_ROW, csv.field_size_limit()))
    try:
        yield from table_rows(_choose_reading(source).records, source)
    except _BadQuotes as error:
        raise source.error(
            error.line,
            "a cell that starts with a double quote does not end with one. Put quotes around the whole cell and "
            'double those inside it, as in """Hi"" she said". If the separator was misjudged, set items.delimiter.',
        ) from None


def _choose_reading(source: RowsFile) -> _Reading:
    reading = _Reading(source, source.encoding())
    declared = _SEP_LINE.fullmatch(next(reading.lines(), ""))
    reading = replace(reading, skipped=1 if declared else 0)
    delimiter = delimiter_of(source.options) or (declared[1] if declared else _find_delimiter(reading))
    reading = replace(reading, delimiter=delimiter)
    sample = reading.sample()
    if not sample:
        return reading
    header = sample[header_place(sample, source.options)].cells
    if delimiter == "\t":
        return replace(reading, quoted=_quotes_are_syntax(reading, len(header)))
    return replace(reading, spaced=len(header) > 1 and all(cell.startswith(" ") for cell in header[1:]))


def _find_delimiter(reading: _Reading) -> str:
    """The separator under which the largest share of the first rows is as wide as the header."""
    source = reading.source
    usual = "\t" if source.ending in (".tsv", ".tab") else ","
    scores = {}
    for delimiter in _SEPARATORS:
        sample = replace(reading, delimiter=delimiter).sample()
        table = sample[header_place(sample, source.options) :]
        if table and (width := len(table[0].cells)) > 1:
            fitting = sum(len(record.cells) == width for record in table) / len(sample)
            # Tabs hardly occur by chance, and quotes left in a name show a split inside a quoted cell.
            clean = not any('"' in cell for cell in table[0].cells)
            scores[delimiter] = (fitting, clean, delimiter == "\t", width)
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise source.error(None, f"either {best[0]!r} or {best[1]!r} could separate the cells. Set items.delimiter.")
    return best[0] if best else _single_column(replace(reading, delimiter=usual))


def _single_column(reading: _Reading) -> str:
    """Under a header of one cell, a comma is text, unless nearly every line has one and might be a table's."""
    sample = reading.sample()
    split = sum(len(record.cells) > 1 for record in sample)
    if split > 0.6 * (len(sample) - 1):
        return reading.delimiter
    others = (sum(sign in record.cells[0] for record in sample) for sign in _SEPARATORS)
    if split or max(others) > len(sample) / 2:
        reading.source.notice(f"{reading.source.name} is read as one column. If it has more, set items.delimiter.")
    return _NO_SEPARATOR if reading.delimiter == "," else reading.delimiter


def _quotes_are_syntax(reading: _Reading, width: int) -> bool:
    """Spreadsheets quote the cells of a TSV; most other programs write quotes as plain text.

    They count as syntax only if every one in the file is in its place, and none joins lines that are rows themselves.
    """
    raw: list[str] = []

    def noting() -> Iterator[str]:
        for line in reading.lines():
            raw.append(line)
            yield line

    try:
        for record in reading.parsed(noting(), strict=True):
            whole_rows = all(line.count("\t") == width - 1 for line in raw if line.strip())
            if whole_rows and any("\t" in cell or (width == 1 and len(raw) > 1) for cell in record.cells):
                reading.source.notice(
                    f"{reading.source.name}:{record.line}: quotes are read as text, because here they would merge "
                    "cells or rows. If they are meant to, save the file with commas."
                )
                return False
            if any('"' in cell and cell.replace('"', '""') not in "".join(raw) for cell in record.cells):
                return False
            raw.clear()
    except _BadQuotes:
        return False
    return True
