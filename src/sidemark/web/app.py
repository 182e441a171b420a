"""Assembles the routes, and serves them on a thread of their own."""

import logging
import socket
import ssl
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING

import uvicorn
from fastapi import FastAPI
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from sidemark.dataset.labelling.session import LabellingSession
from sidemark.errors import SidemarkError
from sidemark.findings.statuses import backfill_statuses
from sidemark.review.previews import CasePreviews
from sidemark.service.settings import Settings, WebSettings
from sidemark.service.status import ServiceStatus
from sidemark.store.database import Database
from sidemark.web import api, cases, dashboard, labelling, lists, samples, sign_in, uploads
from sidemark.web.authentication import Authenticator
from sidemark.web.context import Site
from sidemark.web.guard import explain_errors, guard, only_from_proxies

if TYPE_CHECKING:  # it needs the extra `deid`
    from sidemark.deid.review import ReleaseReview

_GRACE_SECONDS = 3


def create_app(site: Site) -> FastAPI:
    app = FastAPI(
        title="Sidemark",
        version=version("sidemark"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # both load their scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        # OpenTelemetry would record addresses and exception messages.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.site = site
    reviewing = (lists, cases, dashboard, samples, uploads)
    own = [labelling] if site.labelling_session else reviewing
    for pages in (sign_in, *([import_module("sidemark.web.release")] if site.release else own)):
        app.include_router(pages.router, include_in_schema=False)
    if site.labelling_session or site.release:
        app.get("/health")(api.health)
    else:
        app.include_router(api.router)
        app.include_router(api.monitoring)
    explain_errors(app)
    # The last to be added is the first to see a request.
    app.middleware("http")(guard)
    if proxies := [str(network) for network in site.settings.trusted_proxies]:
        app.add_middleware(ProxyHeadersMiddleware, trusted_hosts=proxies)
        app.middleware("http")(only_from_proxies)
    return app


@contextmanager
def serve_site(
    settings: Settings,
    database: Database,
    status: Callable[[], ServiceStatus],
    labelling_session: LabellingSession | None = None,
    release: "ReleaseReview | None" = None,
) -> Iterator[int]:
    """Serves the site for the length of a block, and gives its port, which answers at once.

    It raises `SidemarkError` if the port or the certificate cannot be used.
    """
    web = settings.web
    logging.getLogger("uvicorn.error").addFilter(_without_messages)
    with database.connected() as db:
        backfill_statuses(db)
    with closing(CasePreviews(database, settings)) as previews, _listen(web) as listener:
        app = create_app(
            Site(
                web,
                database,
                status,
                Authenticator(database, web, settings.sso),
                previews,
                labelling_session,
                release,
            )
        )
        config = uvicorn.Config(
            app,
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,  # a search's address holds an accession number
            server_header=False,
            proxy_headers=False,  # the app does this, once it has seen who the peer is
            timeout_graceful_shutdown=_GRACE_SECONDS,
            ssl_certfile=web.certificate,
            ssl_keyfile=web.key,
        )
        try:
            config.load()
        except OSError as error:
            cause = "it is not PEM, or the key does not fit it"
            cause = cause if isinstance(error, ssl.SSLError) else str(error.strerror)
            raise SidemarkError(f"cannot use the certificate {web.certificate}: {cause}") from None
        server, port = uvicorn.Server(config), listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],), name="site", daemon=True)
        thread.start()
        try:
            yield port
        finally:
            server.should_exit = True
            thread.join()


def _listen(web: WebSettings) -> socket.socket:
    family = socket.AF_INET6 if ":" in web.host else socket.AF_INET
    try:
        listener = socket.create_server(
            (web.host, web.port), family=family, dualstack_ipv6=web.host == "::"
        )
    except OSError as error:
        raise SidemarkError(
            f"the site cannot listen on port {web.port}: {error.strerror}"
        ) from None
    # Connections inherit it. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _without_messages(record: logging.LogRecord) -> bool:
    """Keeps where an exception arose, and drops its message, which may quote a header."""
    if record.exc_info and (error := record.exc_info[1]):
        frames = "".join(traceback.format_tb(error.__traceback__)[-6:])
        record.msg, record.args = "a request failed with %s\n%s", (type(error).__name__, frames)
        record.exc_info = None
    return True
