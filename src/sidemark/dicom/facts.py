"""Turns a DICOM header into the facts that the rules judge, with the remarks in its texts.

Attributes are left out by name, and never chosen by name, so one that nobody foresaw is read.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from functools import cache

from pydicom import Dataset
from pydicom.datadict import dictionary_description, dictionary_VR, keyword_for_tag
from pydicom.tag import BaseTag

from sidemark.dicom.attributes import code, file_meta, first, repaired, stored_text, text, values
from sidemark.dicom.correction import is_sidemarks, was_filled, written_unattended
from sidemark.dicom.descriptions.fields import described, phrases_of
from sidemark.dicom.descriptions.remarks import names_a_limb, sayings_in, sayings_without
from sidemark.dicom.people import people_of
from sidemark.dicom.recorded import recorded_claims, state_texts
from sidemark.dicom.rejection import rejected_uids
from sidemark.dicom.scope import is_for_processing, out_of_scope, sop_class
from sidemark.laterality.sides import Remark, Saying
from sidemark.laterality.witnesses import HeaderFacts

_TEXT = frozenset(["SH", "LO", "ST", "LT", "UT", "UC"])
_NO_EVIDENCE = re.compile(
    r"""
    # People, places and identifiers.
    Institution|Station|Organization|Address|Tele|Residence|Location(?<!ReferenceLocation)$
    |Physician|Operator|Person|Author(?!izationComment)|Occupation|Ethnic|Religio|RequestingService
    |ClinicalTrial|Issuer|IDs?$|Identifier|Number|Deidentification|SourceOfPrevious
    # Equipment and its settings.
    |Manufacturer|Version|(?<!Contributing)Equipment|Detector|Grid|Filter|Collimator|Coil
    |Kernel|Plate|Phosphor|Font
    |ExposureControl|LUT|RescaleType|Window|CodingScheme|MappingResource|Method$|GraphicLayerSeq
    # How the patient lay and the beam went.
    |^View(Code|Modifier)|Orientation|Gantry
    # Bulky, and without a word.
    |ROIContour|Waveform|Icon|DirectoryRecord|Referenced(Image|Series|SOP)|Evidence
    """,
    re.VERBOSE,
)
_DESCRIPTION = re.compile(r"(Study|Series|Procedure(Step)?)Description|ProtocolName|CodeMeaning")
_TYPED_ID = re.compile(r"(Study|Procedure(Step)?)ID$")
"""With no worklist, the exam's name is often typed into one of these."""
_PRIVATE_REMARK = re.compile(r"comment|annotation|remark|reason|history|order", re.IGNORECASE)
_LONGEST_PRIVATE, _LONGEST_LABEL = 256, 16
_MOST_CHARACTERS = 200_000
_PLACES = ("InstitutionName", "InstitutionalDepartmentName", "StationName", "InstitutionAddress")
_PEOPLE = ("PatientName", "ReferringPhysicianName", "PerformingPhysicianName", "OperatorsName")
_ANNOTATION = "an annotation saved with the image"


def header_remarks(ds: Dataset) -> tuple[Remark, ...]:
    """Finds each attribute, at any depth, that may name a side or doubts the marker."""
    drawn = [(each.text, each.sop_instance_uid) for each in state_texts(ds)]
    found: dict[Remark, None] = {}
    room = _MOST_CHARACTERS
    for field, words, description in _texts(ds, ""):
        if (room := room - len(words)) < 0:
            found[Remark(field, Saying.UNCLEAR)] = None
            break
        for saying in _sayings(ds, words, description=description):
            images = [uid for shown, uid in drawn if shown == words]
            remarks = [Remark(_ANNOTATION, saying, uid) for uid in images]
            found.update(dict.fromkeys(remarks or [Remark(field, saying)]))
    return tuple(found)


def burnt_in_remarks(ds: Dataset, lines: Iterable[str], field: str) -> tuple[Remark, ...]:
    """Does the same for lines that were read from the object's pixels."""
    lines = (_without_stray_characters(line) for line in lines)
    sayings = {saying for line in lines for saying in _sayings(ds, line, spelt=False)}
    return tuple(Remark(field, saying) for saying in sorted(sayings))


def _without_stray_characters(line: str) -> str:
    """Drops 左 and 右 from inside a Latin word of a long caption, where they are only a blur."""
    return (
        re.sub(r"(?<=[A-Z0-9])[左右](?=[A-Z0-9])", "", line) if len(line) > _LONGEST_LABEL else line
    )


def _sayings(ds: Dataset, words: str, **how: bool) -> list[Saying]:
    names = ((text(ds, keyword), keyword in _PEOPLE) for keyword in (*_PLACES, *_PEOPLE))
    return sayings_without(names, words, **how)


