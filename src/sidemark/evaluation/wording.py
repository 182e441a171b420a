"""Puts figures into words, for the terminal and the report alike."""

import math
from collections.abc import Iterator

from sidemark.common.text import counted
from sidemark.evaluation.roc import Roc
from sidemark.evaluation.scores import ClassRates
from sidemark.evaluation.shares import Bound, Share

BOUNDS = {
    "swapped": "L and R swapped",
    "any": "L or R given, but not as labelled",
    "automatic": "Automatic proposals not as labelled",
}
RULES = {
    "majority": "Majority",
    "signed_mean": "Signed mean",
    "strict_majority": "Strict majority",
    "highest": "Highest probability",
    "mean": "Mean probability",
}


def percent(value: float, places: int = 2) -> str:
    """Gives a percentage, and never rounds a little down to nothing, or nearly all up to all."""
    if value in (0, 1):
        return f"{value:.0%}"
    least = 10.0 ** -(places + 2)
    if least <= value <= 1 - least:
        return f"{value:.{places}%}"
    return f"<{least:.{places}%}" if value < least else f">{1 - least:.{places}%}"


def at_most(value: float) -> str:
    """Gives a bound as a percentage, rounded up to three figures."""
    scale = 10 ** (2 - math.floor(math.log10(100 * value)))
    return f"{math.ceil(round(100 * value * scale, 6)) / scale:g}%"


def interval(low: float, high: float) -> str:
    return f"{percent(low, 1).removesuffix('%')} to {percent(high, 1)}"


def area(value: float) -> str:
    return ">0.999" if 0.9995 <= value < 1 else f"{value:.3f}"


def rates_in_words(rates: ClassRates) -> Iterator[str]:
    yield f"  sensitivity: {in_words(rates.sensitivity)}"
    yield f"  specificity: {in_words(rates.specificity)}"
    yield f"  positive predictive value: {in_words(rates.positive_predictive_value)}"
    yield f"  negative predictive value: {in_words(rates.negative_predictive_value)}"


def curve_in_words(curve: Roc) -> str:
    return f"{area(curve.auc)} ({area(curve.low)} to {area(curve.high)})"


def in_words(share: Share) -> str:
    if share.value is None or share.low is None or share.high is None:
        return "none to count"
    counts = f"{share.count:,} of {share.total:,}"
    return f"{percent(share.value)} ({counts}; {interval(share.low, share.high)})"


def what_is_shown(bound: Bound) -> str:
    if bound.upper_bound is None:
        return "no image could be checked"
    return f"{bound.wrong:,} of {bound.checked:,}, so at most {at_most(bound.upper_bound)}"


def what_is_needed(bound: Bound) -> str:
    if not bound.more_images:
        return f"That is within {at_most(bound.target)}."
    return (
        f"To show {at_most(bound.target)}, check {counted(bound.more_images, 'more such image')}, "
        "each of a new patient, and find none wrong."
    ) + (" That is unlikely at the rate found." if is_unlikely(bound) else "")


def is_unlikely(bound: Bound) -> bool:
    return bound.wrong > bound.target * bound.checked
