"""Counts over the findings. They hold no patient data."""

import os
from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from sidemark.laterality.findings import Verdict
from sidemark.store.scans import SEPARATOR, Root, under
from sidemark.store.schema import Kind, files, findings, scans
from sidemark.store.stations import Station, load_stations

_IN_FOLDER = func.substr(files.c.location, 1, 1) == SEPARATOR


@dataclass
class Counts:
    """Every DICOM file is in exactly one of the first seven."""

    conflicts: int = 0
    to_confirm: int = 0
    automatic: int = 0
    unmarked: int = 0
    ok: int = 0
    unreadable: int = 0
    not_applicable: int = 0
    mirrored: int = 0
    no_marker: int = 0
    """Checked images on which no marker was read, whatever their verdict."""

    @property
    def files(self) -> int:
        return self.checked + self.unreadable + self.not_applicable

    @property
    def checked(self) -> int:
        """Limb images whose pixels were read: what every rate is a share of."""
        return self.conflicts + self.missing + self.unmarked + self.ok

    @property
    def missing(self) -> int:
        return self.to_confirm + self.automatic

    def add(
        self, number: int, verdict: Verdict, *, automatic: bool, mirrored: bool, marked: bool
    ) -> None:
        checked = verdict not in (Verdict.UNREADABLE, Verdict.NOT_APPLICABLE)
        self.conflicts += number * (verdict is Verdict.CONFLICT)
        self.to_confirm += number * (verdict is Verdict.MISSING and not automatic)
        self.automatic += number * automatic
        self.unmarked += number * (verdict is Verdict.UNMARKED)
        self.ok += number * (verdict is Verdict.OK)
        self.unreadable += number * (verdict is Verdict.UNREADABLE)
        self.not_applicable += number * (verdict is Verdict.NOT_APPLICABLE)
        self.mirrored += number * (checked and mirrored)
        self.no_marker += number * (checked and not marked)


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
    counts = Counts()
    by_station: dict[str, Counts] = defaultdict(Counts)
    by_body_part: dict[str, Counts] = defaultdict(Counts)
    keys = findings.c["station", "body_part", "verdict", "automatic", "mirrored", "marker"]
    judged = findings.join(files)
    groups = select(*keys, func.count().label("images")).select_from(judged).group_by(*keys)
    for row in db.execute(groups.where(under(root))):
        for each in (counts, by_station[row.station], by_body_part[row.body_part or ""]):
            each.add(
                row.images,
                Verdict(row.verdict),
                automatic=row.automatic,
                mirrored=row.mirrored,
                marked=row.marker is not None,
            )

    studies = select(func.count(files.c.study_instance_uid.distinct())).select_from(judged)
    seen = select(func.count()).select_from(files.join(scans))
    not_listed, study = files.c.kind == Kind.UNLISTED, files.c.study_instance_uid
    strays, unlisted, partial, unfinished, study_count = (
        db.execute(query.where(under(root))).scalar_one()
        for query in (
            seen.where(files.c.kind == Kind.STRAY),
            seen.where(not_listed, _IN_FOLDER),
            seen.where(not_listed, study.is_not(None)),
            seen.where(scans.c.finished_at.is_(None)),
            studies,
        )
    )
    gaps = select(files.c.error).where(not_listed, ~_IN_FOLDER, study.is_(None), under(root))
    held = tuple(s for s in load_stations(db).values() if s.held and s.name in by_station)
    return Totals(
        counts,
        dict(by_station),
        dict(by_body_part),
        study_count,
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
