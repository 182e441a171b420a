"""The body part and the described sides, from whichever attributes a vendor has filled."""

from dataclasses import dataclass

from pydicom import Dataset

from sidemark.dicom.attributes import items, text
from sidemark.dicom.descriptions.part_words import VAGUE
from sidemark.dicom.descriptions.sides import described_side
from sidemark.dicom.descriptions.words import Word, languages_of, split
from sidemark.laterality.header import Claim
from sidemark.laterality.sides import combine

# Each path leads through sequences to a text. The most specific come first.
_ANATOMY_FIELDS = {
    "Body Part Examined": ["BodyPartExamined"],
    "Anatomic Region": ["AnatomicRegionSequence", "CodeMeaning"],
    "Primary Anatomic Structure": ["PrimaryAnatomicStructureSequence", "CodeMeaning"],
}
_SERIES_FIELDS = {
    "Series Description": ["SeriesDescription"],
    "Protocol Name": ["ProtocolName"],
    "Processing Description": ["AcquisitionDeviceProcessingDescription"],
    "Performed Protocol": ["PerformedProtocolCodeSequence", "CodeMeaning"],
}
_STUDY_FIELDS = {
    "Study Description": ["StudyDescription"],
    "Performed Procedure": ["PerformedProcedureStepDescription"],
    "Procedure Code": ["ProcedureCodeSequence", "CodeMeaning"],
    "Requested Procedure": ["RequestedProcedureDescription"],
    "Requested Procedure Code": ["RequestedProcedureCodeSequence", "CodeMeaning"],
    "Request": ["RequestAttributesSequence", "RequestedProcedureDescription"],
    "Scheduled Procedure": ["RequestAttributesSequence", "ScheduledProcedureStepDescription"],
}

_Fields = dict[str, list[list[Word]]]
"""For each field, the words of each of its texts."""


@dataclass(frozen=True)
class Described:
    body_part: str | None
    paired: bool | None
    claims: tuple[Claim, ...]
    languages: frozenset[str]
    """Those that the descriptions may be in."""


def described(ds: Dataset) -> Described:
    anatomy, series, study = (
        _read(ds, fields) for fields in (_ANATOMY_FIELDS, _SERIES_FIELDS, _STUDY_FIELDS)
    )
    of_image, of_study = _parts(anatomy | series), _parts(study)
    paired = _paired(of_image, of_study)
    named = [word for parts in of_image + of_study for word in parts]
    fitting = [word.part for word in named if paired is None or word.paired == paired]
    body_part = min(fitting, key=lambda part: part in VAGUE, default=None)

    # Standard terms are English at every site, so they say nothing of its language.
    languages = languages_of(w for texts in (series | study).values() for t in texts for w in t)
    own_parts = {word.part for parts in of_image for word in parts} - VAGUE
    own_part = body_part if len(own_parts) == 1 else None
    claims = []
    for field, texts in (series | anatomy | study).items():
        sides = (
            described_side(words, paired=paired, part=own_part, languages=languages)
            for words in texts
        )
        if side := combine(filter(None, sides)):
            claims.append(Claim(field, side))
    return Described(body_part, paired, tuple(claims), languages)


def field_words(ds: Dataset) -> tuple[list[list[Word]], ...]:
    """The words of each text: in the anatomy attributes, on the series, and on the study."""
    levels = (_read(ds, fields) for fields in (_ANATOMY_FIELDS, _SERIES_FIELDS, _STUDY_FIELDS))
    return tuple([words for texts in level.values() for words in texts] for level in levels)


def _read(ds: Dataset, fields: dict[str, list[str]]) -> _Fields:
    return {
        field: [split(found) for item in items(ds, *sequences) if (found := text(item, keyword))]
        for field, (*sequences, keyword) in fields.items()
    }


def _parts(fields: _Fields) -> list[list[Word]]:
    """The parts of each field that names any."""
    named = ([word for words in texts for word in words if word.part] for texts in fields.values())
    return [parts for parts in named if parts]


def _paired(of_image: list[list[Word]], of_study: list[list[Word]]) -> bool | None:
    """The one answer that every field allows: "hip with pelvis" allows both.

    A study may hold several exams, so two of the image's own fields outweigh it. One does not:
    it is often a device's default.
    """
    allowed = {True, False}.intersection(*({word.paired for word in parts} for parts in of_image))
    if len(of_image) < 2 or len(allowed) == 2:
        allowed.intersection_update(*({word.paired for word in parts} for parts in of_study))
    return allowed.pop() if len(allowed) == 1 else None
