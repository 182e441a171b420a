"""Defines what an image shows and what its header claims, each apart from the other."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Final, Literal

from sidemark.laterality.sides import Choice, Remark, Side, combine

Chances = dict[str, dict[str, float]]
"""Maps each head of the classifier to the probability of each class."""
Box = tuple[int, int, int, int]  # x0, y0, x1, y1 in stored pixels

UNPAIRED: Final = "unpaired"

NOT_LIMBS = frozenset(
    ["ILIUM", "MASTOID", "MAXILLA", "ORBIT", "RIB", "SCJOINT", "SIJOINT", "TMJ", "ZYGOMA"]
)
"""These are paired, but taken with the other side in view: a marker may show only orientation."""

_TERMS = {
    "hand": "HAND WRIST FINGER THUMB",
    "forearm": "FOREARM RADIUS ULNA RADIUSULNA",
    "elbow": "ELBOW",
    "humerus": "HUMERUS",
    "shoulder": "SHOULDER CLAVICLE SCAPULA ACJOINT",
    "pelvis": "PELVIS SIJOINT ILIUM",
    "hip": "HIP",
    "femur": "FEMUR THIGH",
    "knee": "KNEE PATELLA",
    "tibia": "TIBIA FIBULA TIBIAFIBULA LEG",
    "ankle": "ANKLE",
    "foot": "FOOT TOE CALCANEUS SESAMOID",
    "trunk": "CHEST ABDOMEN RIB STERNUM SCJOINT TSPINE LSPINE",
    "other": "CSPINE SSPINE COCCYX NECK SKULL HEAD JAW ORBIT MASTOID MAXILLA TMJ ZYGOMA",
}
REGIONS = {term: region for region, terms in _TERMS.items() for term in terms.split()}
"""Maps each Body Part Examined term to the coarser word that labels and the networks use."""


class Method(Choice):
    """Says which networks give an image its side."""

    DETECTOR = "detector"
    CLASSIFIER = "classifier"
    ENSEMBLE = "ensemble"


class Source(StrEnum):
    PIXELS = "pixels"
    OVERLAY = "overlay"
    PRESENTATION_STATE = "presentation_state"
    CLASSIFIER = "classifier"  # the image as a whole, with no letter to point at


class Doubt(StrEnum):
    """Says why a marker that was read is still not enough to write a side with nobody looking."""

    LOW_CONFIDENCE = "low_confidence"
    CUT_OFF = "cut_off"
    IN_CORNER = "in_corner"
    RIVAL_LETTER = "rival_letter"
    """Something else on the image may be the other side's letter."""
    STATE_NOT_AUDITED = "state_not_audited"
    """Its presentation state was received, but the archive may have deleted it since."""
    CLASSIFIER_ONLY = "classifier_only"
    """No letter was read that says the same."""
    CLASSIFIER_DIFFERS = "classifier_differs"
    """The classifier leans to the other side, or to there being no marker."""
    OVERRULED = "overruled"
    """The ensemble gave the image the other side."""


class Limbs(StrEnum):
    ONE = "one"
    BOTH = "both"
    UNCLEAR = "unclear"


@dataclass(frozen=True)
class Marker:
    side: Side
    box: Box | None
    """It is None for the classifier's side, and for a presentation state's text with no place."""
    confidence: float
    mirrored: bool
    source: Source = Source.PIXELS
    doubt: Doubt | None = None
    typed: bool = False
    """It is upright, as a console draws one, so it may come from the recorded side's button."""


@dataclass(frozen=True)
class Anatomy:
    body_part: str
    """It is hand, forearm, elbow, humerus, shoulder, pelvis, hip, femur, knee, tibia, ankle, foot
    or trunk."""
    limbs: Limbs
    """A pelvis and a trunk count as `BOTH`."""
    view: str
    surely_one_limb: bool  # whether "one limb" clears the model's near-zero-error threshold
    side: Side | None = None
    """It is the side that the bones show, if the view is hung the usual way. A verdict rests only
    on `Bones`."""
    side_confidence: float = 0.0

    @property
    def paired(self) -> bool:
        return self.body_part not in ("pelvis", "trunk")


