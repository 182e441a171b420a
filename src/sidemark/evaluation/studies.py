"""Images' answers to their studies'."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from sidemark.evaluation.cases import Call, Case
from sidemark.evaluation.outcomes import FAILED, UNKNOWN
from sidemark.laterality.sides import Side, combine
from sidemark.laterality.votes import StudyRule


def study_calls(cases: Iterable[Case], rule: StudyRule) -> list[Call]:
    """A study of both limbs is truly `both`, so a vote for one of them is an error."""
    studies: dict[Hashable, list[Case]] = defaultdict(list)
    for case in cases:
        if case.study:
            studies[case.study].append(case)
    calls = []
    for images in studies.values():
        truth = combine(filter(None, (_side(each.truth) for each in images)))
        if truth is None and not all(each.truth for each in images):
            continue  # the image that has no label may be the one with the marker
        votes = [(_side(each.predicted), each.score) for each in images if each.predicted != FAILED]
        side, confidence = rule.decide(votes)
        answer = _name(side) if votes else FAILED
        calls.append(Call(images[0].patient, _name(truth), answer, confidence))
    return calls


def _side(name: str) -> Side | None:
    return Side(name) if name in list(Side) else None


def _name(side: Side | None) -> str:
    return side.value if side else UNKNOWN
