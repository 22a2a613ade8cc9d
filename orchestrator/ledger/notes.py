"""Every note of a run. None is ever deleted: its state says whether it counts."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from orchestrator.core.errors import InputError
from orchestrator.core.keys import mask, unmask
from orchestrator.ledger.database import Database, storable

NoteOrigin = Literal["batch", "user", "procedure", "merge"]
State = Literal["active", "merged", "removed", "taken_back"]
COLUMNS = "number, notes.text, notes.key, source, batch, pinned, state"
# Scripts from here on, such as Thai and Chinese, put no spaces between words.
UNSPACED = "\u0e00"
MOST_TERMS, MOST_FOUND = 24, 30


@dataclass(frozen=True, slots=True)
class Note:
    """With a key it is a decision, and without one a lesson."""

    number: int
    text: str
    key: str | None
    source: NoteOrigin
    batch: int | None
    """The batch that said it first, or for a merge the latest batch at the time."""
    pinned: bool
    state: State


def words_in(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def cue_of(key: str) -> str:
    """The word by which an item calls for a decision: `invoice` for `term:invoice`."""
    return max(reversed(words_in(key.partition(":")[2]) or words_in(key)), key=len, default="")


def stems(text: str) -> set[str]:
    words = set(words_in(text))
    return words | {word.removesuffix(end) for word in words for end in ("s", "es", "d", "ed", "ing")}


def folded(key: str) -> str:
    return ":".join(" ".join(part.split()) for part in key.casefold().split(":"))


class NoteStore:
    def __init__(self, database: Database) -> None:
        self._db = database

    def _select(self, condition: str, *values: object) -> Iterator[Note]:
        for number, text, key, source, batch, pinned, state in self._db.execute(
            f"SELECT {COLUMNS} FROM {condition}", values
        ):
            yield Note(number, unmask(text), key and unmask(key), source, batch, bool(pinned), state)

    def all(self) -> list[Note]:
        return list(self._select("notes ORDER BY number"))

    def get(self, number: int) -> Note:
        if number < 2**63 and (note := next(self._select("notes WHERE number = ?", number), None)):
            return note
        raise InputError(f"This run has no note {number}. `orchestrator notes --all` lists them.")

    def active(self) -> Iterator[Note]:
        """In the order in which they get a place in the working set: pinned, the user's own, then the latest said."""
        return self._select(
            "notes WHERE state = 'active' ORDER BY pinned DESC, source = 'user' DESC, said DESC, number DESC"
        )

    def count(self) -> int:
        return self._db.number("SELECT count(*) FROM notes WHERE state = 'active'")

    def has_users(self) -> bool:
        query = "SELECT 1 FROM notes WHERE state = 'active' AND pinned IN (0, 1) AND (source = 'user') = 1"
        return bool(self._db.number(query))

    def decision(self, key: str) -> Note | None:
        identity = f"={folded(storable(mask(key)))}"
        return next(self._select("notes WHERE identity = ? AND state = 'active'", identity), None)

    def latest_decision(self) -> int:
        return self._db.number("SELECT max(number) FROM notes WHERE key IS NOT NULL")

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
            number = self._db.number(f"SELECT number FROM notes WHERE identity = ? AND state IN ({states})", identity)
            if not number:
                values = (text, key, source, batch, identity, key and cue_of(key))
                query = "INSERT INTO notes (text, key, source, batch, identity, cue) VALUES (?, ?, ?, ?, ?, ?)"
                number = self._db.execute(query, values).lastrowid or 0
                self._db.execute("INSERT INTO note_words (rowid, key, text) VALUES (?, ?, ?)", (number, key, text))
            self._db.execute(
                """UPDATE notes SET said = ?, pinned = pinned OR ?, source = iif(?3 = 'user', ?3, source)
                WHERE number = ?4""",
                (said, pinned, source, number),
            )
            if source == "batch":
                self._db.execute("INSERT OR IGNORE INTO note_batches VALUES (?, ?)", (number, batch))
        return number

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
        """After an undo or a rewind: a note goes with the last batch that said it, and a merge with any source."""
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
        """Those whose key the text names."""
        condition = """notes WHERE state = 'active' AND number IN (
            SELECT number FROM notes WHERE cue IN (SELECT value FROM json_each(?1))
            UNION SELECT number FROM notes WHERE cue >= ?2 AND instr(?3, cue)) ORDER BY number"""
        found = stems(text)
        notes = self._select(condition, json.dumps(sorted(found)), UNSPACED, storable(text))
        return sorted(notes, key=lambda note: len(set(words_in((note.key or "").partition(":")[2])) - found))

    def search(self, text: str, *, rare_only: bool = False) -> list[Note]:
        """The best matches first. With `rare_only`, a word that many notes hold calls for none of them."""
        query = "SELECT term, doc FROM note_terms WHERE term IN (SELECT value FROM json_each(?)) ORDER BY doc LIMIT ?"
        terms = self._db.execute(query, (json.dumps(sorted(stems(text))), MOST_TERMS)).fetchall()
        most = max(10, self._db.number("SELECT max(number) FROM notes") // 20)
        if not (wanted := " OR ".join(f'"{term}"' for term, notes in terms if notes <= most or not rare_only)):
            return []
        condition = """note_words JOIN notes ON number = note_words.rowid
            WHERE note_words MATCH ? AND state IN ('active', 'merged') ORDER BY rank LIMIT ?"""
        return list(self._select(condition, wanted, MOST_FOUND))

    def record_told(self, batch: int, numbers: Iterable[int]) -> None:
        if told := sorted(set(numbers)):
            self._db.execute("INSERT INTO told VALUES (?, ?)", (batch, json.dumps(told)))

    def told(self, batch: int) -> list[Note]:
        numbers = "SELECT value FROM told, json_each(told.notes) WHERE told.batch = ?"
        return list(self._select(f"notes WHERE number IN ({numbers}) ORDER BY number", batch))
