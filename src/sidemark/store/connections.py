"""Connections to a database that several processes write.

SQLite has one write lock. Everybody holds it briefly and takes it in turn, and nobody asks for it
while holding a snapshot, which SQLite refuses as soon as another has written.
"""

import sqlite3
from pathlib import Path
from typing import cast

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event
from sqlalchemy.engine.default import DefaultExecutionContext

from sidemark.errors import StoreError

TURN_SUFFIX = "-turn"


def engine_for(real_path: Path, seconds: float, *, pooled: bool = False) -> Engine:
    """`seconds` is how long to wait for the write lock.

    A connection reads what is committed, and takes the lock at its first write.
    """
    engine = create_engine(
        URL.create("sqlite", database=str(real_path)),
        hide_parameters=True,
        connect_args={"timeout": seconds},
        execution_options={"lock_seconds": seconds},
        **({"max_overflow": -1} if pooled else {"poolclass": NullPool}),
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # transactions begin here, and not in the driver
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")

    @event.listens_for(engine, "before_cursor_execute", named=True)
    def lock_first(conn: Connection, context: DefaultExecutionContext, **_: object) -> None:
        if context.is_crud:
            take_write_lock(conn)

    return engine


def take_write_lock(db: Connection) -> None:
    """Until the next commit. Call it before reading what a write will rest on."""
    if _driver(db).in_transaction:
        return
    # SQLite only polls for its lock, so one who commits and begins again would keep it for ever.
    seconds = db.get_execution_options()["lock_seconds"]
    turn = FileLock(f"{db.engine.url.database}{TURN_SUFFIX}", mode=0o600)
    try:
        with turn.acquire(seconds, poll_interval=0.005):
            db.exec_driver_sql("BEGIN IMMEDIATE")
    except Timeout:
        raise StoreError(f"{db.engine.url.database} is busy: try again") from None


def take_snapshot(db: Connection) -> None:
    """Until the next commit, every read sees the database as it is at the first."""
    db.exec_driver_sql("BEGIN")


def commit_without_syncing(db: Connection) -> None:
    """For work that can be done again. A power cut loses the last commits, and nothing else."""
    set_pragma(db, "synchronous = NORMAL")


def set_pragma(db: Connection, setting: str) -> None:
    """Outside a transaction, since many have no effect inside one."""
    _driver(db).execute(f"PRAGMA {setting}").close()


def _driver(db: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, db.connection.driver_connection)
