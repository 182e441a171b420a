"""Who a row of a label table is of. Training and evaluation must mean the same by a patient."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from sidemark.evaluation.matching import tidy
from sidemark.labels import LabelError

PATIENT_COLUMNS = ("group", "patient", "patient_id")
STUDY_COLUMNS = ("study", "study_id", "study_instance_uid", "accession_number")
_NO_VALUE = re.compile(r"-|n/?a|nan|null|none|unknown|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
_ROUNDED = re.compile(r"\d[.,]?\d*e\+\d\d", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"(\d+)(?:[.,]0)?")


class Patient(NamedTuple):
    """Sources number their patients each for itself."""

    source: str
    name: str
    kind: str
    """`patient`, or what stands in where the row names none: its `study`, or else its `image`."""


def patient_of(cells: Mapping[str, str]) -> Patient:
    """Raises `ValueError` for an identifier that a spreadsheet has spoilt."""
    source = cells.get("source", "")
    for kind, columns in (("patient", PATIENT_COLUMNS), ("study", STUDY_COLUMNS)):
        if name := identifier(cells, columns):
            return Patient(source, name, kind)
    return Patient(source, cells["file"], "image")


def identifier(cells: Mapping[str, str], columns: Collection[str]) -> str:
    """From the first column that gives one. A stand-in such as N/A would join strangers."""
    for column in columns:
        name = unicodedata.normalize("NFKC", cells.get(column, ""))
        if _ROUNDED.fullmatch(name):
            raise ValueError(f"'{column}' is '{name}', rounded by a spreadsheet; format it as text")
        if name and not _NO_VALUE.fullmatch(name):
            return name
    return ""


def refuse_shared_patients(
    table: Path, rows: Iterable[tuple[Patient, str | None, int, str]]
) -> None:
    """Each row is its patient, split, line and file. One file in two splits is refused too."""
    seen: dict[tuple[str, str, str], tuple[str | None, int, str]] = {}
    for (source, name, kind), split, line, file in rows:
        named = {("image", "", tidy(file)): file}
        if kind != "image":
            named = {(kind, source.casefold(), _as_meant(name)): name} | named
        for key, shown in named.items():
            other_split, other_line, other_file = seen.setdefault(key, (split, line, file))
            if other_split != split:
                raise LabelError(
                    f"{table}, lines {other_line} and {line}: the {key[0]} '{shown}' is "
                    f"in both {other_split} ({other_file}) and {split} ({file})"
                )


def _as_meant(name: str) -> str:
    """Rows pasted from two tables spell one patient as 007, 7 and 7.0, or as p7 and P7."""
    number = _WHOLE_NUMBER.fullmatch(name)
    return number[1].lstrip("0") if number else name.casefold()
