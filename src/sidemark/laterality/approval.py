"""Says which approvals need extra care, and what a checked sample proves."""

import math
from collections.abc import Iterator
from statistics import NormalDist

from sidemark.laterality import wording
from sidemark.laterality.evidence import Evidence
from sidemark.laterality.findings import Ruling, Verdict
from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import UNPAIRED
from sidemark.laterality.wording import SIDE_WORDS

CONFIDENCE = 0.95
Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


def approval_concerns(image: Evidence, ruling: Ruling, side: Side) -> Iterator[str]:
    """Yields all that speaks against giving the image this side, the gravest first.

    An image with any concern needs extra care: it is never approved by a filter.
    """
    given = SIDE_WORDS[side]
    recorded = dict.fromkeys(SIDE_WORDS[claim.side] for claim in image.header.recorded)
    if any(claim.side not in (side, UNPAIRED) for claim in image.header.recorded):
        yield f"the header records {' and '.join(recorded)}, and {given} would overwrite that"
    if image.shown not in (None, side):
        yield f"the image seems to show {SIDE_WORDS[image.shown or '']}, and not {given}"
    # A bilateral description fits either limb, and explains a description of one of two limbs.
    if not (side is Side.BOTH and image.described_as_bilateral):
        for claim in image.header.described:
            if claim.side not in (side, Side.BOTH):
                yield f"{wording.says(claim)}, and not {given}"
    if objections := image.objections(side):
        yield wording.objects(image, objections)
    if image.bones and image.bones.may_object and image.bones.side is not side:
        yield f"the bones look like a {SIDE_WORDS[image.bones.side]} limb's, and not {given}"
    if ruling.proposal and ruling.proposal is not side:
        yield f"the evidence points to {SIDE_WORDS[ruling.proposal]}, and not {given}"
    if ruling.verdict is Verdict.CONFLICT:
        yield "its witnesses disagree"
    if side is not Side.BOTH and image.reading and set(image.reading.suspected) - {side}:
        yield "something on the image may be the other side's letter"


def why_confirm(image: Evidence, ruling: Ruling, side: Side) -> str | None:
    """Says why approving this side takes a reason or a confirmation, or None if it does not.

    "Unpaired" on a limb speaks for no side, so it is no concern. But it is a recorded value.
    """
    if concern := next(approval_concerns(image, ruling, side), None):
        return concern
    if image.recorded == UNPAIRED:
        return f"the header records unpaired, and {SIDE_WORDS[side]} would overwrite that"
    return None


def error_bound(wrong: int, checked: int) -> float:
    """Gives the one-sided Clopper-Pearson upper limit of the share that is wrong."""
    low, high = wrong / checked, 1.0
    while high - low > 1e-9:
        rate = (low + high) / 2
        counts = range(max(0, wrong - _reach(wrong)), wrong + 1)
        if binomial_chance(counts, checked, rate) > 1 - CONFIDENCE:
            low = rate
        else:
            high = rate
    return high


def wilson(count: float, total: float) -> tuple[float, float]:
    """Gives the 95% Wilson score interval, for independent trials."""
    centre = (count + Z**2 / 2) / (total + Z**2)
    half = Z * math.sqrt(count * (total - count) / total + Z**2 / 4) / (total + Z**2)
    return centre - half if count else 0.0, centre + half if count < total else 1.0


def exceeds(count: int, trials: int, rate: float, by_chance: float = 0.001) -> bool:
    """Says whether a count is too high for a rate, by an exact one-sided binomial test."""
    as_many = range(count, min(trials, count + _reach(count)) + 1)
    return count > rate * trials and binomial_chance(as_many, trials, rate) < by_chance


def binomial_chance(counts: range, trials: int, rate: float) -> float:
    """Gives the probability that the number of successes in so many trials is among `counts`."""
    total = 0.0
    for count in counts:
        ways = math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
        total += math.exp(ways + count * math.log(rate) + (trials - count) * math.log1p(-rate))
    return total


def _reach(count: int) -> int:
    """Gives how far a binomial tail runs from a count, before its terms are too small to add."""
    return 50 + 10 * math.isqrt(count)
