"""One pass over the batches: a line for each, its diffs, and the patterns among them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.core.changes import Batch
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.reviews import Cost
from orchestrator.report.diffs import Diff, diffs_of, for_page
from orchestrator.report.text import script_json, shown, without_secrets
from orchestrator.views.changes import batch_text
from orchestrator.views.diff_lines import Line, remark, replaced
from orchestrator.views.patterns import PatternFinder, RunPattern
from orchestrator.views.wording import dollars

# Past this much, a browser is slow to open the page. Later batches list their items without lines.
MOST_CHARACTERS = 50_000_000


class Heading(NamedTuple):
    number: int
    step: str | None
    about: str
    tags: list[str]
    flag: str
    added: int
    removed: int
    entries: list[tuple[int, str]]
    """Item and title of each diff, to search in."""


class PatternRow(NamedTuple):
    label: str
    step: str | None
    times: int
    items: list[int]
    where: str
    """Empty for an answer, which needs no example."""
    example: list[Line]


@dataclass
class Batches:
    headings: list[Heading] = field(default_factory=list)
    bodies: dict[int, str] = field(default_factory=dict)
    """Each batch's diffs as JSON, which the page reads only when the batch is opened."""
    costs: list[Cost] = field(default_factory=list)
    patterns: list[PatternRow] = field(default_factory=list)
    added: int = 0
    removed: int = 0


def read_batches(ledger: Ledger) -> Batches:
    found, finder, size = Batches(), PatternFinder(ledger), 0
    retired = ledger.items.retired()
    for batch in ledger.batches.all():
        diffs: list[Diff] = []
        outcomes = ledger.batches.outcomes(batch.number)
        for stored in outcomes:
            outcome = without_secrets(stored)
            # A retired item's changes to files stay in place, but its result has left the output.
            is_outdated = outcome.result is not None and outcome.item.number in retired
            diffs += diffs_of(outcome, stored, batch.number, ["retired"] if is_outdated else [])
            if outcome.undone_after is None and not is_outdated:
                finder.add(batch, outcome)
        found.added += sum(diff.added for diff in diffs if "undone" not in diff.tags)
        found.removed += sum(diff.removed for diff in diffs if "undone" not in diff.tags)
        retried = any(outcome.tries > 1 for outcome in outcomes)
        found.costs.append(ledger.reviews.cost(batch.number, [outcome.item.number for outcome in outcomes]))
        found.headings.append(_heading(batch, ledger.steps[batch.step].step_name, diffs, found.costs[-1], retried))
        if size > MOST_CHARACTERS:
            instead = [remark(f"The report is full: orchestrator diff --batch {batch.number}")]
            diffs = [diff._replace(lines=diff.lines and instead) for diff in diffs]
        found.bodies[batch.number] = script_json(diffs)
        size += len(found.bodies[batch.number])
    found.patterns = [_row(each) for each in finder.unusual_first() if each.kind in ("change", "answer")]
    return found


def _row(pattern: RunPattern) -> PatternRow:
    items = sorted(item for _, item in pattern.places)
    row = PatternRow(shown(pattern.label), pattern.step, pattern.times, items, "", [])
    if pattern.kind == "answer":
        return row
    lines = replaced(pattern.example.before, pattern.example.after, pattern.example.line, pattern.example.new_line)
    return row._replace(where=shown(pattern.where), example=for_page(lines))


def _heading(batch: Batch, step: str | None, diffs: list[Diff], cost: Cost, retried: bool) -> Heading:
    about = batch_text(batch.items, batch.worker)
    if cost.usd:
        about += f", {dollars(cost.usd, precise=True)}"
    tags = ["flagged"] if batch.flag else []
    if retried:
        tags.append("retried")
    if all("unchanged" in diff.tags for diff in diffs):
        tags.append("unchanged")
    if batch.kept < batch.items:
        tags.append("partly undone" if batch.kept else "undone")
    added, removed = sum(diff.added for diff in diffs), sum(diff.removed for diff in diffs)
    entries = [(diff.item, diff.title) for diff in diffs]
    return Heading(batch.number, step, about, tags, shown(batch.flag or ""), added, removed, entries)
