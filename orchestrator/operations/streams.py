"""Rows from standard input, and rows for standard output."""

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from orchestrator.core.errors import InputError
from orchestrator.core.events import Activity
from orchestrator.core.frozen import frozen
from orchestrator.core.stop import interruptible
from orchestrator.ledger.ledger import Ledger
from orchestrator.ledger.traces import file_digest
from orchestrator.operations.options import Options, Watcher
from orchestrator.recipe.paths import SAVED_INPUT, STREAM, is_stream
from orchestrator.recipe.schema import Recipe
from orchestrator.sinks.output.formats.registry import format_of
from orchestrator.sinks.output.table import step_table

_PIPE_THEM = "Pipe the rows in, as in `orchestrator run RECIPE --yes < rows.csv`, or name a file in items.rows."


@frozen
class PipedRows:
    """All that came from standard input, in a file with no name, until there is a run to keep it."""

    file: IO[bytes]
    digest: str

    def is_saved_in(self, folder: Path) -> bool:
        return file_digest(folder / SAVED_INPUT) == self.digest

    def save_in(self, folder: Path) -> None:
        self.file.seek(0)
        with (folder / SAVED_INPUT).open("wb") as saved:
            shutil.copyfileobj(self.file, saved)
            saved.flush()
            os.fsync(saved.fileno())


@contextmanager
def piped_rows(steps: Sequence[Recipe], options: Options, watcher: Watcher) -> Iterator[PipedRows | None]:
    """Reads to the end before the workspace is locked, since the rows may come from another run in it."""
    reads = any(step.items.rows == STREAM for step in steps)
    writes = any(step.output and is_stream(step.output.path) for step in steps)
    if (reads or writes) and not options.has_streams:
        key, stream = ("items.rows", "input") if reads else ("output.path", "output")
        raise InputError(f"{key}: '-' stands for standard {stream}, which only the command line has. Name a file.")
    if not reads:
        yield None
        return
    if sys.stdin is None or os.isatty(0):
        what = "a terminal" if sys.stdin else "closed"
        raise InputError(f"items.rows is '-', but standard input is {what}. {_PIPE_THEM}")
    if options.reviewer:
        raise InputError("--review reads your answers from standard input, which has the rows. Name a file for them.")
    watcher.emit(Activity("Reading the rows from standard input"))
    with tempfile.TemporaryFile() as file, open(0, "rb", closefd=False) as stdin:
        with interruptible(watcher.stop):
            shutil.copyfileobj(stdin, file)
        if not file.tell():
            raise InputError(f"items.rows is '-', but standard input is empty. {_PIPE_THEM}")
        file.seek(0)
        yield PipedRows(file, hashlib.file_digest(file, "sha256").hexdigest())


def lines_to_print(ledger: Ledger) -> Iterator[bytes]:
    """The output of the step that writes to standard output, if it has started."""
    for step in ledger.steps:
        if is_stream(step.outline.output) and step.is_listed:
            with tempfile.TemporaryFile() as file:
                format_of(step.recipe).write(file, step_table(step)[0])
                file.seek(0)
                yield from file
