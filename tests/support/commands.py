"""Runs the `orchestrator` command in a real process, forked from one that has done the slow imports already."""

import gc
import multiprocessing
import os
import signal
import sqlite3
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

PRELOADED = [
    "tests.support.rare_collections",
    "pytest",
    "tests.support.commands",
    "orchestrator.cli.main",
    "orchestrator.cli.terminal",
    "orchestrator.cli.review.batches",
    "orchestrator.cli.review.patterns",
    "orchestrator.engines.batch_api.rounds",
    "orchestrator.models.batches.messages",
    "orchestrator.models.batches.responses",
    "orchestrator.operations.start",
    "orchestrator.operations.undo",
    "orchestrator.views.pull_request",
    "orchestrator.report.page",
    "orchestrator.views.evaluation",
    "orchestrator.workers.agent.parts.long_items",
    "jsonschema",
    "openpyxl",
    "rapidfuzz.distance",
    "concurrent.futures.thread",
    "anyio._backends._asyncio",
    "httpcore2",
    "truststore",
    "encodings.utf_8_sig",
]
# Warming up takes seconds. Where this variable is set, too few commands ask a model to win those back.
FEW_COMMANDS = "TESTS_RUN_FEW_COMMANDS"
if FEW_COMMANDS not in os.environ:
    PRELOADED.append("tests.support.warm_up")
WRITES = {f"os.{name}" for name in ("rename", "remove", "mkdir", "rmdir", "chmod", "link", "truncate")}
PATIENCE = 120


@dataclass(frozen=True)
class Finished:
    code: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode(errors="replace")

    @property
    def text(self):
        return self.out + self.err

    @property
    def killed(self):
        return self.code == -signal.SIGKILL


class Command:
    """`die_at=N` has the process send itself SIGKILL just before its Nth durable write. `prepare` runs in it first."""

    def __init__(self, arguments, cwd, env=None, die_at=None, prepare=None):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = Path(self._folder.name, "out"), Path(self._folder.name, "err")
        self._out.touch()
        self._err.touch()
        environment = {**os.environ, **(env or {})}
        details = (list(map(str, arguments)), cwd, environment, self._out, self._err, die_at, prepare)
        self._process = context.Process(target=_main, args=details, daemon=True)
        self._process.start()

    @property
    def said(self):
        return self._err.read_text(errors="replace")

    def signal(self, number):
        os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()
        return self.wait()

    def wait(self):
        self._process.join(PATIENCE)
        if self._process.is_alive():
            self._process.kill()
            raise AssertionError(f"the command did not end:\n{self.said}")
        with self._folder:
            return Finished(self._process.exitcode, self._out.read_bytes(), self.said)


def _main(arguments, cwd, environment, out, err, die_at, prepare):
    gc.freeze()  # A collection would touch, and so copy, every page of the preloaded modules.
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(out, os.O_WRONLY), 1)
    os.dup2(os.open(err, os.O_WRONLY), 2)
    sys.argv = ["orchestrator", *arguments]
    if prepare:
        from orchestrator.process import sandbox

        sandbox._obstacle.cache_clear()
        prepare()
    if die_at:
        _arm(die_at, os.path.realpath(cwd))
    from orchestrator.cli.main import main

    main()


def _arm(left, folder):
    """Counts every commit and every change to the file system under `folder`, with no help from the product."""

    def write():
        nonlocal left
        left -= 1
        if left == 0:
            die()

    def inside(path):
        # What is done to a descriptor is done to a draft, between its creation and its rename, which both count.
        return not isinstance(path, int) and os.path.abspath(os.fsdecode(path)).startswith(folder + os.sep)

    def does_nothing(event, path):
        return event in ("os.mkdir", "os.remove") and os.path.lexists(path) == (event == "os.mkdir")

    def audit(event, details):
        opens = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (opens or event in WRITES) and inside(details[0]) and not does_nothing(event, details[0]):
            write()

    def on_statement(statement, stands_alone):
        word = statement.split()[0].rstrip(";")
        if word == "COMMIT" or (stands_alone and word in ("INSERT", "REPLACE", "UPDATE", "DELETE", "CREATE")):
            write()

    watch_statements(on_statement)
    sys.addaudithook(audit)


def watch_statements(watch):
    """Calls `watch` before each SQL statement, with its text and whether it is a ledger's and outside a transaction."""
    real = sqlite3.connect

    def connect(address, *arguments, **options):
        connection = real(address, *arguments, **options)
        # Outside a transaction the cache only writes its own settings.
        is_ledger = "ledger.sqlite" in str(address)
        connection.set_trace_callback(lambda text: watch(text, is_ledger and not connection.in_transaction))
        return connection

    sqlite3.connect = connect


def die():
    os.kill(os.getpid(), signal.SIGKILL)
