"""Passwords, sessions and tokens, in the forms in which they may be stored."""

import hashlib
import secrets
import threading
import unicodedata
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from sidemark.errors import SettingError

SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 256
_HASHER = PasswordHasher()
_ONE_AT_A_TIME = threading.Lock()  # each hash takes 64 MB


def hash_password(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise SettingError(f"a password has {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters")
    if len(set(password)) < 5:
        raise SettingError("a password needs at least 5 different characters")
    with _ONE_AT_A_TIME:
        return _HASHER.hash(_as_bytes(password))


def is_password(password: str, hashed: str | None) -> bool:
    """Takes as long where there is no hash, so that the time does not give away who exists."""
    against = hashed or _decoy()
    try:
        with _ONE_AT_A_TIME:
            return _HASHER.verify(against, _as_bytes(password))
    except VerifyMismatchError:
        return False


def new_secret() -> str:
    return f"sidemark_{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    """A fast hash is enough for 256 random bits."""
    return hashlib.sha256(secret.encode()).hexdigest()


@cache
def _decoy() -> str:
    return hash_password(new_secret())


def _as_bytes(password: str) -> bytes:
    # A terminal and a browser may spell the same accent differently.
    return unicodedata.normalize("NFKC", password).encode(errors="backslashreplace")
