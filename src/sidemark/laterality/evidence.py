"""Holds the four witnesses of one image: recorded side, described side, marker and anatomy."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from sidemark.laterality.marks import Features
from sidemark.laterality.sides import Remark, Saying, Side, combine
from sidemark.laterality.witnesses import (
    REGIONS,
    UNPAIRED,
    Anatomy,
    Bones,
    Claim,
    HeaderFacts,
    Limbs,
    Marker,
    Reading,
    Source,
)

REJECTED = "an image that a rejection note has withdrawn"
_NEAR_THE_TRUNK = ("shoulder", "humerus", "hip", "femur")
"""A chest or a pelvis is now and then seen as one of these, so one guess is not enough."""


@dataclass(frozen=True)
class Evidence:
    header: HeaderFacts
    reading: Reading | None = None  # None when the pixels were not needed, or could not be decoded
    error: str | None = None
    uid_reused: bool = False
    """Says whether a different image in the same source has this one's SOP Instance UID."""
    study_remarks: tuple[Remark, ...] = ()
    """Holds those of its study's files that bear on it, as `with_study_remarks` gives them."""

    @property
    def in_scope(self) -> bool:
        """Says whether it has a side: by the body part in its header, or else by its pixels."""
        if not needs_pixels(self.header):
            return False
        if self.header.paired or self.reading is None:
            return True
        if self.header.ordered_limb:
            return _shows_the_ordered_limb(self.header, self.reading.anatomy)
        return self.reading.anatomy.paired

    @property
    def body_part(self) -> str | None:
        """Gives the ordered limb if one is shown, else the header's term, else what is seen."""
        if self.reading is None:
            return self.header.body_part
        ordered = self.header.ordered_limb if self.in_scope else None
        return ordered or self.header.body_part or self.reading.anatomy.body_part.upper()

    @property
    def recorded(self) -> Side | Literal["unpaired"] | None:
        return next((claim.side for claim in self.header.recorded), None)

    @property
    def described(self) -> Side | None:
        return next((c.side for c in self.header.described if c.side != UNPAIRED), None)

    @property
    def described_as_bilateral(self) -> bool:
        return any(claim.side is Side.BOTH for claim in self.header.described)

    @property
    def own_remarks(self) -> tuple[Remark, ...]:
        return self.header.remarks + (self.reading.remarks if self.reading else ())

    @property
    def outdated(self) -> bool:
        """Says whether an earlier release, which read fewer texts, examined any of its study."""
        return any(each.says is Saying.UNREAD for each in self.own_remarks + self.study_remarks)

    def objections(self, side: Side) -> list[Remark]:
        """Gives the remarks that speak against this side, doubts first."""
        fitting = {Saying(side), Saying.UNREAD}
        if side is Side.BOTH:
            fitting |= {Saying.LEFT, Saying.RIGHT}
        if self.described_as_bilateral:
            fitting.add(Saying.BOTH)
        remarks = dict.fromkeys(self.own_remarks + self.study_remarks)
        against = [remark for remark in remarks if remark.says not in fitting]
        return sorted(against, key=lambda remark: remark.says is not Saying.DOUBT)

    @property
    def markers(self) -> tuple[Marker, ...]:
        return self.reading.markers if self.reading else ()

    @property
    def marker(self) -> Side | None:
        return self.reading.side if self.reading else None

    @property
    def sure_marker(self) -> Side | None:
        """Gives the side of a single limb whose marker is in no doubt."""
        sure = any(marker.doubt is None for marker in self.markers) and not self.two_limbs
        return self.shown if sure and self.shown is not Side.BOTH else None

    @property
    def bones(self) -> Bones | None:
        return self.reading.bones if self.reading and not self.two_limbs else None

    @property
    def all_marked(self) -> Side | None:
        """Gives the side as `marker` does, but with any letter that the ensemble overruled."""
        return combine(marker.side for marker in self.markers)

    @property
    def guessed(self) -> bool:
        """Says whether the classifier gives a side where no letter was read."""
        return {marker.source for marker in self.markers} == {Source.CLASSIFIER}

    @property
    def two_limbs(self) -> bool:
        return self.reading is not None and (
            self.reading.anatomy.limbs is Limbs.BOTH or not self.reading.anatomy.paired
        )

    @cached_property
    def claims(self) -> tuple[Claim, ...]:
        """Gives the claims that name a side. A description of `both` fits either limb."""
        recorded = (claim for claim in self.header.recorded if claim.side != UNPAIRED)
        described = (claim for claim in self.header.described if claim.side is not Side.BOTH)
        return (*recorded, *described)

    @property
    def markers_disagree(self) -> bool:
        """Says whether left and right are both marked, with no two limbs to explain it."""
        if self.reading is None or self.all_marked is not Side.BOTH or self.two_limbs:
            return False
        one_source = len({marker.source for marker in self.markers}) == 1
        return self.reading.anatomy.limbs is Limbs.ONE or not one_source

    @cached_property
    def shown(self) -> Side | None:
        """Gives the side of the image by its own marker and anatomy, where they give one."""
        if self.reading is None or self.marker is None:
            return None
        if not self.in_scope or self.markers_disagree:
            return None
        if not self.two_limbs:
            return self.marker
        # Ribs and hips are rightly taken with the trunk in view, so there a marker may confirm
        # the side that the header gives. Otherwise it shows only orientation.
        claimed = combine(claim.side for claim in self.claims if claim.side != UNPAIRED)
        confirms = not self.reading.anatomy.paired and claimed is self.all_marked
        return self.all_marked if confirms else Side.BOTH


