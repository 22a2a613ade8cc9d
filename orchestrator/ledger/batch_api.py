"""What is at a provider's batch API: the submissions, and the forks that wait for their replies.

A fork is one batch's conversation. While it waits, its items stay pending and are not handed out. The table `forks`
holds the `PendingRequest`s, and the table `seats` says which items each one is about.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from typing import Literal

from orchestrator.core.frozen import frozen
from orchestrator.core.keys import mask, unmask
from orchestrator.ledger.database import Database, storable
from orchestrator.ledger.pictures import PictureStore
from orchestrator.ledger.requests import Charge, Ticket
from orchestrator.ledger.scope import Scope
from orchestrator.models.conversation import Turn
from orchestrator.models.provider import Fault, FaultKind

PAGE = 200
RequestStage = Literal["waiting", "out", "back"]
"""A request waits to be submitted, is out at the provider, or is back with a reply or a fault."""
PendingRole = Literal["asked", "leader", "twin"]


@frozen
class Submission:
    tag: str
    """A random text that is part of each request's id, by which the submission is found again after a kill."""
    model: str
    account: str
    requests: int
    size: int
    sent: float
    upload: str | None
    remote_id: str | None = None
    """None while it is only an intent: the provider may or may not have it."""
    done: int = 0
    """How many requests the provider last reported as done."""

    @property
    def name(self) -> str:
        return self.remote_id or self.tag


class SubmissionStore:
    def __init__(self, database: Database) -> None:
        self._db = database

    def save(self, submission: Submission) -> None:
        query = "INSERT OR REPLACE INTO submissions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1)"
        self._db.execute(query, astuple(submission))

    def close(self, submission: Submission) -> None:
        self._db.execute("UPDATE submissions SET open = 0 WHERE tag = ?", (submission.tag,))

    def open(self) -> list[Submission]:
        return [Submission(*row[:-1]) for row in self._db.execute("SELECT * FROM submissions WHERE open ORDER BY sent")]

    def remote_ids(self) -> set[str]:
        """Returns the provider's ids of all submissions, open or closed."""
        return {name for (name,) in self._db.execute("SELECT remote_id FROM submissions WHERE remote_id IS NOT NULL")}


@frozen
class SavedFork:
    """All that a fork needs to go on in another process."""

    model: str
    checkpoint: str
    turns: tuple[Turn, ...]
    answer_tokens: int
    item_bytes: int
    seen: dict[str, str]
    told: Sequence[int]
    since: int
    """When it was first asked, in nanoseconds."""
    max_output: int = 0
    """Its output cap when it was parked. It may be sent with a larger one."""


@frozen
class PendingRequest:
    number: int
    fork: SavedFork
    stage: RequestStage
    ticket: Ticket | None
    """The ticket of the latest time that it was sent."""
    faults: int
    fault: Fault | None
    """What came back in place of a reply."""


@frozen
class PendingItem:
    """An item's place in a fork."""

    item: int
    key: str
    """Names the item's content as the request showed it."""
    target: str
    """The fingerprint of its target at that time."""
    restarts: int
    role: PendingRole
    """A twin is not in the request. It waits for the answer to the leader that has its key."""


