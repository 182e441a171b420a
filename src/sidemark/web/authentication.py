"""Finds out who is asking, limits guesses at passwords, and logs what each person saw."""

import re
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain, count

from sqlalchemy import Connection

from sidemark.errors import SidemarkError
from sidemark.service.settings import SsoSettings, WebSettings
from sidemark.store import accounts
from sidemark.store.accounts import AccessEvent, PassKind, Role, record_access
from sidemark.store.cases import Case
from sidemark.store.database import Database
from sidemark.store.sql import now
from sidemark.web.accounts import (
    SIGNED_ON,
    account_name,
    digest_of,
    hash_password,
    is_password,
    new_secret,
)
from sidemark.web.openid import Identity, Provider, SignOnError

WINDOW_SECONDS = 15 * 60
# The tightest limit is on the pair, so that one machine cannot lock a person out of all others.
PER_NAME_AND_ADDRESS, PER_NAME, PER_ADDRESS = 5, 25, 50
_TOUCH_EVERY = timedelta(seconds=20)
_SAME_VIEW_SECONDS = 300


class WrongPasswordError(SidemarkError):
    def __init__(self) -> None:
        super().__init__("the name or the password is wrong")


class NoRoleError(SignOnError):
    def __init__(self) -> None:
        super().__init__("you are in no group that may use Sidemark: ask its administrator")


class ThrottledError(SidemarkError):
    def __init__(self, seconds: float) -> None:
        self.seconds = int(seconds) + 1
        super().__init__(f"there were too many attempts: try again in {self.seconds // 60 + 1} min")


@dataclass(frozen=True)
class Visitor:
    name: str
    role: Role
    address: str
    digest: str
    """It is the digest of their session or token."""

    @property
    def approves(self) -> bool:
        return self.role is Role.APPROVER

    @property
    def signed_on(self) -> bool:
        """Says whether they came by single sign-on, and so have no password here."""
        return self.name.startswith(SIGNED_ON)


