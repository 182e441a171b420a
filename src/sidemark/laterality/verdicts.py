"""Gives an image its verdict, by the first rule that applies to its witnesses."""

from collections.abc import Set
from itertools import combinations

from sidemark.laterality import wording
from sidemark.laterality.evidence import Evidence
from sidemark.laterality.findings import Ruling, Verdict
from sidemark.laterality.sides import Saying, Side, combine
from sidemark.laterality.witnesses import UNPAIRED, Claim


def rule_on(image: Evidence, series: Set[Side], study: Set[Side] = frozenset()) -> Ruling:
    """Gives a ruling, never an automatic one.

    `series` holds the sides that its series shows, and `study` those of its study's sure markers.
    """
    if not image.in_scope:
        return Ruling(Verdict.NOT_APPLICABLE, wording.out_of_scope(image))
    if image.reading is None:
        return Ruling(Verdict.UNREADABLE, wording.unreadable(image))
    if disagreement := _disagreement(image, series) or _objection(image):
        return Ruling(Verdict.CONFLICT, disagreement, image.shown)
    proposal = None if _has_recorded_side(image) else _proposal(image, series, study)
    if disagreement := _bones_against(image, proposal):
        return Ruling(Verdict.CONFLICT, disagreement)
    if proposal:
        side, grounds = proposal
        reason = wording.missing(grounds, unpaired=bool(image.recorded))
        return Ruling(Verdict.MISSING, reason, side)
    if image.marker is None:
        return Ruling(Verdict.UNMARKED, wording.unmarked(image))
    return Ruling(Verdict.OK, wording.agreement(image))


def _disagreement(image: Evidence, series: Set[Side]) -> str | None:
    """Says how two witnesses name different sides, or one contradicts itself, if they do."""
    for one, other in (*combinations(image.header.recorded, 2), *combinations(image.claims, 2)):
        if one.side != other.side and not _covered_by_bilateral(image, one.side, other):
            return wording.header_disagrees(image, one, other)
    if image.markers_disagree:
        return wording.markers_disagree(image)
    for claim in image.claims:
        if image.shown not in (None, claim.side) and not _covered_by_bilateral(
            image, image.shown, claim
        ):
            return wording.image_disagrees(image, claim)
    if not _has_recorded_side(image) and (side := _series_side(image, series)):
        for claim in image.claims:
            if claim.side is not side:
                return wording.series_disagrees(claim, side)
    return None


def _objection(image: Evidence) -> str | None:
    """Says how a text speaks against the recorded side, if one does.

    Any text is enough where Sidemark wrote the side. Else it must be a technologist's correction,
    which both doubts the marker and names the other side.
    """
    if not isinstance(image.recorded, Side):
        return None
    objections = image.objections(image.recorded)
    if objections and image.header.written_unattended:
        return wording.written_against(image, objections)
    doubting = {each.field for each in objections if each.says is Saying.DOUBT}
    naming = {each.field for each in objections if each.says in (Saying.LEFT, Saying.RIGHT)}
    corrections = [each for each in objections if each.field in doubting & naming]
    return wording.corrected_in_words(image, corrections) if corrections else None


def _bones_against(image: Evidence, proposal: tuple[Side, str] | None) -> str | None:
    """Says how trusted anatomy goes against the side on which the other witnesses agree."""
    if not (image.bones and image.bones.may_object):
        return None
    if image.shown:
        proposal = image.shown, wording.what_it_shows(image)
    elif isinstance(image.recorded, Side):
        proposal = image.recorded, wording.says(image.header.recorded[0])
    if proposal and proposal[0] not in (image.bones.side, Side.BOTH):
        return wording.bones_disagree(image, proposal[1])
    return None


def _covered_by_bilateral(image: Evidence, side: str | None, claim: Claim) -> bool:
    """Lets a series "Both knees standing" in a study "Left knee" rightly show both."""
    return side is Side.BOTH and image.described_as_bilateral and claim in image.header.described


def _has_recorded_side(image: Evidence) -> bool:
    return image.recorded not in (None, UNPAIRED)


def _proposal(image: Evidence, series: Set[Side], study: Set[Side]) -> tuple[Side, str] | None:
    """Gives a side and its grounds: from the marker, the series, the description or the study."""
    if image.shown:
        return image.shown, wording.what_it_shows(image)
    if side := _series_side(image, series):
        return side, wording.series_shows(side)
    # One side does not fit two limbs, nor does `both` fit one.
    for claim in image.header.described[: 1 if image.two_limbs else None]:
        if claim.side != UNPAIRED and (claim.side is Side.BOTH) == image.two_limbs:
            return claim.side, wording.says(claim)
    if image.bones and study == {image.bones.side} and not image.described_as_bilateral:
        return image.bones.side, wording.study_shows(image.bones.side)
    return None


def _series_side(image: Evidence, series: Set[Side]) -> Side | None:
    """Gives the side that an unmarked limb can take from the marked images of its series."""
    side = combine(series)
    return None if image.marker or image.two_limbs or side is Side.BOTH else side
