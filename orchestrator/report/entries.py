"""What the page lists and searches: an entry for each outcome, and for each item that has none in place."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.core.changes import Batch, Outcome
from orchestrator.core.item import Item
from orchestrator.core.keys import without_keys
from orchestrator.core.markup import as_json
from orchestrator.core.wording import count
from orchestrator.ledger.items import ItemStatus
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.scope import step_of
from orchestrator.ledger.verdicts import VerdictStore
from orchestrator.report.diffs import Diff, file_diffs
from orchestrator.report.table import Cell, ReportTable
from orchestrator.report.text import clipped, shown
from orchestrator.views.diff_lines import remark_line

TAKEN_BACK = "taken back"
MOST_ROWS = 5_000
LONGEST_WHEN_FULL = 100


class Detail(NamedTuple):
    title: str
    lines: list[str]


class Entry(NamedTuple):
    """With `output.each`, there is one for each element of the result's list."""

    item: int
    batch: int
    """0 if the item is in no batch."""
    name: str
    state: str
    """The item's, unless this work on it is taken back. A refresh or a new round may have retired or replaced it."""
    tags: list[str]
    given: list[Cell]
    result: list[Cell]
    diffs: list[Diff]
    details: list[Detail]
    origins: Sequence[int]
    reason: int = 0
    """For a failed item: which of the reasons it has, from 1."""


class EntryMaker:
    def __init__(self, ledger: Ledger) -> None:
        self.tables = [ReportTable(step.recipe) if step.recipe.output else None for step in ledger.steps]
        self._retired = ledger.items.states(ledger.items.retired())
        self._labels = {
            label for table in self.tables if table for each in table.columns().result for label in each.labels
        }
        self._verdicts = {(each.batch, each.item): each.verdict for each in VerdictStore(ledger).drawn()}
        self._samples = defaultdict[int, list[str]](list)
        for step in ledger.steps:
            for number, sample in enumerate((each for each in step.samples.all() if each.size), 1):
                for item in sample.asked:
                    self._samples[item].append(f"sample {number}")

    def of_outcome(self, batch: Batch, outcome: Outcome, stored: Outcome) -> list[Entry]:
        """`outcome` is the stored one without its secrets."""
        item, table = outcome.item, self.tables[batch.step]
        state = self._retired.get(item.number, outcome.state)
        entry = self._entry(item, batch.number, state if outcome.undone_after is None else TAKEN_BACK)
        entry.tags.extend(self._tags(batch, outcome))
        entry.details.extend(_history(outcome))
        entry.diffs.extend(file_diffs(outcome, stored, batch.number))
        if table is None or outcome.result is None:
            return [entry]
        rows = table.result_rows(outcome.result)
        entry.diffs.extend(table.rewrites(item, outcome.result, batch.number))
        return [
            entry._replace(result=rows[0]),
            *(entry._replace(result=row, diffs=[], details=[], origins=()) for row in rows[1:]),
        ]

    def of_unfinished(self, status: ItemStatus, reason: int = 0) -> Entry:
        """The status must have been through `status_without_secrets`."""
        entry = self._entry(status.item, 0, status.state)
        if status.error:
            entry.details.insert(0, _detail("Why it failed", status.error))
        return entry._replace(reason=reason)

    def abridged(self, entry: Entry) -> Entry:
        """Shortens an entry once the report is full. Names and labels stay, so that all counts and filters hold."""
        way = f"diff --batch {entry.batch}" if entry.batch else "status --json"
        left_out = f"The report is full: orchestrator {way}"
        return entry._replace(
            given=[*map(self._short_cell, entry.given)],
            result=[*map(self._short_cell, entry.result)],
            diffs=[diff._replace(lines=[remark_line(left_out)]) for diff in entry.diffs if diff.path],
            details=[detail._replace(lines=[left_out]) for detail in entry.details],
        )

    def _short_cell(self, cell: Cell) -> Cell:
        if isinstance(cell, list):
            return [*map(self._short_value, cell)]
        return cell and self._short_value(cell)

    def _short_value(self, value: str) -> str:
        return value if len(value) <= LONGEST_WHEN_FULL or value in self._labels else clipped(value, LONGEST_WHEN_FULL)

    def _entry(self, item: Item, batch: int, state: str) -> Entry:
        table = self.tables[step_of(item.number)]
        given, tags = table.given_cells(item) if table else [], [*self._samples.get(item.number, ())]
        if item.findings:
            tags.append("has findings")
        details = list(_inputs(item, has_table=table is not None))
        return Entry(item.number, batch, shown(item.name), state, tags, given, [], [], details, item.origins)

    def _tags(self, batch: Batch, outcome: Outcome) -> list[str]:
        verdict = self._verdicts.get((batch.number, outcome.item.number))
        tags = {
            "changes files": outcome.changes,
            "flagged": batch.flag,
            "retried": outcome.tries > 1,
            "redone": outcome.comment,
            "kept": outcome.approved and outcome.undone_after is None,
            "skipped" if verdict == "skipped" else f"judged {verdict}": verdict,
        }
        return [tag for tag, holds in tags.items() if holds]


def _inputs(item: Item, *, has_table: bool) -> Iterator[Detail]:
    if item.findings:
        yield _detail(count(len(item.findings), "finding"), "\n".join(map(str, item.findings)))
    if item.rows is not None:
        lines = [clipped(as_json(row)) for row in item.rows[:MOST_ROWS]]
        if len(item.rows) > MOST_ROWS:
            lines.append(f"and {count(len(item.rows) - MOST_ROWS, 'more row')}, which the report leaves out")
        yield Detail(f"{count(len(item.rows), 'row')} in this group", lines)
    if not has_table and (item.row or item.text):
        yield _detail("Input", item.text or as_json(item.row))
    if item.group:
        yield _detail("Goes together with the other items of", item.group)


def _history(outcome: Outcome) -> Iterator[Detail]:
    if outcome.comment:
        yield _detail("Redone with the comment", outcome.comment)
    if outcome.tries > 1:
        yield Detail("Tries", [str(outcome.tries)])
    if outcome.check_output.strip():
        yield _detail("The check passed, and printed", outcome.check_output)


def _detail(title: str, text: str) -> Detail:
    return Detail(title, [clipped(line) for line in without_keys(text).strip("\n").split("\n")])
