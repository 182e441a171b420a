"""Formats 4 and 5 kept a received image and its audited copy as two cases.

The dumps are of real databases, in which `serve` forwarded six images to Orthanc and an audit read
them there. Each one's JSON file holds what Orthanc and the database's own folders then held.
"""

import json
import sqlite3
from base64 import b64decode
from contextlib import closing
from io import BytesIO
from pathlib import Path

import pytest
from in_process import without_a_model
from pydicom import dcmread
from sqlalchemy import MetaData, NullPool, create_engine, func, select

import sidemark
from sidemark.review.cases import open_study
from sidemark.review.story import state_in_pacs
from sidemark.store.alerts import list_alerts
from sidemark.store.connections import engine_for
from sidemark.store.database import _backend, migrate, open_database
from sidemark.store.decisions import past_decisions
from sidemark.store.schema import Fact, rated, save_fact


def restore(number, db, pacs):
    dump = Path(__file__).with_name(f"copies-{number}.sql").read_text()
    for old, new in {
        "/site": str(db.parent),
        "http://pacs/dicom-web": pacs.url(),
        "dicom://ORTHANC@pacs:104": pacs.url("c-get"),
    }.items():
        dump = dump.replace(old, new).replace(old.encode().hex().upper(), new.encode().hex())
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript(dump)
    kept = json.loads(Path(__file__).with_name(f"copies-{number}.json").read_text())
    for name, content in kept["files"].items():
        (db.parent / name).parent.mkdir(parents=True)
        (db.parent / name).write_bytes(b64decode(content))
    pacs.add(*map(b64decode, kept["pacs"]))


def move_to_server(number, file, url):
    """Gives PostgreSQL the same format and rows, and the same folders."""
    source = create_engine(f"sqlite:///{file}", poolclass=NullPool)
    with source.connect() as old, engine_for(_backend(url), 10).begin() as new:
        migrate(new, str(number))
        (tables := MetaData()).reflect(new)
        for table in reversed(tables.sorted_tables):
            new.execute(table.delete())
        for table in tables.sorted_tables:
            for row in old.execute(select(table)):
                new.execute(table.insert(), row._asdict())
            if "id" in table.c:
                counter = func.pg_get_serial_sequence(table.name, "id")
                new.execute(select(func.setval(counter, func.max(table.c.id) + 1)))
        save_fact(new, Fact.SIDE_FOLDER, bytes(file.parent))
    for folder in file.parent.glob("sidemark.db-*"):
        (file.parent / folder.name.removeprefix("sidemark.db-")).symlink_to(folder)


def sides(pacs):
    objects = (dcmread(BytesIO(content)) for content in pacs.objects().values())
    return {ds.AccessionNumber: ds.get("Laterality") or ds.get("ImageLaterality") for ds in objects}


@pytest.mark.parametrize(
    ("db", "number"), [("sqlite", 5), ("sqlite", 4), ("postgres", 4)], indirect=["db"]
)
def test_each_image_becomes_one_case_and_keeps_its_decisions_and_its_undo(
    db, pacs, number, tmp_path
):
    def statuses():
        return {p.case.header.accession_number: p.status for p in sidemark.list_proposals(db)}

    restore(number, file := tmp_path / "sidemark.db", pacs)
    if db != file:
        move_to_server(number, file, db)
    verdicts = sorted((each.accession_number, each.verdict) for each in sidemark.list_findings(db))
    assert verdicts == [
        ("approved", "conflict"),
        ("filled", "ok"),
        ("fixed", "ok"),
        ("open", "conflict"),
        ("rejected", "conflict"),
        ("resent", "ok"),
    ]
    decided = {
        "approved": "approved",
        "fixed": "recorded",
        "open": "pending",
        "rejected": "rejected",
    }
    assert statuses() == decided
    with open_database(db) as connection:
        assert connection.scalar(select(func.count()).select_from(rated)) == 6
        assert all(each.case_id for each in past_decisions(connection, None, 99))
        alerted = [open_study(connection, each.case_id).current for each in list_alerts(connection)]
        states = {
            each.case.header.accession_number: state_in_pacs(connection, each) for each in alerted
        }
    assert {name: state and state.state for name, state in states.items()} == {
        "approved": "not_written",
        "fixed": "written",
        "open": None,
        "rejected": None,
        "resent": None,
    }

    with without_a_model():
        sidemark.audit_archive(pacs.url(), db=db)
    assert (statuses(), len(list(sidemark.list_findings(db)))) == (decided, 6)
    runs = [run.id for run in sidemark.list_runs(db)]
    assert [sidemark.undo_fix(db, run=run).counts for run in runs] == [{"restored": 1}] * 2
    assert [sides(pacs)[name] for name in ("filled", "fixed")] == [None, "R"]
    sidemark.apply_fix(db, archive=pacs.url(), in_place=True)
    assert [sides(pacs)[name] for name in ("approved", "fixed", "rejected")] == ["L", "L", "R"]
