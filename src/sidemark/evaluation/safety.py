"""How often a side is given wrongly, and what giving fewer would gain."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from sidemark.evaluation.cases import Call, Case
from sidemark.evaluation.outcomes import FAILED, UNKNOWN
from sidemark.evaluation.roc import thinned
from sidemark.evaluation.scores import SIDES
from sidemark.evaluation.shares import Bound, bound


@dataclass(frozen=True)
class Step:
    """What giving a side only from this confidence up would do."""

    threshold: float
    answered: int
    wrong: int
    swapped: int
    coverage: float
    """The share of marked images that get a side."""
    error: float
    """The share of the answers that differ from the label."""


def is_sided(call: Call) -> bool:
    return call.truth in SIDES and call.predicted in SIDES


def is_swap(call: Call) -> bool:
    return {call.truth, call.predicted} == set(SIDES)


def wrong_side(cases: Sequence[Case], target: float) -> dict[str, Bound]:
    """Abstentions are in no denominator: they would make the reader look safer than it is."""
    sided = [case for case in cases if case.predicted in SIDES]
    bounds = {
        "swapped": bound(((c.patient, is_swap(c)) for c in cases if is_sided(c)), target),
        "any": bound(((case.patient, not case.right) for case in sided), target),
    }
    if any(case.prediction.verdict for case in cases):
        written = (case for case in cases if case.prediction.automatic)
        errors = ((case.patient, case.prediction.automatic != case.truth) for case in written)
        bounds["automatic"] = bound(errors, target)
    return bounds


def coverage(cases: Sequence[Case]) -> list[Step]:
    if not (marked := sum(case.truth != UNKNOWN for case in cases)):
        return []
    answers = [case for case in cases if case.predicted not in (UNKNOWN, FAILED)]
    answers.sort(key=lambda case: -case.score)
    steps, answered, covered, wrong, swapped = [], 0, 0, 0, 0
    for threshold, tied in groupby(answers, lambda case: case.score):
        for case in tied:
            answered += 1
            covered += case.truth != UNKNOWN
            wrong += not case.right
            swapped += is_swap(case)
        steps.append(Step(threshold, answered, wrong, swapped, covered / marked, wrong / answered))
    return [steps[index] for index in thinned(len(steps))]
