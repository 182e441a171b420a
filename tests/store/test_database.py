import sqlite3
import subprocess
import sys
from contextlib import closing
from io import BytesIO
from pathlib import Path

import pytest
from postgres import on_both_databases
from pydicom import dcmread
from samples import L, limb, mode, store
from sqlalchemy import create_engine, func, select

import sidemark
from sidemark.errors import StoreError
from sidemark.findings.statuses import backfill_statuses
from sidemark.review.worklist import Queue, stream_queue
from sidemark.service.settings import WebSettings
from sidemark.store.alerts import count_undelivered, list_alerts
from sidemark.store.arrivals import filled_sides, studies_noted_for
from sidemark.store.database import FORMATS, VERSION_TABLE, open_database, share_database
from sidemark.store.filters import Filters
from sidemark.store.schema import files, findings, metadata, stations
from sidemark.web.authentication import Authenticator


def execute(db, script):
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript(script)


def rows(db):
    """Of each table, with the names of their columns."""
    with closing(sqlite3.connect(db)) as connection:
        connection.row_factory = sqlite3.Row
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            name: list(map(dict, connection.execute(f"SELECT * FROM {name}"))) for (name,) in names
        }


def shape(db):
    """Asked of SQLite, since SQLAlchemy sees neither AUTOINCREMENT nor an index's expression."""
    queries = (
        """SELECT t.name, c.name, c.type, c."notnull", c.dflt_value, c.pk
           FROM tables t, pragma_table_info(t.name) c""",
        """SELECT t.name, k."from", k."table", k."to", k.on_delete
           FROM tables t, pragma_foreign_key_list(t.name) k""",
        """SELECT t.name, i.origin, c.seqno, c.name
           FROM tables t, pragma_index_list(t.name) i, pragma_index_info(i.name) c
           WHERE i."unique" """,
        "SELECT name FROM tables WHERE sql LIKE '%AUTOINCREMENT%'",
        "SELECT sql FROM sqlite_master WHERE type = 'index' AND sql NOT NULL",
    )
    ours = f"SELECT * FROM sqlite_master WHERE type = 'table' AND name != '{VERSION_TABLE}'"
    with closing(sqlite3.connect(db)) as connection:
        return {row for q in queries for row in connection.execute(f"WITH tables AS ({ours}) {q}")}


@pytest.mark.parametrize("dump", [None, *(f"format-{each}.sql" for each in FORMATS)])
def test_every_format_opens_with_all_its_rows_and_the_schema_that_the_code_uses(db, dump):
    execute(db, Path(__file__).with_name(dump).read_text() if dump else "")
    before = rows(db)
    before.pop("decision_grounds", None)  # format 3 worked it out from the other tables
    for finding in before.get("findings", ()):
        if dump == "format-2.sql" and finding["automatic"]:  # its sample has a veto
            held = "a person must approve it, because sample 1 failed its check."
            finding |= {"automatic": 0, "reason": f"{finding['reason'].split('; ')[0]}; {held}"}
    with open_database(db, create=True) as connection:
        assert connection.exec_driver_sql("PRAGMA foreign_key_check").all() == []
        assert connection.exec_driver_sql("PRAGMA foreign_keys").scalar() == 1
    version = {VERSION_TABLE: [{"version_num": FORMATS[-1]}]}
    for name, old in (before | version).items():
        now = rows(db)[name]  # with any columns that a later format added
        kept = [{column: row[column] for column in (old or now)[0]} for row in now]
        assert sorted(kept, key=repr) == sorted(old, key=repr)
    metadata.create_all(create_engine(f"sqlite:///{db}-wanted"))
    assert shape(db) == shape(f"{db}-wanted")


def test_a_stored_database_of_format_1_opens_and_is_judged_again(db):
    """The dump is of a real database. It never changes: a new format gets a dump of its own."""
    execute(db, Path(__file__).with_name("format-1.sql").read_text())

    def rulings():
        return {f.path: (f.verdict, f.proposal, f.automatic) for f in sidemark.list_findings(db)}

    stored = {
        "/export/annotated": ("missing", "R", True),
        "/export/conflict": ("conflict", "R", False),
        "/export/damaged": ("unreadable", None, False),
        "/export/held": ("missing", "L", False),
        "/export/state": ("not_applicable", None, False),
    }
    assert rulings() == stored
    sidemark.clear_station("ROOM2", by="QA", db=db)
    assert rulings() == stored | {"/export/annotated": ("missing", "R", False)}
    waiting = [each.reason for each in sidemark.list_findings(db) if each.verdict == "missing"]
    assert [reason.endswith("audit it again.") for reason in waiting] == [True, True]


