"""Scores the answers for any outcome: confusion, accuracy, each class's rates and ROC curves."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sidemark.evaluation.cases import ScoredAnswer
from sidemark.evaluation.labels import FAILED, MARKER, YES, OutcomeColumn, in_order
from sidemark.evaluation.roc import Roc, roc
from sidemark.evaluation.shares import Share, share

SIDES = ("L", "R")

_Graded = Sequence[tuple[ScoredAnswer, Mapping[str, float]]]
"""Answers, each with a score for its classes."""


@dataclass(frozen=True)
class ClassRates:
    """Holds the rates of one class against the rest."""

    sensitivity: Share
    specificity: Share
    accuracy: Share
    positive_predictive_value: Share
    negative_predictive_value: Share


@dataclass(frozen=True)
class Scores:
    confusion: dict[str, dict[str, int]]
    """Truth, then prediction. A class that nothing is labelled with has no row."""
    per_class_accuracy: dict[str, float]
    accuracy: float
    overall: Share  # `accuracy` again, with its counts and interval
    per_class: dict[str, Share]
    rates: dict[str, ClassRates]
    roc: dict[str, Roc | None]


def score(calls: Sequence[ScoredAnswer], outcome: OutcomeColumn) -> Scores:
    counts = Counter((call.truth, call.predicted) for call in calls)
    truths = in_order([truth for truth, _ in counts])
    classes = in_order([name for pair in counts for name in pair])
    per_class = {name: accuracy([c for c in calls if c.truth == name]) for name in truths}
    overall = accuracy(calls)
    answered = [call for call in calls if call.predicted != FAILED]
    # Chances and confidences are on different scales, so one curve never mixes them.
    graded = [(call, call.chances) for call in answered if call.chances]
    graded = graded if len(graded) == len(answered) else []
    if outcome.column == MARKER:
        rated = list(SIDES)
        curves = _side_curves(graded or [(c, _side_chances(c)) for c in answered], outcome)
    elif outcome.threshold is not None:
        rated = [YES]
        curves = {YES: roc((call.patient, call.truth == YES, call.score) for call in answered)}
    else:
        rated = truths
        curves = {name: _against_all(graded, name, outcome) for name in truths if graded}
    return Scores(
        confusion={truth: {name: counts[truth, name] for name in classes} for truth in truths},
        per_class_accuracy={name: each.count / each.total for name, each in per_class.items()},
        accuracy=overall.count / overall.total,
        overall=overall,
        per_class=per_class,
        rates={name: _rates(calls, _holding(name, outcome)) for name in rated},
        roc=curves,
    )


def accuracy(calls: Sequence[ScoredAnswer]) -> Share:
    return share((call.patient, call.right) for call in calls)


def _holding(name: str, outcome: OutcomeColumn) -> tuple[str, ...]:
    # As in the paper's Table 3, each letter is sought by itself, and `both` holds the two.
    return (name, "both") if outcome.column == MARKER else (name,)


def _rates(calls: Sequence[ScoredAnswer], positive: tuple[str, ...]) -> ClassRates:
    trials: dict[bool, list[tuple[object, bool]]] = {True: [], False: []}
    answers: dict[bool, list[tuple[object, bool]]] = {True: [], False: []}
    for call in calls:
        truth = call.truth in positive
        right = call.predicted != FAILED and (call.predicted in positive) == truth
        trials[truth].append((call.patient, right))
        if call.predicted != FAILED:
            answers[call.predicted in positive].append((call.patient, right))
    every = trials[True] + trials[False]
    return ClassRates(
        *map(share, (trials[True], trials[False], every, answers[True], answers[False]))
    )


def _side_chances(call: ScoredAnswer) -> Mapping[str, float]:
    return {side: call.score for side in SIDES if call.predicted in (side, "both")}


def _side_curves(graded: _Graded, outcome: OutcomeColumn) -> dict[str, Roc | None]:
    pairwise = roc(
        (call.patient, call.truth == "L", chances.get("L", 0.0) - chances.get("R", 0.0))
        for call, chances in graded
        if call.truth in SIDES
    )
    return {"L_against_R": pairwise} | {side: _against_all(graded, side, outcome) for side in SIDES}


def _against_all(graded: _Graded, name: str, outcome: OutcomeColumn) -> Roc | None:
    positive = _holding(name, outcome)
    return roc((c.patient, c.truth in positive, chances.get(name, 0.0)) for c, chances in graded)
