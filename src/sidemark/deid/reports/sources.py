"""Reads reports from a CSV file, from text files and from DICOM structured reports."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydicom import Dataset, uid

from sidemark.common.tables import Table, TableError, read_table
from sidemark.common.text import printable
from sidemark.deid.identifiers import Identifier, identifiers_of, person_of
from sidemark.deid.profile import listed
from sidemark.deid.reports.cleaned import MAX_CHARACTERS, SiteWords, WithheldError
from sidemark.deid.reports.lexicon import fold
from sidemark.dicom.attributes import code, first, items, text
from sidemark.dicom.files import read_header
from sidemark.dicom.scope import sop_class
from sidemark.errors import NotDicomError, UnreadableError

ACCESSION, PATIENT = "accession_number", "patient_id"
ALIASES = dict.fromkeys(
    ["accession", "accessionnumber", "accession_no", "accession_no.", "accession_#", "acc_no"],
    ACCESSION,
) | {"patientid": PATIENT}

_MAX_BYTES = 10_000_000_000
_WHOLE_TEXT = listed("text reporttext")
_SECTIONS = listed("""
    report impression impressions finding findings conclusion conclusions opinion addendum history
    clinicalhistory clinicaldetails clinicalinformation indication indications question technique
    comparison recommendation recommendations result results
    utlatande svar bedomning anamnes fragestallning fynd sammanfattning tillagg
    befund beurteilung anamnese fragestellung indikation klinischeangaben nachtrag ergebnis
    informe hallazgos impresion impresiondiagnostica conclusiones indicacion tecnica adenda
    compterendu resultat resultats renseignementscliniques
""")
"""Columns with these headings, as `fold` spells them, are parts of the report."""
_NUMBER_IN_NAME = re.compile(r"[^\W_]{5,}+")
_NUMBER_IN_TEXT = re.compile(
    r"^[ \t]*+acc(?:ession)?[ _]?(?:number|no\.?|#)? ?[:#][ \t]*+(\S++)", re.I | re.M
)
_REPORT_CLASSES = (
    *(uid.BasicTextSRStorage, uid.EnhancedSRStorage),
    *(uid.ComprehensiveSRStorage, uid.Comprehensive3DSRStorage),
)
_LANGUAGE_OF_CONTENT = "121049"


@dataclass(frozen=True)
class SourceReport:
    text: str
    accession_number: str
    other_numbers: tuple[str, ...] = ()
    """Parts of a file's name, or of its text, that may be its accession number instead."""
    patient_id: str = ""
    identifiers: frozenset[Identifier] = frozenset()  # from its own header


Reports = Iterator[tuple[str, Callable[[], SourceReport | None]]]
"""Gives each place in the input, and what reads it. That gives None for an image, and raises
`WithheldError` for what cannot be read."""


def check_reports(source: Path, columns: SiteWords | None = None) -> None:
    """Reads all of the reports now, so that a bad file does not fail after hours of images."""
    if _is_table(source):
        deque(_table(source, columns or SiteWords())[0], maxlen=0)
    elif not any(_may_be_report(path) for path in _files(source)):
        raise TableError(f"{source} holds no .txt files and no DICOM structured reports")


def reports_in(source: Path, columns: SiteWords, note: Callable[[str], None]) -> Reports:
    """Goes through a CSV file, a folder or one file, and tells `note` of columns left out."""
    if not _is_table(source):
        for path in _files(source):
            yield str(path), partial(_from_file, path)
        return
    table, sections = _table(source, columns)
    for name, heading in zip(table.columns, table.headings, strict=True):
        if name and name not in (*sections, ACCESSION, PATIENT, *columns.remove):
            note(
                f"Left out the column '{printable(heading)}' of the reports: to add it to their "
                "text, name it under keep_columns in --site-lists."
            )
    for line, row in table:
        yield f"{source}, line {line}", partial(_from_row, row, sections)


def is_structured_report(ds: Dataset) -> bool:
    """Tells a report from the other objects of its family, such as dose reports."""
    return sop_class(ds) in _REPORT_CLASSES


def _is_table(source: Path) -> bool:
    if source.is_file() and source.suffix.lower() != ".csv":
        try:
            return _header(source) is None
        except UnreadableError:
            return False
    return not source.is_dir()


