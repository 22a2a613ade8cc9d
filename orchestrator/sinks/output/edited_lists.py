"""Corrections in a step with `output.each`: an item's list becomes the rows that the output file has for it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from orchestrator.core.wording import some
from orchestrator.ledger.items import ItemStatus
from orchestrator.recipe.fields import element_fields, row_schema
from orchestrator.sinks.output.edits import EditedOutput, RowEdit
from orchestrator.sinks.output.formats.base import Cells
from orchestrator.sinks.output.pairing import Pair, pair_rows
from orchestrator.sinks.output.reformatting import as_text, loose_form
from orchestrator.sinks.output.result_reader import ResultReader
from orchestrator.sinks.output.table import own_cells
from orchestrator.sources.output_rows import ERROR, split_result


class EditedLists(EditedOutput):
    @property
    def gives_text(self) -> bool:
        return False

    def absorb(self, edits: Sequence[RowEdit]) -> None:
        """The run writes the whole file anew, so its copy need not follow."""

    def edits(self) -> list[RowEdit]:
        changed = {self._owner(pair) for pair in self._pairs() if not self._is_unchanged(pair)}
        if not changed:
            return []
        pairs, owners = defaultdict[str, list[Pair]](list), defaultdict[str, list[ItemStatus]](list)
        for pair in self._pairs():
            if (key := self._owner(pair)) in changed:
                pairs[key].append(pair)
        for status in self._step.items.statuses():
            if (key := self._key(own_cells(self._step.recipe, status.item))) in changed:
                owners[key].append(status)
        edits, unread = [], defaultdict[str, list[str]](list)
        for key, rows in pairs.items():
            kept = sorted((pair for pair in rows if pair.found), key=lambda pair: pair.found.line if pair.found else 0)
            if not kept:
                why = "all their rows are gone. To drop an item's last record, empty its cells instead"
                unread[why] += [status.item.name for status in owners[key]]
            elif len(owners[key]) != 1:
                why = "their input columns fit no item, or several. Use `orchestrator review`"
                unread[why] += [f"line {pair.found.line}" for pair in kept if pair.found]
            elif edit := self._edit(owners[key][0], kept):
                edits.append(edit)
        for why, names in unread.items():
            if names:
                self._notice(f"No corrections are read from {self._name} for {some(names)}: {why}.")
        return edits

    def _pairs(self) -> Iterator[Pair]:
        return pair_rows(self._written_rows(), self._found_rows(), self._columns)

    def _key(self, cells: Cells) -> str:
        return json.dumps([loose_form(cells.get(name)) for name in self._columns.inputs])

    def _owner(self, pair: Pair) -> str:
        row = pair.written or pair.found
        assert row
        return self._key(row.values)

    def _is_unchanged(self, pair: Pair) -> bool:
        return bool(pair.written and pair.found and not self._changed_cells(pair.written.values, pair.found.values))

    def _edit(self, status: ItemStatus, kept: Sequence[Pair]) -> RowEdit | None:
        """None if the user's copy is from before the item was done."""
        output = self._step.recipe.output
        assert output and output.each
        fields = element_fields(output)
        others = set(output.result_schema.get("properties", {})) - {output.each}
        # Rows that the user has not touched keep their exact values, which a cell may not tell.
        known = {self._spelt(row): row for row in split_result(status.result or {}, output.each)}
        given, elements = dict[str, object](), list[object]()
        for pair in kept:
            row = self._typed(pair, known)
            element = {name: value for name, value in row.items() if name not in others}
            is_blank = not any(as_text(value).strip() for value in element.values())
            if is_blank and pair.found and pair.found.values.get(ERROR):
                return None
            if not is_blank or self._is_unchanged(pair):
                elements.append(element.get(output.each) if [*fields] == [output.each] else element)
            was = status.result or {}
            given |= {
                name: row[name]
                for name in others & row.keys()
                if row[name] != was.get(name) and (pair.written or row[name])
            }
        return RowEdit(status, 0, {}, given | {output.each: elements})

    def _spelt(self, row: Cells) -> str:
        return self._cells_text([self.format.cell(row.get(name)) for name in self._columns.results])

    def _cells_text(self, cells: Sequence[object]) -> str:
        return json.dumps([as_text(self.format.comparable(cell)) for cell in cells])

    def _typed(self, pair: Pair, known: dict[str, Cells]) -> Cells:
        assert pair.found
        columns, cells = self._columns.results, pair.found.values
        start: Cells | None = None
        if pair.written:
            written = pair.written.values
            start = known.get(self._cells_text([written.get(column) for column in columns.values()]))
            cells = (written if start is None else {}) | self._changed_cells(written, cells)
        given = {name: cells[column] for name, column in columns.items() if column in cells}
        return self._reader.read(start or {}, given, is_text=self.format.has_text_cells)

    @cached_property
    def _reader(self) -> ResultReader:
        recipe = self._step.recipe
        assert recipe.output
        output = recipe.output.model_copy(update={"result_schema": row_schema(recipe.output)})
        return ResultReader(recipe.model_copy(update={"output": output}))
