"""What a reader of the figures must know. No notice names a file or a patient."""

from collections.abc import Iterator

from sidemark.audit.text import counted, share
from sidemark.evaluation.cases import Joined
from sidemark.evaluation.outcomes import FAILED


def notices(joined: Joined) -> Iterator[str]:
    cases, left_out = joined.cases, joined.left_out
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
    if unnamed := sum(not case.row.patient for case in cases):
        yield (
            f"The table names no patient for {counted(unnamed, 'image')}. If a patient has several "
            "images or studies, the intervals are too narrow: give the patient in a 'group' column."
        )
