"""Draws a bounded sample of whole studies, and gives each limb the side that it is known by."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from sqlalchemy import Connection

from sidemark.laterality.evidence import Evidence
from sidemark.laterality.marks import Features
from sidemark.laterality.self_test import recorded_side
from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import Limbs
from sidemark.store.decisions import Action, Decision, decisions_among
from sidemark.store.evidence import StoredImage, load_studies
from sidemark.store.features import load_features, sample_for_learning
from sidemark.store.self_test import constant_stations

_MOST_RECORDED, _MOST_DECIDED, _MOST_OTHERS = 10_000, 3_000, 2_000
"""Images. Their studies are taken whole."""
_LARGEST_STUDY = 100
ONE_SIDE = (Side.LEFT, Side.RIGHT)


class Teacher(Enum):
    PERSON = auto()
    HEADER = auto()
    ORDER = auto()
    """It is wrong too often to prove a reading wrong, but adds to what the others teach."""


@dataclass(frozen=True, eq=False)
class Example:
    file_id: int
    evidence: Evidence
    features: Features | None
    side: Side | None = None
    teacher: Teacher | None = None

    @property
    def station(self) -> str:
        return self.evidence.header.station

    @property
    def is_decided(self) -> bool:
        return self.teacher is Teacher.PERSON

    @property
    def is_independent(self) -> bool:
        return self.teacher in (Teacher.PERSON, Teacher.HEADER)


Study = Sequence[Example]


def draw_studies(db: Connection) -> Iterator[Study]:
    constant = constant_stations(db)
    for page in sample_for_learning(db, _MOST_RECORDED, _MOST_DECIDED, _MOST_OTHERS):
        features = load_features(db, page)
        latest = {each.sop_instance_uid: each for each in decisions_among(db, page)}
        for stored in load_studies(db, page):
            # A copy in another folder is the same image.
            images = {
                each.evidence.header.sop_instance_uid or each.file_id: each for each in stored
            }
            if len(images) <= _LARGEST_STUDY:
                yield list(_examples(list(images.values()), features, latest, constant))


def _examples(
    study: Sequence[StoredImage],
    features: Mapping[int, Features],
    latest: Mapping[str, Decision],
    constant_stations: Container[str],
) -> Iterator[Example]:
    limbs = (each.evidence for each in study if each.evidence.in_scope)
    claimed = {claim.side for each in limbs for claim in each.claims}
    for stored in study:
        image, header = stored.evidence, stored.evidence.header
        decision = latest.get(header.sop_instance_uid) if header.sop_instance_uid else None
        side, teacher = None, None
        if decision and decision.action is not Action.WITHDRAW:
            side, teacher = decision.side, Teacher.PERSON
        elif len(claimed) == 1 or image.described_as_bilateral:  # else one of them is wrong
            its_own = not (header.filled or header.written_unattended)
            if its_own and header.station not in constant_stations and recorded_side(image):
                side, teacher = recorded_side(image), Teacher.HEADER
            elif not image.described_as_bilateral:
                side, teacher = image.described, Teacher.ORDER
        if side in ONE_SIDE and _shows_one_limb(image):
            yield Example(stored.file_id, image, features.get(stored.file_id), side, teacher)
        else:
            yield Example(stored.file_id, image, features.get(stored.file_id))


def _shows_one_limb(image: Evidence) -> bool:
    if image.reading is None or not image.in_scope or image.two_limbs:
        return False
    return image.reading.anatomy.limbs is Limbs.ONE
