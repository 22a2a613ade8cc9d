"""What a count in a random sample says about the whole."""

import math
from bisect import bisect_left

CONFIDENCE = 0.95
STEPS = 1_000_000


def exact_interval(hits: int, size: int) -> tuple[float, float]:
    """The Clopper-Pearson interval for the share of hits, rounded outwards."""
    return round(1 - _highest_share(size - hits, size), 6), _highest_share(hits, size)


def binomial_at_most(hits: int, size: int, share: float) -> float:
    """Returns the chance of at most `hits` hits in `size` draws, if each draw hits with the chance `share`."""
    if hits >= size or share == 0:
        return 1.0
    if share == 1:
        return 0.0
    ways = (log_comb(size, k) + k * math.log(share) + (size - k) * math.log1p(-share) for k in range(hits + 1))
    return math.fsum(map(math.exp, ways))


def log_comb(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _highest_share(hits: int, size: int) -> float:
    def is_ruled_out(step: int) -> bool:
        return binomial_at_most(hits, size, step / STEPS) <= (1 - CONFIDENCE) / 2

    return bisect_left(range(STEPS), True, key=is_ruled_out) / STEPS
