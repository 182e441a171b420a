"""Opens the database: private, up to date, with its triggers, and with one job and one audit.

Triggers hold no data, so they are no part of a migration, and are made again after each. Only an
upgrade loads Alembic.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sqlalchemy import (
    Column,
    Connection,
    Engine,
    MetaData,
    String,
    Table,
    inspect,
    select,
)
from sqlalchemy.exc import DBAPIError

from sidemark.common.extras import require_extra
from sidemark.common.files import refuse_inside
from sidemark.errors import StoreError
from sidemark.store.address import parse_address
from sidemark.store.connections import (
    Backend,
    backend_of,
    engine_for,
    on_a_server,
    take_snapshot,
    take_write_lock,
)
from sidemark.store.copies import settle_copies
from sidemark.store.evidence import study_pages
from sidemark.store.rated import recount_rates
from sidemark.store.schema import COUNTED, RECEIVED, Fact, alerts, facts, files
from sidemark.store.sqlite import Sqlite

_CHECKED_COLUMNS = (
    "study_date", "station", "body_part", "verdict", "automatic", "mirrored", "marker",
)  # fmt: skip
_EVIDENCE = (
    "stamp", "kind", "study_instance_uid", "sop_instance_uid", "header", "reading", "error",
    "operator", "resent",
)  # fmt: skip
_NOTE = "INSERT INTO changes (file_id, study_instance_uid, sop_instance_uid) SELECT"
# Files are judged together by their source, so a later audit of the same one changes nothing.
_REGROUPED = """OLD.scan_id != NEW.scan_id AND NOT EXISTS (
    SELECT 1 FROM scans earlier, scans later WHERE earlier.id = OLD.scan_id
    AND later.id = NEW.scan_id AND earlier.root = later.root)"""
FORMATS = ("1", "2", "3", "4", "5", "6")
VERSION_TABLE = "sidemark_version"
_version = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))
JOB, AUDIT, ALONE = ("job",), ("audit",), ("job", "audit")
"""These are the roles in which a command writes. Each role is one command's at a time."""
_JOB_SECONDS, _SERVICE_SECONDS = 300, 10  # how long each waits for the write lock


class Database:
    """Lets the service use the database from any thread, while a job runs in another process.

    Keep each block short, with no model, network or nested block inside. A failure, such as a lock
    that is not free within ten seconds, raises `StoreError`.
    """

    def __init__(self, backend: Backend, engine: Engine) -> None:
        self._backend, self._engine = backend, engine

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Gives one snapshot. It never waits for a writer, and must not write."""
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
        """Gives a connection like a job's, for code that commits as it goes."""
        with _explained(self._backend), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def as_the_job(self) -> Iterator[Connection]:
        """Gives a connection that keeps out `fix` and its like, or raises `InUseError`."""
        with self.connected() as connection, self._backend.only_one(connection, "job"):
            yield connection

    @contextmanager
    def only_service(self) -> Iterator[Callable[[], None]]:
        """Keeps out a second service, which would put this one's writes back as interrupted.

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


def migrate(db: Connection, wanted: str) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", "sidemark.store:migrations")
    command.upgrade(config, wanted)


def database_files(db: str | Path) -> list[Path]:
    """Gives an SQLite database's files. One on a server has none."""
    address = parse_address(db)
    return Sqlite(address).files if isinstance(address, Path) else []


def refuse_database_inside(db: str | Path, source: Path) -> None:
    if isinstance(address := parse_address(db), Path):
        refuse_inside(address, [source], "--db")


@contextmanager
def open_database(
    db: str | Path, *, write: bool = False, create: bool = False, roles: Collection[str] = JOB
) -> Iterator[Connection]:
    """Opens the database for a job. A reader sees one snapshot, and a writer must commit.

    One job writes at a time, but an audit and the service write beside it. So each commits before
    it waits for anything, and never writes while it is streaming a query.
    """
    backend = _backend(db)
    with _explained(backend), ExitStack() as stack:
        try:
            backend.find(create=create)
            engine = engine_for(backend, _JOB_SECONDS)
            connection = stack.enter_context(engine.connect())
            with connection.begin():
                take_snapshot(connection)
                up_to_date = _stored_format(connection, may_be_empty=create) == FORMATS[-1]
            upgrading = stack.enter_context(ExitStack())
            for role in ALONE:
                if write and role in roles:
                    stack.enter_context(backend.only_one(connection, role))
                elif not up_to_date:  # a server's lock lasts as long as its connection
                    holder = upgrading.enter_context(engine.connect())
                    upgrading.enter_context(backend.only_one(holder, role))
            backend.adopt(connection, write=write or create or not up_to_date)
        except OSError as error:
            raise StoreError(f"cannot use the database {backend.name}: {error.strerror}") from None
        if not up_to_date:
            _upgrade(connection)
            upgrading.close()
        if not write:
            take_snapshot(connection)
        yield connection


@contextmanager
def share_database(db: str | Path, *, create: bool = True) -> Iterator[Database]:
    """Opens the database for the service, which keeps no job out and is kept out by none."""
    with open_database(db, create=create):
        engine = engine_for(backend := _backend(db), _SERVICE_SECONDS, pooled=True)
    try:
        yield Database(backend, engine)
    finally:
        engine.dispose()


def _install_triggers(db: Connection) -> None:
    """Makes the triggers and the monthly counts anew, in the caller's transaction."""
    for statement in _postgres_triggers() if on_a_server(db) else _sqlite_triggers():
        db.exec_driver_sql(statement)
    db.exec_driver_sql("DELETE FROM monthly_counts")
    db.exec_driver_sql(_count_statement("findings", "+"))


