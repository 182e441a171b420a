"""Reads who a header is about and what could identify them, and searches texts for that."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Protocol

from pydicom import Dataset
from pydicom.datadict import keyword_for_tag

from sidemark.deid.profile import DESCRIPTORS, TEXT_VRS, is_listed
from sidemark.deid.timeline import Timeline, parse_date
from sidemark.dicom.attributes import first, items, stored_text, text, texts, values
from sidemark.dicom.files import PIXEL_DATA
from sidemark.dicom.people import without_placeholder
from sidemark.errors import UnreadableError

MAX_DEPTH = 32
_MAX_ATTRIBUTES = 100_000

_OWN_NAMES = ("PatientName", "OtherPatientNames", "PatientBirthName")
_NUMBERS = re.compile(r"IDs?$|Numbers?(Imaging|$)|Locator|Identifi(er|cation)$|Telecom|Barcode")
_PLACES = re.compile(r"Address|Institution|Station|Location|Residence|Organization|^Issuer")
_MAX_CHARACTERS = 256
_SHORTEST_WORD, _SHORTEST_NUMBER, _SHORTEST_FRAGMENT, _SHORTEST_REMARK = 3, 4, 6, 8
_DATE_ORDERS = ("%Y%m%d", "%d%m%Y", "%m%d%Y")
_TITLES = r"MRS?|MS|MISS|DR|PROF|HERRN?|FRAU|MME|SRA?|SIG|PT|PATIENT"


class IdentifierKind(StrEnum):
    NAME = "name"  # the patient's, in DICOM's form: family^given^middle
    BIRTH_DATE = "birth_date"  # as in the header, usually YYYYMMDD
    PERSON = "person"  # anyone else's name, in DICOM's form
    NUMBER = "number"
    """An ID, accession, order or telephone number. It may hold letters."""
    PLACE = "place"  # an address, institution or station


@dataclass(frozen=True, order=True)
class Identifier:
    kind: IdentifierKind
    text: str


@dataclass(frozen=True)
class KnownPatient:
    pseudonym: str
    timeline: Timeline
    birth_date: date | None
    identifiers: frozenset[Identifier]
    """They come from all of their headers that the key has seen, in any batch."""
    exam_days: frozenset[date] = frozenset()  # the original dates of their studies, in any batch


@dataclass(frozen=True)
class KnownStudy:
    accession: str  # the pseudonym
    patient: KnownPatient


class PatientIndex(Protocol):
    """Finds an output folder's patients by their original numbers, in any case or padding.

    More than one answer means that the number is shared, and so tells nothing.
    """

    def studies(self, accession_number: str) -> list[KnownStudy]: ...

    def patients(self, patient_id: str) -> list[KnownPatient]: ...


@dataclass(frozen=True)
class Person:
    """Holds what one header says of its patient. A placeholder counts as nothing."""

    patient_id: str = ""
    issuer: str = ""
    name: str = ""
    birth_date: str = ""
    study_uid: str = ""  # tells patients apart when nothing else does

    def contradicts(self, other: "Person") -> bool:
        """Tells whether two headers with one Patient ID are of two people.

        A marriage changes one name, and a correction changes a name or a birth date, not both.
        """
        words, others = _name_words(self.name), _name_words(other.name)
        if self.birth_date and other.birth_date:
            return self.birth_date != other.birth_date and (not words or words != others)
        return bool(words and others) and words.isdisjoint(others)

    def confirms(self, other: "Person") -> bool:
        """Tells whether the names and birth dates are there, and agree."""
        own = _name_words(self.name), self.birth_date
        return all(own) and own == (_name_words(other.name), other.birth_date)

    def fits(self, other: "Person") -> bool:
        """Tells whether two headers of one study are of one person, as after a merge of two IDs."""
        ids = {self.patient_id.casefold(), other.patient_id.casefold()} - {""}
        return self.confirms(other) or (len(ids) < 2 and not self.contradicts(other))


class IdentifierSearch:
    """Finds a header's identifiers, UIDs, dates and remarks in a text, however it spells them.

    A short one counts only as a whole word, or a patient called Lee would be in every SLEEVE.
    """

    def __init__(self, ds: Dataset) -> None:
        self.identifiers = identifiers_of(ds)
        names = [
            i.text
            for i in self.identifiers
            if i.kind in (IdentifierKind.NAME, IdentifierKind.PERSON)
        ]
        self._names = [_words_of(name) for name in names]
        self.uids: set[str] = set()
        needles = [[word] for name in self._names for word in name if len(word) >= _SHORTEST_WORD]
        whole = [*(i.text for i in self.identifiers), *self._others(ds)]
        needles += [w for w in map(_words_of, whole) if len("".join(w)) >= _SHORTEST_NUMBER]
        self._phrases = {f" {' '.join(words)} " for words in needles}
        squeezed = ("".join(words) for words in needles)
        self._fragments = {text for text in squeezed if len(text) >= _SHORTEST_FRAGMENT}

    def found_in(self, text: str) -> bool:
        words = _words_of(text)
        spaced, squeezed = f" {' '.join(words)} ", "".join(words)
        return any(phrase in spaced for phrase in self._phrases) or any(
            fragment in squeezed for fragment in self._fragments
        )

    def is_name(self, word: str) -> bool:
        return len(word) >= _SHORTEST_WORD and any(word in name for name in self._names)

    def is_number(self, value: object) -> bool:
        """Tells a long identifying number. A short one is as likely to be a window's width."""
        return str(value).removesuffix(".0") in self._fragments

    def without_names(self, text: str, terms: frozenset[str]) -> str:
        """Takes people's names out of a text, so that "wrist for Ann Foot" names no foot.

        `terms` alone are taken as such: "Foot", or "foot ankle" from the FOOT^ANKLE CLINIC.
        """

        def unnamed(found: re.Match[str]) -> str:
            return found[0] if terms.issuperset(_words_of(found[0])) else " "

        for name in self._names:
            if word := "|".join(re.escape(word) for word in name if len(word) > 1):
                pair = rf"\b({word}|{_TITLES})([ ,.^_]+(?!\1\b)({word})\b)+"
                text = re.sub(pair, unnamed, text, flags=re.IGNORECASE)
        return text

    def _others(self, ds: Dataset) -> Iterator[str]:
        for item, tag, vr in attributes(ds):
            if vr in ("DA", "DT"):
                days = (
                    parse_date(value[:8] if vr == "DT" else value) for value in texts(item, tag)
                )
                yield from (f"{day:{order}}" for day in days if day for order in _DATE_ORDERS)
            elif vr == "UI" and is_listed(tag):
                self.uids.update(texts(item, tag))
            elif vr in TEXT_VRS and is_listed(tag) and keyword_for_tag(tag) not in DESCRIPTORS:
                remarks = (value[:_MAX_CHARACTERS] for value in texts(item, tag))
                yield from (remark for remark in remarks if len(remark) >= _SHORTEST_REMARK)
        yield from (uid for uid in self.uids if len(uid) >= 2 * _SHORTEST_REMARK)


