"""Writes descriptions and codes anew from a closed vocabulary, so that no free text is released.

A site's own code, and any code's meaning, is free text.
"""

import re

from pydicom import Dataset
from pydicom.datadict import keyword_for_tag

from sidemark.deid.identifiers import IdentifierSearch, attributes
from sidemark.deid.keys import Key
from sidemark.deid.profile import DESCRIPTORS, listed
from sidemark.dicom.attributes import code, first, text, texts
from sidemark.dicom.descriptions import vocabulary
from sidemark.dicom.descriptions.codes import spelt_out_value, standard_meanings
from sidemark.dicom.descriptions.fields import described
from sidemark.dicom.descriptions.sides import described_side
from sidemark.dicom.descriptions.words import Word, split
from sidemark.dicom.recorded import marker_side, records_a_side
from sidemark.laterality.sides import Alphabet, Side

_SIDES = {Side.LEFT: "LEFT", Side.RIGHT: "RIGHT", Side.BOTH: "BILATERAL"}
_SHORT_SIDES = {"LEFT": "LT", "RIGHT": "RT", "BILATERAL": "BOTH"}
_PLAIN_VIEWS = listed(
    """AP PA DP DV LAO RAO LPO RPO AXIAL AXILLARY SKYLINE SUNRISE TUNNEL NOTCH MORTISE FROG OUTLET
    INLET TANGENTIAL LORDOTIC SUPINE PRONE ERECT UPRIGHT SITTING FLEXION EXTENSION INTERNAL
    EXTERNAL STRESS NWB JUDET GRASHEY ZANCA VELPEAU BRODEN LAUENSTEIN NORGAARD SWIMMERS"""
)
_SYNONYMS = {
    "AP": "ANTEROPOSTERIOR ANTERO",
    "PA": "POSTEROANTERIOR POSTERO",
    "DP": "DORSOPLANTAR DORSOPALMAR DORSOVOLAR",
    "FRONTAL": "FACE FRENTE",
    "LATERAL": " ".join([*vocabulary.LATERAL, "MEDIOLATERAL LATEROMEDIAL"]),
    "OBLIQUE": " ".join([*vocabulary.OBLIQUE, "OBLI OBLIQ SCHRAEG"]),
    "SKYLINE": "MERCHANT",
    "DECUBITUS": "DECUB",
    "STANDING": "STEHEND DEBOUT",
    "WB": "WEIGHTBEARING BEARING",
    "PORTABLE": "PORT",
}
_VIEWS = {view: view for view in _PLAIN_VIEWS} | {
    word: view for view, words in _SYNONYMS.items() for word in (view, *words.split())
}
_PHRASES = {
    tuple(spelling.split()): phrase
    for phrase, spellings in {
        "FROG LEG": "FROG LEG, FROG LEGS, FROGLEG",
        "POST OP": "POST OP, POSTOP, POST OPERATIVE, POSTOPERATIVE, POSTOPERATIV",
        "PRE OP": "PRE OP, PREOP, PRE OPERATIVE, PREOPERATIVE, PREOPERATIV, PRAEOP",
        "INTRA OP": "INTRA OP, INTRAOP, INTRAOPERATIVE, INTRAOPERATIV",
        "POST REDUCTION": "POST REDUCTION, POSTREDUCTION, POST MANIPULATION",
        "PRE REDUCTION": "PRE REDUCTION, PREREDUCTION",
        "IN CAST": "IN CAST, IN PLASTER, IN POP, WITH CAST, IM GIPS, I GIPS",
        "OUT OF CAST": "OUT OF CAST, OUT OF PLASTER, WITHOUT CAST, OHNE GIPS, UTAN GIPS",
        "IN SPLINT": "IN SPLINT, WITH SPLINT",
        "IN BRACE": "IN BRACE, WITH BRACE",
        "FOLLOW UP": "FOLLOW UP, FOLLOWUP",
        "CROSS TABLE": "CROSS TABLE, CROSSTABLE, XTABLE, X TABLE",
        "HORIZONTAL BEAM": "HORIZONTAL BEAM",
        "FOREIGN BODY": "FOREIGN BODY",
        "BONE AGE": "BONE_AGE",
        "TRAUMA": "TRAUMA",
        "INSPIRATION": "INSPIRATION",
        "EXPIRATION": "EXPIRATION",
    }.items()
    for spelling in spellings.split(", ")
}
"""What else a description keeps. A word such as Post or Cast, on its own, may be a surname."""
VOCABULARY = frozenset(
    [
        *" ".join(_PHRASES.values()).split(),
        *(*vocabulary.PAIRED, *vocabulary.UNPAIRED, *_VIEWS.values()),
        *(*_SHORT_SIDES, *_SHORT_SIDES.values(), "AND", "XR", "Y"),
    ]
)
"""Every word that a cleaned description can hold."""

_LONG_STRING = 63
"""This is one short of the limit, since a full field is read as if it had been cut."""
_CODE_STRING = 16

