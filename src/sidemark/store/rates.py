"""Sums the rated images by month, station, body part or technologist, and lists those of a sum."""

from collections import defaultdict
from dataclasses import dataclass, fields
from enum import StrEnum

from sqlalchemy import ColumnElement, Connection, Table, func, select

from sidemark.store.filters import Filters
from sidemark.store.rated import RATED_MONTH
from sidemark.store.schema import DIMENSIONS, SUMMED, findings, rate_counts, rated


class Fault(StrEnum):
    """Names what a rate counts. Each value is a column of `rated`."""

    CONFLICT = "conflicts"
    MISSING = "missing"
    NO_MARKER = "no_marker"
    MIRRORED = "mirrored"


@dataclass
class Tally:
    checked: int = 0
    studies: int = 0
    conflicts: int = 0
    missing: int = 0
    no_marker: int = 0
    mirrored: int = 0

    def __getitem__(self, fault: Fault) -> int:
        return int(getattr(self, fault))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass(frozen=True)
class Selection:
    """Says which rated images are meant. An empty value stands for the images that give none."""

    filters: Filters
    operator: str | None = None
    month: str | None = None  # as YYYY-MM

    @property
    def fixed(self) -> dict[str, str]:
        given = (self.operator, self.filters.station, self.filters.body_part)
        return {name: v for name, v in zip(DIMENSIONS, given, strict=True) if v is not None}

    def conditions(self, latest: str | None = None) -> list[ColumnElement[bool]]:
        """Gives it as conditions on `rated`, for the images up to the day `latest`."""
        filters, day, month = self.filters, rated.c.study_date, self.month
        found = [rated.c[name] == value for name, value in self.fixed.items()]
        # As one range, or SQLite may walk the widest of several. No date sorts before every date.
        starts = [filters.since, filters.until and "0", month]
        ends = [filters.until, month and f"{month}-31", latest]
        found.append(day >= max(each or "" for each in starts))
        if given := [each for each in ends if each is not None]:
            found.append(day <= min(given))
        if filters.accession_number is not None:
            its = Filters(accession_number=filters.accession_number).conditions()
            found.append(rated.c.file_id.in_(select(findings.c.file_id).where(*its)))
        return found


@dataclass(frozen=True)
class RatedImage:
    id: int
    study_date: str
    station: str
    body_part: str
    operator: str
    faults: tuple[Fault, ...]
    case_id: int | None  # None once the image has left the database
    accession_number: str | None  # None then too, like the rest, and once another has replaced it
    verdict: str | None
    automatic: bool | None
    status: str | None


def tally_by(db: Connection, key: str, chosen: Selection) -> dict[str, Tally]:
    """Gives a tally for each "month", or each value of one of `DIMENSIONS`.

    It takes whole months from the monthly sums, unless it needs all three dimensions at once.
    """
    filters, tallies = chosen.filters, defaultdict[str, Tally](Tally)
    omitted = next((name for name in DIMENSIONS if name not in (key, *chosen.fixed)), None)
    column = RATED_MONTH if key == "month" else rated.c[key]

    def add(table: Table, group: ColumnElement[str], *where: ColumnElement[bool]) -> None:
        sums = select(group, *(func.sum(table.c[name]) for name in SUMMED))
        for name, *numbers in db.execute(sums.where(*where).group_by(group)):
            tallies[name] += Tally(*map(int, numbers))

    if omitted is None or filters.accession_number is not None or chosen.month is not None:
        add(rated, column, *chosen.conditions())
        return dict(tallies)
    month, first, last = rate_counts.c.month, (filters.since or "")[:7], (filters.until or "")[:7]
    whole = [rate_counts.c[name] == value for name, value in chosen.fixed.items()]
    whole += [month > first] * bool(first or last) + [month < last] * bool(last)
    add(rate_counts, rate_counts.c[key], rate_counts.c.omits == omitted, *whole)
    for cut in {first, last} - {""}:
        add(rated, column, *Selection(filters, chosen.operator, cut).conditions())
    return dict(tallies)


def operators(db: Connection) -> list[str]:
    named = select(rate_counts.c.operator).where(rate_counts.c.omits == "station")
    return list(db.scalars(named.distinct()))


def rated_images(
    db: Connection, chosen: Selection, fault: Fault | None, after: tuple[str, int] | None, most: int
) -> list[RatedImage]:
    """Lists the images that a figure counts, newest first, `after` this study date and id."""
    order = [column.desc() for column in (rated.c.study_date, rated.c.id)]
    where = chosen.conditions(after[0] if after else None)
    where += [(rated.c.study_date != after[0]) | (rated.c.id < after[1])] if after else []
    where += [rated.c[fault] == 1] if fault else []
    # The ids first, which the index alone can give.
    ids = db.scalars(select(rated.c.id).where(*where).order_by(*order).limit(most)).all()
    now = findings.c["accession_number", "verdict", "automatic", "status"]
    query = select(rated, rated.c.file_id.label("case_id"), *now).outerjoin(
        findings, findings.c.file_id == rated.c.file_id
    )
    names = [field.name for field in fields(RatedImage) if field.name != "faults"]
    return [
        RatedImage(
            faults=tuple(each for each in Fault if getattr(row, each)),
            **{name: getattr(row, name) for name in names},
        )
        for row in db.execute(query.where(rated.c.id.in_(ids)).order_by(*order))
    ]
