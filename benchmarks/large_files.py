"""What large files cost: time with many changed lines, memory with one long line, and the ledger with a shared file.

python -m benchmarks.large_files [time | memory | ledger] [--command PATH] [--kilobytes N ...]

`--command` names another `orchestrator`, to compare with. Time and memory are those of the command and its children.
"""

import argparse
import json
import os
import pty
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tests.support.project import Project, each, wait_for
from tests.support.server import ModelServer

RENAME = "def transform(item):\n    return item.text.replace('\"colour\"', '\"shade\"')\n"
APPEND = """def transform(item):
    with open("shared.md") as shared:
        return Change(files={"shared.md": shared.read() + f"- {item.path}\\n"})
"""
PATIENCE = 120
# The kernel's figure for a child's peak includes its parent's at the fork, so a small process stands between.
METER = """import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[2], sys.argv[2:]), 0)
with open(sys.argv[1], "w") as file:
    print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=file)
"""


class Bench:
    def __init__(self, folder, command):
        self.project, self._command = Project(folder), command
        homes = {f"XDG_{kind}_HOME": str(folder / kind) for kind in ("CACHE", "STATE", "DATA")}
        self.project.env |= homes | {"PAGER": "cat", "TERM": "xterm", "GIT_CONFIG_GLOBAL": os.devnull}
        for role in ("AUTHOR", "COMMITTER"):
            self.project.env |= {f"GIT_{role}_NAME": "Bench", f"GIT_{role}_EMAIL": "bench@example.org"}

    def start(self, command, **streams):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | streams
        environment = os.environ | self.project.env
        return subprocess.Popen(command, cwd=self.project.root, env=environment, start_new_session=True, **streams)

    def measure(self, *arguments, **streams):
        """CPU seconds and peak megabytes, or None if it takes too long."""
        figures = self.project.outside / "figures"
        process = self.start([sys.executable, "-Sc", METER, figures, self._command, *arguments], **streams)
        try:
            process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return None
        code, seconds, kilobytes = figures.read_text().split()
        assert code == "0", f"{arguments} gave exit code {code}"
        return {"cpu_s": round(float(seconds), 1), "peak_mb": int(kilobytes) // 1024}

    def on_terminal(self, *arguments):
        def drain():
            with suppress(OSError), open(ours, "rb", buffering=0) as screen:
                while screen.read(2**20):
                    pass

        ours, theirs = pty.openpty()
        threading.Thread(target=drain, daemon=True).start()
        with open(theirs, "wb") as terminal:
            return self.measure(*arguments, stdout=terminal)

    def seconds_to_stop(self):
        """From SIGTERM, sent while the trial's diffs are being worked out, to the exit."""
        log = self.project.outside / "log"
        with log.open("w") as stream:
            process = self.start([self._command, "plan", self.project.recipe_file, "--yes"], stderr=stream)
        wait_for(lambda: "Trying" in log.read_text())
        time.sleep(1)
        process.terminate()
        sent = time.perf_counter()
        try:
            process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
            return None
        return round(time.perf_counter() - sent, 1)

    def git(self, *arguments):
        assert self.start(["git", *arguments]).wait() == 0


@contextmanager
def bench(command):
    with tempfile.TemporaryDirectory() as folder:
        yield Bench(Path(folder), command)


def records(size, **style):
    def text(count):
        rows = [{"id": n, "colour": f"c{n % 7}", "stock": n % 3, "sold": n % 2 == 0} for n in range(count)]
        return json.dumps(rows, **style) + "\n"

    return text(size * 100_000 // len(text(100_000)))


def every_command(command, text, script=RENAME):
    """`undo` and `commit` both have to merge, around a line that is added after the run."""
    with bench(command) as at:
        project = at.project
        project["data.json"] = "\n\n" + text
        project.recipe(items={"files": "data.json"}, script=script)
        figures = {"stop_s": at.seconds_to_stop(), "plan": at.measure("plan", project.recipe_file, "--yes")}
        figures["run"] = at.measure("run", project.recipe_file, "--yes")
        if figures["run"] is None:
            return figures
        figures["diff"] = at.measure("diff")
        figures["diff, in colour"] = at.on_terminal("diff")
        figures["review"] = at.on_terminal("review")
        figures["review --by-pattern"] = at.measure("review", "--by-pattern")
        figures["report"] = at.measure("report", "--output", project.outside / "report.html")
        changed, project["data.json"] = project["data.json"], " \n\n" + text
        for arguments in (["init"], ["add", "data.json"], ["commit", "-m", "Start"]):
            at.git(*arguments)
        project["data.json"] = " " + changed
        figures["commit"] = at.measure("commit")
        figures["undo"] = at.measure("undo", "--batch", "1")
        assert project["data.json"] == " \n\n" + text
        return figures


def ledger_size(command, items, worker):
    """Each item appends a line to one file of 60 KB."""

    def append(item):
        return {"edits": [{"path": "shared.md", "old": "The end.", "new": f"- {item.path}\nThe end."}]}

    with bench(command) as at, ModelServer(each(append)) as server:
        project = at.project
        project.env |= server.env
        project.fill(items)
        project["shared.md"] = "".join(f"{n}: {n**9:x} is in stock\n" for n in range(1560)) + "The end.\n"
        if worker == "script":
            project.recipe(script=APPEND, writable=["shared.md"])
        else:
            project.agent_recipe(writable=["shared.md"])
        cost = at.measure("run", project.recipe_file, "--yes")
        assert project["shared.md"].count("\n- f") == items
        with closing(sqlite3.connect(project.ledger_file())) as ledger:
            largest = ledger.execute("SELECT name, sum(pgsize) / 1000 FROM dbstat GROUP BY 1 ORDER BY 2 DESC LIMIT 4")
            tables = dict(largest)
        kilobytes = project.ledger_file().stat().st_size // 1000
        return {"ledger_kb": kilobytes, "largest_kb": tables, "requests": len(server.requests), "run": cost}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("only", nargs="?", choices=["time", "memory", "ledger"])
    parser.add_argument("--command", default=str(Path(sys.executable).with_name("orchestrator")))
    parser.add_argument("--kilobytes", type=int, nargs="+", default=[26, 900, 8000])
    options = parser.parse_args()

    def show(name, figures):
        print(json.dumps({name: figures}), flush=True)

    if options.only in (None, "time"):
        for size in options.kilobytes:
            show(f"{size} KB, indented", every_command(options.command, records(size * 1000, indent=2)))
    if options.only in (None, "memory"):
        line = records(7_500_000)
        show("one line, one change", every_command(options.command, line, RENAME.replace("\"')", "\"', 1)")))
        show("one line, changed throughout", every_command(options.command, line))
    if options.only in (None, "ledger"):
        for worker in ("script", "agent"):
            for items in (30, 300):
                show(f"{items} items by {worker}", ledger_size(options.command, items, worker))


if __name__ == "__main__":
    main()
