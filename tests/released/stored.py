"""What the generator and the tests share."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from tests.support.project import each, parity, replace_old

HERE = Path(__file__).parent
# A ledger records its workspace's path, so the fixtures are made in a place that says nothing of any machine.
MADE_IN = Path("/tmp/released-fixtures")
ARCHIVE, RECORD = "stored.tar.xz", "record.json"

obliging = each(lambda item: replace_old(item) if item.path else parity(item))


def git(project, *arguments):
    options = {"cwd": project.root, "env": {**os.environ, **project.env}, "capture_output": True, "check": True}
    return subprocess.run(["git", *arguments], **options).stdout.decode()


def die_before_commit(left):
    """For `prepare`. Unlike `die_at`, it does not count the tables that a reader of an old ledger makes in memory."""

    def trace(statement):
        nonlocal left
        left -= statement.strip(" \n;") == "COMMIT"
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)

    def connect(address, *arguments, **options):
        connection = real_connect(address, *arguments, **options)
        if "ledger.sqlite" in str(address):
            connection.set_trace_callback(trace)
        return connection

    real_connect, sqlite3.connect = sqlite3.connect, connect


def labelled(count):
    return [{"n": str(n), "label": "odd" if n % 2 else "even"} for n in range(1, count + 1)]


def unpack(release, name, project, in_place=False):
    """Copies a scenario into the project, and gives its record with the paths as they are now.

    The bytes are the release's, so it is a project that has been moved since. With `in_place`, the ledger's paths are
    rewritten as if the release had worked here.
    """
    assert not MADE_IN.exists(), f"Remove {MADE_IN}: while it exists, these runs count as copies of those in it."
    shutil.copytree(release / name, project.outside, dirs_exist_ok=True)
    old, new = str(MADE_IN / name), str(project.outside.resolve())
    if in_place:
        with closing(sqlite3.connect(project.ledger_file(), isolation_level=None)) as ledger:
            ledger.execute("UPDATE meta SET value = replace(value, ?, ?)", (old, new))
    return json.loads((project.outside / RECORD).read_text().replace(old, new))
