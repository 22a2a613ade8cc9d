"""The one rule for which encoding a file has, and what becomes of text that UTF-8 cannot hold.

Nothing is guessed from how a file's text looks. Lone surrogates come from JSON escapes, and from file names and
arguments that are not UTF-8.
"""

import codecs
import re
from collections.abc import Callable, Sequence

from orchestrator.core.frozen import frozen

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SURROGATE = re.compile("[\ud800-\udfff]")
SET_ENCODING = "If that is wrong, set items.encoding."


@frozen
class Encoding:
    name: str
    mark: bytes = b""
    assumed: bool = False
    """Whether nothing named it, so that the user has to be told."""


def find_encoding(start: bytes, named: Sequence[str], fits: Callable[[Encoding], bool]) -> Encoding | None:
    """Returns the first encoding that fits: the byte-order mark's, then those named, then Windows-1252."""
    marked = [Encoding(name, mark) for mark, name in MARKS if start.startswith(mark)]
    # Some editors put UTF-8's mark on text in another encoding.
    mark = codecs.BOM_UTF8 if start.startswith(codecs.BOM_UTF8) else b""
    others = [Encoding(name, mark) for name in named]
    return next(filter(fits, [*marked, *others, Encoding("cp1252", mark, assumed=True)]), None)


def marked_encoding(start: bytes) -> str | None:
    """Returns the encoding that a file's byte-order mark names, if it has one."""
    return next((encoding for mark, encoding in MARKS if start.startswith(mark)), None)


def has_surrogates(text: str) -> bool:
    return not text.isascii() and _SURROGATE.search(text) is not None


def escape_surrogates(text: str) -> str:
    """Spells each one out, as in `\\udce9`. This is for messages and names, which must stay recognisable."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def replace_surrogates(text: str) -> str:
    """Joins the halves of a pair, and puts U+FFFD for a half that stands alone. This is for data."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
