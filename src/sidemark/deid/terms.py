"""Values that say nothing of anyone, even where a patient is called Lin, White or Hand."""

from sidemark.deid.descriptors import VOCABULARY
from sidemark.deid.profile import listed
from sidemark.dicom.presentation import marker_side
from sidemark.dicom.recorded import records_a_side
from sidemark.laterality.alphabets import Alphabet

_DEFINED_TERMS = listed(
    """ORIGINAL DERIVED PRIMARY SECONDARY MONOCHROME1 MONOCHROME2 RGB PALETTE COLOR YBR_FULL
    YBR_FULL_422 LIN LOG LINEAR LINEAR_EXACT SIGMOID IDENTITY INVERSE FOR PRESENTATION PROCESSING
    YES NO NONE CR DX DR RG PR OT SC US OD DV DI DF WSD DIRECT SCINTILLATOR STORAGE FILM AREA
    SLOT RECTANGLE RECTANGULAR ROUND CIRCULAR POLYGONAL HEXAGONAL PIXEL DISPLAY CENTER SCALE TO
    FIT TRUE SIZE MAGNIFY BLACK WHITE PORTRAIT LANDSCAPE LL RL RLD LLD RLO LLO CARM COLUMN RIGID
    GEOMETRY FIDUCIAL MODIFIED REMOVED"""
)
_MAX_MARKER = 64


def is_term(value: str) -> bool:
    words = value.split(" ")
    return all(word in _DEFINED_TERMS or word in VOCABULARY for word in words) or (
        value.isupper() and records_a_side(value)
    )


def side_text(text: str) -> str:
    """The text, if it is a side word in any alphabet and at most some words on technique."""
    plain = " ".join(text.upper().replace("É", "E").replace("Á", "A").split())
    fits = len(plain) <= _MAX_MARKER and plain.isascii()
    return plain if fits and any(marker_side(plain, alphabet) for alphabet in Alphabet) else ""