DUMMY = "REMOVED"
LOCAL_SCHEME = "99SIDEMARK"
CODE_ATTRIBUTES = listed(
    """CodeValue LongCodeValue URNCodeValue CodingSchemeDesignator CodingSchemeVersion
    CodeMeaning ContextIdentifier ContextUID ContextGroupVersion ContextGroupLocalVersion
    MappingResource ContextGroupExtensionFlag ContextGroupExtensionCreatorUID MappingResourceUID
    MappingResourceName"""
)

_DEFINED_TERMS = listed(
    """ORIGINAL DERIVED PRIMARY SECONDARY MONOCHROME1 MONOCHROME2 RGB PALETTE COLOR YBR_FULL
    YBR_FULL_422 LIN LOG LINEAR LINEAR_EXACT SIGMOID IDENTITY INVERSE FOR PRESENTATION PROCESSING
    YES NO NONE CR DX DR RG PR OT SC US OD DV DI DF WSD DIRECT SCINTILLATOR STORAGE FILM AREA
    SLOT RECTANGLE RECTANGULAR ROUND CIRCULAR POLYGONAL HEXAGONAL PIXEL DISPLAY CENTER SCALE TO
    FIT TRUE SIZE MAGNIFY BLACK WHITE PORTRAIT LANDSCAPE LL RL RLD LLD RLO LLO CARM COLUMN RIGID
    GEOMETRY FIDUCIAL MODIFIED REMOVED"""
)
_MAX_MARKER = 64

_EQUIPMENT = listed(
    """AGFA GEVAERT CANON CARESTREAM KODAK EASTMAN FUJI FUJIFILM HITACHI HOLOGIC IDC KONICA MINOLTA
    MINDRAY PHILIPS SAMSUNG SEDECAL SHIMADZU SIEMENS SWISSRAY TOSHIBA VAREX VARIAN VIEWORKS RAYENCE
    DRGEM DRTECH EOS IRAY TRIXELL THALES ARCOMA UIH UNITED ZIEHM OEC DEL LUMISYS CMT GEMS
    AND COMPANY CORP CORPORATION ELECTRIC ELECTRONICS GENERAL GMBH HEALTH HEALTHCARE HEALTHINEERS
    IMAGING INC LTD MEDICAL MEDIZINSYSTEME PHOTO SYSTEM SYSTEMS TECHNOLOGY
    ACE ADC ADVANCE AERO AERODR AMX ARISTOS AXIOM BRIVO BUCKY CAPSULA CLASSIC COMBIDIAGNOST COMPACT
    CONSOLE CONTROL CXDI DEFINIUM DIAGNOST DIGITAL DIGITALDIAGNOST DIRECTVIEW DISCOVERY DRX
    DURADIAGNOST ELARA ELEVA ELITE ESSENTA EVO EVOLUTION FCR FDR FLUOROSPOT FUSION IMPACT LUMINOS
    MAX MIRA MOBILE MOBILEDART MOBILEDIAGNOST MOBILETT MULTITOM MULTIX NOVA OPTIMA PCR PIXIUM PLUS
    PRO PROFECT PROTEUS PROXIDIAGNOST RAD RADREX RADSPEED RAX RAY REGIUS REVOLUTION SOFTWARE SOLO
    THUNDER PLATFORM VITA WIRELESS WORKSTATION XGEO YSIO
    ADS APPLICATION BETA BUILD PACKAGE REL RELEASE REV VER VERSION
    ALUMINIUM ALUMINUM BUTTERFLY COPPER FLAT MULTIPLE STRIP WEDGE MGML PCT VALUES UNSPECIFIED"""
)
"""The words of makers, models, versions, filters and units."""
_LONGEST_ABBREVIATION, _LONGEST_MODEL_NUMBER = 2, 5


