"""Every note of a run. None is ever deleted: its state says whether it counts."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal

from orchestrator.core.changes import digest
from orchestrator.core.errors import InputError
from orchestrator.core.frozen import frozen
from orchestrator.core.keys import mask, unmask
from orchestrator.ledger.database import Database, storable
from orchestrator.ledger.scope import Scope

NoteOrigin = Literal["batch", "user", "procedure", "merge"]
NoteState = Literal["active", "merged", "removed", "taken_back"]
# A note that was not added through one of several steps holds for them all if it is the user's, or else for the first.
STEP = "coalesce((SELECT step FROM note_steps WHERE note = notes.number), iif(source = 'user', NULL, 0))"
COLUMNS = f"number, notes.text, notes.key, source, batch, pinned, state, {STEP}"
# Scripts from here on, such as Thai and Chinese, put no spaces between words.
UNSPACED = "\u0e00"
MOST_TERMS, MOST_FOUND = 24, 30
MARK_LENGTH = 16


@frozen
class Note:
    """A note with a key is a decision, and one without is a lesson."""

    number: int
    text: str
    key: str | None
    source: NoteOrigin
    batch: int | None
    """The batch that said it first, or for a merge the latest batch at the time."""
    pinned: bool
    state: NoteState
    step: int | None = None
    """The index of the step that it holds for. None if it holds for all."""


def words_in(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def cue_of(key: str) -> str:
    """Returns the word that makes a decision relevant to an item: `invoice` for the key `term:invoice`."""
    return max(reversed(words_in(key.partition(":")[2]) or words_in(key)), key=len, default="")


def stems(text: str) -> set[str]:
    words = set(words_in(text))
    return words | {word.removesuffix(end) for word in words for end in ("s", "es", "d", "ed", "ing")}


def folded(key: str) -> str:
    return ":".join(" ".join(part.split()) for part in key.casefold().split(":"))


class NoteStore:
    """A step's store has that step's notes and those for all steps. The run's store has every note."""

    def __init__(self, database: Database, scope: Scope) -> None:
        self._db, self._step = database, scope.step
        self._ours = "1" if scope.step is None else f"coalesce({STEP}, {scope.step}) = {scope.step}"

    def _select(self, condition: str, *values: object, tables: str = "notes") -> Iterator[Note]:
        query = f"SELECT {COLUMNS} FROM {tables} WHERE {self._ours} AND {condition}"
        for number, text, key, source, batch, pinned, state, step in self._db.execute(query, values):
            yield Note(number, unmask(text), key and unmask(key), source, batch, bool(pinned), state, step)

    def _number(self, column: str, condition: str, *values: object) -> int:
        return self._db.number(f"SELECT {column} FROM notes WHERE {self._ours} AND {condition}", *values)

    def all(self) -> list[Note]:
        return list(self._select("1 ORDER BY number"))

    def get(self, number: int) -> Note:
        if 0 < number < 2**63 and (note := next(self._select("number = ?", number), None)):
            return note
        raise InputError(f"This run has no note {number}. `orchestrator notes --all` lists them.")

    def active(self) -> Iterator[Note]:
        """Yields the notes in the order in which a request gets them: pinned, the user's own, then the latest said."""
        return self._select("state = 'active' ORDER BY pinned DESC, source = 'user' DESC, said DESC, number DESC")

    def count(self) -> int:
        return self._number("count(*)", "state = 'active'")

    def users_mark(self, told: Collection[int] | None = None) -> str:
        """Returns a hash of the user's active notes, or of those that a request was `told`. It is empty for none."""
        if told is None:
            notes = self._select("state = 'active' AND pinned IN (0, 1) AND (source = 'user') = 1")
        elif not told:
            return ""
        else:
            notes = self._select("number IN (SELECT value FROM json_each(?)) AND source = 'user'", json.dumps([*told]))
        said = sorted((note.key or "", note.text) for note in notes)
        return digest(json.dumps(said).encode())[:MARK_LENGTH] if said else ""

    def decision(self, key: str) -> Note | None:
        identity = f"={folded(storable(mask(key)))}"
        return next(self._select("identity = ? AND state = 'active'", identity), None)

    def latest_decision(self) -> int:
        return self._number("max(number)", "key IS NOT NULL")

    def add(
        self, text: str, key: str | None, source: NoteOrigin, batch: int | None = None, pinned: bool = False
    ) -> int:
        """Gives the note's number. What is said again is the same note, with one more batch behind it."""
        text, key = storable(mask(text)), key and storable(mask(key))
        identity = f"={folded(key)}" if key else f"-{text.casefold()}"
        # A batch cannot bring back a lesson that the user removed, but a removed decision is open again.
        states = "'active'" if key or source != "batch" else "'active', 'merged', 'removed'"
        said = batch or self._db.number("SELECT max(number) FROM batches")
        with self._db.transaction():
            number = self._number("number", f"identity = ? AND state IN ({states})", identity)
            if not number:
                values = (text, key, source, batch, identity, key and cue_of(key))
                query = "INSERT INTO notes (text, key, source, batch, identity, cue) VALUES (?, ?, ?, ?, ?, ?)"
                number = self._db.execute(query, values).lastrowid or 0
                self._db.execute("INSERT INTO note_words (rowid, key, text) VALUES (?, ?, ?)", (number, key, text))
                if self._step is not None:
                    self._db.execute("INSERT INTO note_steps VALUES (?, ?)", (number, self._step))
            if source == "user" and self._step is None:
                self._hold_for_all_steps(number, identity)
            self._db.execute(
                """UPDATE notes SET said = ?, pinned = pinned OR ?, source = iif(?3 = 'user', ?3, source)
                WHERE number = ?4""",
                (said, pinned, source, number),
            )
            if source == "batch":
                self._db.execute("INSERT OR IGNORE INTO note_batches VALUES (?, ?)", (number, batch))
        return number

    def _hold_for_all_steps(self, number: int, identity: str) -> None:
        """The user's note replaces what single steps have said under the same key, or in the same words."""
        self._db.execute("DELETE FROM note_steps WHERE note = ?", (number,))
        query = "UPDATE notes SET state = 'removed', pinned = 0 WHERE identity = ? AND state = 'active' AND number != ?"
        self._db.execute(query, (identity, number))

    def add_merge(self, text: str, sources: Sequence[int], after_batch: int) -> None:
        with self._db.transaction():
            # Also frees the text, should the merge repeat one of its sources word for word.
            self._db.executemany("UPDATE notes SET state = 'merged' WHERE number = ?", [(n,) for n in sources])
            number = self.add(text, None, "merge", after_batch)
            self._db.executemany("INSERT OR IGNORE INTO note_merges VALUES (?, ?)", [(number, n) for n in sources])

    def pin(self, number: int, pinned: bool) -> None:
        self._db.execute("UPDATE notes SET pinned = ? WHERE number = ?", (pinned, number))

    def remove(self, number: int) -> None:
        with self._db.transaction():
            self._db.execute("UPDATE notes SET state = 'removed', pinned = 0 WHERE number = ?", (number,))
            self.follow_batches()

    def follow_batches(self, rewound_to: int | None = None) -> None:
        """Brings the notes in line with an undo or a rewind.

        A note is taken back once no batch that said it is in place. A merged note is taken back with any of its
        sources, and the other sources then count again.
        """
        kept = """SELECT max(batch) FROM note_batches JOIN outcomes USING (batch)
            WHERE note = number AND undone_after IS NULL"""
        counts = "state IN ('active', 'merged')"
        take_back = f"UPDATE notes SET state = 'taken_back' WHERE {counts} AND"
        with self._db.transaction():
            self._db.execute(f"UPDATE notes SET said = ({kept}) WHERE source = 'batch' AND {counts}")
            self._db.execute(f"{take_back} (said IS NULL OR (source = 'merge' AND batch > ?))", (rewound_to,))
            lost = f"SELECT note FROM note_merges JOIN notes ON number = part WHERE NOT {counts}"
            while self._db.execute(f"{take_back} source = 'merge' AND number IN ({lost})").rowcount:
                pass
            held = f"SELECT part FROM note_merges JOIN notes ON number = note WHERE {counts}"
            self._db.execute(f"UPDATE notes SET state = 'active' WHERE state = 'merged' AND number NOT IN ({held})")

    def decisions_for(self, text: str) -> list[Note]:
        """Returns the decisions whose key the text names."""
        condition = """state = 'active' AND number IN (
            SELECT number FROM notes WHERE cue IN (SELECT value FROM json_each(?1))
            UNION SELECT number FROM notes WHERE cue >= ?2 AND instr(?3, cue)) ORDER BY number"""
        found = stems(text)
        notes = self._select(condition, json.dumps(sorted(found)), UNSPACED, storable(text))
        return sorted(notes, key=lambda note: len(set(words_in((note.key or "").partition(":")[2])) - found))

    def search(self, text: str, *, rare_only: bool = False) -> list[Note]:
        """Returns the best matches first. With `rare_only`, words that many notes hold are not searched for."""
        query = "SELECT term, doc FROM note_terms WHERE term IN (SELECT value FROM json_each(?)) ORDER BY doc LIMIT ?"
        terms = self._db.execute(query, (json.dumps(sorted(stems(text))), MOST_TERMS)).fetchall()
        most = max(10, self._db.number("SELECT max(number) FROM notes") // 20)
        if not (wanted := " OR ".join(f'"{term}"' for term, notes in terms if notes <= most or not rare_only)):
            return []
        condition = "note_words MATCH ? AND state IN ('active', 'merged') ORDER BY rank LIMIT ?"
        tables = "note_words JOIN notes ON number = note_words.rowid"
        return list(self._select(condition, wanted, MOST_FOUND, tables=tables))

    def record_told(self, batch: int, numbers: Iterable[int]) -> None:
        if told := sorted(set(numbers)):
            self._db.execute("INSERT INTO told VALUES (?, ?)", (batch, json.dumps(told)))

    def told(self, batch: int) -> list[Note]:
        numbers = "SELECT value FROM told, json_each(told.notes) WHERE told.batch = ?"
        return list(self._select(f"number IN ({numbers}) ORDER BY number", batch))
