"""Records received objects, and which studies are a patient's without keeping the Patient ID.

The digest is salted with the study, so it does not even show that two studies are of one patient.
"""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from sqlalchemy import Connection, exists, false, func, or_, select

from sidemark.laterality.evidence import Evidence
from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import HeaderFacts
from sidemark.store.evidence import FileFilter, decode_header, decode_reading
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
    superseded,
)
from sidemark.store.sql import JsonText, insert, now

_LATEST_FILES = 16  # enough for several series that arrive at once
_IS_SUPERSEDED = superseded.c.file_id == files.c.id
_CASE = func.coalesce(superseded.c.by_id, files.c.id)
_LATER = arrivals.alias()
_WRITTEN = journal.join(files, files.c.location == journal.c.location).outerjoin(
    superseded, _IS_SUPERSEDED
)


@dataclass(frozen=True)
class Exposure:
    """Holds digests that show two objects to be one exposure, even under different UIDs."""

    pixels: str | None = None
    identity: str | None = None  # of when and how it was made, if the header says enough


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


def record_arrival(
    db: Connection, location: Path, stamp: str, at: datetime, exposure: Exposure
) -> tuple[int, bool]:
    """Records an object, and gives its id and whether it is new. A repeat keeps its row."""
    place = os.fsencode(location)
    row = insert(db, files).values(location=place, scan_id=RECEIVED, stamp=stamp)
    db.execute(row.on_conflict_do_update(index_elements=[files.c.location], set_={"stamp": stamp}))
    file_id: int = db.execute(select(files.c.id).where(files.c.location == place)).scalar_one()
    latest = {"latest_at": at, "pixels": exposure.pixels, "exposure": exposure.identity}
    known = db.execute(arrivals.update().where(arrivals.c.file_id == file_id), latest).rowcount
    if not known:
        db.execute(arrivals.insert(), latest | {"file_id": file_id, "received_at": at})
    return file_id, not known


def received_among(db: Connection, which: FileFilter) -> set[int]:
    """Gives the cases of the received images, but for those that the console has replaced."""
    # The service's own replacement is an audited file, and is the same image.
    by_console = exists().where(_LATER.c.file_id == arrivals.c.replaced_by)
    received = select(_CASE).select_from(files.join(arrivals).outerjoin(superseded, _IS_SUPERSEDED))
    return set(db.scalars(received.where(which, ~by_console)))


def same_exposure_as(db: Connection, file_id: int, header: HeaderFacts) -> dict[int, int]:
    """Gives the earlier arrivals of its exposure under other UIDs, each with its case."""
    study, uid = header.study_instance_uid, header.sop_instance_uid
    own = db.execute(select(arrivals).where(arrivals.c.file_id == file_id)).one()
    keys = [
        arrivals.c[name] == getattr(own, name)
        for name in ("pixels", "exposure")
        if getattr(own, name)
    ]
    versions = select(func.count()).where(
        files.c.sop_instance_uid == uid, files.c.scan_id + 0 == RECEIVED
    )
    if not (keys and study) or db.scalar(versions) != 1:
        return {}
    query = select(files.c.id, _CASE)
    query = query.select_from(files.join(arrivals).outerjoin(superseded, _IS_SUPERSEDED))
    earlier = files.c.study_instance_uid == study, arrivals.c.received_at < own.received_at
    return dict(db.execute(query.where(*earlier, or_(*keys))).all())


def record_replacement(db: Connection, old: Collection[int], new: int) -> None:
    unreplaced = arrivals.c.file_id.in_(old), arrivals.c.replaced_by.is_(None)
    db.execute(arrivals.update().where(*unreplaced), {"replaced_by": new})


def received_paths(db: Connection, uid: str) -> list[Path]:
    received = select(files.c.location).join(arrivals).where(files.c.sop_instance_uid == uid)
    return [Path(os.fsdecode(location)) for location in db.scalars(received)]


def filled_sides(db: Connection, study: str) -> dict[int, Side]:
    """Gives by case the sides that the service has filled in, and nobody has undone."""
    query = select(_CASE, journal.c.side, journal.c.state).select_from(_WRITTEN)
    rows = db.execute(query.where(journal.c.study_instance_uid == study, BY_THE_SERVICE))
    return {
        file_id: Side(side) for file_id, side, state in rows if side and state == WriteState.WRITTEN
    }


def latest_fills(db: Connection, station: str, since: datetime, most: int) -> list[Fill]:
    """Gives a fill for each study of a station that holds a filled side and arrived since then."""
    study, newest_first = journal.c.study_instance_uid, files.c.id.desc()
    place = func.row_number().over(partition_by=study, order_by=newest_first).label("place")
    fills = (
        select(study, _CASE.label("id"), findings.c.body_part, journal.c.side, place)
        .select_from(_WRITTEN.join(findings, findings.c.file_id == _CASE))
        .join(arrivals, arrivals.c.file_id == files.c.id)
        .where(BY_THE_SERVICE, journal.c.state == WriteState.WRITTEN, journal.c.side.is_not(None))
        .where(findings.c.station == station, arrivals.c.received_at > since)
        .subquery()
    )
    latest = select(fills).where(fills.c.place == 1).order_by(fills.c.id.desc()).limit(most)
    return [
        Fill(uid, id_, part or "", Side(side)) for uid, id_, part, side, _ in db.execute(latest)
    ]


def received_image(db: Connection, location: Path) -> tuple[int, Evidence] | None:
    """Gives the id and evidence of the received file at a location, once it has been judged."""
    here = files.c.location == os.fsencode(location), files.c.header.is_not(None)
    if not (row := db.execute(select(files).where(*here)).first()):
        return None
    return row.id, Evidence(decode_header(row.header), row.reading and decode_reading(row.reading))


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
