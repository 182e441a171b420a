"""Takes labels from a header: the side, the body part and the view.

Fields that contradict each other give no label, since one of them is often a device's default. The
model has no say in a label.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pydicom import Dataset

from sidemark.dataset.table import Flag, Origin
from sidemark.deid.keys import SIDE_WAS_FIXED
from sidemark.dicom.attributes import code, items, text, texts
from sidemark.dicom.correction import own_corrections
from sidemark.dicom.descriptions.codes import by_word
from sidemark.dicom.descriptions.fields import field_words
from sidemark.dicom.descriptions.words import Word, split
from sidemark.dicom.facts import header_facts
from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import REGIONS, UNPAIRED, HeaderFacts

Label = tuple[str, str]  # a value and its origin, or two empty texts
NOT_KNOWN: Label = ("", "")

_VIEWS = by_word(
    {
        "frontal": """AP PA DP DV FRONTAL ANTEROPOSTERIOR POSTEROANTERIOR ANTERO POSTERO
            DORSOPLANTAR DORSOPALMAR DORSOVOLAR FACE FRENTE""",
        "lateral": "LAT LATERAL LATERALE MEDIOLATERAL LATEROMEDIAL SEITLICH SEITL PROFIL PERFIL",
        "oblique": """OBL OBLI OBLIQ OBLIQUE OBLIQUES OBLICUA OBLIQUA SCHRAG SCHRAEG
            LAO RAO LPO RPO""",
        "other": """AXIAL AXILLARY SKYLINE SUNRISE MERCHANT TANGENTIAL TUNNEL NOTCH DECUB
            DECUBITUS Y""",
    }
)
_POSITIONS = by_word({"lateral": "LL RL ML LM", "oblique": "RLO LLO", "other": "RLD LLD"})
"""View Position's own terms, which mean other things in a description."""
_LISTING = {"/", "+", "&", "AND", "UND", "ET", "E"}

_WHOLE_BODY = ("trunk", "pelvis")
_NEVER_SURELY_ONE = ("hip", "other")


@dataclass(frozen=True)
class HeaderLabels:
    """Holds a header's labels. They are stored by these names, which are part of the format."""

    labels: dict[str, Label]
    recorded_side: str
    described_side: str
    flags: list[str]


def header_labels(ds: Dataset) -> HeaderLabels:
    """Takes the labels from a header, after undoing Sidemark's own corrections in `ds` itself."""
    flags = [Flag.FIXED] if _undo_fixes(ds) else []
    facts = header_facts(ds)
    if SIDE_WAS_FIXED in texts(ds, "DeidentificationMethod"):  # the earlier side is gone
        facts, flags = replace(facts, recorded=()), [Flag.FIXED]
    recorded = {claim.side for claim in facts.recorded}
    if len(recorded - {UNPAIRED}) > 1 or (not recorded and len(_described(facts)) > 1):
        flags.append(Flag.HEADER_DISAGREES)
    side, part = _side(facts), body_part(ds)
    labels = {
        # On two limbs, the header does not tell which letters there are.
        "marker": NOT_KNOWN if side[0] == Side.BOTH else side,
        "side": side,
        "body_part": part,
        "view": view(ds),
        "limbs": _limbs(side, part),
    }
    return HeaderLabels(
        labels,
        recorded_side=str(*recorded).replace(UNPAIRED, "U") if len(recorded) == 1 else "",
        described_side=next((claim.side for claim in facts.described), ""),
        flags=list(flags),
    )


def body_part(ds: Dataset) -> Label:
    anatomy, series, study = ([_parts(words) for words in level] for level in field_words(ds))
    own = [named for named in anatomy + series if named]
    # A study may hold several exams, so two of the image's own fields outweigh it.
    found = _common(own) if len(own) > 1 else set()
    return _label(found if len(found) == 1 else _common(own + study), any(anatomy))


def view(ds: Dataset) -> Label:
    position = code(ds, "ViewPosition")
    coded = [{_POSITIONS[position]} if position in _POSITIONS else _views(split(position))]
    coded += (_views(split(text(item, "CodeMeaning"))) for item in items(ds, "ViewCodeSequence"))
    _, series, study = ([_views(words) for words in level] for level in field_words(ds))
    own = [named for named in coded + series if named]
    if {"oblique"} in own:  # View Position then often gives only the beam's direction
        own = [named for named in own if named != {"frontal"}]
    return _label(_common(own or study) - {"other"}, any(coded))


def parts_named(text: str) -> set[str]:
    return _parts(split(text))


def _parts(words: Iterable[Word]) -> set[str]:
    return {REGIONS[word.part] for word in words if word.part in REGIONS}


def _views(words: Sequence[Word]) -> set[str]:
    texts = {word.text for word in words}
    named = {_VIEWS[each] for each in texts if each in _VIEWS}
    if "other" in named:
        return {"other"}
    one_oblique = "oblique" in named and len(named) == 2 and texts.isdisjoint(_LISTING)
    return {"oblique"} if one_oblique else named


def _common(fields: Iterable[set[str]]) -> set[str]:
    named = [field for field in fields if field]
    return set.intersection(*named) if named else set()


def _label(found: set[str], in_header: bool) -> Label:
    if len(found) != 1:
        return NOT_KNOWN
    return found.pop(), Origin.HEADER if in_header else Origin.DESCRIPTION


def _undo_fixes(ds: Dataset) -> bool:
    # A side that `fix` wrote is the model's reading, and it must not be scored against that.
    own = own_corrections(ds)
    for record in reversed(own):
        for before in items(record, "ModifiedAttributesSequence"):
            ds.update(before)
    return bool(own)


def _side(facts: HeaderFacts) -> Label:
    # On unpaired anatomy, a side in the header says nothing of the marker.
    recorded, described = {claim.side for claim in facts.recorded}, _described(facts)
    unpaired = facts.paired is False or facts.ordered_limb or UNPAIRED in recorded
    if unpaired or len(recorded or described) != 1:
        return NOT_KNOWN
    if recorded:
        return recorded.pop(), Origin.HEADER
    # Each image of a bilateral exam may be of either limb.
    if facts.described[0].side is Side.BOTH:
        return NOT_KNOWN
    return described.pop(), Origin.DESCRIPTION


def _described(facts: HeaderFacts) -> set[str]:
    return {claim.side for claim in facts.described if claim.side is not Side.BOTH}


def _limbs(side: Label, part: Label) -> Label:
    if part[0] in _WHOLE_BODY:
        return "both", part[1]
    if side[0] == Side.BOTH:
        return "both", side[1]
    return ("one", side[1]) if side[0] and part[0] not in _NEVER_SURELY_ONE else NOT_KNOWN
