"""Keeps a database in a file that only its owner can read."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import cast

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event
from sqlalchemy.exc import DBAPIError

from sidemark.common.extras import require_sqlite
from sidemark.errors import StoreError
from sidemark.store.connections import in_use

_SECONDS_FOR_A_JOB = 2
_LOCKS = {"job": "-lock", "audit": "-audit"}


class Sqlite:
    def __init__(self, path: Path) -> None:
        self.name, self._path, self._real = str(path), path, os.path.realpath(path)
        self.files = [Path(self._real + e) for e in ("", "-wal", "-shm", "-turn", *_LOCKS.values())]

    def engine(self, seconds: float, *, pooled: bool) -> Engine:
        engine = create_engine(
            URL.create("sqlite", database=self._real),
            hide_parameters=True,
            connect_args={"timeout": seconds},
            **({"max_overflow": -1} if pooled else {"poolclass": NullPool}),
        )

        @event.listens_for(engine, "connect")
        def configure(connection: sqlite3.Connection, _: object) -> None:
            connection.isolation_level = None  # transactions begin here, and not in the driver
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA secure_delete = ON")

        return engine

    def find(self, *, create: bool) -> None:
        require_sqlite()
        if create and not self._path.exists():
            self._path.touch(mode=0o600)
        if not self._path.is_file():
            raise StoreError(f"{self.name} is no database: run `sidemark audit`, or give --db")

    def adopt(self, db: Connection, *, write: bool) -> None:
        for file in self.files:
            with suppress(FileNotFoundError):
                file.chmod(0o600)
        if write:  # Readers and writers then pass each other. A restored dump comes without it.
            db.exec_driver_sql("PRAGMA journal_mode = WAL").close()

    def only_one(self, db: Connection, role: str) -> AbstractContextManager[object]:
        if role == "service":  # on one machine, the lock on its storage does this
            return nullcontext()
        try:
            # The service's write-back is the job for a moment at a time, and so is waited for.
            lock = FileLock(self._real + _LOCKS[role], mode=0o600)
            return lock.acquire(_SECONDS_FOR_A_JOB if role == "job" else 0, poll_interval=0.005)
        except Timeout:
            raise in_use(self) from None

    @contextmanager
    def changing_schema(self, db: Connection) -> Iterator[None]:
        _set_pragma(db, "foreign_keys = OFF")  # or rebuilding a table would empty its children
        yield
        _set_pragma(db, "foreign_keys = ON")

    def take_write_lock(self, db: Connection) -> None:
        if _driver(db).in_transaction:
            return
        # SQLite only polls for its lock, so one who commits and begins again would keep it.
        turn = FileLock(f"{self._real}-turn", mode=0o600)
        try:
            with turn.acquire(db.get_execution_options()["lock_seconds"], poll_interval=0.005):
                db.exec_driver_sql("BEGIN IMMEDIATE")
        except Timeout:
            raise StoreError(f"{self.name} is busy: try again") from None

    def take_snapshot(self, db: Connection) -> None:
        db.exec_driver_sql("BEGIN")

    def commit_without_syncing(self, db: Connection) -> None:
        _set_pragma(db, "synchronous = NORMAL")

    def refresh_statistics(self, db: Connection) -> None:
        """Does nothing: the queries are written for SQLite to plan by the indexes alone."""

    def scrub(self, db: Connection, seconds: int) -> bool:
        """Rewrites the file, since deleting leaves copies in the log and from page splits."""
        db.exec_driver_sql("VACUUM")
        _set_pragma(db, f"busy_timeout = {1000 * seconds}")
        return not db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]

    def side_path(self, db: Connection, name: str, *, claim: bool) -> Path:
        return Path(f"{self._real}-{name}")

    def cause(self, error: DBAPIError) -> str:
        return str(error.orig)


def _set_pragma(db: Connection, setting: str) -> None:
    """Sets a pragma outside a transaction, since many have no effect inside one."""
    _driver(db).execute(f"PRAGMA {setting}").close()


def _driver(db: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, db.connection.driver_connection)
