"""What to do next with the student as it stands: ask about more rows, have it sampled, or let it stand down.

These are estimates, which decide what the job costs. No certificate rests on them.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import pdtr
from sklearn.linear_model import LogisticRegression

from orchestrator.core.frozen import frozen
from orchestrator.planning.student.threshold import RankedSampling
from orchestrator.workers.student.classifier import MOST_EXAMPLES, Classifier, Vectors

Indexes = NDArray[np.intp]
"""They count rows among the examples or in the pool, or labels among the classifier's columns."""

# The first round has a few random rows for each label, within these limits.
FEWEST_FIRST, MOST_FIRST, FIRST_PER_LABEL = 100, 400, 4
# A round adds between a sixth and a third to the examples. A batch API may take hours for each.
LEAST_GROWTH, MOST_GROWTH = 1 / 6, 1 / 3
SMALLEST_ROUND, MOST_ROUNDS = 40, 16
# How much being unsure counts beside being unlike the round's other rows.
DOUBT = 0.3
# A label is looked for until it has so many examples, and then while a round finds this share of it missed.
FEW_EXAMPLES, MISSED_SHARE = 5, 0.1
FEW_MISSES = 2
# For so many rounds, an unseen label is also looked for in one of every so many rows of the pool.
ROUNDS_OF_SEARCH, ONE_IN = 3, 97
# The student stands down if it would lose more of a rare label than the first, or take fewer rows than the second.
LOST_SHARE, LEAST_SHARE_TAKEN = 1 / 3, 0.1
# The numbers of disagreements for which a sample may be sized.
TOLERATED = (0, 1, 2, 3, 5, 7, 10, 14, 19, 26, 35, 47, 63, 85)


@frozen
class SampleForecast:
    """What a sample would show if it were drawn now, at the size that leaves the most rows to the student."""

    tolerated: int
    taken: int
    unsure: int
    """The rows that the sub-agent would get for falling under the threshold."""
    confidence: float
    """About where that threshold would be."""
    share_wrong: float
    """The share of the taken rows that would be wrong."""


def first_round(labels: int) -> int:
    return min(MOST_FIRST, max(FEWEST_FIRST, FIRST_PER_LABEL * labels))


def forecast(student: Classifier, random: Indexes, rows: int, allowance: int, number: int) -> SampleForecast:
    """The pool is a random part of the `rows` that are left. `random` are the examples that were drawn at random."""
    confidence = np.sort(student.on_pool.confidence[student.on_pool.confidence > 0])[::-1]
    if not len(confidence):
        return SampleForecast(0, 0, rows, np.inf, 0)
    scale, wrong = rows / len(student.pool), np.cumsum(_chance_wrong(student, random, confidence))
    sampling, options = RankedSampling(round(len(confidence) * scale), allowance, number), []
    for tolerated in TOLERATED:
        sampled = sampling.size(tolerated) / sampling.population
        # A row is taken if the sample holds no more disagreements above it than it may.
        sure = max(1, round(pdtr(tolerated, wrong * scale * sampled).sum()))
        taken, unsure = round(sure * scale * (1 - sampled)), rows - round(sure * scale)
        options.append(SampleForecast(tolerated, taken, unsure, float(confidence[sure - 1]), wrong[sure - 1] / sure))
    return max(options, key=lambda option: option.taken)


def _chance_wrong(student: Classifier, random: Indexes, confidence: Vectors) -> NDArray[np.float64]:
    """Estimates for each confidence how likely the student is to be wrong, going by the random examples alone.

    The other examples were chosen for being hard, so they would make the student look worse than it is.
    """
    held_out = student.held_out(random)
    is_wrong = (held_out.labels != student.labels[random]).any(axis=1)
    # With a made-up miss and hit, a curve can be fitted even if the examples hold only one of the two.
    seen, outcomes = np.append(held_out.confidence.clip(0), [0.3, 1]), np.append(is_wrong, [True, False])
    curve = LogisticRegression(C=100).fit(seen[:, None], outcomes)
    return np.asarray(curve.predict_proba(confidence[:, None])[:, 1])


