"""Cuts a file's changed lines into the smallest hunks that make sense on their own."""

import re
from collections.abc import Iterator, Sequence

from orchestrator.core.hunks import Hunk, between_equal_ends, hunks, line_by_line
from orchestrator.diff.tokens import CLOSING_MARKS, KEYWORDS, lost_and_gained

LEAST_LIKENESS = 0.6
# More lines than this that come or go at once are one change.
MOST_SINGLE_LINES = 6
# Hunks with more lines than this between them have nothing to do with each other.
REACH = 4
LONGEST_STATEMENT = 30
LONGEST_COMPARED = 2000
# These are on so many lines that they come and go by chance.
STAYING = KEYWORDS - {"return", "yield"}
BLOCK_MARK = re.compile(r"""[rRuU]?("{3}|'{3}|/\*)""")


def smallest_hunks(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    found = list(_split(old, new))
    joined, start = list[Hunk](), 0
    for index in range(1, len(found) + 1):
        if index == len(found) or found[index].start - found[index - 1].end > REACH:
            joined += _joined(found[start:index], old, new)
            start = index
    return _with_blank_lines(joined, old, new)


def _with_blank_lines(found: list[Hunk], old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """Blank lines that come or go together with the lines next to them are no change of their own."""

    def is_blank(hunk: Hunk) -> bool:
        return not any(map(str.strip, (*old[hunk.start : hunk.end], *new[hunk.new_start : hunk.new_end])))

    joined = found[:1]
    for hunk in found[1:]:
        last = joined[-1]
        both_add = last.start == hunk.end and last.new_end == hunk.new_start
        both_remove = last.new_start == hunk.new_end and last.end == hunk.start
        if (both_add or both_remove) and (is_blank(hunk) or is_blank(last)):
            joined[-1] = Hunk(last.start, hunk.end, last.new_start, hunk.new_end)
        else:
            joined.append(hunk)
    return joined


def _split(old: Sequence[str], new: Sequence[str]) -> Iterator[Hunk]:
    """Lines are aligned without their indentation, since a block that moves in or out has many equal lines."""
    start, end, new_start, new_end = between_equal_ends(old, new)
    for hunk in _split_changed(old[start:end], new[new_start:new_end]):
        yield hunk.shifted(start, new_start)


def _split_changed(old: Sequence[str], new: Sequence[str]) -> Iterator[Hunk]:
    left, right = list(map(str.strip, old)), list(map(str.strip, new))
    position = new_position = 0
    for hunk in (*hunks(left, right), Hunk(len(old), len(old), len(new), len(new))):
        if old[position : hunk.start] != new[new_position : hunk.new_start]:
            pairs = line_by_line([Hunk(position, hunk.start, new_position, hunk.new_start)])
            yield from (pair for pair in pairs if old[pair.start] != new[pair.new_start])
        if hunk.end - hunk.start == hunk.new_end - hunk.new_start == 1:
            yield hunk
        elif hunk.start < hunk.end or hunk.new_start < hunk.new_end:
            parts = _around_docstring(left[hunk.start : hunk.end], right[hunk.new_start : hunk.new_end])
            yield from (part.shifted(hunk.start, hunk.new_start) for part in parts)
        position, new_position = hunk.end, hunk.new_end


def _around_docstring(old: list[str], new: list[str]) -> list[Hunk]:
    """A docstring or a block comment that comes or goes is a hunk of its own, apart from the code beside it."""
    is_shorter = len(new) < len(old)
    few, many = (new, old) if is_shorter else (old, new)
    block = _docstring_in(many)
    # In the middle of lines that all come or go, it is a part of them.
    if not block or any(BLOCK_MARK.search(line) for line in few) or (not few and any(many[: block.start])):
        return _by_likeness(old, new)
    cut = len(few) if block.stop == len(many) else min(len(few), block.start)
    own = Hunk(block.start, block.stop, cut, cut) if is_shorter else Hunk(cut, cut, block.start, block.stop)
    below = _by_likeness(old[own.end :], new[own.new_end :])
    above = _by_likeness(old[: own.start], new[: own.new_start])
    return [*above, own, *(hunk.shifted(own.end, own.new_end) for hunk in below)]


def _docstring_in(lines: list[str]) -> range | None:
    """The first one, if it has its lines to itself."""
    start = next((index for index, line in enumerate(lines) if BLOCK_MARK.search(line)), None)
    if start is None or not (opening := BLOCK_MARK.match(lines[start])):
        return None
    closing = CLOSING_MARKS[opening[1]]
    for index, line in enumerate([lines[start][opening.end() :], *lines[start + 1 :]], start):
        if closing in line:
            return range(start, index + 1) if line.endswith(closing) else None
    return None


def _by_likeness(old: list[str], new: list[str]) -> list[Hunk]:
    """Tells the lines that were edited from those that came or went."""
    whole, is_shorter = Hunk(0, len(old), 0, len(new)), len(new) < len(old)
    if len(old) == len(new):
        return line_by_line([whole]) if old else []
    few, many = (new, old) if is_shorter else (old, new)
    if len(many) - len(few) > MOST_SINGLE_LINES:
        return [whole]
    partners = _partners(few, many)
    if partners is None or any('"""' in line for index, line in enumerate(many) if index not in partners):
        return [whole]
    found, position = [], 0
    for index in range(len(many)):
        end = position + (index in partners)
        found.append(Hunk(index, index + 1, position, end) if is_shorter else Hunk(position, end, index, index + 1))
        position = end
    return found


def _partners(few: list[str], many: list[str]) -> list[int] | None:
    """For each of the few lines, in order, the index of its like among the many. None if one has no like."""
    from rapidfuzz.distance import Indel

    found, start = [], 0
    for number, line in enumerate(few):
        likeness = {
            index: Indel.normalized_similarity(line[:LONGEST_COMPARED], many[index][:LONGEST_COMPARED])
            for index in range(start, len(many) - len(few) + number + 1)
        }
        best = max(likeness, key=likeness.__getitem__)
        if likeness[best] < LEAST_LIKENESS:
            return None
        found.append(best)
        start = best + 1
    return found


def _joined(near: list[Hunk], old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """Hunks are one if a word moves from one to the other, or if one opens a bracket or a block for the other."""
    if len(near) == 1:
        return near
    texts = [
        ("".join(old[h.start : h.end])[:LONGEST_COMPARED], "".join(new[h.new_start : h.new_end])[:LONGEST_COMPARED])
        for h in near
    ]
    gone, come = zip(*(lost_and_gained(one, two, STAYING) for one, two in texts), strict=True)
    opened = [_opened(one, two) for one, two in texts]
    found, first, last = list[Hunk](), 0, 0
    for index, hunk in enumerate(near):
        balance, last = opened[index], max(last, _end_of_block(near, texts, index))
        for other in range(index + 1, min(len(near), index + LONGEST_STATEMENT)):
            if other > index + 2 * REACH and not any(balance):
                break
            if not (gone[index].isdisjoint(come[other]) and come[index].isdisjoint(gone[other])):
                last = max(last, other)
            if any(balance) and not any(balance := tuple(map(sum, zip(balance, opened[other], strict=True)))):
                last = max(last, other)
        if last <= index or hunk.end - near[first].start >= LONGEST_STATEMENT:
            found.append(Hunk(near[first].start, hunk.end, near[first].new_start, hunk.new_end))
            first = last = index + 1
    return found


def _end_of_block(near: list[Hunk], texts: list[tuple[str, str]], index: int) -> int:
    """The index of the last line that comes or goes with this one, and is indented under it."""
    last, head = index, texts[index]
    for hunk, text in zip(
        near[index + 1 : index + LONGEST_STATEMENT], texts[index + 1 : index + LONGEST_STATEMENT], strict=True
    ):
        is_alike = not all(head) and bool(head[0]) == bool(text[0]) and not all(text)
        if not (is_alike and hunk.start == near[last].end and _indent("".join(text)) > _indent("".join(head))):
            break
        last += 1
    return last


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _opened(old: str, new: str) -> tuple[int, ...]:
    """How many more brackets of each kind the new text leaves open."""
    return tuple(new.count(a) - new.count(b) - old.count(a) + old.count(b) for a, b in ("()", "[]", "{}"))
