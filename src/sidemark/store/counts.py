"""Counts findings as they stand now, for an audit's totals, with no patient data."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from sqlalchemy import ColumnElement, Connection, func, literal_column, select, text

from sidemark.laterality.findings import Status, Verdict
from sidemark.store.journal import WriteState
from sidemark.store.scans import (
    IN_FOLDER,
    IS_UNLISTED,
    IS_UNREAD,
    Extent,
    Root,
    holds_all,
    under,
    unfinished_audits,
)
from sidemark.store.schema import (
    COUNTED,
    FileKind,
    files,
    findings,
    journal,
    monthly_counts,
    scans,
)
from sidemark.store.stations import Station, load_stations


@dataclass
class Counts:
    """Counts findings as `COUNTED` defines. Each file is in exactly one of the first nine."""

    conflicts: int = 0
    to_confirm: int = 0
    automatic: int = 0
    approved: int = 0  # missing sides that a person has given, and that are yet to be written
    rejected: int = 0  # and those that a person has said not to write
    unmarked: int = 0
    ok: int = 0
    unreadable: int = 0
    not_applicable: int = 0
    mirrored: int = 0
    no_marker: int = 0  # checked images on which no marker was read, whatever their verdict
    decided_conflicts: int = 0  # the conflicts that no longer wait for a person

    @property
    def files(self) -> int:
        return self.checked + self.unreadable + self.not_applicable

    @property
    def checked(self) -> int:
        """Counts the limb images whose pixels were read, of which every rate is a share."""
        return self.conflicts + self.missing + self.unmarked + self.ok

    @property
    def missing(self) -> int:
        return self.to_confirm + self.automatic + self.approved + self.rejected

    def add(self, more: "Counts") -> None:
        for name, number in vars(more).items():
            vars(self)[name] += number


_GroupCounts = Iterator[tuple[list[str], Counts]]  # each group's keys, with its counts


@dataclass(frozen=True)
class Totals:
    counts: Counts
    by_station: dict[str, Counts]
    by_body_part: dict[str, Counts]
    studies: int
    strays: int  # files that are not DICOM
    unlisted: int  # folders that could not be listed, and links to nothing
    unfinished: int  # files left out because an audit has yet to read them, or their study
    held: tuple[Station, ...]
    partial_studies: int = 0  # those of which an archive may hold more than it listed
    gaps: tuple[str, ...] = ()  # when and why an archive may hold studies that it did not list
    under_way: tuple[Extent, ...] = ()  # how far each unfinished audit goes
    written: int = 0  # images that hold a side which Sidemark wrote
    copied: int = 0  # images that are unchanged, and of which `fix` made a corrected copy


def sum_months(db: Connection, keys: Sequence[str], *where: ColumnElement[bool]) -> _GroupCounts:
    groups = [monthly_counts.c[key] for key in keys]
    sums = [func.sum(monthly_counts.c[name]) for name in COUNTED]
    return _grouped(db, groups, sums, where)


def count_findings(db: Connection, *where: ColumnElement[bool]) -> _GroupCounts:
    """Counts the findings by month, station and body part."""
    counts = [func.count().filter(literal_column(f"({each})")) for each in COUNTED.values()]
    month = func.substr(findings.c.study_date, text("1"), text("7"))
    return _grouped(db, [month, *findings.c["station", "body_part"]], counts, where)


def load_totals(db: Connection, root: Root | None) -> Totals:
    groups, under_way = _Groups(), tuple(unfinished_audits(db, root))
    if root is None or holds_all(db, root):
        root, counted = None, sum_months(db, ("station", "body_part"))
    else:
        counted = count_findings(db, findings.c.file_id == files.c.id, under(root))
    for (*_, station, part), counts in chain(counted, _decided(db, root)):
        groups.add(station, part, counts)

    study = files.c.study_instance_uid
    kinds = (
        files.c.kind == FileKind.STRAY,
        IS_UNLISTED & IN_FOLDER,
        IS_UNLISTED & study.is_not(None),
    )
    stray, folder, gap = (func.count().filter(kind) for kind in kinds)
    others = select(stray, folder, gap).where(files.c.header.is_(None))
    strays, unlisted, partial = db.execute(others.where(under(root))).one()
    interrupted = files.c.scan_id.in_(select(scans.c.id).where(scans.c.finished_at.is_(None)))
    judged = select(findings.c.file_id).where(findings.c.file_id == files.c.id).exists()
    waiting = interrupted, IS_UNREAD | (files.c.kind == FileKind.DICOM), ~judged
    unfinished = db.execute(select(func.count()).where(*waiting, under(root))).scalar_one()
    studies = select(func.count(study.distinct())).where(judged, under(root))
    gaps = select(files.c.error).where(IS_UNLISTED, ~IN_FOLDER, study.is_(None), under(root))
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
        under_way,
        _count_written(db, root, journal.c.location),
        _count_written(db, root, func.nullif(journal.c.source, journal.c.location)),
    )


def unlisted_places(db: Connection, root: Root | None, limit: int) -> list[tuple[str, str]]:
    """Gives the folders, links and archives' studies that were not listed, each with its cause."""
    a_place = IN_FOLDER | files.c.study_instance_uid.is_not(None)
    query = select(files.c.location, files.c.error).where(IS_UNLISTED, a_place)
    rows = db.execute(query.where(under(root)).order_by(files.c.location).limit(limit))
    return [(os.fsdecode(location), cause) for location, cause in rows]


