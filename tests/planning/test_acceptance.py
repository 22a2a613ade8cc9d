"""The statistics behind a certificate."""

import math
import random
from fractions import Fraction

import pytest

from orchestrator.planning.acceptance import SamplingPlan, allowed_wrong, chance_of_at_most
from tests.support.agreement import ROWS, simulate


def exact_chance(seen, asked, wrong, population):
    ways = sum(math.comb(wrong, k) * math.comb(population - wrong, asked - k) for k in range(min(seen, asked) + 1))
    return Fraction(ways, math.comb(population, asked))


def test_the_tail_is_the_exact_hypergeometric_one():
    rng = random.Random(1)
    for _ in range(200):
        population = rng.choice([1, 7, 100, 4000, 1_000_000])
        asked, wrong = rng.randint(0, min(population, 600)), rng.randint(0, min(population, 300))
        case = (rng.randint(0, 8), asked, wrong, population)
        assert chance_of_at_most(*case) == pytest.approx(float(exact_chance(*case)), rel=1e-6)


def test_the_allowance_is_read_as_written():
    assert [allowed_wrong(0.9, 10), allowed_wrong(0.99, 4000), allowed_wrong(0.99, 99), allowed_wrong(1, 50)] == [
        1,
        40,
        0,
        0,
    ]


@pytest.mark.parametrize(("population", "allowance"), [(30, 0), (100, 1), (500, 5), (4000, 40), (900, 40), (60, 600)])
def test_all_the_risks_of_a_run_add_up_to_at_most_five_percent(population, allowance):
    """Whatever the bound that a stage shows, the chance of seeing so little with more wrong rows is within its risk."""
    risk = 0
    for number in range(1, 9):
        plan = SamplingPlan(population, allowance, number)
        for stage in plan.stages:
            bound = plan.most_wrong(stage.size, stage.tolerated)
            assert bound <= allowance
            if bound < population - stage.size:
                risk += exact_chance(stage.tolerated, stage.size, stage.tolerated + bound + 1, population)
    assert risk <= Fraction(5, 100)


def test_a_sample_is_judged_only_at_the_sizes_fixed_beforehand():
    plan = SamplingPlan(ROWS, 40, 1)
    first, second = (stage.size for stage in plan.stages[:2])
    assert plan.most_wrong(first, 0) == 40 and first < 0.15 * ROWS
    assert [plan.most_wrong(first - 1, 0), plan.most_wrong(first, 1), plan.most_wrong(second - 1, 1)] == [None] * 3


@pytest.mark.parametrize("pattern", ["spread", "bunched", "in one label"])
def test_in_200_simulations_the_promise_fails_in_at_most_five_percent(pattern):
    landed = simulate(pattern)
    assert sum(count > 40 for count in landed) <= 10
    assert any(landed), "no script was ever certified, so the simulation shows nothing"
