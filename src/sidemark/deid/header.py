"""Builds a cleaned header by copying over what is allowed, and never by deleting from a copy."""

import re
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from pydicom import Dataset, config
from pydicom.datadict import dictionary_VM, dictionary_VR, keyword_for_tag
from pydicom.dataelem import DataElement
from pydicom.uid import UID

from sidemark.deid import profile
from sidemark.deid.descriptors import (
    CODE_ATTRIBUTES,
    DUMMY,
    Describer,
    cleaned_code,
    drop_names,
    is_code,
    is_equipment,
    is_term,
    side_text,
)
from sidemark.deid.identifiers import IdentifierSearch
from sidemark.deid.keys import METHOD, SIDE_WAS_FIXED, Key
from sidemark.deid.profile import ProfileAction
from sidemark.deid.timeline import capped_age, moved
from sidemark.dicom.attributes import code, first, items, numbers, text, texts, values
from sidemark.dicom.correction import own_corrections
from sidemark.dicom.facts import header_facts
from sidemark.dicom.guards import failing_as
from sidemark.errors import UnreadableError

_MAKER = f"{METHOD} {version('sidemark')}"
_CODE_STRING = re.compile(r"[A-Z0-9 _]{0,16}")
_PLAIN_TEXT = re.compile(r"[ -~]{0,64}")
_UID = re.compile(r"[0-9.]{1,64}")
_LARGEST_COUNT = 9999  # a larger series or instance number may be a date, a time or an ID
_OVERLAY_LAYERS = range(0x6000_1001, 0x6020_1001, 0x2_0000)


@dataclass(frozen=True)
class Pseudonyms:
    patient: str
    accession: str
    study: str


def cleaned_header(
    ds: Dataset, secrets: IdentifierSearch, key: Key, pseudonyms: Pseudonyms
) -> Dataset:
    """Builds the new header, all in ASCII, without pixels, overlay planes and file meta.

    Names are taken out of the descriptions of `ds` itself. Raises `UnreadableError`.
    """
    with failing_as("the header is damaged and cannot be cleaned"):
        drop_names(ds, secrets)
        out = _Cleaner(ds, secrets, key, pseudonyms).cleaned()
    before, after = (
        (facts.body_part, facts.paired, facts.recorded, facts.described)
        for facts in map(header_facts, (ds, out))
    )
    if before != after:
        raise UnreadableError("cleaning its descriptions would change the side or part they give")
    return out


