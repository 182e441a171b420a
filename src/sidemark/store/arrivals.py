"""Records received objects, and which studies are a patient's without keeping the Patient ID.

The digest is salted with the study, so it does not even show that two studies are of one patient.
"""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sqlalchemy import Connection, false, func, or_, select

from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import HeaderFacts
from sidemark.store.evidence import FileFilter, StoredImage, decode_header, load_studies
from sidemark.store.journal import BY_THE_SERVICE, JournalEntry, WriteState, entries_for_image
from sidemark.store.schema import (
    RECEIVED,
    arrivals,
    files,
    findings,
    journal,
    runs,
    scans,
    study_patients,
)
from sidemark.store.sql import JsonText, insert, now

_LATEST_FILES = 16  # enough for several series that arrive at once


@dataclass(frozen=True)
class Fill:
    study: str
    file_id: int
    body_part: str
    side: Side


def storage_folder(db: Connection) -> Path | None:
    """Gives the service's storage, or None until the service has run."""
    root = db.scalar(select(scans.c.root).where(scans.c.id == RECEIVED))
    return None if root is None else Path(os.fsdecode(root))


def set_storage_folder(db: Connection, folder: Path) -> None:
    place = dict.fromkeys(("root", "given"), os.fsencode(folder))
    scan = insert(db, scans).values(id=RECEIVED, started_at=now(), finished_at=now(), **place)
    db.execute(scan.on_conflict_do_update(index_elements=[scans.c.id], set_=place))


def record_arrival(db: Connection, location: Path, stamp: str, at: datetime) -> int:
    """Records an object and gives its id. One that comes again keeps its row and its first time."""
    place = os.fsencode(location)
    row = insert(db, files).values(location=place, scan_id=RECEIVED, stamp=stamp)
    db.execute(row.on_conflict_do_update(index_elements=[files.c.location], set_={"stamp": stamp}))
    file_id: int = db.execute(select(files.c.id).where(files.c.location == place)).scalar_one()
    db.execute(
        insert(db, arrivals).values(file_id=file_id, received_at=at).on_conflict_do_nothing()
    )
    return file_id


def received_among(db: Connection, which: FileFilter) -> set[int]:
    rows = db.execute(select(files.c.id, files.c.scan_id).where(which))
    return {file_id for file_id, scan_id in rows if scan_id == RECEIVED}


def filled_sides(db: Connection, study: str) -> dict[int, Side]:
    """Gives by file the sides that the service has filled in, and nobody has undone."""
    written = journal.join(files, files.c.location == journal.c.location)
    query = select(files.c.id, journal.c.side, journal.c.state).select_from(written)
    rows = db.execute(query.where(journal.c.study_instance_uid == study, BY_THE_SERVICE))
    return {
        file_id: Side(side) for file_id, side, state in rows if side and state == WriteState.WRITTEN
    }


def latest_fills(db: Connection, station: str, since: datetime, most: int) -> list[Fill]:
    """Gives a fill for each study of a station that holds a filled side and arrived since then."""
    written = journal.join(files, files.c.location == journal.c.location)
    study, newest_first = journal.c.study_instance_uid, files.c.id.desc()
    place = func.row_number().over(partition_by=study, order_by=newest_first).label("place")
    fills = (
        select(study, files.c.id, findings.c.body_part, journal.c.side, place)
        .select_from(written.join(findings).join(arrivals))
        .where(BY_THE_SERVICE, journal.c.state == WriteState.WRITTEN, journal.c.side.is_not(None))
        .where(findings.c.station == station, arrivals.c.received_at > since)
        .subquery()
    )
    latest = select(fills).where(fills.c.place == 1).order_by(fills.c.id.desc()).limit(most)
    return [
        Fill(uid, id_, part or "", Side(side)) for uid, id_, part, side, _ in db.execute(latest)
    ]


def received_image(db: Connection, location: Path) -> StoredImage | None:
    """Gives the received image at a location, or None until it has been judged."""
    studies = load_studies(db, files.c.location == os.fsencode(location))
    return studies[0][0] if studies else None


def writes_to(db: Connection, study: str, uid: str) -> list[JournalEntry]:
    """Gives the writes to any copy of an image, oldest first, even those in another study."""
    if not uid:
        return []
    copies = select(files.c.study_instance_uid).where(files.c.sop_instance_uid == uid)
    return entries_for_image(db, {study, *filter(None, db.scalars(copies))}, uid)


def run_ended_at(db: Connection, run_id: int) -> datetime:
    """Says when a run ended, or when it began if it was cut short."""
    ended = func.coalesce(runs.c.finished_at, runs.c.started_at)
    at: datetime = db.execute(select(ended).where(runs.c.id == run_id)).scalar_one()
    return at


def repeats_remarks(db: Connection, header: HeaderFacts) -> bool:
    """Says whether one of the latest files of its study has the same remarks."""
    of_study = select(files.c.header).where(files.c.study_instance_uid == header.study_instance_uid)
    latest = db.scalars(of_study.order_by(files.c.id.desc()).limit(_LATEST_FILES)).all()
    return any(decode_header(each).remarks == header.remarks for each in latest if each)


def bearing_on(db: Connection, file_id: int, study: str, uids: Collection[str]) -> FileFilter:
    """Selects a file with its study, and with the studies of the images that have these UIDs.

    Objects that are no radiographs, of which a CT study has thousands, count only by their remarks.
    So the first with each set of remarks stands for the rest.
    """
    of_study = files.c.study_instance_uid
    rejects = JsonText(files.c.header, "rejects").is_not(None)
    witness = JsonText(files.c.header, "out_of_scope").is_(None) | rejects
    columns = select(files.c.id, of_study, witness.label("witness"))
    named = db.execute(columns.where(files.c.sop_instance_uid.in_(uids))).all()
    studies = {study, *(row.study_instance_uid for row in named if row.witness)} - {"", None}
    remarks = JsonText(files.c.header, "remarks").label("remarks")
    others = select(files.c.id, remarks).where(of_study.in_(studies), ~witness).subquery()
    firsts = db.scalars(select(func.min(others.c.id)).group_by(others.c.remarks)) if studies else ()
    return or_(
        files.c.id.in_([file_id, *(row.id for row in named), *firsts]),
        of_study.in_(studies) & witness if studies else false(),
    )


def note_patient(db: Connection, study_instance_uid: str, patient_id: str) -> None:
    """Notes whose study a received object is in, since its rows outlive the file that says so."""
    if not study_instance_uid:
        return
    row = {
        "study_instance_uid": study_instance_uid,
        "digest": _digest(study_instance_uid, patient_id),
    }
    db.execute(insert(db, study_patients).on_conflict_do_nothing(), row)


def studies_noted_for(db: Connection, patient_id: str) -> set[str]:
    rows = db.execute(select(study_patients).execution_options(yield_per=5000))
    return {study for study, digest in rows if digest == _digest(study, patient_id)}


def _digest(study_instance_uid: str, patient_id: str) -> str:
    salted = f"{study_instance_uid}\0{patient_id.strip()}"
    return hashlib.sha256(salted.encode(errors="replace")).hexdigest()[:32]
