"""The random sample of finished items that the user judges, and the accuracy that it shows.

Every item has a fixed place in one random order. The sample is the start of that order, up to the first item that the
user has not been shown, so where they stop leaves no gap.
"""

import hashlib
import heapq
import json
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Literal

from orchestrator.core.changes import USER
from orchestrator.core.frozen import frozen
from orchestrator.core.intervals import CONFIDENCE, exact_interval
from orchestrator.ledger.items import IS_RETIRED
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.scope import step_of
from orchestrator.ledger.state import Draw

Verdict = Literal["right", "wrong", "skipped"]
# Each finished item with the batch of the run's own work on it, even if the user has corrected that since.
FINISHED = f"""SELECT item, (
        SELECT max(outcomes.batch) FROM outcomes JOIN batches ON number = outcomes.batch
        WHERE outcomes.item = states.item AND worker != '{USER}') AS work
    FROM states WHERE state IN ('done', 'unchanged')"""
DRAWN = f"""SELECT position, verdicts.item, verdicts.batch, verdict, judged.result,
        iif(worker = '{USER}', present.result, NULL),
        {IS_RETIRED} OR present.batch IS NULL OR (present.batch != verdicts.batch AND worker != '{USER}')
    FROM verdicts JOIN outcomes AS judged USING (batch, item) JOIN states ON states.item = verdicts.item
    LEFT JOIN outcomes AS present ON present.item = verdicts.item AND present.undone_after IS NULL
    LEFT JOIN batches ON number = present.batch"""


@frozen
class Drawn:
    """An item at its position in the random order."""

    position: int
    item: int
    batch: int
    """The batch whose work on the item is judged."""
    verdict: Verdict | None
    is_corrected: bool
    """Whether the user has given the item another result. Then the run's was wrong, whatever the verdict."""
    is_gone: bool
    """Whether that work has been redone, undone or retired since."""


@frozen
class Accuracy:
    """The fields are those of `status --json`."""

    accuracy: float | None
    """The share of the judged items that is right. None if all were skipped."""
    interval: tuple[float, float]
    """The interval is valid no matter whether the skipped items are right or wrong."""
    confidence: float
    right: int
    wrong: int
    skipped: int
    population: int
    """How many items the sample was drawn from."""
    outdated: int
    """The items in the sample that have been redone, undone or retired since. They count as they were."""
    uncovered: int
    """The items that have been finished or redone since the draw. The figures say nothing of them."""


class VerdictStore:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._db = ledger, ledger.database

    def draw(self, size: int, *, fresh: bool = False) -> Draw:
        """Brings the sample up to date with the items that are finished now, and makes it at least this large.

        A wrong verdict stays even if its work is gone. Otherwise, redoing what one has seen to be wrong would raise
        the figure for all the items that one has not seen.
        """
        with self._db.transaction():
            earlier = None if fresh else self._ledger.run_state.draw
            seed, old = earlier.seed if earlier else secrets.token_hex(16), self.drawn() if earlier else []
            kept = {each.item: each for each in old if each.verdict == "wrong" or (each.verdict and not each.is_gone)}
            populations, size = [0] * len(self._ledger.steps), max(size, len(self._in_a_row(old)))

            def candidates() -> Iterator[tuple[int, int]]:
                yield from ((each.item, each.batch) for each in kept.values())
                query = f"SELECT * FROM ({FINISHED}) WHERE work IS NOT NULL"
                yield from (place for place in self._db.execute(query) if place[0] not in kept)

            def rank(place: tuple[int, int]) -> bytes:
                populations[step_of(place[0])] += 1  # Each candidate is ranked once, so this counts them.
                return hashlib.sha256(f"{seed} {place[0]}".encode()).digest()

            first = heapq.nsmallest(size, candidates(), key=rank)
            rows = [(position, *place) for position, place in enumerate(first, 1)]
            # Verdicts that new items have pushed further back are kept behind a gap, until the sample reaches them.
            behind = {(each.item, each.batch) for each in kept.values()}.difference(first)
            rows += [(position, *place) for position, place in enumerate(behind, len(first) + 2)]
            self._db.execute("DELETE FROM verdicts")
            values = [(*row, kept[row[1]].verdict if row[1] in kept else None) for row in rows]
            self._db.executemany("INSERT INTO verdicts VALUES (?, ?, ?, ?)", values)
            self._ledger.run_state.draw = draw = Draw(seed, self._ledger.batches.latest(), populations)
        return draw

    def drawn(self) -> list[Drawn]:
        """Returns every drawn item, judged or not, in the random order."""
        found = []
        for position, item, batch, verdict, result, mended, is_gone in self._db.execute(f"{DRAWN} ORDER BY position"):
            is_corrected = mended is not None and json.loads(mended) != json.loads(result)
            found.append(Drawn(position, item, batch, verdict, is_corrected, bool(is_gone)))
        return found

    @staticmethod
    def _in_a_row(drawn: Sequence[Drawn]) -> list[Drawn]:
        return [each for position, each in enumerate(drawn, 1) if each.position == position]

    def sample(self) -> list[Drawn]:
        """Returns the drawn items that count: those ahead of the first one without a verdict."""
        return list(takewhile(lambda each: each.verdict, self._in_a_row(self.drawn())))

    def judge(self, drawn: Drawn, verdict: Verdict) -> None:
        query = "UPDATE verdicts SET verdict = ? WHERE item = ? AND batch = ?"
        with self._db.transaction():
            self._db.execute(query, (verdict, drawn.item, drawn.batch))

    def count_given(self) -> int:
        """Counts the finished items that only the user has given a result. No sample holds them."""
        return self._db.number(f"SELECT count(*) FROM ({FINISHED}) WHERE work IS NULL")

    def accuracy(self, step: int | None = None) -> Accuracy | None:
        """Returns the accuracy of the run, or of the step with this index. None until the sample has an item of it."""
        if (draw := self._ledger.run_state.draw) is None:
            return None
        if not (sample := [each for each in self.sample() if step in (None, step_of(each.item))]):
            return None
        verdicts = Counter("wrong" if each.is_corrected else each.verdict for each in sample)
        right, wrong, skipped, size = verdicts["right"], verdicts["wrong"], verdicts["skipped"], len(sample)
        population = sum(draw.populations) if step is None else draw.populations[step]
        if size == population:
            interval = right / size, (right + skipped) / size
        else:
            interval = exact_interval(right, size)[0], exact_interval(right + skipped, size)[1]
        ours = "1" if step is None else self._ledger.steps[step].scope.holds("item")
        query = f"SELECT count(*) FROM ({FINISHED} AND batch > ?1 AND {ours}) WHERE work > ?1"
        share, outdated = right / (right + wrong) if right + wrong else None, sum(each.is_gone for each in sample)
        uncovered = self._db.number(query, draw.batch)
        return Accuracy(share, interval, CONFIDENCE, right, wrong, skipped, population, outdated, uncovered)