class _Cleaner:
    def __init__(
        self, ds: Dataset, secrets: IdentifierSearch, key: Key, pseudonyms: Pseudonyms
    ) -> None:
        self._ds = ds
        self._secrets = secrets
        self._key = key
        self._pseudonyms = pseudonyms
        self._timeline = key.timeline(pseudonyms.patient)
        self._describer = Describer(ds, secrets)

    def cleaned(self) -> Dataset:
        ds, out = self._ds, self._item(self._ds)
        out.PatientName = out.PatientID = self._pseudonyms.patient
        out.AccessionNumber = self._pseudonyms.accession
        out.PatientBirthDate = ""
        sex = code(ds, "PatientSex")
        out.PatientSex = sex[0] if sex in ("M", "F", "O", "MALE", "FEMALE") else ""
        if age := capped_age(ds):
            out.PatientAge = age
        if marker := side_text(text(ds, "ImageComments")):
            out.ImageComments = marker
        # A presentation state must go on showing the one plane that its image keeps.
        if layer := next(filter(None, (first(ds, tag) for tag in _OVERLAY_LAYERS)), ""):
            out.add_new(_OVERLAY_LAYERS[0], "CS", self._key.pseudonym("L", layer))
        said_fixed = SIDE_WAS_FIXED in texts(ds, "DeidentificationMethod")
        _declare(out, fixed=said_fixed or bool(own_corrections(ds)))
        return out

    def _item(self, item: Dataset) -> Dataset:
        out, coded = Dataset(), is_code(item) and item is not self._ds
        for tag in sorted(item.keys()):
            action, keyword = profile.action_for(tag), keyword_for_tag(tag)
            if action is ProfileAction.REMOVE or keyword in CODE_ATTRIBUTES:
                continue
            vr = dictionary_VR(tag)
            if " or " in vr:
                own = item[tag].VR if values(item, tag) else ""
                vr = own if own in vr.split(" or ") else vr[:2]
            new = self._values(item, tag, vr, action)
            if (
                not new
                and action in (ProfileAction.DESCEND, ProfileAction.DESCRIBE)
                and values(item, tag)
            ):
                continue
            value = new if vr == "SQ" or len(new) > 1 else next(iter(new), None)
            out.add(DataElement(tag, vr, value, validation_mode=config.IGNORE))
        if coded:
            out.update(cleaned_code(item, self._describer, self._key))
        return out

    def _values(self, item: Dataset, tag: int, vr: str, action: ProfileAction) -> list[Any]:
        keyword, given = keyword_for_tag(tag), texts(item, tag) if vr != "SQ" else []
        match action:
            case ProfileAction.DESCEND:
                return self._sequence(item, keyword)
            case ProfileAction.DUMMY if keyword == "UnformattedTextValue":
                return [side_text(text(item, tag)) or DUMMY]
            case ProfileAction.DUMMY if given:
                return [DUMMY]
            case ProfileAction.REMAP:
                return [self._uid(keyword, value) for value in given]
            case ProfileAction.MOVE:
                return [moved(self._ds, item, keyword, value, self._timeline) for value in given]
            case ProfileAction.DESCRIBE:
                return list(filter(None, [self._describer.description(text(item, tag))]))
            case ProfileAction.KEEP:
                return self._retained(item, tag, vr)
        return []

    def _sequence(self, item: Dataset, keyword: str) -> list[Dataset]:
        children = items(item, keyword)
        if keyword == "TextObjectSequence":
            children = [c for c in children if side_text(text(c, "UnformattedTextValue"))]
        cleaned = [self._item(child) for child in children]
        if keyword == "GraphicAnnotationSequence":
            return [child for child in cleaned if child.get("TextObjectSequence")]
        return [child for child in cleaned if len(child)]

    def _uid(self, keyword: str, value: str) -> str:
        names_a_kind = keyword.endswith(("SOPClassUID", "SyntaxUID")) and _UID.fullmatch(value)
        if names_a_kind and (UID(value).keyword or not self._secrets.found_in(value)):
            return value
        return self._key.uid(value)

    def _retained(self, item: Dataset, tag: int, vr: str) -> list[Any]:
        found, keyword = values(item, tag), keyword_for_tag(tag)
        if keyword == "GraphicLayer":
            return [self._key.pseudonym("L", value) for value in texts(item, tag)]
        if keyword == "BodyPartExamined" and not text(item, tag).isalpha():
            return [self._describer.body_part(text(item, tag))]
        if vr == "CS":
            return [self._code_string(keyword, str(value).strip(" \0").upper()) for value in found]
        if vr in profile.TEXT_VRS:
            return [self._equipment(value) for value in texts(item, tag)]
        if vr == "OW":
            return [self._little_endian(value) for value in found if isinstance(value, bytes)]
        parsed = numbers(item, tag)
        if not parsed or any(map(self._secrets.is_number, found)):
            return []
        if vr == "IS" and keyword.endswith("Number") and max(map(abs, parsed)) > _LARGEST_COUNT:
            return []
        if vr != item[tag].VR:
            found = parsed if vr in ("DS", "FD", "FL") else list(map(int, parsed))
        # A damaged length runs a value on into the attributes after it.
        count = dictionary_VM(tag)
        return found[: int(count)] if count.isdigit() else found

    def _code_string(self, keyword: str, value: str) -> str:
        if is_term(value):
            return value
        if _CODE_STRING.fullmatch(value) and not self._secrets.found_in(value):
            return value
        if keyword == "BodyPartExamined":
            return self._describer.body_part(value)
        return self._describer.view_position(value) if keyword == "ViewPosition" else ""

    def _equipment(self, value: str) -> str:
        if is_term(value):
            return value
        if not _PLAIN_TEXT.fullmatch(value) or self._secrets.found_in(value):
            return DUMMY
        # A pseudonym still tells one model or version from another.
        return value if is_equipment(value) else self._key.pseudonym("C", value)

    def _little_endian(self, words: bytes) -> bytes:
        if self._ds.original_encoding[1] is not False:
            return words
        return np.frombuffer(words, ">u2", len(words) // 2).astype("<u2").tobytes()


def _declare(out: Dataset, *, fixed: bool) -> None:
    out.PatientIdentityRemoved = "YES"
    out.LongitudinalTemporalInformationModified = "MODIFIED"
    out.DeidentificationMethod = [
        _MAKER,
        f"PS3.15 {profile.EDITION} Table E.1-1",
        "Dates shifted and stretched for each patient, in order",
        *([SIDE_WAS_FIXED] if fixed else []),
    ]
    out.DeidentificationMethodCodeSequence = [Dataset() for _ in profile.OPTIONS]
    codes = zip(out.DeidentificationMethodCodeSequence, profile.OPTIONS.items(), strict=True)
    for item, (value, meaning) in codes:
        item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = value, "DCM", meaning
