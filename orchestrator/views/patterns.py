"""Sorts a run's changes and results into patterns, the unusual ones first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, Literal, NamedTuple

from orchestrator.core.changes import USER, Batch, Outcome, Place
from orchestrator.core.wording import count
from orchestrator.diff.answers import FREE_TEXT, AnswerPattern, result_example
from orchestrator.diff.labels import pieces_of
from orchestrator.diff.occurrences import NOT_IN_TEXT, UNCHANGED, occurrences_in
from orchestrator.diff.patterns import Location, Occurrence, Pattern, Patterns
from orchestrator.ledger.ledger import Ledger, StepLedger
from orchestrator.views.diff_lines import given_fields, lines_lost
from orchestrator.views.wording import in_step
from orchestrator.workers.occurrences import answers_for

# A deletion is big if an item loses this many lines, and several times what the usual item loses.
BIG_DELETION, TIMES_THE_USUAL = 10, 3
PatternKind = Literal["change", "answer", "warning", "rest"]


@dataclass
class RunPattern:
    """A pattern among the outcomes that are in place."""

    kind: PatternKind
    """A `warning` says how its items came about, such as by a retry. `rest` holds the items with no pattern."""
    label: str
    example: Occurrence
    where: str
    """The item that the example is from."""
    times: int
    places: set[Place]
    ids: set[str]
    """The ids of its items. There are fewer than places if a refresh or a later round has done an item again."""
    noun: str
    step: str | None
    locations: list[Location]
    """Every occurrence, the example's first, by its item's number. An item has at most one outcome in place."""
    variants: dict[str, list[Location]]
    """The locations by their most exact labels, which stay as they are when other items are undone or redone."""
    is_rare: bool = False
    field: str = ""
    value: Any = None
    """What an answer stands for. Of a list it is one element, and with `output.each` the field may be an element's."""

    @property
    def pieces(self) -> list[str]:
        """The label, in pieces of which every second one is the user's own text."""
        return pieces_of(self.label) if self.kind == "change" else [self.label]

    @property
    def amount(self) -> str:
        items = count(len(self.ids), self.noun)
        is_once_each = self.kind == "warning" or (self.kind != "change" and self.times == len(self.ids))
        return in_step(items if is_once_each else f"{count(self.times, 'time')} in {items}", self.step)


class PatternFinder:
    def __init__(self, ledger: Ledger) -> None:
        self._steps = [_StepPatterns(step) for step in ledger.steps]
        self._retired = ledger.items.retired()

    def add(self, batch: Batch, outcome: Outcome) -> None:
        """Takes any outcome, and counts those that a worker made and that are still in force."""
        # A retired item's changes to files stay in place. Whatever else was said of it no longer holds.
        is_outdated = not outcome.changes and outcome.item.number in self._retired
        # A verdict on the run's work must not take the user's corrections with it.
        if outcome.undone_after is None and not is_outdated and batch.worker != USER:
            self._steps[batch.step].add(batch, outcome)

    def unusual_first(self) -> list[RunPattern]:
        found = [pattern for step in self._steps for pattern in step.unusual_first()]
        return sorted(found, key=lambda pattern: (pattern.kind != "warning", not pattern.is_rare))


def find_patterns(ledger: Ledger) -> list[RunPattern]:
    with ledger.database.snapshot():
        finder = PatternFinder(ledger)
        for batch, outcomes in ledger.batches.kept():
            for outcome in outcomes:
                finder.add(batch, outcome)
    return finder.unusual_first()


class _Loss(NamedTuple):
    """An item that has lost many lines, with the place where it lost most."""

    lines: int
    item: int
    name: str
    example: Occurrence


class _StepPatterns:
    """What is rare or big is judged within a step."""

    def __init__(self, step: StepLedger) -> None:
        self._step, self._noun = step.step_name, "item"
        self._changes, self._answers = Patterns(with_locations=True), answers_for(step.recipe)
        self._places, self._ids = dict[int, Place](), dict[int, str]()
        self._warnings: dict[str, Pattern] = {}
        self._lines_lost, self._losses = list[int](), list[_Loss]()

    def add(self, batch: Batch, outcome: Outcome) -> None:
        item = outcome.item
        self._places[item.number], self._ids[item.number] = (batch.number, item.number), item.id
        self._noun = "file" if item.path else "item"
        occurrences = list(occurrences_in(outcome.changes))
        if outcome.result is not None:
            self._answers.add(item.number, item.name, given_fields(item), outcome.result)
        elif not occurrences:
            occurrences = [Occurrence((NOT_IN_TEXT if outcome.changes else UNCHANGED,))]
        self._changes.add(item.number, item.name, occurrences)
        self._lines_lost.append(lost := sum(map(lines_lost, outcome.changes)))
        if lost >= BIG_DELETION:
            self._losses.append(_Loss(lost, item.number, item.name, _example(outcome, occurrences)))
        if batch.flag:
            self._warn(f"flagged: {' '.join(batch.flag.split())}", outcome, occurrences)
        if outcome.tries > 1:
            self._warn("passed only on a retry", outcome, occurrences)

    def _warn(self, label: str, outcome: Outcome, occurrences: Sequence[Occurrence]) -> None:
        item = outcome.item
        if label not in self._warnings:
            self._warnings[label] = Pattern(label, _example(outcome, occurrences), item.name, first=item.number)
        self._warnings[label].times += 1
        self._warnings[label].items.add(item.number)

    def unusual_first(self) -> Iterator[RunPattern]:
        for warning in (*self._big_deletions(), *self._warnings.values()):
            yield self._of("warning", warning)
        for pattern in self._changes.unusual_first():
            yield self._of("rest" if pattern.label in (UNCHANGED, NOT_IN_TEXT) else "change", pattern)
        for pattern in self._answers.unusual_first():
            yield self._of("rest" if pattern.label == FREE_TEXT else "answer", pattern)

    def _big_deletions(self) -> list[Pattern]:
        usual = median(self._lines_lost or [0])
        big = sorted(
            (loss for loss in self._losses if loss.lines >= TIMES_THE_USUAL * usual), key=lambda loss: -loss.lines
        )
        if not big:
            return []
        locations = [Location(loss.item, loss.example.path, loss.example.hunk) for loss in big]
        items = {loss.item for loss in big}
        return [Pattern("big deletion", big[0].example, big[0].name, len(big), items, big[0].item, locations)]

    def _of(self, kind: PatternKind, found: Pattern) -> RunPattern:
        locations = found.locations or [Location(item) for item in (found.first, *sorted(found.items - {found.first}))]
        pattern = RunPattern(
            kind,
            found.label,
            found.example,
            found.name,
            found.times,
            {self._places[item] for item in found.items},
            {self._ids[item] for item in found.items},
            self._noun,
            self._step,
            locations,
            found.variants or {found.label: locations},
            found.is_rare,
        )
        if isinstance(found, AnswerPattern):
            pattern.field, pattern.value = found.field, found.value
        return pattern


def _example(outcome: Outcome, occurrences: Sequence[Occurrence]) -> Occurrence:
    if not occurrences:
        return result_example(given_fields(outcome.item), outcome.result or {})
    return max(occurrences, key=_lines_removed)


def _lines_removed(occurrence: Occurrence) -> int:
    if hunk := occurrence.hunk:
        return hunk.end - hunk.start - (hunk.new_end - hunk.new_start)
    return occurrence.before.count("\n") - occurrence.after.count("\n")
