"""Reads the sides that an object records in its attributes or a presentation state's texts."""

import re
from collections.abc import Iterator
from typing import Literal

from pydicom import Dataset

from sidemark.dicom.attributes import code, first, items, numbers, text, texts
from sidemark.dicom.descriptions.vocabulary import PLAIN_SIDE_WORDS
from sidemark.dicom.descriptions.words import fold
from sidemark.dicom.scope import is_presentation_state, sop_class
from sidemark.laterality.sides import Alphabet, Side
from sidemark.laterality.witnesses import UNPAIRED, Box, Claim, StateText

_VALUES: dict[str, Side | Literal["unpaired"]] = {
    "L": Side.LEFT,
    "R": Side.RIGHT,
    "B": Side.BOTH,
    "U": UNPAIRED,
    # The rest is not standard. Taking it for "nothing recorded" would let a fix overwrite it.
    "UNPAIRED": UNPAIRED,
    **dict.fromkeys(["LT", "LI", "G", "I", "E", "S", "SX", "SIN"], Side.LEFT),
    **dict.fromkeys(["RT", "RE", "D", "DX", "DER", "DIR"], Side.RIGHT),
    **dict.fromkeys(["LR", "RL", "L/R", "R/L", "RIGHT AND LEFT"], Side.BOTH),
    **{word: side for word, (side, _) in PLAIN_SIDE_WORDS.items()},
}
_CODES = {
    # SNOMED CT, then the SNOMED RT codes that older devices write.
    "7771000": Side.LEFT,
    "24028007": Side.RIGHT,
    "51440002": Side.BOTH,
    "G-A101": Side.LEFT,
    "G-A100": Side.RIGHT,
    "G-A102": Side.BOTH,
}
_FRAME_ANATOMY = [
    ("SharedFunctionalGroupsSequence", "FrameAnatomySequence"),
    ("PerFrameFunctionalGroupsSequence", "FrameAnatomySequence"),
]
_MODIFIERS = {
    "Anatomic Region Modifier": ("AnatomicRegionSequence", "AnatomicRegionModifierSequence"),
    "Primary Anatomic Structure Modifier": (
        "PrimaryAnatomicStructureSequence",
        "PrimaryAnatomicStructureModifierSequence",
    ),
}

_ANCHOR_RADIUS = 32

_SPELLINGS = {
    # Each word, under the letters that it stands for in an alphabet.
    "L": "L LT LFT LEFT LINKS",
    "R": "R RT RGT RIGHT RECHTS",
    "D": "D DER DCHA DCHO DERECHA DERECHO DIR DIREITA DIREITO DROIT DROITE DX DESTRA DESTRO",
    "I": "I IZQ IZDA IZDO IZQUIERDA IZQUIERDO",
    "E": "E ESQ ESQUERDA ESQUERDO",
    "G": "G GAUCHE",
    "S": "S SX SIN SINISTRA SINISTRO",
    "DX": "DX DEX DEXTER DESTRA DESTRO",
    "SIN": "SIN SX SINISTER SINISTRA SINISTRO",
}
# How the image was taken. Decubitus, "up" and "down" are absent: with them the side is a position.
_TECHNIQUE = re.compile(
    r"\b(AP|PA|LAT|LATERAL|OBL|OBLIQUE|AXIAL|SKYLINE|(SEMI[ -]?)?(ERECT|UPRIGHT)|SUPINE|PRONE"
    r"|STANDING|SITTING|PORTABLE|PORT|MOBILE|N?WB|(NON[ -]?)?WEIGHT[ -]?BEARING|HBL|STRESS"
    r"|(CROSS|X)[ -]?TABLE|INTERNAL|EXTERNAL|FLEXION|EXTENSION|(PRE|POST)[ -]?OP"
    r"|STEHEND|LIEGEND|SITZEND|SEITLICH|DEBOUT|COUCH[EÉ]|FACE|PROFIL|PERFIL"
    r"|(EN|EM|IN) CAR(GA|GE|ICO)|SUPINO|PORT[AÁ]TIL)\b"
)


def recorded_claims(ds: Dataset) -> tuple[Claim, ...]:
    return tuple(dict.fromkeys(_claims(ds)))


def records_a_side(value: str) -> bool:
    return fold(value) in _VALUES


def state_texts(ds: Dataset) -> list[StateText]:
    """Lists each text for each image that it applies to, or none for other objects."""
    if not is_presentation_state(sop_class(ds)):
        return []
    every_image = items(ds, "ReferencedSeriesSequence", "ReferencedImageSequence")
    found = []
    for annotation in items(ds, "GraphicAnnotationSequence"):
        # A list of images that cannot be read must not widen the text to all of them.
        limited = "ReferencedImageSequence" in annotation
        images = items(annotation, "ReferencedImageSequence") if limited else every_image
        uids = dict.fromkeys(first(image, "ReferencedSOPInstanceUID") for image in images)
        for item in items(annotation, "TextObjectSequence"):
            if words := text(item, "UnformattedTextValue"):
                found += [StateText(uid, words, _box(item)) for uid in uids if uid]
    return found


def marker_side(text: str, alphabet: Alphabet) -> Side | None:
    """Gives the side, if the text is one side word and at most some words on technique."""
    word = _TECHNIQUE.sub(" ", text.upper()).strip(" \t\r\n.,-*()[]")
    sides = (alphabet.side_of(key) for key, words in _SPELLINGS.items() if word in words.split())
    return next(filter(None, sides), None)


def _claims(ds: Dataset) -> Iterator[Claim]:
    yield from _named("Image Laterality", texts(ds, "ImageLaterality"))
    yield from _named("Laterality", texts(ds, "Laterality"))
    for path in _FRAME_ANATOMY:
        for anatomy in items(ds, *path):
            yield from _named("Frame Laterality", texts(anatomy, "FrameLaterality"))
    for field, (parent, modifiers) in _MODIFIERS.items():
        for modifier in items(ds, parent, modifiers) + items(ds, modifiers):
            if side := _CODES.get(code(modifier, "CodeValue")):
                yield Claim(field, side)
            # The meaning is all there is to a local code, and a witness against a wrong one.
            yield from _named(field, texts(modifier, "CodeMeaning"))


def _named(field: str, values: list[str]) -> Iterator[Claim]:
    return (Claim(field, side) for value in values if (side := _VALUES.get(fold(value))))


def _box(item: Dataset) -> Box | None:
    corners = numbers(item, "BoundingBoxTopLeftHandCorner")
    corners += numbers(item, "BoundingBoxBottomRightHandCorner")
    anchor = numbers(item, "AnchorPoint")
    if len(corners) != 4 or code(item, "BoundingBoxAnnotationUnits") != "PIXEL":
        if len(anchor) != 2 or code(item, "AnchorPointAnnotationUnits") != "PIXEL":
            return None
        corners = [at + by for by in (-_ANCHOR_RADIUS, _ANCHOR_RADIUS) for at in anchor]
    # The corners are those of the text as displayed, so a rotation or a flip swaps them.
    x0, x1 = sorted(max(round(x), 0) for x in corners[::2])
    y0, y1 = sorted(max(round(y), 0) for y in corners[1::2])
    return x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)
