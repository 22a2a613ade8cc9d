"""How often the promise fails, over many seeds.

python -m benchmarks.labels.seeds DATA [--seeds N] [--vectors FOLDER]

It calls the functions that a run calls to choose lessons, size the sample and set the threshold, without the ledger
and the requests, which would take ten times as long.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.labels.command import CASES
from benchmarks.labels.data import cached_vectors, load, vectors
from benchmarks.speed.table import markdown
from orchestrator.planning.acceptance import allowed_wrong
from orchestrator.planning.student import strategy
from orchestrator.planning.student.certificates import MOST_SAMPLES
from orchestrator.planning.student.threshold import RankedSampling
from orchestrator.workers.student.classifier import Classifier


class Simulation:
    def __init__(self, rows, teacher, names, agreement, seed):
        self._rows, self._teacher, self._names = rows, teacher, names
        self._allowance, self._random = allowed_wrong(agreement, len(rows)), np.random.default_rng(seed)
        self._is_asked = np.zeros(len(rows), bool)

    def run(self):
        """Gives the rows that the student takes, and its labels for them."""
        drawn = self._random.choice(len(self._rows), strategy.first_round(len(self._names)), replace=False)
        for number in range(1, MOST_SAMPLES + 1):
            student, left, ahead = self._teach(drawn, number)
            if len(strategy.lost_labels(student, ahead, len(left))) or strategy.is_no_help(student, ahead, len(left)):
                break
            confidence, labels = student.on_pool.confidence, student.on_pool.labels[:, 0]
            candidates = np.flatnonzero(confidence > 0)
            sampling = RankedSampling(len(candidates), self._allowance, number)
            sample = self._random.choice(candidates, sampling.size(ahead.tolerated), replace=False)
            differing = sample[labels[sample] != self._teacher[left[sample]]]
            is_taken = confidence > sampling.threshold(len(sample), confidence[differing]).confidence
            missed = self._teacher[left[differing[is_taken[differing]]]]
            is_taken[sample], drawn = False, left[sample]
            counts = (student.examples, *(student.count(each[:, None]) for each in (labels[is_taken], missed)))
            if any(strategy.loses_label(*each, len(candidates) / len(sample)) for each in zip(*counts, strict=True)):
                continue
            if number == MOST_SAMPLES or not strategy.falls_short(is_taken.sum(), ahead.taken, len(sample)):
                return left[is_taken], labels[is_taken]
        return left[:0], left[:0]

    def _teach(self, drawn, number):
        latest, rounds = drawn, int(number == 1)
        while len(latest):
            self._is_asked[latest] = True
            known, left = np.flatnonzero(self._is_asked), np.flatnonzero(~self._is_asked)
            student = Classifier([len(self._names)], self._rows[known], self._teacher[known, None], self._rows[left])
            ahead = strategy.forecast(student, np.searchsorted(known, drawn), len(left), self._allowance, number)
            latest = left[strategy.next_round(student, ahead, rounds, np.searchsorted(known, latest), self._names)]
            rounds += 1
        return student, left, ahead


def line(dataset, rows, agreement, seeds):
    labels, teacher = np.unique(dataset.teacher, return_inverse=True)
    names, asked, wrong, lost = vectors([label.replace("_", " ") for label in labels]), [], [], []
    for seed in range(seeds):
        taken, given = Simulation(rows, teacher, names, agreement, seed).run()
        missed = teacher[taken][given != teacher[taken]]
        asked.append(1 - len(taken) / len(rows))
        wrong.append(len(missed))
        lost.append(max(np.bincount(missed, minlength=len(labels)) / np.bincount(teacher)))
    failures = sum(count > allowed_wrong(agreement, len(rows)) for count in wrong)
    return [
        dataset.name,
        f"{agreement:g}",
        f"{np.mean(asked):.1%} ({min(asked):.1%} to {max(asked):.1%})",
        f"{np.quantile(asked, 0.9):.1%}",
        f"{1 - np.mean(wrong) / len(rows):.1%}",
        f"{failures} of {seeds}",
        f"{np.mean(lost):.0%}, at most {max(lost):.0%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with train.csv, test.csv and recorded.csv")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--vectors", type=Path, help="a folder in which to keep the rows' vectors")
    options = parser.parse_args()
    datasets = load(options.data)
    rows = {name: cached_vectors(dataset, options.vectors) for name, dataset in datasets.items()}
    head = [
        "Teacher",
        "Promise",
        "Rows asked",
        "In 9 of 10 at most",
        "Agreement",
        "Promise failed",
        "Worst label loses",
    ]
    print(markdown(head, []))
    for name, agreement in CASES:
        print(f"| {' | '.join(line(datasets[name], rows[name], agreement, options.seeds))} |", flush=True)


if __name__ == "__main__":
    main()
