"""Turns what a child printed into a short text that is fit for a terminal, a ledger and a model."""

import re
from pathlib import Path

from orchestrator.core.keys import redact

SHOWN_CHARACTERS = 3000
# Far more than is shown, since colour codes and long paths shrink.
_KEPT_BYTES = 32_000
_GAP = "\n[... output left out ...]\n"
_LONGEST_KEY = 512
_ESCAPES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?"  # titles and links
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
)


class CapturedOutput:
    """Keeps the head and tail of a stream."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._has_gap = False

    def add(self, data: bytes) -> None:
        self._kept += data
        if len(self._kept) > 2 * _KEPT_BYTES:
            del self._kept[_KEPT_BYTES:-_KEPT_BYTES]
            self._has_gap = True

    def text(self, cwd: Path) -> str:
        if not self._has_gap:
            return tidy(self._kept.decode(errors="replace"), cwd)
        head = _clean(self._kept[:_KEPT_BYTES].decode(errors="replace"), cwd)
        tail = _clean(self._kept[_KEPT_BYTES:].decode(errors="replace"), cwd)
        # The gap may have cut a key in two, and half a key is not recognised.
        return _join(head[:-_LONGEST_KEY], tail[_LONGEST_KEY:]).strip("\n")


def tidy(text: str, cwd: Path) -> str:
    text = _clean(text, cwd).rstrip().lstrip("\n")
    return text if len(text) <= SHOWN_CHARACTERS else _join(text, text)


def _join(head: str, tail: str) -> str:
    half = (SHOWN_CHARACTERS - len(_GAP)) // 2
    return head[:half] + _GAP + tail[-half:]


def _clean(text: str, cwd: Path) -> str:
    text = redact(_ESCAPES.sub("", re.sub(r"\r+\n?", "\n", text)))
    for folder in sorted({str(cwd.absolute()), str(cwd.resolve())} - {"/"}, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.]){re.escape(folder)}(?:(/)|(?![\w.-]))", lambda found: "" if found[1] else ".", text)
    return text
