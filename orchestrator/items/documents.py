"""Formats whose bytes can pass for text, although they are not the text that a reader sees."""

import re

from orchestrator.errors import ItemError

_SIGNATURES = {
    "a PDF": re.compile(rb"%[PF]DF-\d"),
    "a PostScript": re.compile(rb"\x04?%!PS"),
    "an RTF": re.compile(rb"\{\\rtf"),
}


def refuse_document(data: bytes) -> None:
    """Raises ItemError."""
    start = data[:1024].removeprefix(b"\xef\xbb\xbf").lstrip()
    # Readers of PDF allow other bytes ahead of its header.
    if b"%PDF-" in start and data[-64:].rstrip().endswith(b"%%EOF"):
        start = start[start.index(b"%PDF-") :]
    for name, signature in _SIGNATURES.items():
        if signature.match(start):
            raise ItemError(
                f"it is {name} document, not plain text; convert it, or leave it out. To work on its source, "
                "name its ending in items.files and set items.encoding, such as latin-1"
            )
