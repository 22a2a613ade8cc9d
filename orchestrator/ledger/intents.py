"""What is about to be written to the workspace, and what was written but may not be on the disk yet."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field

from orchestrator.core.changes import FileChange
from orchestrator.core.frozen import frozen
from orchestrator.ledger.blobs import BlobStore
from orchestrator.ledger.database import Database


@frozen
class Intent:
    changes: Sequence[FileChange]
    owners: dict[str, int] = field(default_factory=dict)
    """The number of the item that each file is changed for. Empty for an undo."""
    verify_paths: list[str] | None = None
    """What `verify` is given, if it is to run on these changes."""


class IntentStore:
    def __init__(self, database: Database, blobs: BlobStore) -> None:
        self._db, self._blobs = database, blobs

    def record(self, intent: Intent, new_folders: Iterable[str]) -> None:
        """On the disk when this returns."""
        with self._db.transaction(durable=True):
            rows = [self._blobs.store(change) for change in intent.changes]
            self._db.executemany("INSERT INTO intent VALUES (?, ?, ?, ?, ?)", rows)
            folders = [(os.fsencode(folder),) for folder in new_folders]
            self._db.executemany("INSERT OR IGNORE INTO folders VALUES (?)", folders)
            details = json.dumps({"owners": intent.owners, "verify_paths": intent.verify_paths})
            self._db.execute("INSERT OR REPLACE INTO meta VALUES ('intent', ?)", (details,))
        self._blobs.remember(intent.changes, rows)

    def open(self) -> Intent | None:
        """The intent that has been neither carried out nor taken back."""
        changes = [self._blobs.load(*row) for row in self._db.execute("SELECT * FROM intent ORDER BY rowid")]
        if not changes:
            return None
        (details,) = self._db.execute("SELECT value FROM meta WHERE key = 'intent'").fetchone()
        return Intent(changes, **json.loads(details))

    def close(self, written: Sequence[FileChange]) -> None:
        with self._db.transaction():
            self._db.execute("DELETE FROM intent")
            rows = [(*self._blobs.store(change), time.time_ns()) for change in written]
            self._db.executemany("INSERT OR REPLACE INTO unsynced VALUES (?, ?, ?, ?, ?, ?)", rows)
        self._blobs.forget(written)

    def is_unsettled(self) -> bool:
        return bool(self._db.number("SELECT EXISTS (SELECT 1 FROM intent) OR EXISTS (SELECT 1 FROM unsynced)"))

    def made_folder(self, path: str) -> bool:
        return bool(self._db.number("SELECT 1 FROM folders WHERE path = ?", os.fsencode(path)))

    def unsynced(self) -> Iterator[tuple[FileChange, int]]:
        """The last write to each file since the last flush, with its time in nanoseconds."""
        for *columns, written in self._db.execute("SELECT * FROM unsynced").fetchall():
            yield self._blobs.load(*columns), written

    def unsynced_paths(self) -> list[str]:
        return [os.fsdecode(path) for (path,) in self._db.execute("SELECT path FROM unsynced")]

    def unsynced_among(self, paths: Iterable[str]) -> list[str]:
        query = "SELECT 1 FROM unsynced WHERE path = ?"
        with self._db.snapshot():
            return [path for path in paths if self._db.number(query, os.fsencode(path))]

    def last_write(self) -> int:
        return self._db.number("SELECT max(time) FROM unsynced")

    def mark_synced(self) -> None:
        self._db.execute("DELETE FROM unsynced")
