"""Serves the pages on which a release's images and reports are decided."""

from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, Depends, Form, HTTPException, Query, Request, Response
from fastapi import Path as InPath
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field

from sidemark.common.workers import Failure
from sidemark.deid.items import ItemState, ReportItem
from sidemark.deid.reports.cleaned import CleanedReport
from sidemark.deid.review import ChangedError, NoSuchItemError, ReleaseReview, Shown
from sidemark.errors import SettingError, SidemarkError
from sidemark.store.accounts import AccessEvent
from sidemark.web.context import Anyone, Approver, TheSite, kept_query
from sidemark.web.rendering import page

router = APIRouter()
_ROWS = 100
_NO_NEWS: dict[str, object] = dict.fromkeys(["refusal", "last", "done", "undone"])


async def _review(site: TheSite) -> ReleaseReview:
    assert site.release
    return site.release


TheReview = Annotated[ReleaseReview, Depends(_review)]
Number = Annotated[int, InPath(ge=1, lt=2**63)]
After = Annotated[int, Query(ge=0, lt=2**63)]


class Answer(BaseModel):
    seen: str
    action: Literal["release", "withhold"]
    doubts: str = Field("", pattern="^[kr?]*$")
    """A letter for each doubt: kept, removed or not answered."""
    by_hand: str = Field("", pattern=r"^(\d{1,9}(,\d{1,9}){1,3};)*$")


@router.get("/")
def items(
    request: Request,
    site: TheSite,
    review: TheReview,
    visitor: Anyone,
    queue: ItemState = ItemState.HELD,
    after: After = 0,
    last: After = 0,
) -> Response:
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_RELEASE)
    with review.reading() as output:
        counts, rows = output.items.counts(), output.items.listed(queue, after, _ROWS + 1)
    further = rows[_ROWS - 1].id if rows[_ROWS:] else None
    shown = {"queue": queue, "counts": counts, "rows": rows[:_ROWS], "further": further}
    return page(request, "release/items", dest=review.dest, last=last, **shown)


@router.get("/items/{number}")
def item_page(
    request: Request,
    site: TheSite,
    review: TheReview,
    visitor: Anyone,
    number: Number,
    last: After = 0,
) -> Response:
    site.authenticator.log_view_of(visitor, AccessEvent.VIEWED_RELEASE_ITEM, number, "")
    return _item_page(request, review, number, last=last)


@router.get("/items/{number}/next")
def next_item(
    request: Request, review: TheReview, number: Number, queue: ItemState = ItemState.HELD
) -> Response:
    with review.reading() as output:
        coming = output.items.listed(queue, number, 1)
    path = f"/items/{coming[0].id}" if coming else "/"
    return RedirectResponse(path + kept_query(request, last=number), 303)


@router.get("/items/{number}/{stage}.jpg")
def picture(
    site: TheSite,
    review: TheReview,
    visitor: Anyone,
    number: Number,
    stage: Literal["before", "after"],
    frame: After = 0,
) -> Response:
    site.authenticator.log_view_of(visitor, AccessEvent.VIEWED_RELEASE_ITEM, number, "")
    if isinstance(_shown(review, number).item, ReportItem):
        raise HTTPException(404, "a report has no picture")
    if isinstance(drawn := review.picture(number, frame, before=stage == "before"), Failure):
        raise HTTPException(410, drawn.cause)
    return Response(drawn, media_type="image/jpeg")


@router.post("/items/{number}")
def decide(
    request: Request,
    review: TheReview,
    visitor: Approver,
    number: Number,
    answer: Annotated[Answer, Form()],
    queue: ItemState = ItemState.HELD,
) -> Response:
    try:
        if answer.action == "withhold":
            review.withhold(number, answer.seen, visitor.name)
        else:
            keep = [letter == "k" for letter in answer.doubts.replace("?", "")]
            places = [tuple(map(int, at.split(","))) for at in answer.by_hand.split(";")[:-1]]
            review.release(number, answer.seen, visitor.name, keep, places)
    except ChangedError as error:
        return _item_page(request, review, number, 409, refusal=str(error))
    except SidemarkError as error:
        status = 400 if isinstance(error, SettingError) else 503
        return _item_page(request, review, number, status, refusal=str(error), tried=answer)
    return next_item(request, review, number, queue)


@router.get("/words")
def words(request: Request, site: TheSite, review: TheReview, visitor: Anyone) -> Response:
    site.authenticator.log_view(visitor, AccessEvent.VIEWED_RELEASE)
    with review.reading() as output:
        return page(request, "release/words", rows=output.decisions.words())


@router.post("/words")
def change_word(
    review: TheReview,
    visitor: Approver,
    word: Annotated[str, Form()],
    keep: Annotated[bool, Form()],
) -> Response:
    review.settle(word, keep, visitor.name)
    return RedirectResponse("/words", 303)


@router.get("/patients")
def patients(request: Request, review: TheReview) -> Response:
    return _patients_page(request, review)


@router.post("/patients")
def withdraw(
    request: Request,
    review: TheReview,
    visitor: Approver,
    patient: Annotated[str, Form()] = "",
    undo: Annotated[bool, Form()] = False,
) -> Response:
    try:
        done = review.withdraw(patient, visitor.name, undo=undo)
    except SidemarkError as error:
        status = 400 if isinstance(error, SettingError) else 503
        return _patients_page(request, review, status, refusal=str(error))
    return _patients_page(request, review, done=done, undone=undo)


def _patients_page(
    request: Request, review: ReleaseReview, status: int = 200, **values: object
) -> Response:
    with review.reading() as output:
        rows = output.decisions.withdrawn()
    return page(request, "release/patients", status, rows=rows, **_NO_NEWS | values)


def _shown(review: ReleaseReview, number: int) -> Shown:
    try:
        return review.shown(number)
    except NoSuchItemError as error:
        raise HTTPException(404, str(error)) from None


def _item_page(
    request: Request,
    review: ReleaseReview,
    number: int,
    status: int = 200,
    tried: Answer | None = None,
    **values: object,
) -> Response:
    shown = _shown(review, number)
    item, by_hand = shown.item, shown.decision.by_hand if shown.decision else ()
    start = tried or Answer(
        seen=shown.version,
        action="release",
        doubts="".join({True: "k", False: "r", None: "?"}[each] for each in shown.answers),
        by_hand="".join(f"{','.join(map(str, place))};" for place in by_hand),
    )
    if isinstance(item, ReportItem):
        values["pieces"] = _pieces(item.cleaned)
    return page(
        request, f"release/{item.kind}", status, shown=shown, start=start, **_NO_NEWS | values
    )


class _Piece(NamedTuple):
    start: int
    text: str
    replacement: str | None = None
    doubt: int | None = None  # its number


def _pieces(report: CleanedReport) -> list[_Piece]:
    """Cuts a report at each replacement and doubt."""
    marked = [(edit.start, edit.end, edit.text, -1) for edit in report.replacements]
    marked += [(each.start, each.end, each.text, at) for at, each in enumerate(report.doubts)]
    pieces, done = [], 0
    for start, end, text, number in sorted(marked):
        pieces.append(_Piece(done, report.original[done:start]))
        pieces.append(
            _Piece(start, report.original[start:end], text, None if number < 0 else number)
        )
        done = end
    return [*pieces, _Piece(done, report.original[done:])]
