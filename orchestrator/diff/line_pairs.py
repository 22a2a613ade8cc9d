"""Cuts a file's changed lines into the smallest hunks that make sense on their own."""

from collections.abc import Iterator, Sequence

from orchestrator.core.hunks import Hunk, hunks, line_by_line
from orchestrator.diff.tokens import KEYWORDS, lost_and_gained

LEAST_LIKENESS = 0.6
# More lines than this that come or go at once are one change.
MOST_SINGLE_LINES = 6
# Hunks with more lines than this between them have nothing to do with each other.
REACH = 4
LONGEST_STATEMENT = 30
LONGEST_COMPARED = 2000
# These are on so many lines that they come and go by chance.
STAYING = KEYWORDS - {"return", "yield"}


def smallest_hunks(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    found = list(_split(old, new))
    joined, start = list[Hunk](), 0
    for index in range(1, len(found) + 1):
        if index == len(found) or found[index].start - found[index - 1].end > REACH:
            joined += _joined(found[start:index], old, new)
            start = index
    return joined


def _split(old: Sequence[str], new: Sequence[str]) -> Iterator[Hunk]:
    """Lines are aligned without their indentation, since a block that moves in or out has many equal lines."""
    left, right = list(map(str.strip, old)), list(map(str.strip, new))
    position = new_position = 0
    for hunk in (*hunks(left, right), Hunk(len(old), len(old), len(new), len(new))):
        if old[position : hunk.start] != new[new_position : hunk.new_start]:
            pairs = line_by_line([Hunk(position, hunk.start, new_position, hunk.new_start)])
            yield from (pair for pair in pairs if old[pair.start] != new[pair.new_start])
        if hunk.end - hunk.start == hunk.new_end - hunk.new_start == 1:
            yield hunk
        elif hunk.start < hunk.end or hunk.new_start < hunk.new_end:
            parts = _by_likeness(left[hunk.start : hunk.end], right[hunk.new_start : hunk.new_end])
            yield from (part.shifted(hunk.start, hunk.new_start) for part in parts)
        position, new_position = hunk.end, hunk.new_end


def _by_likeness(old: list[str], new: list[str]) -> list[Hunk]:
    """Tells the lines that were edited from those that came or went."""
    whole, is_shorter = Hunk(0, len(old), 0, len(new)), len(new) < len(old)
    if len(old) == len(new):
        return line_by_line([whole])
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