def _decided(db: Connection, root: Root | None) -> _GroupCounts:
    """Gives by station and body part what people's decisions add to the counts, or take away."""
    keys = findings.c["station", "body_part", "verdict", "automatic", "status"]
    # By name, so that the index on the status is used.
    query = select(*keys, func.count()).where(findings.c.status.in_(list(Status)))
    if root is not None:
        query = query.where(findings.c.file_id == files.c.id, under(root))
    for row in db.execute(query.group_by(*keys)):
        station, part, verdict, automatic, status, number = row._asdict().values()
        change = Counter[str]()
        if verdict == Verdict.MISSING:
            change["automatic" if automatic else "to_confirm"] -= number
            change[status if status in (Status.APPROVED, Status.REJECTED) else "to_confirm"] += (
                number
            )
        elif verdict == Verdict.CONFLICT and status != Status.PENDING:
            change["decided_conflicts"] = number
        yield [station, part or ""], Counts(**change)


def _count_written(db: Connection, root: Root | None, place: ColumnElement[bytes]) -> int:
    """Counts the audited files that are at the `place` of a write of a side that stands."""
    standing = (journal.c.state == WriteState.WRITTEN, journal.c.side.is_not(None))
    written = files.c.location.in_(select(place).where(*standing))
    return db.execute(select(func.count()).where(written, under(root))).scalar_one()


@dataclass
class _Groups:
    total: Counts = field(default_factory=Counts)
    by_station: defaultdict[str, Counts] = field(default_factory=lambda: defaultdict(Counts))
    by_body_part: defaultdict[str, Counts] = field(default_factory=lambda: defaultdict(Counts))

    def add(self, station: str, body_part: str, counts: Counts) -> None:
        for each in (self.total, self.by_station[station], self.by_body_part[body_part]):
            each.add(counts)


def _grouped(
    db: Connection,
    keys: Sequence[ColumnElement[str]],
    numbers: Sequence[ColumnElement[int]],
    where: Sequence[ColumnElement[bool]],
) -> _GroupCounts:
    for row in db.execute(select(*keys, *numbers).where(*where).group_by(*keys)):
        counts = Counts(**dict(zip(COUNTED, map(int, row[len(keys) :]), strict=True)))
        if counts.files:  # a month's row outlives its findings
            yield [key or "" for key in row[: len(keys)]], counts
