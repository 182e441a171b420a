"""The study or the patient that a number in the user's file stands for."""

import re
from collections.abc import Callable
from typing import TypeVar

from sidemark.deid.people import Patient, Roster, Study
from sidemark.deid.reports.text import WithheldError
from sidemark.deid.reports.words import tidy

ACCESSION, PATIENT = "accession_number", "patient_id"
ALIASES = dict.fromkeys(
    ["accession", "accessionnumber", "accession_no", "accession_no.", "accession_#", "acc_no"],
    ACCESSION,
) | {"patientid": PATIENT}

_ROUNDED = re.compile(r"\d[.,]\d++E\+\d+", re.IGNORECASE)
_Found = TypeVar("_Found")


def study_of(number: str, roster: Roster) -> Study:
    return _only(number, roster.studies, "accession number")


def patient_of(number: str, roster: Roster) -> Patient:
    return _only(number, roster.patients, "patient ID")


def _only(number: str, look_up: Callable[[str], list[_Found]], what: str) -> _Found:
    number = tidy(number).removeprefix("'")
    if not number:
        raise WithheldError(f"it has no {what}")
    found = look_up(number)
    if len(found) > 1:
        raise WithheldError(f"two patients share its {what}")
    if found:
        return found[0]
    if _ROUNDED.fullmatch(number):
        raise WithheldError(f"a spreadsheet has rounded its {what}: export that column as text")
    raise WithheldError(f"no image has its {what}")
