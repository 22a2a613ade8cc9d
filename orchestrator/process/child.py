"""One child process and its pipes.

asyncio's own subprocess support is not used: its wait() lasts until every holder of the pipes has closed them, and
starting one can be cancelled half way.
"""

import asyncio
import os
import signal
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from orchestrator.process.guardian import has_survivors, kill_all, kill_group

Sink = Callable[[bytes], None]

_READ_SIZE = 1 << 16
# More than a pipe holds. The bound matters only when a process that escaped keeps writing.
_LAST_READS = 32


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"


class Child:
    """When it exits, the rest of its process group is killed, its output is delivered, and `exited` is set."""

    def __init__(self, process: subprocess.Popen[bytes], marker: str, on_stdout: Sink, on_stderr: Sink | None) -> None:
        assert process.stdin and process.stdout
        self._loop = asyncio.get_running_loop()
        self.pid = process.pid
        self.exited: asyncio.Future[int] = self._loop.create_future()
        self._marker = marker
        self._stdin = process.stdin
        self._unsent = bytearray()
        self._last_input = False
        self._sinks = {process.stdout: on_stdout}
        if process.stderr and on_stderr:
            self._sinks[process.stderr] = on_stderr
        for pipe in (self._stdin, *self._sinks):
            os.set_blocking(pipe.fileno(), False)
        for pipe in self._sinks:
            self._loop.add_reader(pipe, self._read, pipe)
        threading.Thread(target=self._reap, args=(process,), daemon=True).start()

    def send(self, data: bytes, *, last: bool = False) -> None:
        """Never blocks. What the child does not read is dropped when it exits."""
        if not self._stdin.closed:
            self._unsent += data
            self._last_input = last
            self._write()

    async def wait(self, timeout: float | None = None) -> int | None:
        """The exit code, or None if it still runs after `timeout` seconds."""
        await asyncio.wait([self.exited], timeout=timeout)
        return self.exited.result() if self.exited.done() else None

    def kill(self, number: int = signal.SIGKILL) -> None:
        """Signals its process group."""
        if not self.exited.done():
            kill_group(self.pid, number)

    async def stop(self) -> None:
        """If it still runs, kills it and all that it started, and waits until they are dead."""
        if not self.exited.done():
            await asyncio.to_thread(kill_all, [self.pid], self._marker)
            await self.wait()

    async def stop_survivors(self) -> None:
        """Once it has ended, kills what it started that has left its process group."""
        if has_survivors(self.pid, self._marker):
            await asyncio.to_thread(kill_all, [self.pid], self._marker)

    def _write(self) -> None:
        try:
            del self._unsent[: os.write(self._stdin.fileno(), self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(self._stdin, self._write)
        elif self._last_input:
            self._close_input()
        else:
            self._loop.remove_writer(self._stdin)

    def _close_input(self) -> None:
        if not self._stdin.closed:
            self._loop.remove_writer(self._stdin)
            self._stdin.close()

    def _read(self, pipe: IO[bytes]) -> bool:
        """Returns whether there may be more."""
        try:
            data = os.read(pipe.fileno(), _READ_SIZE)
        except BlockingIOError:
            return False
        if data:
            self._sinks[pipe](data)
        else:
            self._loop.remove_reader(pipe)
        return bool(data)

    def _reap(self, process: subprocess.Popen[bytes]) -> None:
        code = process.wait()
        kill_group(self.pid)
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._finish, code)

    def _finish(self, code: int) -> None:
        self._close_input()
        for pipe in self._sinks:
            for _ in range(_LAST_READS):
                if not self._read(pipe):
                    break
            self._loop.remove_reader(pipe)
            pipe.close()
        self.exited.set_result(code)
