"""Serves the dashboard, and the list of the images that one of its figures counts."""

import math
from dataclasses import dataclass
from datetime import date
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from sidemark.audit.summary import extent_notice
from sidemark.review.feedback import Group, images_of, interval_words, load_feedback, technologists
from sidemark.store.accounts import AccessEvent
from sidemark.store.rates import Fault, tally_by
from sidemark.store.scans import unfinished_audits
from sidemark.store.stations import held_stations
from sidemark.store.worklist import choices
from sidemark.web.context import Anyone, FormSelection, QueryFault, QuerySelection, TheSite
from sidemark.web.lists import ROWS
from sidemark.web.rendering import page

router = APIRouter()
_MOST_COMPARED = 200
_PLOTTED_MONTHS = 24


@dataclass(frozen=True)
class _Month:
    key: str
    group: Group | None  # None for a month without images, so that a gap shows as one


@router.get("/dashboard")
def dashboard(request: Request, site: TheSite, visitor: Anyone, chosen: FormSelection) -> Response:
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_DASHBOARD)
    with site.database.reading() as db:
        feedback = load_feedback(db, chosen, with_names=visitor.approves) if chosen else None
        return page(
            request,
            "dashboard",
            200 if chosen else 400,
            feedback=feedback,
            recent=_recent(feedback.by["month"]) if feedback else [],
            most=_MOST_COMPARED,
            axis_end=_axis_end,
            interval_words=interval_words,
            unfinished=list(map(extent_notice, unfinished_audits(db, None))),
            held=held_stations(db),
            choices=choices(db),
            technologists=technologists(db, with_names=visitor.approves),
        )


@router.get("/dashboard/images")
def images(
    request: Request,
    site: TheSite,
    visitor: Anyone,
    chosen: QuerySelection,
    fault: QueryFault,
    after: Annotated[str, Query(pattern=r"^([0-9-]{0,10}\.[0-9]{1,18})?$")] = "",
) -> Response:
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_WORKLIST)
    day, _, number = after.partition(".")
    place = (day, int(number)) if after else None
    with site.database.reading() as db:
        rows = images_of(db, chosen, fault, place, ROWS + 1, with_names=visitor.approves)
        months = tally_by(db, "month", chosen).values()
    last = rows[ROWS - 1][1] if rows[ROWS:] else None
    return page(
        request,
        "figure",
        fault=fault,
        chosen=chosen.filters,
        month=chosen.month,
        name=chosen.operator if visitor.approves else None,
        count=sum(each[fault] if fault else each.checked for each in months),
        rows=rows[:ROWS],
        older=last and f"{last.study_date}.{last.id}",
    )


def _recent(months: list[Group]) -> list[_Month]:
    """Gives every month up to the latest with images, but none that a wrong clock has made up."""
    known = {each.key: each for each in months if "" < each.key <= date.today().isoformat()}
    if not known:
        return []
    latest = int(max(known)[:4]) * 12 + int(max(known)[5:])
    numbers = range(latest - _PLOTTED_MONTHS, latest)
    calendar = (f"{number // 12:04}-{number % 12 + 1:02}" for number in numbers)
    return [_Month(month, known.get(month)) for month in calendar if month >= min(known)]


def _axis_end(groups: list[Group], fault: Fault) -> float:
    """Gives a round share that holds the intervals. Those of small groups may run past it."""
    enough = [each for each in groups if not each.too_few] or groups
    highest = max((each.interval(fault)[1] for each in enough), default=1)
    step = 10.0 ** math.floor(math.log10(highest))
    return min(1.0, next(n * step for n in (1, 2, 4, 6, 8, 10) if n * step >= highest))
