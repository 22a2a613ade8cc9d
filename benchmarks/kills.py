"""Sends SIGKILL to runs at random moments, and counts the files that were lost, doubled or left behind.

python -m benchmarks.kills [--kills 1000] [--files 300] [--seed 1]
"""

import argparse
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from orchestrator.ledger.ledger import Ledger
from tests.safety.helpers import always_use_helper
from tests.support.project import Project

# Not idempotent: each item adds a line to its file, and some also rename it, delete it or create another.
SCRIPT = """
def transform(item):
    n, text = int(item.path[1:4]), item.text + "mark\\n"
    if n % 10 == 1:
        return Change(text=text, rename_to=item.path + ".moved")
    if n % 10 == 2:
        return Change(text=text, files={f"made/{n}/copy": item.text})
    return Change(delete=True) if n % 10 == 3 else text
"""


def expected(files: int) -> dict[str, bytes | None]:
    tree: dict[str, bytes | None] = {"made": None}
    for n in range(1, files + 1):
        if n % 10 == 2:
            tree |= {f"made/{n}": None, f"made/{n}/copy": b"old %d\n" % n}
        if n % 10 != 3:
            tree[f"f{n:03}.txt" + ".moved" * (n % 10 == 1)] = b"old %d\nmark\n" % n
    return tree


def new_project(folder: Path, files: int, verify: bool) -> Project:
    project = Project(folder)
    project.env |= {f"XDG_{kind}_HOME": str(folder / kind.lower()) for kind in ("CACHE", "STATE")}
    project.fill(files)
    project.recipe(script=SCRIPT, writable=["made/**"], batch={"size": 4}, **({"verify": "true"} if verify else {}))
    return project


def stage_of(project: Project) -> str:
    """Where the run stood when it was killed."""
    for file in project.root.glob("runs/*/ledger.sqlite"):
        with Ledger(file.parent) as ledger:
            if ledger.is_set_up:
                return "open intent" if ledger.intents.open() else "no open intent"
    return "before the run was recorded"


def one_job(project: Project, dice: random.Random, span: float, counts: Counter[str], wanted: int) -> None:
    """Kills and resumes until the job is done."""
    arguments: tuple[object, ...] = ("run", project.recipe_file, "--yes")
    # Half of the jobs have their files written by the helper process, as a large job does.
    prepare = always_use_helper if counts["jobs"] % 4 >= 2 else None
    while True:
        command = project.start(*arguments, prepare=prepare)
        if counts["kills"] < wanted:
            time.sleep(dice.uniform(0, span))
            finished = command.kill()
        else:
            finished = command.wait()
        if not finished.killed:
            if finished.code != 0:
                sys.exit(f"A run ended with exit code {finished.code}:\n{finished.text}")
            return
        stage = stage_of(project)
        counts.update(
            ["kills", stage, *(["open intent, with the helper"] if prepare and stage == "open intent" else [])]
        )
        if stage != "before the run was recorded":
            arguments = ("resume", "--yes")


def judge(project: Project, files: int, counts: Counter[str]) -> None:
    found, wanted = {path: entry and entry[0] for path, entry in project.tree().items()}, expected(files)
    counts.update(jobs=1, items=files, stray=len(found.keys() - wanted.keys()))
    for path, data in wanted.items():
        if path not in found or found[path] != data:
            counts["doubled" if (found.get(path) or b"").count(b"mark") > (data or b"").count(b"mark") else "lost"] += 1
    counts["not marked done"] += files - project.counts().get("done", 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--files", type=int, default=300, choices=range(2, 1000), metavar="2..999")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    dice, counts, started = random.Random(options.seed), Counter[str](), time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        # The second undisturbed run gives the span for the kills; the first also pays for the imports.
        for name in ("cold", "warm"):
            project, before = new_project(Path(scratch, name), options.files, verify=False), time.monotonic()
            project.run()
            span = (time.monotonic() - before) / 2
    while counts["kills"] < options.kills:
        with tempfile.TemporaryDirectory() as scratch:
            project = new_project(Path(scratch), options.files, verify=bool(counts["jobs"] % 2))
            one_job(project, dice, span, counts, options.kills)
            judge(project, options.files, counts)
        print(f"{counts['kills']} kills", file=sys.stderr, flush=True)
    print(
        f"{counts['kills']:,} kills of a live process, each within {span:.2f} s of its start, on {os.cpu_count()} cores"
    )
    for stage in ("open intent", "open intent, with the helper", "no open intent", "before the run was recorded"):
        print(f"  {stage}: {counts[stage]:,}")
    print(f"{counts['jobs']:,} jobs, {counts['items']:,} items, {time.monotonic() - started:.0f} s")
    faults = {name: counts[name] for name in ("lost", "doubled", "stray", "not marked done")}
    print(", ".join(f"{count} {name}" for name, count in faults.items()))
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
