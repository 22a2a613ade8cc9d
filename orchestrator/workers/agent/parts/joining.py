"""Joins the lists of parts that overlap.

Two equal entries in neighbouring parts may be one record in the overlap, or two on either side of it. The lists cannot
tell, so the overlap is asked about by itself: each entry that it has is one that the two parts share.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.workers.agent.parts.fields import is_blank

# Out of 100.
ALIKE = 65
# How far from its expected place an entry in other words is looked for.
SLACK = 2
NEAR_THE_CUT = 3
DIGITS = re.compile(r"\d+")


def identity(entry: object) -> str:
    return json.dumps(entry, sort_keys=True)


def may_share(earlier: Sequence[Any], later: Sequence[Any]) -> bool:
    """If not, there is nothing to ask about the overlap."""
    if not set(map(identity, earlier)).isdisjoint(map(identity, later)):
        return True
    ends = [(earlier[-NEAR_THE_CUT:], later), (earlier, later[:NEAR_THE_CUT])]
    return any(likeness(one, other) >= ALIKE for ones, others in ends for one in ones for other in others)


def join(joined: list[Any], since: int, later: Sequence[Any], overlap: Sequence[Any], text: str) -> int:
    """Adds what is new in `later`. Entries before `since` are from text that it does not share.

    `text` is that of the parts. Gives the first place that one of `later`'s entries has.
    """
    earlier = _partners(overlap[::-1], joined[since:][::-1], text)[::-1]
    shared = {
        ahead: len(joined) - 1 - back
        for back, ahead in zip(earlier, _partners(overlap, later, text), strict=True)
        if back is not None and ahead is not None
    }
    first = min(shared.values(), default=len(joined))
    for index, entry in enumerate(later):
        if index not in shared:
            joined.append(entry)
        elif len(identity(entry)) > len(identity(joined[shared[index]])):
            joined[shared[index]] = entry  # The earlier part may have seen only its start.
    return first


def _partners(wanted: Sequence[Any], entries: Sequence[Any], text: str) -> list[int | None]:
    """For each wanted entry, the place of one that is equal, or else of one near the start that is alike."""
    free: dict[str, list[int]] = {}
    for index, entry in enumerate(entries):
        free.setdefault(identity(entry), []).append(index)
    found = [places.pop(0) if (places := free.get(identity(entry))) else None for entry in wanted]
    near = set(range(min(len(entries), len(wanted) + SLACK))).difference(found)
    for index in (index for index, place in enumerate(found) if place is None):
        scores = [(likeness(wanted[index], entries[place]), -abs(place - index), place) for place in near]
        alike = (place for score, _, place in sorted(scores, reverse=True) if score >= ALIKE)
        found[index] = next((place for place in alike if not _quote_others(wanted[index], entries[place], text)), None)
        near -= {found[index]}
    return found


def _quote_others(one: object, other: object, text: str) -> bool:
    """Two names that are alike are still two, if the text has both. The longest quote is taken for the name."""
    quotes = [(len(value), place, value) for place, value in _texts(one) if value in text]
    _, place, ours = max(quotes, default=(0, "", ""))
    theirs = dict(_texts(other)).get(place, "")
    return ours not in theirs and theirs not in ours and theirs in text


def likeness(one: object, other: object) -> float:
    """Words may differ or be missing. A number that differs makes it another record."""
    from rapidfuzz import fuzz, utils

    ours, theirs, scores = dict(_texts(one)), dict(_texts(other)), []
    for place in ours.keys() & theirs.keys():
        numbers = [set(DIGITS.findall(side[place])) for side in (ours, theirs)]
        if not (numbers[0] <= numbers[1] or numbers[1] <= numbers[0]):
            return 0
        scores.append(fuzz.token_set_ratio(ours[place], theirs[place], processor=utils.default_process))
    return sum(scores) / len(scores) if scores else 0


def _texts(value: object, place: str = "") -> Iterator[tuple[str, str]]:
    """A zero may stand for a number that was cut off."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _texts(inner, f"{place}/{name}")
    elif not is_blank(value) and (value != 0 or value is False):
        yield place, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
