"""Users' and models' text for Markdown on GitHub, where it must not format, link, mention anyone or close an issue."""

import re

from orchestrator.core.keys import without_keys
from orchestrator.views.wording import visible

# A backslash does not stop a mention or a link to an issue. A code span does.
_WORD = re.compile(r"(?<!\S)`([^`]+)`([.,;:!?]?)(?!\S)|(\S+?)([.,;:!?]?)(?!\S)")
_SPECIAL = re.compile(r"[\\`*_\[\]<>#@&|~$/]|[.:]\S*\w|GH-\d", re.IGNORECASE)


def code(text: str) -> str:
    text = visible(without_keys(text)).replace("\n", "\\n")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    # Markdown takes one space off each end.
    pad = " " if text.strip(" `") != text or not text else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def prose(text: str) -> str:
    """Sets each word that could be markup as code. The result is one line, and must not start a line itself."""

    def word(found: re.Match[str]) -> str:
        if found[1]:
            return code(found[1]) + found[2]
        return (code(found[3]) if _SPECIAL.search(found[3]) else found[3]) + found[4]

    return _WORD.sub(word, visible(" ".join(without_keys(text).split())))
