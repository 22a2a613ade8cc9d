"""The run's items, and where each stands: its state, and what its earlier tries have left."""

import json
import os
import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, astuple, fields, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from orchestrator.core.changes import USER, fingerprint
from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.core.item import Attempt, Finding, Item, ItemState, SavedDraft
from orchestrator.core.keys import mask, missing_key, redact, unmask
from orchestrator.ledger.database import Database, storable
from orchestrator.ledger.scope import Scope, step_of
from orchestrator.ledger.state import WholeRunState

if TYPE_CHECKING:
    from orchestrator.core.input import Input

PAGE = 500
# A refresh retires an item that has left the list, and replaces a finished one whose input has changed. Neither is
# counted any more. Their outcomes stay, and so do `batch` and `error`, for the day on which a retired item comes back.
IS_RETIRED = "state IN ('retired', 'replaced')"
RETIRED_ITEMS = f"SELECT item FROM states WHERE {IS_RETIRED}"
TO_PENDING = f"UPDATE states SET state = iif({IS_RETIRED}, state, 'pending'), batch = NULL, error = NULL"
NOT_PARKED = "AND item NOT IN (SELECT item FROM seats)"
# A field of an item is stored only if it differs from its default: None for the first kind, and empty for the second.
OPTIONAL_FIELDS = ("path", "row", "text", "target", "problem", "found_in", "group", "rows")
OTHER_FIELDS = ("values", "after", "missing", "unplaced", "origins", "hidden")
# The others are kept with the item, its seat in a batch request, or its redo.
ATTEMPT_FIELDS = [each.name for each in fields(Attempt) if each.name not in ("item", "restarts", "comment", "rejected")]


@frozen
class Tally:
    total: int
    done: int
    unchanged: int
    failed: int
    pending: int
    undone: int


@frozen
class ItemStatus:
    """Where an item stands now."""

    item: Item
    state: ItemState
    result: dict[str, Any] | None
    error: str | None
    worker: str | None
    """Who gave the result."""


def load_item(number: int, item_id: str, body: str) -> Item:
    stored = json.loads(body)
    if "findings" in stored or "after" in stored:
        stored["findings"] = tuple(Finding(*each) for each in stored.get("findings", ()))
        stored["after"] = tuple(stored.get("after", ()))
    if "origins" in stored:
        stored["origins"], stored["hidden"] = tuple(stored["origins"]), tuple(stored.get("hidden", ()))
    return Item(number, item_id, **stored)


def dump_item(item: Item) -> tuple[int, str, str]:
    body = {name: value for name in OPTIONAL_FIELDS if (value := getattr(item, name)) is not None}
    body |= {name: value for name in OTHER_FIELDS if (value := getattr(item, name))}
    if item.findings:
        body["findings"] = [astuple(each) for each in item.findings]
    return item.number, item.id, json.dumps(body)


