"""Renders pages from templates, and adds the security headers to every answer."""

import base64
import hashlib
from datetime import datetime
from functools import partial
from importlib.resources import files

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup, escape

from sidemark.common.templates import templates_of
from sidemark.common.text import part_name, percentage
from sidemark.dataset.labelling.answers import differences, match_boxes
from sidemark.review.feedback import FAULT_NAMES, FEWEST_STUDIES, FIELD_NAMES
from sidemark.review.previews import picture_version
from sidemark.store.stations import NO_NAME
from sidemark.web import words
from sidemark.web.context import FILTERS, kept_query, site_of


def _inlined(name: str) -> tuple[Markup, str]:
    """Gives a static file's text, and the hash by which the content policy allows it.

    In the page, it needs no route that is open to strangers, and no second request.
    """
    text = (files("sidemark.web") / "static" / name).read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
    return Markup(text), f"'sha256-{digest}'"


_STYLE, _STYLE_SOURCE = _inlined("site.css")
_SCRIPT, _SCRIPT_SOURCE = _inlined("site.js")
_LABELLING, _LABELLING_SOURCE = _inlined("labelling.js")
_RELEASE, _RELEASE_SOURCE = _inlined("release.js")
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; "
        f"script-src {_SCRIPT_SOURCE} {_LABELLING_SOURCE} {_RELEASE_SOURCE}; "
        f"style-src {_STYLE_SOURCE}; "
        "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _local_time(at: datetime) -> str:
    return f"{at.astimezone():%Y-%m-%d %H:%M}"


_PAGES = templates_of("sidemark.web")
_PAGES.globals.update(style=_STYLE, script=_SCRIPT, words=words, NO_NAME=NO_NAME)
_PAGES.globals.update(labelling_script=_LABELLING, differences=differences, match_boxes=match_boxes)
_PAGES.globals.update(FAULT_NAMES=FAULT_NAMES, FIELD_NAMES=FIELD_NAMES)
_PAGES.globals.update(FEWEST_STUDIES=FEWEST_STUDIES, picture_version=picture_version)
_PAGES.globals.update(release_script=_RELEASE)
_PAGES.filters.update(
    exact=escape,  # for a value that must come back as it is, and not be read
    month=words.month,
    part=lambda term: part_name(term or ""),
    sentence=words.sentence,
    share_of=percentage,
    side=words.side,
    time=_local_time,
)


def page(request: Request, name: str, status: int = 200, /, **values: object) -> HTMLResponse:
    common = {
        "visitor": getattr(request.state, "visitor", None),
        "csrf": getattr(request.state, "csrf", ""),
        "idle_minutes": site_of(request).settings.idle_minutes,
        "labelling_site": site_of(request).labelling_session is not None,
        "release_site": site_of(request).release is not None,
        "asked": request.query_params,
        "filtered": any(map(request.query_params.get, FILTERS)),
        "filter_problem": getattr(request.state, "filter_problem", None),
        "kept_query": partial(kept_query, request),
    }
    return HTMLResponse(_PAGES.get_template(f"{name}.html").render(common | values), status)


def with_security_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
