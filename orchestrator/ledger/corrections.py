"""The results that the user has given. Each is an outcome of a batch by `user`, or else waits for its row."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from orchestrator.core.changes import USER, Outcome, digest
from orchestrator.core.frozen import frozen
from orchestrator.core.item import Item
from orchestrator.ledger.items import IS_RETIRED, dump_item, load_item
from orchestrator.ledger.ledger import StepLedger
from orchestrator.ledger.traces import file_digest


@frozen
class Correction:
    """A result together with the input that it is for, so that another listing or run can find its row."""

    item: Item
    result: dict[str, Any]
    fingerprint: str = ""
    """The fingerprint of the item's file, if the item is a file."""
    twin: int | None = None
    """How many equal rows came before it. None once it has been set aside."""
    is_unique: bool = False
    """Whether its id and the columns that the model sees told it from all other rows."""

    @property
    def key(self) -> str:
        return digest(f"{self.item.key(by_id=False)}{self.fingerprint}".encode())


class CorrectionStore:
    def __init__(self, step: StepLedger) -> None:
        self._step, self._db = step, step.database

    def record(self, results: Sequence[tuple[Item, dict[str, Any]]]) -> int:
        """Lands these results as one batch, in place of whatever their items had. Gives the batch's number."""
        step = self._step
        with step.transaction():
            for item, _ in results:
                if batch := step.batches.holding(item.number):
                    step.batches.mark_undone(batch, [item.number])
                elif item.path:
                    values = (item.number, os.fsencode(item.path), self.fingerprint_now(item))
                    self._db.execute("INSERT OR REPLACE INTO inputs VALUES (?, ?, ?)", values)
            step.pending_requests.release_items(item.number for item, _ in results)
            step.step_state.results_due = not step.setup.dry
            outcomes = [Outcome(item, result=result, approved=True) for item, result in results]
            return step.batches.add(USER, step.plan_number, outcomes)

    def fingerprint_now(self, item: Item) -> str:
        return (item.path and file_digest(f"{self._step.setup.root}/{item.path}")) or ""

    def fingerprint_then(self, item: Item) -> str:
        """Returns the fingerprint that the item's file had when the item was done."""
        query = "SELECT fingerprint FROM inputs WHERE item = ? AND path = ?"
        row = item.path and self._db.execute(query, (item.number, os.fsencode(item.path))).fetchone()
        return row[0] if row else self.fingerprint_now(item)

    def in_place(self, *, retired: bool = False) -> Iterator[tuple[Item, dict[str, Any]]]:
        """Yields the corrections of the listed items. With `retired`, yields those of the items that have left."""
        query = f"""SELECT items.*, result FROM batches CROSS JOIN outcomes ON outcomes.batch = batches.number
            CROSS JOIN states USING (item) CROSS JOIN items ON items.number = item
            WHERE worker = ? AND undone_after IS NULL AND ({IS_RETIRED}) = ? AND {self._step.scope.holds("+item")}"""
        for *item, result in self._db.execute(query, (USER, retired)):
            yield load_item(*item), json.loads(result)

    def waiting(self) -> list[Correction]:
        """Returns the corrections whose rows are not in the list at present, newest first."""
        query = """SELECT id, item, result, fingerprint, twin, is_unique FROM waiting_corrections
            WHERE step = ? ORDER BY rowid DESC"""
        return [
            Correction(load_item(0, name, item), json.loads(result), fingerprint, twin, bool(is_unique))
            for name, item, result, fingerprint, twin, is_unique in self._db.execute(query, (self._step.index,))
        ]

    def add_waiting(self, corrections: Iterable[Correction]) -> None:
        """A new correction replaces an earlier one for the same row."""
        rows = (
            (each.key, each.twin, *dump_item(each.item)[1:], json.dumps(each.result), each.fingerprint, each.is_unique)
            for each in corrections
        )
        query = f"INSERT OR REPLACE INTO waiting_corrections VALUES ({self._step.index}, ?, ?, ?, ?, ?, ?, ?)"
        with self._db.transaction():
            self._db.executemany(query, rows)

    def set_waiting(self, corrections: Sequence[Correction]) -> None:
        """Replaces all waiting corrections with these, which are newest first."""
        with self._db.transaction():
            self._db.execute("DELETE FROM waiting_corrections WHERE step = ?", (self._step.index,))
            self.add_waiting(reversed(corrections))