def person_of(ds: Dataset) -> Person:
    qualifiers = items(ds, "IssuerOfPatientIDQualifiersSequence")
    issuers = [
        stored_text(ds, "IssuerOfPatientID"),
        *(text(q, "UniversalEntityID") for q in qualifiers),
    ]
    return Person(
        without_placeholder(stored_text(ds, "PatientID")),
        next(filter(None, issuers), ""),
        without_placeholder(stored_text(ds, "PatientName")),
        without_placeholder(re.sub(r"\D", "", text(ds, "PatientBirthDate"))),
        first(ds, "StudyInstanceUID") or first(ds, "SOPInstanceUID"),
    )


def attributes(ds: Dataset) -> Iterator[tuple[Dataset, int, str]]:
    """Yields each attribute's item, tag and VR, at any depth. One that fails to parse has no VR."""
    pending, count = [(ds, 0)], 0
    while pending:
        item, depth = pending.pop()
        count += len(item) + 1
        if depth > MAX_DEPTH or count > _MAX_ATTRIBUTES:
            raise UnreadableError("the header is nested too deeply, or has too many attributes")
        for tag in sorted(item.keys() - {PIXEL_DATA}):
            found = values(item, tag)
            yield item, tag, item[tag].VR if found else ""
            pending += [(child, depth + 1) for child in found if isinstance(child, Dataset)]


def identifiers_of(ds: Dataset) -> frozenset[Identifier]:
    """Gives the names, numbers, places and birth date, which a report may repeat."""
    return frozenset(
        Identifier(kind, value[:_MAX_CHARACTERS])
        for item, tag, vr in attributes(ds)
        if (kind := _kind(tag, vr))
        for value in texts(item, tag)
        if without_placeholder(value)
    )


def _name_words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", name.casefold()))


def _kind(tag: int, vr: str) -> IdentifierKind | None:
    keyword = keyword_for_tag(tag)
    if keyword in _OWN_NAMES:
        return IdentifierKind.NAME
    if keyword == "PatientBirthDate":
        return IdentifierKind.BIRTH_DATE
    if vr == "PN":
        return IdentifierKind.PERSON
    if vr not in TEXT_VRS or not is_listed(tag):
        return None
    if _PLACES.search(keyword):
        return IdentifierKind.PLACE
    return IdentifierKind.NUMBER if _NUMBERS.search(keyword) else None


def _words_of(text: str) -> list[str]:
    """Splits a text into runs of letters or of digits, in capitals and without accents."""
    decomposed = unicodedata.normalize("NFKD", text.upper())
    plain = "".join(c for c in decomposed if not unicodedata.combining(c))
    return re.findall(r"[^\W\d_]+|\d+", plain)
