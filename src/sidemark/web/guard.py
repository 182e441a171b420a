"""Checks every request before a route sees it, and turns errors into pages or JSON.

Refusing is the rule, so a route that is added later is guarded without asking to be.
"""

import hashlib
import hmac
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from ipaddress import IPv6Address, ip_address
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from sidemark.dataset.labelling.session import NoSuchImageError
from sidemark.errors import SettingError, SidemarkError, StoreError, UnreadableError
from sidemark.review.alerts import NoSuchAlertError
from sidemark.review.cases import NoSuchCaseError, NotDecidedError
from sidemark.review.sample_checks import NoSuchSampleError
from sidemark.service.settings import WebSettings
from sidemark.store.accounts import PassKind
from sidemark.store.alerts import AlertClosedError
from sidemark.web.authentication import Visitor
from sidemark.web.context import Site, site_of
from sidemark.web.rendering import page, with_security_headers

_log = logging.getLogger("sidemark")
_STATUSES = {
    SettingError: 400,
    NoSuchAlertError: 404,
    NoSuchCaseError: 404,
    NoSuchImageError: 404,
    NoSuchSampleError: 404,
    NotDecidedError: 409,
    AlertClosedError: 409,
    UnreadableError: 422,
    SidemarkError: 503,
}
Next = Callable[[Request], Awaitable[Response]]
OPEN_PATHS = ("/login", "/login/sso", "/login/sso/callback", "/health")
_UPLOAD_PATHS = ("/read", "/api/read")
_FORM_BYTES = 16_384
_READING = ("GET", "HEAD")


async def only_from_proxies(request: Request, call_next: Next) -> Response:
    """Refuses a request that goes round the proxy which provides HTTPS."""
    web, peer = site_of(request).settings, ip_address(address_of(request))
    peer = (isinstance(peer, IPv6Address) and peer.ipv4_mapped) or peer
    if web.certificate or peer.is_loopback or any(peer in each for each in web.trusted_proxies):
        return await call_next(request)
    return _problem(request, 403, f"the site is reached at {web.base_url}")


async def guard(request: Request, call_next: Next) -> Response:
    site = site_of(request)
    try:
        refusal = _check_headers(request, site.settings) or await _authenticate(request, site)
    except StoreError as error:
        refusal = _database_problem(request, error)
    return refusal or with_security_headers(await call_next(request))


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


def _check_headers(request: Request, web: WebSettings) -> Response | None:
    """Refuses a request that names another host, comes from another site or is too large."""
    headers, path = request.headers, request.scope["path"]
    host = headers.get("host", "").lower()
    # A load balancer asks for the health by whatever address it has.
    if path != "/health" and not _is_our_host(host, web):
        return _problem(request, 400, "the site does not go by that name: set web.base_url to it")
    own = (None, web.base_url, f"{request.scope['scheme']}://{host}")
    foreign = headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
    if request.method in _READING:
        # A link in an alert may open a page, but another site may not embed anything.
        if foreign and headers.get("sec-fetch-dest") != "document":
            return _problem(request, 403, "the request came from another site")
    elif foreign or headers.get("origin") not in own:
        return _problem(request, 403, "the request came from another site")
    if "transfer-encoding" in headers:
        return _problem(request, 411, "a request must give its Content-Length")
    most = web.max_upload_mb * 10**6 if path in _UPLOAD_PATHS else _FORM_BYTES
    if int(headers.get("content-length", 0)) > most:  # the server holds a body to this length
        return _problem(request, 413, f"the request is larger than {most:,} bytes")
    return None


def _is_our_host(host: str, web: WebSettings) -> bool:
    """Says whether the site goes by this name, which stops DNS rebinding."""
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    names = ("localhost", "127.0.0.1", "::1", web.host, urlsplit(web.public_url(0)).hostname)
    return name.strip("[]") in names


async def _authenticate(request: Request, site: Site) -> Response | None:
    """Notes who is asking, or refuses a request with no session, token or CSRF token."""
    if request.scope["path"] in OPEN_PATHS:
        return None
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        secret, kind = token.strip(), PassKind.TOKEN
    else:
        secret, kind = request.cookies.get(site.cookie, ""), PassKind.SESSION
    active = "x-background" not in request.headers
    visitor: Visitor | None = None
    if secret:
        asking = (secret, kind, address_of(request), active)
        visitor = await run_in_threadpool(site.authenticator.recognise, *asking)
    if visitor is None:
        if request.method == "GET" and active and not _wants_json(request):
            return with_security_headers(_to_login(request))
        return _problem(request, 401, "you are not signed in", {"WWW-Authenticate": "Bearer"})
    request.state.visitor = visitor
    request.state.csrf = hmac.new(secret.encode(), b"csrf", hashlib.sha256).hexdigest()
    if kind is PassKind.SESSION and request.method not in _READING:
        sent = await _csrf_token(request)
        if not hmac.compare_digest(sent.encode(), request.state.csrf.encode()):
            return _problem(request, 403, "the page was out of date: load it again")
    return None


def _to_login(request: Request) -> Response:
    query = request.scope["query_string"].decode("latin-1")
    asked = quote(request.scope["path"]) + (query and f"?{query}")
    return RedirectResponse(
        "/login" if asked == "/" else f"/login?{urlencode({'next': asked})}", 303
    )


async def _csrf_token(request: Request) -> str:
    if "x-csrf-token" in request.headers or request.scope["path"] in _UPLOAD_PATHS:
        return request.headers.get("x-csrf-token", "")
    return parse_qs((await request.body()).decode("latin-1")).get("csrf", [""])[0]


def explain_errors(app: FastAPI) -> None:
    for kind, status in _STATUSES.items():
        app.add_exception_handler(kind, partial(_our_error, status))
    app.exception_handler(StoreError)(_database_problem)

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        return _problem(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        # Without the value, which FastAPI's own answer repeats: it may be a password.
        causes = (f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        return _problem(request, 400, f"the request is not understood ({'; '.join(causes)})")

    @app.exception_handler(Exception)
    def unexpected(request: Request, _: Exception) -> Response:
        return _problem(request, 500, "something went wrong: the service's log says where")


def _wants_json(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/metrics", "/health")))


def _problem(
    request: Request, status: int, cause: str, headers: Mapping[str, str] | None = None
) -> Response:
    response: Response = JSONResponse({"error": cause}, status)
    if not _wants_json(request):
        response = page(request, "problem", status, code=status, cause=cause)
    response.headers.update(headers or {})
    return with_security_headers(response)


def _database_problem(request: Request, error: StoreError) -> Response:
    _log.warning("the site could not answer: %s", error)  # it names a path, so it stays here
    return _problem(request, 503, "the database is busy or cannot be used: try again")


def _our_error(status: int, request: Request, error: Exception) -> Response:
    return _problem(request, status, str(error))
