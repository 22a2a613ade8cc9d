"""A pattern's label is a phrase in which the user's own text stands between backticks, as in Markdown."""

import json
import re
import zlib
from typing import NamedTuple

from orchestrator.core.keys import redact

LONGEST_CODE = 60
CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
GAP, AFTER = "…", " after "
# An edit's subtlety says how easily it is missed although it changes what code does. Most edits have 0. SMALL is for
# brackets, spaces or case, DROPPED for a lost line or argument, and DECISIVE for another operator, number or name.
SMALL, DROPPED, DECISIVE = 1, 2, 3


class LabelledEdit(NamedTuple):
    labels: tuple[str, ...]
    """Its descriptions, from the roughest to the most exact."""
    subtlety: int = 0
    checksum: int = 0
    """A checksum of the edit's text, if the labels show only a part of it."""

    @property
    def owner(self) -> str:
        """What the last label adds, if that is only the name which the edit hangs from."""
        *rougher, last = self.labels
        return last.removeprefix(rougher[-1]) if rougher and last.startswith(rougher[-1] + AFTER) else ""

    def placed(self, where: str) -> "LabelledEdit":
        """Adds a phrase such as " in a string" to each label."""
        *rougher, last = self.labels
        labels = (*(label + where for label in rougher), last.removesuffix(self.owner) + where + self.owner)
        return LabelledEdit(labels, 0 if "comment" in where else self.subtlety, self.checksum)


def checksum_of(text: str) -> int:
    return zlib.crc32(" ".join(text.split()).encode(errors="replace"))


def code(text: str) -> str:
    """Puts text in backticks, on one line and cut after a whole word. Runs like `=====` all get one length."""
    text = re.sub(r"([-=~])\1{3,}", rf"\1\1\1{GAP}", " ".join(text.split()))
    if len(text) > LONGEST_CODE:
        text = (re.sub(r"\w+$", "", text[: LONGEST_CODE + 1]) or text)[:LONGEST_CODE].rstrip() + GAP
    if "`" not in text:
        return f"`{text}`"
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"


def pieces_of(label: str) -> list[str]:
    """The label without its backticks, in pieces of which every second one is the user's text."""
    pieces = CODE_SPAN.split(label)
    del pieces[1::3]
    return [piece.strip() if index % 2 else piece for index, piece in enumerate(pieces)]


def field_text(key: str, value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return redact(f"{key}: {text}").replace("\r\n", "\n")


def replacement(old: str, new: str) -> str:
    if old and new:
        one, two = code(old), code(new)
        return f"changes {one}" if one == two else f"replaces {one} with {two}"
    return f"removes {code(old)}" if old else f"adds {code(new)}"
