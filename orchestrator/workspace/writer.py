"""Writes the files of one batch, one after another, without waiting for the disk to free the old ones.

A replaced file's space is freed when its last descriptor is closed, and on some disks that takes as long as all the
rest. So each old file is held open until it has been replaced, and another thread closes it.
"""

import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache

from orchestrator.core.changes import FileChange
from orchestrator.core.frozen import frozen
from orchestrator.workspace import files

# At most five times this many files are open at once. macOS allows a process 256.
CLOSED_TOGETHER = 25
THREADS = 4


@frozen
class WriteFailure:
    error: OSError | files.Moved
    written: Sequence[FileChange]
    """The changes that were made before it."""


class Writer:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(THREADS, "orchestrator-close")
        self._closing = deque[Future[None]]()

    def write(self, root: str, changes: Sequence[FileChange], *, waits: bool) -> WriteFailure | None:
        """With `waits`, or after a failure, the old files are gone at the end. Until then NFS gives them names."""
        held, written, failure = list[int](), list[FileChange](), None
        try:
            # Deletions come last, so that a renamed file is never missing under both names.
            for change in sorted(changes, key=lambda change: change.after is None):
                if change.before == change.after:
                    continue
                if change.before and change.after:
                    with suppress(OSError):
                        held.append(os.open(f"{root}/{change.path}", files.FOR_READING))
                files.swap(root, change.path, change.before, change.after)
                written.append(change)
                if len(held) == CLOSED_TOGETHER:
                    self._wait(leaving=THREADS - 1)
                    full, held = held, []
                    self._closing.append(self._threads.submit(_close, full))
        except (OSError, files.Moved) as error:
            failure = WriteFailure(error, written)
        finally:
            _close(held)
        if waits or failure:
            self._wait(leaving=0)
        return failure

    def _wait(self, leaving: int) -> None:
        while len(self._closing) > leaving:
            self._closing.popleft().result()


def write_in_helper(root: str, changes: Sequence[FileChange], *, waits: bool) -> WriteFailure | None:
    return _helpers_writer().write(root, changes, waits=waits)


@cache
def _helpers_writer() -> Writer:
    return Writer()


def _close(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
