"""Gives empirical and binormal ROC curves, and the area under them with its interval."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtr, ndtri

from sidemark.laterality.approval import Z, wilson

Floats = NDArray[np.float64]

_CATEGORIES = 20
_STEPS = 200
_SINGULAR = 1e10

_POINTS = 1000


@dataclass(frozen=True)
class Binormal:
    """Holds a fitted curve, Φ(a + b Φ⁻¹(false-positive rate))."""

    a: float
    b: float
    auc: float
    low: float
    high: float


@dataclass(frozen=True)
class Point:
    """Says what calling every score from `threshold` up positive would give."""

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
    """Gives the curve from each image's patient, truth and score, or None without both classes."""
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
        binormal = _fit_binormal(counts, variance / independent)
    return Roc(int(totals[1]), int(totals[0]), auc, low, high, binormal, _points(levels, counts))


def thinned(length: int) -> list[int]:
    """Gives evenly spread indexes of a curve's points, with the first and the last."""
    return [round(at) for at in np.linspace(0, length - 1, min(length, _POINTS))]


def _fit_binormal(counts: Floats, design_effect: float) -> Binormal | None:
    """Fits `counts`: a row of negatives and one of positives, with a column for each score.

    None for degenerate data, whose likelihood has no peak: classes that never overlap, say.
    """
    counts = _categories(counts)
    rates = counts.cumsum(axis=1)[:, :-1] / counts.sum(axis=1, keepdims=True)
    if counts.shape[1] < 3 or not ((rates > 0) & (rates < 1)).all(axis=0).any():
        return None
    if not (peak := _climb(counts)):
        return None
    (a, b), covariance = peak[0][:2], peak[1][:2, :2]
    norm = math.hypot(1, b)
    slope = np.array([1 / norm, -a * b / norm**3])
    half = Z * math.sqrt(design_effect * slope @ covariance @ slope)
    return Binormal(float(a), float(b), *map(float, ndtr(a / norm + np.array([0, -half, half]))))


def _categories(counts: Floats) -> Floats:
    # A run of scores of one class tells no more than one category does.
    kind = np.sign(counts[1]) - np.sign(counts[0])
    starts = np.flatnonzero(np.r_[True, (kind[1:] != kind[:-1]) | (kind[1:] == 0)])
    counts = np.add.reduceat(counts, starts, axis=1)
    if counts.shape[1] <= _CATEGORIES:
        return counts
    # Evenly along the curve, so that a rare class keeps its detail.
    steps = (counts / counts.sum(axis=1, keepdims=True)).mean(axis=0)
    bins = ((steps.cumsum() - steps / 2) * _CATEGORIES).astype(int)
    return np.add.reduceat(counts, np.unique(bins, return_index=True)[1], axis=1)


def _climb(counts: Floats) -> tuple[Floats, Floats] | None:
    """Finds a, b and the categories' edges, and their covariance, by Fisher scoring."""
    padded = counts + 0.5
    edges, shifted = ndtri(padded.cumsum(axis=1)[:, :-1] / padded.sum(axis=1, keepdims=True))
    at = np.r_[np.mean(edges - shifted), 1.0, edges]
    for _ in range(_STEPS):
        chances, slopes = _model(at)
        chances = chances.clip(1e-300)
        weights = counts.sum(axis=1, keepdims=True) / chances
        information = np.einsum("ck,ckp,ckq->pq", weights, slopes, slopes)
        if not np.isfinite(information).all() or np.linalg.cond(information) > _SINGULAR:
            return None
        covariance = np.linalg.inv(information)
        step = covariance @ np.einsum("ck,ckp->p", counts / chances, slopes)
        if np.abs(step).max() < 1e-5:
            return at, covariance
        here = _likelihood(at, counts)
        tries = (at + step / 2**halvings for halvings in range(30))
        if (better := next((to for to in tries if _likelihood(to, counts) > here), None)) is None:
            return (at, covariance) if np.abs(step).max() < 1e-3 else None
        at = better
    return None


def _likelihood(at: Floats, counts: Floats) -> float:
    if at[1] <= 0 or (np.diff(at[2:]) <= 0).any():
        return -math.inf
    return float((counts * np.log(_model(at)[0].clip(1e-300))).sum())


def _model(at: Floats) -> tuple[Floats, Floats]:
    """Gives each class's chance of each category, and its slope along each parameter."""
    a, b, edges = at[0], at[1], at[2:]
    cuts = np.stack([edges, b * edges - a])
    own = np.eye(len(edges))
    moves = np.stack(
        [np.c_[np.zeros((len(edges), 2)), own], np.c_[-np.ones_like(edges), edges, b * own]]
    )
    density = np.exp(-(cuts**2) / 2) / math.sqrt(2 * math.pi)
    return (
        np.diff(ndtr(cuts), axis=1, prepend=0, append=1),
        np.diff(density[..., None] * moves, axis=1, prepend=0, append=0),
    )


def _variance(influence: Floats, positive: NDArray[np.bool], patient: NDArray[np.intp]) -> float:
    """Gives Obuchowski's variance for clusters, which is DeLong's at one image a patient."""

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
