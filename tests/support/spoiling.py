"""Labels rows through a server that spoils a share of its replies."""

import json
import random
import threading
from collections import Counter
from dataclasses import dataclass

from tests.support.project import MODEL, Project, items_in
from tests.support.server import Calls, CutOff, Drop, Error, Garbage, ModelServer, Refusal

SCHEMA = {"type": "object", "properties": {"code": {"type": "integer"}}, "required": ["code"]}


def code_of(n):
    """Different for every row, so that an answer on the wrong row shows."""
    return int(n) * 7 + 3


def answer(entries):
    return {"items": entries}


def wrong(entries):
    """Fit the schema, so that only the way in which they arrive can give them away."""
    return [{"id": entry["id"], "result": {"code": -1}} for entry in entries]


def with_first(entries, **keys):
    return answer([{"id": entries[0]["id"], **keys}, *entries[1:]])


# Each takes the right entries, shuffled.
SPOILINGS = {
    "item omitted": lambda entries: answer(entries[1:]),
    "all items omitted": lambda _: answer([]),
    "id doubled": lambda entries: answer([*wrong(entries[:1]), *entries]),
    "id unknown": lambda entries: answer([{**wrong(entries)[0], "id": "0"}, *entries[1:]]),
    "out of order": answer,
    "no outcome": with_first,
    "result against the schema": lambda entries: with_first(entries, result={"code": "seven"}),
    "lazy": lambda entries: json.dumps(answer(entries[:1]))[:-2] + ", ... and so on for the rest]}",
    "prose, no JSON": lambda _: "Certainly! Here are the codes.",
    "JSON inside prose": lambda entries: f"Here it is:\n```json\n{json.dumps(answer(entries))}\n```",
    "broken JSON": lambda entries: json.dumps(answer(wrong(entries)))[:-2],
    "cut off, yet valid": lambda entries: CutOff(answer(wrong(entries))),
    "empty reply": lambda _: "",
    "refusal": lambda _: Refusal(),
    "unknown tool": lambda _: Calls(("guess", {})),
    "tool arguments as an object": lambda _: Calls(("list_files", {"folder": "."}), as_objects=True),
    "overflow": lambda _: Error("overflow"),
    "server error": lambda _: Error("server"),
    "overloaded": lambda _: Error("overloaded"),
    "rate limit": lambda _: Error("rate_limit", retry_after=0.01),
    "HTML with status 200": lambda _: Garbage(),
    "connection dropped": lambda _: Drop(),
    "connection dropped midway": lambda _: Drop(midway=True),
}


class Spoiler:
    """A reply's fate follows from the seed, its items and how often they were asked, not from the threads' order."""

    def __init__(self, share, seed):
        self.share, self.seed = share, seed
        self.kinds, self._asked, self._lock = Counter(), Counter(), threading.Lock()

    def __call__(self, seen):
        entries = [{"id": item.id, "result": {"code": code_of(item.row["n"])}} for item in items_in(seen)]
        ids = tuple(entry["id"] for entry in entries)
        with self._lock:
            self._asked[ids] += 1
            dice = random.Random(f"{self.seed} {ids} {self._asked[ids]}")
            kind = dice.choice(list(SPOILINGS)) if entries and dice.random() < self.share else None
            self.kinds[kind] += 1
        return SPOILINGS[kind](dice.sample(entries, len(entries))) if kind else answer(entries)


@dataclass(frozen=True)
class Outcome:
    kinds: Counter
    """Replies by kind of spoiling; None for the sound ones."""
    rows: Counter
    reasons: Counter
    exit_code: int

    @property
    def kept_its_promise(self):
        return set(self.rows) <= {"right", "named as failed"} and self.exit_code == bool(self.rows["named as failed"])


def measure(folder, rows, share, seed, model=MODEL, size=20):
    project, spoiler = Project(folder), Spoiler(share, seed)
    project.fill_rows(rows)
    project.rows_recipe(task="Give 7n + 3.", output={"path": "out.jsonl", "schema": SCHEMA}, batch={"size": size})
    with ModelServer(spoiler) as server:
        project.env |= server.env | {f"XDG_{kind}_HOME": str(folder / kind) for kind in ("CACHE", "STATE")}
        finished = project.run("--model", model, code=None)
    assert not server.refused, server.refused
    named = {failure["id"]: failure["reason"] for failure in project.status()["failures"]}
    written = project.results()
    assert [row["n"] for row in written] == [str(n) for n in range(1, rows + 1)], "rows were lost or reordered"
    verdicts = Counter(_verdict(row, row["n"] in named) for row in written)
    return Outcome(spoiler.kinds, verdicts, Counter(reason[:70] for reason in named.values()), finished.code)


def _verdict(row, named):
    if row.get("code") is None:
        return "named as failed" if named and row.get("_error") else "unfinished"
    return "right" if row["code"] == code_of(row["n"]) and not named else "wrong"
