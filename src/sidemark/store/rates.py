"""How often things go wrong, by station, body part and month. It holds no patient data."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from sidemark.laterality.findings import Verdict
from sidemark.store.schema import findings
from sidemark.store.site_tables import STUDY_MONTH
from sidemark.store.worklist import Filters

_CHECKED = (Verdict.CONFLICT, Verdict.MISSING, Verdict.UNMARKED, Verdict.OK)


@dataclass
class Rate:
    checked: int = 0
    """Limb images whose pixels were read: what the others are shares of."""
    conflicting: int = 0
    missing: int = 0
    unmarked: int = 0
    """Those on which no marker was read, whatever their verdict."""
    mirrored: int = 0


@dataclass(frozen=True)
class Rates:
    total: Rate
    by_station: dict[str, Rate]
    by_body_part: dict[str, Rate]
    by_month: dict[str, Rate]
    """As YYYY-MM. In each of the three, the empty key is for images that give none."""


def load_rates(db: Connection, filters: Filters) -> Rates:
    verdict, keys = findings.c.verdict, (STUDY_MONTH, *findings.c["station", "body_part"])
    kinds = (
        verdict == Verdict.CONFLICT,
        verdict == Verdict.MISSING,
        findings.c.marker.is_(None),
        findings.c.mirrored,
    )
    # The months are implied by the dates, and keep the query on the index that holds its answer.
    months = STUDY_MONTH.between((filters.since or "")[:7], (filters.until or "9999-12")[:7])
    query = (
        select(*keys, func.count(), *(func.count().filter(kind) for kind in kinds))
        .where(months, (verdict + "").in_(_CHECKED), *filters.conditions())
        .group_by(*keys)
    )
    total = Rate()
    by_month, by_station, by_part = (defaultdict[str, Rate](Rate) for _ in keys)
    for month, station, part, *counts in db.execute(query):
        for rate in (total, by_month[month], by_station[station], by_part[part or ""]):
            for (name, sum_), count in zip(list(vars(rate).items()), counts, strict=True):
                setattr(rate, name, sum_ + count)
    return Rates(total, dict(by_station), dict(by_part), dict(by_month))
