"""Decides when a missing side may be written with no person looking, and by which route."""

from collections.abc import Iterator
from dataclasses import dataclass

from sidemark.laterality import wording
from sidemark.laterality.evidence import Evidence
from sidemark.laterality.findings import Obstacle, Route
from sidemark.laterality.sides import Side
from sidemark.laterality.site import Dimension, Site, SiteRule
from sidemark.laterality.witnesses import NOT_LIMBS, UNPAIRED, Doubt, Limbs, Method

_DOUBTS = {
    Doubt.LOW_CONFIDENCE: "the letter was not read surely enough",
    Doubt.CUT_OFF: "the letter is cut off by the edge of the image",
    Doubt.IN_CORNER: "a letter so tight in the corner may be a mark on the cassette",
    Doubt.RIVAL_LETTER: "something else on the image may be the other side's letter",
    Doubt.STATE_NOT_AUDITED: "the audit did not find the presentation state that was received",
    Doubt.CLASSIFIER_ONLY: "only the classifier gives that side",
    Doubt.CLASSIFIER_DIFFERS: "the classifier does not agree with the letter that was read",
}
_BONES, _ORDER, _SIBLING = "the bones agree", "the order agrees", "another image's marker agrees"


@dataclass(frozen=True)
class StudyContext:
    sides: frozenset[Side]
    """Holds every side that a limb image of the study shows, records or is described as."""
    suspected: frozenset[Side]
    """Holds every side that a letter on one of them may name, though too unsurely to be read."""
    marked: frozenset[Side]  # the sides of the sure markers on its single limbs
    unmarked_bones: frozenset[Side]  # the sides that trusted anatomy sees on its unmarked limbs
    has_conflict: bool  # other than of the bones on an unmarked image
    has_unreadable: bool
    lacks_majority: bool  # whether its rule asks for a majority, and it has none


@dataclass(frozen=True)
class Refusal:
    obstacle: Obstacle
    because: str


@dataclass(frozen=True)
class Grounds:
    route: Route
    agreeing: tuple[str, ...] = ()  # the second witnesses that it rests on, each as a clause


def grounds_for(image: Evidence, side: Side, study: StudyContext, site: Site) -> Grounds | Refusal:
    """Gives the route by which a missing side is automatic, or the first condition that fails."""
    if image.header.station in site.held_stations:
        because = "its station is on hold until someone has checked its markers"
        return Refusal(Obstacle.STATION_HOLD, because)
    grounds = _route(image, side, study)
    if (image.shown or isinstance(grounds, Grounds)) and (objections := image.objections(side)):
        return Refusal(Obstacle.OBJECTION, wording.objects(image, objections))
    if image.marker is None and isinstance(grounds, Refusal):
        return grounds
    if refusal := next(_of_the_part(image, side), None):
        return refusal
    if isinstance(grounds, Refusal):
        return grounds
    refusals = (*_of_the_study(image, side, study), *_of_the_site(image, grounds.route, site))
    return next(iter(refusals), grounds)


def _route(image: Evidence, side: Side, study: StudyContext) -> Grounds | Refusal:
    """Adds up the witnesses. One of them is always the image's own pixels."""
    assert image.reading
    reading, bones = image.reading, image.bones
    by_bones = (_BONES,) * bool(bones and bones.side is side)
    others = tuple(_other_witnesses(image, side, study))
    rival = bool(set(reading.suspected) - {side})
    # A pair of limbs is symmetric, so bones that plainly show a side are those of one.
    one_limb = reading.anatomy.surely_one_limb or (by_bones and reading.anatomy.limbs is Limbs.ONE)
    one_limb = one_limb and not image.two_limbs

    if image.marker is None:
        seen = by_bones and bones and (bones.sure or side in reading.suspected)
        if seen and others and one_limb and not rival and not reading.markers:
            return Grounds(Route.UNMARKED_VIEW, by_bones + others)
        return Refusal(Obstacle.NO_MARKER, "no marker was read on this image itself")
    if reading.method is Method.CLASSIFIER:
        because = "the classifier alone was used, and no letter was looked for"
        return Refusal(Obstacle.UNSURE_MARKER, because)
    doubts = [marker.doubt for marker in image.markers]
    if Doubt.CLASSIFIER_DIFFERS in doubts:
        return Refusal(Obstacle.UNSURE_MARKER, _DOUBTS[Doubt.CLASSIFIER_DIFFERS])
    if Doubt.RIVAL_LETTER in doubts or rival:
        return Refusal(Obstacle.RIVAL_LETTER, _DOUBTS[Doubt.RIVAL_LETTER])

    agreeing: tuple[str, ...] = ()
    if doubts[0] and all(doubts):
        if {Doubt.LOW_CONFIDENCE, Doubt.CUT_OFF} & {*doubts} and (by_bones or not bones):
            agreeing = by_bones + others
        elif Doubt.IN_CORNER in doubts:  # a cassette's letter would agree with every left order
            agreeing = by_bones
        if not agreeing:
            return Refusal(Obstacle.UNSURE_MARKER, _DOUBTS[doubts[0]])
    if not one_limb:
        return Refusal(Obstacle.TWO_LIMBS, "the image may show more than a single limb")
    if agreeing or not reading.anatomy.surely_one_limb:
        return Grounds(Route.CONFIRMED_MARKER, agreeing or by_bones)
    return Grounds(Route.SURE_MARKER)


