"""Findings in the order in which people should see them, a page at a time from an index."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import (
    Column,
    ColumnElement,
    CompoundSelect,
    Connection,
    LargeBinary,
    and_,
    cast,
    exists,
    func,
    or_,
    select,
    tuple_,
)

from sidemark.laterality.findings import Verdict
from sidemark.store.schema import decisions, files, findings
from sidemark.store.settled import settled

_PAGE = 200
_MOST_CHOICES = 500


class Tier(StrEnum):
    """Within one, the newest study comes first."""

    CONFLICT = "conflict"
    TO_CONFIRM = "to_confirm"
    REOPENED = "reopened"
    """It would need nobody, but for what a person once approved in its study."""
    AUTOMATIC = "automatic"
    UNMARKED = "unmarked"
    UNREADABLE = "unreadable"
    OK = "ok"
    NOT_APPLICABLE = "not_applicable"


@dataclass(frozen=True)
class Filters:
    station: str | None = None
    body_part: str | None = None
    since: str | None = None
    until: str | None = None
    """Study dates as YYYY-MM-DD, both included. An image with no date fits neither."""
    accession_number: str | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        day, names = findings.c.study_date, ("station", "body_part", "accession_number")
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        return [
            *(findings.c[name] == value for name, value in given.items()),
            *([day >= self.since] if self.since else []),
            *([day > "", day <= self.until] if self.until else []),
        ]


@dataclass(frozen=True)
class Listed:
    id: int
    """Of its row in `files`."""
    verdict: str
    automatic: bool
    proposal: str | None
    reason: str
    recorded: str | None
    described: str | None
    marker: str | None
    body_part: str | None
    station: str
    study_date: str
    accession_number: str
    study_instance_uid: str | None
    study_has_decisions: bool


def stream_tier(
    db: Connection,
    tier: Tier,
    filters: Filters,
    after: tuple[str, int] | None,
    *,
    with_settled: bool,
) -> Iterator[Listed]:
    """`after` is the study date and id of the last one seen."""
    order = (findings.c.study_date, findings.c.file_id)
    study = files.c.study_instance_uid
    decided = exists().where(decisions.c.study_instance_uid == func.coalesce(study, ""))
    shown = [findings.c[name] for name in Listed.__annotations__ if name in findings.c]
    query = (
        select(order[1].label("id"), *shown, study, decided.label("study_has_decisions"))
        .select_from(findings.join(files))
        .where(_in_tier(tier), *filters.conditions(), *([] if with_settled else [~settled()]))
        .order_by(*(column.desc() for column in order))
        .limit(_PAGE)
    )
    while True:
        rest = query.where(tuple_(*order) < after) if after else query
        page = [Listed(**row._asdict()) for row in db.execute(rest)]
        yield from page
        if len(page) < _PAGE:
            return
        after = (page[-1].study_date, page[-1].id)


def choices(db: Connection) -> tuple[list[str], list[str]]:
    """The stations and the body parts that there are."""
    return _distinct(db, findings.c.station), _distinct(db, findings.c.body_part)


def _distinct(db: Connection, column: Column[str]) -> list[str]:
    """A step through the index for each value, where DISTINCT would read all of it."""
    first = select(func.min(column).label("value")).cte(recursive=True)
    following = select(func.min(column)).where(column > first.c.value).scalar_subquery()
    values = first.union_all(select(following).where(first.c.value.is_not(None)))
    return list(db.scalars(select(values).where(values.c.value.is_not(None)).limit(_MOST_CHOICES)))


def _in_tier(tier: Tier) -> ColumnElement[bool]:
    if tier is Tier.REOPENED:
        return findings.c.file_id.in_(_reopened())
    verdict = Verdict.MISSING if tier in (Tier.TO_CONFIRM, Tier.AUTOMATIC) else Verdict(tier)
    return and_(findings.c.verdict == verdict, findings.c.automatic == (tier is Tier.AUTOMATIC))


def _reopened() -> CompoundSelect[int]:
    image, its, made = files.alias(), findings.alias(), decisions.alias()
    side = made.c.side
    doubted = and_(its.c.automatic, its.c.proposal != side)
    closed = its.c.verdict.not_in([Verdict.CONFLICT, Verdict.MISSING])
    lapsed = and_(closed, its.c.recorded.is_distinct_from(side))
    # An expression hides an index, so SQLite starts from the decisions, and not from the images.
    ids = select(image.c.id).where(side.is_not(None), its.c.file_id == image.c.id + 0)
    study = made.c.study_instance_uid + ""
    location = cast(made.c.location, LargeBinary)
    in_study = ids.where(image.c.study_instance_uid == study, doubted)
    return in_study.union(ids.where(image.c.location == location, or_(doubted, lapsed)))
