"""Exports approvals as a label table for `sidemark train`.

A reviewer gives the limb's side, and a label is the letter on the image. They are the same only
where the reviewer agreed with a letter in the pixels, so only there is a letter given.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection

from sidemark.common.tables import csv_text
from sidemark.deid.identifiers import person_of
from sidemark.deid.keys import Key, open_key
from sidemark.dicom.files import read_header
from sidemark.errors import UnreadableError
from sidemark.findings.statuses import Proposal, review_statuses
from sidemark.laterality.findings import Status
from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import Limbs, Source
from sidemark.review.previews import why_gone
from sidemark.store.cases import Case, approved_studies
from sidemark.store.connections import side_path
from sidemark.store.copies import received_copy
from sidemark.store.database import Database
from sidemark.store.scans import in_archive
from sidemark.store.stations import load_stations

COLUMNS = (
    "file", "group", "source", "marker", "boxes", "body_part", "limbs", "side", "sop_instance_uid",
    "grouped_by",
)  # fmt: skip


def stream_labels(database: Database) -> Iterator[str]:
    """Yields the CSV text in pieces. No transaction stays open while the reader takes its time."""
    # Kept, so that a patient who was held out of one training is held out of the next.
    with database.connected() as db:
        key = side_path(db, "labels.key", claim=True)
    return _stream(database, open_key(key))


def _stream(database: Database, key: Key) -> Iterator[str]:
    yield csv_text([COLUMNS], first=True)
    after: str | None = None
    while True:
        with database.reading() as db:
            stations, studies = load_stations(db), approved_studies(db, after)
            images = [each for _, study in studies for each in review_statuses(db, study, stations)]
            images = [_as_a_file(db, each) for each in images]
        if not studies:
            return
        after = studies[-1][0]
        standing = (each for each in images if each.status in (Status.APPROVED, Status.RECORDED))
        kept = [each for each in standing if not why_gone(each.case)]
        patients: dict[str, str] = {}
        for each in images:
            if not patients.get(study := _study_of(each.case)):
                patients[study] = _patient_id(each.case)
        yield csv_text(_row(each, patients[_study_of(each.case)], key) for each in kept)


def _as_a_file(db: Connection, image: Proposal) -> Proposal:
    """Gives an archive's image as its received file while that is kept: training reads files."""
    if in_archive(image.case.location) and (copy := received_copy(db, image.case.id)):
        case = replace(image.case, location=copy[0], stamp=copy[1], received=True)
        return image if why_gone(case) else replace(image, case=case)
    return image


def _study_of(case: Case) -> str:
    return case.study_instance_uid or case.location


def _patient_id(case: Case) -> str:
    """Reads the ID from the file. Two issuers' namesakes may safely count as one patient."""
    if in_archive(case.location) or why_gone(case):
        return ""
    try:
        return person_of(read_header(Path(case.location))).patient_id.casefold()
    except UnreadableError:
        return ""


def _row(image: Proposal, patient_id: str, key: Key) -> tuple[object, ...]:
    case, side, reading = image.case, image.side, image.case.evidence.reading
    letters = [each for each in case.evidence.markers if each.source is Source.PIXELS]
    agreed = bool(letters) and case.evidence.shown is side and letters == [*case.evidence.markers]
    boxes = [f"{each.side} {' '.join(map(str, each.box))}" for each in letters if each.box]
    seen_as = reading.anatomy if reading else None
    part = seen_as.body_part if seen_as else ""
    limbs = Limbs.BOTH if side is Side.BOTH else Limbs.ONE
    return (
        case.location,
        key.pseudonym("P", patient_id) if patient_id else key.pseudonym("S", _study_of(case)),
        "review",
        case.evidence.marker if agreed else "unsure" if letters else None,
        ";".join(boxes) if agreed else None,
        part if part.upper() == case.header.body_part else None,
        limbs if side is Side.BOTH or (seen_as and seen_as.limbs is limbs) else None,
        side,
        case.header.sop_instance_uid,
        "patient" if patient_id else "study",
    )
