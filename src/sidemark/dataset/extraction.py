"""One DICOM object to its picture and its labels. This runs in a worker."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import cv2
from pydicom import Dataset

from sidemark.archives.copies import temporary_copy
from sidemark.dataset.claims import Claims, claims_of
from sidemark.dataset.duplicates import sketch
from sidemark.dataset.table import Flag
from sidemark.deid.output import is_deidentified
from sidemark.deid.people import Person, person_of
from sidemark.dicom.attributes import code, first
from sidemark.dicom.files import read_header
from sidemark.dicom.pixels import decode
from sidemark.dicom.scope import out_of_scope
from sidemark.errors import NotDicomError
from sidemark.vision.drawing import as_displayed


class Identity(StrEnum):
    REMOVED = "removed"
    """By `sidemark deid`, from the pixels too."""
    SAID_REMOVED = "said-removed"
    PRESENT = "present"


@dataclass(frozen=True)
class Found:
    location: str
    stamp: str
    content: bytes | None = field(default=None, repr=False)
    """Of an archive's object. A file is read from its location."""


@dataclass(frozen=True)
class StudyNames:
    uid: str
    accession_number: str


@dataclass(frozen=True, repr=False)
class Extract:
    """It names the patient."""

    png: bytes
    digest: str
    sketch: str
    claims: Claims
    identity: Identity
    person: Person
    study: StudyNames
    sop_instance_uid: str


def extract(found: Found) -> Extract | None:
    """None for anything but a radiograph."""
    with _radiograph(found) as ds:
        if ds is None:
            return None
        pixels = as_displayed(decode(ds))  # an overlay plane may hold the only marker
        person, claims = person_of(ds), claims_of(ds)
        if not (person.patient_id or (person.name and person.birth_date)):
            claims.flags.append(Flag.NO_PATIENT)
        return Extract(
            png=cv2.imencode(".png", pixels)[1].tobytes(),
            digest=hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest(),
            sketch=sketch(pixels),
            identity=_identity(ds),
            person=person,
            study=_study(ds),
            sop_instance_uid=first(ds, "SOPInstanceUID"),
            claims=claims,
        )


def study_of(found: Found) -> StudyNames | None:
    with _radiograph(found) as ds:
        return None if ds is None else _study(ds)


@contextmanager
def _radiograph(found: Found) -> Iterator[Dataset | None]:
    content = found.content
    with nullcontext(Path(found.location)) if content is None else temporary_copy(content) as path:
        try:
            ds = read_header(path)
        except NotDicomError:
            yield None
        else:
            yield None if out_of_scope(ds) else ds


def _study(ds: Dataset) -> StudyNames:
    uid = first(ds, "StudyInstanceUID") or first(ds, "SOPInstanceUID")
    return StudyNames(uid, first(ds, "AccessionNumber"))


def _identity(ds: Dataset) -> Identity:
    if is_deidentified(ds):
        return Identity.REMOVED
    said = code(ds, "PatientIdentityRemoved") == "YES"
    return Identity.SAID_REMOVED if said else Identity.PRESENT
