"""Differences between two sequences of lines or words, in about linear time.

rapidfuzz does the aligning. Its time is quadratic and it holds the GIL, so it is given a window at a time.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain, compress, count
from operator import ne
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rapidfuzz.distance import Opcodes

Aligner = Callable[[list[int], list[int]], "Opcodes"]

# A window of this many elements takes a few milliseconds to align.
WINDOW = 2000
# The least distance between this many elements and as many others takes under a tenth of a second to find.
EXACT_UP_TO = 30_000
LONGEST_SLIDE = 100


class Hunk(NamedTuple):
    """`old[start:end]` became `new[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int

    def shifted(self, by: int, new_by: int) -> "Hunk":
        return Hunk(self.start + by, self.end + by, self.new_start + new_by, self.new_end + new_by)


def hunks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    """Returns the differences in order. At least one equal element lies between each and the next."""
    if len(old) == len(new) and (found := _in_place(old, new)):
        return found
    changed = between_equal_ends(old, new)
    removed, added = old[changed.start : changed.end], new[changed.new_start : changed.new_end]
    if set(removed).isdisjoint(added):
        return [changed] if removed or added else []
    found = min(_candidates(*numbered(removed, added)), key=lambda each: size(each) + len(each))
    return [hunk.shifted(changed.start, changed.start) for hunk in found]


def line_by_line(found: Sequence[Hunk]) -> list[Hunk]:
    """A run of lines that became as many others is taken as one change per line."""
    result = []
    for hunk in found:
        if hunk.end - hunk.start == hunk.new_end - hunk.new_start > 1:
            pairs = enumerate(range(hunk.start, hunk.end), hunk.new_start)
            result += [Hunk(old, old + 1, new, new + 1) for new, old in pairs]
        else:
            result.append(hunk)
    return result


def size(found: Sequence[Hunk]) -> int:
    """How many elements these hunks remove or add."""
    return sum(hunk.end - hunk.start + hunk.new_end - hunk.new_start for hunk in found)


def least_size(old: Sequence[Hashable], new: Sequence[Hashable]) -> int:
    """The fewest elements that must be removed or added. It may be more if very many common ones have moved."""
    from rapidfuzz.distance import Indel

    common = set(old).intersection(new)
    shared_old, shared_new = ([element for element in side if element in common] for side in (old, new))
    start, end, new_start, new_end = between_equal_ends(shared_old, shared_new)
    if (end - start) * (new_end - new_start) > EXACT_UP_TO**2:
        return size(hunks(old, new))
    unshared = len(old) - len(shared_old) + len(new) - len(shared_new)
    return unshared + Indel.distance(*numbered(shared_old[start:end], shared_new[new_start:new_end]))


def between_equal_ends(old: Sequence[Hashable], new: Sequence[Hashable]) -> Hunk:
    """Everything from the first difference to the last."""
    shorter = min(len(old), len(new))
    # rapidfuzz is far quicker, but it compares anything other than characters by its hash.
    if isinstance(old, str | bytes):
        from rapidfuzz.distance import Postfix, Prefix

        head = Prefix.similarity(old, new)
        tail = min(shorter - head, Postfix.similarity(old, new))
    else:
        head = next(compress(count(), map(ne, old, new)), shorter)
        tail = min(shorter - head, next(compress(count(), map(ne, reversed(old), reversed(new))), shorter))
    return Hunk(head, len(old) - tail, head, len(new) - tail)


def numbered(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[list[int], list[int]]:
    """Gives each distinct element a number. rapidfuzz compares hashes, and two different lines might share one."""
    number_of = dict(zip(chain(old, new), count())).__getitem__
    return list(map(number_of, old)), list(map(number_of, new))


def _in_place(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    """The usual case needs no search: compared by position, nothing that is removed is added elsewhere."""
    differs = bytes(map(ne, old, new))
    if not set(compress(old, differs)).isdisjoint(compress(new, differs)):
        return []
    return [Hunk(*run.span(), *run.span()) for run in re.finditer(b"\x01+", differs)]


def _candidates(old: list[int], new: list[int]) -> Iterator[list[Hunk]]:
    """Yields several alignments of the two sequences, the preferred one first."""
    from rapidfuzz.distance import Indel, Levenshtein

    # Levenshtein's rule keeps an edit among repeated lines in its place, which a merge relies on. The longest common
    # subsequence might instead add a line in one place and remove an equal line in another.
    whole = Hunk(0, len(old), 0, len(new))
    nearest = _joined(old, new, _aligned(old, new, whole, Levenshtein.opcodes))
    yield nearest
    removed = {element for hunk in nearest for element in old[hunk.start : hunk.end]}
    if removed.isdisjoint(element for hunk in nearest for element in new[hunk.new_start : hunk.new_end]):
        return
    # Something was both removed and added, so a match may have been missed: beyond a window's reach, for one.
    if anchors := _anchors(old, new):
        gaps = (gap for gap in _gaps(anchors, whole) if old[gap.start : gap.end] != new[gap.new_start : gap.new_end])
        yield _joined(old, new, (hunk for gap in gaps for hunk in _aligned(old, new, gap, Levenshtein.opcodes)))
    yield _joined(old, new, _aligned(old, new, whole, Indel.opcodes))


def _aligned(old: list[int], new: list[int], within: Hunk, opcodes: Aligner) -> Iterator[Hunk]:
    start, end, new_start, new_end = within
    while start < end and new_start < new_end:
        left, right = old[start : min(end, start + WINDOW)], new[new_start : min(new_end, new_start + WINDOW)]
        is_last = start + len(left) == end and new_start + len(right) == new_end
        for tag, *bounds in opcodes(left, right).as_list():
            step = Hunk(*bounds)
            if tag != "equal":
                yield step.shifted(start, new_start)
            # The window's far edge bends the alignment, so its second half is aligned again in the next.
            if not is_last and max(step.end, step.new_end) >= WINDOW // 2:
                break
        start, new_start = start + step.end, new_start + step.new_end
    if start < end or new_start < new_end:
        yield Hunk(start, end, new_start, new_end)


def _anchors(old: list[int], new: list[int]) -> list[tuple[int, int]]:
    """The positions of elements that occur once on each side: the most that keep their order, as in patience diff."""
    in_old, in_new = Counter(old), Counter(new)
    place = {element: index for index, element in enumerate(new) if in_new[element] == 1 == in_old.get(element)}
    pairs = [(index, place[element]) for index, element in enumerate(old) if element in place]
    ends: list[int] = []
    lengths = []
    for _, position in pairs:
        length = bisect_left(ends, position)
        ends[length : length + 1] = [position]
        lengths.append(length)
    kept: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(kept) - 1:
            kept.append(pair)
    return kept[::-1]


def _gaps(anchors: Sequence[tuple[int, int]], whole: Hunk) -> Iterator[Hunk]:
    start, end, new_start, new_end = whole
    for position, new_position in chain(anchors, [(end, new_end)]):
        yield Hunk(start, position, new_start, new_position)
        start, new_start = position + 1, new_position + 1


def _joined(old: list[int], new: list[int], found: Iterable[Hunk]) -> list[Hunk]:
    result: list[Hunk] = []
    for hunk in found:
        while result and (both := _as_one(old, new, result[-1], hunk)):
            hunk = both
            result.pop()
        result.append(hunk)
    return result


def _as_one(old: list[int], new: list[int], first: Hunk, second: Hunk) -> Hunk | None:
    """Two hunks are one if they touch, or if one only adds or removes and can slide along equal lines to the other."""
    gap = second.start - first.end
    if gap == 0:
        return Hunk(first.start, second.end, first.new_start, second.new_end)
    if gap > LONGEST_SLIDE:
        return None
    between = old[first.end : second.start]
    if second.start == second.end and between == new[second.new_end - gap : second.new_end]:
        return Hunk(first.start, first.end, first.new_start, second.new_end - gap)
    if second.new_start == second.new_end and between == old[second.end - gap : second.end]:
        return Hunk(first.start, second.end - gap, first.new_start, first.new_end)
    if first.start == first.end and between == new[first.new_start : first.new_start + gap]:
        return Hunk(second.start, second.end, first.new_start + gap, second.new_end)
    if first.new_start == first.new_end and between == old[first.start : first.start + gap]:
        return Hunk(first.start + gap, second.end, second.new_start, second.new_end)
    return None
