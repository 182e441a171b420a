"""Reads the body part and the described sides from whichever attributes a vendor has filled."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, product

from pydicom import Dataset

from sidemark.dicom.attributes import items, text
from sidemark.dicom.descriptions.codes import spelt_out_term, spelt_out_value
from sidemark.dicom.descriptions.sides import asks_for_comparison, described_side, names_a_pair
from sidemark.dicom.descriptions.vocabulary import VAGUE
from sidemark.dicom.descriptions.words import Word, languages_of, split
from sidemark.laterality.sides import Side, combine
from sidemark.laterality.witnesses import NOT_LIMBS, Claim

# Each attribute is a text or a code sequence. The most specific come first.
_ANATOMY_FIELDS = {
    "Body Part Examined": "BodyPartExamined",
    "Anatomic Region": "AnatomicRegionSequence",
    "Primary Anatomic Structure": "PrimaryAnatomicStructureSequence",
}
_SERIES_FIELDS = {
    "Series Description": "SeriesDescription",
    "Series Description Code": "SeriesDescriptionCodeSequence",
    "Protocol Name": "ProtocolName",
    "Processing Description": "AcquisitionDeviceProcessingDescription",
    "Performed Protocol": "PerformedProtocolCodeSequence",
}
_STUDY_FIELDS = {
    "Study Description": "StudyDescription",
    "Performed Procedure": "PerformedProcedureStepDescription",
    "Procedure Code": "ProcedureCodeSequence",
    "Performed Procedure Code": "PerformedProcedureCodeSequence",
    "Requested Procedure": "RequestedProcedureDescription",
    "Requested Procedure Code": "RequestedProcedureCodeSequence",
    "Scheduled Procedure Step": "ScheduledProcedureStepDescription",
    "Scheduled Protocol Code": "ScheduledProtocolCodeSequence",
}
_REQUEST_FIELDS = {
    "Request": "RequestedProcedureDescription",
    "Request Code": "RequestedProcedureCodeSequence",
    "Scheduled Procedure": "ScheduledProcedureStepDescription",
    "Scheduled Protocol": "ScheduledProtocolCodeSequence",
}
_REQUESTS = [
    ["RequestAttributesSequence"],
    ["RequestAttributesSequence", "ScheduledProcedureStepSequence"],
    # Some consoles copy these from the worklist as they are.
    ["ScheduledProcedureStepSequence"],
    ["ScheduledStepAttributesSequence"],
    ["ReferencedRequestSequence"],
]

_MOST_PHRASES = 12

_Entry = list[list[Word]]
"""The words of one text; for a code, those of its meaning and those of its value."""
_Fields = dict[str, list[_Entry]]


@dataclass(frozen=True)
class Described:
    body_part: str | None
    paired: bool | None
    claims: tuple[Claim, ...]
    languages: frozenset[str]  # those that the descriptions may be in
    ordered_limb: str | None = None
    """The limb that the order names, where the image's own fields name an unpaired part."""


def described(ds: Dataset) -> Described:
    """Reads the part that a header names, and the side that each of its fields gives to it."""
    anatomy, series, study = _levels(ds)
    of_image, of_study = _parts(anatomy | series), _parts(study)
    paired = _paired(of_image, of_study)
    named = [word for parts in of_image + of_study for word in parts]
    body_part = _most_exact(w for w in named if paired is None or w.paired == paired)

    # A limb may be taken on any protocol, and a study may hold a chest too, so the pixels decide.
    ordered_limb = None
    if (of_image or paired is False) and not any(
        word.paired for parts in of_image for word in parts
    ):
        ordered = (word for parts in of_study for word in parts if word.paired)
        ordered_limb = _most_exact(word for word in ordered if word.part not in NOT_LIMBS)
        paired = None if ordered_limb else paired

    # Standard terms are English at every site, so they say nothing of its language.
    languages = languages_of(
        word for entries in (series | study).values() for typed, *_ in entries for word in typed
    )
    own_parts = {word.part for parts in of_image for word in parts} - VAGUE
    own_part = body_part if len(own_parts) == 1 else None
    claims = [
        Claim(field, side)
        for field, entries in (series | anatomy | study).items()
        for side in _sides(entries, paired, own_part, languages)
    ]
    of_exam = {field: [typed for typed, *_ in entries] for field, entries in study.items()}
    if any(asks_for_comparison(typed) for texts in of_exam.values() for typed in texts):
        # Another of the exam's fields may name only the limb that it is compared with.
        both = [claim for claim in claims if claim.field in study and claim.side is Side.BOTH]
        claims = [claim for claim in claims if claim.field not in study or not both] + both
    elif paired is not False and not any(claim.field in study for claim in claims):
        pairs = (
            field for field, texts in of_exam.items() if texts and all(map(names_a_pair, texts))
        )
        claims += [Claim(field, Side.BOTH) for field in pairs]
    return Described(body_part, paired, tuple(claims), languages, ordered_limb)


