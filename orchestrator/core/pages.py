"""The line that opens each page or slide in a document's text."""

import re
from typing import Literal

PAGE_MARK = re.compile(r"^\[(page|slide) (\d+)\]$", re.MULTILINE)


def page_mark(kind: Literal["page", "slide"], number: int) -> str:
    return f"[{kind} {number}]"
