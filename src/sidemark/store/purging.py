"""Finds and deletes every row that is about a study."""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Dialect,
    LargeBinary,
    Table,
    TypeDecorator,
    exists,
    func,
    literal,
    or_,
    select,
    type_coerce,
    union,
    union_all,
)

from sidemark.errors import StoreError
from sidemark.laterality.findings import Verdict
from sidemark.store.accounts import study_digest
from sidemark.store.arrivals import storage_folder
from sidemark.store.connections import backend_of, on_a_server
from sidemark.store.decisions import Action
from sidemark.store.journal import JournalEntry, WriteState, load_batch
from sidemark.store.orders import purge_orders_of
from sidemark.store.rated import forget_rated, rated_studies
from sidemark.store.scans import audited_roots, holds_any
from sidemark.store.schema import (
    COUNTED,
    RECEIVED,
    FileKind,
    access_log,
    alerts,
    arrivals,
    decisions,
    files,
    findings,
    journal,
    monthly_counts,
    runs,
    sampled,
    scans,
    study_patients,
    write_backs,
)
from sidemark.store.sql import AsBytes, JsonText
from sidemark.store.staleness import spread_changes

Study = str | bytes  # its UID, or the location of a file that names no study

_PLACES: dict[Table, Column[Any]] = {
    files: files.c.location,
    decisions: decisions.c.location,
    journal: journal.c.source,
    sampled: sampled.c.location,
}
_PURGED = "purged"
_READER_SECONDS = 5
"""Says how long to wait for earlier readers to leave. The service cannot write meanwhile."""


def known_studies(db: Connection, studies: Collection[Study]) -> set[Study]:
    held = (select(_study(table)).where(_of(table, studies)) for table in _PLACES)
    noted = select(_by_uid(study_patients.c.study_instance_uid)).where(_noted(studies))
    alerted = select(_by_uid(alerts.c.study)).where(alerts.c.study.in_(_uids(studies)))
    return {*db.scalars(union(*held, noted, alerted)), *rated_studies(db, _uids(studies))}


def studies_with_accession(db: Connection, numbers: Collection[str]) -> set[Study]:
    # From the headers, since an interrupted audit leaves files without findings.
    number = JsonText(files.c.header, "accession_number")
    return set(db.scalars(select(_study(files)).where(number.in_(numbers))))


def idle_studies(db: Connection, since: datetime) -> list[Study]:
    """Gives the studies with nothing received, audited, decided or written since then."""
    seen_at = func.coalesce(arrivals.c.received_at, scans.c.started_at)
    events = union_all(
        select(_study(files).label("study"), seen_at.label("at"))
        .select_from(files.join(scans).outerjoin(arrivals))
        # The note of a gap in an archive's listing names no patient, and warns of the gap.
        .where(
            files.c.kind.is_distinct_from(FileKind.UNLISTED)
            | files.c.study_instance_uid.is_not(None)
        ),
        select(_study(decisions), decisions.c.at),
        select(_study(journal), runs.c.started_at).join(runs, runs.c.id == journal.c.run_id),
        select(_study(sampled), literal(datetime.min)).where(sampled.c.sop_instance_uid != _PURGED),
        select(_by_uid(study_patients.c.study_instance_uid), literal(datetime.min)),
    ).subquery()
    idle = select(events.c.study).group_by(events.c.study).having(func.max(events.c.at) <= since)
    return list(db.scalars(idle))


def places_without_patient(db: Connection) -> Iterator[tuple[Study, str]]:
    """Yields each location whose patient only the object itself can tell."""
    noted = study_patients.c.study_instance_uid
    audited = select(_study(files), files.c.location).where(
        files.c.kind.is_distinct_from(FileKind.STRAY),
        files.c.kind.is_distinct_from(FileKind.UNLISTED),
        (files.c.scan_id != RECEIVED) | files.c.study_instance_uid.is_(None),
    )
    left_over = (
        select(_study(table), place).where(
            ~exists().where(files.c.location == place),
            ~exists().where(noted == table.c.study_instance_uid),
        )
        for table, place in _PLACES.items()
        if table is not files
    )
    for study, location in db.execute(union(audited, *left_over).execution_options(yield_per=500)):
        if location != _PURGED.encode():
            yield study, os.fsdecode(location)


def received_files(db: Connection, studies: Collection[Study]) -> list[tuple[Study, Path]]:
    """Says where received files are now, since a row keeps its location when the storage moves."""
    query = select(_study(files), files.c.location).where(_of(files, studies))
    # + 0: go by the study's index
    rows = db.execute(query.where(files.c.scan_id + 0 == RECEIVED)).all()
    storage = storage_folder(db) or Path()
    if rows and on_a_server(db) and not storage.is_dir():
        raise StoreError(f"the received images are in {storage}: purge on the machine that has it")
    return [(study, storage.joinpath(*Path(os.fsdecode(at)).parts[-3:])) for study, at in rows]


def journal_entries(db: Connection, studies: Collection[Study]) -> list[JournalEntry]:
    batches = db.scalars(select(journal.c.batch).where(_of(journal, studies)).distinct()).all()
    return [entry for batch in batches for entry in load_batch(db, batch)]


def in_mid_repair(db: Connection, studies: Collection[Study]) -> set[Study]:
    query = select(_study(journal), journal.c.state).where(_of(journal, studies))
    unsettled = (WriteState.PENDING, WriteState.UNDOING, WriteState.UNSEEN)
    return {study for study, state in db.execute(query) if state in unsettled}


