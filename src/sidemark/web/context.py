"""Declares what a route can ask for: the site, the visitor and the query's filters."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import urlencode

from fastapi import Depends, HTTPException, Query, Request

from sidemark.dataset.labelling.session import LabellingSession
from sidemark.errors import SettingError
from sidemark.review.feedback import FIELD_NAMES, operator_with
from sidemark.review.previews import CasePreviews
from sidemark.service.settings import WebSettings
from sidemark.service.status import ServiceStatus
from sidemark.store.database import Database
from sidemark.store.filters import Filters
from sidemark.store.rates import Fault, Selection
from sidemark.store.stations import NO_NAME
from sidemark.web.authentication import Authenticator, Visitor

if TYPE_CHECKING:  # it needs the extra `deid`
    from sidemark.deid.review import ReleaseReview

FILTERS = ("station", "body_part", "technologist", "since", "until", "accession")
_KEPT_QUERY = ("queue", "origin", *FILTERS, "split")


@dataclass(frozen=True)
class Site:
    settings: WebSettings
    database: Database
    status: Callable[[], ServiceStatus]
    authenticator: Authenticator
    previews: CasePreviews
    labelling_session: LabellingSession | None = None
    """With one, the site shows that data set, and not the database's findings."""
    release: "ReleaseReview | None" = None  # likewise
    uploads: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(2))
    """Each is held in memory, so only so many are taken at a time."""

    @property
    def https(self) -> bool:
        return self.settings.public_url(0).startswith("https:")

    @property
    def cookie(self) -> str:
        return "__Host-sidemark" if self.https else "sidemark"


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def kept_query(request: Request, **more: object) -> str:
    """Gives the query that keeps this request's filters and queue, for links from its page."""
    kept = {name: request.query_params.get(name) for name in _KEPT_QUERY} | more
    query = urlencode({name: value for name, value in kept.items() if value})
    return query and f"?{query}"


async def _site(request: Request) -> Site:
    return site_of(request)


async def _visitor(request: Request) -> Visitor:
    visitor: Visitor = request.state.visitor
    return visitor


async def _approver(request: Request) -> Visitor:
    if not (visitor := await _visitor(request)).approves:
        raise HTTPException(403, "only an approver may do this")
    return visitor


def typed_filters(
    station: str = "", body_part: str = "", since: str = "", until: str = "", accession: str = ""
) -> Filters:
    name, number = _unnamed_as_empty(station), accession.strip() or None
    return Filters.of(since or None, until or None, name, body_part or None, number)


async def _form_filters(request: Request) -> Filters | None:
    """Gives None for filters that cannot be, so that the page can show its form and say why."""
    typed = {name: request.query_params.get(name, "") for name in FILTERS if name != "technologist"}
    try:
        return typed_filters(**typed)
    except SettingError as error:
        request.state.filter_problem = str(error)
        return None


def _selection(
    request: Request,
    filters: Annotated[Filters, Depends(typed_filters)],
    technologist: Annotated[str, Query(description="A code, and never a name")] = "",
    month: Annotated[str, Query(pattern=r"^([0-9]{4}-[0-9]{2}|\(no name\))?$")] = "",
) -> Selection:
    if operator := _unnamed_as_empty(technologist):
        with site_of(request).database.reading() as db:
            operator = operator_with(db, operator)
    return Selection(filters, operator, _unnamed_as_empty(month))


def _form_selection(
    request: Request,
    filters: Annotated[Filters | None, Depends(_form_filters)],
    technologist: str = "",
) -> Selection | None:
    try:
        return _selection(request, filters, technologist) if filters else None
    except SettingError as error:
        request.state.filter_problem = str(error)
        return None


async def _fault(
    fault: Literal["conflicting", "missing", "unmarked", "mirrored"] | None = None,
) -> Fault | None:
    return next((each for each, name in FIELD_NAMES.items() if name == fault), None)


def _unnamed_as_empty(given: str) -> str | None:
    return "" if given == NO_NAME else given or None


TheSite = Annotated[Site, Depends(_site)]
Anyone = Annotated[Visitor, Depends(_visitor)]
Approver = Annotated[Visitor, Depends(_approver)]
QueryFilters = Annotated[Filters, Depends(typed_filters)]
FormFilters = Annotated[Filters | None, Depends(_form_filters)]
QuerySelection = Annotated[Selection, Depends(_selection)]
FormSelection = Annotated[Selection | None, Depends(_form_selection)]
QueryFault = Annotated[Fault | None, Depends(_fault)]
Before = Annotated[int | None, Query(ge=1, lt=2**63, description="The last id of a page")]