def test_a_database_of_format_1_takes_decisions_once_it_is_upgraded(db):
    execute(db, Path(__file__).with_name("format-1.sql").read_text())
    assert sidemark.approve_proposals("/export/held", by="QA", db=db).count == 1
    assert [each.path for each in sidemark.list_proposals(db, status="approved")] == [
        "/export/held"
    ]


def test_a_stored_database_of_format_2_keeps_its_decisions_and_can_undo(db, archive):
    """Its journal is of a fix to the file in `format-2.hex`, which is put where it expects it."""
    dump = Path(__file__).with_name("format-2.sql").read_text()
    execute(db, dump.replace(b"/export".hex().upper(), bytes(archive).hex()))
    fixed = bytes.fromhex(Path(__file__).with_name("format-2.hex").read_text())
    (archive / "fixed").write_bytes(fixed)
    decided = {Path(each.path).name: each.status for each in sidemark.list_proposals(db)}
    assert decided == {"approved": "approved", "fixed": "recorded", "vetoed": "rejected"}
    assert sidemark.sign_off_sample(1, by="QA", db=db).wrong == 1
    assert sidemark.undo_fix(db, last=True).counts == {"restored": 1}
    assert [dcmread(file).Laterality for file in (BytesIO(fixed), archive / "fixed")] == ["R", "L"]


def test_a_stored_database_of_format_3_keeps_its_fills_alerts_accounts_and_patients(db):
    execute(db, Path(__file__).with_name("format-3.sql").read_text())
    found = {each.accession_number: each for each in sidemark.list_findings(db)}
    decided = {
        each.case.header.accession_number: each.status for each in sidemark.list_proposals(db)
    }
    assert decided == {"APPROVED": "approved", "OPEN": "pending"}
    with share_database(db) as database, database.reading() as connection:
        study = found["FILLED"].study_instance_uid
        assert (filled_sides(connection, study), studies_noted_for(connection, "P1")) == (
            {1: L},
            {study},
        )
        assert [each.closed_as for each in list_alerts(connection)] == [None, "annotated"]
        assert count_undelivered(connection) == 2
        assert Authenticator(database, WebSettings()).sign_in("qa", "correct horse battery", "::1")


def test_an_upgraded_database_lists_and_counts_its_findings_with_no_new_audit(db):
    execute(db, Path(__file__).with_name("format-3.sql").read_text())
    assert sidemark.export_findings(db).counts.files == len(list(sidemark.list_findings(db))) > 0
    with open_database(db, write=True) as connection:
        backfill_statuses(connection)
        waiting = stream_queue(connection, Queue.REVIEW, Filters())
        assert [each.image.accession_number for each in waiting] == ["OPEN"]


def test_a_stored_database_of_format_4_keeps_its_decisions_and_follows_changes(db):
    execute(db, Path(__file__).with_name("format-4.sql").read_text())
    decided = {Path(each.path).name: each.status for each in sidemark.list_proposals(db)}
    assert decided == {"approved": "approved", "automatic": "automatic", "held": "pending"}
    assert sidemark.export_findings(db).counts.automatic == 1
    sidemark.clear_station("ROOM2", by="QA", db=db)
    counts = sidemark.export_findings(db).counts
    assert (counts.automatic, counts.to_confirm) == (0, 2)  # until they are read for objections


@pytest.mark.parametrize(
    ("decided", "fails"),
    [("'reject', NULL", True), ("'approve', 'R'", True), ("'approve', 'L'", False)],
)
@pytest.mark.parametrize("signed", ["'QA', '2027-01-02 07:00:00.0'", "NULL, NULL"])
def test_a_sample_rejected_under_format_4_stops_what_was_automatic(
    db, archive, decided, fails, signed
):
    execute(db, Path(__file__).with_name("format-4.sql").read_text())
    execute(
        db,
        f"""INSERT INTO samples VALUES (1, 2, '2027-01-02 06:00:00.0', {signed});
        INSERT INTO sampled VALUES (1, 1, X'2F61', '1.9', '3.9', 'L');
        INSERT INTO decisions VALUES
            (9, X'2F61', '1.9', '3.9', '', '', {decided}, 'QA', '', '2027-01-02 06:30:00.0')""",
    )
    assert sidemark.export_findings(db).counts.automatic == (0 if fails else 1)
    store(db, archive, {"new": limb(L, study="new", sop_instance_uid="4.1")})
    (new,) = sidemark.list_findings(db, source=archive)
    assert (new.automatic, "sample 1 failed" in new.reason) == (not fails, fails)


