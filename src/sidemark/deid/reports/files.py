"""Matches reports and a table's rows to patients, and writes the released CSV files."""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

from sidemark.common.tables import column_name, read_table, write_csv
from sidemark.common.text import spreadsheet_cell
from sidemark.deid.identifiers import KnownPatient, KnownStudy, PatientIndex
from sidemark.deid.reports.cleaned import CleanedReport, SiteWords, WithheldError
from sidemark.deid.reports.known import KnownIdentifiers
from sidemark.deid.reports.sources import ACCESSION, PATIENT, SourceReport, reports_in
from sidemark.deid.reports.text import clean_report
from sidemark.deid.reports.words import tidy
from sidemark.errors import OutputError

_ROUNDED = re.compile(r"\d[.,]\d++E\+\d+", re.IGNORECASE)
_Found = TypeVar("_Found")

_NUMBER = re.compile(r"[-+]?[\d.,' \u00a0\u2009\u202f]++(?:[eE][-+]?\d++)?[%°€+]?|[-+/]{1,4}")
"""A number or a grade such as ++ is no formula, whatever it starts with."""
_BULLET = re.compile(r"-+(?: [^(|!;]*+)?")
_MAX_OUTPUT_BYTES = 10**12
# A row that is already there is not added again, unless the batch holds it more often.
_MERGED = """
SELECT key, row FROM (
    SELECT rowid AS place, key, row, row_number() OVER (PARTITION BY row, batch) AS copy FROM rows
) GROUP BY key, row, min(copy, ?) ORDER BY key, min(place)
"""

_LISTED_FOR_A_REASON = 1000


@dataclass
class ReleasedRows:
    path: Path
    count: int = 0  # rows of this batch that are in `path`
    withheld: list[tuple[str, str]] = field(default_factory=list)
    """The first 1,000 for each reason, with their place in the input, which can name a patient."""
    reasons: Counter[str] = field(default_factory=Counter)  # of all that were withheld
    notes: list[str] = field(default_factory=list)  # for the user to read

    def withhold(self, where: str, reason: str) -> None:
        self.reasons[reason] += 1
        if self.reasons[reason] <= _LISTED_FOR_A_REASON:
            self.withheld.append((where, reason))


@dataclass(frozen=True)
class MatchedReport:
    where: str  # its place in the input, which can name a patient
    study: KnownStudy
    cleaned: CleanedReport


def unless_in_doubt(report: MatchedReport) -> str:
    """Gives the text to release where no person is asked."""
    if report.cleaned.doubts:
        raise WithheldError("it waits for a person, as a word in it may be an identifier")
    return report.cleaned.text()


def release_reports(
    source: Path | None,
    dest: Path,
    patients: PatientIndex,
    site: SiteWords | None = None,
    decide: Callable[[MatchedReport], str] = unless_in_doubt,
    *,
    columns: SiteWords | None = None,
    structured: Iterable[Path] = (),
) -> ReleasedRows:
    """Adds each report that has images, and that can be cleaned, to `dest/reports.csv`.

    `decide` gives each one's text, or raises `WithheldError`. `structured` are the structured
    reports that came among the images.
    """
    released = ReleasedRows(dest / "reports.csv")
    if source:
        others = (p for p in structured if not p.resolve().is_relative_to(source.resolve()))
        structured = chain([source], others)

    def rows() -> Iterator[list[str]]:
        for path in structured:
            for where, read in reports_in(path, columns or SiteWords(), released.notes.append):
                try:
                    if report := read():
                        matched = _matched(where, report, patients, site)
                        yield [matched.study.accession, decide(matched)]
                        released.count += 1
                except WithheldError as error:
                    released.withhold(where, str(error))

    add_rows(released.path, [ACCESSION, "text"], rows(), repeats=False)
    return released


def study_of(number: str, patients: PatientIndex) -> KnownStudy:
    return _only(number, patients.studies, "accession number")


def patient_of(number: str, patients: PatientIndex) -> KnownPatient:
    return _only(number, patients.patients, "patient ID")


def check_patient(patient_id: str, study: KnownStudy, patients: PatientIndex) -> None:
    """Raises `WithheldError` if a patient ID is given, and is not that of the study's patient."""
    if patient_id and patient_of(patient_id, patients).pseudonym != study.patient.pseudonym:
        raise WithheldError("its patient ID and its accession number belong to different patients")


def has_columns(path: Path, headings: Sequence[str]) -> bool:
    columns = tuple(column_name(_as_text(heading)) for heading in headings)
    return read_table(path, [PATIENT, ACCESSION], max_bytes=_MAX_OUTPUT_BYTES).columns == columns


def add_rows(
    path: Path, headings: Sequence[str], rows: Iterable[Sequence[str]], *, repeats: bool
) -> None:
    """Adds rows, sorted by their first pseudonym, as the input's order may be by name or date.

    The file is replaced only once it is whole. `repeats` keeps a batch's identical rows apart.
    """
    if path.exists() and not has_columns(path, headings):
        raise OutputError(f"{path} has other columns than Sidemark gave it: move it away")
    # An unnamed database spills to a temporary file, and holds only what is being released.
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE rows (key, row, batch)")
        if path.exists():
            table = read_table(path, headings[:1], strict=True, max_bytes=_MAX_OUTPUT_BYTES)
            _insert(database, (list(row.values()) for _, row in table), "earlier")
        _insert(database, ([_as_text(cell.strip()) for cell in row] for row in rows), "new")
        merged = database.execute(_MERGED, [_MAX_OUTPUT_BYTES if repeats else 1])
        lines = chain([map(_as_text, headings)], (json.loads(row) for _, row in merged))
        write_csv(path, lines, cell=None, encoding="utf-8")


def _matched(
    where: str, report: SourceReport, patients: PatientIndex, site: SiteWords | None
) -> MatchedReport:
    number = report.accession_number
    found = {each.upper() for each in report.other_numbers if patients.studies(each)}
    if report.other_numbers and patients.studies(number):
        found = {number.upper(), *(each for each in found if each not in number.upper())}
    if len(found) > 1:
        raise WithheldError("its name and its text give more than one accession number")
    study = study_of(found.pop() if found else number, patients)
    check_patient(report.patient_id, study, patients)
    identifiers = study.patient.identifiers | report.identifiers
    study = replace(study, patient=replace(study.patient, identifiers=identifiers))
    cleaned = clean_report(report.text, KnownIdentifiers(study.patient), site)
    return MatchedReport(where, study, cleaned)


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


def _as_text(cell: str) -> str:
    """Disarms formulas line by line: a spreadsheet that expects semicolons starts a row at each."""
    if _NUMBER.fullmatch(cell.replace("\u2212", "-")):
        return cell
    return "\n".join(
        line if number and _BULLET.fullmatch(line) else spreadsheet_cell(line)
        for number, line in enumerate(cell.split("\n"))
    )


def _insert(database: sqlite3.Connection, rows: Iterable[list[str]], batch: str) -> None:
    values = ((row[0], json.dumps(row), batch) for row in rows)
    database.executemany("INSERT INTO rows VALUES (?, ?, ?)", values)
