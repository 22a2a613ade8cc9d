"""Starts the run's child processes in such a way that none outlives it.

asyncio's own subprocess support is not used: its wait() lasts until every holder of the pipes has closed them, and
starting one can be cancelled half way.
"""

import asyncio
import fcntl
import itertools
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

from orchestrator.process import guardian, scratch
from orchestrator.process.guardian import has_survivors, kill_all, kill_group

OnOutput = Callable[[bytes], None]

_READ_SIZE = 1 << 16
_WIDE_PIPE = 1 << 20
# More than a pipe holds. The bound matters only when a process that escaped keeps writing.
_LAST_READS = 32
# The child does nothing until the guardian has been told of it. If the run dies first, the read fails.
_GATE = ("/bin/sh", "-c", 'read -r _ && exec "$@"', "sh")
# Ray kills the direct children of a worker that ends, and the guardian must outlive that.
_SHIELD = ("/bin/sh", "-c", '"$@"; :', "sh")


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with {code}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"


class Child:
    """One child process. When it exits, its process group is killed, its output is delivered, and `exited` is set."""

    def __init__(
        self, process: subprocess.Popen[bytes], marker: str, on_stdout: OnOutput, on_stderr: OnOutput | None
    ) -> None:
        assert process.stdin and process.stdout
        self._loop = asyncio.get_running_loop()
        self.pid = process.pid
        self.exited: asyncio.Future[int] = self._loop.create_future()
        self._marker = marker
        self._stdin = process.stdin
        self._unsent = bytearray()
        self._last_input = False
        self._readers = {process.stdout: on_stdout}
        if process.stderr and on_stderr:
            self._readers[process.stderr] = on_stderr
        for pipe in (self._stdin, *self._readers):
            os.set_blocking(pipe.fileno(), False)
        for pipe in self._readers:
            self._loop.add_reader(pipe, self._read, pipe)
        threading.Thread(target=self._reap, args=(process,), daemon=True).start()

    def send(self, data: bytes, *, last: bool = False) -> None:
        """Writes without blocking. What the child does not read is dropped when it exits."""
        if not self._stdin.closed:
            self._unsent += data
            self._last_input = last
            self._write()

    def widen_pipes(self) -> None:
        """Lets a whole batch wait in a pipe, so that the child need not wait for the event loop. Only Linux can."""
        if sys.platform == "linux":
            for pipe in (self._stdin, *self._readers):
                with suppress(OSError):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _WIDE_PIPE)

    async def wait(self, timeout: float | None = None) -> int | None:
        """Returns the exit code, or None if it still runs after `timeout` seconds."""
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
            self._readers[pipe](data)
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
        for pipe in self._readers:
            for _ in range(_LAST_READS):
                if not self._read(pipe):
                    break
            self._loop.remove_reader(pipe)
            pipe.close()
        self.exited.set_result(code)


def python_environment() -> dict[str, str]:
    """Returns the little that this Python may need in order to start and to tell the time."""
    return {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME", "TZ") if name in os.environ}


class Children:
    """Owns a run's child processes and scratch folder. A guardian process removes both if the run is killed.

    The descriptors in `hold` stay open until the children are dead. The scratch folder is never inside `outside`.
    """

    def __init__(self, hold: Sequence[int] = (), *, outside: Path | None = None, in_ray: bool = False) -> None:
        self._hold = tuple(hold)
        self.secret_variables: Collection[str] = ()
        """The environment variables that hold the keys of the run's models. Shell commands do not get them."""
        self._shield = _SHIELD if in_ray else ()
        self._scratch = scratch.new_path(outside)
        self._marker = scratch.marker(self._scratch)
        self._scratch_locks: dict[Path, int] = {}
        self._guardian: subprocess.Popen[bytes] | None = None
        self._running: set[Child] = set()
        self._numbers = itertools.count()
        self._closed = False
        # Worker threads ask for the scratch folder too.
        self._mutex = threading.RLock()

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(scratch.remove_abandoned, self._scratch.parent)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        running = list(self._running)
        with self._mutex:
            process = self._guardian and self._live_guardian()
            self._closed = True
        if process is None:
            return
        try:
            # Not left to the end of the pipe: a fork of this process may hold it open.
            self._tell("end")
            await asyncio.to_thread(process.communicate)
            for child in running:
                await child.wait()
        finally:
            for lock in self._scratch_locks.values():
                os.close(lock)

    @property
    def scratch(self) -> Path:
        """This private temporary folder is removed when the run ends."""
        return self.scratch_in(self._scratch.parent)

    def scratch_in(self, parent: Path) -> Path:
        """Returns the scratch folder inside `parent`, which may be one of the guardian's spare folders."""
        folder = parent / self._scratch.name
        with self._mutex:
            self._live_guardian()
            if folder not in self._scratch_locks:
                if folder != self._scratch:
                    scratch.remove_abandoned(parent)
                with scratch.must_have_room(folder):
                    self._scratch_locks[folder] = scratch.create(folder)
        return folder

    def spawn(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        on_stdout: OnOutput,
        on_stderr: OnOutput | None = None,
    ) -> Child:
        """Starts a child in its own session, out of reach of Ctrl-C. Without `on_stderr`, both streams share a pipe."""
        number = f"{next(self._numbers)}."
        with self._mutex:
            self._live_guardian()
            process = subprocess.Popen(
                [*_GATE, *argv],
                bufsize=0,
                cwd=cwd,
                env={**env, self._marker: number},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if on_stderr else subprocess.STDOUT,
                start_new_session=True,
            )
            child = Child(process, f"{self._marker}={number}", on_stdout, on_stderr)
            self._running.add(child)
            self._tell(f"+{child.pid}")
        child.exited.add_done_callback(lambda _: self._forget(child))
        child.send(b"\n")
        return child

    def _forget(self, child: Child) -> None:
        # The system may soon give its pid to another process, which the guardian must not kill.
        with self._mutex:
            self._running.discard(child)
            if not self._closed:
                self._tell(f"-{child.pid}")

    def _tell(self, line: str) -> None:
        assert self._guardian and self._guardian.stdin
        with suppress(BrokenPipeError):  # If it has died, the next guardian is told of every child.
            self._guardian.stdin.write(f"{line}\n".encode())

    def _live_guardian(self) -> subprocess.Popen[bytes]:
        if self._closed:
            raise RuntimeError("Children was used after it was closed.")
        if self._guardian is not None:
            if self._guardian.poll() is None:
                return self._guardian
            self._guardian.communicate()
        python = [*self._shield, sys.executable, "-I", "-S"]
        self._guardian = subprocess.Popen(
            [*python, guardian.__file__, self._scratch, f"{self._marker}=", *map(str, self._hold)],
            bufsize=0,
            cwd="/",
            env=python_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=self._hold,
            start_new_session=True,
        )
        for child in self._running:
            self._tell(f"+{child.pid}")
        return self._guardian
