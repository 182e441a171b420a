"""Judges a study's images together, and notices a station that reads one side too often.

A letter fixed to a cassette, or one that the console adds to every image, reads like any marker.
Only the count gives it away.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from sidemark.laterality.approval import binomial_chance, exceeds
from sidemark.laterality.automatic import Refusal, StudyContext, grounds_for
from sidemark.laterality.evidence import Evidence, with_study_remarks
from sidemark.laterality.findings import Finding, Ruling, Verdict
from sidemark.laterality.sides import Choice, Side
from sidemark.laterality.site import Site
from sidemark.laterality.verdicts import rule_on
from sidemark.laterality.witnesses import UNPAIRED, Method
from sidemark.laterality.wording import automatic, needs_approval, qualified

Vote = tuple[Side | None, float]
"""It is a side and the confidence in it. None for an image or a study that has no side."""

_SIGN: dict[str | None, int] = {Side.LEFT: 1, Side.RIGHT: -1}
_UNDECIDED: Vote = (None, 0.0)
_AS_SHIPPED = Site()

PLAUSIBLE_SHARE = 0.6
"""It is the largest share of its studies that an ordinary station is taken to have on one side."""
_FALSE_ALARM_RATE = 0.001
_SUSPECT_SHARE, _MISS_RATE = 0.8, 0.01
"""A station with that share of its studies on one side seems to show both sides so seldom."""


class StudyRule(Choice):
    MAJORITY = "majority"
    SIGNED_MEAN = "signed_mean"
    STRICT_MAJORITY = "strict_majority"
    """The ensemble uses this one."""

    def decide(self, votes: Sequence[Vote]) -> Vote:
        if not votes:
            return _UNDECIDED
        if self is StudyRule.SIGNED_MEAN:
            return _signed_mean(votes)
        return _majority(votes) if self is StudyRule.MAJORITY else _strict_majority(votes)


def judge_study(
    images: Sequence[Evidence], site: Site = _AS_SHIPPED, rule: StudyRule | None = None
) -> list[Finding]:
    """Gives each image a finding, in the same order. The vote changes no verdict or proposal.

    Without a `rule`, it is that of the method that read the images.
    """
    images = with_study_remarks(images)
    series: dict[str, set[Side]] = defaultdict(set)
    for image in images:
        lettered = image.marker and not image.guessed  # a guess is not handed on to other images
        if image.in_scope and lettered and image.header.series_instance_uid:
            series[image.header.series_instance_uid].add(image.shown or Side.BOTH)
    marked = frozenset(filter(None, (image.sure_marker for image in images)))
    rulings = [rule_on(image, series[image.header.series_instance_uid], marked) for image in images]
    unmarked = [image for image in images if image.in_scope and not image.marker]

    rule = rule or _usual_rule(images)
    study_side, _ = rule.decide(list(_votes(images)))
    study = StudyContext(
        sides=frozenset(side for image in images for side in _sides_named(image)),
        suspected=frozenset(
            side
            for image in images
            if image.in_scope and image.reading
            for side in image.reading.suspected
        ),
        marked=marked,
        unmarked_bones=frozenset(i.bones.side for i in unmarked if i.bones and i.bones.may_object),
        has_conflict=any(
            ruling.verdict is Verdict.CONFLICT and not _only_its_bones_differ(image, series)
            for image, ruling in zip(images, rulings, strict=True)
        ),
        has_unreadable=any(ruling.verdict is Verdict.UNREADABLE for ruling in rulings),
        lacks_majority=rule is StudyRule.STRICT_MAJORITY and study_side is None,
    )
    return [
        Finding(image, _with_consequence(ruling, image, study, site), study_side)
        for image, ruling in zip(images, rulings, strict=True)
    ]


@dataclass(frozen=True)
class Tally:
    """Counts studies, since the views of one limb are not independent."""

    left: int = 0
    right: int = 0

    @property
    def implausible_side(self) -> Side | None:
        """Gives the side that is too common, if any, by an exact one-sided binomial test."""
        most, studies = max(self.left, self.right), self.left + self.right
        if not exceeds(most, studies, PLAUSIBLE_SHARE, _FALSE_ALARM_RATE):
            return None
        return Side.LEFT if self.left > self.right else Side.RIGHT

    @property
    def shows_both_sides(self) -> bool:
        """Says whether the rarer side is too common for a fixed letter, as 8 of 16 studies are."""
        fewer, studies = min(self.left, self.right), self.left + self.right
        if studies > 1000:  # the sum would be slow, and says much the same
            fewer, studies = fewer * 1000 // studies, 1000
        return binomial_chance(range(fewer), studies, 1 - _SUSPECT_SHARE) > 1 - _MISS_RATE

    def calls_for_hold(self, cleared: Side | None) -> bool:
        """Says whether to hold it. A clearing covers the side that a person saw, not the other."""
        return self.implausible_side not in (None, cleared)


def station_votes(study: Iterable[Evidence]) -> dict[str, Side]:
    """Gives the side of each station at which the study's single limbs all read the same one."""
    sides: dict[str, set[Side]] = defaultdict(set)
    for image in study:
        # A classifier's guesses could hide a false letter among them, or hold a sound station.
        if image.shown and image.shown is not Side.BOTH and not (image.two_limbs or image.guessed):
            sides[image.header.station].add(image.shown)
    return {station: read.pop() for station, read in sides.items() if len(read) == 1}