@dataclass(frozen=True)
class FileEvidence:
    """Holds all that is learnt from one file."""

    evidence: Evidence | None  # None for a stray file
    state_markers: tuple[tuple[str, Marker], ...] = ()
    """Holds those that this file puts on other images, by their SOP Instance UID."""
    features: Features | None = None


def needs_pixels(header: HeaderFacts) -> bool:
    return header.out_of_scope is None and header.paired is not False


def with_rejections(study: Sequence[Evidence]) -> list[Evidence]:
    """Puts the images that a note of the study rejects out of scope.

    Their markers can still object, since the repeat may be the one that is marked wrongly.
    """
    rejected = {uid for each in study for uid in each.header.rejects}

    def set_aside(image: Evidence) -> Evidence:
        marked = [Remark("a rejected image", Saying(image.marker))] if image.marker else []
        remarks = (*image.header.remarks, *marked)
        return replace(image, header=replace(image.header, out_of_scope=REJECTED, remarks=remarks))

    return [set_aside(e) if e.header.sop_instance_uid in rejected else e for e in study]


def with_study_remarks(study: Sequence[Evidence]) -> list[Evidence]:
    """Gives each image the remarks of the other files of its study.

    In a bilateral study another file rightly names the other side, unless its text is drawn on
    this image.
    """
    every = dict.fromkeys(remark for each in study for remark in each.own_remarks)
    drawn_on = defaultdict(list)
    for remark in every:
        drawn_on[remark.about].append(remark)
    anywhere = tuple(dict.fromkeys(replace(remark, about="") for remark in every))
    sideless = tuple(r for r in anywhere if r.says not in (Saying.LEFT, Saying.RIGHT))

    def bearing_on(image: Evidence) -> tuple[Remark, ...]:
        if not image.described_as_bilateral:
            return anywhere
        return (*sideless, *drawn_on[image.header.sop_instance_uid or "no UID"])

    return [replace(image, study_remarks=bearing_on(image)) for image in study]


def _shows_the_ordered_limb(header: HeaderFacts, anatomy: Anatomy) -> bool:
    """Says whether the pixels outweigh attributes that name an unpaired part."""
    as_ordered = anatomy.body_part == REGIONS.get(header.ordered_limb or "")
    if header.body_part not in ("CHEST", "ABDOMEN", "PELVIS"):
        # The network has no answer for a skull or a neck, so it may call one any limb.
        return anatomy.surely_one_limb and as_ordered
    if anatomy.body_part in _NEAR_THE_TRUNK:
        return anatomy.surely_one_limb or (as_ordered and anatomy.limbs is Limbs.ONE)
    return anatomy.paired
