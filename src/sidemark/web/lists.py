"""Serves the pages that list: the worklist, the alerts and the history."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Literal

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from sidemark.review.worklist import Queue, WorklistCursor, count_waiting, stream_queue
from sidemark.store.accounts import AccessEvent
from sidemark.store.alerts import count_open_alerts, list_alerts
from sidemark.store.decisions import past_decisions, past_repairs, queued_decisions
from sidemark.store.samples import holding_samples
from sidemark.store.worklist import choices
from sidemark.store.write_backs import count_queued
from sidemark.web.cases import last_decided
from sidemark.web.context import Anyone, Before, FormFilters, TheSite
from sidemark.web.rendering import page

router = APIRouter()
ROWS = 100


@router.get("/")
def worklist(
    request: Request,
    site: TheSite,
    visitor: Anyone,
    filters: FormFilters,
    queue: Queue = Queue.REVIEW,
    after: str = "",
    last: int = 0,
) -> Response:
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_WORKLIST)
    place = WorklistCursor.parse(after) if after else None
    with site.database.reading() as db:
        entries = list(islice(stream_queue(db, queue, filters, place), ROWS + 1)) if filters else []
        return page(
            request,
            "worklist",
            200 if filters else 400,
            queue=queue,
            entries=entries[:ROWS],
            older=entries[ROWS - 1].place if entries[ROWS:] else None,
            waiting=count_waiting(db, filters) if filters else 0,
            open_alerts=count_open_alerts(db),
            failed_samples=holding_samples(db),
            failed_writes=count_queued(db)[1],
            choices=choices(db),
            last=last_decided(db, last, visitor),
        )


@router.get("/alerts")
def alerts(
    request: Request, site: TheSite, visitor: Anyone, closed: bool = False, before: Before = None
) -> Response:
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_ALERTS)
    with site.database.reading() as db:
        found = list_alerts(db, open_only=not closed, before=before, limit=ROWS + 1)
    return page(request, "alerts", closed=closed, rows=found[:ROWS], more=len(found) > ROWS)


_HISTORIES: dict[str, Callable[[Connection, int | None, int], Sequence[object]]] = {
    "decisions": past_decisions,
    "queued": queued_decisions,
    "repairs": past_repairs,
}


@router.get("/history")
def history(
    request: Request,
    site: TheSite,
    visitor: Anyone,
    of: Literal["decisions", "queued", "repairs"] = "decisions",
    before: Before = None,
) -> Response:
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_HISTORY)
    with site.database.reading() as db:
        found = _HISTORIES[of](db, before, ROWS + 1)
    return page(request, "history", of=of, rows=found[:ROWS], more=len(found) > ROWS)