class ItemStore:
    def __init__(self, database: Database, scope: Scope) -> None:
        self._db, self._scope, self._ours = database, scope, scope.holds("item")

    def last_number(self) -> int:
        """New items are numbered from the one after this."""
        return self._db.number(f"SELECT max(item) FROM states WHERE {self._ours}") or self._scope.base

    def add(self, items: Iterable[Item]) -> int:
        """Gives how many there were."""
        with self._db.transaction():
            after = self.last_number()
            self._db.executemany("INSERT INTO items VALUES (?, ?, ?)", map(dump_item, items))
            query = "INSERT INTO states (item, state) SELECT number, 'pending' FROM items WHERE number BETWEEN ? AND ?"
            count = self._db.execute(query, (after + 1, self._scope.last)).rowcount
            self._db.execute("UPDATE tallies SET count = count + ? WHERE state = 'pending'", (count,))
            if step := self._scope.step:
                self._db.execute("INSERT OR IGNORE INTO later_tallies SELECT ?, state, 0 FROM tallies", (step,))
                query = "UPDATE later_tallies SET count = count + ? WHERE step = ? AND state = 'pending'"
                self._db.execute(query, (count, step))
        return count

    def tally(self) -> Tally:
        if self._scope.step is None:
            query = "SELECT state, count FROM tallies"
        elif self._scope.step == 0:
            later = "SELECT coalesce(sum(count), 0) FROM later_tallies WHERE state = tallies.state"
            query = f"SELECT state, count - ({later}) FROM tallies"
        else:
            query = f"""SELECT tallies.state, coalesce(later.count, 0) FROM tallies
                LEFT JOIN later_tallies AS later ON later.state = tallies.state AND step = {self._scope.step}"""
        counts = dict(self._db.execute(query))
        return Tally(total=sum(counts.values()), **counts)

    def count_retired(self) -> int:
        """The items that have left the list."""
        return self._db.number(f"SELECT count(*) FROM states WHERE state = 'retired' AND {self._ours}")

    def retired(self) -> set[int]:
        """Those that have left the list, or that another item has replaced."""
        return {number for (number,) in self._db.execute(RETIRED_ITEMS)}

    def get(self, number: int) -> Item:
        return load_item(*self._db.execute("SELECT * FROM items WHERE number = ?", (number,)).fetchone())

    def pending(self, last: int = sys.maxsize, *, parked: bool = True) -> Iterator[Attempt]:
        """Pending items up to number `last`, in order. Read by the page, so the ledger may be written in between."""
        wanted = f"item > ? AND item <= ? {'' if parked else NOT_PARKED} ORDER BY item LIMIT {PAGE}"
        after, last = self._scope.base, min(last, self._scope.last)
        while page := self._attempts(wanted, after, last):
            after = page[-1].item.number
            yield from page

    def pending_among(self, numbers: Sequence[int]) -> list[Attempt]:
        return self._attempts("item IN (SELECT value FROM json_each(?)) ORDER BY item", json.dumps(numbers))

    def pages_among(self, numbers: Sequence[int]) -> Iterator[list[Attempt]]:
        """Those of many items that are pending, and not out at a batch API."""
        wanted = f"item IN (SELECT value FROM json_each(?)) {NOT_PARKED} ORDER BY item"
        return (self._attempts(wanted, json.dumps([*numbers[n : n + PAGE]])) for n in range(0, len(numbers), PAGE))

    def numbers_pending(self, numbers: Sequence[int]) -> Sequence[int]:
        """Those of many items that are pending, as an array, which is a fifth of the size of a list."""
        pages = (self.states(numbers[n : n + PAGE]) for n in range(0, len(numbers), PAGE))
        return array("q", (number for page in pages for number in sorted(page) if page[number] == "pending"))

    def _attempts(self, condition: str, *values: object) -> list[Attempt]:
        query = f"""SELECT number, id, items.body, attempts.body, comment, rejected
            FROM states JOIN items ON number = item LEFT JOIN attempts USING (item) LEFT JOIN redos USING (item)
            WHERE state = 'pending' AND {condition}"""
        return [_load_attempt(load_item(*row[:3]), *row[3:]) for row in self._db.execute(query, values)]

    def states(self, numbers: Iterable[int]) -> dict[int, str]:
        query = "SELECT item, state FROM states WHERE item IN (SELECT value FROM json_each(?))"
        return dict(self._db.execute(query, (json.dumps(list(numbers)),)))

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

    def spread(self, count: int, last: int, also: Sequence[int] = ()) -> list[Attempt]:
        """About `count` pending items from all over the list, the same ones each time. `also` count as pending."""
        share = count / max(1, self.count_pending(last) + len(also))
        others = f"OR item IN ({', '.join(map(str, also))})" if also else ""
        # Multiplying by the golden ratio spreads them evenly, and falls into step with no pattern in the data.
        query = f"""SELECT items.* FROM states JOIN items ON number = item WHERE (state = 'pending' {others})
            AND {self._up_to(last)} AND (item & 4294967295) * 2654435761 % 4294967296 < ? ORDER BY item"""
        return [Attempt(load_item(*row)) for row in self._db.execute(query, (share * 2**32,))]

    def _up_to(self, last: int) -> str:
        return f"item BETWEEN {self._scope.base} AND {min(last, self._scope.last)}"

    def number_of_nth_pending(self, count: int) -> int:
        """The number of the last among the first `count` pending items."""
        first = f"SELECT item FROM states WHERE state = 'pending' AND {self._ours} ORDER BY item LIMIT ?"
        return self._db.number(f"SELECT max(item) FROM ({first})", count)

    def count_pending(self, last: int = sys.maxsize) -> int:
        if last >= self._scope.last:
            return self.tally().pending
        return self._db.number(f"SELECT count(*) FROM states WHERE state = 'pending' AND {self._up_to(last)}")

    def statuses(self, state: ItemState | None = None) -> Iterator[ItemStatus]:
        """In the order of the latest listing."""
        order = "states.item"
        if self._db.number(f"SELECT 1 FROM positions WHERE {self._ours}"):
            order = "coalesce((SELECT position FROM positions WHERE item = states.item), states.item)"
        wanted = "state = :state" if state else f"NOT {IS_RETIRED}"
        return self._statuses(f"{wanted} AND {self._scope.holds('states.item')} ORDER BY {order}", state=state)

    def statuses_among(self, numbers: Sequence[int]) -> Iterator[ItemStatus]:
        return self._statuses("states.item IN (SELECT value FROM json_each(:numbers))", numbers=json.dumps(numbers))

    def _statuses(self, condition: str, **values: object) -> Iterator[ItemStatus]:
        query = f"""SELECT items.*, state, result, error, worker FROM states JOIN items ON items.number = states.item
            LEFT JOIN outcomes ON state = 'done' AND outcomes.batch = states.batch AND outcomes.item = states.item
            LEFT JOIN batches ON batches.number = outcomes.batch WHERE {condition}"""
        for number, item_id, body, found, result, error, worker in self._db.execute(query, values):
            value = json.loads(result) if result else None
            yield ItemStatus(load_item(number, item_id, body), found, value, error, worker)

    def with_empty_list(self, field: str) -> list[Item]:
        """The finished items whose result has no element under this name."""
        query = f"""SELECT items.* FROM states JOIN outcomes USING (batch, item) JOIN items ON number = item
            WHERE state = 'done' AND {self._ours} AND NOT EXISTS (
                SELECT 1 FROM json_each(result) WHERE key = ? AND type = 'array' AND json_array_length(value))"""
        return [load_item(*row) for row in self._db.execute(query, (field,))]

    def failures(self, limit: int | None = None) -> list[ItemStatus]:
        return list(islice(self.statuses("failed"), limit))

    def named(self, name: str) -> list[Item]:
        """The items with this id or this path, retired ones too. A name that starts with ./ is a path."""
        by_id = self._where("id = ?", storable(name))
        by_path = self._where("json_extract(body, '$.path') = ?", storable(name.removeprefix("./")))
        if len(owners := sorted({step_of(item.number) for item in by_id})) > 1:
            setup = WholeRunState(self._db).setup
            ways = " or ".join(f"{setup.outlines[index].name}:{name}" for index in owners if setup)
            raise InputError(f"More than one step has an item with the id {name!r}. Write {ways}.")
        if by_id and by_path and by_id != by_path:
            raise InputError(
                f"{name!r} is both the name of a file and the id of {by_id[0].name}. "
                f"Write ./{name} for the one, or ./{by_id[0].path} for the other."
            )
        return by_id or by_path

    def _where(self, condition: str, value: str) -> list[Item]:
        query = f"SELECT * FROM items WHERE {condition} AND {self._scope.holds('number')} ORDER BY number"
        return [load_item(*row) for row in self._db.execute(query, (value,))]

    def own_files(self) -> list[tuple[str, int]]:
        """The path and the target of each item that has them, with its number."""
        query = f"""SELECT json_extract(body, '$.path', '$.target') AS paths, number FROM items
            WHERE {self._scope.holds("number")} AND paths != '[null,null]'"""
        return [(path, number) for paths, number in self._db.execute(query) for path in json.loads(paths) if path]

    def ids_without_path(self) -> dict[int, str]:
        query = f"""SELECT number, id FROM items
            WHERE {self._scope.holds("number")} AND json_extract(body, '$.path') IS NULL"""
        return dict(self._db.execute(query))

    def record_inputs(self, inputs: Iterable["Input"]) -> None:
        """Keeps a fingerprint of the files that each item was given, by which a refresh tells whether they changed.

        Call it once the items have landed or failed. A file that the item changed needs none: its old bytes are kept.
        """
        if not (given := [each for each in inputs if each.basis or each.document_digest]):
            return
        query = """SELECT item, path FROM changes JOIN states USING (item, batch)
            WHERE changes.batch = (SELECT max(number) FROM batches) AND +state = 'done'"""
        changed = set(self._db.execute(query))
        rows = [
            (each.item.number, os.fsencode(path), fingerprint(content))
            for each in given
            for path, content in each.basis.items()
            if (each.item.number, os.fsencode(path)) not in changed
        ]
        rows += [
            (each.item.number, os.fsencode(each.item.path or ""), each.document_digest)
            for each in given
            if each.document_digest
        ]
        with self._db.transaction():
            query = "DELETE FROM inputs WHERE item IN (SELECT value FROM json_each(?))"
            self._db.execute(query, (json.dumps([each.item.number for each in given]),))
            self._db.executemany("INSERT INTO inputs VALUES (?, ?, ?)", rows)

    def keep_attempt(self, attempt: Attempt) -> None:
        """A draft may yet be written to the workspace, so a key in it has to come back as it was."""
        body = {name: getattr(attempt, name) for name in ATTEMPT_FIELDS}
        body["draft"] = attempt.draft and mask(json.dumps(asdict(attempt.draft)))
        query = "INSERT OR REPLACE INTO attempts VALUES (?, ?)"
        self._db.execute(query, (attempt.item.number, redact(json.dumps(body))))

    def mark(
        self,
        numbers: Sequence[int],
        state: ItemState,
        batch: int | None,
        error: str | None = None,
        *,
        keep_work: bool = False,
    ) -> None:
        """`batch` is the item's own, or for a failure the latest one at the time."""
        listed, among = json.dumps([*numbers]), "item IN (SELECT value FROM json_each(?))"
        spent = [] if keep_work else ["attempts", "answers"]
        if state in ("done", "unchanged"):
            spent.append("redos")
        with self._db.transaction():
            query = f"UPDATE states SET state = iif({IS_RETIRED}, state, ?), batch = ?, error = ? WHERE {among}"
            self._db.execute(query, (state, batch, error and storable(error), listed))
            for table in spent:
                self._db.execute(f"DELETE FROM {table} WHERE {among}", (listed,))

    def reopen(self) -> None:
        """Failed and undone items become pending."""
        self._db.execute(f"{TO_PENDING} WHERE state IN ('failed', 'undone') AND {self._ours}")

    def reopen_one(self, number: int) -> None:
        """It keeps its draft."""
        self._db.execute(f"{TO_PENDING} WHERE item = ?", (number,))

    def reopen_after(self, batch: int) -> None:
        """Whatever happened to an item of any step after that batch landed is forgotten, but for corrections."""
        with self._db.transaction():
            has_failed = "(state = 'failed' OR error IS NOT NULL)"
            corrected = """SELECT item FROM batches CROSS JOIN outcomes ON batch = number
                WHERE worker = ?2 AND undone_after IS NULL"""
            is_later = f"batch > ?1 OR ({has_failed} AND batch = ?1)"
            self._db.execute(f"{TO_PENDING} WHERE ({is_later}) AND item NOT IN ({corrected})", (batch, USER))
            self._db.execute("DELETE FROM attempts")
            self._db.execute("DELETE FROM answers")
            self._db.execute("DELETE FROM redos WHERE batch > ?", (batch,))

    def forget_attempts(self) -> None:
        self._db.execute(f"DELETE FROM attempts WHERE {self._ours}")


def _load_attempt(item: Item, tried: str | None, comment: str | None, rejected: str) -> Attempt:
    attempt = Attempt(item)
    if tried:
        stored: dict[str, Any] = json.loads(tried)
        stored |= {name: tuple(value) for name, value in stored.items() if isinstance(value, list)}
        draft = unmask(stored.pop("draft", None) or "")
        is_whole = draft and not missing_key(draft)
        attempt = Attempt(item, **stored, draft=SavedDraft.from_data(json.loads(draft)) if is_whole else None)
    return replace(attempt, comment=unmask(comment), rejected=rejected) if comment else attempt
