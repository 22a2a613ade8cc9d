"""Which patterns the user has kept.

A verdict is stored for each item under the exact labels of its occurrences. A pattern's own label would not do: what
it covers depends on the rest of the run, and could come to include changes that the user has not seen.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from orchestrator.core.changes import Place
from orchestrator.core.hunks import Hunk
from orchestrator.diff.answers import FREE_TEXT
from orchestrator.diff.files import UNSEEN_IN_TEXT
from orchestrator.diff.labels import field_text
from orchestrator.diff.patterns import SNIPPET, Location
from orchestrator.diff.shapes import Labels, Shape, listed_as, shapes_in
from orchestrator.ledger.database import storable
from orchestrator.ledger.ledger import Ledger
from orchestrator.views.patterns import RunPattern


class Verdicts:
    def __init__(self, ledger: Ledger, patterns: Sequence[RunPattern]) -> None:
        self._ledger, self._patterns = ledger, patterns
        self._kept = ledger.reviews.kept_patterns()
        known = (
            {(storable(label), place) for each in patterns for label, place in self._marks(each)} if self._kept else ()
        )
        # What is stored for an item in place under no label of today was stored by the first release.
        in_place = {place for pattern in patterns for place in pattern.places} if self._kept else set()
        if released := {(label, place) for label, place in self._kept.difference(known) if place in in_place}:
            self._kept |= set(self._covered_by(released))

    def keep(self, pattern: RunPattern) -> None:
        marks = {(storable(label), place) for label, place in self._marks(pattern)}
        self._ledger.reviews.keep_patterns(marks)
        self._kept |= marks

    def undecided(self) -> list[set[Place]]:
        """Returns, for each pattern, its places that have no verdict yet."""
        waiting = self._ledger.reviews.waiting()
        if not self._kept:
            return [pattern.places & waiting for pattern in self._patterns]
        return [
            {place for label, place in self._marks(pattern) if (storable(label), place) not in self._kept} & waiting
            for pattern in self._patterns
        ]

    def _marks(self, pattern: RunPattern) -> Iterator[tuple[str, Place]]:
        place_of = {place[1]: place for place in pattern.places}
        return ((label, place_of[each.item]) for label, found in pattern.variants.items() for each in found)

    def _covered_by(self, released: set[tuple[str, Place]]) -> Iterator[tuple[str, Place]]:
        """Translates verdicts that the first release stored, under its own labels, into marks with the present ones."""
        judged = {place for _, place in released}
        shapes, fields, times = dict[Place, list[Shape]](), defaultdict[Place, set[str]](set), Counter[Labels]()
        for batch, outcomes in self._ledger.batches.kept():
            for outcome in outcomes:
                place, found = (batch.number, outcome.item.number), list(shapes_in(outcome.changes))
                times.update(shape.labels for shape in found)
                if place in judged:
                    shapes[place] = found
                    for key, value in (outcome.result or {}).items():
                        if {(field_text(key, value)[:SNIPPET], place), (FREE_TEXT, place)} & released:
                            fields[place].add(key)
        listed = listed_as(times)
        # The release did not list these, so no verdict of its can be about them.
        for pattern in (each for each in self._patterns if not each.label.startswith(UNSEEN_IN_TEXT)):
            place_of = {place[1]: place for place in pattern.places & judged}
            for label, locations in pattern.variants.items():
                is_kept = dict[Place, bool]()
                for location in locations:
                    if location.item not in place_of:
                        continue
                    place = place_of[location.item]
                    there = [each for each in shapes[place] if _touches(each, location)]
                    was_seen = bool(there) and all(
                        (storable(listed[each.labels]), place) in self._kept for each in there
                    )
                    is_covered = was_seen if pattern.kind == "change" else pattern.field in fields[place]
                    is_kept[place] = is_kept.get(place, True) and is_covered
                yield from ((storable(label), place) for place, kept in is_kept.items() if kept)


def _touches(shape: Shape, location: Location) -> bool:
    if shape.path != location.path:
        return False
    if shape.hunk is None or location.hunk is None:
        return shape.hunk == location.hunk
    return _overlap(shape.hunk, location.hunk)


def _overlap(one: Hunk, two: Hunk) -> bool:
    in_old = max(one.start, two.start) < min(one.end, two.end)
    return in_old or max(one.new_start, two.new_start) < min(one.new_end, two.new_end)
