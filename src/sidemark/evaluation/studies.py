"""Joins the answers for a study's images into one answer, by each rule that suits the outcome."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean

from sidemark.evaluation.cases import ScoredAnswer, ScoredImage
from sidemark.evaluation.labels import FAILED, MARKER, NO, UNKNOWN, YES, OutcomeColumn
from sidemark.laterality.sides import Side, combine
from sidemark.laterality.study import StudyRule

_Images = Sequence[ScoredImage]


def answers_by_rule(cases: _Images, outcome: OutcomeColumn) -> dict[str, list[ScoredAnswer]]:
    """Gives each rule's answers. Images with no label vote too, as they would in use."""
    if outcome.column == MARKER:
        return {rule.value: side_answers(cases, rule) for rule in StudyRule}
    studies = _studies(cases)
    if (threshold := outcome.threshold) is None:
        return {"majority": [answer for each in studies if (answer := _class_answer(each))]}
    rules: dict[str, Callable[[list[float]], float]] = {"highest": max, "mean": fmean}
    return {
        name: [answer for each in studies if (answer := _yes_or_no(each, rule, threshold))]
        for name, rule in rules.items()
    }


def side_answers(cases: Iterable[ScoredImage], rule: StudyRule) -> list[ScoredAnswer]:
    """Gives each study's vote. One of both limbs is truly `both`, so either side is an error."""
    calls = []
    for images in _studies(cases):
        truth = combine(filter(None, (_side(each.truth) for each in images)))
        if truth is None and not all(each.truth for each in images):
            continue  # the image that has no label may be the one with the marker
        votes = [(_side(each.predicted), each.score) for each in _answered(images)]
        side, confidence = rule.decide(votes)
        answer = _name(side) if votes else FAILED
        calls.append(ScoredAnswer(images[0].patient, _name(truth), answer, confidence))
    return calls


def count_mixed(cases: Iterable[ScoredImage]) -> int:
    """Counts the studies whose images are labelled with different classes."""
    return sum(len(_truths(images)) > 1 for images in _studies(cases))


def _yes_or_no(
    images: _Images, rule: Callable[[list[float]], float], threshold: float
) -> ScoredAnswer | None:
    if YES not in _truths(images) and not all(each.truth for each in images):
        return None  # the image that has no label may be the one that shows it
    truth = YES if YES in _truths(images) else NO
    if not (scores := [each.score for each in _answered(images)]):
        return ScoredAnswer(images[0].patient, truth, FAILED, 0.0)
    score = rule(scores)
    return ScoredAnswer(images[0].patient, truth, YES if score >= threshold else NO, score)


def _class_answer(images: _Images) -> ScoredAnswer | None:
    if len(truths := _truths(images)) != 1:
        return None
    patient, truth = images[0].patient, truths.pop()
    if not (answered := _answered(images)):
        return ScoredAnswer(patient, truth, FAILED, 0.0)
    votes = Counter(each.predicted for each in answered)
    surest = {name: max(e.score for e in answered if e.predicted == name) for name in votes}
    ranks = {name: (votes[name], surest[name]) for name in votes}
    winners = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    chances = None
    if len(graded := [each.chances for each in answered if each.chances]) == len(answered):
        chances = {name: fmean(each.get(name, 0.0) for each in graded) for name in graded[0]}
    answer = winners[0] if len(winners) == 1 else UNKNOWN
    return ScoredAnswer(patient, truth, answer, surest.get(answer, 0.0), chances=chances)


def _studies(cases: Iterable[ScoredImage]) -> list[list[ScoredImage]]:
    studies: dict[Hashable, list[ScoredImage]] = defaultdict(list)
    for case in cases:
        if case.study:
            studies[case.study].append(case)
    return list(studies.values())


def _truths(images: _Images) -> set[str]:
    return {each.truth for each in images} - {""}


def _answered(images: _Images) -> list[ScoredImage]:
    return [each for each in images if each.predicted != FAILED]


def _side(name: str) -> Side | None:
    return Side(name) if name in list(Side) else None


def _name(side: Side | None) -> str:
    return side.value if side else UNKNOWN
