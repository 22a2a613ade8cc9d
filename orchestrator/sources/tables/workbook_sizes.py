"""Refuses a workbook with a row that is too large, before openpyxl would read that row into memory."""

import zipfile
from collections.abc import Container
from contextlib import suppress
from xml.parsers import expat

from orchestrator.sources.tables.rows_file import LARGEST_ROW, RowsFile


def refuse_large_rows(source: RowsFile) -> None:
    with zipfile.ZipFile(source.path) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        # Most text is not in the sheets but in one list of shared strings, to which cells point by number.
        large: set[str] = set()
        for part in parts:
            if part.filename.lower().endswith("sharedstrings.xml") and part.file_size > LARGEST_ROW:
                large = _Scan(source, ()).read(archive, part)
        for part in parts:
            if "worksheets/" in part.filename and (large or part.file_size > LARGEST_ROW):
                _Scan(source, large).read(archive, part)
    if large:
        raise source.error(None, f"it holds a text of over {LARGEST_ROW:,} characters that no cell uses. Save it anew.")


class _Scan:
    """Counts the characters of each row or shared string as they pass."""

    def __init__(self, source: RowsFile, large_strings: Container[str]) -> None:
        self._source = source
        self._large_strings = large_strings
        self._found: set[str] = set()
        self._line = self._strings = self._size = 0
        self._is_shared = False

    def read(self, archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> set[str]:
        """Raises at a row that is too large. Gives the numbers of the shared strings that are."""
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.CharacterDataHandler = self._start, self._text
        # Whether damage matters is for openpyxl to say: it may be in a sheet that is never read.
        with archive.open(part) as stream, suppress(expat.ExpatError):
            parser.ParseFile(stream)
        return self._found

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        if name == "row":
            written = attributes.get("r", "")
            self._line, self._size = int(written) if written.isdecimal() else self._line + 1, 0
        elif name == "si":
            self._strings, self._size = self._strings + 1, 0
        elif name == "c":
            self._is_shared = attributes.get("t") == "s"

    def _text(self, text: str) -> None:
        self._size += len(text)
        if self._size > LARGEST_ROW and self._strings:
            self._found.add(str(self._strings - 1))
        elif self._size > LARGEST_ROW or (self._is_shared and text in self._large_strings):
            raise self._source.too_large(self._line)
