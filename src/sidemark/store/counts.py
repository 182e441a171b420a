"""Counts findings for an audit's totals and the dashboard's rates, with no patient data."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Connection, func, literal_column, select, true

from sidemark.store.filters import Filters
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
    STUDY_MONTH,
    FileKind,
    files,
    findings,
    monthly_counts,
    scans,
)
from sidemark.store.stations import Station, load_stations


@dataclass
class Counts:
    """Counts findings as `COUNTED` defines. Each file is in exactly one of the first seven."""

    conflicts: int = 0
    to_confirm: int = 0
    automatic: int = 0
    unmarked: int = 0
    ok: int = 0
    unreadable: int = 0
    not_applicable: int = 0
    mirrored: int = 0
    no_marker: int = 0  # checked images on which no marker was read, whatever their verdict

    @property
    def files(self) -> int:
        return self.checked + self.unreadable + self.not_applicable

    @property
    def checked(self) -> int:
        """Counts the limb images whose pixels were read, of which every rate is a share."""
        return self.conflicts + self.missing + self.unmarked + self.ok

    @property
    def missing(self) -> int:
        return self.to_confirm + self.automatic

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


@dataclass(frozen=True)
class Rates:
    """Holds the counts of the groups in which some limb image was checked."""

    total: Counts
    by_station: dict[str, Counts]
    by_body_part: dict[str, Counts]
    by_month: dict[str, Counts]
    """These keys are YYYY-MM. In each of the three, the empty key is for images that give none."""


def sum_months(db: Connection, keys: Sequence[str], *where: ColumnElement[bool]) -> _GroupCounts:
    groups = [monthly_counts.c[key] for key in keys]
    sums = [func.sum(monthly_counts.c[name]) for name in COUNTED]
    return _grouped(db, groups, sums, where)


def count_findings(db: Connection, *where: ColumnElement[bool]) -> _GroupCounts:
    """Counts the findings by month, station and body part."""
    counts = [func.count().filter(literal_column(f"({each})")) for each in COUNTED.values()]
    return _grouped(db, [STUDY_MONTH, *findings.c["station", "body_part"]], counts, where)


def load_totals(db: Connection, root: Root | None) -> Totals:
    groups, under_way = _Groups(), tuple(unfinished_audits(db, root))
    if root is None or holds_all(db, root):
        root, counted = None, sum_months(db, ("station", "body_part"))
    else:
        counted = count_findings(db, findings.c.file_id == files.c.id, under(root))
    for (*_, station, part), counts in counted:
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
    )


def unlisted_places(db: Connection, root: Root | None, limit: int) -> list[tuple[str, str]]:
    """Gives the folders, links and archives' studies that were not listed, each with its cause."""
    a_place = IN_FOLDER | files.c.study_instance_uid.is_not(None)
    query = select(files.c.location, files.c.error).where(IS_UNLISTED, a_place)
    rows = db.execute(query.where(under(root)).order_by(files.c.location).limit(limit))
    return [(os.fsdecode(location), cause) for location, cause in rows]


def load_rates(db: Connection, filters: Filters) -> Rates:
    """Gives the rates from the monthly counts, and from findings only for months that dates cut."""
    groups, by_month = _Groups(), defaultdict[str, Counts](Counts)
    rest: list[ColumnElement[bool]]
    if filters.accession_number is None:
        month = monthly_counts.c.month
        first, last = (filters.since or "")[:7], (filters.until or "")[:7]
        given = {"station": filters.station, "body_part": filters.body_part}
        whole = [
            monthly_counts.c[key] == value for key, value in given.items() if value is not None
        ]
        whole += [month > first] * bool(first or last) + [month < last] * bool(last)
        for (station, part), counts in sum_months(db, ("station", "body_part"), *whole):
            groups.add(station, part, counts)
        by_month.update((key, counts) for (key,), counts in sum_months(db, ("month",), *whole))
        rest = [STUDY_MONTH.in_([each]) for each in {first, last} - {""}]
    else:
        rest = [true()]
    for among in rest:
        for (key, station, part), counts in count_findings(db, among, *filters.conditions()):
            groups.add(station, part, counts)
            by_month[key].add(counts)
    tables = (groups.by_station, groups.by_body_part, by_month)
    return Rates(groups.total, *({k: n for k, n in each.items() if n.checked} for each in tables))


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
