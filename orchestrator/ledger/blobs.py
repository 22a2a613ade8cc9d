"""The bytes of files before and after each change, stored once each.

A file that is changed again and again is stored as deltas. As in Subversion, version N is a delta from the version
whose number is N without its lowest set bit, so any version is only a few deltas away from a whole copy.
"""

import os
import struct
import sys
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

from orchestrator.core.changes import Content, FileChange, digest
from orchestrator.core.errors import InputError
from orchestrator.core.hunks import between_equal_ends, hunks
from orchestrator.ledger.database import Database
from orchestrator.ledger.state import WholeRunState

Columns = tuple[bytes, str | None, int | None, str | None, int | None]
SMALLEST_FOR_A_DELTA = 512
# Where the replaced bytes start and end in the base, and how many follow in their place.
_HEADER = struct.Struct("<QQQ")


class Delta(NamedTuple):
    base: str
    version: int
    data: bytes


class BlobStore:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.known: dict[bytes, str] = {}
        """The names of the open intent's contents. They are committed, and the batch need not store them again."""
        self._encodings: dict[int, str | None] = {}

    def store(self, change: FileChange) -> Columns:
        """Keeps both sides, and gives the columns that stand for them: path, before, its mode, after, its mode."""
        before, after = change.before, change.after
        old, was_stored = self._put(before.data) if before else (None, False)
        new, _ = self._put(after.data, old if was_stored else None) if after else (None, False)
        return os.fsencode(change.path), old, before.mode if before else None, new, after.mode if after else None

    def load(self, *columns: Any, step: int = 0) -> FileChange:
        path = os.fsdecode(columns[0])
        before, after = self._get(path, columns[1], columns[2], step), self._get(path, columns[3], columns[4], step)
        return FileChange(path, before, after)

    def _put(self, data: bytes, previous: str | None = None) -> tuple[str, bool]:
        """Gives its name, and whether it was there already. It may be stored as the next version of `previous`."""
        if name := self.known.get(data):
            return name, True
        name = digest(data)
        if self._chain(name):
            if self._read(name) == data:
                return name, True
        elif previous and len(data) >= SMALLEST_FOR_A_DELTA and self._put_delta(name, data, previous):
            return name, False
        # A copy that has been damaged must not stand in for the good one at hand.
        query = "INSERT INTO blobs VALUES (?1, ?2) ON CONFLICT (hash) DO UPDATE SET data = ?2 WHERE data IS NOT ?2"
        return name, not self._db.execute(query, (name, data)).rowcount

    def _put_delta(self, name: str, data: bytes, previous: str) -> bool:
        """False if it is to be stored whole: it is so already, or a delta would not save half."""
        if self._db.number("SELECT 1 FROM blobs WHERE hash = ?", name):
            return False
        chain, base = self._chain(previous), previous
        version = chain[0].version + 1 if chain else 1
        for each in chain:
            if each.version > version & (version - 1):
                base = each.base
        if (original := self._read(base)) is None or len(delta := make_delta(original, data)) > len(data) // 2:
            return False
        self._db.execute("INSERT OR REPLACE INTO deltas VALUES (?, ?, ?, ?)", (name, base, version, delta))
        return True

    def _chain(self, name: str) -> list[Delta]:
        """The deltas that lead from this content back to a whole copy. Versions fall, so damage cannot make a loop."""
        query = """SELECT base, version, CAST(data AS BLOB) FROM deltas
            WHERE hash = ?1 AND version < ?2 AND NOT EXISTS (SELECT 1 FROM blobs WHERE hash = ?1)"""
        chain: list[Delta] = []
        while row := self._db.execute(query, (name, chain[-1].version if chain else sys.maxsize)).fetchone():
            chain.append(Delta(*row))
            name = chain[-1].base
        return chain

    def _read(self, name: str) -> bytes | None:
        """None if it is missing or damaged."""
        chain = self._chain(name)
        query = "SELECT CAST(data AS BLOB) FROM blobs WHERE hash = ?"
        if (row := self._db.execute(query, (chain[-1].base if chain else name,)).fetchone()) is None:
            return None
        data: bytes = reduce(apply_delta, (each.data for each in reversed(chain)), row[0])
        return data if digest(data) == name else None

    def _get(self, path: str, name: str | None, mode: int, step: int) -> Content | None:
        if name is None:
            return None
        if (data := self._read(name)) is None:
            raise InputError(
                f"The stored copy of {path} in {self._db.path} is damaged or missing, so no file was changed. "
                "Restore the run's folder from a backup, or take the file from version control."
            )
        return Content(data, mode, self._encoding(step))

    def _encoding(self, step: int) -> str | None:
        """A step's `items` never change, and are stored before its first file."""
        if step not in self._encodings:
            setup = WholeRunState(self._db).setup
            self._encodings[step] = setup.outlines[step].encoding if setup else None
        return self._encodings[step]


def make_delta(base: bytes, data: bytes) -> bytes:
    old, new, pieces = base.splitlines(keepends=True), data.splitlines(keepends=True), []
    offsets = list(accumulate(map(len, old), initial=0))
    for hunk in hunks(old, new):
        start, added = offsets[hunk.start], b"".join(new[hunk.new_start : hunk.new_end])
        # A line can be the whole file, as in minified JSON.
        inner = between_equal_ends(base[start : offsets[hunk.end]], added)
        added = added[inner.new_start : inner.new_end]
        pieces += [_HEADER.pack(start + inner.start, start + inner.end, len(added)), added]
    return b"".join(pieces)


def apply_delta(base: bytes, delta: bytes) -> bytes:
    """A damaged delta gives wrong bytes and no error, so the caller checks their hash."""
    pieces, kept, position = [], 0, 0
    while position + _HEADER.size <= len(delta):
        start, end, length = _HEADER.unpack_from(delta, position)
        position += _HEADER.size + length
        pieces += [base[kept:start], delta[position - length : position]]
        kept = end
    return b"".join([*pieces, base[kept:]])
