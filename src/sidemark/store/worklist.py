"""Lists findings by tier, newest study first, a page at a time from an index."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import (
    Column,
    Connection,
    Select,
    func,
    select,
    tuple_,
)

from sidemark.laterality.findings import Status, Tier
from sidemark.store.filters import Filters
from sidemark.store.schema import files, findings

_PAGE = 200
_MOST_CHOICES = 500


@dataclass(frozen=True)
class WorklistRow:
    id: int  # of its row in `files`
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
    status: str | None  # where a decision gave it one


def stream_tier(
    db: Connection,
    tier: Tier,
    filters: Filters,
    after: tuple[str, int] | None,
    *,
    with_settled: bool,
) -> Iterator[WorklistRow]:
    """Yields a tier's findings. `after` is the study date and id of the last one seen."""
    order, study = (findings.c.study_date, findings.c.file_id), files.c.study_instance_uid
    shown = [findings.c[name] for name in WorklistRow.__annotations__ if name in findings.c]
    ids = _ids(tier, filters, with_settled).order_by(*(column.desc() for column in order))
    query = (
        select(order[1].label("id"), *shown, study)
        .select_from(findings.join(files))
        .order_by(*(column.desc() for column in order))
    )
    while True:
        # The ids first, which the index alone can give.
        page = db.scalars((ids.where(tuple_(*order) < after) if after else ids).limit(_PAGE)).all()
        for row in db.execute(query.where(findings.c.file_id.in_(page))).all() if page else ():
            after = (row.study_date, row.id)
            yield WorklistRow(**row._asdict())
        if len(page) < _PAGE:
            return


def count_tier(db: Connection, tier: Tier, filters: Filters, most: int) -> int:
    """Counts a tier's findings that no decision has settled, no further than `most`."""
    ids = _ids(tier, filters, with_settled=False).order_by(findings.c.study_date.desc())
    return db.execute(select(func.count()).select_from(ids.limit(most).subquery())).scalar_one()


def choices(db: Connection) -> tuple[list[str], list[str]]:
    """Gives the stations and the body parts that there are."""
    return _distinct(db, findings.c.station), _distinct(db, findings.c.body_part)


def _distinct(db: Connection, column: Column[str]) -> list[str]:
    """Gives a column's values by a step through the index for each, where DISTINCT reads it all."""
    first = select(func.min(column).label("value")).cte(recursive=True)
    following = select(func.min(column)).where(column > first.c.value).scalar_subquery()
    values = first.union_all(select(following).where(first.c.value.is_not(None)))
    return list(db.scalars(select(values).where(values.c.value.is_not(None)).limit(_MOST_CHOICES)))


def _ids(tier: Tier, filters: Filters, with_settled: bool) -> Select[int]:
    ids = select(findings.c.file_id).where(*filters.conditions())
    if tier is Tier.REOPENED:
        return ids.where(findings.c.status == Status.PENDING)
    ids = ids.where(
        findings.c.verdict == tier.verdict, findings.c.automatic == (tier is Tier.AUTOMATIC)
    )
    return ids if with_settled else ids.where(findings.c.status.is_(None))
