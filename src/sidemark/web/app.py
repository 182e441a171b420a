"""The routes, behind the guard."""

from importlib.metadata import version

from fastapi import FastAPI
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from sidemark.web import api, cases, labelling, lists, operations, reading, sign_in
from sidemark.web.context import Site
from sidemark.web.guard import guard, only_from_proxies
from sidemark.web.problems import explain_errors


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
    for pages in (sign_in, labelling) if site.desk else (sign_in, lists, cases, reading):
        app.include_router(pages.router, include_in_schema=False)
    if site.desk:
        app.get("/health")(operations.health)
    else:
        app.include_router(api.router)
        app.include_router(operations.router)
    explain_errors(app)
    # The last to be added is the first to see a request.
    app.middleware("http")(guard)
    if proxies := [str(network) for network in site.settings.trusted_proxies]:
        app.add_middleware(ProxyHeadersMiddleware, trusted_hosts=proxies)
        app.middleware("http")(only_from_proxies)
    return app
