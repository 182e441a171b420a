"""Serves the pages for signing in and out, by password or provider, and for changing a password."""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from sidemark.errors import SettingError
from sidemark.web.accounts import SHORTEST_PASSWORD, new_secret
from sidemark.web.authentication import NoRoleError, ThrottledError, WrongPasswordError
from sidemark.web.context import Anyone, Site, TheSite
from sidemark.web.guard import address_of
from sidemark.web.openid import Provider, ProviderDownError, SignOnError
from sidemark.web.rendering import page

router = APIRouter()
Field = Annotated[str, Form()]
Next = Annotated[str, Query(alias="next")]
_OWN_PAGE = re.compile(r"/(?!/|login|logout|session)[!-\[\]-~]{0,1500}")
"""A browser takes a second slash or a backslash for the start of another site's address."""
_SIGN_ON_SECONDS = 600
_STATUSES: dict[type[Exception], int] = {NoRoleError: 403, ProviderDownError: 503}


@router.get("/login")
def login_form(request: Request, site: TheSite, then: Next = "") -> Response:
    return page(request, "login", cause=None, **_login_page(site, then))


@router.post("/login")
def login(
    request: Request, site: TheSite, name: Field = "", password: Field = "", then: Next = ""
) -> Response:
    try:
        secret = site.authenticator.sign_in(name, password, address_of(request))
    except (WrongPasswordError, ThrottledError) as error:
        return _refused(request, "login", error, **_login_page(site, then, name))
    return _signed_in(site, secret, then)


@router.get("/login/sso")
def sign_on(request: Request, site: TheSite, then: Next = "") -> Response:
    """Sends the browser to the provider, with a cookie that ties the answer to this browser."""
    secret = new_secret()
    try:
        url = _provider(site).sign_in_url(secret, _callback(request, site))
    except SignOnError as error:
        return _refused(request, "login", error, **_login_page(site, then))
    response = RedirectResponse(url, 303)
    kept = f"{secret}.{urlsafe_b64encode(_own_page(then).encode()).decode()}"
    _set_cookie(response, site, f"{site.cookie}-sso", kept, _SIGN_ON_SECONDS)
    return response


@router.get("/login/sso/callback")
def signed_on(request: Request, site: TheSite) -> Response:
    secret, _, kept = request.cookies.get(f"{site.cookie}-sso", "").partition(".")
    then = ""
    with suppress(ValueError):
        then = urlsafe_b64decode(kept).decode()
    try:
        identity = _provider(site).identify(secret, _callback(request, site), request.query_params)
        response = _signed_in(site, site.authenticator.sign_on(identity, address_of(request)), then)
    except SignOnError as error:
        response = _refused(request, "login", error, **_login_page(site, then))
    _set_cookie(response, site, f"{site.cookie}-sso", "", 0)
    return response


@router.post("/logout")
def logout(site: TheSite, visitor: Anyone) -> Response:
    site.authenticator.sign_out(visitor)
    return _signed_out(site, "/login")


@router.get("/session")
async def session() -> Response:
    """Tells an open page that it may stay open. The guard gives the other answer."""
    return Response(status_code=204)


@router.get("/account")
def account(request: Request) -> Response:
    return page(request, "account", cause=None, shortest=SHORTEST_PASSWORD)


@router.post("/account")
def change_password(
    request: Request,
    site: TheSite,
    visitor: Anyone,
    old: Field = "",
    new: Field = "",
    again: Field = "",
) -> Response:
    try:
        if new != again:
            raise SettingError("the two new passwords differ")
        site.authenticator.change_password(visitor, old, new)
    except (SettingError, WrongPasswordError, ThrottledError) as error:
        return _refused(request, "account", error, shortest=SHORTEST_PASSWORD)
    return _signed_out(site, "/login?changed=1")


def _login_page(site: Site, then: str, name: str = "") -> dict[str, object]:
    query = "" if _own_page(then) == "/" else f"?{urlencode({'next': then})}"
    sso = site.authenticator.provider is not None
    first = not (sso or site.authenticator.has_accounts())
    return {"query": query, "sso": sso, "first": first, "name": name}


def _own_page(asked: str) -> str:
    return asked if _OWN_PAGE.fullmatch(asked) else "/"


def _provider(site: Site) -> Provider:
    if not site.authenticator.provider:
        raise HTTPException(404, "single sign-on is not set up")
    return site.authenticator.provider


def _callback(request: Request, site: Site) -> str:
    """Gives where the provider sends people back. The guard has checked the request's host."""
    return f"{site.settings.base_url or str(request.base_url).rstrip('/')}/login/sso/callback"


def _signed_in(site: Site, secret: str, then: str) -> Response:
    response = RedirectResponse(_own_page(then), 303)
    _set_cookie(response, site, site.cookie, secret, None)
    return response


def _set_cookie(response: Response, site: Site, name: str, value: str, age: int | None) -> None:
    # Lax, so that it comes with a link in an alert, and with the provider's redirect.
    response.set_cookie(name, value, age, secure=site.https, httponly=True, samesite="lax")


def _refused(request: Request, template: str, error: Exception, /, **values: object) -> Response:
    response = page(request, template, _STATUSES.get(type(error), 400), cause=str(error), **values)
    if isinstance(error, ThrottledError):
        response.status_code, response.headers["Retry-After"] = 429, str(error.seconds)
    return response


def _signed_out(site: Site, to: str) -> Response:
    response = RedirectResponse(to, 303)
    response.delete_cookie(site.cookie, secure=site.https, httponly=True)
    return response
