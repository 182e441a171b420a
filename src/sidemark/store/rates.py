"""How often things go wrong, by station, body part and month. It holds no patient data."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, true

from sidemark.store.counts import Counts, Groups, count_findings, sum_months
from sidemark.store.site_tables import STUDY_MONTH, monthly_counts
from sidemark.store.worklist import Filters


@dataclass(frozen=True)
class Rates:
    """Only the groups in which some limb image was checked."""

    total: Counts
    by_station: dict[str, Counts]
    by_body_part: dict[str, Counts]
    by_month: dict[str, Counts]
    """As YYYY-MM. In each of the three, the empty key is for images that give none."""


def load_rates(db: Connection, filters: Filters) -> Rates:
    """From the monthly counts, and from the findings only for months that the dates cut."""
    groups, by_month = Groups(), defaultdict[str, Counts](Counts)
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
