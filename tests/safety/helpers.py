"""Kills a command before each of its durable writes in turn."""

import itertools
import os
import re
import shutil
import sqlite3
import struct
from contextlib import closing, contextmanager
from pathlib import Path

from orchestrator.ledger.ledger import Ledger
from tests.support.commands import die, watch_statements

# One item of each kind of change, none of them idempotent.
MIXED = """
def transform(item):
    text = item.text + "mark\\n"
    if item.path == "f002.txt":
        return Change(text=text, rename_to="moved/f002.md")
    if item.path == "f003.txt":
        return Change(delete=True, files={"new/deep/made.md": text})
    return text
"""


def contents(project):
    return {path: entry and entry[0] for path, entry in project.tree().items()}


@contextmanager
def ledger_of(project):
    with Ledger(project.ledger_file().parent) as ledger:
        yield ledger


def counts(project):
    """As `Project.counts`, without the cost of a process."""
    return dict(sql(project, "SELECT state, count(*) FROM states GROUP BY state"))


def sql(project, query):
    with closing(sqlite3.connect(project.ledger_file(), isolation_level=None)) as connection:
        return connection.execute(query).fetchall()


def saved(project, home):
    """Gives a function that puts the workspace and the user's folders back as they are now."""
    copies = {folder: project.outside / f"saved-{os.urandom(4).hex()}" for folder in (project.root, home)}
    for folder, copy in copies.items():
        shutil.copytree(folder, copy)

    def restore():
        for folder, copy in copies.items():
            # The folder itself stays. A run records a new inode, and that write would shift every fault point.
            for entry in folder.iterdir():
                if entry.is_dir():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
            shutil.copytree(copy, folder, dirs_exist_ok=True)

    return restore


def every_kill(project, home, *arguments, first=1):
    """Yields once after each kill, from the same start each time, and ends when the command survives.

    It also holds the fault points against what is on the disk: from one to the next there may be one commit or one
    step on one file, and no more. So a write that `die_at` does not know of fails the test.
    """
    restore, before = saved(project, home), None
    for point in itertools.count(first):
        finished = project.cli(*arguments, die_at=point, code=None)
        tree, commits = project.tree(), _commits(project)
        if before:
            changed = {path for path in tree.keys() | before[0].keys() if tree.get(path, 0) != before[0].get(path, 0)}
            files = len({path for path in changed if ".orchestrator-" not in path}) or bool(changed)
            assert files + max(0, commits - before[1]) <= 1, f"a write is missed before point {point}: {changed}"
        if not finished.killed:
            assert finished.code in (0, 1), finished.text
            print(f"{point - 1} fault points")
            return
        before = tree, commits
        yield point
        restore()


def _commits(project):
    """Read from SQLite's log itself, where a frame that ends a commit names the size of the database."""
    log = b"".join(file.read_bytes() for file in project.root.glob("runs/*/ledger.sqlite-wal"))
    if len(log) < 32:
        return 0
    (page,) = struct.unpack_from(">I", log, 8)
    return sum(any(log[start + 4 : start + 8]) for start in range(32, len(log), 24 + page))


def die_before_batch(number):
    """For `prepare`, through `functools.partial`: SIGKILL once a batch's files are written, before it is recorded.

    `number` counts the batches of this process.
    """
    inserts = set()  # SQLite reports a statement again for each trigger that it sets off.

    def watch(statement, _):
        if re.match(r"INSERT\b[\w ]* INTO batches\b", statement):
            inserts.add(statement)
            if len(inserts) == number:
                die()

    watch_statements(watch)


def die_before_flush():
    """For `prepare`: SIGKILL when a file of the workspace is first to be flushed, which is after the last batch."""
    real = os.fsync

    def fsync(descriptor):
        files = [path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "runs"]
        if any(os.path.samestat(os.fstat(descriptor), file.stat()) for file in files):
            die()
        real(descriptor)

    os.fsync = fsync


def always_use_helper():
    """For `prepare`: the helper process starts as it would for a large job, even on one core."""
    from orchestrator.process import helper

    helper.FEWEST_ITEMS, helper.usable_cores = 0, lambda: 2
