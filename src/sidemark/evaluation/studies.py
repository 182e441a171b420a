"""Images' answers to their studies', by the two rules of Filice and Frantz."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean

from sidemark.evaluation.cases import Call, Case
from sidemark.evaluation.outcomes import FAILED, UNKNOWN
from sidemark.evaluation.scores import SIGN
from sidemark.laterality.sides import Side, combine
from sidemark.laterality.votes import majority

Rule = Callable[[Sequence[Case]], tuple[str, float]]


def by_majority(images: Sequence[Case]) -> tuple[str, float]:
    votes = [(Side(each.predicted), each.score) for each in images if each.predicted in list(Side)]
    if (side := majority(votes)) is None:
        return UNKNOWN, 0.0
    return side.value, fmean(confidence for vote, confidence in votes if vote is side)


def by_signed_mean(images: Sequence[Case]) -> tuple[str, float]:
    mean = round(fmean(SIGN.get(each.predicted, 0) * each.score for each in images), 9)
    return "L" if mean > 0 else "R" if mean < 0 else UNKNOWN, abs(mean)


RULES: dict[str, Rule] = {"majority": by_majority, "signed_mean": by_signed_mean}


def study_calls(cases: Iterable[Case], rule: Rule) -> list[Call]:
    """A study of both limbs is truly `both`, so a vote for one of them is an error."""
    studies: dict[Hashable, list[Case]] = defaultdict(list)
    for case in cases:
        if case.study:
            studies[case.study].append(case)
    calls = []
    for images in studies.values():
        side = combine(Side(each.truth) for each in images if each.truth in list(Side))
        if side is None and not all(each.truth for each in images):
            continue  # the image that has no label may be the one with the marker
        answered = [each for each in images if each.predicted != FAILED]
        answer = rule(answered) if answered else (FAILED, 0.0)
        calls.append(Call(images[0].patient, side.value if side else UNKNOWN, *answer))
    return calls