def _majority(votes: Iterable[Vote]) -> Vote:
    """Gives the side with most votes. A tie goes to the higher mean confidence, else to nobody."""
    confidences: dict[Side, list[float]] = defaultdict(list)
    for side, confidence in votes:
        if side:
            confidences[side].append(confidence)
    scores = {side: (len(cast), round(fmean(cast), 9)) for side, cast in confidences.items()}
    winners = [side for side, score in scores.items() if score == max(scores.values())]
    return (winners[0], scores[winners[0]][1]) if len(winners) == 1 else _UNDECIDED


def _signed_mean(votes: Iterable[Vote]) -> Vote:
    """Averages the confidences, up for left and down for right. Any other image counts as 0."""
    mean = round(fmean(_SIGN.get(side, 0) * confidence for side, confidence in votes), 9)
    return Side.LEFT if mean > 0 else Side.RIGHT if mean < 0 else None, abs(mean)


def _strict_majority(votes: Sequence[Vote]) -> Vote:
    """Asks for more than half of all the images, so one marked and one unmarked decide nothing."""
    winner = _majority(votes)
    return winner if 2 * sum(side is winner[0] for side, _ in votes) > len(votes) else _UNDECIDED


def _usual_rule(images: Iterable[Evidence]) -> StudyRule:
    ensemble = any(image.reading and image.reading.method is Method.ENSEMBLE for image in images)
    return StudyRule.STRICT_MAJORITY if ensemble else StudyRule.MAJORITY


def _only_its_bones_differ(image: Evidence, series: Mapping[str, set[Side]]) -> bool:
    """Says whether an unmarked image in conflict may simply be a view of the other limb."""
    if image.marker or not (image.reading and image.bones):
        return False
    boneless = replace(image, reading=replace(image.reading, bones=None))
    ruling = rule_on(boneless, series[image.header.series_instance_uid])
    return ruling.verdict is not Verdict.CONFLICT


def _with_consequence(ruling: Ruling, image: Evidence, study: StudyContext, site: Site) -> Ruling:
    if ruling.verdict is Verdict.MISSING and ruling.proposal:
        grounds = grounds_for(image, ruling.proposal, study, site)
        if isinstance(grounds, Refusal):
            reason = needs_approval(ruling.reason, grounds.because)
            return replace(ruling, reason=reason, obstacle=grounds.obstacle)
        reason = automatic(ruling.reason, grounds.agreeing)
        return replace(ruling, reason=reason, automatic=True, route=grounds.route)
    if ruling.verdict is Verdict.CONFLICT:
        clause = "a person must decide which is correct"
        if image.header.station in site.held_stations and image.marker:
            clause += ", and its station is on hold until someone has checked its markers"
        return replace(ruling, reason=qualified(ruling.reason, clause))
    return ruling


def _sides_named(image: Evidence) -> Iterator[Side]:
    if image.in_scope:
        yield from (claim.side for claim in image.claims if claim.side != UNPAIRED)
        if image.shown:
            yield image.shown
        elif image.two_limbs:
            yield Side.BOTH


def _votes(images: Iterable[Evidence]) -> Iterator[Vote]:
    """Yields each image's vote. Copies of one image vote once."""
    counted = set()
    for image in images:
        identity = (image.header.sop_instance_uid, image.reading)
        if image.in_scope and image.reading and identity not in counted:
            yield image.shown, image.reading.confidence
            if image.header.sop_instance_uid:
                counted.add(identity)