def _table(source: Path, columns: SiteWords) -> tuple[Table, dict[str, str]]:
    """Gives the table, and the label that goes before each column of the text."""
    table = read_table(source, [ACCESSION], aliases=ALIASES, strict=True, max_bytes=_MAX_BYTES)
    sections = {
        name: "" if fold(name) in _WHOLE_TEXT else f"{heading.replace('_', ' ')}: "
        for name, heading in zip(table.columns, table.headings, strict=True)
        if fold(name) in _WHOLE_TEXT | _SECTIONS or name in columns.keep - {ACCESSION, PATIENT}
        if name not in columns.remove
    }
    if not sections:
        raise TableError(f"{source}: no 'text' column")
    return table, sections


def _from_row(row: dict[str, str], sections: dict[str, str]) -> SourceReport:
    parts = (label + row[name] for name, label in sections.items() if row[name])
    return SourceReport("\n".join(parts), row[ACCESSION])


def _files(source: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise TableError(f"{error.filename}: {error.strerror}")

    if not source.is_dir():
        yield source
        return
    for parent, folders, names in os.walk(source, onerror=refuse):
        folders.sort()
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _header(path: Path) -> Dataset | None:
    try:
        return read_header(path)
    except NotDicomError:
        return None


def _may_be_report(path: Path) -> bool:
    try:
        return path.suffix.lower() == ".txt" or is_structured_report(read_header(path))
    except UnreadableError:
        return False


def _from_file(path: Path) -> SourceReport | None:
    if path.suffix.lower() == ".txt" and path.is_file():
        return _from_text_file(path)
    try:
        if (ds := _header(path)) is None:
            raise WithheldError("it is neither a .txt file nor DICOM")
        return _from_structured_report(ds) if is_structured_report(ds) else None
    except UnreadableError as error:
        raise WithheldError(str(error)) from None


def _from_text_file(path: Path) -> SourceReport:
    try:
        with path.open(encoding="utf-8-sig") as file:
            content = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise WithheldError("it is not UTF-8 text") from None
    except OSError as error:
        raise WithheldError(f"it cannot be read: {error.strerror}") from None
    if "\0" in content:
        raise WithheldError("it is not UTF-8 text")
    stem = path.stem.encode(errors="replace").decode()
    # Later mentions may be of the exams that it is compared with.
    others = (*_NUMBER_IN_NAME.findall(stem), *_NUMBER_IN_TEXT.findall(content)[:1])
    return SourceReport(content, stem, others)


def _from_structured_report(ds: Dataset) -> SourceReport:
    identifiers = identifiers_of(ds)  # first, since it refuses what is nested too deeply
    requests = [ds, *items(ds, "ReferencedRequestSequence")]
    number = next(filter(None, (text(each, "AccessionNumber") for each in requests)), "")
    content = "\n".join(_lines(ds, _meaning(ds, "ConceptNameCodeSequence")))
    return SourceReport(content, number, (), person_of(ds).patient_id, identifiers)


def _lines(parent: Dataset, heading: str) -> Iterator[str]:
    """Writes out texts, codes and measurements. Who observed them, and when, is left out."""
    for item in items(parent, "ContentSequence"):
        concepts = [first(each, "CodeValue") for each in items(item, "ConceptNameCodeSequence")]
        if code(item, "RelationshipType") == "HAS OBS CONTEXT" or _LANGUAGE_OF_CONTENT in concepts:
            continue
        name, value = _meaning(item, "ConceptNameCodeSequence"), _value(item)
        if value:
            # A section called Findings holds items called Finding.
            yield value if heading.startswith(name) else f"{name}: {value}"
        if below := list(_lines(item, name)):
            yield from [f"{name}:", *below] if name and not value else below


def _value(item: Dataset) -> str:
    match code(item, "ValueType"):
        case "TEXT":
            return text(item, "TextValue")
        case "CODE":
            return _meaning(item, "ConceptCodeSequence")
        case "NUM":
            return " ".join(map(_measurement, items(item, "MeasuredValueSequence")))
    return ""


def _measurement(item: Dataset) -> str:
    units = (first(unit, "CodeValue") for unit in items(item, "MeasurementUnitsCodeSequence"))
    # In UCUM, 1 is the unit of a pure number.
    return " ".join([text(item, "NumericValue"), *(unit for unit in units if unit != "1")])


def _meaning(item: Dataset, sequence: str) -> str:
    return " ".join(text(each, "CodeMeaning") for each in items(item, sequence))
