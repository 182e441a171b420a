"""Keeps the lookup table beside the key, which names the patient behind each pseudonym."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple
from datetime import date
from itertools import chain

from sidemark.common.extras import require_sqlite
from sidemark.common.tables import write_csv
from sidemark.deid.identifiers import (
    Identifier,
    IdentifierKind,
    KnownPatient,
    KnownStudy,
    Person,
)
from sidemark.deid.keys import Key, KeyFileError, locked
from sidemark.deid.timeline import parse_date
from sidemark.dicom.people import without_placeholder
from sidemark.errors import SettingError, SidemarkError

_FORMAT = 1
_MAX_ZEROS = 16
_MAX_CLAIMS = 50
"""A study with more spellings of its patient comes from a device that gives everyone one UID."""
_TABLES = f"""
BEGIN;
CREATE TABLE key (fingerprint TEXT NOT NULL);
CREATE TABLE patients (
    pseudonym TEXT PRIMARY KEY, patient_id TEXT NOT NULL, issuer TEXT NOT NULL,
    name TEXT NOT NULL, birth_date TEXT NOT NULL);
CREATE INDEX patients_by_id ON patients (patient_id COLLATE NOCASE);
CREATE TABLE accessions (
    pseudonym TEXT PRIMARY KEY, number TEXT NOT NULL COLLATE NOCASE, patient TEXT NOT NULL);
CREATE INDEX accessions_by_number ON accessions (number);
CREATE INDEX accessions_by_patient ON accessions (patient);
CREATE TABLE identifiers (
    patient TEXT, kind TEXT, text TEXT, PRIMARY KEY (patient, kind, text)) WITHOUT ROWID;
CREATE TABLE studies (
    patient TEXT, accession TEXT, pseudonym TEXT, day TEXT,
    PRIMARY KEY (patient, accession, pseudonym, day)) WITHOUT ROWID;
PRAGMA user_version = {_FORMAT};
"""
# Neither is part of the format. `claims` is what this run's headers say, and lasts as long.
_FOR_A_RUN = """
CREATE INDEX IF NOT EXISTS studies_by_pseudonym ON studies (pseudonym);
CREATE TEMP TABLE claims (
    patient_id, issuer, name, birth_date, study_uid,
    PRIMARY KEY (study_uid, patient_id, issuer, name, birth_date)) WITHOUT ROWID;
"""
_HEADINGS = [
    *("patient_pseudonym", "patient_id", "issuer", "name", "birth_date"),
    *("accession_pseudonym", "accession_number"),
]


class SharedStudyError(SidemarkError):
    """A file's study belongs to another patient too. The message is the reason to withhold it."""


