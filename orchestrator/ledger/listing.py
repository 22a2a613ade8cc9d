"""What a refresh reads and writes: the items that a step has listed, the files that each was given, and their order."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal

from orchestrator.core.frozen import frozen
from orchestrator.core.item import Item, ItemState
from orchestrator.ledger.database import Database
from orchestrator.ledger.items import IS_RETIRED, dump_item, load_item
from orchestrator.ledger.scope import Scope

# The state that a retired item would have if it were in the list.
STATE = f"""CASE WHEN NOT {IS_RETIRED} THEN state WHEN error IS NOT NULL THEN 'failed' WHEN batch IS NULL THEN 'pending'
    ELSE coalesce((
        SELECT iif(result IS NULL AND NOT EXISTS (
            SELECT 1 FROM changes WHERE batch = outcomes.batch AND item = outcomes.item), 'unchanged', 'done')
        FROM outcomes WHERE item = states.item AND undone_after IS NULL), 'undone') END"""


@frozen
class KnownItem:
    item: Item
    state: ItemState
    batch: int
    """Its own, or for a failure the latest at the time. 0 if it is pending."""
    is_retired: bool

    @property
    def is_finished(self) -> bool:
        return self.state in ("done", "unchanged")


class ListingStore:
    def __init__(self, database: Database, scope: Scope) -> None:
        self._db, self._base, self._ours = database, scope.base, scope.holds("item")

    def known(self) -> list[KnownItem]:
        """Retired items come last, and replaced ones are left out."""
        query = f"""SELECT items.*, {STATE}, coalesce(batch, 0), state = 'retired' AS is_retired
            FROM states JOIN items ON number = item WHERE +state != 'replaced' AND {self._ours}
            ORDER BY is_retired, item"""
        return [KnownItem(load_item(*row[:3]), *row[3:]) for row in self._db.execute(query)]

    def inputs(self) -> dict[int, dict[str, str]]:
        """By item and path, the fingerprint of each file as the item was last given it."""
        query = f"""SELECT item, path, coalesce(before, '') FROM changes JOIN states USING (item, batch)
            WHERE {self._ours} AND error IS NULL UNION ALL SELECT * FROM inputs WHERE {self._ours}"""
        inputs: dict[int, dict[str, str]] = defaultdict(dict)
        for item, path, fingerprint in self._db.execute(query):
            inputs[item][os.fsdecode(path)] = fingerprint
        return inputs

    def set_state(self, number: int, state: ItemState | Literal["retired", "replaced"]) -> None:
        """Nothing else is forgotten, so that an item can leave the list and come back as it was."""
        self._db.execute("UPDATE states SET state = ? WHERE item = ?", (state, number))

    def update(self, items: Iterable[Item]) -> None:
        query = "UPDATE items SET id = ?2, body = ?3 WHERE number = ?1 AND (id, body) != (?2, ?3)"
        self._db.executemany(query, map(dump_item, items))

    def set_order(self, numbers: Sequence[int]) -> None:
        """Items that are not named come after those that are."""
        self._db.execute(f"DELETE FROM positions WHERE {self._ours}")
        if any(first > second for first, second in pairwise(numbers)):
            rows = [(number, place) for place, number in enumerate(numbers, self._base - len(numbers))]
            self._db.executemany("INSERT INTO positions VALUES (?, ?)", rows)
