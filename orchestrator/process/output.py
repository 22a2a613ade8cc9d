"""Turns what a child printed into a short text that is fit for a terminal, a ledger and a model."""

import re
from pathlib import Path

from orchestrator.core.keys import redact

SHOWN_CHARACTERS = 3000
# Far more than is shown, since colour codes and long paths shrink.
_KEPT_BYTES = 32_000
_GAP = "\n[... output left out ...]\n"
_LONGEST_KEY = 512
_SEARCHED_BYTES = 8_000_000
_LONGEST_LINE = 300
_TELLING = re.compile(
    r"^(?:E  |> )|Error\b|Exception\b|\b(?:FAIL|ERROR|Traceback|error|fatal|panic(?:ked)?\b)|\w:\d+: "
)
ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # titles and links
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)


class CapturedOutput:
    """Keeps the head and tail of a stream, and the first lines between them that tell of a failure."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0
        self._telling = ""

    def add(self, data: bytes) -> None:
        self._kept += data
        if len(self._kept) > 2 * _KEPT_BYTES:
            middle = self._kept[_KEPT_BYTES:-_KEPT_BYTES]
            del self._kept[_KEPT_BYTES:-_KEPT_BYTES]
            self._dropped += len(middle)
            if len(self._telling) < SHOWN_CHARACTERS and self._dropped < _SEARCHED_BYTES:
                whole_lines = middle.decode(errors="replace").split("\n")[1:-1]
                self._telling += "".join(f"{line}\n" for line in whole_lines if _TELLING.search(line))

    def text(self, cwd: Path) -> str:
        if not self._dropped:
            return tidy(self._kept.decode(errors="replace"), cwd)
        head = _clean(self._kept[:_KEPT_BYTES].decode(errors="replace"), cwd)
        tail = _clean(self._kept[_KEPT_BYTES:].decode(errors="replace"), cwd)
        # The gap may have cut a key in two, and half a key is not recognised.
        pieces = [head[:-_LONGEST_KEY], _clean(self._telling, cwd), tail[_LONGEST_KEY:]]
        return telling_part(_GAP.join(filter(None, pieces)), SHOWN_CHARACTERS).strip("\n")


def tidy(text: str, cwd: Path) -> str:
    return telling_part(_clean(text, cwd).rstrip().lstrip("\n"), SHOWN_CHARACTERS)


def telling_part(text: str, size: int) -> str:
    """Cuts the text to `size` characters. Both ends stay, and so do the first lines between that tell of a failure."""
    if len(text) <= size:
        return text
    end, room, telling = max(1, size // 4), size // 2 - 2 * len(_GAP), list[str]()
    for line in dict.fromkeys(line[:_LONGEST_LINE] for line in text[end:-end].split("\n")[1:-1]):
        if _TELLING.search(line) and (room := room - len(line) - 1) >= 0:
            telling.append(line)
    middle = _GAP + "\n".join(telling) + _GAP if telling else _GAP
    end = max(1, (size - len(middle)) // 2)
    return text[:end] + middle + text[-end:]


def plain_text(output: str) -> str:
    """Removes a terminal's escapes, and makes every line end a line feed."""
    return ESCAPES.sub("", re.sub(r"\r+\n?", "\n", output))


def _clean(text: str, cwd: Path) -> str:
    text = redact(plain_text(text))
    for folder in sorted({str(cwd.absolute()), str(cwd.resolve())} - {"/"}, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.]){re.escape(folder)}(?:(/)|(?![\w.-]))", lambda found: "" if found[1] else ".", text)
    return text
