"""A file of rows, as each format's reader gets it."""

import codecs
import gzip
import io
import re
from pathlib import Path
from typing import IO, Any, TextIO, cast

from orchestrator.core.encodings import SET_ENCODING, Encoding, find_encoding, marked_encoding
from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.recipe.paths import rows_suffix, suffix
from orchestrator.recipe.schema import Items, row_format

LARGEST_ROW = 2**24
"""In characters. Readers stop here, so that one row cannot fill the memory."""
_SAVE_AS_UTF8 = "Save it as UTF-8, or name its encoding with items.encoding"
_CHUNK = 2**20
_PARQUET = re.compile(rb"PAR1[\0-\x08\x0e-\x1f]")
# JSON below a comment or a code fence should get the JSON reader's error, and not pass for a column of text.
# The group is atomic and not possessive, since Python before 3.11.5 gets the latter wrong here.
_JSON = re.compile(r"[\s\ufeff]*+(?>(?:(?://|/\*|#|```).*\s++)*)[\[{]")
_GZIP, _ZIP, _OLD_OFFICE = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@frozen
class Row:
    line: int
    values: dict[str, Any]


@frozen
class RowsFile:
    path: Path
    name: str
    """The path as the recipe writes it, for messages."""
    options: Items
    notice: Notify
    is_piped: bool = False
    """Piped rows have no file name, so their first bytes have to tell the format."""

    @property
    def ending(self) -> str:
        return self._ending_by_content() if self.is_piped else rows_suffix(self.name)

    @property
    def format(self) -> str:
        return row_format(f"rows{self.ending}")

    def _ending_by_content(self) -> str:
        with self.open_bytes() as file:
            start = file.read(4096)
        if _PARQUET.match(start) or start.startswith(_ZIP):
            ending = ".xlsx" if start.startswith(_ZIP) else ".parquet"
            if self._is_gzipped():
                raise self.error(None, f"a {ending} file cannot be read while it is gzipped. Unpack it with zcat.")
            return ending
        text = start.decode(marked_encoding(start) or self.options.encoding or "utf-8", errors="replace")
        return ".json" if _JSON.match(text) and not self.options.delimiter else ".csv"

    def open_bytes(self) -> IO[bytes]:
        """Opens the file, and unpacks it on the fly if it is gzipped."""
        is_gzipped = self._is_gzipped()
        if suffix(self.name) == ".gz" and not is_gzipped:
            raise self.error(None, "this is no gzip file. Copy it again, or take .gz off its name if it is unpacked.")
        return cast(IO[bytes], gzip.open(self.path)) if is_gzipped else self.path.open("rb")

    def _is_gzipped(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(2) == _GZIP

    def open_text(self, encoding: str, errors: str = "strict", newline: str | None = None) -> TextIO:
        return io.TextIOWrapper(self.open_bytes(), encoding, errors, newline)

    def error(self, line: int | None, message: str) -> InputError:
        return InputError(f"{self.name}:{line}: {message}" if line else f"{self.name}: {message}")

    def too_large(self, line: int) -> InputError:
        fix = "Shorten or split it, or close a quote that was left open."
        return self.error(line, f"this row is over the limit of {LARGEST_ROW:,} characters. {fix}")

    def encoding(self) -> str:
        """Finds an encoding for the whole file: its byte-order mark's, the recipe's, UTF-8, or else Windows-1252."""
        with self.open_bytes() as file:
            start = file.read(4096)
        stated = marked_encoding(start) or self.options.encoding
        if start.startswith((_ZIP, _OLD_OFFICE)):
            raise self.error(None, "this is a workbook or an archive, not text. Save it as .xlsx or .csv.")
        if _PARQUET.match(start):
            raise self.error(None, "this is Parquet, not text. Give it the ending .parquet.")
        if not stated and b"\0" in start.partition(b"\n")[0]:
            raise self.error(None, f"this is binary, or UTF-16 with no mark. {_SAVE_AS_UTF8}, such as utf-16-le.")
        expected = stated or "utf-8"

        def fits(encoding: Encoding) -> bool:
            if encoding.name == expected:
                return self._first_bad_line(expected) is None
            # Read as Windows-1252, UTF-8 with one damaged byte would be garbled in every other line.
            return not (stated or self._holds_utf8() or self._first_bad_line(encoding.name))

        if (found := find_encoding(start, [expected], fits)) is None:
            line = self._first_bad_line(expected)
            raise self.error(line, f"this line is not valid {stated or 'UTF-8'}. {_SAVE_AS_UTF8}.")
        if found.assumed:
            self.notice(f"{self.name} is not UTF-8 and is read as Windows-1252. {SET_ENCODING}")
        return found.name

    def _first_bad_line(self, encoding: str) -> int | None:
        decoder, line = codecs.getincrementaldecoder(encoding)(), 1
        with self.open_bytes() as file:
            try:
                while chunk := file.read(_CHUNK):
                    line += decoder.decode(chunk).count("\n")
                decoder.decode(b"", final=True)
            except UnicodeDecodeError as error:
                return line + error.object.count(b"\n", 0, error.start)
            except UnicodeError:
                return line
        return None

    def _holds_utf8(self) -> bool:
        """Whether valid UTF-8 sequences are at least as many as invalid ones. A few valid ones can arise by chance."""
        good = bad = 0
        with self.open_text("utf-8", errors="replace") as file:
            while chunk := file.read(_CHUNK):
                bad += chunk.count("\ufffd")
                good += len(re.findall("[^\0-\x7f\ufffd]", chunk))
        return good >= bad
