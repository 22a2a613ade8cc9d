"""Writes the files of one batch, one after another, without waiting for the disk to free the old ones.

A replaced file's space is freed when its last descriptor is closed, and on some disks that takes as long as all the
rest. So each old file is held open until it has been replaced, and another thread closes it.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from orchestrator.core.changes import FileChange
from orchestrator.workspace import files

CLOSED_TOGETHER = 8
THREADS = 4


class Writer:
    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._threads = ThreadPoolExecutor(THREADS, "orchestrator-close")

    def write(self, changes: Sequence[FileChange], written: list[FileChange]) -> None:
        """Adds each change to `written` as it is made. No file is still open when this returns or raises."""
        held, closing = list[int](), []
        try:
            # Deletions come last, so that a renamed file is never missing under both names.
            for change in sorted(changes, key=lambda change: change.after is None):
                if change.before == change.after:
                    continue
                with suppress(OSError):
                    held.append(os.open(f"{self._root}/{change.path}", files.FOR_READING))
                files.swap(self._root, change.path, change.before, change.after)
                written.append(change)
                if len(held) == CLOSED_TOGETHER:
                    if len(closing) == THREADS:
                        closing.pop(0).result()  # A process may hold only so many files open.
                    closing.append(self._threads.submit(_close, held))
                    held = []
        finally:
            _close(held)
            wait(closing)


def _close(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
