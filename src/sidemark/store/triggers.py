"""What the database keeps up by itself, whoever writes: `changes` and `monthly_counts`.

They hold nothing of their own, so they are no part of a migration, and are made again after each.
"""

from collections.abc import Iterator

from sqlalchemy import Connection

from sidemark.store.connections import on_a_server
from sidemark.store.site_tables import COUNTED

_CHECKED_COLUMNS = (
    "study_date", "station", "body_part", "verdict", "automatic", "mirrored", "marker",
)  # fmt: skip
_EVIDENCE = (
    "stamp", "kind", "study_instance_uid", "sop_instance_uid", "header", "reading", "error",
)  # fmt: skip
_NOTE = "INSERT INTO changes (file_id, study_instance_uid, sop_instance_uid) SELECT"
# A whole audit that takes the place of the last one leaves its files together as they were.
_REGROUPED = """OLD.scan_id != NEW.scan_id AND NOT EXISTS (
    SELECT 1 FROM scans earlier, scans later WHERE earlier.id = OLD.scan_id
    AND later.id = NEW.scan_id AND earlier.root = later.root AND earlier.finished_at IS NOT NULL)"""


def install_triggers(db: Connection) -> None:
    """In the caller's transaction."""
    for statement in _for_postgres() if on_a_server(db) else _for_sqlite():
        db.exec_driver_sql(statement)
    db.exec_driver_sql("DELETE FROM monthly_counts")
    db.exec_driver_sql(_count("findings", "+"))


def _for_sqlite() -> Iterator[str]:
    old, new = (
        f"(SELECT {', '.join(f'{row}.{name} AS {name}' for name in _CHECKED_COLUMNS)})"
        for row in ("OLD", "NEW")
    )
    counting = (
        ("findings_insert", "INSERT ON findings", _count(new, "+")),
        ("findings_delete", "DELETE ON findings", _count(old, "-")),
        (
            "findings_update",
            f"UPDATE OF {', '.join(_CHECKED_COLUMNS)} ON findings",
            f"{_count(old, '-')}; {_count(new, '+')}",
        ),
    )
    for name, when, body in (*_noting("IS NOT"), *counting):
        yield f"DROP TRIGGER IF EXISTS {name}"
        yield f"CREATE TRIGGER {name} AFTER {when} BEGIN {body}; END"


def _for_postgres() -> Iterator[str]:
    # By the statement, since a row that is updated again and again in a transaction gets slower.
    old, new = "OLD TABLE AS removed", "NEW TABLE AS added"
    less, more = _count("removed", "-"), _count("added", "+")
    counting = (
        ("findings_insert", f"INSERT ON findings REFERENCING {new}", more),
        ("findings_delete", f"DELETE ON findings REFERENCING {old}", less),
        ("findings_update", f"UPDATE ON findings REFERENCING {old} {new}", f"{less}; {more}"),
    )
    for each, triggers in (("ROW", _noting("IS DISTINCT FROM")), ("STATEMENT", counting)):
        for name, when, body in triggers:
            yield (
                f"CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql "
                f"AS $$ BEGIN {body}; RETURN NULL; END $$"
            )
            yield (
                f"CREATE OR REPLACE TRIGGER {name} AFTER {when} "
                f"FOR EACH {each} EXECUTE FUNCTION {name}()"
            )


def _noting(differs: str) -> tuple[tuple[str, str, str], ...]:
    """The name, the event and the body of each trigger that adds to `changes`."""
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
        ("markers_insert", "INSERT ON state_markers", f"{_NOTE} NULL, NULL, NEW.sop_instance_uid"),
        ("markers_delete", "DELETE ON state_markers", f"{_NOTE} NULL, NULL, OLD.sop_instance_uid"),
    )


def _count(rows: str, sign: str) -> str:
    counts = (f"{sign}count(*) FILTER (WHERE {condition})" for condition in COUNTED.values())
    sums = (f"{name} = monthly_counts.{name} + excluded.{name}" for name in COUNTED)
    return (
        f"INSERT INTO monthly_counts (month, station, body_part, {', '.join(COUNTED)}) "
        f"SELECT substr(study_date, 1, 7), station, coalesce(body_part, ''), {', '.join(counts)} "
        f"FROM {rows} WHERE true GROUP BY 1, 2, 3 "  # SQLite needs a WHERE before ON CONFLICT
        f"ON CONFLICT (month, station, body_part) DO UPDATE SET {', '.join(sums)}"
    )
