"""A change to 100 files with a `check` on each, in a large workspace against a small one. Start-up is included."""

import subprocess

from benchmarks.speed import files, ours
from benchmarks.speed.place import fresh_place
from benchmarks.speed.table import Line, against, ratios
from benchmarks.speed.tickets import Spoiled
from orchestrator.process.overlays import SWITCH

CHANGED, SMALL = 100, 500
# It takes next to no time, so nothing hides our own cost. It fails unless it sees the change.
CHECK = "grep -q 'log.warning(' {path}"
WAYS = {"in a private copy": "1", "in place": "0"}


def change(count):
    """Gives the seconds for each way, in one git repository of this many files."""
    with fresh_place() as place:
        for number in range(count - CHANGED):
            (folder := place.work / "other" / str(number // 100)).mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.md").write_text(f"{number}\n")
        files.write_job(place.work, CHANGED, check=CHECK)
        for command in ("init -q", "add ."):
            subprocess.run(["git", *command.split()], cwd=place.work, env=place.env, check=True)
        return {way: _run(place, switch) for way, switch in WAYS.items()}


def _run(place, switch):
    place.env[SWITCH] = switch
    changed = files.write_job(place.work, CHANGED, check=CHECK)
    used = place.measure(ours.RUN)
    if ("no private copy" in used.err) != (switch == "0"):
        raise Spoiled(f"this system has no private copies\n{used.err}")
    files.require_changed(changed, ours.RUN)
    return used.seconds


def measure(effort):
    large = effort.size(50_000, 2_000)
    rounds = effort.repeat(lambda: (change(large), change(SMALL)), seconds=90)
    lines = []
    for way in WAYS:
        slow, quick = ([each[way] for each in side] for side in zip(*rounds, strict=True))
        work = f"{CHANGED} files checked {way}, among {large:,} against {SMALL}"
        lines.append(Line(work, ratios(slow, quick), "x", "at most", 2, against(slow, quick, "s")))
    return lines
