"""One pass over the batches: a line for each, its diffs, and the patterns among them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.core.changes import Batch
from orchestrator.ledger.ledger import Ledger
from orchestrator.report.diffs import Diff, diffs_of, readable
from orchestrator.report.lines import remark
from orchestrator.report.patterns import PatternCounter
from orchestrator.report.text import dollars, script_json, shown
from orchestrator.report.usage import BatchUsage
from orchestrator.views.wording import batch_text

# Past this much, a browser is slow to open the page. Later batches list their items without lines.
MOST_CHARACTERS = 50_000_000


class Heading(NamedTuple):
    number: int
    about: str
    tags: list[str]
    flag: str
    added: int
    removed: int
    entries: list[tuple[int, str]]
    """Item and title of each diff, to search in."""


@dataclass
class Batches:
    headings: list[Heading] = field(default_factory=list)
    bodies: dict[int, str] = field(default_factory=dict)
    """Each batch's diffs as JSON, which the page reads only when the batch is opened."""
    patterns: PatternCounter = field(default_factory=PatternCounter)
    added: int = 0
    removed: int = 0


def read_batches(ledger: Ledger, usage: Mapping[int, BatchUsage]) -> Batches:
    found, size = Batches(), 0
    for batch in ledger.batches.all():
        diffs: list[Diff] = []
        outcomes = ledger.batches.outcomes(batch.number)
        for outcome in outcomes:
            changes = readable(outcome.changes)
            diffs += diffs_of(outcome, changes, batch.number)
            if outcome.undone_after is None:
                found.patterns.add(outcome, changes)
        found.added += sum(diff.added for diff in diffs if "undone" not in diff.tags)
        found.removed += sum(diff.removed for diff in diffs if "undone" not in diff.tags)
        retried = any(outcome.tries > 1 for outcome in outcomes)
        found.headings.append(_heading(batch, diffs, usage.get(batch.number), retried))
        if size > MOST_CHARACTERS:
            instead = [remark(f"The report is full: orchestrator diff --batch {batch.number}")]
            diffs = [diff._replace(lines=diff.lines and instead) for diff in diffs]
        found.bodies[batch.number] = script_json(diffs)
        size += len(found.bodies[batch.number])
    return found


def _heading(batch: Batch, diffs: list[Diff], usage: BatchUsage | None, retried: bool) -> Heading:
    about = batch_text(batch.items, batch.worker)
    if usage and usage.usd:
        about += f", {dollars(usage.usd)}"
    tags = ["flagged"] if batch.flag else []
    if retried:
        tags.append("retried")
    if all("unchanged" in diff.tags for diff in diffs):
        tags.append("unchanged")
    if batch.kept < batch.items:
        tags.append("partly undone" if batch.kept else "undone")
    added, removed = sum(diff.added for diff in diffs), sum(diff.removed for diff in diffs)
    entries = [(diff.item, diff.title) for diff in diffs]
    return Heading(batch.number, about, tags, shown(batch.flag or ""), added, removed, entries)
