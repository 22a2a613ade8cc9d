"""Writes the files of one batch, one after another, without waiting for the disk to free the old ones.

A replaced file's space is freed when its last descriptor is closed, and on some disks that takes as long as all the
rest. So each old file is held open until it has been replaced, and another thread closes it.
"""

import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from orchestrator.core.changes import FileChange
from orchestrator.workspace import files

# About three times this many files may be open at once. macOS allows a process 256.
CLOSED_TOGETHER = 25
MOST_CLOSING = 2


class Writer:
    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._threads = ThreadPoolExecutor(MOST_CLOSING, "orchestrator-close")
        self._closing = deque[Future[None]]()

    def write(self, changes: Sequence[FileChange], written: list[FileChange]) -> None:
        """Adds each change to `written` as it is made."""
        held: list[int] = []
        try:
            # Deletions come last, so that a renamed file is never missing under both names.
            for change in sorted(changes, key=lambda change: change.after is None):
                if change.before == change.after:
                    continue
                if change.before and change.after:
                    with suppress(OSError):
                        held.append(os.open(f"{self._root}/{change.path}", files.FOR_READING))
                files.swap(self._root, change.path, change.before, change.after)
                written.append(change)
                if len(held) == CLOSED_TOGETHER:
                    self.wait(leaving=MOST_CLOSING - 1)
                    full, held = held, []
                    self._closing.append(self._threads.submit(_close, full))
        finally:
            _close(held)

    def wait(self, leaving: int = 0) -> None:
        """Waits until the old files are gone. Before that they take up space, and on NFS they have names."""
        while len(self._closing) > leaving:
            self._closing.popleft().result()


def _close(descriptors: list[int]) -> None:
    """Each call takes the GIL from the thread that writes, so neighbouring descriptors are closed in one."""
    for offset, run in groupby(enumerate(sorted(descriptors)), key=lambda pair: pair[1] - pair[0]):
        places = [place for place, _ in run]
        os.closerange(places[0] + offset, places[-1] + offset + 1)
