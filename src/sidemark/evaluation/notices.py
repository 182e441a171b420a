"""What a reader of the figures must know. No notice names a file or a patient."""

from collections.abc import Iterator, Sequence

from sidemark.audit.text import counted, share
from sidemark.evaluation.cases import Case, Joined
from sidemark.evaluation.outcomes import FAILED, MARKER

_NO_BASELINE = (
    " The recorded side is not scored until all are checked. If you have checked a random sample, "
    "score that with --where marker_from=review."
)


def notices(joined: Joined) -> Iterator[str]:
    cases, left_out = joined.cases, joined.left_out
    answered = [case for case in cases if case.predicted != FAILED]
    if seen := [split for split in joined.splits if split in ("train", "validation")]:
        yield f"A model looks better than it is on a split that it has seen: {', '.join(seen)}."
    if missing := len(left_out.no_prediction):
        floor = share(sum(case.right for case in cases), len(cases) + missing)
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


def _origins(cases: Sequence[Case], *, sides: bool) -> Iterator[str]:
    if copied := sum(case.row.label_from in ("header", "description") for case in cases):
        yield (
            f"Nobody has checked {counted(copied, 'label')} from a header or description against "
            "the image, so some errors may be the label's."
        ) + (_NO_BASELINE if sides and any(c.row.label_from == "header" for c in cases) else "")
    if own := sum(
        case.row.label_from == "proposal" or (sides and case.row.boxes_from == "proposal")
        for case in cases
    ):
        yield (
            f"On {counted(own, 'image')}, the label or the boxes are a model's own proposal, "
            "which flatters that model."
        )
