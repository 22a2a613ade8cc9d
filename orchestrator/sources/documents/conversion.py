"""What a parser makes of a document, and the limits that it works within."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

from orchestrator.core.encodings import replace_surrogates
from orchestrator.core.errors import ItemError
from orchestrator.core.frozen import frozen
from orchestrator.core.pages import PAGE_MARK, page_mark
from orchestrator.core.text import LARGEST_FILE

DocumentKind = Literal["pdf", "office", "image", "html"]

LARGEST_DOCUMENT = 200 * 2**20
LARGEST_UNPACKED, LARGEST_XML = 512 * 2**20, 64 * 2**20
LARGEST_PAGE = 64 * 2**20
LONGEST_TEXT = LARGEST_FILE
MOST_PAGES = 5_000
MOST_PIXELS = 100_000_000
MOST_SECONDS = 120
MOST_MEMORY = 2 * 2**30

SPLIT_IT = "split it, or leave it out with items.exclude"
ENCRYPTED = "it is encrypted; save a copy without the password"
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f\ufffe\uffff]")
_LINE_END = re.compile("\r\n|[\r\v\f\x85\u2028\u2029]")


@frozen
class Figure:
    """A picture that has not been drawn yet."""

    place: str
    """What its parser finds it by, such as a page's number."""
    media_type: str
    width: int
    height: int
    caption: str = ""
    offset: int = 0


@dataclass
class Conversion:
    text: str = ""
    figures: list[Figure] = field(default_factory=list)


class Writer:
    """Puts a conversion together, one block of lines after another."""

    def __init__(self) -> None:
        self._blocks: list[str] = []
        self._figures: list[Figure] = []
        self._length = 0

    def start(self, kind: Literal["page", "slide"], number: int) -> None:
        self._append(("\n" if self._blocks else "") + page_mark(kind, number))

    def add(self, text: str) -> None:
        """A line of the document's own that looks like a page's mark gets a backslash."""
        text = _CONTROL.sub("\ufffd", _LINE_END.sub("\n", replace_surrogates(text))).replace("\xad", "")
        if text := re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in text.split("\n"))).strip("\n"):
            self._append(PAGE_MARK.sub(r"\\\g<0>", text))

    def show(self, figure: Figure, caption: str) -> None:
        self._figures.append(replace(figure, caption=caption, offset=self._length))
        self._append(f"[shown as a picture: {caption}]")
        require_few(len(self._figures), "pictures")

    def finish(self) -> Conversion:
        return Conversion("".join(self._blocks), self._figures)

    def _append(self, block: str) -> None:
        self._blocks.append(f"{block}\n")
        self._length += len(block) + 1
        require_short(self._length)


def require_few(count: int, things: str) -> None:
    if count > MOST_PAGES:
        raise ItemError(f"it has more than {MOST_PAGES:,} {things}; {SPLIT_IT}")


def require_short(characters: int) -> None:
    if characters > LONGEST_TEXT:
        raise ItemError(f"its text is longer than {LONGEST_TEXT:,} characters; {SPLIT_IT}")


def damaged(cause: object) -> ItemError:
    return ItemError(f"it is damaged ({' '.join(str(cause).split()).rstrip('.')[:200]}); get or save another copy")


def not_shown(thing: str, description: str | None = None) -> str:
    words = " ".join((description or "").split()).replace("[", "(").replace("]", ")")
    return f"[{thing} not shown: {words}]" if words else f"[{thing} not shown]"
