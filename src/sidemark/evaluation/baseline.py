"""The technologists' own record of the side, scored like the reader and on the same images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sidemark.evaluation.cases import Case
from sidemark.evaluation.outcomes import Outcome
from sidemark.evaluation.scores import SIDES, Scores, score
from sidemark.evaluation.studies import study_calls
from sidemark.laterality.sides import Side
from sidemark.laterality.votes import StudyRule


@dataclass(frozen=True)
class Baseline:
    header: Scores
    reader: Scores
    header_studies: Scores | None
    reader_studies: Scores | None
    only_header_right: int
    only_reader_right: int
    not_recorded: int
    """Images labelled L or R that have no recorded side, and are not compared."""


def baseline(cases: Sequence[Case], outcome: Outcome) -> Baseline | None:
    """None while a label is a copy of the header, which cannot be wrong about it.

    Nor do the others stand for all: a review starts with the labels that the reader contradicts.
    """
    if any(case.row.label_from == "header" for case in cases):
        return None
    sided = [case for case in cases if case.truth in SIDES and not _may_be_two_limbs(case)]
    reader = [case for case in sided if _recorded(case) in list(Side)]
    if not reader:
        return None
    header = [replace(case, predicted=_recorded(case), score=1.0, chances=None) for case in reader]
    studies = [study_calls(images, StudyRule.MAJORITY) for images in (header, reader)]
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


def _may_be_two_limbs(case: Case) -> bool:
    """There a letter shows orientation only, so the header need not agree with it."""
    return (case.row.limbs or _recorded(case)) == "both"


def _recorded(case: Case) -> str:
    return case.row.recorded or case.prediction.recorded or ""
