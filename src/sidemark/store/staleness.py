"""Marks the findings that may no longer follow from the evidence.

Triggers note each change of a file in `changes`. From there it is spread to all the files that it
bears on, in `stale`. A mark goes only in the transaction that judges its study, so an interruption
loses none.
"""

import json
from collections.abc import Iterator
from itertools import accumulate

from sqlalchemy import Connection, Select, func, or_, select, true

from sidemark.laterality.findings import Obstacle, Verdict
from sidemark.store.connections import after_changing, take_write_lock
from sidemark.store.evidence import FileFilter
from sidemark.store.profiles import latest_version
from sidemark.store.schema import (
    Fact,
    changes,
    files,
    findings,
    read_fact,
    save_fact,
    scans,
    stale,
    state_markers,
    station_events,
)
from sidemark.store.self_test import count_self_test, load_failures
from sidemark.store.sql import insert
from sidemark.store.stations import latest_event, load_stations, proven_stations

_CHANGES_AT_ONCE = 20_000
_FILES_IN_A_PAGE = 500


def mark_stale(db: Connection, which: FileFilter) -> None:
    _mark(db, select(files.c.id).where(which))


def unmark_stale(db: Connection, which: FileFilter) -> None:
    db.execute(stale.delete().where(stale.c.file_id.in_(select(files.c.id).where(which))))


def mark_for_rules(db: Connection, digest: bytes) -> None:
    """Marks every file, if other rules made the findings."""
    if read_fact(db, Fact.RULES) != digest:
        mark_stale(db, true())
        save_fact(db, Fact.RULES, digest)


def mark_for_profile(db: Connection) -> None:
    """Marks every file, if another version of the site's profile made the findings."""
    version = b"%d" % latest_version(db)
    if (read_fact(db, Fact.PROFILE) or b"0") != version:
        mark_stale(db, true())
        save_fact(db, Fact.PROFILE, version)


def mark_for_self_test(db: Connection) -> None:
    """Counts the self-test. If its failures have changed, stores them and marks their findings."""
    failed = count_self_test(db).failed
    db.commit()  # counting holds no lock
    if frozenset(failed) != load_failures(db):
        cleared = findings.c.route.is_not(None) | (findings.c.obstacle == Obstacle.SELF_TEST)
        _mark(db, select(findings.c.file_id).where(cleared))
        save_fact(db, Fact.FAILURES, json.dumps(failed).encode())
    db.commit()


def mark_for_holds(db: Connection) -> None:
    """Marks the files of the stations that have been held or cleared since the last time."""
    take_write_lock(db)
    applied, latest = int(read_fact(db, Fact.HOLDS) or 0), latest_event(db) or 0
    if applied != latest:
        stations = select(station_events.c.station).where(station_events.c.id > applied)
        _mark(db, select(findings.c.file_id).where(findings.c.station.in_(stations)))
        save_fact(db, Fact.HOLDS, b"%d" % latest)


def mark_for_counts(db: Connection, finishing: int | None) -> None:
    """Marks the findings that must begin or cease to wait for their station's count of sides."""
    take_write_lock(db)
    stations, before = load_stations(db), proven_stations(db)
    proven = {name for name, station in stations.items() if station.proven}
    waiting = {name for name, station in stations.items() if not station.held} - proven
    unfinished = select(scans.c.id).where(scans.c.finished_at.is_(None))
    its_scan = select(files.c.scan_id).where(files.c.id == findings.c.file_id).scalar_subquery()
    # With "", so that SQLite goes by the few stations, and not by the verdict.
    missing = select(findings.c.file_id).where(findings.c.verdict + "" == Verdict.MISSING)
    if proven != before:
        _mark(db, missing.where(findings.c.station.in_(proven ^ before)))
        save_fact(db, Fact.PROVEN, json.dumps(sorted(proven)).encode())
    cleared = findings.c.automatic | findings.c.failed_sample.is_not(None)
    begins = cleared & its_scan.in_(unfinished) & its_scan.is_distinct_from(finishing)
    ceases = ~cleared & (its_scan == finishing)
    _mark(db, missing.where(findings.c.station.in_(waiting), begins | ceases))


def spread_changes(db: Connection) -> None:
    """Marks all that the changes bear on, committing as it goes. No removed file's UID is left."""
    after_changing(db, db.scalar(select(func.count()).select_from(changes)) or 0)
    study, uid = files.c["study_instance_uid", "sop_instance_uid"]
    more = True
    while more:
        take_write_lock(db)
        ids = select(changes.c.id).order_by(changes.c.id)
        beyond = db.scalar(ids.offset(_CHANGES_AT_ONCE).limit(1))
        page = changes.c.id < beyond if (more := beyond is not None) else true()
        its_file, its_study, its_uid = (
            select(changes.c[name]).where(page) for name in ("file_id", study.name, uid.name)
        )
        drawn_on = select(state_markers.c.sop_instance_uid).where(
            state_markers.c.file_id.in_(its_file)
        )
        for which in (
            files.c.id.in_(its_file),
            study.in_(its_study),
            uid.in_(its_uid),
            uid.in_(drawn_on),
        ):
            mark_stale(db, which)
        db.execute(changes.delete().where(page))
        db.commit()


def stale_pages(db: Connection) -> Iterator[FileFilter]:
    """Yields a few whole studies at a time, under the write lock. The caller unmarks them."""
    study, last = files.c.study_instance_uid, 0
    its_study = select(study).where(files.c.id == stale.c.file_id).scalar_subquery()
    marked = select(stale.c.file_id, its_study).order_by(stale.c.file_id).limit(_FILES_IN_A_PAGE)
    while True:
        take_write_lock(db)
        if not (rows := db.execute(marked.where(stale.c.file_id > last)).all()):
            return
        counted = select(study, func.count()).where(study.in_({uid for _, uid in rows} - {None}))
        sizes = dict(db.execute(counted.group_by(study)).all())
        so_far = accumulate(sizes.pop(uid, 0) if uid else 1 for _, uid in rows)
        page = rows[: max(1, sum(size <= _FILES_IN_A_PAGE for size in so_far))]
        last = page[-1].file_id
        alone = [file_id for file_id, uid in page if uid is None]
        yield or_(study.in_({uid for _, uid in page} - {None}), files.c.id.in_(alone))


def _mark(db: Connection, file_ids: Select[int]) -> None:
    db.execute(insert(db, stale).from_select(["file_id"], file_ids).on_conflict_do_nothing())
