"""The bytes of each file before and after each change.

A file's first content is stored whole, and the later ones as deltas. As in Subversion, version N is a delta from the
version whose number is N without its lowest set bit, so any version is only a few deltas away from a whole copy.
"""

import os
import struct
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

from orchestrator.core.changes import Content, FileChange, digest, fingerprint
from orchestrator.core.errors import InputError
from orchestrator.core.hunks import between_equal_ends, hunks
from orchestrator.ledger.database import Database
from orchestrator.ledger.state import WholeRunState

ChangeRow = tuple[bytes, str | None, int | None, str | None, int | None]
SMALLEST_FOR_A_DELTA = 512
# Where the replaced bytes start and end in the base, and how many follow in their place.
_HEADER = struct.Struct("<QQQ")


class Stored(NamedTuple):
    """A whole copy has no base, and is version 0. Any other `data` is a delta from the content that `base` names."""

    base: str | None
    version: int
    data: bytes


class BlobStore:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._committed: dict[str, tuple[FileChange, ChangeRow]] = {}
        """By path, the changes that are about to land. They need not be stored again."""
        self._encodings: dict[int, str | None] = {}

    def store(self, change: FileChange) -> ChangeRow:
        """Keeps both sides, and gives the columns that stand for them: path, before, its mode, after, its mode."""
        if (known := self._committed.get(change.path)) and known[0] is change:
            return known[1]
        path, before, after = os.fsencode(change.path), change.before, change.after
        old, new = fingerprint(before), fingerprint(after)
        is_changed_again = bool(self._db.number("SELECT 1 FROM contents WHERE path = ?", path))
        old_chain, new_chain = (self._chain(path, old), self._chain(path, new)) if is_changed_again else ([], [])
        if before:
            old_chain = self._keep(path, old, old_chain, before.data)
        if after and new != old:
            if before and not new_chain:
                self._insert(path, new, _next_version(old, old_chain, after.data, is_changed_again))
            else:
                self._keep(path, new, new_chain, after.data)
        return path, old or None, before.mode if before else None, new or None, after.mode if after else None

    def store_durably(self, changes: Sequence[FileChange]) -> None:
        with self._db.transaction(durable=True):
            rows = [self.store(change) for change in changes]
        self.remember(changes, rows)

    def remember(self, changes: Sequence[FileChange], rows: Sequence[ChangeRow]) -> None:
        """Call it once the transaction that stored these changes has been committed."""
        self._committed |= {change.path: (change, row) for change, row in zip(changes, rows, strict=True)}

    def forget(self, changes: Iterable[FileChange]) -> None:
        for change in changes:
            self._committed.pop(change.path, None)

    def load(self, *columns: Any, step: int = 0) -> FileChange:
        path = os.fsdecode(columns[0])
        before, after = self._get(path, columns[1], columns[2], step), self._get(path, columns[3], columns[4], step)
        return FileChange(path, before, after)

    def _keep(self, path: bytes, name: str, chain: list[Stored], data: bytes) -> list[Stored]:
        """Stores a whole copy, unless the chain that is there already gives this content. Gives the chain that does."""
        if chain and _content_of(chain) == data:
            return chain
        self._insert(path, name, whole := Stored(None, 0, data))
        return [whole]

    def _insert(self, path: bytes, name: str, stored: Stored) -> None:
        self._db.execute("INSERT OR REPLACE INTO contents VALUES (?, ?, ?, ?, ?)", (path, name, *stored))

    def _chain(self, path: bytes, name: str) -> list[Stored]:
        """The way from this content back to a whole copy. Versions fall along it, so damage cannot make a loop."""
        query = "SELECT base, version, CAST(data AS BLOB) FROM contents WHERE path = ? AND hash = ? AND version < ?"
        chain, version = list[Stored](), sys.maxsize
        while name and (row := self._db.execute(query, (path, name, version)).fetchone()):
            chain.append(Stored(*row))
            name, version, _ = row
        return chain

    def _read(self, path: str, name: str) -> bytes | None:
        """None if it is missing or damaged."""
        return next((data for data in self._copies(os.fsencode(path), name) if digest(data) == name), None)

    def _copies(self, path: bytes, name: str) -> Iterator[bytes]:
        if chain := self._chain(path, name):
            yield _content_of(chain)
        # Format 1 has whole copies, by their names alone.
        for (data,) in self._db.execute("SELECT CAST(data AS BLOB) FROM blobs WHERE hash = ?", (name,)).fetchall():
            yield data
        # Its own copy is damaged, but another file may have had the same bytes.
        for (other,) in self._db.execute("SELECT path FROM contents WHERE hash = ?", (name,)).fetchall():
            if chain := self._chain(other, name):
                yield _content_of(chain)

    def _get(self, path: str, name: str | None, mode: int, step: int) -> Content | None:
        if name is None:
            return None
        if (data := self._read(path, name)) is None:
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


def _content_of(chain: list[Stored]) -> bytes:
    return reduce(apply_delta, (each.data for each in reversed(chain[:-1])), chain[-1].data)


def _next_version(name: str, chain: list[Stored], data: bytes, is_changed_again: bool) -> Stored:
    """How to store the content that follows the one with this name and chain: as a delta, if that saves half.

    Most files change only once. Comparing their lines would take longer than storing them, so that is left out.
    """
    if len(data) < SMALLEST_FOR_A_DELTA:
        return Stored(None, 0, data)
    version = chain[0].version + 1
    while chain[0].base and chain[0].version > version & (version - 1):
        name, chain = chain[0].base, chain[1:]
    base = _content_of(chain)
    delta = make_delta(base, data) if is_changed_again else _replacement(base, 0, data)
    return Stored(name, version, delta) if len(delta) <= len(data) // 2 else Stored(None, 0, data)


def make_delta(base: bytes, data: bytes) -> bytes:
    old, new = base.splitlines(keepends=True), data.splitlines(keepends=True)
    offsets = list(accumulate(map(len, old), initial=0))
    return b"".join(
        _replacement(b"".join(old[start:end]), offsets[start], b"".join(new[new_start:new_end]))
        for start, end, new_start, new_end in hunks(old, new)
    )


def _replacement(removed: bytes, offset: int, added: bytes) -> bytes:
    """One piece of a delta. It leaves out the equal ends, since a line can be the whole file, as in minified JSON."""
    start, end, new_start, new_end = between_equal_ends(removed, added)
    return _HEADER.pack(offset + start, offset + end, new_end - new_start) + added[new_start:new_end]


def apply_delta(base: bytes, delta: bytes) -> bytes:
    """A damaged delta gives wrong bytes and no error, so the caller checks their hash."""
    pieces, kept, position = [], 0, 0
    while position + _HEADER.size <= len(delta):
        start, end, length = _HEADER.unpack_from(delta, position)
        position += _HEADER.size + length
        pieces += [base[kept:start], delta[position - length : position]]
        kept = end
    return b"".join([*pieces, base[kept:]])
