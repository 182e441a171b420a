"""Gathers everything that an evaluation finds, with the notices that its reader needs.

No notice names a file or a patient.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass

from sidemark.common.text import counted, percentage
from sidemark.evaluation.cases import Joined, LeftOut, ScoredImage
from sidemark.evaluation.labels import FAILED, MARKER, NO, UNKNOWN, YES
from sidemark.evaluation.marker_scores import (
    Baseline,
    CoverageStep,
    DetectorScores,
    baseline,
    coverage,
    detector,
    is_sided,
    is_swap,
    wrong_side,
)
from sidemark.evaluation.review import ManualReview
from sidemark.evaluation.roc import roc
from sidemark.evaluation.scores import Scores, accuracy, score
from sidemark.evaluation.shares import Bound, Share, share
from sidemark.evaluation.studies import answers_by_rule, count_mixed

_NO_BASELINE = (
    " The recorded side is not scored until all are checked. If you have checked a random sample, "
    "score that with --where marker_from=review."
)

_GroupFigures = dict[str, dict[str, Share | dict[str, float] | None]]
"""Each group's figures, by name."""


@dataclass(frozen=True)
class Mistake:
    file: str
    truth: str
    predicted: str
    score: float
    error: str | None


@dataclass(frozen=True)
class Evaluation(Scores):
    """Holds every figure, the inherited ones per image. What does not apply is None or empty."""

    outcome: str
    truth: str  # the column of labels
    threshold: float | None
    splits: list[str]
    where: dict[str, list[str]]
    images: int
    patients: int
    failed: int
    left_out: LeftOut
    notices: list[str]
    wrong_side: dict[str, Bound]
    studies: dict[str, Scores]
    baseline: Baseline | None
    detector: DetectorScores | None
    coverage: list[CoverageStep]
    by_split: _GroupFigures
    by_source: _GroupFigures
    by_body_part: _GroupFigures
    review: ManualReview | None
    errors: list[Mistake]

    def as_json(self) -> dict[str, object]:
        return asdict(self)


def evaluation(joined: Joined, target: float, review: ManualReview | None) -> Evaluation:
    cases, outcome = joined.cases, joined.outcome
    sides = cases if outcome.column == MARKER else []
    studies = answers_by_rule([*cases, *joined.unlabelled], outcome)
    # Mixing the table's names with the model's would let its errors choose their own group.
    labelled_parts = any(case.row.body_part for case in cases)
    return Evaluation(
        **vars(score(cases, outcome)),
        outcome=outcome.column,
        truth=joined.truth,
        threshold=outcome.threshold,
        splits=joined.splits,
        where={column: list(values) for column, values in joined.where.items()},
        images=len(cases),
        patients=len({case.patient for case in cases}),
        failed=sum(case.predicted == FAILED for case in cases),
        left_out=joined.left_out,
        notices=list(_notices(joined)),
        wrong_side=wrong_side(sides, target) if sides else {},
        studies={name: score(calls, outcome) for name, calls in studies.items() if calls},
        baseline=baseline(sides, outcome),
        detector=detector(sides),
        coverage=coverage(sides),
        by_split=_groups(joined, lambda case: case.row.split or ""),
        by_source=_groups(joined, lambda case: case.row.source),
        by_body_part=_groups(
            joined, lambda c: (c.row if labelled_parts else c.prediction).body_part
        ),
        review=review,
        errors=[
            Mistake(case.row.file, case.truth, case.predicted, case.score, case.prediction.error)
            for case in worst_first(joined)
        ],
    )


def worst_first(joined: Joined) -> list[ScoredImage]:
    """Lists the errors: swapped sides, other wrong answers, then missing ones; surest first."""

    def rank(case: ScoredImage) -> tuple[bool, bool, bool, float, str]:
        sureness = abs(case.score - (joined.outcome.threshold or 0))
        unanswered = (case.predicted == FAILED, case.predicted == UNKNOWN)
        return not is_swap(case), *unanswered, -sureness, case.row.file

    return sorted((case for case in joined.cases if not case.right), key=rank)


