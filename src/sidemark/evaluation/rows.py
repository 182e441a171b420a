"""The label table's rows, checked for what would make a test unfair."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sidemark.evaluation.matching import Places
from sidemark.labels import LabelError, boxes_of, choice, file_of, read_rows, split_of
from sidemark.laterality.reading import Box

HELD_OUT = ("test", "external")
_PATIENT = ("group", "patient", "patient_id")
_STUDY = ("study", "study_id", "study_instance_uid", "accession_number")
_NO_VALUE = re.compile(r"-|n/?a|nan|null|none|unknown|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
_ROUNDED = re.compile(r"\d[.,]?\d*e\+\d\d", re.IGNORECASE)
_RECORDED = ("L", "R", "both", "B", "U", "unpaired", "none", "unknown")


@dataclass(frozen=True, slots=True)
class Row:
    """Two are equal when they say the same, of whichever file."""

    file: str = field(compare=False)
    line: int = field(compare=False)
    label: str
    split: str | None
    source: str
    patient: str
    study: str
    body_part: str
    limbs: str
    boxes: tuple[tuple[str, Box], ...]
    recorded: str | None


def load_rows(table: Path, column: str) -> tuple[list[Row], int]:
    """One row for each image, and how many rows only repeated another."""
    place, rows, repeats = Places(), dict[str, Row](), 0
    for line, cells in read_rows(table):
        if column not in cells:
            raise LabelError(f"{table}: no column '{column}'")
        try:
            row = _row(cells, line, column)
            first = rows.setdefault(place(table.parent, row.file), row)
        except ValueError as error:
            raise LabelError(f"{table}, line {line}: {error}") from None
        if first != row:
            raise LabelError(
                f"{table}, lines {first.line} and {line}: {row.file} is labelled twice, differently"
            )
        repeats += first is not row
    if not rows:
        raise LabelError(f"{table}: no rows below the header")
    return list(rows.values()), repeats


def refuse_shared_patients(table: Path, rows: Collection[Row], splits: Collection[str]) -> None:
    """Sources number their patients each for itself."""
    seen: dict[tuple[str, str], dict[str | None, Row]] = {}
    for row in rows:
        if not (name := row.patient or row.study):
            continue
        own = seen.setdefault((row.source, name), {})
        own.setdefault(row.split, row)
        if len(own) > 1 and any(split in splits for split in own):
            other = next(each for each in own.values() if each.split != row.split)
            kind = "patient" if row.patient else "study"
            raise LabelError(
                f"{table}, lines {other.line} and {row.line}: the {kind} '{name}' is in "
                f"both {other.split} ({other.file}) and {row.split} ({row.file})"
            )


def _row(cells: Mapping[str, str], line: int, column: str) -> Row:
    recorded = choice(cells, "recorded_side", _RECORDED)
    return Row(
        file=file_of(cells),
        line=line,
        label=cells[column].lower(),
        split=split_of(cells),
        source=cells.get("source", ""),
        patient=_identifier(cells, _PATIENT),
        study=_identifier(cells, _STUDY),
        body_part=cells.get("body_part", "").lower(),
        limbs=cells.get("limbs", "").lower(),
        boxes=boxes_of(cells),
        recorded="both" if recorded == "B" else recorded,
    )


def _identifier(cells: Mapping[str, str], columns: Collection[str]) -> str:
    """From the first column that gives one. A stand-in such as N/A would join strangers."""
    for column in columns:
        name = unicodedata.normalize("NFKC", cells.get(column, ""))
        if _ROUNDED.fullmatch(name):
            raise ValueError(f"'{column}' is '{name}', rounded by a spreadsheet; format it as text")
        if name and not _NO_VALUE.fullmatch(name):
            return name
    return ""