@dataclass(frozen=True)
class Bones:
    """Holds the side that the bones show, in a view on which the site has shown them right."""

    side: Side
    may_object: bool  # whether they are right often enough to go against a marker
    sure: bool  # and to stand in for one


@dataclass(frozen=True)
class Reading:
    markers: tuple[Marker, ...]
    """Holds those that clear the threshold for reporting, most confident first."""
    anatomy: Anatomy
    suspected: tuple[Side, ...] = ()
    """Holds each side that something in the pixels or overlays may name, whether read or not."""
    method: Method = Method.DETECTOR
    remarks: tuple[Remark, ...] = ()
    """These come from the loose reading of the text in its pixels and overlays."""
    bones: Bones | None = None  # which only a site's profile gives

    @property
    def standing(self) -> tuple[Marker, ...]:
        return tuple(marker for marker in self.markers if marker.doubt is not Doubt.OVERRULED)

    @property
    def side(self) -> Side | None:
        return combine(marker.side for marker in self.standing)

    @property
    def confidence(self) -> float:
        """Gives the confidence of the least sure side among those read, and 0 when none was."""
        sides = {marker.side for marker in self.standing}
        best = (max(m.confidence for m in self.standing if m.side is side) for side in sides)
        return min(best, default=0.0)


def overlap(one: Box, other: Box) -> float:
    """Gives the intersection over union of two boxes."""
    width = min(one[2], other[2]) - max(one[0], other[0])
    height = min(one[3], other[3]) - max(one[1], other[1])
    shared = max(width, 0) * max(height, 0)
    areas = sum(abs((x1 - x0) * (y1 - y0)) for x0, y0, x1, y1 in (one, other))
    return shared / (areas - shared)


@dataclass(frozen=True)
class Claim:
    field: str  # the attribute's readable name, such as "Image Laterality" or "Series Description"
    side: Side | Literal["unpaired"]
    """Only a recorded claim can be `UNPAIRED`."""


@dataclass(frozen=True, repr=False)
class People:
    """Says who made an image and whom it is of. Each is empty where the header does not say."""

    operator: str = ""
    patient: str = ""  # a digest, which the store keys before it keeps it
    patient_id: str = ""  # likewise, of the Patient ID alone, which is all that an order may give


@dataclass(frozen=True)
class HeaderFacts:
    """Holds a header's facts, with no patient's name or ID or free text. Absent text is empty."""

    study_instance_uid: str = ""
    series_instance_uid: str = ""
    sop_instance_uid: str = ""
    sop_class_uid: str = ""
    modality: str = ""
    station: str = ""
    study_date: str = ""  # as YYYY-MM-DD
    study_time: str = ""  # as HH:MM, by the modality's clock
    accession_number: str = ""
    for_processing: bool = False
    out_of_scope: str | None = None
    """Says what the object is, such as "a CT image", when it is not a projection radiograph."""
    body_part: str | None = None
    """It is a Body Part Examined term, such as "HAND", whichever field and language named it."""
    paired: bool | None = None
    """It is None when the header names no known part, or its fields leave the question open."""
    recorded: tuple[Claim, ...] = ()
    """These come from the laterality attributes and coded modifiers, Image Laterality first."""
    described: tuple[Claim, ...] = ()  # from the descriptions, the most specific field first
    ordered_limb: str | None = None
    """It is the term for a limb that the order names, where `body_part` is an unpaired part."""
    remarks: tuple[Remark, ...] = ()  # from the loose reading of every text
    written_unattended: bool = False
    """Says whether Sidemark wrote the recorded side, with no note that a person approved it."""
    filled: bool = False  # whether Sidemark wrote the recorded side where there was none
    phrases: tuple[str, ...] = ()
    """Holds each description and procedure code as its field, a colon and a digest of its text."""
    rejects: tuple[str, ...] = ()  # the SOP Instance UIDs that it names, if it is a rejection note
    people: People = field(default=People(), compare=False, repr=False)
    """No rule needs them. They are stored apart, and a header that is read back has none."""


@dataclass(frozen=True)
class StateText:
    """Holds a text that a presentation state draws. It may hold a name: never store it."""

    sop_instance_uid: str  # of the image
    text: str
    box: Box | None  # None when the text is placed on the display and not on the image
