"""The parts of a large file that matter: some places, the definitions around them, and the file's header.

Blocks are found by their indentation, which serves nearly every language and needs no parser.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, groupby

from orchestrator.core.frozen import frozen
from orchestrator.core.text import split_lines

# A smaller file is shown whole, and so is one of which the excerpt would be more than this share.
LARGE_FILE, LARGEST_SHARE = 5_000, 0.7
LONGEST_BLOCK, LONGEST_HEADER, LONGEST_SIGNATURE = 50, 60, 20
NEAR_LINES, SHORTEST_GAP = 5, 3

DEFINITION = re.compile(
    r"\s*(@\w|(export |default |public |private |protected |static |pub |async )*"
    r"(def|class|function|func|fn|impl|interface|struct|enum|module|sub)\b)"
)
IMPORT = re.compile(
    r"\s*(import\b|from \S+ import\b|#\s*include\b|(use|using) .*[;{]$|package [\w.]+;?$|.*\brequire[( ]['\"])"
)
COMMENT = ("#", "//", "/*", "*")
# Such a line belongs to the block before it, although it is not indented.
BRACKETS = (")", "]", "}", "{")


@frozen
class Excerpt:
    text: str
    """The lines that are shown, with a mark for each gap."""
    spans: tuple[range, ...]
    """Where its parts lie in the file, in characters."""


def excerpt(text: str, places: Collection[int]) -> Excerpt | None:
    """`places` are lines, counted from 0. Returns None if the file should be shown whole."""
    lines = split_lines(text)
    if not places or not all(0 <= place < len(lines) for place in places):
        return None
    kept, outline = set(header(lines)), Outline(lines)
    for place in places:
        kept.update(outline.around(place))
    starts, pieces, spans = list(accumulate(map(len, lines), initial=0)), list[str](), list[range]()
    for is_kept, run in groupby(range(len(lines)), kept.__contains__):
        first, last = (numbers := list(run))[0], numbers[-1]
        if is_kept or len(numbers) < SHORTEST_GAP:
            pieces += lines[first : last + 1]
            start = spans.pop().start if spans and spans[-1].stop == starts[first] else starts[first]
            spans.append(range(start, starts[last + 1]))
        else:
            pieces.append(f"[... lines {first + 1}-{last + 1} are not shown ...]\n")
    shown = "".join(pieces)
    return Excerpt(shown, tuple(spans)) if len(shown) <= LARGEST_SHARE * len(text) else None


def header(lines: Sequence[str]) -> range:
    """Finds the imports ahead of the first definition, or else the first lines. A licence above them is left out."""
    end = next((n for n, line in enumerate(lines) if DEFINITION.match(line) and not _indent(line)), len(lines))
    if imports := [n for n in range(end) if IMPORT.match(lines[n][:200])]:
        return range(imports[0], min(_block(lines, imports[-1]).stop, imports[0] + LONGEST_HEADER))
    return range(min(NEAR_LINES, len(lines)))


class Outline:
    """Which blocks lie around each line of a file."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines, self._openers = lines, list[tuple[int, ...]]()
        above: tuple[int, ...] = ()
        for number, line in enumerate(lines):
            depth, enclosing = _indent(line) + line.lstrip().startswith(BRACKETS), above
            while enclosing and _indent(lines[enclosing[0]]) >= depth:
                enclosing = enclosing[1:]
            self._openers.append(enclosing)
            if _is_statement(line):
                above = (number, *enclosing)

    def openers(self, place: int) -> tuple[int, ...]:
        """The lines that open the blocks around a line, the innermost first."""
        return self._openers[place] if place < len(self._lines) else ()

    def around(self, place: int) -> Iterator[int]:
        """Yields the lines to show for a place.

        They are its neighbours, the first lines of the blocks that enclose it, and its whole definition. If that is
        too long, the largest block around the place that is short enough is shown instead.
        """
        lines, enclosing = self._lines, self.openers(place)
        yield from range(max(0, place - NEAR_LINES), min(len(lines), place + NEAR_LINES + 1))
        for start in enclosing:
            yield from _signature(lines, start)
        for start in (place, *enclosing):
            if len(block := _block(lines, start)) <= LONGEST_BLOCK or start == place:
                yield from block[:LONGEST_BLOCK]
            if len(block) > LONGEST_BLOCK or DEFINITION.match(lines[start]):
                return


def _block(lines: Sequence[str], start: int) -> range:
    """A line and what is indented under it. It is followed only as far as is needed to tell that it is too long."""
    end, depth = start + 1, _indent(lines[start])
    for number in range(start + 1, min(len(lines), start + 2 * LONGEST_BLOCK)):
        line = lines[number]
        if _indent(line) <= depth and _is_statement(line):
            break
        if line.strip() and _indent(line) >= depth + (not line.lstrip().startswith(BRACKETS)):
            end = number + 1
    return range(start, end)


def _signature(lines: Sequence[str], start: int) -> range:
    """The line that opens a block, with its decorators and up to where its brackets close."""
    first, end, depth = start, start, 0
    while first and lines[first - 1].lstrip().startswith("@"):
        first -= 1
    for end in range(start, min(len(lines), start + LONGEST_SIGNATURE)):
        if (depth := depth + lines[end].count("(") - lines[end].count(")")) <= 0:
            break
    return range(first, end + 1)


def _is_statement(line: str) -> bool:
    return bool(text := line.lstrip()) and not text.startswith(COMMENT + BRACKETS)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def lines_matching(text: str, pattern: re.Pattern[str]) -> set[int]:
    """The first and the last line of each match."""
    found, number, position = set[int](), 0, 0
    for match in pattern.finditer(text):
        number, position = number + text.count("\n", position, match.start()), match.start()
        found |= {number, number + match[0].rstrip("\n").count("\n")}
    return found
