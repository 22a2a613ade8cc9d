"""The records that the page's script reads. They are lists in JSON, and the names of their fields go with them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from orchestrator.core.changes import digest
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.scope import STEP_BITS, step_of
from orchestrator.ledger.status import Status
from orchestrator.report.batches import BatchRow, ReportContents
from orchestrator.report.diffs import Diff
from orchestrator.report.entries import Detail, Entry, EntryMaker
from orchestrator.report.table import Column, value_text
from orchestrator.report.text import script_json, shown
from orchestrator.views.agreement import has_evidence, promise_text
from orchestrator.views.failures import FailureGroup
from orchestrator.views.patterns import RunPattern

# No one script element comes near the longest string that a browser can hold.
ENTRIES_AT_ONCE = 5_000


class Step(NamedTuple):
    name: str
    given: list[Column]
    result: list[Column]
    has_table: bool
    has_records: bool
    """Whether an item can have several rows, by `output.each`."""
    promise: str


class Occurrence(NamedTuple):
    item: int
    path: str
    hunk: Sequence[int]
    """Empty for the file as a whole."""


class Pattern(NamedTuple):
    id: str
    """Stays the same in a later report of the run, unlike its number."""
    kind: str
    pieces: list[str]
    amount: str
    times: int
    is_rare: bool
    items: list[int]
    occurrences: list[Occurrence]
    column: str
    value: str
    """`column` and `value` are empty unless the pattern is an answer."""


def run_json(ledger: Ledger, status: Status, contents: ReportContents, failures: Sequence[FailureGroup]) -> str:
    steps = []
    for step, standing, table in zip(ledger.steps, status.steps, contents.maker.tables, strict=True):
        given, result = table.columns() if table else ([], [])
        promise = promise_text(standing.agreement) if has_evidence(standing.agreement) else ""
        has_records = bool(step.recipe.output and step.recipe.output.each)
        steps.append(Step(shown(standing.name or ""), given, result, table is not None, has_records, promise))
    records = (Step, Column, BatchRow, Entry, Diff, Detail, Pattern, Occurrence)
    return script_json(
        {
            "fields": {record.__name__: record._fields for record in records},
            "stepSize": 2**STEP_BITS,
            "steps": steps,
            "batches": contents.batches,
            "patterns": [*_patterns(contents.patterns, contents.maker)],
            "reasons": [shown(group.reason) for group in failures],
            "abridged": len(contents.abridged),
        }
    )


def entries_json(contents: ReportContents) -> Iterator[str]:
    rest = iter(contents.entries.values())
    while part := ",".join(islice(rest, ENTRIES_AT_ONCE)):
        yield f"[{part}]"


def _patterns(patterns: Sequence[RunPattern], maker: EntryMaker) -> Iterator[Pattern]:
    """Names are cut short, so two patterns may have the same one."""
    seen = Counter[str]()
    for pattern in patterns:
        name = digest(script_json([pattern.step, shown(pattern.label), value_text(pattern.value)]).encode())[:8]
        seen[name] += 1
        yield _pattern(pattern, name if seen[name] == 1 else f"{name}-{seen[name]}", maker)


def _pattern(pattern: RunPattern, address: str, maker: EntryMaker) -> Pattern:
    table = maker.tables[step_of(pattern.locations[0].item)] if pattern.kind == "answer" else None
    return Pattern(
        address,
        pattern.kind,
        [shown(piece) for piece in pattern.pieces],
        shown(pattern.amount),
        pattern.times,
        pattern.is_rare,
        list(dict.fromkeys(each.item for each in pattern.locations)),
        [Occurrence(each.item, shown(each.path), each.hunk or ()) for each in pattern.locations if each.path],
        shown(table.name_of(pattern.field)) if table else "",
        value_text(pattern.value) if table else "",
    )
