"""Acceptance sampling: how many of a script's results to compare with the sub-agent's, and what that proves.

The population is the rows that the script has answered, and the allowance is how many of them may be wrong. A script
passes if a script with one wrong row too many would hardly have shown so few disagreements. "Hardly" is the risk.
Rows are drawn without replacement, so the disagreements among them are hypergeometric and every bound is exact.

The chance of a false certificate in a whole step is at most 1 - CONFIDENCE. The first sample may use half of that
risk, the second a quarter, and so on. A sample is judged at a few sizes that are fixed before it is drawn, and shares
its own risk among those in the same way. Giving up early certifies nothing, so it takes no risk.
"""

import math
from bisect import bisect_left
from fractions import Fraction
from functools import cached_property

from orchestrator.core.frozen import frozen
from orchestrator.core.intervals import CONFIDENCE, log_comb

# The disagreements that a sample may hold at each of its sizes.
TOLERATED = (0, 1, 3, 7, 15, 31, 63)
# However loose the promise, no script is taken unseen.
FEWEST = 20
# A sample that fails must still show which of the script's results are at fault.
FEWEST_TO_GIVE_UP = 100
GIVE_UP_BELOW = 0.05


def allowed_wrong(agreement: float, rows: int) -> int:
    """The promise is read as it was written: 1 - 0.9 as a float is less than a tenth."""
    return math.floor((1 - Fraction(str(agreement))) * rows)


def share_of(allowance: int, covered: int, undecided: int) -> int:
    """A script that leaves rows to the sub-agent also leaves part of the allowance to a script that is learnt later."""
    return max(allowance // 2, allowance * covered // max(1, undecided))


def chance_of_at_most(seen: int, asked: int, wrong: int, population: int) -> float:
    """Gives the chance that a sample of `asked` rows holds at most `seen` of the population's `wrong` ones."""
    possible = range(max(0, asked - (population - wrong)), min(seen, wrong, asked) + 1)
    ways = (log_comb(wrong, k) + log_comb(population - wrong, asked - k) for k in possible)
    return math.fsum(math.exp(way - log_comb(population, asked)) for way in ways)


def rules_out(wrong_outside: int, population: int, asked: int, seen: int, risk: float) -> bool:
    """Says whether so few disagreements would hardly be seen if `wrong_outside` rows outside the sample were wrong."""
    if wrong_outside > population - asked:
        return True
    return chance_of_at_most(seen, asked, seen + wrong_outside, population) <= risk


def size_to_tolerate(seen: int, population: int, allowance: int, risk: float) -> int:
    """Gives the smallest sample that passes with `seen` disagreements."""
    sizes = range(population + 1)
    size = bisect_left(sizes, True, seen, key=lambda size: rules_out(allowance + 1, population, size, seen, risk))
    return min(population, max(FEWEST, size))


def most_wrong_outside(population: int, asked: int, seen: int, risk: float) -> int:
    outside = range(population - asked + 1)
    return bisect_left(outside, True, key=lambda wrong: rules_out(wrong + 1, population, asked, seen, risk))


def risk_of(sample: int) -> float:
    """Each sample takes half of the risk that is left, so the sum never reaches the whole."""
    return (1 - CONFIDENCE) / 2.0**sample


@frozen
class Stage:
    """A size at which the sample is judged. It passes there with at most `tolerated` disagreements."""

    size: int
    tolerated: int
    risk: float


@frozen
class SamplingPlan:
    population: int
    allowance: int
    """How many of the rows outside the sample may be wrong."""
    number: int
    """Which of the step's samples this is, from 1."""

    @cached_property
    def stages(self) -> list[Stage]:
        """A later stage that would take every row is left out: it would certify a script with nothing left to do."""
        stages: list[Stage] = []
        for step, tolerated in enumerate(TOLERATED, 1):
            risk = risk_of(self.number) / 2**step
            size = size_to_tolerate(tolerated, self.population, self.allowance, risk)
            if stages and size == self.population:
                break
            stages.append(Stage(size, tolerated, risk))
        return stages

    def next_size(self, asked: int, disagreed: int) -> int:
        """Gives the size at which the sample is next looked at. If it is that large already, it is over."""
        stage = self._stage_for(disagreed)
        if stage and asked == stage.size:
            return asked
        if stage is None or self._is_hopeless(asked, disagreed):
            return max(asked, min(self.population, FEWEST_TO_GIVE_UP))
        return min(stage.size, max(FEWEST_TO_GIVE_UP, 2 * asked))

    def most_wrong(self, asked: int, disagreed: int) -> int | None:
        """Gives the bound on the wrong rows outside a sample that is over, or None if the sample has failed."""
        stage = self._stage_for(disagreed)
        if stage is None or asked != stage.size:
            return None
        return most_wrong_outside(self.population, asked, disagreed, stage.risk)

    def _stage_for(self, disagreed: int) -> Stage | None:
        return next((stage for stage in self.stages if stage.tolerated >= disagreed), None)

    def _is_hopeless(self, asked: int, disagreed: int) -> bool:
        """Says whether a script that is well within the allowance would hardly have done so badly."""
        well_within = min(self.population, self.allowance // 2 + 1)
        return 1 - chance_of_at_most(disagreed - 1, asked, well_within, self.population) < GIVE_UP_BELOW