class Lookup:
    """Records pseudonyms, which follow from the key alone unless two patients share a number."""

    def __init__(self, key: Key, database: sqlite3.Connection) -> None:
        self.key = key
        self.database = database

    def patient(self, person: Person) -> str:
        """Gives and records a patient's pseudonym."""
        return self._record(self._known(person) or self._new(person), person)

    def claim(self, person: Person) -> None:
        """Notes whom a header gives its study to. Do so for every file before any is released."""
        self.database.execute(
            "INSERT OR IGNORE INTO claims VALUES (?, ?, ?, ?, ?)", astuple(person)
        )

    def patient_of_study(self, person: Person) -> str:
        """Gives the pseudonym of the one patient whom this study has, in this and any run.

        Raises `SharedStudyError` if that cannot be told, or is someone else.
        """
        if not person.study_uid:
            return self.patient(person)
        self.claim(person)  # the file may have changed
        fullest = self._agreed(person.study_uid)
        query = (
            "SELECT patients.* FROM studies JOIN patients ON patient = patients.pseudonym"
            " WHERE studies.pseudonym = ? ORDER BY patient"
        )
        study = self.key.pseudonym("S", person.study_uid)
        if not (earlier := self.database.execute(query, (study,)).fetchone()):
            if not fullest:
                raise SharedStudyError("the files of its study name different patients")
            return self.patient(fullest)
        owner, *fields = earlier
        for claimant in (person, fullest):
            if claimant and (claimant.fits(Person(*fields)) or self._known(claimant) == owner):
                return self._record(owner, claimant)
        raise SharedStudyError("an earlier run with this key gave its study to another patient")

    def accession(self, number: str, patient: str) -> str:
        """Gives and records the pseudonym of a number, if any, of the pseudonymous `patient`."""
        if not (number := without_placeholder(number)):
            return ""
        query = "SELECT patient, pseudonym FROM accessions WHERE number = ?"
        owners: dict[str, str] = dict(self.database.execute(query, (number,)))
        if patient not in owners:
            parts = [number.upper(), patient] if owners else [number.upper()]
            owners[patient] = self.key.pseudonym("A", *parts)
            row = (owners[patient], number, patient)
            self.database.execute("INSERT OR IGNORE INTO accessions VALUES (?, ?, ?)", row)
        return owners[patient]

    def remember(self, patient: str, identifiers: Iterable[Identifier]) -> None:
        rows = ((patient, found.kind.value, found.text) for found in identifiers)
        self.database.executemany("INSERT OR IGNORE INTO identifiers VALUES (?, ?, ?)", rows)

    def study(self, patient: str, accession: str, study_uid: str, day: date | None) -> str:
        """Gives and records the pseudonym that names a study's folder."""
        pseudonym = self.key.pseudonym("S", study_uid)
        row = (patient, accession, pseudonym, day.isoformat() if day else "")
        self.database.execute("INSERT OR IGNORE INTO studies VALUES (?, ?, ?, ?)", row)
        return pseudonym

    def folders_of(self, study: KnownStudy) -> list[str]:
        query = (
            "SELECT patient || '/' || pseudonym FROM studies WHERE patient = ? AND accession = ?"
        )
        rows = self.database.execute(query, (study.patient.pseudonym, study.accession))
        return [folder for (folder,) in rows]

    def studies(self, accession_number: str) -> list[KnownStudy]:
        query = "SELECT pseudonym, patient FROM accessions WHERE number = ?"
        rows = self._matching(query, accession_number)
        return [KnownStudy(accession, self.known_of(patient)) for accession, patient in rows]

    def patients(self, patient_id: str) -> list[KnownPatient]:
        query = "SELECT pseudonym FROM patients WHERE patient_id = ? COLLATE NOCASE"
        return [self.known_of(pseudonym) for (pseudonym,) in self._matching(query, patient_id)]

    def pseudonym_of(self, patient: str) -> str:
        """Gives the pseudonym for a Patient ID or a pseudonym, or raises `SettingError`."""
        query = "SELECT pseudonym FROM patients WHERE pseudonym = ?"
        found = [str(name) for (name,) in self.database.execute(query, (patient.strip().upper(),))]
        found = found or [each.pseudonym for each in self.patients(patient)]
        if len(found) > 1:
            raise SettingError(
                f"{len(found)} patients share that ID: find the pseudonym in "
                f"{self.key.beside('lookup.csv')}, and give that"
            )
        if not found:
            raise SettingError("no patient of this key has that ID or pseudonym")
        return found[0]

    def accessions_of(self, patient: str) -> list[str]:
        query = "SELECT pseudonym FROM accessions WHERE patient = ?"
        return [pseudonym for (pseudonym,) in self.database.execute(query, (patient,))]

    def known_of(self, patient: str) -> KnownPatient:
        query = "SELECT birth_date FROM patients WHERE pseudonym = ?"
        (born,) = self.database.execute(query, (patient,)).fetchone()
        query = "SELECT kind, text FROM identifiers WHERE patient = ?"
        rows = self.database.execute(query, (patient,))
        identifiers = frozenset(Identifier(IdentifierKind(kind), text) for kind, text in rows)
        query = "SELECT day FROM studies WHERE patient = ? AND day != ''"
        days = frozenset(date.fromisoformat(d) for (d,) in self.database.execute(query, (patient,)))
        return KnownPatient(
            patient, self.key.timeline(patient), parse_date(born), identifiers, days
        )

    def _matching(self, query: str, number: str) -> list[tuple[str, ...]]:
        """Finds a number as written, or else with other leading zeros: spreadsheets drop them."""
        number = without_placeholder(number)
        exact = self.database.execute(query, (number or None,)).fetchall()
        if exact or not number.isdigit():
            return exact
        padded = ("0" * zeros + number.lstrip("0") for zeros in range(_MAX_ZEROS))
        return [row for each in padded for row in self.database.execute(query, (each,))]

    def _record(self, pseudonym: str, person: Person) -> str:
        self.database.execute(
            "INSERT INTO patients VALUES (?, ?, ?, ?, ?) ON CONFLICT (pseudonym) DO UPDATE SET"
            " issuer = iif(issuer = '', excluded.issuer, issuer),"
            " name = iif(name = '', excluded.name, name),"
            " birth_date = iif(birth_date = '', excluded.birth_date, birth_date)",
            (pseudonym, *astuple(person)[:4]),
        )
        return pseudonym

    def _agreed(self, study_uid: str) -> Person | None:
        """Gives the fullest of a study's headers, in any order, if all are of one person."""
        query = (
            "SELECT * FROM (SELECT * FROM claims WHERE study_uid = ? LIMIT ?) ORDER BY"
            " patient_id = '', birth_date = '', name = '', issuer = '', 1, 2, 3, 4"
        )
        rows = self.database.execute(query, (study_uid, _MAX_CLAIMS + 1))
        people = [Person(*row) for row in rows]
        return (
            people[0] if len(people) <= _MAX_CLAIMS and all(map(people[0].fits, people)) else None
        )

    def _known(self, person: Person) -> str | None:
        query = "SELECT * FROM patients WHERE patient_id = ? COLLATE NOCASE ORDER BY rowid"
        for pseudonym, *fields in self.database.execute(query, (person.patient_id or None,)):
            other = Person(*fields)
            same = (other.patient_id, other.issuer) == (person.patient_id, person.issuer)
            # Some devices write the issuer or change the ID's case, and others there do not.
            alike = len({other.issuer, person.issuer} - {""}) < 2 and person.confirms(other)
            if alike or (same and not person.contradicts(other)):
                return str(pseudonym)
        return None

    def _new(self, person: Person) -> str:
        described = person.name.strip("^").upper(), person.birth_date
        if not person.patient_id:
            known_by = described if all(described) else (person.study_uid,)
            return self.key.pseudonym("P", "", "", *known_by)
        plain = self.key.pseudonym("P", person.patient_id, person.issuer)
        taken = self.database.execute("SELECT 1 FROM patients WHERE pseudonym = ?", (plain,))
        if taken.fetchone():
            return self.key.pseudonym("P", person.patient_id, person.issuer, *described)
        return plain


