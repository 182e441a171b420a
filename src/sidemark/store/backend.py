"""All that differs between SQLite and PostgreSQL, apart from the spelling of some SQL."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from sidemark.errors import StoreError


class Backend(Protocol):
    name: str
    """For messages. It holds no password."""

    def engine(self, seconds: float, *, pooled: bool) -> Engine:
        """Its connections begin no transaction unasked, and wait so long for a lock."""

    def find(self, *, create: bool) -> None:
        """Before connecting."""

    def adopt(self, db: Connection, *, write: bool) -> None:
        """Once it is known to be ours, or empty."""

    def only_one(self, db: Connection, role: str) -> AbstractContextManager[object]:
        """Raises `in_use` if another process is the database's "job", or its "service"."""

    def changing_schema(self, db: Connection) -> AbstractContextManager[object]: ...

    def take_write_lock(self, db: Connection) -> None: ...

    def take_snapshot(self, db: Connection) -> None: ...

    def commit_without_syncing(self, db: Connection) -> None: ...

    def refresh_statistics(self, db: Connection) -> None: ...

    def scrub(self, db: Connection, seconds: int) -> bool: ...

    def side_path(self, db: Connection, name: str, *, claim: bool) -> Path: ...

    def cause(self, error: DBAPIError) -> str:
        """With no row's values."""


def in_use(backend: Backend) -> StoreError:
    return StoreError(f"{backend.name} is in use by another Sidemark: wait for it to end")
