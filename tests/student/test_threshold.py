"""The student's certificate keeps its promise wherever the wrong rows lie in the ranking."""

import random

import pytest

from orchestrator.planning.acceptance import risk_of
from orchestrator.planning.student.threshold import RankedSampling

ROWS, ALLOWANCE, TRIES = 400, 20, 600


@pytest.mark.parametrize("tolerated", [0, 5])
@pytest.mark.parametrize(
    "wrong",
    [range(30), range(0, ROWS, 15), range(0, ROWS, 5), range(300, ROWS), range(0, 210, 10)],
    ids=["surest", "just too many", "one in five", "least sure", "one too many"],
)
def test_the_bound_is_passed_no_more_often_than_its_risk(wrong, tolerated):
    sampling, draw, wrong = RankedSampling(ROWS, ALLOWANCE, 1), random.Random(0), set(wrong)
    size, thresholds, broken = sampling.size(tolerated), {}, 0
    for _ in range(TRIES):
        seen = sorted(wrong.intersection(draw.sample(range(ROWS), size)))
        decisive = tuple(seen[: tolerated + 1])
        if decisive not in thresholds:
            thresholds[decisive] = sampling.threshold(size, (ROWS - row for row in seen))
        threshold = thresholds[decisive]
        assert threshold.most_wrong <= ALLOWANCE
        broken += sum(ROWS - row > threshold.confidence for row in wrong.difference(seen)) > threshold.most_wrong
    assert broken / TRIES <= risk_of(1) * 1.4


def test_the_threshold_is_at_the_first_disagreement_that_is_one_too_many():
    sampling = RankedSampling(ROWS, ALLOWANCE, 1)
    assert sampling.threshold(sampling.size(2), [0.2, 0.9, 0.1, 0.5]).confidence == 0.2
    assert sampling.threshold(sampling.size(2), [0.2, 0.9]).confidence == 0
    assert sampling.threshold(sampling.size(0) - 1, []).confidence > 1
