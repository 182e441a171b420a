"""Counting findings by their outcome. The counts hold no patient data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Connection, func, literal_column, select

from sidemark.store.schema import findings
from sidemark.store.site_tables import COUNTED, STUDY_MONTH, monthly_counts


@dataclass
class Counts:
    """Every DICOM file is in exactly one of the first seven. `COUNTED` defines each."""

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

    def add(self, more: "Counts") -> None:
        for name, number in vars(more).items():
            vars(self)[name] += number


@dataclass
class Groups:
    total: Counts = field(default_factory=Counts)
    by_station: defaultdict[str, Counts] = field(default_factory=lambda: defaultdict(Counts))
    by_body_part: defaultdict[str, Counts] = field(default_factory=lambda: defaultdict(Counts))

    def add(self, station: str, body_part: str, counts: Counts) -> None:
        for each in (self.total, self.by_station[station], self.by_body_part[body_part]):
            each.add(counts)


Counted = Iterator[tuple[list[str], Counts]]
"""Each group's keys, with its counts."""


def sum_months(db: Connection, keys: Sequence[str], *where: ColumnElement[bool]) -> Counted:
    groups = [monthly_counts.c[key] for key in keys]
    sums = [func.sum(monthly_counts.c[name]) for name in COUNTED]
    return _grouped(db, groups, sums, where)


def count_findings(db: Connection, *where: ColumnElement[bool]) -> Counted:
    """By month, station and body part."""
    counts = [func.count().filter(literal_column(f"({each})")) for each in COUNTED.values()]
    return _grouped(db, [STUDY_MONTH, *findings.c["station", "body_part"]], counts, where)


def _grouped(
    db: Connection,
    keys: Sequence[ColumnElement[str]],
    numbers: Sequence[ColumnElement[int]],
    where: Sequence[ColumnElement[bool]],
) -> Counted:
    for row in db.execute(select(*keys, *numbers).where(*where).group_by(*keys)):
        counts = Counts(**dict(zip(COUNTED, map(int, row[len(keys) :]), strict=True)))
        if counts.files:  # a month's row outlives its findings
            yield [key or "" for key in row[: len(keys)]], counts
