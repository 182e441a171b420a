import csv
from datetime import date

from sidemark.deid.identifiers import Identifier, IdentifierKind, KnownPatient, Person
from sidemark.deid.reports.known import KnownIdentifiers
from sidemark.deid.reports.text import clean_report
from sidemark.deid.timeline import Timeline

TIMELINE = Timeline(b"made up", 5)


def known(name="Okonkwo^Marta", born=date(1957, 8, 23), others=(), exam_days=()):
    found = {Identifier(IdentifierKind.NAME, name), Identifier(IdentifierKind.NUMBER, "MRN0048213")}
    found |= {Identifier(kind, text) for kind, text in others}
    return KnownIdentifiers(
        KnownPatient("P", TIMELINE, born, frozenset(found), frozenset(exam_days))
    )


def cleaned(text, site=None, **patient):
    """Gives the cleaned text, with each doubt in «angle quotes»."""
    report = clean_report(text, known(**patient), site)
    return report.text(
        [d._replace(text=f"«{report.original[d.start : d.end]}»") for d in report.doubts]
    )


def moved(year, month, day):
    return TIMELINE.move_date(date(year, month, day)).isoformat()


def enrol(lookup, patient_id, name, *accessions, born="19570823", day=date(2021, 6, 25)):
    """Returns the patient's pseudonym, and then those of the accession numbers."""
    patient = lookup.patient(Person(patient_id, "", name, born))
    numbers = [Identifier(IdentifierKind.NUMBER, number) for number in (patient_id, *accessions)]
    lookup.remember(patient, [Identifier(IdentifierKind.NAME, name), *numbers])
    lookup.study(patient, "", f"1.2.{day:%Y%m%d}", day)
    return patient, *(lookup.accession(number, patient) for number in accessions)


def write(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))