def _other_witnesses(image: Evidence, side: Side, study: StudyContext) -> Iterator[str]:
    if not image.described_as_bilateral:  # or neither says which of the two limbs this is
        if any(claim.side is side for claim in image.header.described):
            yield _ORDER
        if side in study.marked:
            yield _SIBLING


def _of_the_part(image: Evidence, side: Side) -> Iterator[Refusal]:
    header = image.header
    if side is Side.BOTH:
        yield Refusal(Obstacle.BOTH_LIMBS, "only a single limb is given a side automatically")
    if header.ordered_limb:
        because = "the order names a limb, but the image's own attributes name an unpaired part"
        yield Refusal(Obstacle.BODY_PART, because)
    if header.body_part and not header.paired:
        yield Refusal(Obstacle.BODY_PART, "the header does not name a paired body part")
    if header.body_part in NOT_LIMBS:
        because = "an image of this part of the head or trunk can show both sides"
        yield Refusal(Obstacle.BODY_PART, because)


def _of_the_study(image: Evidence, side: Side, study: StudyContext) -> Iterator[Refusal]:
    if not (image.header.study_instance_uid and image.header.sop_instance_uid):
        yield Refusal(Obstacle.UIDS, "the file lacks the UIDs that tie it to its study")
    if image.uid_reused:
        yield Refusal(Obstacle.UIDS, "a different image has the same SOP Instance UID")
    if study.has_conflict:
        yield Refusal(Obstacle.STUDY_CONFLICT, "another image of this study has a conflict")
    if study.has_unreadable:
        yield Refusal(Obstacle.STUDY_UNREADABLE, "another file of this study cannot be read")
    if not image.described_as_bilateral:
        if study.sides - {side}:
            because = "the study also holds the other side and is not described as bilateral"
            yield Refusal(Obstacle.OTHER_SIDE, because)
        if study.suspected - {side}:
            because = "another image of this study may carry the other side's letter"
            yield Refusal(Obstacle.OTHER_SIDE, because)
        # That is a view for comparison, or else this image's marker is the wrong one.
        vouched = image.marker and image.bones and image.bones.side is side
        if study.unmarked_bones - {side} and not vouched:
            because = "the bones on an unmarked image of this study seem to be the other side's"
            yield Refusal(Obstacle.OTHER_SIDE, because)
    if study.lacks_majority:
        because = "no side is read on more than half of the study's images"
        yield Refusal(Obstacle.NO_MARKER, because)
    if image.outdated:
        because = "an earlier release examined its study and read fewer of its texts"
        yield Refusal(Obstacle.OUTDATED, f"{because}; audit it again")


def _of_the_site(image: Evidence, route: Route, site: Site) -> Iterator[Refusal]:
    """These come last, so that the count of each is what a site's rule or review would release."""
    header, station = image.header, image.header.station
    for dimension, name in (
        (Dimension.STATION, station),
        (Dimension.ROUTE, route),
        (Dimension.BODY_PART, image.body_part),
    ):
        if (dimension, name) in site.failed:
            because = f"its {dimension.replace('_', ' ')} failed the self-test"
            yield Refusal(Obstacle.SELF_TEST, because)
    if not header.paired:
        one_limb = image.reading and image.reading.anatomy.surely_one_limb
        if not ((SiteRule.NO_BODY_PART, station) in site.rules and one_limb):
            yield Refusal(Obstacle.NO_BODY_PART, "the header does not name a paired body part")
    if image.recorded == UNPAIRED and (SiteRule.DEFAULT_UNPAIRED, station) not in site.rules:
        yield Refusal(Obstacle.RECORDED_UNPAIRED, "that would overwrite what was recorded")
