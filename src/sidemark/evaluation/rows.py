"""The label table's rows, checked for what would make a test unfair."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sidemark.evaluation.matching import Places
from sidemark.evaluation.outcomes import plain_word
from sidemark.evaluation.patients import (
    STUDY_COLUMNS,
    Patient,
    identifier,
    patient_of,
    refuse_shared_patients,
)
from sidemark.labels import LabelError, boxes_of, choice, file_of, read_rows, split_of
from sidemark.laterality.reading import Box

HELD_OUT = ("test", "external")
_RECORDED = ("L", "R", "both", "B", "U", "unpaired", "none", "unknown")

Where = Mapping[str, Collection[str]]
"""For some columns, the values of which a row must have one."""


@dataclass(frozen=True, slots=True)
class Row:
    """Two are equal when they say the same, of whichever file."""

    file: str = field(compare=False)
    line: int = field(compare=False)
    label: str
    label_from: str
    boxes_from: str
    """Where each came from, as a data set's table records it."""
    split: str | None
    wanted: bool
    """Whether it passes the filter."""
    source: str
    patient: Patient | None
    """None where the row names neither a patient nor a study."""
    study: str
    body_part: str
    limbs: str
    boxes: tuple[tuple[str, Box], ...]
    recorded: str | None


def load_rows(table: Path, column: str, where: Where) -> tuple[list[Row], int]:
    """One row for each image, and how many rows only repeated another."""
    place, rows, repeats = Places(), dict[str, Row](), 0
    words = {name: set(map(plain_word, values)) for name, values in where.items()}
    for line, cells in read_rows(table):
        if absent := {column, *where} - cells.keys():
            raise LabelError(f"{table}: no column '{min(absent)}'")
        try:
            row = _row(cells, line, column, words)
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
    named = ((row.patient, row.split, row.line, row.file) for row in rows.values() if row.patient)
    refuse_shared_patients(table, named)
    return list(rows.values()), repeats


def _row(cells: Mapping[str, str], line: int, column: str, where: Where) -> Row:
    recorded, patient = choice(cells, "recorded_side", _RECORDED), patient_of(cells)
    return Row(
        file=file_of(cells),
        line=line,
        label=cells[column].lower(),
        label_from=cells.get(f"{column}_from", "").lower(),
        boxes_from=cells.get("boxes_from", "").lower(),
        split=split_of(cells),
        wanted=all(plain_word(cells[name]) in words for name, words in where.items()),
        source=patient.source,
        patient=None if patient.kind == "image" else patient,
        study=identifier(cells, STUDY_COLUMNS),
        body_part=cells.get("body_part", "").lower(),
        limbs=cells.get("limbs", "").lower(),
        boxes=boxes_of(cells),
        recorded="both" if recorded == "B" else recorded,
    )
