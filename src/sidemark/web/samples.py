"""Serves the pages on which a sample of the automatic proposals is drawn, checked and signed."""

from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from sidemark.errors import SettingError
from sidemark.findings.judging import judge_all
from sidemark.laterality.approval import error_bound
from sidemark.review import MAX_SAMPLE
from sidemark.review.cases import NotDecidedError
from sidemark.review.sample_checks import (
    PAGE,
    cases_on_page,
    draw,
    open_check,
    record_page,
    sign_off_as_seen,
)
from sidemark.review.samples import explain, size_to_lift
from sidemark.store.accounts import AccessEvent
from sidemark.store.database import Database
from sidemark.store.samples import load_samples
from sidemark.store.worklist import choices
from sidemark.web.authentication import Visitor
from sidemark.web.context import Anyone, Approver, Site, TheSite, typed_filters
from sidemark.web.rendering import page

router = APIRouter()
Field = Annotated[str, Form(max_length=500)]
Numbers = Annotated[list[int], Form(default_factory=list)]


@router.get("/samples")
def samples(request: Request, site: TheSite, visitor: Anyone) -> Response:
    return _samples_page(request, site, visitor, {})


@router.post("/samples")
def draw_one(
    request: Request,
    site: TheSite,
    visitor: Approver,
    size: Annotated[int, Form()],
    station: Field = "",
    body_part: Field = "",
    since: Field = "",
    until: Field = "",
) -> Response:
    typed = {"station": station, "body_part": body_part, "since": since, "until": until}
    try:
        return back_to_sample(draw(site.database, size, typed_filters(**typed)))
    except SettingError as error:
        return _samples_page(request, site, visitor, typed | {"size": str(size)}, str(error))


@router.get("/samples/{number}")
def sample(
    request: Request,
    site: TheSite,
    visitor: Anyone,
    number: int,
    first: Annotated[int | None, Query(ge=1)] = None,
) -> Response:
    return _sample_page(request, site, visitor, number, first)


@router.post("/samples/{number}/looked")
def looked(
    request: Request,
    site: TheSite,
    visitor: Approver,
    number: int,
    first: Annotated[int, Form(ge=1)],
    shown: Numbers,
    wrong: Numbers,
) -> Response:
    try:
        record_page(site.database, site.previews, number, first, shown, wrong, visitor.name)
    except NotDecidedError as error:
        return _sample_page(request, site, visitor, number, refusal=str(error))
    return back_to_sample(number)


@router.post("/samples/{number}/sign-off")
def sign(
    request: Request, site: TheSite, visitor: Approver, number: int, later: BackgroundTasks
) -> Response:
    try:
        if sign_off_as_seen(site.database, number, visitor.name).lifted:
            later.add_task(_judge, site.database)  # it takes minutes for a whole archive
    except NotDecidedError as error:
        return _sample_page(request, site, visitor, number, refusal=str(error))
    return back_to_sample(number)


@router.post("/samples/{number}/explain")
def explain_failure(
    request: Request, site: TheSite, visitor: Approver, number: int, reason: Field = ""
) -> Response:
    try:
        with site.database.writing() as db:
            if not open_check(db, number).sample.holds:
                raise NotDecidedError("this sample holds nothing back")
            explain(db, number, visitor.name, reason)
    except (NotDecidedError, SettingError) as error:
        return _sample_page(request, site, visitor, number, refusal=str(error))
    return back_to_sample(number)


@router.get("/samples/{number}/looked")
@router.get("/samples/{number}/sign-off")
@router.get("/samples/{number}/explain")
def back_to_sample(number: int) -> Response:
    return RedirectResponse(f"/samples/{number}", 303)


def _judge(database: Database) -> None:
    with database.connected() as db:
        judge_all(db)


def _samples_page(
    request: Request, site: Site, visitor: Visitor, typed: dict[str, str], refusal: str = ""
) -> Response:
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_SAMPLES)
    with site.database.reading() as db:
        return page(
            request,
            "samples",
            400 if refusal else 200,
            samples=list(load_samples(db).values())[::-1],
            choices=choices(db),
            typed=typed or request.query_params,
            refusal=refusal,
            most=MAX_SAMPLE,
            error_bound=error_bound,
        )


def _sample_page(
    request: Request,
    site: Site,
    visitor: Visitor,
    number: int,
    first: int | None = None,
    refusal: str = "",
) -> Response:
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_SAMPLES)
    with site.database.reading() as db:
        check = open_check(db, number)
        checking = visitor.approves and check.can_be_signed
        if first is None and checking and check.to_look_at and not refusal:
            first = check.to_look_at[0]
        cases = cases_on_page(db, check, first) if first else {}
    return page(
        request,
        "sample",
        409 if refusal else 200,
        check=check,
        checking=checking,
        first=first,
        cases=cases,
        per_page=PAGE,
        refusal=refusal,
        size_to_lift=size_to_lift(check.sample),
        error_bound=error_bound,
    )
