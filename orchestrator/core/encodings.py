"""The one rule for which encoding a file has. Nothing is guessed from how its text looks."""

import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
SET_ENCODING = "If that is wrong, set items.encoding."


@dataclass(frozen=True, slots=True)
class Encoding:
    name: str
    mark: bytes = b""
    assumed: bool = False
    """Whether nothing named it, so that the user has to be told."""


def find_encoding(start: bytes, named: Sequence[str], fits: Callable[[Encoding], bool]) -> Encoding | None:
    """The first that fits the file: its byte-order mark's, then those named, then Windows-1252."""
    marked = [Encoding(name, mark) for mark, name in MARKS if start.startswith(mark)]
    # Some editors put UTF-8's mark on text in another encoding.
    mark = codecs.BOM_UTF8 if start.startswith(codecs.BOM_UTF8) else b""
    others = [Encoding(name, mark) for name in named]
    return next(filter(fits, [*marked, *others, Encoding("cp1252", mark, assumed=True)]), None)


def marked_encoding(start: bytes) -> str | None:
    """The encoding that a file's byte-order mark names, if it has one."""
    return next((encoding for mark, encoding in MARKS if start.startswith(mark)), None)
