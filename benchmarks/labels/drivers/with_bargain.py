"""BARGAIN brings no model of its own, so its proxy is a logistic regression on the vectors."""

from functools import cache

import numpy as np
from BARGAIN import BARGAIN_A, Oracle, Proxy
from given import VECTORS, run_trials
from sklearn.linear_model import LogisticRegression

RISK = 0.05


class Guesses(Proxy):
    def __init__(self, labels, scores):
        super().__init__(verbose=False, max_workers=1)
        self.labels, self.scores = labels, scores

    def proxy_func(self, row):
        return self.labels[row], self.scores[row]


class Answers(Oracle):
    def __init__(self, teacher):
        super().__init__(verbose=False, max_workers=1)
        self.teacher = teacher

    def oracle_func(self, row, guess):
        [label] = self.teacher.ask([row])
        return label == guess, label


@cache
def train(rows, labels, c):
    """Cached, because trials that differ only in their target or thresholds have the same proxy."""
    return LogisticRegression(C=c, max_iter=1000).fit(VECTORS[list(rows)], labels)


def guess(teacher, c):
    """A label for every row, and its lead in probability over the next best."""
    model = train(tuple(teacher.answers), tuple(teacher.answers.values()), c)
    probabilities = model.predict_proba(VECTORS)
    second, best = np.sort(probabilities)[:, -2:].T
    return model.classes_[probabilities.argmax(axis=1)], best - second


def label_rows(teacher, order, target, seed, *, training_rows, thresholds, c, rounds):
    first, *later = np.array_split(order[:training_rows], rounds)
    teacher.ask(first)
    for part in later:
        _, scores = guess(teacher, c)
        teacher.ask([row for row in np.argsort(scores) if row not in teacher.answers][: len(part)])
    rest = [int(row) for row in order if row not in teacher.answers]
    # The training rows are right already, so the rest may hold all the mistakes that the target allows.
    target_of_rest = 1 - (1 - target) * len(order) / len(rest)
    proxy, oracle = Guesses(*guess(teacher, c)), Answers(teacher)
    cascade = BARGAIN_A(proxy, oracle, target=target_of_rest, delta=RISK, M=thresholds, verbose=False, seed=seed)
    return dict(zip(rest, cascade.process(rest), strict=True))


run_trials(label_rows)
