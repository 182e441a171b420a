"""Serves the pages that show one image: a case to decide, or an upload that is not kept."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from sqlalchemy import Connection

from sidemark.common.workers import Failure
from sidemark.errors import UnreadableError
from sidemark.findings.statuses import Proposal
from sidemark.laterality.witnesses import Reading
from sidemark.review import cases
from sidemark.review.cases import (
    DecisionRequest,
    NoSuchCaseError,
    NotDecidedError,
    SideChoice,
    decide_as_seen,
    open_study,
    settle_alert,
)
from sidemark.review.decisions import why_no_side
from sidemark.review.previews import picture_version
from sidemark.review.worklist import Queue, next_cases
from sidemark.store.accounts import AccessEvent
from sidemark.store.alerts import Closure, list_alerts, study_key
from sidemark.store.filters import Filters
from sidemark.vision.previews import Preview
from sidemark.web.authentication import Visitor
from sidemark.web.context import Anyone, Approver, QueryFilters, Site, TheSite, kept_query
from sidemark.web.rendering import page

router = APIRouter()
_SENDING_SECONDS = 120


@router.get("/cases/{case_id}")
def case_page(
    request: Request,
    site: TheSite,
    visitor: Anyone,
    case_id: int,
    filters: QueryFilters,
    queue: Queue = Queue.REVIEW,
    last: int = 0,
) -> Response:
    return _study_page(request, site, visitor, case_id, queue, filters, last)


@router.get("/cases/{case_id}/next")
def next_case(
    request: Request,
    site: TheSite,
    case_id: int,
    filters: QueryFilters,
    queue: Queue = Queue.REVIEW,
    origin: int = 0,
) -> Response:
    return _redirect_to_next(request, site, case_id, queue, filters, origin)


@router.get("/cases/{case_id}/{size}/{version}.jpg")
def picture(
    site: TheSite, visitor: Anyone, case_id: int, size: Literal["whole", "thumbnail"], version: str
) -> Response:
    with site.database.reading() as db:
        case = cases.open_case(db, case_id)
    if version != picture_version(case):
        raise HTTPException(410, "the image has changed since it was shown")
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_CASE, case)
    if isinstance(views := site.previews.of(case), Failure):
        raise HTTPException(410, views.cause)
    return Response(views.whole if size == "whole" else views.thumbnail, media_type="image/jpeg")


@router.post("/cases/{case_id}/decision")
def decide(
    request: Request,
    site: TheSite,
    visitor: Approver,
    case_id: int,
    filters: QueryFilters,
    ruling: Annotated[DecisionRequest, Form()],
    queue: Queue | None = None,
    origin: int = 0,
) -> Response:
    try:
        decide_as_seen(site.database, site.previews, case_id, ruling, visitor.name)
    except NotDecidedError as error:
        shown = (case_id, queue or Queue.REVIEW, filters)
        return _study_page(request, site, visitor, *shown, refusal=str(error))
    # Someone who came by an alert's link did not ask for another patient.
    if queue is None or ruling.choice is SideChoice.WITHDRAW:
        return RedirectResponse(f"/cases/{case_id}{kept_query(request)}", 303)
    return _redirect_to_next(request, site, case_id, queue, filters, origin, last=case_id)


@router.post("/alerts/{alert_id}/close")
def close(
    request: Request,
    site: TheSite,
    visitor: Approver,
    alert_id: int,
    closure: Annotated[Closure, Form()],
    case: Annotated[int, Form()] = 0,
) -> Response:
    settle_alert(site.database, alert_id, closure, visitor.name)
    return RedirectResponse(f"/cases/{case}{kept_query(request)}" if case else "/alerts", 303)


async def _read_body(request: Request, site: TheSite, visitor: Anyone) -> tuple[Reading, Preview]:
    """Reads the image that is the request's body, whose size the guard has checked."""
    async with site.uploads:
        try:
            content = await asyncio.wait_for(request.body(), _SENDING_SECONDS)
        except TimeoutError:
            raise HTTPException(408, "the file took too long to arrive") from None
        await run_in_threadpool(site.authenticator.log, visitor, AccessEvent.READ_IMAGE)
        outcome = await run_in_threadpool(site.previews.read, content)
    if isinstance(outcome, Failure):
        raise UnreadableError(outcome.cause)
    return outcome


Upload = Annotated[tuple[Reading, Preview], Depends(_read_body)]


@router.get("/read")
def upload_page(request: Request, site: TheSite) -> Response:
    return page(request, "read", limit=site.settings.max_upload_mb)


@router.post("/read")
def read(request: Request, upload: Upload) -> Response:
    return page(request, "reading", reading=upload[0], views=upload[1])


def last_decided(db: Connection, case_id: int, visitor: Visitor) -> tuple[Proposal, str] | None:
    """Finds the case that the visitor has just left, if they can withdraw its decision."""
    if not case_id:
        return None
    try:
        image = open_study(db, case_id).current
    except NoSuchCaseError:
        return None
    theirs = image.decision and image.decision.person == visitor.name
    return (image, cases.seen(image)) if theirs and cases.can_withdraw(image) else None


def _redirect_to_next(
    request: Request,
    site: Site,
    case_id: int,
    queue: Queue,
    filters: Filters,
    origin: int,
    last: int = 0,
) -> Response:
    """Redirects to the next case in the queue, or to the worklist if there is none.

    `origin` is the case from which the visitor stepped to another image of its study.
    """
    with site.database.reading() as db:
        opened = open_study(db, case_id)
        start = next((each for each in opened.images if each.case.id == origin), opened.current)
        coming = next_cases(db, queue, filters, start.case, left=case_id)
    path = f"/cases/{coming[0]}" if coming else "/"
    return RedirectResponse(path + kept_query(request, queue=queue, origin=None, last=last), 303)


def _study_page(
    request: Request,
    site: Site,
    visitor: Visitor,
    case_id: int,
    queue: Queue,
    filters: Filters,
    last: int = 0,
    refusal: str | None = None,
) -> Response:
    with site.database.reading() as db:
        opened = open_study(db, case_id)
        case = opened.current.case
        alerts = list_alerts(db, study=study_key(case.study_instance_uid, case.id))
        coming = (
            next_cases(db, queue, filters, case, case.id) if "queue" in request.query_params else []
        )
        previous = last_decided(db, last, visitor)
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_CASE, case)
    views = site.previews.of(case)
    site.previews.prepare_cases(coming)
    shown = [i for i in opened.images if not i.case.header.out_of_scope or i is opened.current]
    return page(
        request,
        "study",
        409 if refusal else 200,
        image=opened.current,
        images=shown,
        others=len(opened.images) - len(shown),
        views=None if isinstance(views, Failure) else views,
        no_picture=views.cause if isinstance(views, Failure) else None,
        no_side=why_no_side(case),
        alerts=alerts,
        last=previous,
        refusal=refusal,
        rules=cases,
    )