@contextmanager
def open_lookup(key: Key) -> Iterator[Lookup]:
    """Opens the table for one run at a time, then saves it and writes `KEY.lookup.csv`."""
    path = key.beside("lookup.db")
    require_sqlite()
    try:
        with locked(key):
            path.touch(mode=0o600)
            with closing(sqlite3.connect(path)) as database:
                _prepare(database, key)
                with database:
                    yield Lookup(key, database)
                _export(database, key)
    except sqlite3.DatabaseError as error:
        raise KeyFileError(f"cannot use the lookup table {path}: {error}") from None


def _prepare(database: sqlite3.Connection, key: Key) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > _FORMAT:
        raise KeyFileError(f"the lookup table of {key.path} was made by a later Sidemark")
    if not version:
        database.executescript(f"{_TABLES} INSERT INTO key VALUES ('{key.fingerprint}'); COMMIT;")
    if database.execute("SELECT fingerprint FROM key").fetchone() != (key.fingerprint,):
        raise KeyFileError(
            f"{key.beside('lookup.db')} belongs to another key: restore that key, or give the new "
            "one another name"
        )
    database.executescript(_FOR_A_RUN)


def _export(database: sqlite3.Connection, key: Key) -> None:
    rows = database.execute(
        "SELECT patients.*, accessions.pseudonym, number FROM patients"
        " LEFT JOIN accessions ON patient = patients.pseudonym ORDER BY patients.rowid"
    )
    write_csv(key.beside("lookup.csv"), chain([_HEADINGS], rows))
