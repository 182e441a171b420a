"""Reads the label table's rows and outcomes, and refuses what would make a test unfair.

Training uses it too, since both must mean the same by a patient.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from sidemark.common.tables import TableError
from sidemark.evaluation.predictions import PathMatcher, Prediction, PredictionError, tidy
from sidemark.labels import (
    BODY_PARTS,
    LIMBS,
    VIEWS,
    Boxes,
    boxes_of,
    choice,
    errors_at,
    file_of,
    read_rows,
    split_of,
)

MARKER = "marker"
UNKNOWN, UNSURE, FAILED = "unknown", "unsure", "failed"
YES, NO = "yes", "no"
MAX_CLASSES = 100

# Another alphabet's letter names no side that was read, so the right answer to it is unknown.
_MARKERS = {"L": "L", "R": "R", "both": "both"} | dict.fromkeys(("none", "other", UNKNOWN), UNKNOWN)
_ANSWERS = dict.fromkeys(("1", YES, "true"), YES) | dict.fromkeys(("0", NO, "false"), NO)
_HEADS = {
    "body_part": {part: part for part in BODY_PARTS},
    "view": {view: view for view in VIEWS},
    "limbs": {word: limbs.value for word, limbs in LIMBS.items()},
}

_PATIENT_COLUMNS = ("group", "patient", "patient_id")
_STUDY_COLUMNS = ("study", "study_id", "study_instance_uid", "accession_number")
_NO_VALUE = re.compile(r"-|n/?a|nan|null|none|unknown|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
_ROUNDED = re.compile(r"\d[.,]?\d*e\+\d\d", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"(\d+)(?:[.,]0)?")

HELD_OUT = ("test", "external")
_RECORDED = ("L", "R", "both", "B", "U", "unpaired", "none", "unknown")

Where = Mapping[str, Collection[str]]  # for some columns, the values of which a row must have one


@dataclass(frozen=True)
class OutcomeColumn:
    column: str
    words: dict[str, str] | None
    """Each word that a label may be, to its class. None where any word is a class."""
    threshold: float | None = None  # only for an outcome that is predicted as a probability

    @classmethod
    def of(cls, column: str, predictions: Sequence[Prediction], threshold: float) -> Self:
        """Works out from the predictions what kind of outcome the column is."""
        if column == MARKER:
            return cls(column, _MARKERS)
        answers = {each.answer for each in predictions if each.answer is not None}
        if all(not isinstance(answer, str) and 0 <= answer <= 1 for answer in answers):
            return cls(column, _ANSWERS, threshold)
        if any(isinstance(answer, float) and not answer.is_integer() for answer in answers):
            raise PredictionError(f"'{column}' is predicted neither as a class nor from 0 to 1")
        if column in _HEADS:
            return cls(column, {word: word for word in map(_plain_word, answers)} | _HEADS[column])
        return cls(column, None)

    def truth(self, cell: str, column: str = "") -> str | None:
        """Gives a label's class, or None for a label that cannot be scored."""
        word = _plain_word(cell)
        if word in ("", UNSURE) or (self.column == "view" and "+" in word):
            return None
        if self.column == "body_part" and word == "other" and word not in (self.words or ()):
            return None
        return self._class(word, column)

    def predicted(self, prediction: Prediction) -> str:
        if prediction.answer is None:
            return FAILED
        if self.threshold is not None:
            return YES if float(prediction.answer) >= self.threshold else NO
        return self._class(_plain_word(prediction.answer))

    def chances(self, prediction: Prediction) -> dict[str, float] | None:
        if not prediction.chances or prediction.answer is None:
            return None
        return {self._class(_plain_word(name)): each for name, each in prediction.chances.items()}

    def _class(self, word: str, column: str = "") -> str:
        if word == FAILED and self.words is None:
            raise ValueError(f"'{FAILED}' cannot be a class: it stands for an image that failed")
        if self.words is None:
            return word
        for allowed, name in self.words.items():
            if allowed.lower() == word:
                return name
        raise ValueError(
            f"'{column or self.column}' is '{word}'; use one of {', '.join(self.words)}"
        )


class PatientKey(NamedTuple):
    """Identifies a patient within a source, since each source numbers its own."""

    source: str
    name: str
    kind: str
    """`patient`, or what stands in where the row names none: its `study`, or else its `image`."""


@dataclass(frozen=True, slots=True)
class LabelRow:
    """Holds one row of the label table. Two are equal when they say the same, of any file."""

    file: str = field(compare=False)
    line: int = field(compare=False)
    label: str
    label_from: str
    boxes_from: str  # where each came from, as a data set's table records it
    split: str | None
    wanted: bool  # whether it passes the filter
    source: str
    patient: PatientKey | None  # None where the row names neither a patient nor a study
    study: str
    body_part: str
    limbs: str
    boxes: Boxes
    recorded: str | None