class PendingRequestStore:
    def __init__(self, database: Database, scope: Scope) -> None:
        self._db, self._our_items, self._prefix = database, scope.holds("+item"), scope.file_name("")
        self._pictures = PictureStore(database)
        # A fork that has lost its items belongs to whichever step is at work, which collects its bill.
        others = f"SELECT 1 FROM seats WHERE fork = forks.number AND NOT {self._our_items}"
        self._ours = "1" if scope.step is None else f"NOT EXISTS ({others})"

    def park(self, fork: SavedFork, briefing: str, number: int | None = None) -> int:
        """Stores a fork and gives its number. With a `number`, that fork waits again, and keeps its items."""
        self._pictures.keep(picture for turn in fork.turns for picture in turn.pictures)
        turns = [turn.to_data() for turn in fork.turns]
        rest = [fork.answer_tokens, fork.item_bytes, fork.seen, fork.told, fork.since, fork.max_output]
        body = mask(json.dumps([turns, *rest]))
        query = """INSERT INTO forks (number, model, checkpoint, briefing, body) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT (number) DO UPDATE SET stage = 'waiting', body = excluded.body"""
        cursor = self._db.execute(query, (number, fork.model, fork.checkpoint, briefing, body))
        return number or cursor.lastrowid or 0

    def add_items(self, fork: int, items: Iterable[PendingItem]) -> None:
        rows = [(each.item, each.key, each.target, each.restarts, each.role, fork) for each in items]
        self._db.executemany("INSERT INTO seats VALUES (?, ?, ?, ?, ?, ?)", rows)

    def items_of(self, fork: int) -> list[PendingItem]:
        query = "SELECT item, key, target, restarts, role FROM seats WHERE fork = ? AND role != 'twin' ORDER BY item"
        return [PendingItem(*row) for row in self._db.execute(query, (fork,))]

    def asked(self, last: int) -> list[int]:
        """Returns the items up to number `last` that some fork asks about. Twins are not among them."""
        query = f"SELECT item FROM seats WHERE role != 'twin' AND item <= ? AND {self._our_items}"
        return [item for (item,) in self._db.execute(query, (last,))]

    def models_waited_for(self) -> list[str]:
        query = f"SELECT DISTINCT model FROM forks WHERE stage = 'waiting' AND {self._ours}"
        return [name for (name,) in self._db.execute(query)]

    def led_by(self, key: str) -> int:
        """The fork that asks about an item with this content, or 0."""
        return self._db.number(f"SELECT fork FROM seats WHERE key = ? AND role = 'leader' AND {self._our_items}", key)

    def share(self, fork: int, item: int) -> None:
        """This item's twins get the answer that the ledger keeps for it."""
        self._db.execute(
            """INSERT OR REPLACE INTO answers SELECT twin.item, answers.key, body FROM seats AS leader
            JOIN answers USING (item) JOIN seats AS twin ON twin.fork = ?1 AND twin.key = leader.key
            WHERE leader.item = ?2 AND leader.role = 'leader' AND twin.role = 'twin'""",
            (fork, item),
        )

    def stop_sharing(self, key: str) -> None:
        """From now on, each item with this content is asked about by itself.

        Otherwise each would become the leader in turn, and they would take one round each.
        """
        self._db.execute("INSERT OR IGNORE INTO unshared VALUES (?)", (self._prefix + key,))

    def is_shared(self, key: str) -> bool:
        return not self._db.number("SELECT 1 FROM unshared WHERE key = ?", self._prefix + key)

    def holding(self, item: int) -> PendingRequest | None:
        return next(self._select("number = (SELECT fork FROM seats WHERE item = ?)", item), None)

    def get(self, number: int) -> PendingRequest:
        return next(self._select("number = ?", number))

    def at(self, stage: RequestStage, last: int) -> Iterator[PendingRequest]:
        """Yields the requests at this stage, `waiting` or `back`, that have an item up to number `last`."""
        has_item = f"EXISTS (SELECT 1 FROM seats WHERE fork = number AND item <= ? AND {self._our_items})"
        return self._select(f"stage = ? AND submission IS NULL AND {has_item}", stage, last)

    def out_with(self, tag: str, number: int | None = None) -> Iterator[PendingRequest]:
        if number is None:
            return self._select("stage = 'out' AND submission = ?", tag)
        return self._select("number = ? AND +stage = 'out' AND +submission = ?", number, tag)

    def first_item_of(self, tag: str) -> int:
        """Returns the lowest number of an item that waits for this submission, or 0 if none does."""
        query = "SELECT min(item) FROM forks JOIN seats ON fork = number WHERE stage = 'out' AND submission = ?"
        return self._db.number(query, tag)

    def is_empty(self) -> bool:
        return not self._db.number(f"SELECT 1 FROM forks WHERE {self._ours}")

    def sent(self, number: int, tag: str, ticket: Ticket) -> None:
        query = "UPDATE forks SET (stage, submission, request, tokens, usd) = ('out', ?, ?, ?, ?) WHERE number = ?"
        self._db.execute(query, (tag, ticket.number, ticket.reserved.tokens, ticket.reserved.usd, number))

    def came_back(self, number: int, fault: Fault | None = None) -> None:
        ending = (fault.kind.value, storable(str(fault))) if fault else (None, None)
        self._db.execute(
            "UPDATE forks SET (stage, submission, kind, fault) = ('back', NULL, ?, ?) WHERE number = ?",
            (*ending, number),
        )

    def wait_again(self, number: int, *, faulted: bool = False) -> None:
        query = "UPDATE forks SET stage = 'waiting', submission = NULL, faults = faults + ? WHERE number = ?"
        self._db.execute(query, (faulted, number))

    def remove_items(self, items: Iterable[int]) -> None:
        self._db.executemany("DELETE FROM seats WHERE item = ?", [(item,) for item in items])

    def release(self, number: int) -> None:
        with self._db.transaction():
            self._db.execute("DELETE FROM seats WHERE fork = ?", (number,))
            self._db.execute("DELETE FROM forks WHERE number = ?", (number,))

    def release_outdated(self, briefing: str | None) -> int:
        """Drops the forks that were made under another briefing. Gives how many of their items had been sent."""
        outdated = f"SELECT number FROM forks WHERE briefing IS NOT ? AND {self._ours}"
        sent = f"SELECT count(*) FROM seats WHERE role != 'twin' AND fork IN ({outdated} AND stage != 'waiting')"
        with self._db.transaction():
            count = self._db.number(sent, briefing)
            self._release(outdated, briefing)
        return count

    def release_unsendable(self, checkpoint: str, models: Sequence[str]) -> None:
        """Drops the forks that wait for a model or a checkpoint which the run no longer has."""
        usable = "checkpoint = ? AND model IN (SELECT value FROM json_each(?))"
        unusable = f"SELECT number FROM forks WHERE stage = 'waiting' AND NOT ({usable}) AND {self._ours}"
        self._release(unusable, checkpoint, json.dumps(models))

    def release_items(self, items: Iterable[int]) -> None:
        with self._db.transaction():
            self.remove_items(items)
            self._drop_empty()

    def _release(self, forks: str, *values: object) -> None:
        with self._db.transaction():
            self._db.execute(f"DELETE FROM seats WHERE fork IN ({forks})", values)
            self._drop_empty()

    def _drop_empty(self) -> None:
        """A fork that is out stays, without its items, until its bill is in."""
        self._db.execute("DELETE FROM forks WHERE stage != 'out' AND number NOT IN (SELECT fork FROM seats)")

    def _select(self, condition: str, *values: object) -> Iterator[PendingRequest]:
        """Reads a page at a time, so the caller may write to the ledger in between."""
        query = f"""SELECT number, model, checkpoint, body, stage, request, tokens, usd, faults, kind, fault
            FROM forks WHERE {condition} AND number > ? ORDER BY number LIMIT {PAGE}"""
        after, page = 0, None
        while page is None or len(page) == PAGE:
            page = self._db.execute(query, (*values, after)).fetchall()
            for after, model, checkpoint, body, stage, request, tokens, usd, faults, kind, fault in page:
                turns, *rest = json.loads(unmask(body))
                said = tuple(Turn.from_data(turn, self._pictures.get) for turn in turns)
                ticket = Ticket(request, "worker", Charge(tokens, usd)) if request else None
                ending = Fault(FaultKind(kind), fault) if kind else None
                yield PendingRequest(after, SavedFork(model, checkpoint, said, *rest), stage, ticket, faults, ending)
