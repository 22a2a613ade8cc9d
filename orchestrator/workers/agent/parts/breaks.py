"""How good a place for a cut the start of each line is."""

import re

from orchestrator.core.excerpts import DEFINITION
from orchestrator.core.markup import size_of

HEADING = re.compile(r"#{1,6} |={1,6} |\\(chapter|(sub)*section)\b|\s*<h[1-6]\b")
UNDERLINE = re.compile(r"([=\-~^*#])\1{2,}\s*$")
FENCE = re.compile(r"\s*(```|~~~)")
LEADS_IN = ("@", "#", "//", "/*", "*")
PROSE = (".md", ".mdx", ".markdown", ".rst", ".txt", ".adoc", ".tex", ".html")
# From the best place to cut to the worst.
SECTION, INNER, PARAGRAPH, ANYWHERE, MID_LINE = range(5)


def pieces(line: str, size: int) -> list[str]:
    """Cuts a line into pieces of at most `size` bytes, between words where there are any."""
    if size_of(line) <= size:
        return [line]
    step = max(1, size if line.isascii() else size // 4)
    return re.findall(rf"(?s).{{1,{step}}}(?<=\s)|.{{1,{step}}}", line)


def prose_ranks(lines: list[str]) -> list[int]:
    ranks, fenced = [], False
    for number, line in enumerate(lines):
        underlined = line.strip() and number + 1 < len(lines) and UNDERLINE.match(lines[number + 1])
        after_blank = number > 0 and not lines[number - 1].strip() and bool(line.strip())
        heading = HEADING.match(line) or (underlined and after_blank)
        ranks.append(ANYWHERE if fenced else SECTION if heading else PARAGRAPH if after_blank else ANYWHERE)
        fenced ^= bool(FENCE.match(line))
    return ranks


def code_ranks(lines: list[str]) -> list[int]:
    ranks = [ANYWHERE] * len(lines)
    for number, line in enumerate(lines):
        indented = line[0].isspace()
        if DEFINITION.match(line):
            start = number
            # A definition takes its decorators and comments along.
            while start > 0 and lines[start - 1].lstrip().startswith(LEADS_IN):
                start -= 1
            ranks[start] = min(ranks[start], INNER if indented else SECTION)
        elif number and line.strip() and not lines[number - 1].strip():
            ranks[number] = PARAGRAPH if indented else INNER
    return ranks
