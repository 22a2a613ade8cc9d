"""Scripts that are wrong on chosen rows, and a simulation of their certification."""

import random
from collections import Counter
from functools import cache

from orchestrator.ledger.samples import Sample
from orchestrator.planning.acceptance import SamplingPlan, allowed_wrong, share_of
from orchestrator.planning.certification import MOST_NARROWINGS, doubtful_kinds
from orchestrator.planning.planner import MOST_ANSWERS

ROWS, LABELS = 4000, 8
# Working out a plan's stages is half of a simulation, and the same few plans come again and again.
sampling_plan = cache(SamplingPlan)


def script(flipped="False"):
    """Gives the wrong label where the condition holds."""
    return (
        "def transform(item):\n    n = int(item.row['n'])\n"
        f"    return {{'label': 'odd' if n % 2 != bool({flipped}) else 'even'}}\n"
    )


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
    plan = sampling_plan(len(rows), share_of(allowed_wrong(0.99, ROWS), len(rows), len(free)), number)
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


def simulate(pattern):
    """Returns the number of wrong rows that land in each of 200 runs, where 40 are allowed."""
    landed = []
    for seed in range(200):
        rng = random.Random(f"{pattern} {seed}")
        # Just over the allowance, a wrong script is hardest to tell.
        landed.append(wrong_rows_that_land(misses(pattern, rng.randint(41, 60), rng), rng))
    return landed
