"""Manages the site's accounts and tokens, and hashes their secrets.

It works while the service runs, and takes effect at the next request.
"""

import hashlib
import re
import secrets
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from functools import cache
from pathlib import Path

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from sqlalchemy import Connection

from sidemark.common.text import period
from sidemark.errors import SettingError, StoreError
from sidemark.store import DEFAULT_DATABASE, accounts
from sidemark.store.accounts import Access, Account, PassKind, Role, stream_accesses
from sidemark.store.database import open_database, share_database
from sidemark.store.sql import now

SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 256
SIGNED_ON = "sso:"
"""It starts the name of an account from single sign-on. No local name holds a colon."""
_HASHER = PasswordHasher()
_ONE_AT_A_TIME = threading.Lock()  # each hash takes 64 MB
_NAME = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")
_MOST_DAYS = 3650


def add_account(
    name: str,
    *,
    role: Role | str = Role.VIEWER,
    password: str | None,
    db: str | Path = DEFAULT_DATABASE,
) -> None:
    """Add an account to the review site, and make the database if there is none.

    `role` is `viewer` or `approver`. An account with the password `None` can use only tokens.
    """
    if not (name := account_name(name)):
        raise SettingError("a name has up to 64 letters from a to z, digits, and . _ @ -")
    chosen, hashed = _role(role), None if password is None else hash_password(password)
    with share_database(db) as database, database.writing() as connection:
        if accounts.has_account(connection, name):
            raise StoreError(f"there is already an account called {name}")
        accounts.insert_account(connection, name, chosen, hashed)


def list_accounts(db: str | Path = DEFAULT_DATABASE) -> list[Account]:
    """List the accounts, each with `name`, `role` and its numbers of `sessions` and `tokens`."""
    with open_database(db) as connection:
        return accounts.load_accounts(connection)


def change_account(
    name: str,
    *,
    role: Role | str | None = None,
    password: str | None = None,
    db: str | Path = DEFAULT_DATABASE,
) -> None:
    """Change an account's role or password. A new password ends its sessions."""
    hashed = None if password is None else hash_password(password)
    with _changing(db, _local(name)) as (connection, name):
        if role is not None:
            accounts.update_account(connection, name, role=_role(role))
        if hashed:
            accounts.replace_password(connection, name, hashed)


def remove_account(name: str, *, db: str | Path = DEFAULT_DATABASE) -> None:
    """Remove an account, with its sessions and tokens.

    Its decisions and its lines in the access log stay.
    """
    with _changing(db, name) as (connection, name):
        accounts.delete_account(connection, name)


def issue_token(name: str, *, days: int = 365, db: str | Path = DEFAULT_DATABASE) -> str:
    """Make an API token with the account's role, and return it.

    Only its digest is kept, so it cannot be shown again.
    """
    if not 1 <= days <= _MOST_DAYS:
        raise SettingError(f"days must be from 1 to {_MOST_DAYS}")
    token, until = new_secret(), now() + timedelta(days)
    with _changing(db, _local(name)) as (connection, name):
        accounts.insert_pass(connection, digest_of(token), name, PassKind.TOKEN, until)
    return token


def revoke_access(name: str, *, db: str | Path = DEFAULT_DATABASE) -> int:
    """End all of an account's sessions and tokens, and return their number."""
    with _changing(db, name) as (connection, name):
        return accounts.delete_passes(connection, name, *PassKind)


def list_accesses(
    db: str | Path = DEFAULT_DATABASE,
    *,
    account: str | None = None,
    study: str | None = None,
    since: date | str | None = None,
) -> Iterator[Access]:
    """Stream the access log of sign-ins, views and exports, oldest first.

    `study` is a Study Instance UID.
    """
    first, _ = period(since, None)
    with open_database(db) as connection:
        yield from stream_accesses(connection, account and account.lower(), study, first)


def account_name(given: str) -> str:
    """Gives the name in lower case, or nothing if no account could be called that."""
    name = given.strip().lower()
    return name if _NAME.fullmatch(name) else ""


def hash_password(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise SettingError(f"a password has {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters")
    if len(set(password)) < 5:
        raise SettingError("a password needs at least 5 different characters")
    with _ONE_AT_A_TIME:
        return _HASHER.hash(_as_bytes(password))


def is_password(password: str, hashed: str | None) -> bool:
    """Says whether the password fits the hash.

    It takes as long where there is no hash, so that the time does not give away who exists.
    """
    against = hashed or _dummy_hash()
    try:
        with _ONE_AT_A_TIME:
            return _HASHER.verify(against, _as_bytes(password))
    except VerifyMismatchError:
        return False


def new_secret() -> str:
    return f"sidemark_{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    """Hashes a session's or token's secret, quickly, which is enough for 256 random bits."""
    return hashlib.sha256(secret.encode()).hexdigest()


@cache
def _dummy_hash() -> str:
    return hash_password(new_secret())


def _as_bytes(password: str) -> bytes:
    # A terminal and a browser may spell the same accent differently.
    return unicodedata.normalize("NFKC", password).encode(errors="backslashreplace")


@contextmanager
def _changing(db: str | Path, given: str) -> Iterator[tuple[Connection, str]]:
    with share_database(db, create=False) as database, database.writing() as connection:
        name = given.strip().lower()
        if not (name.isprintable() and accounts.has_account(connection, name)):
            raise StoreError(f"there is no account called {given}")
        yield connection, name


def _local(name: str) -> str:
    """Refuses what would outlast a person's place in the provider's groups."""
    if name.strip().lower().startswith(SIGNED_ON):
        raise SettingError(
            "an account from single sign-on has no password or token, and its groups give its role"
        )
    return name


def _role(role: Role | str) -> Role:
    if role not in tuple(Role):
        raise SettingError(f"role must be one of {', '.join(Role)}")
    return Role(role)
