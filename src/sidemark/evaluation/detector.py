"""The marker boxes' mean average precision, as COCO defines it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from sidemark.evaluation.cases import Case
from sidemark.evaluation.outcomes import FAILED, UNKNOWN
from sidemark.evaluation.scores import SIDES
from sidemark.laterality.reading import overlap

_OVERLAPS = [percent / 100 for percent in range(50, 100, 5)]
_RECALLS = np.linspace(0, 1, 101)
_LETTERS = {"L": {"L"}, "R": {"R"}, "both": {"L", "R"}, UNKNOWN: set()}


@dataclass(frozen=True)
class Detector:
    images: int
    without_boxes: int
    """Images left out, because their boxes are not those of their labelled marker."""
    boxes: dict[str, int]
    average_precision_50: dict[str, float]
    map_50: float
    map_50_95: float


def detector(cases: Sequence[Case]) -> Detector | None:
    """None where the table or the predictions have no boxes."""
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
    return Detector(len(boxed), len(cases) - len(boxed), boxes, loosest, *means)


def _average_precision(cases: Sequence[Case], side: str, boxes: int, least: float) -> float:
    found = sorted((each for case in cases for each in _hits(case, side, least)), reverse=True)
    if not found:
        return 0.0
    confidence, hit = np.array(found).T
    # Equal confidences pass a threshold together, so the order of the rows cannot matter.
    ends = np.flatnonzero(np.r_[np.diff(confidence) != 0, True])
    hits = hit.cumsum()[ends]
    best = np.maximum.accumulate((hits / (ends + 1))[::-1])[::-1]
    return float(np.r_[best, 0][np.searchsorted(hits / boxes, _RECALLS)].mean())


def _hits(case: Case, side: str, least: float) -> Iterator[tuple[float, bool]]:
    """Each detection's confidence, and whether it is the first to find a labelled box."""
    free = [box for letter, box in case.row.boxes if letter == side]
    markers = () if case.predicted == FAILED else case.prediction.markers or ()
    for marker in sorted(markers, key=lambda marker: -marker.confidence):
        if marker.side == side and marker.box:
            best, box = max(((overlap(marker.box, box), box) for box in free), default=(0.0, None))
            if box and best >= least:
                free.remove(box)
            yield marker.confidence, best >= least