class Describer:
    """Rewrites one header's descriptions, since the rest of it tells what a short word means."""

    def __init__(self, ds: Dataset, secrets: IdentifierSearch) -> None:
        self._context = described(ds)
        self._secrets = secrets

    def description(self, text: str) -> str:
        """Gives words such as "LEFT WRIST PA", or none without a part, side or view."""
        words = split(text)
        views = self._views(words)
        # The leg of "frog leg" is no part.
        pairs = zip([None, *words], words, strict=False)
        others = [word for before, word in pairs if not _is_frog_leg(before, word)]
        named = self._parts(others)
        first = next((word for word in words if word.part), None)
        if first and first not in others and "FROG LEG" in views:
            # An audit goes by the first part that is named, so this stays in front.
            return _fitted(
                ["FROG LEG", *named, *(v for v in views if v != "FROG LEG")], _LONG_STRING
            )
        if views and len(named) == 1 and named[0] in _SHORT_SIDES:
            named.append("XR")  # "left lateral" would be a position
        return _fitted(named + views, _LONG_STRING)

    def body_part(self, text: str) -> str:
        """Gives the part and the side, within the length of a code string."""
        named = self._parts(split(text))
        if len(" ".join(named)) > _CODE_STRING:
            named = [_SHORT_SIDES.get(word, word) for word in named if word != "AND"]
        return _fitted(named, _CODE_STRING)

    def view_position(self, text: str) -> str:
        return _fitted(self._views(split(text)), _CODE_STRING)

    def _parts(self, words: list[Word]) -> list[str]:
        parts = {word.part: word.paired for word in words if word.part}
        named: list[str] = []
        last = None
        for part, paired in parts.items():
            side = self._side(words, part) if paired else None
            named += ["AND"] if named else []
            named += [_SIDES[side], part] if side and side is not last else [part]
            last = side
        if not parts and (side := self._side(words, None)):
            return [_SIDES[side]]
        return named

    def _side(self, words: list[Word], part: str | None) -> Side | None:
        context = self._context
        return described_side(words, paired=context.paired, part=part, languages=context.languages)

    def _views(self, words: list[Word]) -> list[str]:
        """Lists views and phrases, with AND where it stood: "AP oblique" is one view."""
        found = ["", *(word.text for word in words), ""]
        views: list[str] = []
        joined = False
        for at, (before, word, after) in enumerate(zip(found, found[1:], found[2:], strict=False)):
            phrases = (_PHRASES.get(tuple(found[at + 1 : at + 1 + n])) for n in (3, 2, 1))
            view = next(filter(None, phrases), None) or _VIEWS.get(word)
            if word == "Y" and (before.startswith("SCAP") or after in ("", "VIEW", "VW")):
                view = word
            elif word == "L" and joined and before in vocabulary.AND and views[-1:] == ["AP"]:
                view = "LATERAL"
            elif view == "WB" and not {"NON", "NONWEIGHT"}.isdisjoint(found):
                view = "NWB"
            if view and view not in views and not self._secrets.is_name(word):
                views += ["AND", view] if joined and views else [view]
            joined = not view and (joined or word in vocabulary.AND)
        return views


def is_equipment(text: str) -> bool:
    """Tells a text that holds only what equipment is called, and so no name, date or number."""
    return all(
        len(run) <= (_LONGEST_MODEL_NUMBER if run.isdigit() else _LONGEST_ABBREVIATION)
        or run in _EQUIPMENT
        or run in _DEFINED_TERMS
        for run in re.findall(r"[A-Z]+|\d+", text.upper())
    )


def drop_names(ds: Dataset, secrets: IdentifierSearch) -> None:
    """Takes names out of the descriptions in `ds`, before one can pass for a part or a side."""
    for item, tag, _ in attributes(ds):
        if keyword_for_tag(tag) in (*DESCRIPTORS, "CodeMeaning"):
            given = " ".join(texts(item, tag))
            if (unnamed := secrets.without_names(given, VOCABULARY)) != given:
                item.add_new(tag, "UT", unnamed)


def is_code(item: Dataset) -> bool:
    return any(key in item for key in ("CodeValue", "LongCodeValue", "URNCodeValue", "CodeMeaning"))


def cleaned_code(item: Dataset, describer: Describer, key: Key) -> Dataset:
    out, given = Dataset(), text(item, "CodeMeaning")
    known = standard_meanings(item)
    scheme, value = code(item, "CodingSchemeDesignator"), first(item, "CodeValue")
    out.CodeValue = value if known else key.pseudonym("C", scheme, value or given)
    out.CodingSchemeDesignator = scheme if known else LOCAL_SCHEME
    # A meaning that contradicts its code is a witness against it, so it is not corrected.
    same = [standard for standard in known if standard.casefold() == given.casefold()]
    same += [given.upper()] if records_a_side(given) else []
    # What a value that is replaced said of the part and side goes into the meaning.
    described = describer.description(given if known else f"{given} {spelt_out_value(item)}")
    described += " XR" if records_a_side(described) else ""  # it did not record one before
    # Nor is a meaning in an unknown language made to name a part.
    neutral = [standard for standard in known if not describer.description(standard)]
    out.CodeMeaning = next(filter(None, [*same, described, *neutral, DUMMY]))
    return out


def is_term(value: str) -> bool:
    words = value.split(" ")
    return all(word in _DEFINED_TERMS or word in VOCABULARY for word in words) or (
        value.isupper() and records_a_side(value)
    )


def side_text(text: str) -> str:
    """Gives the text if it is a side word in any alphabet, with at most words on technique."""
    plain = " ".join(text.upper().replace("É", "E").replace("Á", "A").split())
    fits = len(plain) <= _MAX_MARKER and plain.isascii()
    return plain if fits and any(marker_side(plain, alphabet) for alphabet in Alphabet) else ""


def _is_frog_leg(before: Word | None, word: Word) -> bool:
    return bool(before and _PHRASES.get((before.text, word.text)) == "FROG LEG")


def _fitted(words: list[str], length: int) -> str:
    while words and (len(" ".join(words)) > length or words[-1] == "AND"):
        words = words[:-1]
    return " ".join(words)
