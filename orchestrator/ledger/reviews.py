"""What the user said in a review, and what a review shows beside the changes."""

import json
from collections.abc import Iterable, Sequence

from orchestrator.core.changes import Place
from orchestrator.core.frozen import frozen
from orchestrator.core.item import Attempt
from orchestrator.core.keys import mask
from orchestrator.ledger.database import Database, storable
from orchestrator.ledger.items import RETIRED_ITEMS
from orchestrator.ledger.scope import Scope

# A request counts towards the first batch that its item landed in afterwards.
COST = """WITH shares AS (
    SELECT request, count(*) * 1.0 / (SELECT count(*) FROM asked AS others WHERE others.request = asked.request) AS part
    FROM asked WHERE item IN (SELECT value FROM json_each(:items))
    AND request <= coalesce((SELECT last_request FROM batches WHERE number = :batch), request)
    AND request > (
        SELECT coalesce(max(last_request), 0) FROM outcomes JOIN batches ON number = batch
        WHERE outcomes.item = asked.item AND batch < :batch
    ) GROUP BY request)
    SELECT count(*), total(part * (input + cache_read + cache_write + output)), total(part * usd),
        total(usd IS NULL AND input IS NOT NULL), coalesce(max(input + cache_read + cache_write), 0)
    FROM shares JOIN requests ON number = request"""


@frozen
class Cost:
    """What some items have cost. A request about several items is shared equally among them."""

    requests: int
    tokens: int
    usd: float | None
    peak_tokens: int
    """The input of the largest request."""


@frozen
class ReviewTally:
    kept: int
    waiting: int


class ReviewStore:
    """An item has at most one outcome in place, so its number is enough to name that outcome."""

    def __init__(self, database: Database, scope: Scope) -> None:
        self._db, self._ours = database, scope.holds("+item")
        # A retired item's changes to files stay in place. Whatever else was said of it no longer holds.
        has_changes = "EXISTS (SELECT 1 FROM changes WHERE batch = outcomes.batch AND item = outcomes.item)"
        is_current = f"(item NOT IN ({RETIRED_ITEMS}) OR {has_changes})"
        self._in_place = f"FROM outcomes WHERE undone_after IS NULL AND {self._ours} AND {is_current}"

    def keep(self, batch: int, items: Iterable[int]) -> None:
        query = "UPDATE outcomes SET approved = 1 WHERE batch = ? AND item = ? AND undone_after IS NULL"
        with self._db.transaction():
            self._db.executemany(query, [(batch, item) for item in items])

    def keep_patterns(self, marks: Iterable[tuple[str, Place]]) -> None:
        """Each mark is a pattern's label with a (batch, item). That item's other patterns still wait for review."""
        rows = [(storable(label), *place) for label, place in marks]
        with self._db.transaction():
            self._db.executemany("INSERT OR IGNORE INTO kept_patterns VALUES (?, ?, ?)", rows)

    def kept_patterns(self) -> set[tuple[str, Place]]:
        """Returns the marks that `keep_patterns` has stored, for the items that still wait."""
        waiting = self.waiting()
        rows = self._db.execute("SELECT label, batch, item FROM kept_patterns")
        return {(label, (batch, item)) for label, batch, item in rows if (batch, item) in waiting}

    def in_place(self) -> set[Place]:
        return set(self._db.execute(f"SELECT batch, item {self._in_place}"))

    def waiting(self) -> set[Place]:
        """Each (batch, item) that is in place and has no verdict."""
        return set(self._db.execute(f"SELECT batch, item {self._in_place} AND NOT approved"))

    def next_waiting(self, after: int) -> int:
        """The first batch after this one with an item that waits, or 0."""
        query = f"SELECT batch {self._in_place} AND NOT approved AND batch > ? ORDER BY batch LIMIT 1"
        return self._db.number(query, after)

    def tally(self) -> ReviewTally:
        query = f"SELECT total(approved), total(NOT approved) {self._in_place}"
        return ReviewTally(*map(int, self._db.execute(query).fetchone()))

    def ask_again(self, batch: int, attempts: Iterable[Attempt]) -> None:
        """Keeps each item's comment until the item next lands, whatever kills and failures come between."""
        rows = [(each.item.number, batch, storable(mask(each.comment)), storable(each.rejected)) for each in attempts]
        with self._db.transaction():
            self._db.executemany("INSERT OR REPLACE INTO redos VALUES (?, ?, ?, ?)", rows)

    def has_redos(self) -> bool:
        query = f"SELECT 1 FROM redos CROSS JOIN states USING (item) WHERE state = 'pending' AND {self._ours}"
        return bool(self._db.number(query))

    def cost(self, batch: int, items: Sequence[int]) -> Cost:
        """Returns the cost of these items in this batch, which need not have landed. Failed tries count too."""
        requests, tokens, usd, unpriced, peak = self._db.execute(
            COST, {"batch": batch, "items": json.dumps(items)}
        ).fetchone()
        return Cost(requests, round(tokens), None if unpriced else usd, peak)
