"""Serves the page that reads uploaded images, which are not kept."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from sidemark.common.workers import Failure
from sidemark.errors import UnreadableError
from sidemark.laterality.witnesses import Reading
from sidemark.store.accounts import AccessEvent
from sidemark.vision.previews import Preview
from sidemark.web.context import Anyone, TheSite
from sidemark.web.rendering import page

router = APIRouter()
_SENDING_SECONDS = 120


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
