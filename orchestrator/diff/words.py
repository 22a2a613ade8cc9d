"""The words in which two texts differ, for the marks within a diff's lines."""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate

from orchestrator.core.hunks import Hunk, between_equal_ends, hunks

TOKEN = re.compile(r"\w+|[^\S\n]+|.", re.DOTALL)
# Words take many times the memory of their text, so only this many characters are split at a time.
WINDOW = 6000
# After about this many changes in a long text, all up to its last change counts as one.
MOST_CHANGES = 100
Span = tuple[int, int]


def changed_spans(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """The characters that were removed from `old`, and those that were added to `new`."""
    found = _changes(old, new)
    return (
        [(hunk.start, hunk.end) for hunk in found if hunk.start < hunk.end],
        [(hunk.new_start, hunk.new_end) for hunk in found if hunk.new_start < hunk.new_end],
    )


def marked_lines(text: str, spans: Iterable[Span]) -> Iterator[list[str]]:
    """Each line, without its end, in pieces of which every second one lies in a span."""
    ahead = iter(spans)
    span, position = next(ahead, None), 0
    while position < len(text):
        if (line_end := text.find("\n", position)) < 0:
            line_end = len(text)
        pieces = []
        while span and span[0] < line_end:
            start, end = max(span[0], position), min(span[1], line_end)
            if start < end:
                pieces += [text[position:start], text[start:end]]
                position = end
            if span[1] > line_end:
                break
            span = next(ahead, None)
        if position < line_end or not pieces:
            pieces.append(text[position:line_end])
        yield pieces
        position = line_end + 1


def _changes(old: str, new: str) -> list[Hunk]:
    found: list[Hunk] = []
    start = new_start = 0
    while max(len(old) - start, len(new) - new_start) > WINDOW:
        if old[start : start + WINDOW] == new[new_start : new_start + WINDOW]:
            start, new_start = start + WINDOW // 2, new_start + WINDOW // 2
            continue
        window = _in_window(old, new, start, new_start)
        # What is found near the window's far edge may only be due to the cut.
        sure = [hunk for hunk in window if max(hunk.end - start, hunk.new_end - new_start) <= WINDOW // 2]
        if len(found) >= MOST_CHANGES or (not sure and window[0].start == start):
            rest = between_equal_ends(old[start:], new[new_start:])
            return [*found, rest.shifted(start, new_start)]
        found += sure
        start, new_start = (sure[-1].end, sure[-1].new_end) if sure else (window[0].start, window[0].new_start)
    return found + _in_window(old, new, start, new_start)


def _in_window(old: str, new: str, start: int, new_start: int) -> list[Hunk]:
    left, right = TOKEN.findall(old, start, start + WINDOW), TOKEN.findall(new, new_start, new_start + WINDOW)
    at, new_at = list(accumulate(map(len, left), initial=start)), list(accumulate(map(len, right), initial=new_start))
    return [Hunk(at[h.start], at[h.end], new_at[h.new_start], new_at[h.new_end]) for h in hunks(left, right)]
