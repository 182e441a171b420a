"""The figures for any set of answers, whether of images or of studies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sidemark.evaluation.cases import Call
from sidemark.evaluation.outcomes import FAILED, MARKER, YES, Outcome, in_order
from sidemark.evaluation.roc import Roc, roc
from sidemark.evaluation.shares import Share, share

SIDES = ("L", "R")
SIGN = {"L": 1, "R": -1}


@dataclass(frozen=True)
class Rates:
    """Of one class against the rest."""

    sensitivity: Share
    specificity: Share
    accuracy: Share


@dataclass(frozen=True)
class Scores:
    confusion: dict[str, dict[str, int]]
    """Truth, then prediction. A class that nothing is labelled with has no row."""
    per_class_accuracy: dict[str, float]
    accuracy: float
    overall: Share
    """`accuracy` again, with its counts and interval."""
    per_class: dict[str, Share]
    rates: dict[str, Rates]
    roc: dict[str, Roc | None]


def score(calls: Sequence[Call], outcome: Outcome) -> Scores:
    counts = Counter((call.truth, call.predicted) for call in calls)
    truths = in_order([truth for truth, _ in counts])
    classes = in_order([name for pair in counts for name in pair])
    per_class = {name: accuracy([c for c in calls if c.truth == name]) for name in truths}
    overall = accuracy(calls)
    if outcome.column == MARKER:
        rated, curves = list(SIDES), _side_curves(calls)
    elif outcome.threshold is not None:
        answered = (call for call in calls if call.predicted != FAILED)
        rated = [YES]
        curves = {YES: roc((call.patient, call.truth == YES, call.score) for call in answered)}
    else:
        rated, curves = truths, {}
    return Scores(
        confusion={truth: {name: counts[truth, name] for name in classes} for truth in truths},
        per_class_accuracy={name: each.count / each.total for name, each in per_class.items()},
        accuracy=overall.count / overall.total,
        overall=overall,
        per_class=per_class,
        rates={name: _rates(calls, _holding(name, outcome)) for name in rated},
        roc=curves,
    )


def accuracy(calls: Sequence[Call]) -> Share:
    return share((call.patient, call.right) for call in calls)


def _holding(name: str, outcome: Outcome) -> tuple[str, ...]:
    """As in the paper's Table 3, each letter is sought by itself, and `both` holds the two."""
    return (name, "both") if outcome.column == MARKER else (name,)


def _rates(calls: Sequence[Call], positive: tuple[str, ...]) -> Rates:
    trials: dict[bool, list[tuple[object, bool]]] = {True: [], False: []}
    for call in calls:
        truth = call.truth in positive
        right = call.predicted != FAILED and (call.predicted in positive) == truth
        trials[truth].append((call.patient, right))
    return Rates(share(trials[True]), share(trials[False]), share(trials[True] + trials[False]))


def _side_curves(calls: Sequence[Call]) -> dict[str, Roc | None]:
    answered = [call for call in calls if call.predicted != FAILED]
    pairwise = roc(
        (call.patient, call.truth == "L", SIGN.get(call.predicted, 0) * call.score)
        for call in answered
        if call.truth in SIDES
    )
    return {"L_against_R": pairwise} | {
        side: roc(
            (c.patient, c.truth in (side, "both"), c.score * (c.predicted in (side, "both")))
            for c in answered
        )
        for side in SIDES
    }
