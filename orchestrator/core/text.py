"""Files as plain text, and back to bytes with everything outside the edit as it was."""

import codecs
import io
import re

from orchestrator.core.changes import Content
from orchestrator.core.encodings import MARKS, Encoding, find_encoding
from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.hunks import hunks

LARGEST_FILE = 8 * 2**20
DECLARED = re.compile(rb"(?:coding|charset)[:=][ \t\"']*([-\w.]+)")
# Only the forms that a compiler or parser obeys: a comment in the first two lines, or XML's declaration.
_BINDING = re.compile(r"""(?:(?:#.*\n|\n)??[ \t]*#.*?coding[:=][ \t]*|<\?xml [^>]*encoding=["'])([-\w.]+)""", re.ASCII)


@frozen
class TextFile:
    raw: str = ""
    """Decoded, with its own line ends."""
    encoding: str = "utf-8"
    mark: bytes = b""
    assumed: bool = False
    """Whether it is not UTF-8 and nothing named an encoding that fits."""
    exact: bool = True
    """Whether the encoding gives the file's bytes back. Some, such as cp932, have two codes for one character."""

    @property
    def text(self) -> str:
        """Scripts and models see this text."""
        if "\r" not in self.raw:
            return self.raw
        return self.raw.replace("\r\n" if "\n" in self.raw else "\r", "\n")

    def encode(self, text: str) -> bytes:
        """Returns the file's bytes once its text is `text`."""
        if not self.exact:
            raise ItemError(f"writing it as {self.encoding} would change bytes outside the edit; convert it to UTF-8")
        if self.mark and not self.raw.startswith("\ufeff"):
            text = text.removeprefix("\ufeff")
        encoding = self._encoding_for(text)
        try:
            return self.mark + self._with_line_ends(text).encode(encoding)
        except UnicodeEncodeError as error:
            character = ascii(error.object[error.start])
            raise ItemError(f"the file's encoding, {encoding}, cannot hold the character {character}") from None

    def _encoding_for(self, text: str) -> str:
        """ASCII reads the same in most encodings, so which one a file has shows only when it gains other text."""
        if self.mark or text.isascii() or not self.raw.isascii() or not (declared := _BINDING.match(text[:300])):
            return self.encoding
        # .NET declares UTF-16 in XML that it saves as UTF-8.
        return declared[1] if _round_trip(self.raw.encode(), declared[1]) == self.raw else self.encoding

    def _with_line_ends(self, text: str) -> str:
        if "\r" not in self.raw:
            return text
        if "\n" not in self.raw:
            return text.replace("\n", "\r")
        windows, lines = self.raw.count("\r\n"), self.raw.count("\n")
        if windows == 0:
            return text
        if windows == lines and "\r\r" not in self.raw:
            return text.replace("\r\n", "\n").replace("\n", "\r\n")
        # Mixed line ends: kept lines keep theirs, and a new line takes those of the line it replaces.
        own, new, kept = split_lines(self.raw), split_lines(text), 0
        result: list[str] = []
        for start, end, new_start, new_end in hunks(split_lines(self.text), new):
            result += own[kept:start]
            kept = end
            for offset, line in enumerate(new[new_start:new_end]):
                replaced = own[max(0, min(start + offset, end - 1))]
                crlf = replaced.endswith("\r\n") and not line.endswith("\r\n")
                result.append(line.replace("\n", "\r\n") if crlf else line)
        return "".join(result + own[kept:])


def split_lines(text: str) -> list[str]:
    """Splits text into lines with their ends. Unlike in `splitlines`, a form feed or U+2028 does not end one."""
    return io.StringIO(text, newline="\n").readlines()


def decode(data: bytes, encoding: str | None = None) -> TextFile:
    """Reads a file by its mark, or else as UTF-8, as `encoding`, as it declares, or as Windows-1252.

    `encoding` is the recipe's. UTF-8 comes before it because a folder in an old encoding seldom holds nothing else.
    """
    binary = b"\0" in data
    if data.isascii() and not binary and not encoding:
        return TextFile(data.decode())
    stated = codecs.lookup(encoding).name if encoding else None
    names = ["utf-8"]
    if stated:
        # An ASCII file is in both, and what it gains is to be written in the recipe's.
        names.insert(0 if data.isascii() and "a".encode(stated) == b"a" else 1, stated)
    if declared := DECLARED.search(data[:300]):
        names.append(declared[1].decode())
    texts: dict[Encoding, str | None] = {}

    def fits(found: Encoding) -> bool:
        texts[found] = _read_as(data, found, stated)
        return texts[found] is not None

    if found := find_encoding(data, names, fits):
        raw = texts[found] or ""
        exact = found.name != stated or _round_trip(data[len(found.mark) :], found.name) is not None
        return TextFile(raw, found.name, found.mark, found.assumed, exact)
    if binary:
        raise ItemError("it is a binary file; leave it out with items.exclude")
    # Windows-1252 leaves five bytes without a character.
    mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    return TextFile(data[len(mark) :].decode("latin-1"), "latin-1", mark, assumed=True)


def _read_as(data: bytes, encoding: Encoding, stated: str | None) -> str | None:
    body, has_nul = data[len(encoding.mark) :], b"\0" in data
    if (encoding.mark, encoding.name) in MARKS:
        return _round_trip(body, encoding.name)
    if encoding.name != stated:
        return None if has_nul else _round_trip(body, encoding.name)
    try:
        # Text has NUL bytes in UTF-16 and UTF-32, and in no other encoding.
        return body.decode(stated) if has_nul == (b"\0" in "a".encode(stated)) else None
    except UnicodeError:
        return None


def _round_trip(data: bytes, encoding: str) -> str | None:
    try:
        raw = data.decode(encoding)
        return raw if encoding == "utf-8" or raw.encode(encoding) == data else None
    except (UnicodeError, LookupError):
        return None


_SIGNATURE = re.compile(rb"(%[PF]DF-\d)|(\x04?%!PS)|(\{\\rtf)")
_DOCUMENTS = {1: "a PDF", 2: "a PostScript", 3: "an RTF"}


def refuse_document(data: bytes) -> None:
    """Raises ItemError."""
    start = data[:1024].removeprefix(codecs.BOM_UTF8).lstrip()
    # Readers of PDF allow other bytes ahead of its header.
    if data[-64:].rstrip().endswith(b"%%EOF") and b"%PDF-" in start:
        start = start[start.index(b"%PDF-") :]
    if (found := _SIGNATURE.match(start)) and found.lastindex:
        raise ItemError(
            f"it is {_DOCUMENTS[found.lastindex]} document, not plain text; convert it, or leave it out. To work on "
            "its source, name its ending in items.files and set items.encoding, such as latin-1"
        )


def text_of(content: Content | None) -> str:
    try:
        return decode(content.data, content.encoding).text if content else ""
    except ItemError:
        return "(binary)\n"