def next_round(student: Classifier, ahead: SampleForecast, rounds: int, latest: Indexes, names: Vectors) -> Indexes:
    """Picks the rows of the pool to ask about. There are none once that no longer pays.

    `latest` are the examples that the last round added, and `names` has a vector for the name of each column.
    """
    examples = len(student.labels)
    if rounds >= MOST_ROUNDS or examples + SMALLEST_ROUND > MOST_EXAMPLES:
        return np.array([], np.intp)
    # A row that would go to the sub-agent in the end teaches for nothing, but each lesson spares some of those rows.
    size = min(max(FEWEST_FIRST, round(examples * MOST_GROWTH)), ahead.unsure // 4)
    size = min(size, MOST_EXAMPLES - examples) if size >= max(SMALLEST_ROUND, examples * LEAST_GROWTH) else 0
    if size or rounds > ROUNDS_OF_SEARCH or student.examples.all():
        chosen = _least_sure(student, size)
    else:  # A label has not been seen at all, so rows from all over the pool are tried.
        chosen = np.arange(rounds, len(student.pool), ONE_IN)
    return np.union1d(chosen, _for_rare_labels(student, rounds, latest, names))


def _least_sure(student: Classifier, size: int) -> Indexes:
    """Takes twice as many unsure rows as are wanted, and keeps the least alike, since like rows teach the same."""
    if not len(candidates := np.argsort(student.on_pool.confidence)[: 2 * size]):
        return candidates
    vectors, likeness = student.centre(student.pool[candidates]), np.full(len(candidates), -1.0)
    sureness = np.linspace(0, DOUBT, len(candidates))
    for _ in range(min(size, len(candidates))):
        chosen = np.argmin(likeness + sureness)
        likeness = np.maximum(likeness, vectors @ vectors[chosen])
        likeness[chosen] = np.inf
    return candidates[np.flatnonzero(likeness == np.inf)]


def _for_rare_labels(student: Classifier, rounds: int, latest: Indexes, names: Vectors) -> Indexes:
    """Picks the rows that are likeliest to have a label which the student hardly knows, or still misses."""
    ranks, given = [], student.columns(student.on_pool.labels)
    few = student.examples < (FEW_EXAMPLES if rounds <= ROUNDS_OF_SEARCH else 0)
    if not student.examples[few].all():
        # A label's name may say nothing, so the rows that are least like any example are tried too.
        ranks.append(-student.likeness(student.vectors[:FEWEST_FIRST]).max(axis=1))
    ranks += list(student.likeness(names[few]).T)
    for column in np.flatnonzero((few & (student.examples > 0)) | _is_still_missed(student, latest)):
        ranks.append(np.where((given == column).any(axis=1), -1, student.pool_scores[:, column]))
    each = max(1, SMALLEST_ROUND // max(1, len(ranks)))
    return np.unique([row for rank in ranks for row in np.argsort(-rank)[:each]]).astype(np.intp)


def _is_still_missed(student: Classifier, latest: Indexes) -> NDArray[np.bool_]:
    if not (student.is_rare.any() and len(latest) >= FEW_EXAMPLES):
        return np.zeros_like(student.is_rare)
    labels = student.labels[latest]
    columns = student.columns(labels)[student.held_out(latest).labels != labels]
    missed = np.bincount(columns, minlength=len(student.totals))
    return np.logical_and(student.is_rare, missed > MISSED_SHARE * student.totals)


def is_no_help(student: Classifier, ahead: SampleForecast, rows: int) -> bool:
    """The allowance would let it take some rows by guessing, so it must also err at most half as often as a guess."""
    _, counts = np.unique(student.labels, axis=0, return_counts=True)
    others = len(student.labels) - counts.max()
    is_guessing = others >= FEW_EXAMPLES and ahead.share_wrong > others / len(student.labels) / 2
    return bool(is_guessing or ahead.taken < LEAST_SHARE_TAKEN * rows)


def lost_labels(student: Classifier, ahead: SampleForecast, rows: int) -> Indexes:
    """Lists the rare labels that the output would lose much of, going by how their examples fare when left out."""
    watched, columns = student.is_rare & (student.examples >= FEW_EXAMPLES), student.columns(student.labels)
    if not len(examples := np.flatnonzero(watched[columns].any(axis=1))):
        return examples
    held_out = student.held_out(examples)
    is_lost = (held_out.labels != student.labels[examples]) & (held_out.confidence > ahead.confidence)[:, None]
    lost = np.bincount(columns[examples][is_lost], minlength=len(watched))
    share_taken = ahead.taken / (rows + len(student.labels))
    return np.flatnonzero(watched & (lost * share_taken > LOST_SHARE * student.examples))


def falls_short(taken: int, expected: int, size: int) -> bool:
    """Says whether a sample of this size has earned so much less than was forecast that another is worth paying for."""
    return expected - taken > min(expected / 2, max(2 * size, expected / 8))


def loses_label(taught: int, taken: int, missed: int, scale: float) -> bool:
    """Says whether a sample suggests that most of a label would be lost. Each of its rows stands for `scale` rows."""
    return (taught < FEW_EXAMPLES or missed >= FEW_MISSES) and missed * scale > taught + taken
