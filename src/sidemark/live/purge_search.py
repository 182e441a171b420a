"""Which studies a purge is about. The database holds no Patient ID, so files are asked too."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from sidemark.archives.spool import Task, ticket
from sidemark.audit.progress import Progress
from sidemark.dicom.attributes import first
from sidemark.dicom.files import read_header
from sidemark.errors import UnreadableError
from sidemark.store.arrivals import storage_folder
from sidemark.store.patients import studies_noted_for
from sidemark.store.purging import (
    Study,
    known_studies,
    places_without_patient,
    studies_with_accession,
)
from sidemark.store.scans import in_archive


@dataclass(frozen=True)
class Wanted:
    """A study needs to fit only one of them."""

    patient: str | None
    accessions: frozenset[str]
    studies: frozenset[str]


@dataclass(frozen=True)
class Found:
    studies: set[Study]
    unjudged: set[Study]
    """Those among them with an object that has arrived, and has no row yet."""
    unchecked: int
    """Images whose patient cannot be told: they are in an archive, gone or unreadable."""


def find_studies(db: Connection, wanted: Wanted, originals: Path, progress: Progress) -> Found:
    # First, so that an object that is judged meanwhile is found by its row.
    unjudged = {study for path in _unjudged(db) if (study := _if_wanted(path, wanted))}
    studies = unjudged | known_studies(db, wanted.studies)
    if wanted.accessions:
        studies |= studies_with_accession(db, wanted.accessions)
    if wanted.patient is None:
        return Found(studies, unjudged, 0)

    studies |= studies_noted_for(db, wanted.patient)
    studies |= {study for path in originals.glob("*/*.dcm") if (study := _if_wanted(path, wanted))}
    unchecked = 0
    for done, (study, location) in enumerate(places_without_patient(db)):
        progress("Reading the headers of audited files", done, None)
        if study in studies:
            continue
        whose = None if in_archive(location) else _identify(Path(location))
        # The path may have been given to another patient's file since the audit.
        if whose is None or whose.study != study:
            unchecked += 1
        elif whose.patient == wanted.patient:
            studies.add(study)
    return Found(studies, unjudged, unchecked)


@dataclass(frozen=True)
class _Identity:
    study: Study
    patient: str
    accession: str


def _identify(path: Path) -> _Identity | None:
    try:
        ds = read_header(path)
    except UnreadableError:
        return None
    study = first(ds, "StudyInstanceUID") or os.fsencode(path)
    return _Identity(study, first(ds, "PatientID"), first(ds, "AccessionNumber"))


def _if_wanted(path: Path, wanted: Wanted) -> Study | None:
    whose = _identify(path)
    fits = whose and (
        whose.patient == wanted.patient
        or whose.accession in wanted.accessions
        or whose.study in wanted.studies
    )
    return whose.study if whose and fits else None


def _unjudged(db: Connection) -> Iterator[Path]:
    if storage := storage_folder(db):
        kept = storage.glob("objects/*/*.dcm")
        yield from (path for path in kept if ticket(path, Task.JUDGE).exists())
