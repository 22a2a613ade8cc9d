"""The batches that have landed, and what each did."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from orchestrator.core.changes import USER, Batch, FileChange, Outcome
from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.core.item import ItemState
from orchestrator.ledger.blobs import BlobStore
from orchestrator.ledger.database import Database, storable
from orchestrator.ledger.items import RETIRED_ITEMS, ItemStore, load_item
from orchestrator.ledger.scope import STEP_BITS, Scope, step_of


@frozen
class Version:
    """One change to a file. Its contents are named by their digests, and "" stands for no file."""

    path: str
    batch: int
    item: int
    before: str
    after: str
    is_undone: bool
    is_retired: bool
    """Whether a refresh has retired or replaced its item."""


@frozen
class Rename:
    batch: int
    old: str
    new: str
    after: str
    """The digest of the file under its new name."""


class BatchStore:
    """Batches are numbered through the whole run. A step's store lists and counts only that step's."""

    def __init__(self, database: Database, blobs: BlobStore, items: ItemStore, scope: Scope) -> None:
        self._db, self._blobs, self._items, self._scope = database, blobs, items, scope
        self._ours = scope.holds("+item")
        self._counted = f"undone_after IS NULL AND {self._ours} AND item NOT IN ({RETIRED_ITEMS})"

    def latest(self) -> int:
        """Of any step."""
        return self._db.number("SELECT max(number) FROM batches")

    def add(self, worker: str, plan: int, outcomes: Sequence[Outcome]) -> int:
        """Records a batch and marks its items. Gives its number."""
        with self._db.transaction():
            number = self.latest() + 1
            query = "INSERT INTO batches VALUES (?, ?, ?, NULL, (SELECT coalesce(max(number), 0) FROM requests))"
            self._db.execute(query, (number, worker, plan))
            self._add_outcomes(number, outcomes)
        return number

    def _add_outcomes(self, batch: int, outcomes: Sequence[Outcome]) -> None:
        rows, changes, by_state = [], [], defaultdict[ItemState, list[int]](list)
        for outcome in outcomes:
            item, result = outcome.item.number, None if outcome.result is None else json.dumps(outcome.result)
            review = (storable(outcome.check_output), storable(outcome.comment), outcome.approved)
            rows.append((batch, item, result, outcome.tries, outcome.cache_key, *review))
            for change in outcome.changes:
                origin = change.renamed_from and os.fsencode(change.renamed_from)
                changes.append((batch, item, *self._blobs.store(change), origin))
            by_state[outcome.state].append(item)
        self._db.executemany("INSERT INTO outcomes VALUES (?, ?, ?, ?, ?, NULL, ?, ?, ?)", rows)
        self._db.executemany("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", changes)
        for state, numbers in by_state.items():
            self._items.mark(numbers, state, batch)

    def _select(self, condition: str, *values: object) -> list[Batch]:
        query = f"""SELECT number, worker, plan, count(*), count(*) - count(undone_after), flag, item >> {STEP_BITS}
            FROM batches JOIN outcomes ON batch = number WHERE {condition} GROUP BY number ORDER BY number"""
        return [Batch(*row) for row in self._db.execute(query, values)]

    def all(self, after: int = 0) -> list[Batch]:
        return self._select(f"number > ? AND {self._ours}", after)

    def flagged(self) -> list[Batch]:
        """Flagged batches of which something is still in place."""
        return [batch for batch in self._select(f"flag IS NOT NULL AND {self._ours}") if batch.kept]

    def get(self, number: int) -> Batch:
        if not 1 <= number <= (latest := self.latest()):
            known = f"Its batches are 1 to {latest}." if latest else "None has landed yet."
            raise InputError(f"This run has no batch {number}. {known}")
        return self._select("number = ?", number)[0]

    def outcomes(self, batch: int) -> list[Outcome]:
        changes: dict[int, list[FileChange]] = defaultdict(list)
        for _, item, *columns, origin in self._db.execute("SELECT * FROM changes WHERE batch = ?", (batch,)):
            change = self._blobs.load(*columns, step=step_of(item))
            changes[item].append(replace(change, renamed_from=origin and os.fsdecode(origin)))
        query = """SELECT number, id, body, result, tries, cache_key, undone_after, check_output, comment, approved
            FROM outcomes JOIN items ON number = item WHERE batch = ? ORDER BY item"""
        return [
            Outcome(load_item(number, name, body), tuple(changes[number]), result and json.loads(result), *rest)
            for number, name, body, result, *rest in self._db.execute(query, (batch,))
        ]

    def cache_keys(self, fingerprints: Sequence[str]) -> list[tuple[str, str]]:
        """Those of the inputs that have had a cached answer, each with its key: 24 digits, then the fingerprint."""
        query = f"""SELECT substr(cache_key, 25, 32) AS fingerprint, cache_key FROM outcomes
            WHERE {self._ours} AND fingerprint IN (SELECT value FROM json_each(?))"""
        return self._db.execute(query, (json.dumps(fingerprints),)).fetchall()

    def kept(self, after: int = 0) -> Iterator[tuple[Batch, list[Outcome]]]:
        """Each batch with those of its outcomes that have not been taken back."""
        for batch in self.all(after):
            if batch.kept:
                yield batch, [outcome for outcome in self.outcomes(batch.number) if outcome.undone_after is None]

    def undone_since(self, batch: int, path: str) -> list[FileChange]:
        """Earlier changes to a file that were in place when `batch` landed and have been taken back since."""
        query = """SELECT path, before, before_mode, after, after_mode FROM changes JOIN outcomes USING (batch, item)
            WHERE path = ?2 AND batch < ?1 AND undone_after >= ?1 ORDER BY batch DESC"""
        return [self._blobs.load(*row) for row in self._db.execute(query, (batch, os.fsencode(path)))]

    def has_landed(self) -> bool:
        """Whether a worker has done anything. Corrections do not count."""
        query = f"SELECT 1 FROM outcomes JOIN batches ON number = batch WHERE {self._scope.holds('item')}"
        return bool(self._db.number(f"{query} AND worker != ?", USER))

    def has_undone(self) -> bool:
        return bool(self._db.number("SELECT 1 FROM outcomes WHERE undone_after IS NOT NULL"))

    def histories(self) -> Iterator[tuple[str, list[Version]]]:
        """Each file's changes by any step, oldest first. A file that is being written just now is left out."""
        query = f"""SELECT path, batch, item, coalesce(before, ''), coalesce(after, ''), undone_after IS NOT NULL,
                item IN ({RETIRED_ITEMS})
            FROM changes JOIN outcomes USING (batch, item) WHERE path NOT IN (SELECT path FROM intent)
            ORDER BY path, batch"""
        versions = (Version(os.fsdecode(path), *rest) for path, *rest in self._db.execute(query))
        for path, group in groupby(versions, key=lambda version: version.path):
            yield path, list(group)

    def renames(self) -> list[Rename]:
        """Those of any step that are in place, oldest first."""
        query = """SELECT batch, renamed_from, path, after FROM changes JOIN outcomes USING (batch, item)
            WHERE renamed_from IS NOT NULL AND undone_after IS NULL ORDER BY batch"""
        rows = self._db.execute(query)
        return [Rename(batch, os.fsdecode(old), os.fsdecode(new), after) for batch, old, new, after in rows]

    def has_changed(self, path: str) -> bool:
        query = "SELECT 1 FROM changes JOIN outcomes USING (batch, item) WHERE path = ? AND undone_after IS NULL"
        return bool(self._db.number(query, os.fsencode(path)))

    def changed_paths(self) -> set[str]:
        query = "SELECT DISTINCT path FROM changes JOIN outcomes USING (batch, item) WHERE undone_after IS NULL"
        return {os.fsdecode(path) for (path,) in self._db.execute(query)}

    def changed_files(self) -> list[tuple[str, int]]:
        """Each file with an item that has changed it. What was taken back counts until the item lands again."""
        query = f"""SELECT DISTINCT path, item FROM changes JOIN outcomes USING (batch, item) WHERE {self._ours}
            AND (undone_after IS NULL OR item NOT IN (SELECT item FROM outcomes WHERE undone_after IS NULL))"""
        return [(os.fsdecode(path), item) for path, item in self._db.execute(query)]

    def removals(self) -> dict[str, tuple[int, int]]:
        """For each file that a change in place deleted or renamed: the batch and the item that did so last."""
        query = """SELECT path, batch, item FROM changes JOIN outcomes USING (batch, item)
            WHERE after IS NULL AND undone_after IS NULL ORDER BY batch, item"""
        return {os.fsdecode(path): (batch, item) for path, batch, item in self._db.execute(query)}

    def has_ever_changed(self, path: str, *, since_step: int = 0) -> bool:
        query = "SELECT 1 FROM changes WHERE path = ? AND item > ?"
        return bool(self._db.number(query, os.fsencode(path), Scope(since_step).base))

    def ever_changed_paths(self) -> set[str]:
        return {os.fsdecode(path) for (path,) in self._db.execute("SELECT DISTINCT path FROM changes")}

    def creators_since(self, batch: int, path: str) -> set[int]:
        """The items, still in place, that made a file of this name in a later batch."""
        query = """SELECT item FROM changes JOIN outcomes USING (batch, item)
            WHERE path = ? AND batch > ? AND before IS NULL AND undone_after IS NULL"""
        return {item for (item,) in self._db.execute(query, (os.fsencode(path), batch))}

    def editors_since(self, batch: int, path: str) -> set[int]:
        """The items, still in place, that changed a file of this name in a later batch."""
        query = """SELECT item FROM changes JOIN outcomes USING (batch, item)
            WHERE path = ? AND batch > ? AND before IS NOT NULL AND undone_after IS NULL"""
        return {item for (item,) in self._db.execute(query, (os.fsencode(path), batch))}

    def holding(self, item: int) -> int:
        """The batch in which this item is in place, or 0."""
        return self._db.number("SELECT batch FROM outcomes WHERE item = ? AND undone_after IS NULL", item)

    def files_in_place(self) -> list[tuple[int, str, int]]:
        """The number, path and batch of each file item that has an outcome in place."""
        query = """SELECT item, json_extract(body, '$.path') AS path, batch FROM outcomes JOIN items ON number = item
            WHERE undone_after IS NULL AND path IS NOT NULL"""
        return self._db.execute(query).fetchall()

    def count_by(self, worker: str, plan: int | None = None) -> int:
        """How many items this worker has finished."""
        query = f"""SELECT count(*) FROM batches JOIN outcomes ON batch = number
            WHERE worker = ? AND plan = coalesce(?, plan) AND {self._counted}"""
        return self._db.number(query, worker, plan)

    def count_by_worker(self) -> dict[str, int]:
        """How many items each worker has finished. `status --json` names the first two even if they did none."""
        # Outcomes are stored by batch, so counting each batch's first saves sorting them all.
        by_batch = f"SELECT batch, count(*) AS kept FROM outcomes WHERE {self._counted} GROUP BY batch"
        query = f"SELECT worker, sum(kept) FROM batches JOIN ({by_batch}) ON batch = number GROUP BY worker"
        return {"script": 0, "agent": 0, **dict(self._db.execute(query))}

    def unreviewed_by_script(self, plan: int) -> dict[int, int]:
        """For each batch of this plan's script, how many items are in place that the user has not kept in a review."""
        query = f"""SELECT number, count(*) FROM batches CROSS JOIN outcomes ON batch = number
            WHERE worker = 'script' AND plan = ? AND {self._counted} AND NOT approved GROUP BY number"""
        return dict(self._db.execute(query, (plan,)))

    def items_by(self, worker: str, after: int = 0) -> list[int]:
        """The items whose results are this worker's now, from batches after that one, oldest first."""
        query = f"""SELECT item FROM batches CROSS JOIN outcomes ON batch = number
            WHERE worker = ? AND number > ? AND {self._counted} ORDER BY number"""
        return [item for (item,) in self._db.execute(query, (worker, after))]

    def done_again(self) -> dict[int, int]:
        """For each item that a refresh has replaced, the finished item that stands for it now."""
        query = f"""SELECT old.number, new.number FROM states JOIN items AS old ON old.number = item
            JOIN items AS new ON new.id = old.id AND new.number >> {STEP_BITS} = old.number >> {STEP_BITS}
            WHERE state = 'replaced'
            AND new.number IN (SELECT item FROM states WHERE state IN ('done', 'unchanged'))"""
        return dict(self._db.execute(query))

    def work_before(self, step: int) -> int:
        """Grows whenever an earlier step lands an item or takes one back."""
        return self._db.number("SELECT count(*) + count(undone_after) FROM outcomes WHERE item < ?", Scope(step).base)

    def mark_undone(self, batch: int, items: Sequence[int]) -> None:
        latest = self.latest()
        with self._db.transaction():
            query = "UPDATE outcomes SET undone_after = ? WHERE batch = ? AND item = ?"
            self._db.executemany(query, [(latest, batch, item) for item in items])
            self._items.mark(items, "undone", batch)

    def flag(self, plan: int, reason: str) -> None:
        """Flags every batch that this plan's script made."""
        self._db.execute("UPDATE batches SET flag = ? WHERE plan = ? AND worker = 'script'", (storable(reason), plan))
