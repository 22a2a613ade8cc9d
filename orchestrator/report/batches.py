"""One pass over the batches: the figures of each, its entries, and the patterns among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.core.changes import Batch, Outcome, Place
from orchestrator.core.wording import worker_name
from orchestrator.ledger.items import ItemStatus
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.reviews import Cost
from orchestrator.report.entries import TAKEN_BACK, Entry, EntryMaker
from orchestrator.report.text import script_json, shown
from orchestrator.views.changes import count_files
from orchestrator.views.failures import FailureGroup
from orchestrator.views.patterns import PatternFinder, RunPattern
from orchestrator.views.secrets import status_without_secrets, without_secrets
from orchestrator.views.wording import dollars

# Past this much, a browser is slow to open the page, so later entries are abridged.
MOST_CHARACTERS = 50_000_000
# The first patterns keep their examples even then.
PATTERNS_KEPT = 50


class BatchRow(NamedTuple):
    number: int
    step: int
    plan: int
    worker: str
    items: int
    tags: list[str]
    flag: str
    added: int
    removed: int
    requests: int
    tokens: int
    peak: int
    usd: float | None
    cost: str


@dataclass
class ReportContents:
    maker: EntryMaker
    batches: list[BatchRow] = field(default_factory=list)
    entries: dict[Place, str] = field(default_factory=dict)
    """They are kept as the elements of a JSON list, which take a fraction of the records' memory."""
    abridged: set[Place] = field(default_factory=set)
    patterns: list[RunPattern] = field(default_factory=list)
    size: int = 0
    added: int = 0
    removed: int = 0
    """The lines added and removed are those of the work that is in place, as in `diff --stat`."""
    paths: dict[int, list[tuple[str, str]]] = field(default_factory=dict)
    """For each batch, the old name, if any, and the path of each file whose change is in place."""

    @property
    def files_changed(self) -> int:
        return count_files(pair for batch in sorted(self.paths) for pair in self.paths[batch])

    def add(self, entries: Sequence[Entry], *, whole: bool = False) -> None:
        place = (entries[0].batch, entries[0].item)
        if self.size > MOST_CHARACTERS and not whole and (short := [*map(self.maker.abridged, entries)]) != entries:
            entries = short
            self.abridged.add(place)
        self.entries[place] = script_json(entries)[1:-1]
        self.size += len(self.entries[place])


def read_contents(ledger: Ledger, maker: EntryMaker, failures: Sequence[FailureGroup]) -> ReportContents:
    """Failures come first, so that they have room. Then comes the last step, whose results the others lead up to."""
    found, finder = ReportContents(maker), PatternFinder(ledger)
    for number, group in enumerate(failures, 1):
        for failure in group.failures:
            found.add([maker.of_unfinished(failure, number)])
    for step in reversed(ledger.steps):
        for batch in step.batches.all():
            _add_batch(ledger, batch, found, finder)
    found.batches.sort(key=lambda row: row.number)
    for status in _without_work(ledger):
        found.add([maker.of_unfinished(status_without_secrets(status))])
    found.patterns = finder.unusual_first()
    _restore_examples(ledger, found)
    return found


def _add_batch(ledger: Ledger, batch: Batch, found: ReportContents, finder: PatternFinder) -> None:
    outcomes, entries = ledger.batches.outcomes(batch.number), list[Entry]()
    for stored in outcomes:
        outcome = without_secrets(stored)
        finder.add(batch, outcome)
        found.add(own := found.maker.of_outcome(batch, outcome, stored))
        entries += own
    cost = ledger.reviews.cost(batch.number, [outcome.item.number for outcome in outcomes])
    found.batches.append(_row(batch, outcomes, entries, cost))
    in_place = [each for each in entries if each.state != TAKEN_BACK]
    added, removed = _line_counts(in_place)
    found.added, found.removed = found.added + added, found.removed + removed
    found.paths[batch.number] = [
        (diff.renamed_from, diff.path) for each in in_place for diff in each.diffs if diff.path
    ]


def _without_work(ledger: Ledger) -> Iterator[ItemStatus]:
    """The items that have no outcome in place, and have not failed."""
    for step in ledger.steps:
        yield from step.items.statuses("undone")
        yield from step.items.statuses("pending")
    retired = [item for item, state in ledger.items.states(ledger.items.retired()).items() if state == "retired"]
    yield from ledger.items.statuses_among([item for item in retired if not ledger.batches.holding(item)])


def _restore_examples(ledger: Ledger, found: ReportContents) -> None:
    items = {pattern.locations[0].item for pattern in found.patterns[:PATTERNS_KEPT]}
    for number, item in found.abridged & {(ledger.batches.holding(item), item) for item in items}:
        stored = next(each for each in ledger.batches.outcomes(number) if each.item.number == item)
        found.add(found.maker.of_outcome(ledger.batches.get(number), without_secrets(stored), stored), whole=True)
        found.abridged.remove((number, item))


def _line_counts(entries: Sequence[Entry]) -> tuple[int, int]:
    diffs = [diff for entry in entries for diff in entry.diffs if diff.path]
    return sum(diff.added for diff in diffs), sum(diff.removed for diff in diffs)


def _row(batch: Batch, outcomes: Sequence[Outcome], entries: Sequence[Entry], cost: Cost) -> BatchRow:
    tags = {
        "flagged": batch.flag,
        "retried": any(outcome.tries > 1 for outcome in outcomes),
        "unchanged": all(outcome.state == "unchanged" for outcome in outcomes),
        "partly undone" if batch.kept else "undone": batch.kept < batch.items,
    }
    added, removed = _line_counts(entries)
    return BatchRow(
        number=batch.number,
        step=batch.step,
        plan=batch.plan,
        worker=worker_name(batch.worker),
        items=batch.items,
        tags=[tag for tag, holds in tags.items() if holds],
        flag=shown(batch.flag or ""),
        added=added,
        removed=removed,
        requests=cost.requests,
        tokens=cost.tokens,
        peak=cost.peak_tokens,
        usd=cost.usd,
        cost=dollars(cost.usd, precise=True) if cost.requests else "",
    )
