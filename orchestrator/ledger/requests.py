"""Every request to a model: what was said, and what it cost."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from operator import attrgetter
from typing import Literal

from orchestrator.core.frozen import frozen
from orchestrator.core.keys import mask, redact, unmask
from orchestrator.ledger.database import Database, storable
from orchestrator.ledger.pictures import PictureStore
from orchestrator.ledger.scope import WHOLE_RUN, Scope, step_of
from orchestrator.models.conversation import Checkpoint, Conversation, Turn
from orchestrator.models.provider import Reply, Usage

Role = Literal["planner", "worker", "notes"]


@frozen
class Charge:
    """An amount that counts against the budget."""

    tokens: int = 0
    usd: float = 0.0

    def __add__(self, other: "Charge") -> "Charge":
        return Charge(self.tokens + other.tokens, self.usd + other.usd)

    def covers(self, other: "Charge") -> bool:
        return other.tokens <= self.tokens and other.usd <= self.usd


@frozen
class Totals:
    requests: int = 0
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    usd: float = 0.0
    unpriced: int = 0
    """Requests to a model whose price is unknown."""
    unconfirmed_tokens: int = 0
    """The worst case for requests whose bill never came: those in flight, or cut off by a kill or the network."""
    unconfirmed_usd: float = 0.0
    dropped: int = 0
    """The tokens that were dropped from the context when their batches ended."""
    peak: int = 0
    """The input tokens of the largest request."""

    @property
    def tokens(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.output

    @property
    def at_most(self) -> Charge:
        return Charge(self.tokens + self.unconfirmed_tokens, self.usd + self.unconfirmed_usd)


@frozen
class Ticket:
    """A request that is recorded and about to be sent."""

    number: int
    role: Role
    reserved: Charge


@frozen
class Bill:
    """What a request turned out to cost."""

    usage: Usage | None
    usd: float | None
    unconfirmed: Charge
    dropped: int
    seconds: float


@frozen
class Exchange:
    """A stored request with its reply, as `log` shows it."""

    number: int
    role: Role
    model: str
    checkpoint: str
    usage: Usage | None
    usd: float | None
    seconds: float | None
    fault: str | None
    sent: Turn
    """The newest turn. Those before it are in the checkpoint or in earlier exchanges."""
    reply: Reply | None
    items: int
    """How many items it asked about."""
    step: int | None = None
    """The index of the step whose items it was about."""


_SUMS = [each.name for each in fields(Totals) if each.name != "peak"]
_ADD = f"""INSERT INTO totals VALUES (?, {", ".join("?" * len(fields(Totals)))}) ON CONFLICT (role) DO UPDATE SET
    {", ".join(f"{name} = {name} + excluded.{name}" for name in _SUMS)}, peak = max(peak, excluded.peak)"""
_VALUES = attrgetter(*(each.name for each in fields(Totals)))
_READ = f"SELECT {', '.join(f'sum({name})' for name in _SUMS)}, max(peak) FROM totals WHERE role = coalesce(?, role)"


class RequestStore:
    """A reply that is stored under a replay key is used again when the same thing is asked, so it is paid for once.

    Each step has its own replay keys. All else here is about the whole run.
    """

    def __init__(self, database: Database, scope: Scope = WHOLE_RUN) -> None:
        self._db, self._prefix = database, "" if scope.step is None else f"{scope.step}/"
        self._changes: dict[Role, list[tuple[float, ...]]] | None = None
        self._stored: set[str] = set()
        self.pictures = PictureStore(database)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Records all that is begun and settled inside with one commit, and one update of the totals."""
        if self._changes is not None:
            yield
            return
        changes: dict[Role, list[tuple[float, ...]]] = {}
        self._changes = changes
        try:
            with self._db.transaction():
                yield
                for role, rows in changes.items():
                    *sums, peaks = zip(*rows, strict=True)
                    self._db.execute(_ADD, (role, *map(sum, sums), max(peaks)))
        except BaseException:
            self._stored.clear()
            raise
        finally:
            self._changes = None

    def begin(
        self, role: Role, model: str, conversation: Conversation, reserved: Charge, items: Sequence[int]
    ) -> Ticket:
        """Records a request before it is sent. Until it is settled, it counts at its worst case, `reserved`."""
        checkpoint, sent = conversation.base, redact(json.dumps(conversation.turns[-1].to_data()))
        with self.together():
            if checkpoint.hash not in self._stored:
                body = redact(checkpoint.to_json())
                self._db.execute("INSERT OR IGNORE INTO checkpoints VALUES (?, ?)", (checkpoint.hash, body))
            self.pictures.keep(conversation.pictures)
            query = "INSERT INTO requests (role, model, checkpoint) VALUES (?, ?, ?)"
            number = self._db.execute(query, (role, model, checkpoint.hash)).lastrowid or 0
            self._db.execute("INSERT INTO transcripts VALUES (?, ?, NULL)", (number, sent))
            self._db.executemany("INSERT INTO asked VALUES (?, ?)", [(item, number) for item in items])
            self._add(role, Totals(requests=1, unconfirmed_tokens=reserved.tokens, unconfirmed_usd=reserved.usd))
        self._stored.add(checkpoint.hash)
        return Ticket(number, role, reserved)

    def settle(self, ticket: Ticket, bill: Bill, ending: Reply | str, replay_key: str | None = None) -> None:
        """Replaces the worst case with the bill. `ending` is the reply, or the text of the fault that came instead."""
        usage = bill.usage or Usage()
        counts = (usage.input, usage.cache_read, usage.cache_write, usage.output)
        unconfirmed = (bill.unconfirmed.tokens - ticket.reserved.tokens, bill.unconfirmed.usd - ticket.reserved.usd)
        fault = storable(ending) if isinstance(ending, str) else None
        replay_key = replay_key and self._prefix + replay_key
        with self.together():
            self._db.execute(
                """UPDATE requests SET (input, cache_read, cache_write, output, usd, seconds, fault, replay_key)
                = (?, ?, ?, ?, ?, ?, ?, ?) WHERE number = ?""",
                (*(counts if bill.usage else [None] * 4), bill.usd, bill.seconds, fault, replay_key, ticket.number),
            )
            if isinstance(ending, Reply):
                body = json.dumps({"turn": ending.turn.to_data(), "stop": ending.stop, "answer": ending.answer})
                self._db.execute("UPDATE transcripts SET reply = ? WHERE request = ?", (mask(body), ticket.number))
            price = (bill.usd or 0.0, int(bill.usd is None))
            self._add(ticket.role, Totals(0, *counts, *price, *unconfirmed, bill.dropped, usage.prompt))

    def _add(self, role: Role, totals: Totals) -> None:
        assert self._changes is not None
        self._changes.setdefault(role, []).append(_VALUES(totals))

    def totals(self, role: Role | None = None) -> Totals:
        row = self._db.execute(_READ, (role,)).fetchone()
        return Totals() if row[0] is None else Totals(*row)

    def first_answers(self, checkpoint: str) -> dict[int, int]:
        """Maps each request's number to how many items got their first reply under this checkpoint from it."""
        query = """SELECT first, count(*) FROM (
                SELECT min(request) AS first FROM requests JOIN asked ON request = number
                WHERE checkpoint = ? AND fault IS NULL AND input IS NOT NULL GROUP BY item
            ) GROUP BY first"""
        return dict(self._db.execute(query, (checkpoint,)))

    def replay(self, key: str) -> Reply | None:
        """The reply that was already paid for under this key."""
        query = """SELECT reply FROM requests JOIN transcripts ON request = number
            WHERE replay_key = ? AND reply IS NOT NULL"""
        row = self._db.execute(query, (self._prefix + key,)).fetchone()
        return self._load_reply(row[0]) if row else None

    def reply(self, number: int) -> Reply:
        (body,) = self._db.execute("SELECT reply FROM transcripts WHERE request = ?", (number,)).fetchone()
        return self._load_reply(body)

    def replay_keys(self, prefix: str) -> list[str]:
        query = "SELECT replay_key FROM requests WHERE replay_key >= ?1 AND replay_key < ?1 || '~'"
        return [key.removeprefix(self._prefix) for (key,) in self._db.execute(query, (self._prefix + prefix,))]

    def name_latest(self, item: int, replay_key: str) -> None:
        """Gives the latest request about the item a key, now that its reply has proved worth remembering."""
        query = "UPDATE requests SET replay_key = ? WHERE number = (SELECT max(request) FROM asked WHERE item = ?)"
        self._db.execute(query, (self._prefix + replay_key, item))

    def forget_undone(self) -> None:
        """The replies that came to what the user has taken back are not used again."""
        self._db.execute(
            """UPDATE requests SET replay_key = NULL WHERE replay_key IS NOT NULL
            AND number IN (SELECT request FROM states JOIN asked USING (item) WHERE state = 'undone')"""
        )

    def forget_replays(self, prefix: str = "") -> None:
        query = "UPDATE requests SET replay_key = NULL WHERE replay_key IS NOT NULL AND replay_key GLOB ?"
        self._db.execute(query, (f"{self._prefix}{prefix}*",))

    def checkpoint(self, name: str) -> Checkpoint:
        (body,) = self._db.execute("SELECT body FROM checkpoints WHERE hash = ?", (name,)).fetchone()
        return Checkpoint.from_json(body, self.pictures.get)

    def exchanges(self, *, role: Role | None = None, items: Sequence[int] | None = None) -> Iterator[Exchange]:
        query = """SELECT number, role, model, checkpoint, usd, seconds, fault, sent, reply,
                (SELECT count(*) FROM asked WHERE request = number),
                (SELECT min(item) FROM asked WHERE request = number), input, cache_read, cache_write, output
            FROM requests JOIN transcripts ON request = number WHERE role = coalesce(:role, role) {} ORDER BY number"""
        about = "AND number IN (SELECT request FROM asked WHERE item IN (SELECT value FROM json_each(:items)))"
        rows = self._db.execute(
            query.format("" if items is None else about), {"role": role, "items": json.dumps(items)}
        )
        for number, found, model, checkpoint, usd, seconds, fault, sent, reply, asked, first, *counts in rows:
            usage = None if counts[0] is None else Usage(*counts)
            said = (Turn.from_data(json.loads(sent), self.pictures.get), reply and self._load_reply(reply))
            yield Exchange(
                number, found, model, checkpoint, usage, usd, seconds, fault, *said, asked, first and step_of(first)
            )

    def _load_reply(self, body: str) -> Reply:
        data = json.loads(unmask(body))
        return Reply(Turn.from_data(data["turn"], self.pictures.get), data["stop"], None, data["answer"])
