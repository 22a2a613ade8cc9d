"""The random samples that compare a script or the student with the sub-agent, and the script results they cover."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, field
from pathlib import Path
from typing import Any, Literal, Self

from orchestrator.core.frozen import frozen
from orchestrator.core.keys import mask, unmask
from orchestrator.ledger.database import Database
from orchestrator.ledger.scope import Scope

# Stands among a plan's certificates for the results of the user's own script, which need no sample.
OWN_SCRIPT = 0
STUDENT = "student"
MOST_DIFFERENCES, LONGEST_GIVEN = 20, 400

Covered = tuple[int, bytes]
"""An item's number, and a fingerprint of the item together with the script's result for it."""


@frozen
class Difference:
    """A row of a sample on which the sub-agent gave another answer."""

    item: str
    given: str
    """The start of the row or file."""
    script: dict[str, Any]
    """The result of the script, or of the student."""
    agent: dict[str, Any] | None
    """None if the sub-agent gave no usable answer."""


@frozen
class LabelFigures:
    field: str
    label: Any
    taught: int
    """The examples with this label that the student learnt from."""
    taken: int = 0
    """The rows that it may give this label."""
    sampled: int = 0
    """The rows of the sample that the sub-agent gave this label."""
    missed: int = 0
    """Those of them for which the student was sure enough of another."""


@frozen
class Sample:
    """A sample that has passed is a certificate. The student's lapses if the recipe is edited or the run rewound."""

    number: int
    """Each step counts from 1."""
    subject: str
    """Names the script, the sub-agent's checkpoint and the promise. Each subject is sampled once."""
    model: str
    promised: float
    population: int
    """How many of the script's results it was drawn from."""
    allowance: int
    """How many of the results outside the sample may be wrong."""
    rows: list[int]
    """The items in the order of the draw. Once the sample has passed or failed, only the asked ones are kept."""
    kinds: dict[str, int]
    """How often the script gives each result. Empty if there are too many kinds to tell good ones from bad."""
    state: Literal["open", "passed", "failed", "lapsed"] = "open"
    agreed: dict[str, int] = field(default_factory=dict)
    differed: dict[str, int] = field(default_factory=dict)
    """`agreed` and `differed` count the rows by the script's result."""
    differences: list[Difference] = field(default_factory=list)
    """The first few rows that differed."""
    most_wrong: int = 0
    """If it passed: the bound on the wrong results outside the sample."""
    worker: str = "script"
    taken: int = 0
    """For the student: how many rows it was sure enough of to take."""
    labels: list[LabelFigures] = field(default_factory=list)
    """For the student: its figures by label."""

    @property
    def disagreed(self) -> int:
        return sum(self.differed.values())

    @property
    def size(self) -> int:
        return sum(self.agreed.values()) + self.disagreed

    @property
    def asked(self) -> list[int]:
        return self.rows[: self.size]

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        differences = [Difference(**each) for each in data["differences"]]
        labels = [LabelFigures(**each) for each in data.get("labels", ())]
        return cls(**{**data, "differences": differences, "labels": labels})


class SampleStore:
    def __init__(self, database: Database, scope: Scope) -> None:
        self._db, self._scope, self._base = database, scope, scope.base

    def recipe_with_script(self, sample: int) -> Path:
        """Where the run keeps the recipe in which a disputed script is the user's own."""
        return self._db.path.with_name(self._scope.file_name(f"own-script-{sample}.yaml"))

    def _stored(self, samples: Sequence[int]) -> str:
        return json.dumps([self._base + number for number in samples])

    def all(self) -> list[Sample]:
        rows = self._db.execute(f"SELECT body FROM samples WHERE {self._scope.holds('number')} ORDER BY number")
        return [Sample.from_data(json.loads(unmask(body))) for (body,) in rows]

    def of_student(self, *states: str) -> list[Sample]:
        return [sample for sample in self.all() if sample.worker == STUDENT and sample.state in states]

    def among(self, numbers: Collection[int] | None) -> list[Sample]:
        return [sample for sample in self.all() if sample.number in (numbers or ())]

    def save(self, sample: Sample) -> None:
        """A sample that has passed covers the rows that it left to the script. One that has failed covers none."""
        number, body = self._base + sample.number, mask(json.dumps(asdict(sample)))
        with self._db.transaction():
            self._db.execute("INSERT OR REPLACE INTO samples VALUES (?, ?)", (number, body))
            if sample.state == "passed":
                asked = [(item, number) for item in sample.rows]
                self._db.executemany("DELETE FROM covered WHERE item = ? AND sample = ?", asked)
            elif sample.state == "failed":
                self.cover(sample.number, ())

    def cover(self, sample: int, results: Iterable[Covered]) -> None:
        number = self._base + sample
        with self._db.transaction():
            self._db.execute("DELETE FROM covered WHERE sample = ?", (number,))
            self._db.executemany("INSERT INTO covered VALUES (?, ?, ?)", ((*each, number) for each in results))

    def covered(self, samples: Sequence[int], items: Sequence[int]) -> set[Covered]:
        query = """SELECT item, fingerprint FROM covered WHERE item IN (SELECT value FROM json_each(?))
            AND +sample IN (SELECT value FROM json_each(?))"""
        return set(self._db.execute(query, (json.dumps(items), self._stored(samples))))

    def count_uncovered(self, samples: Sequence[int], last: int) -> int:
        """The pending items up to number `last` that the sub-agent has yet to be asked about."""
        query = """SELECT count(*) FROM states WHERE state = 'pending' AND item BETWEEN ? AND ?
            AND item NOT IN (SELECT item FROM answers) AND NOT EXISTS (
                SELECT 1 FROM covered WHERE item = states.item AND +sample IN (SELECT value FROM json_each(?)))"""
        return self._db.number(query, self._base, min(last, self._scope.last), self._stored(samples))
