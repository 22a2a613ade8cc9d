"""The statistics behind a certificate."""

import math
import random
from collections import Counter
from fractions import Fraction

import pytest

from orchestrator.ledger.samples import Sample
from orchestrator.planning.acceptance import SamplingPlan, allowed_wrong, chance_of_at_most, share_of
from orchestrator.planning.certification import MOST_NARROWINGS, doubtful_kinds
from orchestrator.planning.planner import MOST_ANSWERS

ROWS, LABELS = 4000, 8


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


def misses(pattern, count, rng):
    """The rows on which a script is wrong. Row n has the label n % LABELS."""
    if pattern == "spread":
        return set(rng.sample(range(ROWS), count))
    if pattern == "bunched":
        start = rng.randrange(ROWS - count)
        return set(range(start, start + count))
    return set(rng.sample(range(0, ROWS, LABELS), count))


def take_sample(number, rows, free, wrong, rng):
    """Gives the sample, and takes the rows that it asked about out of `free`."""
    plan = SamplingPlan(len(rows), share_of(allowed_wrong(0.99, ROWS), len(rows), len(free)), number)
    order, asked = rng.sample(rows, len(rows)), []
    while (size := plan.next_size(len(asked), len(wrong.intersection(asked)))) > len(asked):
        asked = order[:size]
    free.difference_update(asked)
    agreed, differed = (Counter(n % LABELS for n in asked if (n in wrong) == side) for side in (False, True))
    state = "failed" if plan.most_wrong(len(asked), differed.total()) is None else "passed"
    kinds = Counter(n % LABELS for n in rows)
    return Sample(number, "", "", 0.99, len(rows), plan.allowance, asked, kinds, state, agreed, differed)


def wrong_rows_that_land(wrong, rng):
    """The worst planner sends the same mistakes back as a new script each time, and then the script is narrowed."""
    free, disputed, agreed, differed = set(range(ROWS)), set(), Counter(), Counter()
    for number in range(1, MOST_ANSWERS + MOST_NARROWINGS + 1):
        if not (rows := sorted(n for n in free if n % LABELS not in disputed)):
            break
        sample = take_sample(number, rows, free, wrong, rng)
        if sample.state == "passed":
            return len(wrong.intersection(rows) & free)
        if number >= MOST_ANSWERS:
            agreed, differed = agreed + sample.agreed, differed + sample.differed
            disputed.update(doubtful_kinds(sample, agreed, differed))
    return 0


@pytest.mark.parametrize("pattern", ["spread", "bunched", "in one label"])
def test_in_200_simulations_the_promise_fails_in_at_most_five_percent(pattern):
    landed = []
    for seed in range(200):
        rng = random.Random(f"{pattern} {seed}")
        # Just over the 40 that are allowed, where a wrong script is hardest to tell.
        landed.append(wrong_rows_that_land(misses(pattern, rng.randint(41, 60), rng), rng))
    assert sum(count > 40 for count in landed) <= 10
    assert any(landed), "no script was ever certified, so the simulation shows nothing"
