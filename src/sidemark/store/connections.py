"""Shares a database between the processes that write it, on SQLite and on PostgreSQL.

There is one write lock. Everybody holds it briefly and takes it in turn, and nobody asks for it
while holding a snapshot.
"""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, cast

from sqlalchemy import Connection, Engine, event
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.exc import DBAPIError

from sidemark.errors import StoreError

_MANY_ROWS = 1000


class Backend(Protocol):
    name: str  # For messages. It holds no password.

    def engine(self, seconds: float, *, pooled: bool) -> Engine:
        """Gives an engine that begins no transaction unasked, and waits so long for a lock."""

    def find(self, *, create: bool) -> None:
        """Checks that the database is there, or makes it, before connecting."""

    def adopt(self, db: Connection, *, write: bool) -> None:
        """Prepares the database for use, once it is known to be ours, or empty."""

    def only_one(self, db: Connection, role: str) -> AbstractContextManager[object]:
        """Raises `in_use` if another process is the database's "job", "audit" or "service"."""

    def changing_schema(self, db: Connection) -> AbstractContextManager[object]: ...

    def take_write_lock(self, db: Connection) -> None: ...

    def take_snapshot(self, db: Connection) -> None: ...

    def commit_without_syncing(self, db: Connection) -> None: ...

    def refresh_statistics(self, db: Connection) -> None: ...

    def scrub(self, db: Connection, seconds: int) -> bool: ...

    def side_path(self, db: Connection, name: str, *, claim: bool) -> Path: ...

    def cause(self, error: DBAPIError) -> str:
        """Says what went wrong, with no row's values."""


class InUseError(StoreError):
    """Says that another command, or the service, has the role that was asked for."""


def in_use(backend: Backend) -> InUseError:
    return InUseError(f"{backend.name} is in use by another Sidemark: wait for it to end")


def engine_for(backend: Backend, seconds: float, *, pooled: bool = False) -> Engine:
    """Gives an engine whose connections read what is committed, and lock at their first write.

    `seconds` is how long they wait for the write lock.
    """
    engine = backend.engine(seconds, pooled=pooled)
    engine.update_execution_options(backend=backend, lock_seconds=seconds)

    @event.listens_for(engine, "before_cursor_execute", named=True)
    def lock_first(conn: Connection, context: DefaultExecutionContext, **_: object) -> None:
        if context.is_crud:
            take_write_lock(conn)

    return engine


def backend_of(db: Connection) -> Backend:
    return cast(Backend, db.get_execution_options()["backend"])


def on_a_server(db: Connection) -> bool:
    return db.dialect.name == "postgresql"


def take_write_lock(db: Connection) -> None:
    """Holds the write lock until the next commit. Call it before reading what a write rests on."""
    backend_of(db).take_write_lock(db)


def take_snapshot(db: Connection) -> None:
    """Makes every read until the next commit see the database as it is at the first."""
    backend_of(db).take_snapshot(db)


def commit_without_syncing(db: Connection) -> None:
    """Speeds up work that can be done again. A power cut loses the last commits, and no more."""
    backend_of(db).commit_without_syncing(db)


def after_changing(db: Connection, rows: int) -> None:
    """Refreshes the statistics if many rows changed, so that queries are planned for them."""
    if rows >= _MANY_ROWS:
        backend_of(db).refresh_statistics(db)


def side_path(db: Connection, name: str, *, claim: bool = False) -> Path:
    """Says where a file or folder of the database's is. `claim` it to write, which may commit."""
    return backend_of(db).side_path(db, name, claim=claim)


def originals_folder(db: Connection, *, claim: bool = False) -> Path:
    """Says where the objects that were replaced in an archive are kept."""
    return side_path(db, "originals", claim=claim)
