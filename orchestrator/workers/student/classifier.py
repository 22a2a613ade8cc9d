"""Kernel ridge regression from rows' vectors to their labels. It is fitted anew each time, so nothing is stored."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from sklearn.model_selection import KFold
from sklearn.preprocessing import normalize

from orchestrator.core.frozen import frozen
from orchestrator.process.memory import release_freed

Vectors = NDArray[np.floating]
LabelIndices = NDArray[np.intp]
"""For each row and each field of the result, the index of a value."""

RIDGE, FOLDS = 0.2, 3
# The kernel has a number for each pair of rows, so these two keep the memory flat.
MOST_EXAMPLES, AT_ONCE = 4_000, 250
# A label is rare below a quarter of an even share. The rarer it is, the more its score counts against another label's.
RARE, MOST_WEIGHT = 4, 8


@frozen
class Predictions:
    labels: LabelIndices
    confidence: Vectors
    """By how much the label beats every other, in the closest field. At 0 or less, the row is never taken."""


class Classifier:
    def __init__(self, sizes: Sequence[int], vectors: Vectors, labels: LabelIndices, pool: Vectors) -> None:
        """`sizes` has the number of values of each field. `pool` is a random part of the rows that are left."""
        self.vectors, self.labels, self.pool = vectors, labels, pool
        self._fields = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self._starts: LabelIndices = np.array([field.start for field in self._fields])
        self._targets = np.zeros((len(labels), sum(sizes)), np.float32)
        np.put_along_axis(self._targets, self.columns(labels), 1, axis=1)
        # Some encoders crowd their vectors into a narrow cone. Seen from their middle, all spread alike.
        self._middle = (pool.mean(axis=0, dtype=np.float32) + vectors.mean(axis=0, dtype=np.float32)) / 2
        self._centred = self.centre(vectors)
        self._coefficients = _fit(self._centred, self._targets)
        self.pool_scores = self._scores(pool)
        self.examples = self.count(labels)
        self.totals = self.examples + self.count(self._best(self.pool_scores))
        """For each column, about how many of the examples and the pool have that value."""
        even_shares = np.repeat([(len(labels) + len(pool)) / size for size in sizes], sizes)
        self._weights = (even_shares / RARE / np.maximum(self.totals, 1)).clip(1, MOST_WEIGHT).astype(np.float32)
        self.is_rare: NDArray[np.bool_] = self._weights > 1
        self.on_pool = self._decide(self.pool_scores)

    def centre(self, vectors: Vectors) -> Vectors:
        return np.asarray(normalize(vectors - self._middle, copy=False))

    def columns(self, labels: LabelIndices) -> LabelIndices:
        """Each value of each field has a column of its own among the scores."""
        return np.asarray(labels + self._starts)

    def count(self, labels: LabelIndices) -> LabelIndices:
        return np.bincount(self.columns(labels).ravel(), minlength=self._fields[-1].stop)

    def predict(self, vectors: Vectors) -> Predictions:
        release_freed()
        return self._decide(self._scores(vectors))

    def held_out(self, examples: LabelIndices) -> Predictions:
        """What is predicted for these examples when they are left out of the fit, a third at a time."""
        scores = np.zeros((len(examples), self._targets.shape[1]), np.float32)
        for _, fold in KFold(FOLDS, shuffle=True, random_state=0).split(examples):
            rest = np.setdiff1d(np.arange(len(self.labels)), examples[fold])
            known = self._centred[rest]
            scores[fold] = _kernel(self._centred[examples[fold]], known) @ _fit(known, self._targets[rest])
        return self._decide(scores)

    def likeness(self, vectors: Vectors) -> Vectors:
        """Returns the similarity of each row of the pool to each of these vectors."""
        others = vectors.T.astype(np.float32)
        return _in_parts(self.pool, lambda part: part @ others)

    def _scores(self, vectors: Vectors) -> Vectors:
        return _in_parts(vectors, lambda part: _kernel(self.centre(part), self._centred) @ self._coefficients)

    def _best(self, scores: Vectors) -> LabelIndices:
        return np.column_stack([scores[:, field].argmax(axis=1) for field in self._fields])

    def _decide(self, scores: Vectors) -> Predictions:
        labels, rivals = self._best(scores), scores.clip(0) * self._weights
        np.put_along_axis(rivals, self.columns(labels), 0, axis=1)
        margins = [scores[:, field].max(axis=1) - rivals[:, field].max(axis=1) for field in self._fields]
        return Predictions(labels, np.min(margins, axis=0))


def _in_parts(rows: Vectors, compute: Callable[[Vectors], Vectors]) -> Vectors:
    return np.vstack([compute(rows[n : n + AT_ONCE]) for n in range(0, len(rows), AT_ONCE)])


def _kernel(rows: Vectors, examples: Vectors) -> Vectors:
    """The Gaussian kernel, for vectors of length 1."""
    kernel = rows @ examples.T
    kernel -= 1
    np.exp(kernel, out=kernel)
    return kernel


def _fit(examples: Vectors, targets: Vectors) -> Vectors:
    """Factors the kernel in place to save memory. scikit-learn's KernelRidge would copy it."""
    release_freed()
    kernel = _kernel(examples, examples)
    kernel[np.diag_indices_from(kernel)] += RIDGE
    factor = cho_factor(kernel.T, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, targets, check_finite=False))
