"""Errors, as a page for a person and as JSON for a program."""

import logging
from collections.abc import Mapping
from functools import partial

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from sidemark.dataset.review.desk import NoSuchImageError
from sidemark.errors import SettingError, SidemarkError, StoreError, UnreadableError
from sidemark.live.review.desk import NoSuchAlertError
from sidemark.live.review.study import NoSuchCaseError, NotDecidedError
from sidemark.web.rendering import page, protected

_log = logging.getLogger("sidemark")
_STATUSES = {
    SettingError: 400,
    NoSuchAlertError: 404,
    NoSuchCaseError: 404,
    NoSuchImageError: 404,
    NotDecidedError: 409,
    UnreadableError: 422,
    SidemarkError: 503,
}


def wants_json(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/metrics", "/health")))


def problem(
    request: Request, status: int, cause: str, headers: Mapping[str, str] | None = None
) -> Response:
    response: Response = JSONResponse({"error": cause}, status)
    if not wants_json(request):
        response = page(request, "problem", status, code=status, cause=cause)
    response.headers.update(headers or {})
    return protected(response)


def database_problem(request: Request, error: StoreError) -> Response:
    _log.warning("the site could not answer: %s", error)  # it names a path, so it stays here
    return problem(request, 503, "the database is busy or cannot be used: try again")


def explain_errors(app: FastAPI) -> None:
    for kind, status in _STATUSES.items():
        app.add_exception_handler(kind, partial(_ours, status))
    app.exception_handler(StoreError)(database_problem)

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        return problem(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        # Without the value, which FastAPI's own answer repeats: it may be a password.
        causes = (f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        return problem(request, 400, f"the request is not understood ({'; '.join(causes)})")

    @app.exception_handler(Exception)
    def unexpected(request: Request, _: Exception) -> Response:
        return problem(request, 500, "something went wrong: the service's log says where")


def _ours(status: int, request: Request, error: Exception) -> Response:
    return problem(request, status, str(error))
