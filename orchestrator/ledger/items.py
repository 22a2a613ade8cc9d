"""The run's items, the state of each, and the work under way on them."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from orchestrator.core.errors import InputError
from orchestrator.core.item import Attempt, Item, ItemState, WorkerKind
from orchestrator.core.keys import redact, unmask
from orchestrator.ledger.database import Database, storable

PAGE = 500


@dataclass(frozen=True, slots=True)
class Tally:
    total: int
    done: int
    unchanged: int
    failed: int
    pending: int
    undone: int


@dataclass(frozen=True, slots=True)
class ItemStatus:
    """Where an item stands now."""

    item: Item
    state: ItemState
    result: dict[str, Any] | None
    error: str | None
    worker: WorkerKind | None
    """Who gave the result."""


def load_item(number: int, item_id: str, body: str) -> Item:
    return Item(number, item_id, **json.loads(body))


def _dump_item(item: Item) -> tuple[int, str, str]:
    fields = {name: getattr(item, name) for name in ("path", "row", "text", "target", "problem")}
    fields["values"] = item.values or None
    return item.number, item.id, json.dumps({name: value for name, value in fields.items() if value is not None})


class ItemStore:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, items: Iterable[Item]) -> None:
        with self._db.transaction():
            self._db.executemany("INSERT INTO items VALUES (?, ?, ?)", map(_dump_item, items))
            self._db.execute("INSERT INTO states (item, state) SELECT number, 'pending' FROM items")
            self._db.execute("UPDATE tallies SET count = (SELECT count(*) FROM items) WHERE state = 'pending'")

    def tally(self) -> Tally:
        counts = dict(self._db.execute("SELECT state, count FROM tallies"))
        return Tally(total=sum(counts.values()), **counts)

    def get(self, number: int) -> Item:
        return load_item(*self._db.execute("SELECT * FROM items WHERE number = ?", (number,)).fetchone())

    def pending(self, last: int = sys.maxsize, *, parked: bool = True) -> Iterator[Attempt]:
        """Pending items up to number `last`, in order. Read by the page, so the ledger may be written in between."""
        free = "" if parked else "AND item NOT IN (SELECT item FROM seats)"
        wanted = f"item > ? AND item <= ? {free} ORDER BY item LIMIT {PAGE}"
        after = 0
        while page := self._attempts(wanted, after, last):
            after = page[-1].item.number
            yield from page

    def pending_among(self, numbers: Sequence[int]) -> list[Attempt]:
        return self._attempts("item IN (SELECT value FROM json_each(?)) ORDER BY item", json.dumps(numbers))

    def _attempts(self, condition: str, *values: object) -> list[Attempt]:
        query = f"""SELECT number, id, items.body, attempts.body, comment, rejected
            FROM states JOIN items ON number = item LEFT JOIN attempts USING (item) LEFT JOIN redos USING (item)
            WHERE state = 'pending' AND {condition}"""
        return [_load_attempt(load_item(*row[:3]), *row[3:]) for row in self._db.execute(query, values)]

    def first_tries(self, numbers: Sequence[int]) -> tuple[list[str], int]:
        """Of these items: the reason for each that has failed a try, and how many are finished."""
        query = """SELECT state, error, json_extract(body, '$.tries'), json_extract(body, '$.failure')
            FROM states LEFT JOIN attempts USING (item) WHERE item IN (SELECT value FROM json_each(?))"""
        rows = self._db.execute(query, (json.dumps(numbers),)).fetchall()
        failures = [
            error or failure or "the user took it back"
            for state, error, tries, failure in rows
            if tries or state in ("failed", "undone")
        ]
        return failures, sum(state in ("done", "unchanged") for state, *_ in rows)

    def spread(self, count: int, last: int) -> list[Attempt]:
        """About `count` pending items from all over the list, the same ones each time."""
        share = count / max(1, self.count_pending(last))
        # Multiplying by the golden ratio spreads them evenly, and falls into step with no pattern in the data.
        query = """SELECT items.* FROM states JOIN items ON number = item WHERE state = 'pending' AND item <= ?
            AND item * 2654435761 % 4294967296 < ? ORDER BY item"""
        return [Attempt(load_item(*row)) for row in self._db.execute(query, (last, share * 2**32))]

    def last_of_first(self, count: int) -> int:
        """The number of the last among the first `count` pending items."""
        query = "SELECT max(item) FROM (SELECT item FROM states WHERE state = 'pending' ORDER BY item LIMIT ?)"
        return self._db.number(query, count)

    def count_pending(self, last: int) -> int:
        if last == sys.maxsize:
            return self.tally().pending
        return self._db.number("SELECT count(*) FROM states WHERE state = 'pending' AND item <= ?", last)

    def standings(self, state: ItemState | None = None) -> Iterator[ItemStatus]:
        query = f"""SELECT items.*, state, result, error, worker FROM states JOIN items ON items.number = states.item
            LEFT JOIN outcomes ON state = 'done' AND outcomes.batch = states.batch AND outcomes.item = states.item
            LEFT JOIN batches ON batches.number = outcomes.batch
            {"WHERE state = :state" if state else ""} ORDER BY states.item"""
        for number, item_id, body, found, result, error, worker in self._db.execute(query, {"state": state}):
            value = json.loads(result) if result else None
            yield ItemStatus(load_item(number, item_id, body), found, value, error, worker)

    def failures(self, limit: int | None = None) -> list[ItemStatus]:
        return list(islice(self.standings("failed"), limit))

    def named(self, name: str) -> list[Item]:
        """The item with this id, or the items with this path. A name that starts with ./ is a path."""
        by_id = self._where("id = ?", storable(name))
        by_path = self._where("json_extract(body, '$.path') = ?", storable(name.removeprefix("./")))
        if by_id and by_path and by_id != by_path:
            raise InputError(
                f"{name!r} is both the name of a file and the id of {by_id[0].name}. "
                f"Write ./{name} for the one, or ./{by_id[0].path} for the other."
            )
        if not (by_id or by_path):
            raise InputError(f"This run has no item {name!r}. Give its id, or its path from the workspace.")
        return by_id or by_path

    def _where(self, condition: str, value: str) -> list[Item]:
        rows = self._db.execute(f"SELECT * FROM items WHERE {condition} ORDER BY number", (value,))
        return [load_item(*row) for row in rows]

    def save_attempt(self, attempt: Attempt) -> None:
        """The item is to be tried again, and its last answer is spent."""
        body = {name: getattr(attempt, name) for name in ("tries", "failure", "candidate", "also_show")}
        with self._db.transaction():
            self._forget([attempt.item.number])
            self._db.execute("INSERT INTO attempts VALUES (?, ?)", (attempt.item.number, redact(json.dumps(body))))

    def save_answers(self, answers: Iterable[tuple[Item, str, str]]) -> None:
        """Keeps paid answers until they land, each under a key that names all it was made from."""
        rows = [(item.number, key, body) for item, key, body in answers]
        with self._db.transaction():
            self._db.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", rows)

    def answers(self, items: Sequence[Item]) -> dict[tuple[int, str], str]:
        """By item number and key."""
        query = "SELECT item, key, body FROM answers WHERE item IN (SELECT value FROM json_each(?))"
        rows = self._db.execute(query, (json.dumps([item.number for item in items]),))
        return {(item, key): body for item, key, body in rows}

    def answered(self) -> set[int]:
        """The items for which a paid answer is waiting to land."""
        return {item for (item,) in self._db.execute("SELECT item FROM answers")}

    def mark(self, numbers: Sequence[int], state: ItemState, batch: int | None, error: str | None = None) -> None:
        """`batch` is the item's own, or for a failure the latest one at the time."""
        rows = [(state, batch, error and storable(error), number) for number in numbers]
        with self._db.transaction():
            self._db.executemany("UPDATE states SET state = ?, batch = ?, error = ? WHERE item = ?", rows)
            self._forget(numbers)
            if state in ("done", "unchanged"):
                self._db.executemany("DELETE FROM redos WHERE item = ?", [(number,) for number in numbers])

    def reopen(self) -> None:
        """Failed and undone items become pending."""
        self._db.execute(
            "UPDATE states SET state = 'pending', batch = NULL, error = NULL WHERE state IN ('failed', 'undone')"
        )

    def reopen_after(self, batch: int) -> None:
        """Whatever happened to an item after that batch landed is forgotten."""
        with self._db.transaction():
            self._db.execute(
                """UPDATE states SET state = 'pending', batch = NULL, error = NULL
                WHERE batch > ?1 OR (state = 'failed' AND batch = ?1)""",
                (batch,),
            )
            self.forget_attempts()
            self._db.execute("DELETE FROM answers")
            self._db.execute("DELETE FROM redos WHERE batch > ?", (batch,))

    def forget_attempts(self) -> None:
        self._db.execute("DELETE FROM attempts")

    def _forget(self, numbers: Sequence[int]) -> None:
        for table in ("attempts", "answers"):
            self._db.executemany(f"DELETE FROM {table} WHERE item = ?", [(number,) for number in numbers])


def _load_attempt(item: Item, tried: str | None, comment: str | None, rejected: str) -> Attempt:
    attempt = Attempt(item)
    if tried:
        attempt = Attempt(item, **json.loads(tried))
        attempt = replace(attempt, also_show=tuple(attempt.also_show))
    return replace(attempt, comment=unmask(comment), rejected=rejected) if comment else attempt