def _texts(ds: Dataset, within: str) -> Iterator[tuple[str, str, bool]]:
    """Gives each text with the name of its field, and whether it describes the exam."""
    for tag in sorted(ds.keys()):
        if tag.is_private:
            yield from _private_texts(ds, tag)
        elif known := _attribute(tag):
            keyword, name, is_sequence = known
            if not is_sequence:
                field = within if within and "Code" in keyword else name
                words = text(ds, tag)
                if words and (not _TYPED_ID.search(keyword) or names_a_limb(words)):
                    yield field, words, bool(_DESCRIPTION.search(keyword))
            # Below a report's title, these are its headings.
            elif not (within and keyword == "ConceptNameCodeSequence"):
                for item in values(ds, tag):
                    if isinstance(item, Dataset) and not is_sidemarks(item):
                        yield from _texts(item, name)


def _private_texts(ds: Dataset, tag: BaseTag) -> Iterator[tuple[str, str, bool]]:
    """Vendors keep their settings here, so a text counts only if it looks like a person's."""
    for value in values(ds, tag) if tag.element > 0xFF else ():
        if isinstance(value, Dataset):
            yield from _texts(value, "")
        elif (
            isinstance(value, str | bytes) and len(value) <= _LONGEST_PRIVATE and ds[tag].VR != "PN"
        ):
            words = value.decode("latin-1") if isinstance(value, bytes) else value
            words = repaired(words.strip("\0 "))
            if words.isprintable() and (said := sayings_in(words) - {Saying.UNCLEAR}):
                corrects = Saying.DOUBT in said and len(said) > 1 and " " in words
                if corrects or names_a_limb(words) or _PRIVATE_REMARK.search(ds[tag].name):
                    yield f"the private attribute {tag}", words, False


@cache
def _attribute(tag: int) -> tuple[str, str, bool] | None:
    """Gives the keyword and name of an attribute that is read, and whether it is a sequence."""
    keyword = keyword_for_tag(tag)
    if not keyword or (_NO_EVIDENCE.search(keyword) and not _TYPED_ID.search(keyword)):
        return None
    kind = dictionary_VR(tag)
    if kind not in (*_TEXT, "SQ") and keyword not in ("BodyPartExamined", "ContentLabel"):
        return None
    return keyword, dictionary_description(tag).removesuffix(" Sequence"), kind == "SQ"


def header_facts(ds: Dataset) -> HeaderFacts:
    """Reads no pixels, and takes an odd or damaged value as absent."""
    descriptions = described(ds)
    return HeaderFacts(
        study_instance_uid=_alone(first(ds, "StudyInstanceUID")),
        series_instance_uid=_alone(first(ds, "SeriesInstanceUID")),
        sop_instance_uid=_alone(first(ds, "SOPInstanceUID"))
        or _alone(first(file_meta(ds), "MediaStorageSOPInstanceUID")),
        sop_class_uid=_alone(sop_class(ds)),
        modality=_alone(code(ds, "Modality")),
        station=_alone(stored_text(ds, "StationName")),
        study_date=_date(ds),
        study_time=_time(ds),
        accession_number=_alone(first(ds, "AccessionNumber")),
        for_processing=is_for_processing(ds),
        out_of_scope=out_of_scope(ds),
        body_part=descriptions.body_part,
        paired=descriptions.paired,
        recorded=recorded_claims(ds),
        described=descriptions.claims,
        ordered_limb=descriptions.ordered_limb,
        remarks=header_remarks(ds),
        written_unattended=written_unattended(ds),
        filled=was_filled(ds),
        phrases=() if descriptions.claims or descriptions.paired is False else (*phrases_of(ds),),
        rejects=tuple(map(_alone, rejected_uids(ds))),
        people=people_of(ds),
    )


def _alone(value: str) -> str:
    """A damaged length runs a value on into the next attributes, and so into the patient's name.

    Their tags and lengths hold a zero byte, which text does not. A valid value has at most 64
    characters, and a very long one would not fit in a PostgreSQL index.
    """
    return re.split(r"[\x01-\x1f]?\x00", value, maxsplit=1)[0][:256]


def _date(ds: Dataset) -> str:
    for keyword in ("StudyDate", "SeriesDate", "AcquisitionDate", "ContentDate"):
        # Devices older than DICOM 3 write dots.
        if found := re.match(r"(\d{4})[.\-/]?(\d\d)[.\-/]?(\d\d)", first(ds, keyword)):
            try:
                return date(*map(int, found.groups())).isoformat()
            except ValueError:
                continue
    return ""


def _time(ds: Dataset) -> str:
    """Only the study's own: beside another attribute's date it would be another moment."""
    found = re.match(r"([01][0-9]|2[0-3]):?([0-5][0-9])", first(ds, "StudyTime"))
    return ":".join(found.groups()) if found and first(ds, "StudyDate") else ""
