"""Counts over the findings. They hold no patient data."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, func, select

from sidemark.laterality.findings import Verdict
from sidemark.store.scans import under
from sidemark.store.schema import Kind, files, findings, scans
from sidemark.store.stations import Station, load_stations


@dataclass
class Counts:
    verdicts: Counter[str] = field(default_factory=Counter)
    automatic: int = 0
    mirrored: int = 0

    @property
    def files(self) -> int:
        return self.verdicts.total()

    @property
    def checked(self) -> int:
        """Limb images whose pixels were read: what every rate is a share of."""
        left_out = self.verdicts[Verdict.NOT_APPLICABLE] + self.verdicts[Verdict.UNREADABLE]
        return self.files - left_out

    @property
    def to_confirm(self) -> int:
        return self.verdicts[Verdict.MISSING] - self.automatic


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


def load_totals(db: Connection, root: Path | None) -> Totals:
    counts = Counts()
    by_station: dict[str, Counts] = defaultdict(Counts)
    by_body_part: dict[str, Counts] = defaultdict(Counts)
    keys = [findings.c[key] for key in ("station", "body_part", "verdict", "automatic", "mirrored")]
    judged = findings.join(files)
    groups = select(*keys, func.count()).select_from(judged).where(under(root)).group_by(*keys)
    for station, body_part, verdict, automatic, mirrored, number in db.execute(groups):
        for each in (counts, by_station[station], by_body_part[body_part or ""]):
            each.verdicts[verdict] += number
            each.automatic += number * automatic
            each.mirrored += number * (mirrored and verdict != Verdict.NOT_APPLICABLE)

    studies = select(func.count(files.c.study_instance_uid.distinct())).select_from(judged)
    seen = select(func.count()).select_from(files.join(scans))
    strays, unlisted, unfinished, study_count = (
        db.execute(query.where(under(root))).scalar_one()
        for query in (
            seen.where(files.c.kind == Kind.STRAY),
            seen.where(files.c.kind == Kind.UNLISTED),
            seen.where(scans.c.finished_at.is_(None)),
            studies,
        )
    )
    held = tuple(s for s in load_stations(db).values() if s.held and s.name in by_station)
    return Totals(
        counts, dict(by_station), dict(by_body_part), study_count, strays, unlisted, unfinished, held
    )


def unlisted_places(db: Connection, root: Path | None, limit: int) -> list[tuple[str, str]]:
    """Each with its cause."""
    query = select(files.c.location, files.c.error).where(files.c.kind == Kind.UNLISTED)
    rows = db.execute(query.where(under(root)).order_by(files.c.location).limit(limit))
    return [(os.fsdecode(location), cause) for location, cause in rows]
