"""Serves the pages on which a data set's labels are corrected."""

from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from sidemark.common.workers import Failure
from sidemark.dataset.labelling import answers
from sidemark.dataset.labelling.answers import Labels
from sidemark.dataset.labelling.rows import ReviewState, TableImage
from sidemark.dataset.labelling.session import (
    ImageUnderReview,
    LabellingQueue,
    LabellingSession,
    NotRecordedError,
    count_queues,
    stream_queue,
)
from sidemark.errors import OutputError, SettingError
from sidemark.store.accounts import AccessEvent
from sidemark.web import words
from sidemark.web.authentication import Visitor
from sidemark.web.context import Anyone, Approver, Site, TheSite, kept_query
from sidemark.web.rendering import page

router = APIRouter()
_ROWS, _DISPUTES = 100, 10


class Answer(BaseModel):
    seen: str = ""
    marker: str = ""
    boxes: str = ""
    body_part: str = ""
    view: str = ""
    limbs: str = ""
    fracture: str = ""
    side: str = ""


async def _session(site: TheSite) -> LabellingSession:
    assert site.labelling_session
    return site.labelling_session


TheSession = Annotated[LabellingSession, Depends(_session)]
Skipped = Annotated[int, Query(ge=0, lt=2**31)]


@router.get("/")
def images(
    request: Request,
    site: TheSite,
    session: TheSession,
    visitor: Anyone,
    queue: LabellingQueue = LabellingQueue.TO_DO,
    split: str = "",
    skip: Skipped = 0,
    last: int = 0,
) -> Response:
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_DATASET)
    counts = count_queues(session, visitor.name, split)
    rows = list(islice(stream_queue(session, queue, visitor.name, split), skip, skip + _ROWS))
    further = skip + _ROWS if skip + _ROWS < counts[queue] else None
    shown = {"queue": queue, "counts": counts, "rows": rows, "further": further, "last": last}
    return _page(request, session, "images", **shown)


@router.get("/disagreements")
def disagreements(
    request: Request,
    site: TheSite,
    session: TheSession,
    visitor: Anyone,
    split: str = "",
    skip: Skipped = 0,
    last: int = 0,
) -> Response:
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_DISAGREEMENTS)
    disputed = list(stream_queue(session, LabellingQueue.DISPUTED, visitor.name, split))
    return _page(
        request,
        session,
        "disagreements",
        count=len(disputed),
        rows=[(item, session.progress(item)) for item in disputed[skip : skip + _DISPUTES]],
        further=skip + _DISPUTES if disputed[skip + _DISPUTES :] else None,
        pairs=session.agreements(split),
        last=last,
    )


@router.get("/images/{image}")
def image_page(
    request: Request,
    site: TheSite,
    session: TheSession,
    visitor: Anyone,
    image: int,
    queue: LabellingQueue = LabellingQueue.TO_DO,
    split: str = "",
    last: int = 0,
) -> Response:
    response = _image_page(request, site, session, visitor, image, last=last)
    for coming in islice(stream_queue(session, queue, visitor.name, split, session.item(image)), 2):
        session.prepare(coming)
    return response


@router.get("/images/{image}/next")
def next_image(
    request: Request,
    session: TheSession,
    visitor: Anyone,
    image: int,
    queue: LabellingQueue = LabellingQueue.TO_DO,
    split: str = "",
) -> Response:
    """Redirects to the next image in the queue, with the one that was left a key away."""
    coming = next(stream_queue(session, queue, visitor.name, split, session.item(image)), None)
    home = "/disagreements" if queue is LabellingQueue.DISPUTED else "/"
    path = f"/images/{coming.id}" if coming else home
    return RedirectResponse(path + kept_query(request, last=image), 303)


@router.get("/images/{image}/{version}.jpg")
def picture(
    site: TheSite, session: TheSession, visitor: Anyone, image: int, version: str
) -> Response:
    _log_view(site, visitor, session.item(image))
    if isinstance(drawn := session.under_review(image).picture, Failure):
        raise HTTPException(410, drawn.cause)
    if version != drawn.sha256[:16]:
        raise HTTPException(410, "the image has changed since it was shown")
    return Response(drawn.whole, media_type="image/jpeg")


@router.post("/images/{image}")
def review(
    request: Request,
    site: TheSite,
    session: TheSession,
    visitor: Approver,
    image: int,
    answer: Annotated[Answer, Form()],
    queue: LabellingQueue = LabellingQueue.TO_DO,
    split: str = "",
) -> Response:
    try:
        labels = Labels.of(answer.model_dump())
    except ValueError as error:
        raise SettingError(str(error)) from None
    try:
        session.record(image, labels, visitor.name, answer.seen)
    except NotRecordedError as error:
        return _image_page(request, site, session, visitor, image, 409, str(error))
    except (SettingError, OutputError) as error:
        status = 400 if isinstance(error, SettingError) else 503
        return _image_page(request, site, session, visitor, image, status, str(error), labels)
    return next_image(request, session, visitor, image, queue, split)


def _log_view(site: Site, visitor: Visitor, item: TableImage) -> None:
    site.authenticator.log_view_of(
        visitor, AccessEvent.VIEWED_DATASET_IMAGE, item.id, item.study_uid
    )


def _image_page(
    request: Request,
    site: Site,
    session: LabellingSession,
    visitor: Visitor,
    image: int,
    status: int = 200,
    refusal: str | None = None,
    tried: Labels | None = None,
    last: int = 0,
) -> Response:
    _log_view(site, visitor, session.item(image))
    shown = session.under_review(image)
    start, to_choose = (tried, ()) if tried else _starting_point(session, shown, visitor.name)
    known = shown.visible(visitor.name)
    return _page(
        request,
        session,
        "image",
        status,
        shown=shown,
        picture=None if isinstance(shown.picture, Failure) else shown.picture,
        start=start,
        to_choose=to_choose,
        options={column: answers.options(column, known) for column in answers.CHOICES},
        refusal=refusal,
        last=last,
    )


def _starting_point(
    session: LabellingSession, shown: ImageUnderReview, person: str
) -> tuple[Labels, tuple[str, ...]]:
    """Gives the form's labels, and those in doubt, which start blank so that Enter stops."""
    item, progress = shown.item, shown.progress
    if progress.state is ReviewState.DISPUTED:
        one, other = (answer.labels for answer in progress.answers)
        return answers.common_ground(one, other), answers.differences(one, other)
    unseen = progress.is_hidden(session.reviewers) and not progress.answer_of(person)
    in_doubt = item.doubt and (unseen or not progress.latest)
    return session.labels_for(item, person), ("marker",) if in_doubt else ()


def _page(
    request: Request, session: LabellingSession, name: str, status: int = 200, /, **values: object
) -> Response:
    items = session.items()
    columns = [each for each in words.LABEL_COLUMNS if each != "side" or items.has_side]
    common = {"session": session, "splits": items.splits, "columns": columns}
    return page(request, f"labelling/{name}", status, **common, **values)
