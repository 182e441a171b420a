"""Reads from a header whom an image is of, who made it, and what was asked for."""

import hashlib
import re
from dataclasses import dataclass, field, replace

from pydicom import Dataset

from sidemark.dicom.attributes import code, first, items, text, texts
from sidemark.laterality.orders import id_digest
from sidemark.laterality.witnesses import People

_PLACEHOLDER = re.compile(
    r"[\W_0]*|UNKNOWN|UNK|NONE|NULL|N/?A|NO[ _-]?ID|ANON(YMOUS|YMI[SZ]ED)?", re.IGNORECASE
)
_LONGEST_NAME, _LONGEST_TEXT = 200, 1000
_TEXTS = {
    "RequestedProcedureDescription": "Requested",
    "ScheduledProcedureStepDescription": "Scheduled",
    "ReasonForTheRequestedProcedure": "Reason",
    "ReasonForStudy": "Reason",
    "RequestedProcedureComments": "Request comment",
    "AdditionalPatientHistory": "History",
    "StudyDescription": "Study",
    "SeriesDescription": "Series",
    "ProtocolName": "Protocol",
    "StudyComments": "Study comment",
    "CommentsOnThePerformedProcedureStep": "Exam comment",
    "ImageComments": "Image comment",
}


@dataclass(frozen=True, repr=False)
class ExamDetails:
    """Holds what a reviewer reads beside an image. It names the patient: never store or log it."""

    patient_name: str = ""
    patient_id: str = ""
    birth_date: str = ""  # as YYYY-MM-DD
    sex: str = ""
    texts: dict[str, str] = field(default_factory=dict)
    """Maps each distinct text of the order and the exam to what its field is called."""

    def without(self, name: str) -> "ExamDetails":
        """Takes a technologist's name out of the texts, where they have signed a comment."""
        if not (words := re.findall(r"\w{2,}", name)):
            return self
        named = re.compile(rf"\b({'|'.join(words)})\b", re.IGNORECASE)
        return replace(self, texts={named.sub("…", t): label for t, label in self.texts.items()})


def people_of(ds: Dataset) -> People:
    """Gives the operators as one name, so that a pair who work together count as a team."""
    names = {_readable(name).upper() for name in texts(ds, "OperatorsName")}
    operator = " + ".join(sorted(filter(without_placeholder, names)))
    return People(operator[:_LONGEST_NAME], _patient_digest(ds), id_digest(first(ds, "PatientID")))


def exam_details(ds: Dataset) -> ExamDetails:
    holders = [*items(ds, "RequestAttributesSequence"), ds]
    found: dict[str, str] = {}
    for keyword, label in _TEXTS.items():
        for words in filter(None, (text(holder, keyword) for holder in holders)):
            found.setdefault(" ".join(words.split())[:_LONGEST_TEXT], label)
    born = _birth_date(ds)
    return ExamDetails(
        _readable(text(ds, "PatientName"))[:_LONGEST_NAME],
        first(ds, "PatientID")[:_LONGEST_NAME],
        born and f"{born[:4]}-{born[4:6]}-{born[6:]}",
        code(ds, "PatientSex")[:1],
        found,
    )


def without_placeholder(value: str) -> str:
    return "" if _PLACEHOLDER.fullmatch(value.strip("^ ")) else value.strip()


def _patient_digest(ds: Dataset) -> str:
    """Digests the ID with the birth date, or else the name: two issuers can give out one ID.

    The issuer itself is left out, because an archive adds it to what the modality sent without.
    """
    number = without_placeholder(first(ds, "PatientID")).casefold()
    check = _birth_date(ds) or without_placeholder(_readable(text(ds, "PatientName"))).casefold()
    whose = f"{number}\0{check}".encode(errors="replace")
    return hashlib.sha256(whose).hexdigest() if number and check else ""


def _birth_date(ds: Dataset) -> str:
    digits = without_placeholder(re.sub(r"[^0-9]", "", first(ds, "PatientBirthDate")))
    return digits if len(digits) == 8 else ""


def _readable(name: str) -> str:
    """Turns DOE^JANE^A into DOE, JANE A, in the first script that the name is given in."""
    # A damaged length runs a value on into the next attributes, which begin with a control code.
    spelt = next(filter(None, re.split(r"[\x00-\x1f]", name)[0].split("=")), "")
    family, *given = (" ".join(part.split()) for part in spelt.split("^"))
    return ", ".join(filter(None, [family, " ".join(filter(None, given[:2]))]))
