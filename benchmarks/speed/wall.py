"""Wall time against a slow server, start-up included, over the time that the latency alone imposes."""

import math

from benchmarks.speed.contestants import Ours, label
from benchmarks.speed.server import serving
from benchmarks.speed.table import Line, against, ratios
from benchmarks.speed.tickets import IN_FLIGHT, Spoiled

LATENCY = 0.2


def measure(effort):
    count = effort.size(20_000, 1280)
    with serving(LATENCY) as server:
        runs = effort.repeat(lambda: label(Ours(), server, count), seconds=70)
    if (most := max(tally.most_in_flight for _, tally in runs)) > IN_FLIGHT:
        raise Spoiled(f"{most} requests were in flight, not {IN_FLIGHT}")
    taken, ideal = [used.seconds for used, _ in runs], [math.ceil(count / IN_FLIGHT) * LATENCY] * len(runs)
    work = f"Wall time of {count:,} rows at 1 a request, {LATENCY * 1000:g} ms latency, against the ideal"
    return [Line(work, ratios(taken, ideal), "x", None, None, f"{against(taken, ideal, 's')}; {most} in flight")]
