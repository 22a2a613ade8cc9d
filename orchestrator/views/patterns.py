"""Sorts a run's changes and results into patterns, the unusual ones first."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import Literal

from orchestrator.core.changes import Batch, Outcome
from orchestrator.core.text import split_lines, text_of
from orchestrator.diff.patterns import SNIPPET, WORD, Location, Occurrence, Patterns, occurrences_in
from orchestrator.ledger.ledger import Ledger
from orchestrator.operations.undo import Place
from orchestrator.views.diff_lines import field_text
from orchestrator.views.wording import count, in_step

# A deletion is big if an item loses this many lines, and several times what the usual item loses.
BIG_DELETION, TIMES_THE_USUAL = 10, 3
RARE_TIMES, RARE_SHARE = 2, 0.01
# A result field with more values than this, or longer ones, is free text and has no pattern.
MOST_VALUES, LONGEST_VALUE = 30, 100
UNCHANGED, NOT_IN_TEXT, A_RESULT = "no change", "changed, but not in its text", "a result"
Kind = Literal["change", "answer", "warning", "rest"]


@dataclass
class RunPattern:
    """A pattern among the outcomes that are in place."""

    kind: Kind
    """A warning says how its items came about. The rest are the items that have no pattern to show."""
    label: str
    example: Occurrence
    where: str
    """The item that the example is from."""
    times: int
    places: set[Place]
    noun: str
    step: str | None
    locations: list[Location]
    """Every occurrence, by its item's number. An item has at most one outcome in place."""
    is_rare: bool = False

    @property
    def pieces(self) -> list[str]:
        """The label, in pieces of which every second one is the user's own text."""
        parts = self.label.split("`")
        return parts if len(parts) % 2 else [self.label]

    @property
    def amount(self) -> str:
        items = count(len(self.places), self.noun)
        return in_step(items if self.kind == "warning" else f"{count(self.times, 'time')} in {items}", self.step)


@dataclass(frozen=True, slots=True)
class _Entry:
    """What is remembered of an outcome. The files' bytes are not."""

    place: Place
    name: str
    example: Occurrence
    lines_lost: int
    fields: dict[str, str]


class PatternFinder:
    def __init__(self, ledger: Ledger) -> None:
        self._steps = [_StepPatterns(step.step_name) for step in ledger.steps]

    def add(self, batch: Batch, outcome: Outcome) -> None:
        self._steps[batch.step].add(batch, outcome)

    def unusual_first(self) -> list[RunPattern]:
        found = [pattern for step in self._steps for pattern in step.unusual_first()]
        return sorted(found, key=lambda pattern: (pattern.kind != "warning", not pattern.is_rare))


class _StepPatterns:
    """What is rare or big is judged within a step."""

    def __init__(self, step: str | None) -> None:
        self._step = step
        self._changes, self._entries, self._noun = Patterns(), list[_Entry](), "item"
        self._warned = defaultdict[str, list[_Entry]](list)
        self._words = Counter[str]()

    def add(self, batch: Batch, outcome: Outcome) -> None:
        occurrences = list(occurrences_in(outcome.changes))
        entry = _entry(batch, outcome, occurrences)
        self._changes.add(
            len(self._entries), entry.name, occurrences if occurrences or entry.fields else [entry.example]
        )
        self._entries.append(entry)
        self._noun = "file" if outcome.item.path else "item"
        self._words.update(word for each in occurrences for word in _changed_words(each))
        if batch.flag:
            self._warned[f"flagged: {' '.join(batch.flag.split())}"].append(entry)
        if outcome.tries > 1:
            self._warned["passed only on a retry"].append(entry)

    def unusual_first(self) -> list[RunPattern]:
        found = [*self._change_patterns(), *self._answers()]
        most, total = max((each.times for each in found), default=0), sum(each.times for each in found)
        for pattern in found:
            pattern.is_rare = pattern.times <= max(RARE_TIMES, RARE_SHARE * total) and pattern.times * 5 <= most

        def oddness(pattern: RunPattern) -> tuple[int, int, str]:
            # A rare pattern that changes the same words as a common one is only a variant of it.
            company = min((self._words[word] for word in _changed_words(pattern.example)), default=0)
            rank = max(pattern.times, company) if pattern.is_rare else total + pattern.times
            return rank, pattern.times, pattern.label

        return [*self._warnings(), *sorted(found, key=oddness)]

    def _warnings(self) -> Iterator[RunPattern]:
        usual = median([entry.lines_lost for entry in self._entries] or [0])
        if big := [each for each in self._entries if each.lines_lost >= max(BIG_DELETION, TIMES_THE_USUAL * usual)]:
            yield self._of("warning", "big deletion", sorted(big, key=lambda each: -each.lines_lost))
        yield from (self._of("warning", label, entries) for label, entries in self._warned.items())

    def _change_patterns(self) -> Iterator[RunPattern]:
        for each in self._changes.rare_first(thorough=True):
            kind: Kind = "rest" if each.label in (UNCHANGED, NOT_IN_TEXT) else "change"
            places = {self._entries[index].place for index in each.items}
            found = [location._replace(item=self._entries[location.item].place[1]) for location in each.locations]
            yield RunPattern(
                kind, each.label, each.example, each.name, each.times, places, self._noun, self._step, found
            )

    def _answers(self) -> Iterator[RunPattern]:
        """One pattern for each value of a field that has few. Every result is in at least one."""
        values: dict[str, dict[str, list[_Entry]]] = defaultdict(lambda: defaultdict(list))
        for entry in self._entries:
            for key, text in entry.fields.items():
                values[key][text].append(entry)
        covered = set[Place]()
        for groups in values.values():
            repeats = len(groups) <= MOST_VALUES and any(len(group) > 1 for group in groups.values())
            if repeats and max(map(len, groups)) <= LONGEST_VALUE:
                yield from (self._of("answer", text, group) for text, group in groups.items())
                covered.update(entry.place for group in groups.values() for entry in group)
        if rest := [entry for entry in self._entries if entry.fields and entry.place not in covered]:
            yield self._of("rest", "a result in free text", rest)

    def _of(self, kind: Kind, label: str, entries: list[_Entry]) -> RunPattern:
        places = {entry.place for entry in entries}
        return RunPattern(
            kind,
            label,
            entries[0].example,
            entries[0].name,
            len(entries),
            places,
            self._noun,
            self._step,
            [Location(entry.place[1]) for entry in entries],
        )


def _entry(batch: Batch, outcome: Outcome, occurrences: list[Occurrence]) -> _Entry:
    item = outcome.item
    fields = {key: field_text(key, value)[:SNIPPET] for key, value in (outcome.result or {}).items()}
    if occurrences:
        example = max(occurrences, key=lambda each: each.before.count("\n") - each.after.count("\n"))
    elif fields:
        given = ", ".join(field_text(key, value) for key, value in (item.row or {}).items())[:SNIPPET]
        example = Occurrence((A_RESULT,), given, ", ".join(fields.values())[:SNIPPET])
    else:
        example = Occurrence((NOT_IN_TEXT if outcome.changes else UNCHANGED,))
    lost = sum(len(split_lines(text_of(c.before))) - len(split_lines(text_of(c.after))) for c in outcome.changes)
    return _Entry((batch.number, item.number), item.name, example, lost, fields)


def _changed_words(occurrence: Occurrence) -> set[str]:
    old, new = set(WORD.findall(occurrence.before)), set(WORD.findall(occurrence.after))
    return {f"-{word}" for word in old - new} | {f"+{word}" for word in new - old}
