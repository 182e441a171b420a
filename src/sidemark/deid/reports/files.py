"""Reads reports, matches them and a table's rows to patients, and writes the released CSV files."""

import json
import os
import re
import sqlite3
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from sidemark.common.tables import Table, TableError, column_name, read_table, write_csv
from sidemark.common.text import spreadsheet_cell
from sidemark.deid.identifiers import KnownPatient, KnownStudy, PatientIndex
from sidemark.deid.reports.cleaned import CleanedReport, SiteWords, WithheldError
from sidemark.deid.reports.known import KnownIdentifiers
from sidemark.deid.reports.text import MAX_CHARACTERS, clean_report
from sidemark.deid.reports.words import tidy
from sidemark.errors import OutputError

ACCESSION, PATIENT = "accession_number", "patient_id"
ALIASES = dict.fromkeys(
    ["accession", "accessionnumber", "accession_no", "accession_no.", "accession_#", "acc_no"],
    ACCESSION,
) | {"patientid": PATIENT}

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

_MAX_REPORTS_BYTES = 10_000_000_000
_REPORT_ALIASES = ALIASES | dict.fromkeys(["report_text", "reporttext"], "text")
_NUMBER_IN_NAME = re.compile(r"[^\W_]{5,}+")
_NUMBER_IN_TEXT = re.compile(
    r"^[ \t]*+acc(?:ession)?[ _]?(?:number|no\.?|#)? ?[:#][ \t]*+(\S++)", re.I | re.M
)

_LISTED_FOR_A_REASON = 1000
_Fetch = Callable[[PatientIndex], tuple[KnownStudy, str]]


@dataclass
class ReleasedRows:
    path: Path
    count: int = 0  # rows of this batch that are in `path`
    withheld: list[tuple[str, str]] = field(default_factory=list)
    """The place in the input, which can name a patient, and the reason: the first 1,000 of each."""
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


def check_reports(source: Path) -> None:
    """Reads all of the reports now, so that a bad file does not fail after hours of images."""
    if not source.is_dir():
        deque(_table(source), maxlen=0)
    elif not any(path.suffix.lower() == ".txt" for path in _files(source)):
        raise TableError(f"{source} holds no .txt files")


def release_reports(
    source: Path,
    dest: Path,
    patients: PatientIndex,
    site: SiteWords | None = None,
    decide: Callable[[MatchedReport], str] = unless_in_doubt,
) -> ReleasedRows:
    """Adds each report that has images, and that can be cleaned, to `dest/reports.csv`.

    `decide` gives each one's text, or raises `WithheldError`.
    """
    released = ReleasedRows(dest / "reports.csv")

    def rows() -> Iterator[list[str]]:
        for where, fetch in _reports(source):
            try:
                study, text = fetch(patients)
                cleaned = clean_report(text, KnownIdentifiers(study.patient), site)
                yield [study.accession, decide(MatchedReport(where, study, cleaned))]
                released.count += 1
            except WithheldError as error:
                released.withhold(where, str(error))

    add_rows(released.path, [ACCESSION, "text"], rows(), repeats=False)
    return released


def study_of(number: str, patients: PatientIndex) -> KnownStudy:
    return _only(number, patients.studies, "accession number")


def patient_of(number: str, patients: PatientIndex) -> KnownPatient:
    return _only(number, patients.patients, "patient ID")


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


def _reports(source: Path) -> Iterator[tuple[str, _Fetch]]:
    if source.is_dir():
        for path in _files(source):
            yield str(path), partial(_from_file, path)
    else:
        for line, row in _table(source):
            yield f"{source}, line {line}", partial(_from_row, row)


def _table(source: Path) -> Table:
    table = read_table(
        source, [ACCESSION], aliases=_REPORT_ALIASES, strict=True, max_bytes=_MAX_REPORTS_BYTES
    )
    if "text" not in table.columns:
        raise TableError(f"{source}: no 'text' column")
    return table


def _from_row(row: dict[str, str], patients: PatientIndex) -> tuple[KnownStudy, str]:
    return study_of(row[ACCESSION], patients), row["text"]


def _files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise TableError(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders.sort()
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _from_file(path: Path, patients: PatientIndex) -> tuple[KnownStudy, str]:
    if path.suffix.lower() != ".txt" or not path.is_file():
        raise WithheldError("it is not a .txt file")
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise WithheldError("it is not UTF-8 text") from None
    except OSError as error:
        raise WithheldError(f"it cannot be read: {error.strerror}") from None
    if "\0" in text:
        raise WithheldError("it is not UTF-8 text")
    stem = path.stem.encode(errors="replace").decode()
    numbers = [stem] if patients.studies(stem) else _NUMBER_IN_NAME.findall(stem)
    # Later mentions may be of the exams that it is compared with.
    numbers += _NUMBER_IN_TEXT.findall(text)[:1]
    found = {number.upper() for number in numbers if patients.studies(number)}
    if len(found) > 1:
        raise WithheldError("its name and its text give more than one accession number")
    return study_of(found.pop() if found else stem, patients), text
