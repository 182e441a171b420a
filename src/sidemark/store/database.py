"""Opening the SQLite database: private, ours, up to date, and with one writer at a time."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock, Timeout
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    NullPool,
    create_engine,
    event,
    false,
    inspect,
)
from sqlalchemy.exc import DBAPIError

from sidemark.errors import StoreError

VERSION_TABLE = "sidemark_version"
_SQLITE_URL = "sqlite:///"
_COMPANIONS = ("-wal", "-shm", "-lock")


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


def originals_folder(db: str | Path) -> Path:
    """Where the objects that were replaced in an archive are kept."""
    return Path(f"{os.path.realpath(database_path(db))}-originals")


@contextmanager
def open_database(
    db: str | Path, *, write: bool = False, create: bool = False
) -> Iterator[Connection]:
    """Nothing is kept until the caller commits."""
    path = database_path(db)
    with ExitStack() as stack:
        try:
            if create and not path.exists():
                path.touch(mode=0o600)
            if not path.is_file():
                raise StoreError(f"{path} is no database: run `sidemark audit`, or give --db")
            connection = stack.enter_context(_connect(path))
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
            if not up_to_date:
                _upgrade(connection, config)
            yield connection
        except DBAPIError as error:
            raise _unusable(path, error) from None


def _unusable(path: Path, error: OSError | DBAPIError) -> StoreError:
    cause = error.orig if isinstance(error, DBAPIError) else error.strerror
    return StoreError(f"cannot use the database {path}: {cause}")


def _connect(path: Path) -> Connection:
    url = URL.create("sqlite", database=os.path.realpath(path))
    engine = create_engine(url, poolclass=NullPool, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        # Left to itself the driver runs DDL outside transactions, and a kill would leave half
        # a schema.
        connection.isolation_level = None
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    return engine.connect()


def _migrations(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "sidemark.store:migrations")
    return config


def _check_version(
    path: Path, connection: Connection, config: Config, *, may_be_empty: bool
) -> bool:
    """Whether the schema is the latest. Refuses one that no migration starts from."""
    with connection.begin():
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
    # Lets a report be read during an audit. It cannot be set inside a transaction.
    connection.connection.cursor().execute("PRAGMA journal_mode = WAL").close()
    with connection.begin():
        command.upgrade(config, "head")
