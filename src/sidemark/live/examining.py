"""A received file to its evidence. The functions that take a path run in a worker."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sidemark.audit.examine import examine, header_alone, salvaged
from sidemark.audit.settings import ReaderSettings, reader_for
from sidemark.audit.workers import Failure, Workers
from sidemark.dicom.attributes import text
from sidemark.dicom.files import read_header
from sidemark.laterality.evidence import Examination


@dataclass(frozen=True)
class Examined:
    found: Examination
    patient_id: str = field(default="", repr=False)
    """Only its digest is kept, for `purge`."""


def examine_arrival(pool: Workers, reader: ReaderSettings, path: Path) -> Examined:
    """A file that brings a worker down is unreadable. A model that fails raises `ModelError`."""
    outcome = pool.call(partial(_examine, reader), path)
    if not isinstance(outcome, Failure):
        return outcome
    found = Examined(salvaged(pool.call(header_alone, path), outcome.cause))
    patient_id = pool.call(_patient_id, path)
    return found if isinstance(patient_id, Failure) else replace(found, patient_id=patient_id)


def load_model(reader: ReaderSettings) -> None:
    reader_for(reader)


def _examine(reader: ReaderSettings, path: Path) -> Examined:
    return Examined(examine(reader, (0, path)), _patient_id(path))


def _patient_id(path: Path) -> str:
    return text(read_header(path), "PatientID")
