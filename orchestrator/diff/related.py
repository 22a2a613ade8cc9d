"""Tells which of the changed runs of tokens in a line belong to one edit."""

from collections.abc import Iterator

from orchestrator.core.hunks import Hunk
from orchestrator.diff.tokens import CLOSING, COMPARISONS, OPENING, PUNCTUATION, lost_and_gained

MOST_HUNKS = 100
NEGATIONS = ("not", "!")
GO_TOGETHER = (({*NEGATIONS}, {*COMPARISONS, "is", "in"}), ({"function"}, {"=>"}))


def related(found: list[Hunk], old: list[str], new: list[str]) -> list[list[Hunk]]:
    """Hunks are one edit if a bracket, a word that has moved, a dot or their sense ties them together."""
    found = [part for hunk in found for part in _apart(hunk, old, new)]
    if len(found) == 1 or len(found) > MOST_HUNKS:
        return [found]
    sides = [(old[hunk.start : hunk.end], new[hunk.new_start : hunk.new_end]) for hunk in found]
    links = [*_by_brackets([one for one, _ in sides]), *_by_brackets([two for _, two in sides]), *_by_moves(sides)]
    links += _by_sense([{*one} ^ {*two} for one, two in sides])
    links += [(n - 1, n) for n in range(1, len(found)) if old[found[n - 1].end : found[n].start] == ["."]]
    group_of = list(range(len(found)))
    for first, second in links:
        gone, stays = group_of[second], group_of[first]
        group_of = [stays if group == gone else group for group in group_of]
    groups: dict[int, list[Hunk]] = {}
    for group, hunk in zip(group_of, found, strict=True):
        groups.setdefault(group, []).append(hunk)
    return list(groups.values())


def _apart(hunk: Hunk, old: list[str], new: list[str]) -> list[Hunk]:
    """A comparison or a `not` is an edit of its own, also if it stands right beside another."""
    start, end, new_start, new_end = hunk
    if start == end or new_start == new_end or max(end - start, new_end - new_start) == 1:
        return [hunk]
    if COMPARISONS.issuperset((old[start], new[new_start])) and "not" not in (*old[start:end], *new[new_start:new_end]):
        return [Hunk(start, start + 1, new_start, new_start + 1), Hunk(start + 1, end, new_start + 1, new_end)]
    if end - start > 1 and old[start] in NEGATIONS and old[start + 1] != "in":
        return [Hunk(start, start + 1, new_start, new_start), Hunk(start + 1, end, new_start, new_end)]
    if end - start > 1 and old[end - 1] in NEGATIONS and old[end - 2] != "is":
        return [Hunk(start, end - 1, new_start, new_end), Hunk(end - 1, end, new_end, new_end)]
    return [hunk]


def _by_brackets(runs: list[list[str]]) -> Iterator[tuple[int, int]]:
    opened: list[int] = []
    for index, tokens in enumerate(runs):
        if opened and tokens and PUNCTUATION.issuperset(tokens):
            yield opened[-1], index
        for token in tokens:
            if token in OPENING:
                opened.append(index)
            elif token in CLOSING and opened:
                yield opened.pop(), index


def _by_sense(changed: list[set[str]]) -> Iterator[tuple[int, int]]:
    """`not a == b` becomes `a != b` in one step. Taken apart, it would hide a `not` that has been dropped."""
    for index, tokens in enumerate(changed):
        for first, second in GO_TOGETHER:
            if tokens & first:
                later = [other for other in range(index + 1, len(changed)) if changed[other] & second]
                yield from ((index, other) for other in later[:1])


def _by_moves(sides: list[tuple[list[str], list[str]]]) -> Iterator[tuple[int, int]]:
    words = [lost_and_gained(" ".join(old), " ".join(new), {"self", "this"}) for old, new in sides]
    for index, (lost, _) in enumerate(words):
        yield from ((index, other) for other, (_, gained) in enumerate(words) if not lost.isdisjoint(gained))
        yield from ((index, other) for other, (_, new) in enumerate(sides) if new and new == sides[index][0])
