"""Scores what only side markers have: the header's baseline, boxes and wrong sides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import fmean

import numpy as np

from sidemark.evaluation.cases import ScoredAnswer, ScoredImage
from sidemark.evaluation.labels import FAILED, UNKNOWN, OutcomeColumn
from sidemark.evaluation.roc import thinned
from sidemark.evaluation.scores import SIDES, Scores, score
from sidemark.evaluation.shares import Bound, bound
from sidemark.evaluation.studies import side_answers
from sidemark.laterality.sides import Side
from sidemark.laterality.study import StudyRule
from sidemark.laterality.witnesses import overlap

_OVERLAPS = [percent / 100 for percent in range(50, 100, 5)]
_RECALLS = np.linspace(0, 1, 101)
_LETTERS = {"L": {"L"}, "R": {"R"}, "both": {"L", "R"}, UNKNOWN: set()}


@dataclass(frozen=True)
class Baseline:
    header: Scores
    reader: Scores
    header_studies: Scores | None
    reader_studies: Scores | None
    only_header_right: int
    only_reader_right: int
    not_recorded: int  # images labelled L or R that have no recorded side, and are not compared


@dataclass(frozen=True)
class DetectorScores:
    images: int
    without_boxes: int
    """Images left out, because their boxes are not those of their labelled marker."""
    boxes: dict[str, int]
    average_precision_50: dict[str, float]
    map_50: float
    map_50_95: float


@dataclass(frozen=True)
class CoverageStep:
    """Says what giving a side only from this confidence up would do."""

    threshold: float
    answered: int
    wrong: int
    swapped: int
    coverage: float  # the share of marked images that get a side
    error: float  # the share of the answers that differ from the label


def baseline(cases: Sequence[ScoredImage], outcome: OutcomeColumn) -> Baseline | None:
    """Scores the header beside the reader, unless a label is an unchecked copy of the header.

    The header cannot be wrong about such a label. Nor do the others stand for all: a review starts
    with the labels that the reader contradicts.
    """
    if any(case.row.label_from == "header" for case in cases):
        return None
    sided = [case for case in cases if case.truth in SIDES and not _may_be_two_limbs(case)]
    reader = [case for case in sided if _recorded(case) in list(Side)]
    if not reader:
        return None
    header = [replace(case, predicted=_recorded(case), score=1.0, chances=None) for case in reader]
    studies = [side_answers(images, StudyRule.MAJORITY) for images in (header, reader)]
    pairs = [(first.right, second.right) for first, second in zip(header, reader, strict=True)]
    return Baseline(
        header=score(header, outcome),
        reader=score(reader, outcome),
        header_studies=score(studies[0], outcome) if studies[0] else None,
        reader_studies=score(studies[1], outcome) if studies[1] else None,
        only_header_right=pairs.count((True, False)),
        only_reader_right=pairs.count((False, True)),
        not_recorded=len(sided) - len(reader),
    )


def detector(cases: Sequence[ScoredImage]) -> DetectorScores | None:
    """Scores the boxes, or gives None where the table or the predictions have none."""
    if not any(m.box for case in cases for m in case.prediction.markers or ()):
        return None
    # A marker that nobody boxed would turn a right detection into a false one.
    boxed = [case for case in cases if {side for side, _ in case.row.boxes} == _LETTERS[case.truth]]
    letters = [side for case in boxed for side, _ in case.row.boxes]
    if not (boxes := {side: letters.count(side) for side in SIDES if side in letters}):
        return None
    precisions = {
        side: [_average_precision(boxed, side, many, least) for least in _OVERLAPS]
        for side, many in boxes.items()
    }
    loosest = {side: each[0] for side, each in precisions.items()}
    means = (fmean(loosest.values()), fmean(map(fmean, precisions.values())))
    return DetectorScores(len(boxed), len(cases) - len(boxed), boxes, loosest, *means)


def is_sided(call: ScoredAnswer) -> bool:
    return call.truth in SIDES and call.predicted in SIDES


def is_swap(call: ScoredAnswer) -> bool:
    return {call.truth, call.predicted} == set(SIDES)


def wrong_side(cases: Sequence[ScoredImage], target: float) -> dict[str, Bound]:
    """Bounds the wrong-side rates. Abstentions would flatter them, so are in no denominator."""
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


def coverage(cases: Sequence[ScoredImage]) -> list[CoverageStep]:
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
        steps.append(
            CoverageStep(threshold, answered, wrong, swapped, covered / marked, wrong / answered)
        )
    return [steps[index] for index in thinned(len(steps))]


def _may_be_two_limbs(case: ScoredImage) -> bool:
    # There a letter shows orientation only, so the header need not agree with it.
    return (case.row.limbs or _recorded(case)) == "both"


def _recorded(case: ScoredImage) -> str:
    return case.row.recorded or case.prediction.recorded or ""


def _average_precision(cases: Sequence[ScoredImage], side: str, boxes: int, least: float) -> float:
    found = sorted((each for case in cases for each in _hits(case, side, least)), reverse=True)
    if not found:
        return 0.0
    confidence, hit = np.array(found).T
    # Equal confidences pass a threshold together, so the order of the rows cannot matter.
    ends = np.flatnonzero(np.r_[np.diff(confidence) != 0, True])
    hits = hit.cumsum()[ends]
    best = np.maximum.accumulate((hits / (ends + 1))[::-1])[::-1]
    return float(np.r_[best, 0][np.searchsorted(hits / boxes, _RECALLS)].mean())


def _hits(case: ScoredImage, side: str, least: float) -> Iterator[tuple[float, bool]]:
    """Yields each detection's confidence, and whether it is the first to find a labelled box."""
    free = [box for letter, box in case.row.boxes if letter == side]
    markers = () if case.predicted == FAILED else case.prediction.markers or ()
    for marker in sorted(markers, key=lambda marker: -marker.confidence):
        if marker.side == side and marker.box:
            best, box = max(((overlap(marker.box, box), box) for box in free), default=(0.0, None))
            if box and best >= least:
                free.remove(box)
            yield marker.confidence, best >= least
