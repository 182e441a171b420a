"""The totals of an audit. They hold no patient data."""

import os
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from sidemark.store.counts import Counts, Groups, count_findings, sum_months
from sidemark.store.scans import SEPARATOR, Root, holds_all, under
from sidemark.store.schema import Kind, files, findings, scans
from sidemark.store.stations import Station, load_stations

_IN_FOLDER = func.substr(files.c.location, 1, 1) == SEPARATOR


@dataclass(frozen=True)
class Totals:
    counts: Counts
    by_station: dict[str, Counts]
    by_body_part: dict[str, Counts]
    studies: int
    strays: int
    """Files that are not DICOM."""
    unlisted: int
    """Folders that could not be listed, and links to nothing."""
    unfinished: int
    """Files left out because the last audit of their folder was interrupted."""
    held: tuple[Station, ...]
    partial_studies: int = 0
    """Those of which an archive may hold more than it listed."""
    gaps: tuple[str, ...] = ()
    """When and why an archive may hold studies that it did not list."""


def load_totals(db: Connection, root: Root | None) -> Totals:
    groups = Groups()
    if root is None or holds_all(db, root):
        root, counted = None, sum_months(db, ("station", "body_part"))
    else:
        counted = count_findings(db, findings.c.file_id == files.c.id, under(root))
    for (*_, station, part), counts in counted:
        groups.add(station, part, counts)

    not_listed, study = files.c.kind == Kind.UNLISTED, files.c.study_instance_uid
    kinds = (files.c.kind == Kind.STRAY, not_listed & _IN_FOLDER, not_listed & study.is_not(None))
    stray, folder, gap = (func.count().filter(kind) for kind in kinds)
    others = select(stray, folder, gap).where(files.c.header.is_(None))
    strays, unlisted, partial = db.execute(others.where(under(root))).one()
    interrupted = files.c.scan_id.in_(select(scans.c.id).where(scans.c.finished_at.is_(None)))
    unfinished = db.execute(select(func.count()).where(interrupted, under(root))).scalar_one()
    judged = select(findings.c.file_id).where(findings.c.file_id == files.c.id).exists()
    studies = select(func.count(study.distinct())).where(judged, under(root))
    gaps = select(files.c.error).where(not_listed, ~_IN_FOLDER, study.is_(None), under(root))
    held = tuple(s for s in load_stations(db).values() if s.held and s.name in groups.by_station)
    return Totals(
        groups.total,
        dict(groups.by_station),
        dict(groups.by_body_part),
        db.execute(studies).scalar_one(),
        strays,
        unlisted,
        unfinished,
        held,
        partial,
        tuple(db.scalars(gaps.order_by(files.c.location))),
    )


def unlisted_places(db: Connection, root: Root | None, limit: int) -> list[tuple[str, str]]:
    """Folders, links and an archive's studies, each with its cause."""
    a_place = _IN_FOLDER | files.c.study_instance_uid.is_not(None)
    query = select(files.c.location, files.c.error).where(files.c.kind == Kind.UNLISTED, a_place)
    rows = db.execute(query.where(under(root)).order_by(files.c.location).limit(limit))
    return [(os.fsdecode(location), cause) for location, cause in rows]
