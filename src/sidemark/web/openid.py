"""Asks an OpenID provider who a person is, by the authorization code flow with PKCE.

One random secret, which only the person's browser holds, gives the state, the nonce and the code
verifier. So nothing is kept for a sign-in that is never finished.
"""

import hashlib
import hmac
import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import (
    BaseApp,
    FrameworkIntegration,
    OAuth2Mixin,
    OpenIDMixin,
)
from authlib.integrations.requests_client import OAuth2Session

from sidemark.errors import SidemarkError
from sidemark.service.setting_values import is_private_url
from sidemark.service.settings import SsoSettings
from sidemark.store.accounts import Role

_log = logging.getLogger("sidemark")
_SECONDS = 10
_CLOCK_SKEW_SECONDS = 60
_AT_ONCE = 16  # so that a provider which hangs leaves threads for everyone else
_NAME_CLAIMS = ("preferred_username", "email", "sub")


class SignOnError(SidemarkError):
    """The provider's answer does not sign anyone in."""


class ProviderDownError(SignOnError):
    def __init__(self) -> None:
        super().__init__("single sign-on is not available: try again, or use a local account")


@dataclass(frozen=True)
class Identity:
    subject: str  # the issuer and its own identifier for the person, which never changes
    name: str
    role: Role | None


class _Session(OAuth2Session):
    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        if not is_private_url(request.url or ""):
            raise SidemarkError("it names an address that is not https://")
        # Or a bundle that the environment names would win over ca_file.
        own = {"verify": self.verify} if isinstance(self.verify, str) else {}
        return super().send(request, **options | own)


class _Client(OAuth2Mixin[requests.Response], OpenIDMixin, BaseApp[requests.Response]):
    client_cls = _Session


class Provider:
    def __init__(self, settings: SsoSettings) -> None:
        self._settings = settings
        self._places = threading.BoundedSemaphore(_AT_ONCE)

    def sign_in_url(self, secret: str, callback: str) -> str:
        derived = {name: _derived(secret, name) for name in ("state", "nonce", "code_verifier")}
        with self._asking() as client:
            url: str = client.create_authorization_url(callback, **derived)["url"]
            if not is_private_url(url):
                raise SidemarkError("its sign-in page is not at an https:// address")
            return url

    def identify(self, secret: str, callback: str, answer: Mapping[str, str]) -> Identity:
        """Checks the `answer` that the browser has brought back, and says whom it is about."""
        state = answer.get("state", "").encode(errors="replace")
        if not (secret and hmac.compare_digest(state, _derived(secret, "state").encode())):
            raise SignOnError("that sign-in took too long or began elsewhere: start again")
        if not answer.get("code"):
            _log.info("the sign-on provider answered %s", _error_code(answer.get("error")))
            raise SignOnError("the provider did not sign you in")
        with self._asking() as client:
            verifier = _derived(secret, "code_verifier")
            token = client.fetch_access_token(callback, code=answer["code"], code_verifier=verifier)
            nonce = _derived(secret, "nonce")
            claims = client.parse_id_token(token, nonce, leeway=_CLOCK_SKEW_SECONDS)
            if not (claims and claims.get("sub")):
                raise SidemarkError("it gave no ID token")
            groups = self._groups(claims)
            if groups is None and "userinfo_endpoint" in client.server_metadata:
                more = client.userinfo(token={**token, "userinfo": claims})
                groups, claims = self._groups(more), type(claims)({**more, **claims})
        if groups is None:
            _log.warning("the sign-on provider gave no claim of the name in sso.groups_claim")
        name = next(claims[each] for each in _NAME_CLAIMS if claims.get(each))
        return Identity(f"{claims['iss']} {claims['sub']}", str(name), self._role(groups or []))

    def _groups(self, claims: Mapping[str, Any]) -> list[object] | None:
        name = self._settings.groups_claim
        found: Any = claims
        for step in [name] if name in claims else name.split("."):
            found = found.get(step) if isinstance(found, Mapping) else None
        return found if found is None or isinstance(found, list) else [found]

    def _role(self, groups: list[object]) -> Role | None:
        roles = {Role.APPROVER: self._settings.approvers, Role.VIEWER: self._settings.viewers}
        return next((role for role in roles if any(each in groups for each in roles[role])), None)

    @contextmanager
    def _asking(self) -> Iterator[_Client]:
        """Logs why the block failed, without the provider's own words, which may hold a token."""
        if not self._places.acquire(blocking=False):
            raise ProviderDownError
        try:
            yield self._discovered()
        except AuthlibBaseError as error:
            _log.warning("a single sign-on was refused: %s", _error_code(error.error))
            raise SignOnError("the provider's answer is not valid: start again") from None
        except (SidemarkError, OSError, ValueError, TypeError, AttributeError) as error:
            _log.warning("the sign-on provider cannot be used: %s", _cause(error))
            raise ProviderDownError from None
        finally:
            self._places.release()

    def _discovered(self) -> _Client:
        """Asks afresh each time, so that new keys and addresses need no restart."""
        settings, secret = self._settings, self._settings.client_secret
        options = {
            "scope": " ".join(dict.fromkeys(("openid", *settings.scopes))),
            "code_challenge_method": "S256",
            "default_timeout": _SECONDS,
            "verify": str(settings.ca_file) if settings.ca_file else True,
        }
        client = _Client(
            FrameworkIntegration("sidemark"),
            client_id=settings.client_id,
            client_secret=secret and secret.get_secret_value(),
            client_kwargs=options,
            server_metadata_url=f"{str(settings.issuer).rstrip('/')}/.well-known/openid-configuration",
        )
        metadata = client.load_server_metadata()
        if "authorization_endpoint" not in metadata or "jwks_uri" not in metadata:
            raise SidemarkError("its configuration lacks authorization_endpoint or jwks_uri")
        methods = metadata.get("token_endpoint_auth_methods_supported", ["client_secret_basic"])
        if secret and "client_secret_basic" not in methods:
            client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
        return client


def _cause(error: Exception) -> str:
    if isinstance(error, SidemarkError):
        return str(error)
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"it answered HTTP {error.response.status_code}; check sso.issuer"
    if isinstance(error, requests.exceptions.SSLError):
        return "TLS failed; sso.ca_file names the authority that signed its certificate"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "it cannot be reached"
    if type(error) is OSError:
        return "sso.ca_file cannot be read"
    return f"its answer is not understood ({type(error).__name__})"


def _derived(secret: str, purpose: str) -> str:
    return hmac.new(secret.encode(errors="replace"), purpose.encode(), hashlib.sha256).hexdigest()


def _error_code(code: str | None) -> str:
    return code if code and code.isidentifier() and len(code) < 50 else "an unknown error"
