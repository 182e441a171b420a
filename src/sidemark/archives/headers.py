"""Says which attributes settle an image's scope, and checks an archive's account of them.

They come from DICOMweb's metadata, or from a C-FIND that asks for them. Neither gives every text of
a header, so they can stand for an object only where no remark matters: in a study with no limb.
"""

from collections.abc import Iterator
from dataclasses import replace

from pydicom import Dataset
from pydicom.tag import Tag

from sidemark.dicom.attributes import items, text
from sidemark.dicom.facts import header_facts
from sidemark.dicom.files import parse_header
from sidemark.laterality.sides import Remark, Saying
from sidemark.laterality.witnesses import HeaderFacts

_DESCRIBING = (
    "BodyPartExamined", "AnatomicRegionSequence", "AnatomicRegionModifierSequence",
    "PrimaryAnatomicStructureSequence", "PrimaryAnatomicStructureModifierSequence",
    "SeriesDescription", "SeriesDescriptionCodeSequence", "ProtocolName",
    "AcquisitionDeviceProcessingDescription", "PerformedProtocolCodeSequence",
    "StudyDescription", "PerformedProcedureStepDescription", "ProcedureCodeSequence",
    "PerformedProcedureCodeSequence", "RequestedProcedureDescription",
    "RequestedProcedureCodeSequence", "ScheduledProcedureStepDescription",
    "ScheduledProtocolCodeSequence", "RequestAttributesSequence", "ScheduledProcedureStepSequence",
    "ScheduledStepAttributesSequence", "ReferencedRequestSequence",
)  # fmt: skip
FROM_THE_OBJECT = "HighBit"
"""No archive indexes it, so one that gives it is answering from the object itself."""
KEYWORDS = (
    *_DESCRIBING, FROM_THE_OBJECT,
    "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID", "Modality",
    "ImageType", "ConversionType", "PresentationIntentType", "Laterality", "ImageLaterality",
    "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence",
    "StudyDate", "StudyTime", "SeriesDate", "AcquisitionDate", "ContentDate",
    "AccessionNumber", "StationName", "OperatorsName", "PatientID", "PatientName",
    "PatientBirthDate",
)  # fmt: skip


def described_facts(attributes: Dataset) -> HeaderFacts:
    """Gives the facts, marked so that no side is written on the strength of their silence."""
    unread = (Remark("", Saying.UNREAD),)
    return replace(header_facts(attributes), remarks=unread)


def is_faithful(attributes: Dataset, content: bytes) -> bool:
    """Compares the words too, which shows a lost sequence or letter before a verdict differs."""
    whole = parse_header(content)
    for tag in whole.keys() - {*map(Tag, (*KEYWORDS, "SpecificCharacterSet"))}:
        del whole[tag]
    same_words = list(_words(attributes)) == list(_words(whole))
    return same_words and described_facts(attributes) == described_facts(whole)


def _words(ds: Dataset) -> Iterator[tuple[str, str]]:
    for keyword in (*_DESCRIBING, "CodeValue", "CodeMeaning"):
        if words := text(ds, keyword):
            yield keyword, words
        for item in items(ds, keyword):
            yield from _words(item)