def _sqlite_triggers() -> Iterator[str]:
    old, new = (
        f"(SELECT {', '.join(f'{row}.{name} AS {name}' for name in _CHECKED_COLUMNS)})"
        for row in ("OLD", "NEW")
    )
    counting = (
        ("findings_insert", "INSERT ON findings", _count_statement(new, "+")),
        ("findings_delete", "DELETE ON findings", _count_statement(old, "-")),
        (
            "findings_update",
            f"UPDATE OF {', '.join(_CHECKED_COLUMNS)} ON findings",
            f"{_count_statement(old, '-')}; {_count_statement(new, '+')}",
        ),
    )
    for name, when, body in (*_change_triggers("IS NOT"), *counting):
        yield f"DROP TRIGGER IF EXISTS {name}"
        yield f"CREATE TRIGGER {name} AFTER {when} BEGIN {body}; END"


def _postgres_triggers() -> Iterator[str]:
    # By the statement, since a row that is updated again and again in a transaction gets slower.
    old, new = "OLD TABLE AS removed", "NEW TABLE AS added"
    less, more = _count_statement("removed", "-"), _count_statement("added", "+")
    counting = (
        ("findings_insert", f"INSERT ON findings REFERENCING {new}", more),
        ("findings_delete", f"DELETE ON findings REFERENCING {old}", less),
        ("findings_update", f"UPDATE ON findings REFERENCING {old} {new}", f"{less}; {more}"),
    )
    for each, triggers in (("ROW", _change_triggers("IS DISTINCT FROM")), ("STATEMENT", counting)):
        for name, when, body in triggers:
            yield (
                f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql "
                f"AS $$ BEGIN {body}; RETURN NULL; END $$"
            )
            yield (
                f"CREATE OR REPLACE TRIGGER {name} AFTER {when} "
                f"FOR EACH {each} EXECUTE FUNCTION {name}()"
            )


def _change_triggers(differs: str) -> tuple[tuple[str, str, str], ...]:
    """Gives the name, the event and the body of each trigger that adds to `changes`."""
    changed = f"({' OR '.join(f'OLD.{name} {differs} NEW.{name}' for name in _EVIDENCE)})"
    old, new = (
        f"{_NOTE} {row}.id, {row}.study_instance_uid, {row}.sop_instance_uid "
        f"WHERE coalesce({row}.study_instance_uid, {row}.header) IS NOT NULL"
        for row in ("OLD", "NEW")
    )
    return (
        ("files_insert", "INSERT ON files", new),
        ("files_delete", "DELETE ON files", old),
        (
            "files_update",  # naming columns here would keep a purge from altering them
            "UPDATE ON files",
            f"{old} AND {changed}; {new} AND ({changed} OR {_REGROUPED})",
        ),
        ("features_insert", "INSERT ON features", f"{_NOTE} NEW.file_id, NULL, NULL"),
        ("markers_insert", "INSERT ON state_markers", f"{_NOTE} NULL, NULL, NEW.sop_instance_uid"),
        ("markers_delete", "DELETE ON state_markers", f"{_NOTE} NULL, NULL, OLD.sop_instance_uid"),
    )


def _count_statement(rows: str, sign: str) -> str:
    counts = (f"{sign}count(*) FILTER (WHERE {condition})" for condition in COUNTED.values())
    sums = (f"{name} = monthly_counts.{name} + excluded.{name}" for name in COUNTED)
    return (
        f"INSERT INTO monthly_counts (month, station, body_part, {', '.join(COUNTED)}) "
        f"SELECT substr(study_date, 1, 7), station, coalesce(body_part, ''), {', '.join(counts)} "
        f"FROM {rows} WHERE true GROUP BY 1, 2, 3 "  # SQLite needs a WHERE before ON CONFLICT
        f"ON CONFLICT (month, station, body_part) DO UPDATE SET {', '.join(sums)}"
    )


def _stored_format(db: Connection, *, may_be_empty: bool) -> str | None:
    """Gives the format, or None if it is empty. Refuses one that no migration starts from."""
    name, tables = backend_of(db).name, inspect(db).get_table_names()
    stored: str | None = db.scalar(select(_version)) if VERSION_TABLE in tables else None
    if stored is None and tables:
        raise StoreError(f"{name} is not a Sidemark database: choose another with --db")
    if stored is None and not may_be_empty:
        raise StoreError(f"{name} is empty: run `sidemark audit`, or choose another with --db")
    if stored not in (None, *FORMATS):
        raise StoreError(f"{name} was made by a newer Sidemark: upgrade, or choose another --db")
    return stored


def _upgrade(db: Connection) -> None:
    """Makes or migrates the tables in one transaction, so a kill cannot leave half a schema."""
    with backend_of(db).changing_schema(db):
        take_write_lock(db)
        if _stored_format(db, may_be_empty=True):
            migrate(db, FORMATS[-1])
            _settle_all_copies(db)
        else:
            for tables in (alerts.metadata, _version.metadata):
                tables.create_all(db, checkfirst=False)
            db.execute(_version.insert().values(version_num=FORMATS[-1]))
        _install_triggers(db)
        recount_rates(db)
        db.commit()


def _settle_all_copies(db: Connection) -> None:
    """Makes one case of each image's copies, which earlier formats kept as a case each."""
    for page in study_pages(db, files.c.scan_id + 0 == RECEIVED):
        settle_copies(db, page)
    db.execute(facts.delete().where(facts.c.name == Fact.STATUSES))  # approvals may have moved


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
