"""Finds the results that the user has changed in the output file, by comparing it with what the run last wrote."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.core.events import Notify
from orchestrator.core.frozen import frozen
from orchestrator.core.wording import some
from orchestrator.ledger.items import ItemStatus
from orchestrator.ledger.ledger import StepLedger
from orchestrator.recipe.labels import can_be_text
from orchestrator.sinks.output.formats.base import Cells
from orchestrator.sinks.output.formats.registry import format_of
from orchestrator.sinks.output.pairing import Pair, pair_rows
from orchestrator.sinks.output.reformatting import as_text, is_reformatted
from orchestrator.sinks.output.table import columns_of, own_cells
from orchestrator.sources.columns import find_column
from orchestrator.sources.output_rows import BY, ERROR, output_rows
from orchestrator.sources.tables.rows_file import Row
from orchestrator.workspace import files


@frozen
class RowEdit:
    status: ItemStatus
    place: int
    """The row's index among those that the run wrote."""
    cells: Cells
    """The cells that the user has changed, by column."""
    given: Cells
    """The same values by the result's field. If the item has no result yet, the row's other values are here too."""


@dataclass
class _Differences:
    changed: dict[int, tuple[Row, Cells]] = field(default_factory=dict)
    """By place: the row as it was written, and the cells that differ."""
    unknown: list[int] = field(default_factory=list)
    """The lines of the user's file whose rows match none that the run wrote."""
    reformatted: list[int] = field(default_factory=list)
    """The lines whose results differ only in the way that a spreadsheet's saving would explain."""