class Authenticator:
    def __init__(
        self, database: Database, settings: WebSettings, sso: SsoSettings | None = None
    ) -> None:
        self._database, self._settings = database, settings
        self.provider = Provider(sso) if sso and sso.issuer else None
        self._lifetime = timedelta(hours=settings.session_hours)
        self._sso_lifetime = min(
            self._lifetime, timedelta(minutes=sso.session_minutes if sso else 0)
        )
        self._throttle = Throttle()
        self._lock = threading.Lock()
        self._period = 0
        self._logged: set[tuple[object, ...]] = set()

    def has_accounts(self) -> bool:
        with self._database.reading() as db:
            return accounts.has_account(db)

    def sign_in(self, given: str, password: str, address: str) -> str:
        """Starts a session and gives its secret, or raises why it does not."""
        name = account_name(given)
        hashed = self._check(name, password, address)
        with self._database.writing() as db:
            if accounts.password_hash_of(db, name) != hashed:  # changed while it was checked
                raise WrongPasswordError
            return _start_session(db, name, address, self._lifetime)

    def sign_on(self, identity: Identity, address: str) -> str:
        """Does the same for whom the provider vouches for, with the role that their groups give.

        Their account is found by the provider's identifier, and never by a name.
        """
        with self._database.writing() as db:
            known = accounts.account_of_subject(db, identity.subject)
            name = known or _free_name(db, identity.name)
            if identity.role is None:
                accounts.delete_passes(db, name, *PassKind)
                record_access(db, name, address, AccessEvent.SIGN_IN_FAILED)
            else:
                if not known:
                    accounts.insert_account(db, name, identity.role, None)
                accounts.update_account(db, name, role=identity.role, subject=identity.subject)
                return _start_session(db, name, address, self._sso_lifetime)
        raise NoRoleError

    def sign_out(self, visitor: Visitor) -> None:
        with self._database.writing() as db:
            accounts.delete_pass(db, visitor.digest)
            record_access(db, visitor.name, visitor.address, AccessEvent.SIGNED_OUT)

    def change_password(self, visitor: Visitor, old: str, new: str) -> None:
        """Changes the password, and ends every session of the account."""
        self._check(visitor.name, old, visitor.address)
        hashed = hash_password(new)
        with self._database.writing() as db:
            accounts.replace_password(db, visitor.name, hashed)
            record_access(db, visitor.name, visitor.address, AccessEvent.CHANGED_PASSWORD)

    def recognise(self, secret: str, kind: PassKind, address: str, active: bool) -> Visitor | None:
        """Finds whose session or token this is, unless it has ended.

        A page that refreshes itself is not `active`, and does not keep a session alive.
        """
        with self._database.reading() as db:
            found = accounts.find_pass(db, digest_of(secret), kind)
        if found is None:
            return None
        if kind is PassKind.SESSION:
            if (idle := now() - found.used_at) > timedelta(minutes=self._settings.idle_minutes):
                return None
            if active and idle > _TOUCH_EVERY:
                with self._database.writing() as db:
                    accounts.touch_pass(db, found.digest)
        return Visitor(found.account, found.role, address, found.digest)

    def log(
        self, visitor: Visitor, event: AccessEvent, image: int | None = None, study: str = ""
    ) -> None:
        """Writes to the access log. Call it first: what cannot be logged is not shown."""
        with self._database.writing() as db:
            record_access(db, visitor.name, visitor.address, event, image, study)

    def log_view(self, visitor: Visitor, event: AccessEvent, case: Case | None = None) -> None:
        about = (case.id, case.study_instance_uid) if case else (None, "")
        self.log_view_of(visitor, event, *about)

    def log_view_of(
        self, visitor: Visitor, event: AccessEvent, image: int | None, study: str
    ) -> None:
        """Logs a view, but the same view only once in five minutes."""
        view = (visitor, event, image)
        with self._lock:
            if (period := int(time.monotonic() // _SAME_VIEW_SECONDS)) != self._period:
                self._period, self._logged = period, set()
            logged = self._logged
        if view not in logged:
            self.log(visitor, event, image, study)
            logged.add(view)

    def _check(self, name: str, password: str, address: str) -> str | None:
        self._throttle.begin(name, address)
        with self._database.reading() as db:
            hashed, known = accounts.password_hash_of(db, name), accounts.has_account(db, name)
        if not is_password(password, hashed):
            with self._database.writing() as db:
                record_access(db, name if known else "", address, AccessEvent.SIGN_IN_FAILED)
            raise WrongPasswordError
        self._throttle.succeeded(name, address)
        return hashed


def _start_session(db: Connection, name: str, address: str, lifetime: timedelta) -> str:
    secret = new_secret()
    accounts.insert_pass(db, digest_of(secret), name, PassKind.SESSION, now() + lifetime)
    record_access(db, name, address, AccessEvent.SIGNED_IN)
    return secret


def _free_name(db: Connection, given: str) -> str:
    """Gives a name that no local account can have, and no other person has."""
    name = SIGNED_ON + re.sub(r"[^\w.@-]+", "-", given.lower())[:64]
    names = chain([name], (f"{name}-{number}" for number in count(2)))
    return next(each for each in names if not accounts.has_account(db, each))


class Throttle:
    """Limits the attempts to sign in, by name and by address.

    An attempt counts from its start, so that many at once get no further than one by one.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._attempts: deque[tuple[float, str, str]] = deque()

    def begin(self, name: str, address: str) -> None:
        """Counts an attempt, or raises `ThrottledError` if there have been too many."""
        limits = {
            (name, address): PER_NAME_AND_ADDRESS,
            (name, None): PER_NAME,
            (None, address): PER_ADDRESS,
        }
        with self._lock:
            now = self._clock()
            while self._attempts and self._attempts[0][0] <= now - WINDOW_SECONDS:
                self._attempts.popleft()
            counts: Counter[object] = Counter()
            for at, who, where in reversed(self._attempts):
                for key in limits.keys() & {(who, where), (who, None), (None, where)}:
                    counts[key] += 1
                    if counts[key] >= limits[key]:
                        raise ThrottledError(at + WINDOW_SECONDS - now)
            self._attempts.append((now, name, address))

    def succeeded(self, name: str, address: str) -> None:
        with self._lock:
            self._attempts = deque(each for each in self._attempts if each[1:] != (name, address))
