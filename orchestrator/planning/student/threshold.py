"""From one random sample of the student's predictions, the confidence above which it may take them.

The predictions are fixed and ranked before the draw. The student takes those that rank above the first disagreement
that the sample may not hold. If more than the allowance of them are wrong, the sample has hit at most `tolerated`
of the first `allowance + tolerated + 1` wrong rows in the ranking. Its size makes that no likelier than its risk.
"""

import math
from collections.abc import Iterable

from orchestrator.core.frozen import frozen
from orchestrator.planning.acceptance import most_wrong_outside, risk_of, rules_out, size_to_tolerate


@frozen
class Threshold:
    confidence: float
    """Only the rows above it are taken."""
    most_wrong: int


@frozen
class RankedSampling:
    population: int
    allowance: int
    number: int
    """Which of the step's samples this is, from 1."""

    def size(self, tolerated: int) -> int:
        return size_to_tolerate(tolerated, self.population, self.allowance, risk_of(self.number))

    def threshold(self, size: int, disagreements: Iterable[float]) -> Threshold:
        """`disagreements` has the student's confidence in each row of the sample that it got wrong."""
        risk, ranked = risk_of(self.number), sorted(disagreements, reverse=True)
        # A refresh may have taken rows or allowance from it since the draw.
        if not rules_out(self.allowance + 1, self.population, size, 0, risk):
            return Threshold(math.inf, 0)
        for seen, confidence in enumerate(ranked):
            if not rules_out(self.allowance + 1, self.population, size, seen + 1, risk):
                return Threshold(confidence, most_wrong_outside(self.population, size, seen, risk))
        return Threshold(0, most_wrong_outside(self.population, size, len(ranked), risk))