def load_rows(table: Path, column: str, where: Where) -> tuple[list[LabelRow], int]:
    """Reads one row for each image, and counts the rows that only repeated another."""
    place, rows, repeats = PathMatcher(), dict[str, LabelRow](), 0
    words = {name: set(map(_plain_word, values)) for name, values in where.items()}
    for line, cells in read_rows(table):
        if absent := {column, *where} - cells.keys():
            raise TableError(f"{table}: no column '{min(absent)}'")
        with errors_at(table, line):
            row = _row(cells, line, column, words)
            first = rows.setdefault(place(table.parent, row.file), row)
        if first != row:
            raise TableError(
                f"{table}, lines {first.line} and {line}: {row.file} is labelled twice, differently"
            )
        repeats += first is not row
    if not rows:
        raise TableError(f"{table}: no rows below the header")
    named = ((row.patient, row.split, row.line, row.file) for row in rows.values() if row.patient)
    refuse_shared_patients(table, named)
    return list(rows.values()), repeats


def in_order(classes: Collection[str]) -> list[str]:
    first, last = ("L", "R", "both", YES), (UNKNOWN, FAILED)
    rank = {name: at - len(first) for at, name in enumerate(first)} | {last[0]: 1, last[1]: 2}
    return sorted(set(classes), key=lambda name: (rank.get(name, 0), name))


def patient_of(cells: Mapping[str, str]) -> PatientKey:
    """Gives a row's patient, or raises `ValueError` for an ID that a spreadsheet has spoilt."""
    source = cells.get("source", "")
    for kind, columns in (("patient", _PATIENT_COLUMNS), ("study", _STUDY_COLUMNS)):
        if name := _identifier(cells, columns):
            return PatientKey(source, name, kind)
    return PatientKey(source, cells["file"], "image")


def refuse_shared_patients(
    table: Path, rows: Iterable[tuple[PatientKey, str | None, int, str]]
) -> None:
    """Refuses a patient or a file in two splits. Each row is its patient, split, line and file."""
    seen: dict[tuple[str, str, str], tuple[str | None, int, str]] = {}
    for (source, name, kind), split, line, file in rows:
        named = {("image", "", tidy(file)): file}
        if kind != "image":
            named = {(kind, source.casefold(), _as_meant(name)): name} | named
        for key, shown in named.items():
            other_split, other_line, other_file = seen.setdefault(key, (split, line, file))
            if other_split != split:
                raise TableError(
                    f"{table}, lines {other_line} and {line}: the {key[0]} '{shown}' is "
                    f"in both {other_split} ({other_file}) and {split} ({file})"
                )


def _plain_word(value: object) -> str:
    # Spreadsheets and data frames write 1 as 1.0.
    word = str(value).strip().lower()
    whole, _, decimals = word.replace(",", ".").partition(".")
    return whole if whole.isdigit() and not decimals.strip("0") else word


def _identifier(cells: Mapping[str, str], columns: Collection[str]) -> str:
    """Gives the first ID among the columns. A stand-in such as N/A would join strangers."""
    for column in columns:
        name = unicodedata.normalize("NFKC", cells.get(column, ""))
        if _ROUNDED.fullmatch(name):
            raise ValueError(f"'{column}' is '{name}', rounded by a spreadsheet; format it as text")
        if name and not _NO_VALUE.fullmatch(name):
            return name
    return ""


def _as_meant(name: str) -> str:
    # Rows pasted from two tables spell one patient as 007, 7 and 7.0, or as p7 and P7.
    number = _WHOLE_NUMBER.fullmatch(name)
    return number[1].lstrip("0") if number else name.casefold()


def _row(cells: Mapping[str, str], line: int, column: str, where: Where) -> LabelRow:
    recorded, patient = choice(cells, "recorded_side", _RECORDED), patient_of(cells)
    return LabelRow(
        file=file_of(cells),
        line=line,
        label=cells[column].lower(),
        label_from=cells.get(f"{column}_from", "").lower(),
        boxes_from=cells.get("boxes_from", "").lower(),
        split=split_of(cells),
        wanted=all(_plain_word(cells[name]) in words for name, words in where.items()),
        source=patient.source,
        patient=None if patient.kind == "image" else patient,
        study=_identifier(cells, _STUDY_COLUMNS),
        body_part=cells.get("body_part", "").lower(),
        limbs=cells.get("limbs", "").lower(),
        boxes=boxes_of(cells),
        recorded="both" if recorded == "B" else recorded,
    )
