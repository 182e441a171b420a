"""Serves a case's page and pictures, and takes what a reviewer decides there."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import Connection

from sidemark.common.workers import Failure
from sidemark.findings.statuses import Proposal
from sidemark.laterality.sides import Side
from sidemark.review import cases
from sidemark.review.alerts import settle_alert
from sidemark.review.background import earlier_sides, viewer_link
from sidemark.review.cases import (
    CaseView,
    DecisionRequest,
    NoSuchCaseError,
    NotDecidedError,
    SideChoice,
    UndoRequest,
    decide_as_seen,
    open_study,
    undo_as_seen,
)
from sidemark.review.decisions import why_no_side
from sidemark.review.previews import picture_version
from sidemark.review.story import state_in_pacs, story_of
from sidemark.review.whole_study import taken_along
from sidemark.review.worklist import Queue, next_cases
from sidemark.store.accounts import AccessEvent
from sidemark.store.alerts import AlertClosedError, Closure, list_alerts, study_key
from sidemark.store.filters import Filters
from sidemark.store.people import operator_of
from sidemark.web.authentication import Visitor
from sidemark.web.context import Anyone, Approver, QueryFilters, Site, TheSite, kept_query
from sidemark.web.rendering import page

router = APIRouter()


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
    site: TheSite,
    visitor: Anyone,
    case_id: int,
    size: Literal["whole", "thumbnail", "marker"],
    version: str,
) -> Response:
    with site.database.reading() as db:
        case = cases.open_case(db, case_id)
    if version != picture_version(case):
        raise HTTPException(410, "the image has changed since it was shown")
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_CASE, case)
    if isinstance(views := site.previews.of(case), Failure):
        raise HTTPException(410, views.cause)
    marker = next((close_up for _, close_up in views.close_ups if close_up), None)
    if not (jpeg := {"whole": views.whole, "thumbnail": views.thumbnail, "marker": marker}[size]):
        raise HTTPException(404, "no marker was read in its pixels")
    return Response(jpeg, media_type="image/jpeg")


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
    with site.database.reading() as db:
        state = state_in_pacs(db, open_study(db, case_id).current)
    keeps_a_side = state and state.written and not ruling.choice.side
    # Someone who came by an alert's link did not ask for another patient.
    if queue is None or ruling.choice is SideChoice.WITHDRAW or keeps_a_side:
        return back_to_case(request, case_id)
    return _redirect_to_next(request, site, case_id, queue, filters, origin, last=case_id)


@router.post("/cases/{case_id}/undo")
def undo(
    request: Request,
    site: TheSite,
    visitor: Approver,
    case_id: int,
    filters: QueryFilters,
    asked: Annotated[UndoRequest, Form()],
    queue: Queue = Queue.REVIEW,
) -> Response:
    try:
        undo_as_seen(site.database, case_id, asked, visitor.name)
    except NotDecidedError as error:
        return _study_page(request, site, visitor, case_id, queue, filters, refusal=str(error))
    return back_to_case(request, case_id)


@router.get("/cases/{case_id}/decision")
@router.get("/cases/{case_id}/undo")
def back_to_case(request: Request, case_id: int) -> Response:
    """Leads to the case, also from the address that a refusal has left in a browser."""
    return RedirectResponse(f"/cases/{case_id}{kept_query(request)}", 303)


@router.post("/alerts/{alert_id}/close")
def close(
    request: Request,
    site: TheSite,
    visitor: Approver,
    alert_id: int,
    filters: QueryFilters,
    closure: Annotated[Closure, Form()],
    case: Annotated[int, Form()] = 0,
    replacing: Annotated[Closure | None, Form()] = None,
    queue: Queue = Queue.REVIEW,
) -> Response:
    try:
        settle_alert(site.database, alert_id, closure, visitor.name, replacing)
    except AlertClosedError as error:
        if not case:
            raise
        return _study_page(request, site, visitor, case, queue, filters, refusal=str(error))
    return back_to_case(request, case) if case else back_to_alerts()


@router.get("/alerts/{alert_id}/close")
def back_to_alerts() -> Response:
    return RedirectResponse("/alerts", 303)


def last_decided(db: Connection, case_id: int, visitor: Visitor) -> CaseView | None:
    """Finds the case that the visitor has just left, if they can withdraw its decision."""
    if not case_id:
        return None
    try:
        opened = open_study(db, case_id)
    except NoSuchCaseError:
        return None
    image = opened.current
    theirs = image.decision and image.decision.person == visitor.name
    return opened if theirs and cases.can_withdraw(image) else None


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
        image, case = opened.current, opened.current.case
        in_queue = "queue" in request.query_params
        coming = next_cases(db, queue, filters, case, case.id) if in_queue else []
        stored = {
            "alerts": list_alerts(db, study=study_key(case.study_instance_uid, case.id)),
            "last": last_decided(db, last, visitor),
            "pacs": state_in_pacs(db, image),
            "story": story_of(db, case),
            "earlier": earlier_sides(db, case),
        }
        operator = operator_of(db, case.id)
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_CASE, case)
    shown = site.previews.shown(case)
    details = shown.details if visitor.approves or site.settings.viewers_see_patients else None
    if details:
        details = details if visitor.approves else details.without(operator)
        site.authenticator.log_view(visitor, AccessEvent.VIEWED_PATIENT, case)
    site.previews.prepare_cases(coming)
    views, no_side = shown.preview, why_no_side(case)
    along: dict[Side, list[Proposal]] = {}
    if visitor.approves and not no_side:
        pictured = not isinstance(views, Failure)
        along = {side: taken_along(image, opened.images, side) if pictured else [] for side in Side}
    images = [each for each in opened.images if not each.case.header.out_of_scope or each is image]
    return page(
        request,
        "study",
        409 if refusal else 200,
        opened=opened,
        images=images,
        along=along,
        views=None if isinstance(views, Failure) else views,
        no_picture=views.cause if isinstance(views, Failure) else None,
        no_side=no_side,
        details=details,
        operator=operator if visitor.approves else "",
        viewer_link=viewer_link(site.settings.viewer_url, case, details),
        refusal=refusal,
        rules=cases,
        **stored,
    )
