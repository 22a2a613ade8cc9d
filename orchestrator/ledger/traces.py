"""Tells from a sample of a run's files whether a folder is its workspace."""

import filecmp
import hashlib
import json
import os
from functools import cached_property
from pathlib import Path

from orchestrator.ledger.database import Database
from orchestrator.ledger.records import Setup
from orchestrator.ledger.scope import Scope
from orchestrator.recipe.paths import STREAM, is_stream

SAMPLE = 40


def file_digest(file: Path | str) -> str | None:
    """Returns the file's hash, or None unless it is a regular file that can be read."""
    if not os.path.isfile(file):
        return None
    try:
        with open(file, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return None


class Traces:
    def __init__(self, database: Database, setup: Setup) -> None:
        self._db = database
        self._steps = setup.outlines
        rows, output = self._steps[0].rows, self._steps[0].output
        self._rows, self._output = None if rows == STREAM else rows, None if is_stream(output) else output
        query = f"""SELECT * FROM (
                SELECT path, after FROM changes JOIN outcomes USING (batch, item)
                WHERE undone_after IS NULL AND after IS NOT NULL ORDER BY changes.rowid DESC LIMIT {SAMPLE}
            ) UNION SELECT path, after FROM intent WHERE after IS NOT NULL AND after IS NOT before"""
        self._written = [(os.fsdecode(path), after) for path, after in database.execute(query)]

    def has_names(self, folder: Path) -> bool:
        """Whether the folder has half of the run's files, under their old names or their new."""
        groups = self._names()
        found = sum(any(os.path.lexists(folder / name) for name in names) for names in groups)
        return found > 0 and 2 * found >= len(groups)

    def has_work(self, folder: Path) -> bool:
        """Whether the folder has those names, and also a file exactly as the run wrote it."""
        if not self.has_names(folder):
            return False
        return any(file_digest(folder / path) == after for path, after in self._written) or self._has_output(folder)

    def suits(self, folder: Path) -> bool:
        """Whether the run can go on there: it has the run's work, or the inputs of a run that has changed no file."""
        if self.has_work(folder):
            return True
        if self._written or not self.has_names(folder):
            return False
        query = "SELECT 1 FROM meta WHERE key = 'rows_digest' AND value = ?"
        return not self._rows or bool(self._db.number(query, json.dumps(file_digest(folder / self._rows))))

    def are_none(self) -> bool:
        """Whether the run names no file to recognise its workspace by, as with a list of which nothing is done."""
        return not self._names()

    def _has_output(self, folder: Path) -> bool:
        for index, step in enumerate(self._steps):
            file = folder / (step.output or "")
            written = self._db.path.with_name(Scope(index).file_name(f"written-{file.name}"))
            if file.is_file() and written.is_file() and filecmp.cmp(file, written, shallow=False):
                return True
        return False

    def _names(self) -> list[set[str]]:
        """For each thing that should be in the workspace, the names that it may have."""
        if self._rows:
            return [set(filter(None, (self._rows, self._output)))]
        groups = []
        listed = f"SELECT number, body FROM items JOIN states ON item = number WHERE state != 'retired' LIMIT {SAMPLE}"
        for number, body in self._db.execute(listed).fetchall():
            query = "SELECT path, after FROM outcomes JOIN changes USING (batch, item) WHERE outcomes.item = ?"
            changes = {os.fsdecode(path): after for path, after in self._db.execute(query, (number,))}
            is_deleted = bool(changes) and not any(changes.values())
            if not is_deleted and (names := set(filter(None, (json.loads(body).get("path"), *changes)))):
                groups.append(names | self._later_names(names))
        if not groups and self._output and self._db.number("SELECT max(number) FROM batches"):
            return [{self._output}]
        return groups

    def _later_names(self, names: set[str]) -> set[str]:
        """What later steps have renamed these files to."""
        found = set(names)
        if len(self._steps) > 1:
            for old, new in self._renames:
                if old in found:
                    found.add(new)
        return found

    @cached_property
    def _renames(self) -> list[tuple[str, str]]:
        query = "SELECT renamed_from, path FROM changes WHERE renamed_from IS NOT NULL ORDER BY batch"
        return [(os.fsdecode(old), os.fsdecode(new)) for old, new in self._db.execute(query)]
