"""Counts the rows that BARGAIN and TRACER send to the teacher, and prints the result as Markdown.

Every row whose label is looked at counts once, whether for training, for calibration or because it was deferred.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev

from benchmarks.labels import data, trials
from benchmarks.labels.trials import BargainSetup, Outcome, Setup, TracerSetup, Trial
from benchmarks.speed import offline
from benchmarks.speed.peers import Peer
from benchmarks.speed.place import clean_up_when_terminated
from benchmarks.speed.table import markdown
from benchmarks.speed.tickets import Spoiled

BARGAIN = Peer("bargain", "BARGAIN", ("bargain", "scikit-learn", "numpy"))
TRACER = Peer("tracer", "TRACER", ("tracer-llm", "scikit-learn", "numpy"))
HEAD = ["Data", "Target", "Peer", "Set-up", "Rows asked", "Range", "Agreement", "Seeds under target"]
# A search has seeds of its own, so that a set-up is not measured on the luck that it was picked for.
FIRST_SEARCH_SEED = 1000
# All of a peer's trials in one process would outlast the time that a command is given.
SEEDS_PER_PROCESS = 10


@dataclass(frozen=True)
class Entry:
    """The set-ups that were tried on a dataset at some targets. The first asked about the fewest rows."""

    dataset: str
    targets: tuple[float, ...]
    setups: list[Setup]


@dataclass(frozen=True)
class Contestant:
    peer: Peer
    entries: list[Entry]


BOTH = (0.98, 0.95)
CONTESTANTS = {
    "bargain": Contestant(
        BARGAIN,
        [
            Entry("gold", BOTH, [BargainSetup(rows) for rows in (3000, 1000, 2000, 4000)]),
            Entry("recorded", BOTH, [BargainSetup(rows) for rows in (800, 400, 1200)]),
        ],
    ),
    # BARGAIN has no such training. This shows what it does when it is lent a proxy that is trained as a student is.
    "bargain-active": Contestant(
        BARGAIN,
        [
            Entry("gold", (0.98,), [BargainSetup(rows, rounds=5) for rows in (1500, 2500, 3500)]),
            Entry("gold", (0.95,), [BargainSetup(rows, rounds=5) for rows in (2500, 1500, 3500)]),
            Entry("recorded", BOTH, [BargainSetup(rows, rounds=5) for rows in (1400, 800)]),
        ],
    ),
    "tracer": Contestant(
        TRACER,
        [
            Entry("gold", BOTH, [*map(TracerSetup, (3000, 1000, 2000)), TracerSetup(2000, trees=True)]),
            Entry("recorded", BOTH, [TracerSetup(rows) for rows in (1800, 700, 1200)]),
        ],
    ),
    "tracer-refit": Contestant(
        TRACER,
        [
            Entry("gold", BOTH, [TracerSetup(1000, rounds=3)]),
            Entry("recorded", (0.95,), [TracerSetup(700, rounds=3)]),
        ],
    ),
}


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.labels.peers", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder with train.csv, test.csv and recorded.csv")
    parser.add_argument("--seeds", type=int, default=10, metavar="N", help="runs of each case; 10 by default")
    parser.add_argument("--vectors", type=Path, metavar="FOLDER", help="a cache of vectors, as NAME.npy")
    parser.add_argument("--only", action="append", choices=CONTESTANTS, help="a contestant to run; by default all")
    parser.add_argument("--search", action="store_true", help="run every set-up, on other seeds, and not just the best")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    return options


def cells(name: str, dataset: str, outcomes: list[Outcome]) -> list[str]:
    trial, asked = outcomes[0].trial, [outcome.asked for outcome in outcomes]
    error = f" ± {100 * stdev(asked) / len(asked) ** 0.5:.1f}" if len(asked) > 1 else ""
    return [
        dataset,
        f"{trial.target:g}",
        name,
        str(trial.setup),
        f"{mean(asked):.1%}{error}",
        f"{min(asked):.0%} to {max(asked):.0%}",
        f"{mean(outcome.agreement for outcome in outcomes):.4f}",
        f"{sum(outcome.agreement < trial.target for outcome in outcomes)} of {len(outcomes)}",
    ]


def measure(peer: Peer, entry: Entry, dataset: data.Dataset, vectors, options) -> list[list[Outcome]]:
    """The outcomes of each target and set-up."""
    setups, first = (entry.setups, FIRST_SEARCH_SEED) if options.search else (entry.setups[:1], 0)
    seeds, outcomes = range(first, first + options.seeds), defaultdict(list)
    for start in range(0, len(seeds), SEEDS_PER_PROCESS):
        some = seeds[start : start + SEEDS_PER_PROCESS]
        asked = [Trial(target, setup, seed) for target in entry.targets for setup in setups for seed in some]
        for outcome in offline.call(trials.run, peer, dataset, vectors, asked):
            outcomes[outcome.trial.target, outcome.trial.setup].append(outcome)
    return list(outcomes.values())


def compare(options: argparse.Namespace) -> None:
    offline.require_namespaces()
    datasets = data.load(options.data)
    vectors = {name: data.cached_vectors(dataset, options.vectors) for name, dataset in datasets.items()}
    contestants = {name: CONTESTANTS[name] for name in options.only or CONTESTANTS}
    rows = []
    for name, contestant in contestants.items():
        contestant.peer.install()
        for entry in contestant.entries:
            print(f"Running {name} on {entry.dataset}", file=sys.stderr)
            found = measure(contestant.peer, entry, datasets[entry.dataset], vectors[entry.dataset], options)
            rows += [cells(name, entry.dataset, outcomes) for outcomes in found]
    print(markdown(HEAD, sorted(rows, key=lambda row: row[:2])))
    print("\nRows asked and agreement are means over the seeds, as shares of all rows. After ± is the standard error.")
    for peer in dict.fromkeys(contestant.peer for contestant in contestants.values()):
        versions = peer.versions()
        print(f"{peer.name}: {', '.join(f'{package} {versions[package]}' for package in peer.packages)}.")


def main() -> None:
    clean_up_when_terminated()
    try:
        compare(read_options())
    except (Spoiled, FileNotFoundError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
