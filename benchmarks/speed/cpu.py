"""CPU per row against an instant server. The difference between two job sizes leaves out everyone's imports."""

from benchmarks.speed import offline
from benchmarks.speed.contestants import Ours, Rival, label
from benchmarks.speed.peers import CURATOR, DOCETL, LANGGRAPH
from benchmarks.speed.server import serving
from benchmarks.speed.table import Line, against, ratios
from benchmarks.speed.tickets import Spoiled

SINGLE, PACKED, BARE = Ours(1), Ours(20), Rival()
# The rows that the larger job has more, in a full run and a quick one: enough to dwarf the noise of the imports.
MORE_ROWS = {
    SINGLE: (3000, 600),
    PACKED: (16_000, 4000),
    BARE: (3000, 600),
    Rival(CURATOR): (4000, 1000),
    Rival(DOCETL): (700, 500),
    Rival(LANGGRAPH): (1500, 800),
}
# The smaller job fills every slot, so that opening the connections cancels out too.
FEWEST_REQUESTS = 100
# Ours, the rival, and the most that their ratio may be.
CONTESTS = {
    "cpu": [(SINGLE, BARE, None), (SINGLE, Rival(CURATOR), 1)],
    "cpu-20": [(PACKED, Rival(CURATOR), 0.125)],
    "cpu-bare": [(SINGLE, BARE, None), (PACKED, BARE, None)],
    "cpu-others": [(SINGLE, Rival(DOCETL), None), (SINGLE, Rival(LANGGRAPH), None)],
}


def peers_in(rows):
    return list(dict.fromkeys(rival.peer for row in rows for _, rival, _ in CONTESTS.get(row, ()) if rival.peer))


def measure(effort, rows, seconds):
    """Rows that are measured together share their contestants' runs."""
    contests = list(dict.fromkeys(contest for row in rows for contest in CONTESTS[row]))
    if not peers_in(rows):
        return compare(effort, contests, seconds)
    offline.require_namespaces()
    for peer in peers_in(rows):
        peer.install()
    return offline.call(compare, effort, contests, seconds)


def compare(effort, contests, seconds):
    field = list(dict.fromkeys(contestant for contest in contests for contestant in contest[:2]))
    with serving() as server:
        # Not counted: a first start compiles our modules. Installing has compiled everyone else's.
        label(SINGLE, server, 1)
        rounds = effort.repeat(lambda: {each: per_row(effort, each, server) for each in field}, seconds)
    lines = []
    for own, rival, target in contests:
        tops, bottoms = ([found[each] for found in rounds] for each in (own, rival))
        work = f"CPU per row at {own.size} a request, against {rival.name} at 1"
        lines.append(Line(work, ratios(tops, bottoms), "x", target and "at most", target, against(tops, bottoms, "ms")))
    return lines


def per_row(effort, contestant, server):
    """In milliseconds."""
    fewest, more = FEWEST_REQUESTS * contestant.size, effort.size(*MORE_ROWS[contestant])
    small, large = (label(contestant, server, count)[0].cpu for count in (fewest, fewest + more))
    if large <= small:
        raise Spoiled(f"{contestant.name} used no more CPU for the larger job: the machine is too noisy")
    return 1000 * (large - small) / more
