"""Tells a marker's words from a name's."""

from collections.abc import Iterable

from sidemark.dicom.descriptions import side_words, words
from sidemark.laterality.sides import Side

SPELT_OUT_SIDES = frozenset(
    word for word, (side, _) in side_words.PLAIN_SIDE_WORDS.items() if side is not Side.BOTH
)
SHORT_SIDES = frozenset(side_words.SHORT_SIDE_WORDS)
"""Any of these may as well be someone's initials."""
_TECHNIQUE = """BEAM BEARING BED BEDSIDE BETT BETTAUFNAHME CAST CROSS DEBOUT DOT ERECT EXP
    EXPIRATION EXT EXTENSION EXTERNAL FLEX GRID HORIZONTAL INSP INSPIRATION INT INTERNAL MEDIAL
    MOBILE MORTISE NON OP PLASTER PRE PRONE RED RESUS ROTATION SEATED SEMI SIDE SITTING SITZEND
    SKYLINE SPLINT STRESS SUNRISE SUP SUPINE TABLE THEATRE TROLLEY UPRIGHT VIEW WARD WEIGHTBEARING
    XTABLE"""
_ON_MARKERS = frozenset(_TECHNIQUE.split()).union(
    side_words.FRONTAL,
    side_words.LATERAL,
    side_words.OBLIQUE,
    side_words.TECHNIQUE,
    side_words.FRONT_OR_BACK,
    side_words.POSITIONS,
    side_words.NO_SIDE_BEFORE,
    SPELT_OUT_SIDES,
)
_LONGEST_INITIALS = 3


def may_be_a_name(texts: Iterable[str]) -> bool:
    """Of the words beside a side. Technique, anatomy, numbers and one set of initials are not."""
    unknown = [text for text in texts if text.isalpha() and not is_radiographic(text)]
    return len(unknown) > 1 or any(len(text) > _LONGEST_INITIALS for text in unknown)


def is_coded_side(text: str) -> bool:
    """A side letter that runs into a staff number or a view, as in R27 and LPA."""
    rests = [text[1:]] * text.startswith(("L", "R")) + [text[:-1]] * text.endswith(("L", "R"))
    return any(rest.isdigit() or rest in _ON_MARKERS for rest in rests)


def begins_a_side(text: str) -> bool:
    """What the image's edge may leave of LEFT or RIGHT. Its last character may be half gone."""
    return len(text) >= 3 and any(
        side.startswith(text[: max(3, len(text) - 1)]) for side in SPELT_OUT_SIDES
    )


def is_radiographic(text: str) -> bool:
    return text in _ON_MARKERS or any(word.part for word in words.split(text))
