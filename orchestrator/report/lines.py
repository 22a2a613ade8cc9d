"""Two texts as the lines of a diff, with the words that differ marked."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from orchestrator.core.hunks import hunks, line_by_line
from orchestrator.core.text import split_lines
from orchestrator.diff.patch import CONTEXT_LINES, group_near
from orchestrator.diff.words import Span, changed_spans, marked_lines
from orchestrator.report.text import visible

NOT_SPACE = re.compile(r"\S")
LONGEST_PIECE = 2000
Sign = Literal[" ", "-", "+", "@"]


class Line(NamedTuple):
    """A tuple, since the page holds hundreds of thousands of them as JSON."""

    sign: Sign
    """`@` is a remark of ours, or a gap."""
    number: int
    """0 for none."""
    pieces: list[str]
    """Every second one is marked."""


def remark(text: str) -> Line:
    return Line("@", 0, [text])


def plain(sign: Sign, number: int, text: str) -> Line:
    return Line(sign, number, [_piece(text.removesuffix("\n"))])


def diff_lines(before: str, after: str) -> Iterator[Line]:
    old, new = split_lines(before), split_lines(after)
    for index, group in enumerate(group_near(hunks(old, new))):
        if index:
            yield remark("⋯")
        position = max(0, group[0].new_start - CONTEXT_LINES)
        for hunk in line_by_line(group):
            yield from (plain(" ", n + 1, new[n]) for n in range(position, hunk.new_start))
            removed, added = old[hunk.start : hunk.end], new[hunk.new_start : hunk.new_end]
            yield from replaced(removed, added, hunk.start + 1, hunk.new_start + 1)
            position = hunk.new_end
        yield from (plain(" ", n + 1, new[n]) for n in range(position, min(len(new), position + CONTEXT_LINES)))
    if before and after and before.endswith("\n") != after.endswith("\n"):
        what = "added" if after.endswith("\n") else "removed"
        yield remark(f"The newline at the end of the file was {what}.")


def replaced(removed: Sequence[str], added: Sequence[str], old_first: int = 0, new_first: int = 0) -> Iterator[Line]:
    old, new = "".join(removed), "".join(added)
    gone, come = changed_spans(old, new) if old and new else ([], [])
    if not _keeps_a_word(old, gone):
        gone, come = [], []
    yield from _marked("-", old, gone, old_first)
    yield from _marked("+", new, come, new_first)


def _keeps_a_word(text: str, gone: Sequence[Span]) -> bool:
    """If it does not, marks would be noise."""
    starts, ends = [0, *(end for _, end in gone)], [*(start for start, _ in gone), len(text)]
    return any(NOT_SPACE.search(text, start, end) for start, end in zip(starts, ends, strict=True))


def _marked(sign: Sign, text: str, spans: Sequence[Span], first: int) -> Iterator[Line]:
    for offset, pieces in enumerate(marked_lines(text, _bridged(text, spans))):
        yield Line(sign, first and first + offset, [_piece(piece) for piece in pieces])


def _bridged(text: str, spans: Sequence[Span]) -> list[Span]:
    """Changed words with only a space between them read as one change."""
    result: list[Span] = []
    for start, end in spans:
        if result and text[result[-1][1] : start] in ("", " "):
            start, _ = result.pop()
        result.append((start, end))
    return result


def _piece(text: str) -> str:
    if len(text) > LONGEST_PIECE:
        end = LONGEST_PIECE // 4
        text = f"{text[:end]} … {len(text) - 2 * end:,} more characters … {text[-end:]}"
    return visible(text)
