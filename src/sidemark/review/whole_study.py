"""Says which other images of a study a reviewer's answer on one of them also stands for.

A study can hold both limbs, so an image is taken along only if its own marker gives that side, or
if nothing tells it apart from the image that was decided.
"""

from collections.abc import Sequence

from sidemark.findings.statuses import Proposal
from sidemark.laterality.approval import why_confirm
from sidemark.laterality.findings import Status, Verdict
from sidemark.laterality.sides import Side
from sidemark.review.decisions import why_no_side
from sidemark.store.cases import Case

MOST_IMAGES = 12
"""Nobody takes in more thumbnails than this at a glance, so a larger study goes image by image."""
_APPROVED = (Status.APPROVED, Status.RECORDED)


def taken_along(current: Proposal, study: Sequence[Proposal], side: Side) -> list[Proposal]:
    """Gives the other images that get this side too."""
    limbs = [each for each in study if not why_no_side(each.case)]
    if len(limbs) > MOST_IMAGES:
        return []
    one_limb = len({each.case.evidence.marker for each in limbs} - {None}) < 2 and not any(
        each.case.evidence.described_as_bilateral for each in limbs
    )
    together = [each for each in decided_together(current, study) if each.status in _APPROVED]
    return [
        each
        for each in limbs
        if each is not current
        and (each in together or _is_open(each, side))
        and (_marked_as(each.case, side) or (one_limb and _alike(each.case, current.case, side)))
    ]


def decided_together(current: Proposal, study: Sequence[Proposal]) -> list[Proposal]:
    """Gives the other images whose latest decision was made in one step with this one's."""
    if not (ours := current.decision):
        return []
    return [
        each
        for each in study
        if each is not current
        and each.decision
        and (each.decision.person, each.decision.at) == (ours.person, ours.at)
    ]


def _is_open(image: Proposal, side: Side) -> bool:
    if image.status in (*_APPROVED, Status.REJECTED):
        return False
    return image.case.evidence.recorded is not side or image.case.ruling.verdict is Verdict.CONFLICT


def _marked_as(case: Case, side: Side) -> bool:
    return case.evidence.shown is side and not why_confirm(case.evidence, case.ruling, side)


def _alike(case: Case, decided: Case, side: Side) -> bool:
    """Says whether each of its witnesses is silent, gives the side, or errs as the other's does."""
    if (case.body_part, case.evidence.two_limbs) != (decided.body_part, decided.evidence.two_limbs):
        return False
    # However the site hangs its views, two that look like opposite limbs may be just that.
    readings = (each.evidence.reading for each in (case, decided))
    if len({reading.anatomy.side for reading in readings if reading} - {None}) > 1:
        return False
    ours, theirs = _witnesses(case, side), _witnesses(decided, side)
    return all(own <= {None, side, *other} for own, other in zip(ours, theirs, strict=True))


def _witnesses(case: Case, side: Side) -> list[set[object]]:
    evidence = case.evidence
    return [
        {evidence.all_marked},
        {claim.side for claim in case.header.recorded},
        {claim.side for claim in case.header.described},
        {evidence.bones.side if evidence.bones else None},
        {(remark.field, remark.says) for remark in evidence.objections(side)},
    ]
