"""Measures the speed and cost targets, and prints them as Markdown.

Exits with 1 if a row could not be measured. A missed target is a result, not an error.
"""

import argparse
import os
import sys
import time
from pathlib import Path

from benchmarks.speed import (
    chart,
    cost,
    cpu,
    engines,
    files,
    machine,
    rewinding,
    scale,
    startup,
    table,
    wall,
    workspace,
)
from benchmarks.speed.effort import USUAL_REPEATS, Effort
from benchmarks.speed.place import clean_up_when_terminated
from benchmarks.speed.tickets import Spoiled

USUAL_ROWS = [
    "resume",
    "cache",
    "cpu",
    "cpu-20",
    "cpu-others",
    "wall",
    "files",
    "workspace",
    "scale",
    "startup",
    "cost",
    "engines",
]
# The first needs the extra `tables`. The second is for tuning: it needs no peers.
ROWS = [*USUAL_ROWS, "parquet", "cpu-bare"]


def read_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; by default all but the last two")
    parser.add_argument("--repeats", type=int, help=f"at most, as slow rows make fewer; {USUAL_REPEATS}, or 1 if quick")
    parser.add_argument("--quick", action="store_true", help="small sizes, and `resume` only if it is named")
    parser.add_argument("--skip", action="append", default=[], choices=ROWS, metavar="ROW", help="leave a row out")
    parser.add_argument("--chart", type=Path, metavar="PATH", help="draw cost against items in this SVG file")
    options = parser.parse_args()
    if unknown := [row for row in options.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    if options.repeats is None:
        options.repeats = 1 if options.quick else USUAL_REPEATS
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    named = options.rows or [row for row in USUAL_ROWS if not (options.quick and row == "resume")]
    options.rows = [row for row in named if row not in options.skip]
    if options.chart and "cost" not in options.rows:
        parser.error("--chart needs the row cost")
    return options


def parquet_rows(effort):
    from benchmarks.speed import parquet

    return parquet.measure(effort)


def measurements(options, afterwords):
    """The rows that each measurement covers, and how it is made."""

    def costs(effort):
        bills = cost.measure(effort)
        afterwords.append(cost.details(bills))
        if options.chart:
            title = f"Cost of one labelling job: {cost.MODEL}, simulated cache"
            options.chart.parent.mkdir(parents=True, exist_ok=True)
            options.chart.write_text(chart.draw(title, {name: bills[name].points for name in cost.CHARTED}))
        return cost.lines(bills)

    together = [row for row in ("cpu", "cpu-20", "cpu-bare") if row in options.rows]
    return [
        (["resume"], rewinding.resume),
        (["cache"], rewinding.cache),
        (together, lambda effort: cpu.measure(effort, together, seconds=135)),
        (["cpu-others"], lambda effort: cpu.measure(effort, ["cpu-others"], seconds=30)),
        (["wall"], wall.measure),
        (["files"], files.measure),
        (["workspace"], workspace.measure),
        (["scale"], scale.measure),
        (["parquet"], parquet_rows),
        (["startup"], startup.measure),
        (["cost"], costs),
        (["engines"], engines.measure),
    ]


def main():
    clean_up_when_terminated()
    options, load = read_options(), os.getloadavg()[0]
    effort, lines, afterwords = Effort(options.repeats, options.quick), [], []
    for rows, measure in measurements(options, afterwords):
        if not set(rows) & set(options.rows):
            continue
        name, started = ", ".join(rows), time.monotonic()
        try:
            found = measure(effort)
        except Spoiled as error:
            print(f"{name}: {error}", file=sys.stderr)
            found = [table.Line(name, [], detail=str(error).partition("\n")[0])]
        so_far = "; ".join(line.cells()[1] for line in found)
        print(f"{name} took {time.monotonic() - started:.0f} s: {so_far}", file=sys.stderr)
        lines += found
    if options.quick:
        afterwords.insert(0, "These are quick sizes, where start-up and noise weigh more than the targets allow for.")
    print(table.results(lines), *afterwords, machine.describe(cpu.peers_in(options.rows), load), sep="\n\n")
    return 0 if all(line.values for line in lines) else 1


if __name__ == "__main__":
    sys.exit(main())
