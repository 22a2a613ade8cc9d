"""The records of llama.cpp's saved states, and the bound on the disk that they take."""

import json
import sys
import zlib
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Self

from platformdirs import user_cache_path

from orchestrator.core.frozen import frozen
from orchestrator.models.environment import number_setting

USUAL_GIB = 4.0
CHUNK_BYTES = 1 << 18
STATE, RECORD = ".kv", ".json"


@frozen
class SavedState:
    tokens: int
    size: int
    checksum: int | None = None


@frozen
class StateStore:
    """One server's saved states. Nothing raises for a bad disk: a state that cannot be trusted is read afresh."""

    folder: Path
    most_bytes: int
    holds_files: bool
    """Whether the server saves into this folder. Another server's files are out of reach, and only recorded here."""

    @classmethod
    def open(cls, name: str, *, holds_files: bool) -> Self | None:
        """Returns None if saving is turned off, or there is nowhere to save."""
        folder = user_cache_path("orchestrator") / "states" / name
        gib = number_setting("ORCHESTRATOR_STATES_GIB", USUAL_GIB, "a number of GiB, or to 0 to save no states")
        if not (most_bytes := int(min(gib * 2**30, sys.maxsize))):
            return None
        try:
            # A state holds the checkpoint's text, as tokens.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            return None
        return cls(folder, most_bytes, holds_files)

    def find(self, name: str) -> SavedState | None:
        """Reads the whole file, since llama.cpp takes damaged numbers for good ones."""
        saved = self._record(name)
        with suppress(OSError):
            if saved and saved.tokens and saved.checksum == self._checksum(name):
                return saved
        return None

    def add(self, name: str, tokens: int, size: int) -> SavedState | None:
        try:
            if self.holds_files and self._path(name, STATE).stat().st_size != size:
                return None
            saved = SavedState(tokens, size, self._checksum(name))
        except OSError:
            return None
        return saved if self.record(name, saved) else None

    def record(self, name: str, saved: SavedState) -> bool:
        """Counts as a use. A record of no tokens keeps the file within the bound, and out of use."""
        try:
            self._path(name, RECORD).write_text(json.dumps(asdict(saved)))
        except OSError:
            return False
        return True

    def remove(self, name: str) -> None:
        for kind in (RECORD, STATE):
            with suppress(OSError):
                self._path(name, kind).unlink()

    def surplus(self) -> list[str]:
        """Lists the states that do not fit. The most recently used have first claim."""
        found = []
        with suppress(OSError):
            found = list(filter(None, map(self._use, {path.stem for path in self.folder.iterdir()})))
        room, names = self.most_bytes, []
        for _, size, name in sorted(found, reverse=True):
            if size > room:
                names.append(name)
            else:
                room -= size
        return names

    def _use(self, name: str) -> tuple[int, int, str] | None:
        """Returns when a state was last used, and its size. A kill can leave a file with no record."""
        saved = self._record(name)
        try:
            status = self._path(name, RECORD if saved else STATE).stat()
        except OSError:
            return None
        return status.st_mtime_ns, saved.size if saved else status.st_size, name

    def _record(self, name: str) -> SavedState | None:
        try:
            data = json.loads(self._path(name, RECORD).read_bytes())
            return SavedState(int(data["tokens"]), int(data["size"]), data["checksum"])
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def _checksum(self, name: str) -> int | None:
        if not self.holds_files:
            return None
        checksum, buffer = 0, memoryview(bytearray(CHUNK_BYTES))
        with self._path(name, STATE).open("rb", buffering=0) as file:
            while size := file.readinto(buffer):
                checksum = zlib.crc32(buffer[:size], checksum)
        return checksum

    def _path(self, name: str, kind: str) -> Path:
        return self.folder / f"{name}{kind}"
