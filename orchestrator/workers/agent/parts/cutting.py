"""Cuts a text with pictures into spans that each fit a request: at headings, pages and paragraphs where it can."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from orchestrator.core.pages import PAGE_MARK
from orchestrator.core.picture import MOST_PICTURES, Picture
from orchestrator.core.text import split_lines
from orchestrator.models.conversation import size_of_pictures
from orchestrator.workers.agent.parts.breaks import (
    ANYWHERE,
    INNER,
    MID_LINE,
    PARAGRAPH,
    SECTION,
    code_ranks,
    pieces,
    prose_ranks,
)

LONGEST_LINE = 240
# An overlap has this many bytes or this share of a part, and up to the larger share to start with a paragraph.
OVERLAP_BYTES, OVERLAP_SHARE, LARGEST_OVERLAP_SHARE = 3_000, 1 / 5, 1 / 3
ENDS_A_SENTENCE = (*".!?]|\u3002", '."', ".)")


@dataclass(slots=True)
class CutUnit:
    """The unit of cutting: a line with the blank lines after it.

    A long line makes several of these. A page's mark stays together with the page's first line.
    """

    text: str
    rank: int
    """How bad a cut before it would be, on the scale of `breaks.py`."""
    page: str | None = None
    heading: str | None = None
    """The heading that it is under. A heading itself has none."""
    columns: str | None = None
    """The first line of the table that it is in."""
    size: int = 0
    pictures: tuple[Picture, ...] = ()


def prose_lines(text: str) -> list[CutUnit]:
    texts, found = split_lines(text), list[CutUnit]()
    place, follows_mark = CutUnit("", SECTION), False
    for line, rank in zip(texts, prose_ranks(texts), strict=True):
        if mark := PAGE_MARK.match(line):
            is_closed = not found or mark[1] == "slide" or found[-1].text.rstrip().endswith(ENDS_A_SENTENCE)
            place, rank = replace(place, page=mark[2]), INNER if is_closed else ANYWHERE
        elif rank == SECTION:
            place = replace(place, heading=None)
        if place.columns and not line.startswith("|"):
            place = replace(place, columns=None)
        _add(found, CutUnit(line, rank, place.page, place.heading, place.columns), is_glued=follows_mark and not mark)
        follows_mark = bool(mark)
        if rank == SECTION:
            place = replace(place, heading=line.strip("#= \n"))
        if line.startswith("|") and not place.columns:
            place = replace(place, columns=line.strip())
    return found


def plain_lines(text: str, *, is_table: bool) -> list[CutUnit]:
    texts, found = split_lines(text), list[CutUnit]()
    for line, rank in zip(texts, code_ranks(texts), strict=True):
        _add(found, CutUnit(line, rank, columns=texts[0].strip() if is_table and found else None), is_glued=False)
    return found


def _add(found: list[CutUnit], line: CutUnit, *, is_glued: bool) -> None:
    first, *rest = pieces(line.text, LONGEST_LINE)
    if found and (is_glued or (line.text.isspace() and len(found[-1].text) < 2 * LONGEST_LINE)):
        found[-1].text += first
        found[-1].heading = line.heading if is_glued else found[-1].heading
    else:
        line.text = first
        found.append(line)
    found += (replace(line, text=piece, rank=MID_LINE) for piece in rest)


def weigh(lines: Sequence[CutUnit], pictures: Sequence[Picture], measure: Callable[[str], int]) -> None:
    """Gives each line its pictures, and the size that both have in a request."""
    starts = list(accumulate((len(line.text) for line in lines[:-1]), initial=0))
    for picture in pictures:
        lines[bisect_right(starts, picture.offset) - 1].pictures += (picture,)
    for line in lines:
        line.size = measure(line.text) + size_of_pictures(line.pictures)


def cut(lines: Sequence[CutUnit], span: range, room: int, *, overlaps: bool) -> Iterator[range]:
    """Yields spans that each start and end later than the last. A line larger than the room is a span by itself."""
    start = covered = span.start
    while covered < span.stop:
        if _reach(lines, range(start, span.stop), room) <= covered:
            start = covered
        end = max(covered + 1, _reach(lines, range(start, span.stop), room))
        if end < span.stop:
            # The best cut in the later half, and of those the last.
            end = min(range(end, (covered + end) // 2, -1), key=lambda number: lines[number].rank)
        yield range(start, end)
        start, covered = _overlap_start(lines, range(start + 1, end), room) if overlaps else end, end


def _reach(lines: Sequence[CutUnit], span: range, room: int) -> int:
    """Returns the first line of the span that no longer fits."""
    pictures = 0
    for number in span:
        room, pictures = room - lines[number].size, pictures + len(lines[number].pictures)
        if room < 0 or pictures > MOST_PICTURES:
            return number
    return span.stop


def _overlap_start(lines: Sequence[CutUnit], span: range, room: int) -> int:
    """Returns where the next part starts. An overlap holds no picture, so that none is paid for twice."""
    size, start, enough = 0, span.stop, list[int]()
    for number in reversed(span):
        if lines[number].pictures or (size := size + lines[number].size) > room * LARGEST_OVERLAP_SHARE:
            break
        start = number
        if size >= min(OVERLAP_BYTES, room * OVERLAP_SHARE):
            enough.append(number)
    return min(enough, key=lambda number: max(PARAGRAPH, lines[number].rank), default=start)
