"""`items.from`: an earlier step's rows as items. They come from the ledger, whatever became of the output file."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, repeat

from orchestrator.core.item import Item
from orchestrator.ledger.ledger import StepLedger
from orchestrator.sources.columns import find_column
from orchestrator.sources.output_rows import (
    MISSING,
    data_fields,
    declared_fields,
    our_columns,
    output_rows,
    own_fields,
    scan_columns,
)
from orchestrator.sources.rows import RowSource
from orchestrator.sources.source import NoItems
from orchestrator.sources.where import Where

UNFINISHED = "it did not finish"


class ResultSource(RowSource):
    @property
    def _earlier(self) -> StepLedger:
        earlier = self.step and self.step.source_step
        assert earlier
        return earlier

    @property
    def name(self) -> str:
        return f"step {self.recipe.items.from_step}"

    def items(self) -> Iterator[Item]:
        finished = unfinished = 0
        for item in self.selected():
            if item.problem:
                unfinished += 1
            else:
                finished += 1
                yield item
        if unfinished:
            self.notice(f"Items that are left out, since they did not finish in earlier steps: {unfinished:,}.")
        if not finished:
            raise NoItems(f"No items: {self.name} has no finished rows.", is_clean=True)

    def known_columns(self) -> list[str]:
        own, results = self._columns
        return list(dict.fromkeys([*own, *results.values(), *_promised_columns(self._earlier)]))

    def read(self) -> Iterator[tuple[int, Item]]:
        self._tell_of_renamed()
        return enumerate(chain(self._finished(), _unfinished(self._earlier)), 1)

    @cached_property
    def _columns(self) -> tuple[list[str], dict[str, str]]:
        return scan_columns(self._earlier.recipe, output_rows(self._earlier))

    def _tell_of_renamed(self) -> None:
        """Warns of a name that both the earlier step's input and its result have, since it means the input's column."""
        renamed = {field: column for field, column in self._columns[1].items() if field != column}
        named = self.recipe.items.named_columns
        for key, column in named:
            if (field := find_column(column, renamed)) and (key, renamed[field]) not in named:
                self.notice(
                    f"items.{key}: '{column}' is a column of the input of {self.name}. "
                    f"For that step's result, write '{renamed[field]}'."
                )

    def _finished(self) -> Iterator[Item]:
        earlier = self._earlier
        names, ours = self._columns[1], our_columns(earlier.recipe)
        for row in output_rows(earlier):
            if not row.why_unfinished:
                hidden = _hidden_columns(row.item, earlier)
                yield Item(row=data_fields(row, names, ours), origins=(row.item.number,), hidden=hidden)


def _promised_columns(step: StepLedger) -> Iterator[str]:
    """The columns that the recipe lets the step's rows have, even if no row has them this time."""
    yield from declared_fields(step.recipe)
    if step.recipe.items.kind == "aggregate":
        yield MISSING
    elif step.source_step:
        yield from _promised_columns(step.source_step)


def _hidden_columns(item: Item, step: StepLedger) -> tuple[str, ...]:
    """What later steps do not show. `_missing` is hidden too, or each change in that count would cost a request."""
    if item.rows is not None:
        return (MISSING,) if item.missing or item.unplaced else ()
    if (columns := step.recipe.items.columns) is None:
        return item.hidden
    own = own_fields(item, our_columns(step.recipe))
    shown = {find_column(name, own) for name in columns} | item.values.keys()
    return tuple(name for name in own if name not in shown)


def _unfinished(step: StepLedger) -> Iterator[Item]:
    """The step's own unfinished items, and those that never reached it. Each has the columns known so far."""
    tally, items, unplaced = step.items.tally(), step.recipe.items, 0
    if tally.done < tally.total or items.kind == "aggregate":
        for status in step.items.statuses():
            item, unplaced = status.item, status.item.unplaced
            # An aggregate with no rows only stands for those that are missing from it.
            missing = item.missing + (status.state != "done" and item.rows != [])
            yield from repeat(Item(row=own_fields(item, our_columns(step.recipe)), problem=UNFINISHED), missing)
    yield from repeat(Item(row={}, problem=UNFINISHED), unplaced)
    if items.kind == "row" and (earlier := step.source_step):
        yield from filter(Where(items.where).keeps, _unfinished(earlier))
