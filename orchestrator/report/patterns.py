"""Like changes, and like answers, counted once each. The rare ones come first."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.core.changes import FileChange, Outcome
from orchestrator.core.text import split_lines
from orchestrator.diff.patterns import Occurrence, Patterns, occurrences_in
from orchestrator.report.diffs import field_lines, name_of
from orchestrator.report.lines import Line, replaced
from orchestrator.report.text import shown

# A result field with more values than this, or longer ones, is free text and has no pattern.
MOST_VALUES = 30
LONGEST_VALUE = 100


class PatternView(NamedTuple):
    label: str
    times: int
    items: list[int]
    where: str
    example: list[Line]


class PatternCounter:
    def __init__(self) -> None:
        self._shapes = Patterns()
        self._answers: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._free_text: set[str] = set()

    def add(self, outcome: Outcome, changes: Sequence[FileChange]) -> None:
        self._shapes.add(outcome.item.number, name_of(outcome.item), occurrences_in(changes))
        for key, value in (outcome.result or {}).items():
            if key not in self._free_text:
                label = "".join(field_lines(key, value)).strip()
                self._answers[key][label].append(outcome.item.number)
                if len(self._answers[key]) > MOST_VALUES or len(label) > LONGEST_VALUE:
                    self._free_text.add(key)
                    del self._answers[key]

    def rare_first(self) -> list[PatternView]:
        found = [
            PatternView(shown(shape.label), shape.times, sorted(shape.items), shape.name, _example(shape.example))
            for shape in self._shapes.rare_first(thorough=True)
        ]
        for values in self._answers.values():
            if any(len(items) > 1 for items in values.values()):
                found += [PatternView(shown(label), len(items), items, "", []) for label, items in values.items()]
        return sorted(found, key=lambda pattern: pattern.times)


def _example(spot: Occurrence) -> list[Line]:
    return list(replaced(split_lines(spot.before), split_lines(spot.after), spot.line, spot.line))
