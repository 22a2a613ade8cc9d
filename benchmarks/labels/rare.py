"""How much of a rare label a student keeps, when the promise would allow it to lose every row of it.

python -m benchmarks.labels.rare DATA [--vectors FOLDER]

Each of BANKING77's intents in turn is the rare answer to a yes-or-no question, at `agreement: 0.95`.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.labels.data import cached_vectors, load, vectors
from benchmarks.labels.seeds import Simulation
from benchmarks.speed.table import markdown

AGREEMENT = 0.95


def line(dataset, rows, is_named):
    kept, asked = [], []
    for seed, intent in enumerate(sorted(set(dataset.teacher))):
        teacher = np.equal(dataset.teacher, intent).astype(np.intp)
        names = vectors(["other", intent.replace("_", " ")] if is_named else ["a", "b"])
        taken, given = Simulation(rows, teacher, names, AGREEMENT, seed).run()
        kept.append(1 - np.sum(teacher[taken] > given) / teacher.sum())
        asked.append(1 - len(taken) / len(rows))
    return [
        "its name" if is_named else "a letter",
        f"{np.median(kept):.0%}",
        f"{min(kept):.0%}",
        f"{sum(share < 0.5 for share in kept)} of {len(kept)}",
        f"{np.median(asked):.1%}",
        f"{asked.count(1)}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with train.csv, test.csv and recorded.csv")
    parser.add_argument("--vectors", type=Path, help="a folder in which to keep the rows' vectors")
    options = parser.parse_args()
    dataset = load(options.data)["gold"]
    rows = cached_vectors(dataset, options.vectors)
    head = ["The label is", "Kept, median", "Kept, least", "Lost over half", "Rows asked, median", "Stood down"]
    print(markdown(head, [line(dataset, rows, is_named) for is_named in (True, False)]))


if __name__ == "__main__":
    main()
