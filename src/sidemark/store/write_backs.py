"""Keeps the queue of approvals to write to the PACS, and of writes to undo there.

An image has at most one entry, which is for the latest decision on it. Entries are made and removed
in the transaction that changes its status, so a kill loses none. Times are UTC.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, func, select

from sidemark.store.journal import undone_by_command
from sidemark.store.schema import Fact, facts, read_fact, save_fact, write_backs
from sidemark.store.sql import now, upsert

_FIRST_RETRY, _LONGEST_RETRY = timedelta(seconds=30), timedelta(hours=1)


@dataclass(frozen=True)
class WriteBackTarget:
    """Names the archive that the service writes decisions to, and how long it waits first."""

    url: str
    delay_seconds: float


@dataclass(frozen=True)
class WriteBack:
    study_instance_uid: str
    sop_instance_uid: str
    decision_id: int
    undo: bool
    due_at: datetime
    failures: int = 0
    cause: str | None = None  # of the last failure or, with none, of an outage that it waits for


def write_back_target(db: Connection) -> WriteBackTarget | None:
    """Gives where decisions go by the settings of the last `serve`, or None if that is off."""
    stored = read_fact(db, Fact.WRITE_BACK)
    return WriteBackTarget(**json.loads(stored)) if stored else None


def set_write_back_target(db: Connection, target: WriteBackTarget | None) -> None:
    """Records the settings. If they name another archive, the queue is to be made anew."""
    before = write_back_target(db)
    if (before and before.url) != (target and target.url):
        db.execute(write_backs.delete())
        db.execute(facts.delete().where(facts.c.name == Fact.STATUSES))
    if target != before:
        save_fact(db, Fact.WRITE_BACK, json.dumps(asdict(target)).encode() if target else b"")


def keep_queued(
    db: Connection,
    target: WriteBackTarget,
    study: str,
    approvals: Mapping[str, int],
    standing: Mapping[str, int | None],
) -> None:
    """Queues a study's `approvals`, which are decisions by UID, and drops every other write.

    A new one puts off the others, so that a series is changed in one go. An undo stays while its
    decision is the one `standing` on its image. So does an entry whose image is being read again.
    """
    queued = {entry.sop_instance_uid: entry for entry in queued_in(db, study)}
    for uid, entry in queued.items():
        if uid in standing and entry.decision_id != (standing if entry.undo else approvals).get(
            uid
        ):
            remove(db, entry)
    due = now() + timedelta(seconds=target.delay_seconds)
    known = {entry.decision_id for entry in queued.values()}
    new = {
        uid: id_
        for uid, id_ in approvals.items()
        if id_ not in known and not undone_by_command(db, id_)
    }
    for uid, decision_id in new.items():
        upsert(db, write_backs, vars(WriteBack(study, uid, decision_id, False, due)))
    if new:
        writes = write_backs.c.study_instance_uid == study, ~write_backs.c.undo
        db.execute(write_backs.update().where(*writes), {"due_at": due})


def queue_undo(db: Connection, study: str, uid: str, decision_id: int) -> None:
    upsert(db, write_backs, vars(WriteBack(study, uid, decision_id, True, now())))


def queued_in(db: Connection, study: str) -> list[WriteBack]:
    rows = db.execute(select(write_backs).where(write_backs.c.study_instance_uid == study))
    return [WriteBack(**row._asdict()) for row in rows]


def next_due(db: Connection) -> list[WriteBack]:
    """Gives what is due of the study that has waited longest."""
    at, study = now(), write_backs.c.study_instance_uid
    first = select(study).where(write_backs.c.due_at <= at).order_by(write_backs.c.due_at)
    uid = db.scalar(first.limit(1))
    return [entry for entry in queued_in(db, uid) if entry.due_at <= at] if uid else []


def remove(db: Connection, entry: WriteBack) -> None:
    db.execute(write_backs.delete().where(*_is(entry)))


def postpone(db: Connection, entries: Iterable[WriteBack], seconds: float, cause: str) -> None:
    later = {"due_at": now() + timedelta(seconds=seconds)}
    for entry in entries:
        why = {} if entry.failures else {"cause": cause}
        db.execute(write_backs.update().where(*_is(entry)), later | why)


def record_failure(db: Connection, entry: WriteBack, cause: str) -> None:
    pause = min(_FIRST_RETRY * 2 ** min(entry.failures, 10), _LONGEST_RETRY)
    failed = {"failures": entry.failures + 1, "cause": cause, "due_at": now() + pause}
    db.execute(write_backs.update().where(*_is(entry)), failed)


def record_outage(db: Connection, cause: str | None) -> None:
    """Notes on all that is due why it waits, or with None that it no longer does."""
    waiting = write_backs.c.failures == 0, write_backs.c.due_at <= now()
    other = write_backs.c.cause.is_distinct_from(cause)
    db.execute(write_backs.update().where(*waiting, other), {"cause": cause})


def retry_failed(db: Connection) -> None:
    db.execute(write_backs.update().where(write_backs.c.failures > 0), {"due_at": now()})


def count_queued(db: Connection) -> tuple[int, int]:
    """Counts the entries, and those among them that have failed."""
    failed = func.count().filter(write_backs.c.failures > 0)
    total, failures = db.execute(select(func.count(), failed).select_from(write_backs)).one()
    return total, failures


def _is(entry: WriteBack) -> list[ColumnElement[bool]]:
    """Selects the entry, but not one for a decision that has been made since it was read."""
    names = ("study_instance_uid", "sop_instance_uid", "decision_id")
    return [write_backs.c[name] == getattr(entry, name) for name in names]
