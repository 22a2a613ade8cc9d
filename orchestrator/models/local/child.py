"""A child process that cannot outlive its parent: both ends of it.

The parent writes one JSON request to the child's standard input and keeps that pipe open. The child answers in
JSON lines. However the parent ends, the kernel closes the pipe, and that ends the child.
"""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from orchestrator.core.keys import child_environment, redact
from orchestrator.models.conversation import Json

TAIL_BYTES = 4000
TAIL_LINES = 12
SECONDS_TO_EXIT = 10


class Child:
    def __init__(self, module: str, request: Json, environment: dict[str, str] | None = None) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (stop closes it)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=child_environment() | {"PYTHONPATH": _import_path()} | (environment or {}),
            # The first Ctrl-C lets requests in flight finish, so it must not reach the child.
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._lifeline, self._messages = self._process.stdin, self._process.stdout
        with suppress(BrokenPipeError):  # It died at once, which `receive` reports.
            os.write(self._lifeline.fileno(), json.dumps(request).encode() + b"\n")

    @property
    def pid(self) -> int:
        return self._process.pid

    async def receive(self) -> Json | None:
        """The next message, or None if the child has ended."""
        line = await asyncio.to_thread(self._messages.readline)
        return json.loads(line) if line.endswith(b"\n") else None

    async def ending(self, patience: float) -> str | None:
        """How the child ended and the end of its log, or None if it still runs after `patience` seconds."""
        try:
            code = await asyncio.to_thread(self._process.wait, patience)
        except subprocess.TimeoutExpired:
            return None
        how = f"exit code {code}" if code >= 0 else f"signal {-code}, {signal.strsignal(-code)}"
        tail = self._log_tail()
        return f"It ended with {how}." + (f" Its log ends:\n{tail}" if tail else "")

    async def last_words(self) -> str:
        """How a child that has stopped answering ended."""
        return await self.ending(SECONDS_TO_EXIT) or "It stopped answering."

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for stream in (self._lifeline, self._messages, self._log):
            stream.close()

    def _log_tail(self) -> str:
        if self._log.closed:
            return ""
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), TAIL_BYTES, max(0, size - TAIL_BYTES)).decode(errors="replace")
        return redact("\n".join(tail.strip().splitlines()[-TAIL_LINES:]))


def _import_path() -> str:
    """Finds this very package, and nothing by way of the current folder, which holds the user's code."""
    inherited = filter(os.path.isabs, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return os.pathsep.join([*inherited, str(Path(__file__).parents[3])])


def attach() -> tuple[Json, Callable[[Json], None]]:
    """In the child, before any thread starts: the parent's request, and a function that sends it a message."""
    request = json.loads(sys.stdin.buffer.readline())
    _fork_watcher()
    messages = os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints belongs in the log.

    def send(message: Json) -> None:
        os.write(messages, json.dumps(message).encode() + b"\n")

    return request, send


def _fork_watcher() -> None:
    """A process, since a thread would not run while native code holds the interpreter lock to load a model."""
    group = os.getpid()
    if os.fork() == 0:
        try:
            os.close(1)  # Or the parent would not see the child's end.
            sys.stdin.buffer.read()
            os.killpg(group, signal.SIGKILL)
        finally:
            os._exit(0)
