"""Answers that have been paid for and have not landed yet. `ItemStore` deletes them as it changes items' states."""

import json
from collections.abc import Iterable, Sequence

from orchestrator.core.item import Item
from orchestrator.ledger.database import Database
from orchestrator.ledger.items import RETIRED_ITEMS
from orchestrator.ledger.scope import Scope


class AnswerStore:
    def __init__(self, database: Database, scope: Scope) -> None:
        self._db, self._ours = database, scope.holds("item")

    def save(self, answers: Iterable[tuple[Item, str, str]]) -> None:
        """Each is kept under a key that names all it was made from."""
        rows = [(item.number, key, body) for item, key, body in answers]
        with self._db.transaction():
            self._db.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", rows)

    def of(self, items: Sequence[Item]) -> dict[tuple[int, str], str]:
        """By item number and key."""
        query = "SELECT item, key, body FROM answers WHERE item IN (SELECT value FROM json_each(?))"
        rows = self._db.execute(query, (json.dumps([item.number for item in items]),))
        return {(item, key): body for item, key, body in rows}

    def item_numbers(self) -> set[int]:
        """The items for which an answer is waiting to land."""
        query = f"SELECT item FROM answers WHERE {self._ours} AND item NOT IN ({RETIRED_ITEMS})"
        return {item for (item,) in self._db.execute(query)}

    def forget(self, number: int) -> None:
        self._db.execute("DELETE FROM answers WHERE item = ?", (number,))
