"""Opening the SQLite database: private, ours, up to date, and with one writing job at a time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock, Timeout
from sqlalchemy import ColumnElement, Connection, Engine, false, inspect
from sqlalchemy.exc import DBAPIError

from sidemark.errors import StoreError
from sidemark.store.connections import (
    TURN_SUFFIX,
    engine_for,
    set_pragma,
    take_snapshot,
    take_write_lock,
)
from sidemark.store.private import refuse_inside

VERSION_TABLE = "sidemark_version"
_SQLITE_URL = "sqlite:///"
_COMPANIONS = ("-wal", "-shm", TURN_SUFFIX, "-lock")
_JOB_SECONDS, _SERVICE_SECONDS = 300, 10
"""How long each waits for the write lock."""


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def is_id(column: ColumnElement[int], given: int) -> ColumnElement[bool]:
    """For a number from a user, which may be more than SQLite's integers hold."""
    return column == given if 0 < given < 2**63 else false()


def database_path(db: str | Path) -> Path:
    """From a path or an SQLite URL. Another URL is not repeated: it may hold a password."""
    if "://" not in str(db):
        return Path(db)
    if str(db).startswith(_SQLITE_URL):
        return Path(str(db).removeprefix(_SQLITE_URL))
    raise StoreError("the database must be an SQLite file: give its path, and not a server's URL")


def database_files(path: Path) -> list[Path]:
    real = os.path.realpath(path)
    return [Path(real + suffix) for suffix in ("", *_COMPANIONS)]


def refuse_database_inside(db: str | Path, source: Path) -> None:
    refuse_inside(database_path(db), [source], "--db")


def originals_folder(db: str | Path) -> Path:
    """Where the objects that were replaced in an archive are kept."""
    return Path(f"{os.path.realpath(database_path(db))}-originals")


@contextmanager
def open_database(
    db: str | Path, *, write: bool = False, create: bool = False
) -> Iterator[Connection]:
    """For a job. A reader sees one snapshot. Nothing is kept until the caller commits.

    One job writes at a time, but the service writes beside it. So a job commits before it waits
    for anything, and never writes while it is streaming a query.
    """
    path = database_path(db)
    with ExitStack() as stack:
        try:
            if create and not path.exists():
                path.touch(mode=0o600)
            if not path.is_file():
                raise StoreError(f"{path} is no database: run `sidemark audit`, or give --db")
            real = database_files(path)[0]
            connection = stack.enter_context(engine_for(real, _JOB_SECONDS).connect())
            config = _migrations(connection)
            up_to_date = _check_version(path, connection, config, may_be_empty=create)
            for file in database_files(path):
                with suppress(FileNotFoundError):
                    file.chmod(0o600)
            if write or not up_to_date:
                stack.enter_context(FileLock(database_files(path)[-1], timeout=0, mode=0o600))
        except Timeout:
            raise StoreError(f"{path} is in use by another Sidemark: wait for it to end") from None
        except (OSError, DBAPIError) as error:
            raise _unusable(path, error) from None
        try:
            if write or create or not up_to_date:
                # Readers and writers then pass each other. A restored dump comes without it.
                set_pragma(connection, "journal_mode = WAL")
            if not up_to_date:
                _upgrade(connection, config)
            if not write:
                take_snapshot(connection)
            yield connection
        except DBAPIError as error:
            raise _unusable(path, error) from None


class Database:
    """The service's way in, from any thread, while a job runs in another process.

    Keep each block short, with no model, network or nested block inside. A failure, such as a
    lock that is not free within ten seconds, raises `StoreError`.
    """

    def __init__(self, path: Path, engine: Engine) -> None:
        self.path, self._engine = path, engine

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One snapshot. It never waits for a writer, and must not write."""
        with self.connected() as connection:
            take_snapshot(connection)
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Holds the write lock from the start, and commits at the end unless the block raises."""
        with self.connected() as connection:
            take_write_lock(connection)
            yield connection
            connection.commit()

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        """As a job's connection is, for code that commits as it goes."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise _unusable(self.path, error) from None


@contextmanager
def share_database(db: str | Path, *, create: bool = True) -> Iterator[Database]:
    """Unlike a writing job, this keeps no job out, and none keeps it out."""
    path = database_path(db)
    with open_database(path, create=create):
        engine = engine_for(database_files(path)[0], _SERVICE_SECONDS, pooled=True)
    try:
        yield Database(path, engine)
    finally:
        engine.dispose()


def _unusable(path: Path, error: OSError | DBAPIError) -> StoreError:
    cause = error.orig if isinstance(error, DBAPIError) else error.strerror
    return StoreError(f"cannot use the database {path}: {cause}")


def _migrations(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "sidemark.store:migrations")
    return config


def _check_version(
    path: Path, connection: Connection, config: Config, *, may_be_empty: bool
) -> bool:
    """Whether the schema is the latest. Refuses one that no migration starts from."""
    with connection.begin():
        take_snapshot(connection)
        tables = inspect(connection).get_table_names()
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        version = context.get_current_revision()
    if version is None and (tables or not may_be_empty):
        raise StoreError(f"{path} is not a Sidemark database: choose another with --db")
    scripts = ScriptDirectory.from_config(config)
    if version and version not in {script.revision for script in scripts.walk_revisions()}:
        raise StoreError(f"{path} was made by a newer Sidemark: upgrade, or choose another --db")
    return version == scripts.get_current_head()


def _upgrade(connection: Connection, config: Config) -> None:
    set_pragma(connection, "foreign_keys = OFF")  # or rebuilding a table would empty its children
    take_write_lock(connection)  # a kill must not leave half a schema
    command.upgrade(config, "head")
    connection.commit()
    set_pragma(connection, "foreign_keys = ON")
