"""Joins the reports and clinical tables that `deid` has released to a data set's rows."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sidemark.common.tables import read_table
from sidemark.common.text import spreadsheet_cell
from sidemark.common.workers import Progress
from sidemark.dataset.header_labels import parts_named
from sidemark.dataset.intake import SourceCopy
from sidemark.dataset.reports.labels import Answer, Says, StudyReport, read_reports
from sidemark.dataset.table import COLUMNS, REPORTED, Origin, Row, differs_from_report, sides_shown
from sidemark.deid.keys import NOTE, fingerprint_of

_ACCESSION, _PATIENT = "accession_number", "patient_id"
_MAX_BYTES = 10**12  # the files are streamed
_LONGEST_SENTENCE = 400
_TAKEN = {
    *COLUMNS,
    "other_boxes",
    "patient",
    "study_id",
    "study_instance_uid",
    "review",
    "review_id",
}
"""These columns mean something to Sidemark, so a clinical table's namesake is renamed."""

_Values = dict[str, set[str]]  # every value that the table gives in each column


@dataclass
class Released:
    """Holds what one output of `deid` says of its own images. For other sources it is empty."""

    images: Mapping[str, SourceCopy] = field(default_factory=dict)
    reports: dict[str, StudyReport] = field(default_factory=dict)  # by accession number
    columns: list[str] = field(default_factory=list)
    values: dict[str, _Values] = field(default_factory=dict)  # by patient or accession number

    def cells(self, name: str, row: Row, parts: Collection[str]) -> Row:
        """Gives an image's cells, from its row and the body parts of its study's images."""
        copy = self.images[name]
        cells = {
            column: next(iter(values)) if len(values) == 1 else ""
            for column, values in self._clinical(copy).items()
        }
        if report := self.reports.get(copy.accession):
            answer = _answer(report, row | {"report_side": report.side}, parts)
            sentence = spreadsheet_cell(answer.sentence[:_LONGEST_SENTENCE])
            cells |= zip(REPORTED, (answer.says, report.side, sentence), strict=True)
            cells |= {"fracture": answer.label, "fracture_from": answer.label and Origin.REPORT}
        return cells

    def disputed_columns(self) -> list[str]:
        """Lists the columns in which the table has several values for one image."""
        found = (each for copy in self.images.values() for each in self._clinical(copy).items())
        return sorted({column for column, values in found if len(values) > 1})

    def _clinical(self, copy: SourceCopy) -> _Values:
        given = self.values.get(copy.patient, {}) | self.values.get(copy.accession, {})
        return {column: given.get(column, set()) for column in self.columns}


def own_files(source: Path) -> list[str]:
    """Names the files that `deid` wrote beside its images, if the source is its output."""
    if not (source.is_dir() and fingerprint_of(source)):
        return []
    patterns = (NOTE, "reports.csv", "table.csv", "table-[0-9]*.csv")
    return [path.name for pattern in patterns for path in sorted(source.glob(pattern))]


def read_released(source: Path, images: Mapping[str, SourceCopy], progress: Progress) -> Released:
    """Reads the rows about these images. Only `deid`'s count, since other text names people."""
    reports, own = source / "reports.csv", own_files(source)
    tables = [source / name for name in own if name.startswith("table")]
    if not (reports.name in own or tables):
        return Released()
    released = Released(images)
    wanted = {name for copy in images.values() for name in (copy.patient, copy.accession) if name}
    if reports.is_file():
        texts = defaultdict(list)
        for _, row in read_table(reports, [_ACCESSION], strict=True, max_bytes=_MAX_BYTES):
            if row[_ACCESSION] in wanted:
                texts[row[_ACCESSION]].append(row.get("text", ""))
        for done, (accession, each) in enumerate(texts.items(), 1):
            released.reports[accession] = read_reports(each)
            progress("Reading reports", done, len(texts))
    for path in tables:
        table = read_table(path, [_PATIENT], strict=True, max_bytes=_MAX_BYTES)
        names = {c: _renamed(c) for c in table.columns if c not in (_PATIENT, _ACCESSION, "")}
        released.columns += (name for name in names.values() if name not in released.columns)
        for _, row in table:
            if (owner := row.get(_ACCESSION) or row[_PATIENT]) in wanted:
                values = released.values.setdefault(owner, {})
                for column in filter(row.get, names):
                    values.setdefault(names[column], set()).add(row[column])
    return released


def carried_over(built: Row) -> Row:
    """Gives the cells of an earlier build that came from another source's reports and tables."""
    kept = {"fracture", "fracture_from", *REPORTED, *built.keys() - COLUMNS}
    return {column: cell for column, cell in built.items() if column in kept}


def _renamed(column: str) -> str:
    return f"table_{column}" if column in _TAKEN or column.startswith("original_") else column


def _answer(report: StudyReport, row: Row, parts: Collection[str]) -> Answer:
    answer, sides = report.answer, sides_shown(row)
    if differs_from_report(row):
        return Answer(Says.OTHER_SIDE, answer.sentence)
    labels = {each.label for each in report.by_side.values()}
    if len(labels) > 1 and sides in ({"L"}, {"R"}):
        answer = report.by_side[sides.pop()]
    elif labels == {"0", "1"} and "both" not in sides:
        return Answer(Says.SIDES_DIFFER, answer.sentence)
    # One report may cover a wrist and an elbow, of which only one is broken.
    if (
        answer.label == "1"
        and len(parts) > 1
        and row["body_part"] not in parts_named(answer.sentence)
    ):
        return Answer(Says.OTHER_PART, answer.sentence)
    return answer
