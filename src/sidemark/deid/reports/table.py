"""Releases the safe columns of a clinical table, with its patients' pseudonyms and dates."""

from collections import deque
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from sidemark.common.tables import Table, read_table
from sidemark.common.text import printable
from sidemark.deid.identifiers import KnownPatient, PatientIndex
from sidemark.deid.reports.ages import revealing
from sidemark.deid.reports.cleaned import SiteWords, WithheldError
from sidemark.deid.reports.columns import Column
from sidemark.deid.reports.files import (
    ReleasedRows,
    add_rows,
    check_patient,
    has_columns,
    patient_of,
    study_of,
)
from sidemark.deid.reports.known import KnownIdentifiers
from sidemark.deid.reports.sources import ACCESSION, ALIASES, PATIENT
from sidemark.deid.reports.words import tidy


def check_table(source: Path) -> None:
    """Reads all of the table now, so that a bad file does not fail after hours of images."""
    deque(_table(source), maxlen=0)


def release_table(
    source: Path,
    dest: Path,
    patients: PatientIndex,
    site: SiteWords | None = None,
    *,
    columns: SiteWords | None = None,
) -> ReleasedRows:
    """Adds the rows that have images, and the columns shown to be safe, to `dest/table.csv`.

    A table with other columns than an earlier one goes to `table-2.csv`, and so on.
    """
    table, released = _table(source), ReleasedRows(dest / "table.csv")
    safe = _safe_columns(table, patients, released, site or SiteWords(), columns or SiteWords())
    if not released.count:
        return released
    keys = [PATIENT, ACCESSION] if ACCESSION in table.columns else [PATIENT]
    headings = keys + [column.heading for column in safe.values()]
    paths = (dest / ("table.csv" if n == 1 else f"table-{n}.csv") for n in count(1))
    released.path = next(p for p in paths if not p.exists() or has_columns(p, headings))

    def rows() -> Iterator[list[str]]:
        for _, row in table:
            try:
                patient, accession = _match(row, patients)
            except WithheldError:
                continue
            cells = _released_row(safe, row, KnownIdentifiers(patient))
            yield [patient.pseudonym, accession][: len(keys)] + cells

    add_rows(released.path, headings, rows(), repeats=True)
    released.notes += [note for column in safe.values() for note in column.notes()]
    return released


def _released_row(
    columns: dict[str, Column], row: dict[str, str], known: KnownIdentifiers
) -> list[str]:
    """Gives each safe column's cell, less those that would add up to an age over 89."""
    cells = {name: tidy(row[name]) for name in columns}
    ages, days, intervals, ahead = {}, {}, set(), {}
    for name, column in columns.items():
        if day := column.day(cells[name], known):
            days[name] = day
        elif (years := column.years(cells[name], known)) is None:
            continue
        elif column.measure.is_age:
            ages[name] = years
        else:
            intervals.add(name)
            if column.measure.is_ahead:
                ahead[name] = years
    hidden = revealing(ages, days, intervals, ahead, known)
    return [
        column.hide() if name in hidden else column.release(row[name], days, known)
        for name, column in columns.items()
    ]


def _table(source: Path) -> Table:
    table = read_table(source, [PATIENT, ACCESSION, "mrn"], aliases=ALIASES, strict=True)
    if PATIENT in table.columns:
        return table
    return read_table(source, [PATIENT, ACCESSION], aliases=ALIASES | {"mrn": PATIENT}, strict=True)


def _safe_columns(
    table: Table,
    patients: PatientIndex,
    released: ReleasedRows,
    site: SiteWords,
    listed_columns: SiteWords,
) -> dict[str, Column]:
    columns = {
        name: Column(tidy(heading), site, listed_columns)
        for name, heading in zip(table.columns, table.headings, strict=True)
        if name not in (PATIENT, ACCESSION)
    }
    for line, row in table:
        try:
            known = KnownIdentifiers(_match(row, patients)[0])
        except WithheldError as error:
            released.withhold(f"{table.path}, line {line}", str(error))
            continue
        released.count += 1
        for name, column in columns.items():
            column.see(tidy(row[name]), line, known)
    safe = {}
    for name, column in columns.items():
        if column.is_padding or column.unwanted:
            continue
        if danger := column.danger():
            released.notes.append(f"Left out the column '{printable(column.heading)}': {danger}.")
        else:
            safe[name] = column
    return safe


def _match(row: dict[str, str], patients: PatientIndex) -> tuple[KnownPatient, str]:
    if PATIENT in row and not row.get(ACCESSION):
        return patient_of(row[PATIENT], patients), ""
    study = study_of(row[ACCESSION], patients)
    check_patient(row.get(PATIENT, ""), study, patients)
    return study.patient, study.accession
