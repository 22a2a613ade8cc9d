"""The bytes of files before and after each change, stored once each."""

import os
from functools import cached_property
from typing import Any

from orchestrator.errors import InputError
from orchestrator.ledger.database import Database
from orchestrator.ledger.records import Content, FileChange, digest

Columns = tuple[bytes, str | None, int | None, str | None, int | None]


class BlobStore:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.known: dict[bytes, str] = {}
        """The names of the open intent's contents. They are committed, and the batch need not store them again."""

    def store(self, change: FileChange) -> Columns:
        """Keeps both sides, and gives the columns that stand for them: path, before, its mode, after, its mode."""
        return os.fsencode(change.path), *self._put(change.before), *self._put(change.after)

    def load(self, *columns: Any) -> FileChange:
        path = os.fsdecode(columns[0])
        return FileChange(path, self._get(path, *columns[1:3]), self._get(path, *columns[3:5]))

    def _put(self, content: Content | None) -> tuple[str | None, int | None]:
        if content is None:
            return None, None
        if name := self.known.get(content.data):
            return name, content.mode
        name = digest(content.data)
        # A copy that has been damaged must not stand in for the good one at hand.
        query = "INSERT INTO blobs VALUES (?1, ?2) ON CONFLICT (hash) DO UPDATE SET data = ?2 WHERE data IS NOT ?2"
        self._db.execute(query, (name, content.data))
        return name, content.mode

    def _get(self, path: str, name: str | None, mode: int) -> Content | None:
        if name is None:
            return None
        row = self._db.execute("SELECT CAST(data AS BLOB) FROM blobs WHERE hash = ?", (name,)).fetchone()
        if row is None or digest(row[0]) != name:
            raise InputError(
                f"The stored copy of {path} in {self._db.path} is damaged or missing, so no file was changed. "
                "Restore the run's folder from a backup, or take the file from version control."
            )
        return Content(row[0], mode, self._encoding)

    @cached_property
    def _encoding(self) -> str | None:
        """A run's `items` never change, and are stored before its first file."""
        recipe = "json_extract(value, '$.recipe_json')"
        query = f"SELECT json_extract({recipe}, '$.items.encoding') FROM meta WHERE key = 'setup'"
        row = self._db.execute(query).fetchone()
        return row[0] if row else None