def overruled(db: Connection, studies: Collection[Study]) -> set[Study]:
    """Gives the studies where only a decision stops `fix` from writing the proposed side."""
    latest = select(func.max(decisions.c.id)).where(_of(decisions, studies))
    image = (files.c.location == decisions.c.location) | (
        files.c.sop_instance_uid == decisions.c.sop_instance_uid
    )
    query = select(_study(decisions)).where(
        decisions.c.id.in_(latest.group_by(decisions.c.location)),
        decisions.c.action != Action.WITHDRAW,
        exists()
        .select_from(files.join(findings))
        .where(image, findings.c.verdict + "" == Verdict.MISSING)
        .where(findings.c.proposal.is_distinct_from(decisions.c.side)),
    )
    return set(db.scalars(query))


def count_rows(db: Connection, studies: Collection[Study]) -> Counter[str]:
    chosen = {
        "images": _of(files, studies),
        "decisions": _of(decisions, studies),
        "alerts": _alerts_of(studies),
    }
    return Counter({n: db.scalar(select(func.count()).where(of)) or 0 for n, of in chosen.items()})


def purge_orders(db: Connection, studies: Collection[Study], *, apply: bool) -> int:
    """Counts or deletes the studies' orders. Call it before `delete_rows`."""
    return purge_orders_of(db, _of(files, studies), apply=apply)


def forget_views(db: Connection, studies: Collection[Study]) -> None:
    """Erases from the log what was seen, not who looked or when. Call it before `delete_rows`."""
    of_study = access_log.c.study_digest.in_([study_digest(uid) for uid in _uids(studies)])
    of_case = access_log.c.case_id.in_(select(files.c.id).where(_of(files, studies)))
    db.execute(
        access_log.update().where(of_study | of_case).values(case_id=None, study_digest=None)
    )


def delete_rows(db: Connection, studies: Collection[Study]) -> None:
    touched = db.scalars(select(journal.c.run_id).where(_of(journal, studies)).distinct()).all()
    db.execute(alerts.delete().where(_alerts_of(studies)))
    forget_rated(db, _uids(studies), _of(files, studies))
    db.execute(study_patients.delete().where(_noted(studies)))
    db.execute(write_backs.delete().where(write_backs.c.study_instance_uid.in_(_uids(studies))))
    for table in (journal, decisions, files):
        db.execute(table.delete().where(_of(table, studies)))
    # Blanked, since the pages of a sample go by each image's place in it.
    blank = {"location": _PURGED.encode(), "study_instance_uid": "", "sop_instance_uid": _PURGED}
    db.execute(sampled.update().where(_of(sampled, studies)), blank)
    # `undo --study` recorded the UID, and `fix --output` a folder that may bear the name.
    asked_for = JsonText(runs.c.request, "study").in_(_uids(studies))
    db.execute(runs.update().where(asked_for), {"request": json.dumps({})})
    emptied = runs.c.id.in_(touched) & ~exists().where(journal.c.run_id == runs.c.id)
    db.execute(runs.delete().where(emptied, runs.c.action == "fix"))


def delete_empty_audits(db: Connection) -> None:
    """Deletes the audits that have no files left, since a folder may bear the patient's name."""
    for root in audited_roots(db):
        if not holds_any(db, root):
            unused = ~exists().where(files.c.scan_id == scans.c.id)
            of_root = (scans.c.root == os.fsencode(root)) & (scans.c.id != RECEIVED)
            db.execute(scans.delete().where(of_root, unused))


def scrub(db: Connection) -> bool:
    """Removes the copies of deleted rows. False if a reader that began earlier still holds some.

    Call it outside a transaction.
    """
    spread_changes(db)
    db.execute(monthly_counts.delete().where(*(monthly_counts.c[name] == 0 for name in COUNTED)))
    db.commit()
    return backend_of(db).scrub(db, _READER_SECONDS)


class _StudyKey(TypeDecorator[Study]):
    """Puts a UID after an equals sign, so that one column of bytes can hold a UID or a location."""

    impl, cache_ok = LargeBinary, True

    def process_result_value(self, value: Any, dialect: Dialect) -> Study:
        return value[1:].decode() if value.startswith(b"=") else bytes(value)


def _by_uid(uid: ColumnElement[str]) -> ColumnElement[Study]:
    return type_coerce(AsBytes(literal("=").concat(uid)), _StudyKey())


def _study(table: Table) -> ColumnElement[Study]:
    uid = func.nullif(table.c.study_instance_uid, "")
    return type_coerce(func.coalesce(_by_uid(uid), _PLACES[table]), _StudyKey())


def _of(table: Table, studies: Collection[Study]) -> ColumnElement[bool]:
    places = [study for study in studies if isinstance(study, bytes)]
    return or_(table.c.study_instance_uid.in_(_uids(studies)), _PLACES[table].in_(places))


def _alerts_of(studies: Collection[Study]) -> ColumnElement[bool]:
    of_file = alerts.c.file_id.in_(select(files.c.id).where(_of(files, studies)))
    return alerts.c.study.in_(_uids(studies)) | of_file


def _noted(studies: Collection[Study]) -> ColumnElement[bool]:
    return study_patients.c.study_instance_uid.in_(_uids(studies))


def _uids(studies: Collection[Study]) -> list[str]:
    return [study for study in studies if isinstance(study, str)]
