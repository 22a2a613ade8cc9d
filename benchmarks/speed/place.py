"""A temporary folder, home and environment in which commands are run and measured."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.tickets import Spoiled

METER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("meter.py"))]
LONGEST_SECONDS = 1800


@dataclass(frozen=True)
class Used:
    seconds: float
    cpu: float
    peak_mb: float
    """Of the largest process."""
    out: str
    err: str


class Place:
    def __init__(self, folder):
        self._folder, self.work = folder, folder / "work"
        # Built from nothing, so that the user's keys, proxies and warm caches reach no contestant.
        self.env = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        self.work.mkdir()
        for name in ("HOME", "TMPDIR", *(f"XDG_{kind}_HOME" for kind in ("CACHE", "CONFIG", "DATA", "STATE"))):
            self.env[name] = str(folder / name.lower())
            os.mkdir(self.env[name])

    def use(self, server):
        for prefix in ("COMPATIBLE", "OPENAI"):
            self.env |= {f"{prefix}_BASE_URL": server.url, f"{prefix}_API_KEY": "unused"}

    @contextmanager
    def started(self, command):
        """Whatever is left of the command is killed at the end."""
        with (self._folder / "out").open("w") as out, (self._folder / "err").open("w") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            process = subprocess.Popen(command, cwd=self.work, env=self.env, start_new_session=True, **streams)
        try:
            yield process
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def measure(self, command, most_seconds=LONGEST_SECONDS):
        report = self._folder / "used.json"
        with self.started([*METER, report, *command]) as process, suppress(subprocess.TimeoutExpired):
            process.wait(most_seconds)
        if process.returncode:
            raise self.failure(command, "did not start, or did not end")
        used = json.loads(report.read_text())
        if code := used.pop("code"):
            raise self.failure(command, f"ended with {code}")
        return Used(**used, **{name: (self._folder / name).read_text(errors="replace") for name in ("out", "err")})

    def failure(self, command, what):
        said = "".join((self._folder / name).read_text(errors="replace")[-1500:] for name in ("out", "err"))
        return Spoiled(f"`{' '.join(Path(word).name for word in command[:3])}` {what}\n{said}")


def clean_up_when_terminated():
    """Commands have process groups of their own, so a signal to ours would leave them running."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


@contextmanager
def fresh_place():
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        yield Place(Path(folder))
