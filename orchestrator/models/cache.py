"""Verified results, kept across runs. Disposable: whatever goes wrong here is only a miss."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

import diskcache
from diskcache.core import MODE_RAW
from platformdirs import user_cache_path

LOCK_SECONDS = 5
MOST_WAITING, WRITE_GAP_SECONDS = 1000, 0.5
CHECKSUM_BYTES = 4
# diskcache never syncs its side files, so every value stays inside SQLite.
NO_SIDE_FILES = 2**31 - 1
# By default it would also map 64 MB of its database into memory, and keep 32 MB of pages.
SETTINGS = {"disk_min_file_size": NO_SIDE_FILES, "cull_limit": 0, "sqlite_mmap_size": 0, "sqlite_cache_size": 4096}
DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class BytesOnly(diskcache.Disk):  # type: ignore[misc]
    """Never unpickles, or whoever can write to the folder could run code in the reader (CVE-2025-69872)."""

    def get(self, key: Any, raw: bool) -> Any:
        return key if raw else None

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> bytes | None:
        return value if mode == MODE_RAW and isinstance(value, bytes) else None

    def remove(self, file_path: str) -> None:
        """No value of ours has a file, so a row that names one is not to be trusted."""


class ResultCache:
    def __init__(self, *, reuse: bool = True) -> None:
        self.reuse = reuse
        """Whether callers are to read and add results. What the user takes back is evicted in any case."""
        self._folder = user_cache_path("orchestrator") / "results"
        self._store: diskcache.Cache | None = None
        self._waiting: dict[str, bytes] = {}
        self._written = 0.0
        self._grown = False
        # The second try follows the removal of a damaged database.
        for _ in range(2):
            with self._tolerating():
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._store = diskcache.Cache(self._folder, timeout=LOCK_SECONDS, disk=BytesOnly, **SETTINGS)
                break

    def get(self, key: str) -> bytes | None:
        if key in self._waiting:
            return self._waiting[key]
        stored: bytes | None = None
        if self._store is not None:
            with self._tolerating():
                stored = self._store.get(key)
        if stored is None:
            return None
        value = stored[CHECKSUM_BYTES:]
        return value if stored[:CHECKSUM_BYTES] == _checksum(value) else None

    def put_many(self, values: Mapping[str, bytes]) -> None:
        """Values that come close together are written together, so a kill can lose the last moment's."""
        self._waiting |= values
        if len(self._waiting) >= MOST_WAITING or monotonic() - self._written > WRITE_GAP_SECONDS:
            self._write()

    def _write(self) -> None:
        values, self._waiting, self._written = self._waiting, {}, monotonic()
        if self._store is not None and values:
            self._grown = True
            with self._tolerating(), self._store.transact():
                for key, value in sorted(values.items()):
                    self._store.set(key, _checksum(value) + value)

    def evict(self, keys: Iterable[str]) -> None:
        if not (keys := list(keys)):
            return
        for key in keys:
            self._waiting.pop(key, None)
        if self._store is not None:
            with self._tolerating():
                with self._store.transact():
                    for key in keys:
                        self._store.delete(key)
                return
        # A result that the user took back must not return, even at the price of all the others.
        self._discard()

    def flush(self) -> None:
        self._write()
        if self._store is not None and self._grown:
            # Old entries are dropped once, here, and not at every write as diskcache would.
            with self._tolerating():
                self._store.cull()
        self._grown = False

    def close(self) -> None:
        self.flush()
        self._disconnect()

    def _disconnect(self) -> None:
        store, self._store = self._store, None
        if store is not None:
            with suppress(sqlite3.Error):
                store.close()

    @contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except (OSError, diskcache.Timeout):
            pass
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in DAMAGED:
                self._discard()
        except Exception:
            # diskcache acts on settings that it reads from the database, so damage can surface as anything.
            self._discard()

    def _discard(self) -> None:
        self._disconnect()
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                (self._folder / f"{diskcache.core.DBNAME}{suffix}").unlink()


def _checksum(value: bytes) -> bytes:
    """SQLite does not notice damage inside a value."""
    return zlib.crc32(value).to_bytes(CHECKSUM_BYTES)
