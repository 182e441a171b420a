"""ROC curves, and the area under them with its interval."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from sidemark.evaluation.binormal import Binormal, Floats, fit_binormal
from sidemark.evaluation.shares import Z, wilson

_POINTS = 1000


@dataclass(frozen=True)
class Point:
    """What calling every score from `threshold` up positive would give."""

    threshold: float
    false_positive_rate: float
    true_positive_rate: float


@dataclass(frozen=True)
class Roc:
    positives: int
    negatives: int
    auc: float
    low: float
    high: float
    binormal: Binormal | None
    points: list[Point]


def roc(scored: Iterable[tuple[Hashable, bool, float]]) -> Roc | None:
    """From each image's patient, whether it is positive, and its score. Needs both classes."""
    numbers: dict[Hashable, int] = {}
    rows = [(numbers.setdefault(who, len(numbers)), truth, score) for who, truth, score in scored]
    if len({truth for _, truth, _ in rows}) < 2:
        return None
    patient, positive, score = map(np.array, zip(*rows, strict=True))
    levels, level = np.unique(score, return_inverse=True)
    counts = np.array([np.bincount(level, weights) for weights in (~positive, positive)], float)
    totals = counts.sum(axis=1)

    # DeLong's placements: the share of the other class that each image is ranked rightly against.
    below = (counts.cumsum(axis=1) - counts / 2) / totals[:, None]
    placement = np.where(positive, below[0, level], 1 - below[1, level])
    auc = float(placement[positive].mean())
    influence = (placement - auc) / totals[positive.astype(int)]
    independent = _variance(influence, positive, np.arange(len(rows)))
    variance = max(independent, _variance(influence, positive, patient))

    fewest = min(len(set(patient[members])) for members in (positive, ~positive))
    if independent < 1e-18 or fewest < 2:
        # No spread can be measured. Each patient of the rarer class still gives one fair pair.
        (low, high), binormal = wilson(auc * fewest, fewest), None
    else:
        half = Z * math.sqrt(variance) / (auc * (1 - auc))
        low, high = map(float, expit(logit(auc) + np.array([-half, half])))
        # The variance knows nothing of failures too rare to have shown yet.
        low = min(low, wilson(fewest, fewest)[0])
        binormal = fit_binormal(counts, variance / independent)
    return Roc(int(totals[1]), int(totals[0]), auc, low, high, binormal, _points(levels, counts))


def thinned(length: int) -> list[int]:
    """Evenly spread indexes of a curve's points, with the first and the last."""
    return [round(at) for at in np.linspace(0, length - 1, min(length, _POINTS))]


def _variance(influence: Floats, positive: NDArray[np.bool], patient: NDArray[np.intp]) -> float:
    """Obuchowski's for clustered data, which is DeLong's where each patient has one image."""

    def unbiased(members: NDArray[np.intp]) -> float:
        many = len(np.unique(members))
        return many / max(many - 1, 1)

    ones, zeros = (np.bincount(patient, influence * members) for members in (positive, ~positive))
    return float(
        unbiased(patient[positive]) * ones @ ones
        + unbiased(patient[~positive]) * zeros @ zeros
        + 2 * unbiased(patient) * ones @ zeros
    )


def _points(levels: Floats, counts: Floats) -> list[Point]:
    rates = counts[:, ::-1].cumsum(axis=1) / counts.sum(axis=1, keepdims=True)
    table = np.c_[levels[::-1], rates.T]
    return [Point(*row) for row in table[thinned(len(table))].tolist()]
