"""Two texts as the lines of a diff, with the words that differ marked."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from orchestrator.diff import hunks, line_by_line
from orchestrator.items.text import split_lines
from orchestrator.report.text import visible
from orchestrator.workspace.patch import CONTEXT_LINES, group_near

TOKEN = re.compile(r"\w+|[^\S\n]+|.", re.DOTALL)
MOST_TOKENS = 1500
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
    old, new = (TOKEN.findall("".join(lines)) if removed and added else [] for lines in (removed, added))
    old_marks, new_marks = _marks(old, new)
    sides: tuple[tuple[Sign, Sequence[str], list[str], set[int], int], ...] = (
        ("-", removed, old, old_marks, old_first),
        ("+", added, new, new_marks, new_first),
    )
    for sign, lines, tokens, marks, first in sides:
        split = islice(_split(tokens, marks), len(lines)) if marks else ([line.removesuffix("\n")] for line in lines)
        for offset, pieces in enumerate(split):
            yield Line(sign, first and first + offset, [_piece(piece) for piece in pieces])


def _marks(old: Sequence[str], new: Sequence[str]) -> tuple[set[int], set[int]]:
    """The positions of the tokens that differ. None where so much differs that marks would be noise."""
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[-1 - n] != new[-1 - n]), shorter - head)
    if len(old) + len(new) - 2 * (head + tail) > MOST_TOKENS:
        left, right = set(range(head, len(old) - tail)), set(range(head, len(new) - tail))
    else:
        found = hunks(old, new)
        left = {n for hunk in found for n in range(hunk.start, hunk.end)}
        right = {n for hunk in found for n in range(hunk.new_start, hunk.new_end)}
    if not any(token.strip() for n, token in enumerate(old) if n not in left):
        return set(), set()
    return _bridged(old, left), _bridged(new, right)


def _bridged(tokens: Sequence[str], marks: set[int]) -> set[int]:
    """Changed words with only a space between them read as one change."""
    return marks | {n + 1 for n in marks if n + 2 in marks and tokens[n + 1] == " "}


def _split(tokens: Sequence[str], marks: set[int]) -> Iterator[list[str]]:
    pieces: list[list[str]] = [[]]
    for position, token in enumerate(tokens):
        if token == "\n":
            yield ["".join(piece) for piece in pieces]
            pieces = [[]]
            continue
        if (position in marks) == bool(len(pieces) % 2):
            pieces.append([])
        pieces[-1].append(token)
    yield ["".join(piece) for piece in pieces]


def _piece(text: str) -> str:
    if len(text) > LONGEST_PIECE:
        end = LONGEST_PIECE // 4
        text = f"{text[:end]} … {len(text) - 2 * end:,} more characters … {text[-end:]}"
    return visible(text)