def test_a_stored_database_of_format_5_keeps_its_failed_sample(db):
    execute(db, Path(__file__).with_name("format-5.sql").read_text())
    decided = {Path(each.path).name: each.status for each in sidemark.list_proposals(db)}
    assert decided == {"vetoed": "rejected", "withheld": "pending", "automatic": "automatic"}
    assert [each.state for each in sidemark.list_samples(db)] == ["explained"]


def test_a_stored_database_of_format_6_is_judged_again_by_its_profile(db):
    execute(db, Path(__file__).with_name("format-6.sql").read_text())
    before = {each.path: (each.status, each.proposal) for each in sidemark.list_findings(db)}
    assert [status for status, _ in before.values()].count("automatic") > 15
    sidemark.restore_profile(0, by="A", db=db)
    assert not any(each.automatic for each in sidemark.list_findings(db))
    sidemark.restore_profile(2, by="A", db=db)
    assert before == {
        each.path: (each.status, each.proposal) for each in sidemark.list_findings(db)
    }


def test_a_copy_read_before_format_3_is_still_a_copy(db, archive):
    image = limb(L, study_time="10:15")
    store(db, archive, {"a": image, "b": image})
    execute(db, "UPDATE files SET header = json_remove(header, '$.study_time') WHERE id = 1")
    store(db, archive, {"a": image, "b": image})
    assert [each.automatic for each in sidemark.list_findings(db)] == [True, True]


def test_an_upgraded_database_never_gives_a_removed_files_id_to_another(db, archive):
    execute(db, Path(__file__).with_name("format-2.sql").read_text())
    with open_database(db, write=True) as connection:
        last = connection.scalar(select(func.max(files.c.id)))
        connection.execute(files.delete())
        assert connection.scalars(select(findings.c.file_id)).all() == []
        connection.commit()
    store(db, archive, {"a": limb(L)})
    with open_database(db) as connection:
        assert connection.scalar(select(files.c.id)) > last


@on_both_databases
def test_the_service_and_a_job_write_in_turn(db, archive):
    store(db, archive, {"a": limb(L)})
    count_one = stations.update().values(left_studies=stations.c.left_studies + 1)
    with share_database(db) as database, open_database(db, write=True) as job:
        for _ in range(2):
            assert job.scalar(select(stations.c.name)) == "ROOM1"
            with database.writing() as service:
                service.execute(count_one)
            job.execute(count_one)
            job.commit()
    assert sidemark.list_stations(db)[0].tally.left == 5


def test_the_database_and_its_companions_are_private(db, open_umask):
    with open_database(db, write=True, create=True):
        modes = {file.name: mode(file) for file in db.parent.iterdir()}
    assert {"sidemark.db", "sidemark.db-wal"} <= set(modes)
    assert set(modes.values()) == {0o600}


@on_both_databases
def test_a_second_writer_is_refused_and_a_reader_is_not(db, archive):
    store(db, archive, {"a": limb(L)})
    with open_database(db, write=True):
        assert len(list(sidemark.list_findings(db))) == 1
        with pytest.raises(StoreError, match="in use"):
            sidemark.hold_station("ROOM1", by="QA", db=db)


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda db: db.write_text("Notes, and no database. " * 20), "not a database"),
        (lambda db: execute(db, "CREATE TABLE theirs (id)"), "not a Sidemark database"),
        (
            lambda db: execute(db, f"CREATE TABLE {VERSION_TABLE} AS SELECT '999' AS version_num"),
            "newer Sidemark",
        ),
    ],
)
def test_another_file_is_refused_and_left_as_it_was(db, prepare, message):
    prepare(db)
    before = (db.read_bytes(), mode(db))
    with pytest.raises(StoreError, match=message), open_database(db, write=True, create=True):
        pass
    assert (db.read_bytes(), mode(db)) == before


def test_an_audit_with_no_upgrade_or_report_loads_neither_alembic_nor_jinja(db, archive):
    script = f"""
import sys, sidemark
sidemark.audit_folder({str(archive)!r}, db={str(db)!r})
assert not {{"alembic", "jinja2", "psycopg"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_reading_makes_no_database(db):
    with pytest.raises(StoreError, match="sidemark audit"):
        sidemark.list_stations(db)
    assert not db.exists()


def test_an_sqlite_url_opens(db, archive):
    store(db, archive, {"a": limb(L)})
    assert [station.name for station in sidemark.list_stations(f"sqlite:///{db}")] == ["ROOM1"]
