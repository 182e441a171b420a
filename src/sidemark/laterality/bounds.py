"""What a checked random sample says about the images that were not checked."""

import math

CONFIDENCE = 0.95


def error_bound(wrong: int, checked: int) -> float:
    """The one-sided Clopper-Pearson upper limit of the share that is wrong."""
    low, high = wrong / checked, 1.0
    while high - low > 1e-9:
        rate = (low + high) / 2
        if sum(_chance(count, checked, rate) for count in range(wrong + 1)) > 1 - CONFIDENCE:
            low = rate
        else:
            high = rate
    return high


def _chance(count: int, trials: int, rate: float) -> float:
    ways = math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
    return math.exp(ways + count * math.log(rate) + (trials - count) * math.log1p(-rate))