def ordered_sides(texts: _Entry, modifiers: _Entry, part: str | None) -> tuple[Side, ...]:
    """Gives the side that one order gives a part, or two if its fields contradict each other."""
    named = [word for words in texts for word in words if word.part]
    if named and not any(word.paired for word in named):
        return ()
    sides = _sides([texts + modifiers], True, part, languages_of(texts[0] if texts else ()))
    if Side.BOTH in sides and any(map(asks_for_comparison, texts)):
        return (Side.BOTH,)
    return tuple(sides or [Side.BOTH] * any(map(names_a_pair, texts)))


def phrases_of(ds: Dataset) -> dict[str, str]:
    """Gives each description and code under a key that can be stored, since it holds no text."""
    requests = [request for path in _REQUESTS for request in items(ds, *path)]
    found = {}
    for holders, fields in (([ds], _SERIES_FIELDS | _STUDY_FIELDS), (requests, _REQUEST_FIELDS)):
        for holder, (field, keyword) in product(holders, fields.items()):
            coded = keyword.endswith("Sequence")
            for source in items(holder, keyword) if coded else [holder]:
                if words := " ".join(text(source, "CodeValue" if coded else keyword).split()):
                    digest = hashlib.sha256(words.casefold().encode(errors="replace")).hexdigest()
                    found[f"{field}:{digest[:12]}"] = words
    return dict(islice(found.items(), _MOST_PHRASES))


def field_words(ds: Dataset) -> tuple[list[list[Word]], ...]:
    """Gives the words of each text: in the anatomy attributes, on the series, and on the study."""
    return tuple(
        [words for entries in level.values() for entry in entries for words in entry]
        for level in _levels(ds)
    )


def _levels(ds: Dataset) -> tuple[_Fields, _Fields, _Fields]:
    requests = [request for path in _REQUESTS for request in items(ds, *path)]
    study = _read([ds], _STUDY_FIELDS) | _read(requests, _REQUEST_FIELDS)
    return _read([ds], _ANATOMY_FIELDS), _read([ds], _SERIES_FIELDS), study


def _read(holders: list[Dataset], fields: dict[str, str]) -> _Fields:
    return {
        field: [entry for holder in holders for entry in _entries(holder, keyword)]
        for field, keyword in fields.items()
    }


def _entries(ds: Dataset, keyword: str) -> Iterator[_Entry]:
    if keyword.endswith("Sequence"):
        for code in items(ds, keyword):
            yield [split(text(code, "CodeMeaning")), split(spelt_out_value(code))]
    elif found := text(ds, keyword):
        yield [split(spelt_out_term(found) if keyword == "BodyPartExamined" else found)]


def _sides(
    entries: list[_Entry], paired: bool | None, part: str | None, languages: frozenset[str]
) -> list[Side]:
    """Gives a field's side. It has two only where a code's value contradicts its meaning."""
    # A left wrist and a right knee, ordered together, are not one bilateral exam.
    own = [e for e in entries if part and any(w.part == part for words in e for w in words)]
    sides: list[Side] = []
    for entry in own or entries:
        said = (described_side(w, paired=paired, part=part, languages=languages) for w in entry)
        distinct = list(dict.fromkeys(filter(None, said)))
        if len(distinct) > 1:
            return distinct
        sides += distinct
    return list(filter(None, [combine(sides)]))


def _most_exact(words: Iterable[Word]) -> str | None:
    return min((word.part for word in words), key=lambda part: part in VAGUE, default=None)


def _parts(fields: _Fields) -> list[list[Word]]:
    """Gives the parts of each field that names any."""
    named = (
        [word for entry in entries for words in entry for word in words if word.part]
        for entries in fields.values()
    )
    return [parts for parts in named if parts]


def _paired(of_image: list[list[Word]], of_study: list[list[Word]]) -> bool | None:
    """Gives the one answer that every field allows: "hip with pelvis" allows both.

    A study may hold several exams, so two of the image's own fields outweigh it. One does not:
    it is often a device's default.
    """
    allowed = {True, False}.intersection(*({word.paired for word in parts} for parts in of_image))
    if len(of_image) < 2 or len(allowed) == 2:
        allowed.intersection_update(*({word.paired for word in parts} for parts in of_study))
    return allowed.pop() if len(allowed) == 1 else None