class EditedOutput:
    """`written` is the run's copy of what it last wrote to `file`. Both are read a row at a time."""

    def __init__(self, step: StepLedger, written: Path, file: Path, notice: Notify) -> None:
        self._step, self._written, self._file, self._notice = step, written, file, notice
        self._name, self.format = step.outline.output or "", format_of(step.recipe)
        self._columns = columns_of(step.recipe, output_rows(step))
        self._header = self.format.header(written)
        if self.format.has_header:
            self._columns = self._columns.among(self._header)
        results = self._columns.results.items()
        self._text_columns = {column for name, column in results if can_be_text(step.recipe, name)}

    @property
    def gives_text(self) -> bool:
        """Whether the values of an edit have yet to be read as the schema wants them."""
        return self.format.has_text_cells

    def edits(self) -> list[RowEdit]:
        """Raises `InputError` if the file is no longer a table."""
        found = _Differences()
        for pair in pair_rows(self._written_rows(), self._found_rows(), self._columns):
            self._compare(pair, found)
        if found.unknown:
            self._notice(
                f"{self._name} has rows that match none that the run wrote, so their values are not taken as "
                f"corrections: {_lines(found.unknown)}. Rows are known by their input columns, or by items.id."
            )
        if found.reformatted:
            self._notice(
                f"{self._name} has results that differ only as if a spreadsheet had saved them, which is no "
                f"correction: {_lines(found.reformatted)}. If you meant it, set the value in `orchestrator review`."
            )
        edits = list(self._with_items(found.changed))
        if lost := len(found.changed) - len(edits):
            self._notice(f"Edits to {self._name} are for rows that the run no longer has ({lost:,}).")
        return edits

    def _compare(self, pair: Pair, found: _Differences) -> None:
        if pair.found is None or (pair.written and pair.written.values == pair.found.values):
            return
        theirs, names = pair.found.values, self._columns.results.values()
        is_blank = not any(as_text(theirs.get(name)).strip() for name in names)
        if pair.written is None:
            if not is_blank:
                found.unknown.append(pair.found.line)
            return
        if is_blank and theirs.get(ERROR):
            return  # The user's copy is from before the row was done.
        ours = pair.written.values
        cells = self._changed_cells(ours, theirs)
        for name in (name for name in self._results_in(theirs) if name not in cells):
            if _is_other_text(ours.get(name), theirs.get(name), name in self._text_columns):
                found.reformatted.append(pair.found.line)
        if cells:
            found.changed[pair.written.line] = pair.written, cells

    def _results_in(self, row: Cells) -> list[str]:
        """A column that is gone from the header says nothing of its cells."""
        return [name for name in self._columns.results.values() if name in row or not self.format.has_header]

    def _changed_cells(self, ours: Cells, theirs: Cells) -> Cells:
        return {
            name: theirs.get(name)
            for name in self._results_in(theirs)
            if self.format.is_edit(ours.get(name), theirs.get(name), holds_text=name in self._text_columns)
        }

    def _with_items(self, changed: dict[int, tuple[Row, Cells]]) -> Iterator[RowEdit]:
        """Finds the item of each changed row. Among equal rows, the nth row belongs to the nth item."""
        if not changed:
            return
        wanted, seen, places = {self._inputs(row.values) for row, _ in changed.values()}, Counter[str](), {}
        for row in self._written_rows():
            if (key := self._inputs(row.values)) in wanted:
                seen[key] += 1
                if row.line in changed:
                    places[key, seen[key]] = row.line
        seen.clear()
        for status in self._step.items.statuses():
            if (key := self._inputs(own_cells(self._step.recipe, status.item))) in wanted:
                seen[key] += 1
                if (place := places.get((key, seen[key]))) is not None:
                    row, cells = changed[place]
                    known = cells if status.result else row.values | cells
                    given = {name: known[column] for name, column in self._columns.results.items() if column in known}
                    yield RowEdit(status, place, cells, given)

    def _inputs(self, row: Cells) -> str:
        return json.dumps(
            [self.format.comparable(row.get(name, self.format.cell(None))) for name in self._columns.inputs],
            sort_keys=True,
        )

    def absorb(self, edits: Sequence[RowEdit]) -> None:
        """Writes recorded corrections into the run's copy, so that they are not found as edits again."""
        cells = {edit.place: edit.cells for edit in edits}

        def rows() -> Iterator[Cells]:
            return (row.values | cells.get(row.line, {}) for row in self._written_rows())

        with files.replacing(self._written) as out:
            self.format.rewrite(out.buffer, self._header, rows, like=self._written)

    def is_only_saved_again(self) -> bool:
        """Whether the user's copy has the run's rows in the run's order, and nothing else."""
        try:
            return all(
                ours and theirs and (ours.values == theirs.values or _is_saved_again(ours.values, theirs.values))
                for ours, theirs in zip_longest(self._written_rows(), self._found_rows())
            )
        except InputError:
            return False

    def _written_rows(self) -> Iterator[Row]:
        return (Row(place, row) for place, row in enumerate(self.format.rows(self._written)))

    def _found_rows(self) -> Iterator[Row]:
        """The rows of the user's copy, with each column spelt as the run spells it."""
        ours, renamed = [*self._columns.inputs, *self._columns.results.values(), BY, ERROR], dict[str, str]()
        for row in self.format.edited_rows(self._file, self._name, self._written):
            if not renamed and self.format.has_header:
                self._tell_of_missing(row.values)
            for name in row.values.keys() - renamed.keys():
                column = find_column(name, ours)
                renamed[name] = column if column and column not in row.values else name
            yield Row(row.line, {renamed[name]: value for name, value in row.values.items()})

    def _tell_of_missing(self, row: Cells) -> None:
        if missing := [name for name in self._columns.results.values() if find_column(name, row) is None]:
            self._notice(f"{self._name} no longer has the column {some(missing)}, so no correction of it is read.")


def _is_saved_again(written: Cells, found: Cells) -> bool:
    return all(name in (BY, ERROR) or is_reformatted(written.get(name), found.get(name)) for name in written | found)


def _is_other_text(written: Any, found: Any, holds_text: bool) -> bool:
    """Nobody needs to hear that the boolean `true` has become `TRUE`, or the number 1.0 has become 1."""
    before = as_text(written)
    with suppress(ValueError, RecursionError):
        if not (holds_text or isinstance(json.loads(before), str)):
            return False
    return before.splitlines() != as_text(found).splitlines()


def _lines(numbers: list[int]) -> str:
    return f"line {some([str(number) for number in sorted(set(numbers))])}"