def _notices(joined: Joined) -> Iterator[str]:
    cases, left_out = joined.cases, joined.left_out
    answered = [case for case in cases if case.predicted != FAILED]
    if seen := [split for split in joined.splits if split in ("train", "validation")]:
        yield f"A model looks better than it is on a split that it has seen: {', '.join(seen)}."
    if missing := len(left_out.no_prediction):
        floor = percentage(sum(case.right for case in cases), len(cases) + missing)
        yield (
            f"No prediction was found for {counted(missing, 'labelled image')}, so the figures are "
            f"of the rest. With those counted as wrong, the accuracy is {floor}."
        )
    if failed := sum(case.predicted == FAILED for case in cases):
        yield (
            f"{counted(failed, 'image')} failed. A failed image counts as wrong, "
            "and is left out of ROC curves."
        )
    if outside := len(left_out.not_applicable):
        yield (
            f"The audit did not apply to {counted(outside, 'labelled image')}, "
            "so the figures are of the rest."
        )
    yield from _origins(cases, sides=joined.outcome.column == MARKER)
    if len({(case.prediction.method, case.prediction.model) for case in answered}) > 1:
        yield "The predictions were made by more than one model or method."
    by_class = joined.outcome.column != MARKER and joined.outcome.threshold is None
    if by_class and (mixed := count_mixed(cases)):
        yield (
            f"The figures by study leave out {counted(mixed, 'study', 'studies')} whose images "
            "have different labels."
        )
    if joined.namesakes:
        yield (
            f"{counted(joined.namesakes, 'patient ID')} can be found in two splits, under "
            "different sources. They are taken for different people: if they are not, the test is "
            "unfair."
        )
    if unnamed := sum(not (c.row.patient and c.row.patient.kind == "patient") for c in cases):
        yield (
            f"The table names no patient for {counted(unnamed, 'image')}. If a patient has several "
            "images or studies, the intervals are too narrow: give the patient in a 'group' column."
        )


def _origins(cases: Sequence[ScoredImage], *, sides: bool) -> Iterator[str]:
    if copied := sum(case.row.label_from in ("header", "description") for case in cases):
        yield (
            f"Nobody has checked {counted(copied, 'label')} from a header or description against "
            "the image, so some errors may be the label's."
        ) + (_NO_BASELINE if sides and any(c.row.label_from == "header" for c in cases) else "")
    if reported := sum(case.row.label_from == "report" for case in cases):
        yield (
            f"Nobody has checked {counted(reported, 'label')} from a report against the image. "
            "A report is about a whole study, so the figures by study are the fairer ones."
        )
    if own := sum(
        case.row.label_from == "proposal" or (sides and case.row.boxes_from == "proposal")
        for case in cases
    ):
        yield (
            f"On {counted(own, 'image')}, the label or the boxes are a model's own proposal, "
            "which flatters that model."
        )


def _groups(joined: Joined, name_of: Callable[[ScoredImage], str]) -> _GroupFigures:
    members: dict[str, list[ScoredImage]] = defaultdict(list)
    for case in joined.cases:
        members[name_of(case)].append(case)
    if not any(members):
        return {}
    return {name: _figures(members[name], joined) for name in sorted(members)}


def _figures(
    cases: Sequence[ScoredImage], joined: Joined
) -> dict[str, Share | dict[str, float] | None]:
    def among(counts: Callable[[ScoredImage], bool], *truths: str) -> Share:
        return share((case.patient, counts(case)) for case in cases if case.truth in truths)

    if joined.outcome.column == MARKER:
        return {
            "accuracy": accuracy(cases),
            "read": among(lambda case: case.right, "L", "R", "both"),
            "swapped": share((c.patient, is_swap(c)) for c in cases if is_sided(c)),
            "invented": among(lambda case: case.predicted not in (UNKNOWN, FAILED), UNKNOWN),
        }
    if joined.outcome.threshold is None:
        return {"accuracy": accuracy(cases)}
    curve = roc((c.patient, c.truth == YES, c.score) for c in cases if c.predicted != FAILED)
    return {
        "accuracy": accuracy(cases),
        "sensitivity": among(lambda case: case.right, YES),
        "specificity": among(lambda case: case.right, NO),
        "auc": {"value": curve.auc, "low": curve.low, "high": curve.high} if curve else None,
    }
