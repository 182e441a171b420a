"""Against SciPy, scikit-learn, published values and simulation."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import logit, ndtr, ndtri
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score, roc_curve

from sidemark.evaluation.roc import roc
from sidemark.evaluation.shares import bound, share
from sidemark.laterality.approval import Z, error_bound


def trials(count, total, each=1):
    return [(patient, patient < count) for patient in range(total) for _ in range(each)]


def curve(truths, scores, each=1):
    return roc(
        [(n, bool(t), s) for n, (t, s) in enumerate(zip(truths, scores, strict=True))] * each
    )


def standard_error(curve):
    return (logit(curve.high) - logit(curve.auc)) / Z * curve.auc * (1 - curve.auc)


@given(st.integers(0, 60), st.integers(0, 60))
def test_independent_images_get_wilsons_interval_and_the_exact_bound(count, rest):
    total = count + rest + (count + rest == 0)
    found, test = share(trials(count, total)), binomtest(count, total)
    assert (found.low, found.high) == approx(test.proportion_ci(method="wilson"))
    exact = binomtest(count, total, alternative="less").proportion_ci().high
    assert bound(trials(count, total), 0.01).upper_bound == approx(exact)
    assert exact == approx(error_bound(count, total), abs=1e-8)


@pytest.mark.parametrize("count", [0, 3, 40])
def test_copies_of_a_patients_image_add_no_certainty(count):
    once, thrice = trials(count, 40), trials(count, 40, each=3)
    assert (share(thrice).low, share(thrice).high) == approx((share(once).low, share(once).high))
    assert bound(thrice, 0.01).upper_bound == approx(bound(once, 0.01).upper_bound)


def test_intervals_hold_their_coverage_when_patients_differ():
    random, inside, below = np.random.default_rng(1), 0, 0
    for _ in range(300):
        rates, sizes = random.beta(0.05, 0.95, 60), random.integers(1, 9, 60)
        errors = [(n, random.random() < rates[n]) for n in range(60) for _ in range(sizes[n])]
        found = share(errors)
        inside += found.low <= 0.05 <= found.high
        below += bound(errors, 0.9).upper_bound >= 0.05
    assert min(inside, below) >= 0.94 * 300


@pytest.mark.parametrize(
    ("wrong", "checked", "target", "more"),
    [(0, 0, 0.05, 59), (0, 100, 0.01, 199), (1, 100, 0.01, 373), (0, 2995, 0.001, 0)],
)
def test_the_further_images_are_those_of_the_sampling_tables(wrong, checked, target, more):
    assert bound(trials(wrong, checked), target).more_images == more


def test_the_further_images_suffice_for_clustered_ones_too():
    errors = trials(1, 50, each=4)
    more = [(-n - 1, False) for n in range(bound(errors, 0.01).more_images)]
    assert (
        bound(errors + more, 0.01).upper_bound <= 0.01 < bound(errors + more[1:], 0.01).upper_bound
    )


@given(st.lists(st.tuples(st.booleans(), st.integers(-5, 5)), min_size=1, max_size=50))
def test_the_curve_is_scikit_learns(pairs):
    truths, scores = zip(*pairs, strict=True)
    found = curve(truths, scores)
    if len(set(truths)) == 1:
        assert found is None
        return
    assert found.auc == approx(roc_auc_score(truths, scores))
    assert 0 <= found.low <= found.auc <= found.high <= 1
    points = [(p.false_positive_rate, p.true_positive_rate, p.threshold) for p in found.points]
    assert points == approx(np.array(roc_curve(truths, scores, drop_intermediate=False)).T[1:])


def test_hanley_and_mcneils_ratings():
    """Radiology 1982;143:29-36: an area of 0.893 ± 0.032, and 0.911 ± 0.030 by likelihood."""
    ratings = np.repeat([1, 2, 3, 4, 5] * 2, [33, 6, 6, 11, 2, 3, 2, 2, 11, 33])
    found = curve([0] * 58 + [1] * 51, ratings)
    assert (found.auc, standard_error(found)) == approx((0.893, 0.032), abs=0.0015)
    fit = found.binormal
    assert (fit.a, fit.b, fit.auc) == approx((1.657, 0.713, 0.911), abs=0.001)
    at = ndtri(fit.auc)
    slope = math.exp(-(at**2) / 2) / math.sqrt(2 * math.pi)
    assert (ndtri(fit.high) - at) / Z * slope == approx(0.030, abs=0.001)


def test_the_variance_is_delongs_and_copies_do_not_shrink_it():
    random = np.random.default_rng(2)
    low, high = random.normal(0, 1, 40).round(1), random.normal(1, 1, 30).round(1)
    wins = (high[:, None] > low) + (high[:, None] == low) / 2
    delong = wins.mean(axis=1).var(ddof=1) / 30 + wins.mean(axis=0).var(ddof=1) / 40
    for each in (1, 4):
        found = curve([0] * 40 + [1] * 30, [*low, *high], each)
        assert standard_error(found) == approx(math.sqrt(delong))


def test_the_binormal_fit_finds_the_curve_whatever_the_scores_scale():
    random = np.random.default_rng(3)
    scores = np.r_[random.normal(0, 1, 4000), random.normal(3, 2, 2000)]
    fit = curve([0] * 4000 + [1] * 2000, np.exp(scores)).binormal
    assert (fit.a, fit.b) == approx((1.5, 0.5), abs=0.06)
    assert fit.low < ndtr(3 / math.sqrt(5)) < fit.high


def test_a_flaw_never_makes_a_curve_look_surer():
    truths = [0] * 40 + [1] * 40
    assert curve(truths, [*range(39), 40.5, *range(40, 80)]).low <= curve(truths, range(80)).low


def test_a_perfect_curve_has_no_fit_and_is_not_certain():
    found = curve([0] * 10 + [1] * 20, range(30))
    assert (found.auc, found.high, found.binormal) == (1, 1, None)
    assert found.low == approx(binomtest(10, 10).proportion_ci(method="wilson").low)
