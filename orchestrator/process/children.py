"""Starts the run's child processes in such a way that none outlives it."""

import asyncio
import itertools
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from orchestrator.process import guardian, scratch
from orchestrator.process.child import Child, Sink

# The child does nothing until the guardian has been told of it. If the run dies first, the read fails.
_GATE = ("/bin/sh", "-c", 'read -r _ && exec "$@"', "sh")
# Ray kills the direct children of a worker that ends, and the guardian must outlive that.
_SHIELD = ("/bin/sh", "-c", '"$@"; :', "sh")


def python_environment() -> dict[str, str]:
    """The little that this Python may need in order to start and to tell the time."""
    return {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME", "TZ") if name in os.environ}


class Children:
    """Owns a run's child processes and scratch folder. A guardian process removes both if the run is killed.

    The descriptors in `hold` stay open until the children are dead. The scratch folder is never inside `outside`.
    """

    def __init__(self, hold: Sequence[int] = (), *, outside: Path | None = None, in_ray: bool = False) -> None:
        self._hold = tuple(hold)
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
        """A private temporary folder, removed when the run ends."""
        return self.scratch_in(self._scratch.parent)

    def scratch_in(self, parent: Path) -> Path:
        """The same in one of the guardian's spare folders."""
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
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], on_stdout: Sink, on_stderr: Sink | None = None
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
        # Its number may soon belong to a stranger.
        with self._mutex:
            self._running.discard(child)
            if not self._closed:
                self._tell(f"-{child.pid}")

    def _tell(self, line: str) -> None:
        assert self._guardian and self._guardian.stdin
        with suppress(BrokenPipeError):  # Its successor will be told everything.
            self._guardian.stdin.write(f"{line}\n".encode())

    def _live_guardian(self) -> subprocess.Popen[bytes]:
        if self._closed:
            raise RuntimeError("Children was used after its `async with` block ended.")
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
