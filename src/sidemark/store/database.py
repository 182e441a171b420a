"""Opening the database: private, ours, up to date, and with one writing job at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, Engine, false, select
from sqlalchemy.exc import DBAPIError

from sidemark.errors import StoreError
from sidemark.extras import require_extra
from sidemark.store.address import parse_address
from sidemark.store.backend import Backend
from sidemark.store.connections import engine_for, take_snapshot, take_write_lock
from sidemark.store.formats import FORMATS, bring_up_to_date, stored_format
from sidemark.store.private import refuse_inside
from sidemark.store.sqlite import Sqlite

_JOB_SECONDS, _SERVICE_SECONDS = 300, 10
"""How long each waits for the write lock."""


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def is_id(column: ColumnElement[int], given: int) -> ColumnElement[bool]:
    """For a number from a user, which may be more than the database's integers hold."""
    return column == given if 0 < given < 2**63 else false()


def database_files(db: str | Path) -> list[Path]:
    """None for a server."""
    address = parse_address(db)
    return Sqlite(address).files if isinstance(address, Path) else []


def refuse_database_inside(db: str | Path, source: Path) -> None:
    if isinstance(address := parse_address(db), Path):
        refuse_inside(address, [source], "--db")


@contextmanager
def open_database(
    db: str | Path, *, write: bool = False, create: bool = False
) -> Iterator[Connection]:
    """For a job. A reader sees one snapshot. Nothing is kept until the caller commits.

    One job writes at a time, but the service writes beside it. So a job commits before it waits
    for anything, and never writes while it is streaming a query.
    """
    backend = _backend(db)
    with _explained(backend), ExitStack() as stack:
        try:
            backend.find(create=create)
            connection = stack.enter_context(engine_for(backend, _JOB_SECONDS).connect())
            with connection.begin():
                take_snapshot(connection)
                up_to_date = stored_format(connection, may_be_empty=create) == FORMATS[-1]
            if write or not up_to_date:
                stack.enter_context(backend.only_one(connection, "job"))
            backend.adopt(connection, write=write or create or not up_to_date)
        except OSError as error:
            raise StoreError(f"cannot use the database {backend.name}: {error.strerror}") from None
        if not up_to_date:
            bring_up_to_date(connection)
        if not write:
            take_snapshot(connection)
        yield connection


class Database:
    """The service's way in, from any thread, while a job runs in another process.

    Keep each block short, with no model, network or nested block inside. A failure, such as a
    lock that is not free within ten seconds, raises `StoreError`.
    """

    def __init__(self, backend: Backend, engine: Engine) -> None:
        self._backend, self._engine = backend, engine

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
        with _explained(self._backend), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def only_service(self) -> Iterator[Callable[[], None]]:
        """A second one would take the first one's writes for interrupted, and put them back.

        Gives a call that takes the lock again if it ended with its connection, or raises.
        """
        holder: Connection | None = None

        def keep() -> None:
            nonlocal holder
            with suppress(DBAPIError):
                if holder and holder.scalar(select(1)):
                    return
            holder = None
            held.close()
            connection = held.enter_context(self.connected())
            with _explained(self._backend):
                held.enter_context(self._backend.only_one(connection, "service"))
            holder = connection

        with ExitStack() as held:
            keep()
            yield keep


@contextmanager
def share_database(db: str | Path, *, create: bool = True) -> Iterator[Database]:
    """Unlike a writing job, this keeps no job out, and none keeps it out."""
    with open_database(db, create=create):
        engine = engine_for(backend := _backend(db), _SERVICE_SECONDS, pooled=True)
    try:
        yield Database(backend, engine)
    finally:
        engine.dispose()


def _backend(db: str | Path) -> Backend:
    if isinstance(address := parse_address(db), Path):
        return Sqlite(address)
    require_extra("postgres")
    from sidemark.store.postgres import Postgres

    return Postgres(address)


@contextmanager
def _explained(backend: Backend) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        cause = backend.cause(error)
        raise StoreError(f"cannot use the database {backend.name}: {cause}") from None
