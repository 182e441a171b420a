"""Everything that an evaluation finds, as the JSON and the report give it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

from sidemark.evaluation.baseline import Baseline, baseline
from sidemark.evaluation.cases import Case, Joined, LeftOut
from sidemark.evaluation.detector import Detector, detector
from sidemark.evaluation.notices import notices
from sidemark.evaluation.outcomes import FAILED, MARKER, NO, UNKNOWN, YES
from sidemark.evaluation.review import Review
from sidemark.evaluation.roc import roc
from sidemark.evaluation.safety import Step, coverage, is_sided, is_swap, wrong_side
from sidemark.evaluation.scores import Scores, accuracy, score
from sidemark.evaluation.shares import Bound, Share, share
from sidemark.evaluation.studies import study_calls
from sidemark.laterality.votes import StudyRule

Groups = dict[str, dict[str, Share | dict[str, float] | None]]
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
    """The inherited figures are per image. A part is None or empty where it does not apply."""

    outcome: str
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
    detector: Detector | None
    coverage: list[Step]
    by_split: Groups
    by_source: Groups
    by_body_part: Groups
    review: Review | None
    errors: list[Mistake]

    def as_json(self) -> dict[str, object]:
        return asdict(self)


def evaluation(joined: Joined, target: float, review: Review | None) -> Evaluation:
    cases, outcome = joined.cases, joined.outcome
    sides = cases if outcome.column == MARKER else []
    voters = [*cases, *joined.unlabelled] if sides else []
    studies = {rule.value: study_calls(voters, rule) for rule in StudyRule}
    # Mixing the table's names with the model's would let its errors choose their own group.
    labelled_parts = any(case.row.body_part for case in cases)
    return Evaluation(
        **vars(score(cases, outcome)),
        outcome=outcome.column,
        threshold=outcome.threshold,
        splits=joined.splits,
        where={column: list(values) for column, values in joined.where.items()},
        images=len(cases),
        patients=len({case.patient for case in cases}),
        failed=sum(case.predicted == FAILED for case in cases),
        left_out=joined.left_out,
        notices=list(notices(joined)),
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


def worst_first(joined: Joined) -> list[Case]:
    """The errors: swapped sides, other wrong answers, then missing ones; the surest first."""

    def rank(case: Case) -> tuple[bool, bool, bool, float, str]:
        sureness = abs(case.score - (joined.outcome.threshold or 0))
        unanswered = (case.predicted == FAILED, case.predicted == UNKNOWN)
        return not is_swap(case), *unanswered, -sureness, case.row.file

    return sorted((case for case in joined.cases if not case.right), key=rank)


def _groups(joined: Joined, name_of: Callable[[Case], str]) -> Groups:
    members: dict[str, list[Case]] = defaultdict(list)
    for case in joined.cases:
        members[name_of(case)].append(case)
    if not any(members):
        return {}
    return {name: _figures(members[name], joined) for name in sorted(members)}


def _figures(cases: Sequence[Case], joined: Joined) -> dict[str, Share | dict[str, float] | None]:
    def among(counts: Callable[[Case], bool], *truths: str) -> Share:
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
