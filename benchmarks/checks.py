"""What an empty `check` costs for each item, as the workspace grows, with and without a private copy.

python -m benchmarks.checks [--files 500 50000] [--runs 3]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from orchestrator.process.overlays import SWITCH
from tests.support.project import APPEND, Project

CHANGED = 100


def seconds(project, **keys):
    project.recipe(items={"files": "f*.txt"}, script=APPEND, **keys)
    started = time.perf_counter()
    said = project.run("--no-cache").err
    if "check" in keys:
        assert ("no private copy" in said) == (project.env[SWITCH] == "0"), said
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--files", type=int, nargs="+", default=[500, 50_000])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    for files in options.files:
        with tempfile.TemporaryDirectory() as folder:
            project = Project(Path(folder))
            project.env |= {f"XDG_{kind}_HOME": f"{folder}/{kind}" for kind in ("CACHE", "STATE", "DATA")}
            project.fill(CHANGED)
            for n in range(files - CHANGED):
                project[f"other/{n // 100}/{n}.md"] = f"{n}\n"
            for way, switch in (("private copy", "1"), ("in place", "0")):
                project.env[SWITCH] = switch
                added = [seconds(project, check="true") - seconds(project) for _ in range(options.runs)]
                each = [1000 * figure / CHANGED for figure in added]
                print(f"{files:,} files, {way}: {statistics.median(each):.0f} ms ({min(each):.0f} to {max(each):.0f})")


if __name__ == "__main__":
    main()
