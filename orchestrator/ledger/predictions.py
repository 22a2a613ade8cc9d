"""What the student said of each row when a sample was drawn. The student itself is not stored."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from orchestrator.core.frozen import frozen
from orchestrator.ledger.database import Database
from orchestrator.ledger.items import RETIRED_ITEMS
from orchestrator.ledger.samples import STUDENT
from orchestrator.ledger.scope import Scope

AMONG = "item IN (SELECT value FROM json_each(?))"
IS_LISTED = f"item NOT IN ({RETIRED_ITEMS})"


@frozen
class Prediction:
    item: int
    fingerprint: str
    result: dict[str, Any]
    confidence: float


class PredictionStore:
    def __init__(self, database: Database, scope: Scope) -> None:
        self._db, self._ours = database, scope.holds("item")
        self._above = f"{self._ours} AND sample = ? AND confidence > ? AND NOT {AMONG} AND {IS_LISTED}"

    def add(self, sample: int, predictions: Iterable[Prediction]) -> None:
        rows = ((each.item, sample, each.fingerprint, json.dumps(each.result), each.confidence) for each in predictions)
        with self._db.transaction():
            self._db.executemany("INSERT OR REPLACE INTO predictions VALUES (?, ?, ?, ?, ?, 0)", rows)

    def among(self, items: Sequence[int]) -> dict[int, Prediction]:
        return {each.item: each for each in self._where(AMONG, json.dumps(items))}

    def certified(self, items: Sequence[int]) -> dict[int, Prediction]:
        return {each.item: each for each in self._where(f"is_certified AND {AMONG}", json.dumps(items))}

    def landed(self) -> Iterator[Prediction]:
        """Yields the predictions that are their rows' results now, in the order of the rows."""
        worker = (
            "SELECT worker FROM states JOIN batches ON number = batch WHERE item = predictions.item AND state = 'done'"
        )
        return self._where(f"{self._ours} AND ({worker}) = ? ORDER BY item", STUDENT)

    def _where(self, condition: str, *values: object) -> Iterator[Prediction]:
        query = f"SELECT item, fingerprint, result, confidence FROM predictions WHERE {condition}"
        for item, fingerprint, result, confidence in self._db.execute(query, values):
            yield Prediction(item, fingerprint, json.loads(result), confidence)

    def count_above(self, sample: int, confidence: float, asked: Sequence[int]) -> list[tuple[dict[str, Any], int]]:
        """How often each result would be taken at this threshold."""
        query = f"SELECT result, count(*) FROM predictions WHERE {self._above} GROUP BY result"
        rows = self._db.execute(query, (sample, confidence, json.dumps(asked)))
        return [(json.loads(result), count) for result, count in rows]

    def certify(self, sample: int, confidence: float, asked: Sequence[int]) -> None:
        """Certifies the predictions above this threshold. The others stay, to show that the sub-agent gets them."""
        query = f"UPDATE predictions SET is_certified = 1 WHERE {self._above}"
        self._db.execute(query, (sample, confidence, json.dumps(asked)))

    def count_certified(self, sample: int, most: int) -> int:
        """Counts the sample's certified rows that are still in the list, up to `most`."""
        rows = f"SELECT 1 FROM predictions WHERE {self._ours} AND sample = ? AND is_certified AND {IS_LISTED} LIMIT ?"
        return self._db.number(f"SELECT count(*) FROM ({rows})", sample, most)

    def leave_to_agent(self, items: Sequence[int]) -> None:
        self._db.execute(f"UPDATE predictions SET is_certified = 0 WHERE {AMONG}", (json.dumps(items),))

    def forget_pending(self) -> None:
        pending = f"SELECT item FROM states WHERE state = 'pending' AND {self._ours}"
        self._db.execute(f"DELETE FROM predictions WHERE item IN ({pending})")

    def forget(self, sample: int) -> None:
        self._db.execute(f"DELETE FROM predictions WHERE {self._ours} AND sample = ?", (sample,))
