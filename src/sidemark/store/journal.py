"""Records each run of `fix` and `undo`, and every write before it is made. It holds no pixels."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal
from uuid import uuid4

from sqlalchemy import ColumnElement, Connection, exists, func, or_, select, true

from sidemark.dicom.patches import Patch, Splice
from sidemark.laterality.series import Attribute, SideAttributes
from sidemark.laterality.sides import Side
from sidemark.store.profiles import latest_version
from sidemark.store.schema import Fact, journal, read_fact, runs, save_fact
from sidemark.store.sql import AnyRow, add_row, is_id, now

_PLACES = ("path", "source", "location")
_FILL = "fill"  # the action of a run in which the service writes on the way to the archive
WRITE_BACK, UNDO_ASKED = "write_back", "undo_asked"
"""These are the actions of the runs in which the service writes to the PACS, and undoes there."""
_BY_COMMAND = runs.c.action.not_in([_FILL, WRITE_BACK, UNDO_ASKED])
BY_THE_SERVICE = exists().where(runs.c.id == journal.c.run_id, runs.c.action == _FILL)
_NEWEST = select(runs).order_by(runs.c.id.desc()).limit(1)


class WriteState(StrEnum):
    PENDING = "pending"  # About to be written. After an interruption, the object may be old or new.
    WRITTEN = "written"
    DROPPED = "dropped"
    """The write failed or was interrupted, and the object is as it was."""
    UNSEEN = "unseen"
    """It was sent to an archive that did not show it, but may yet."""
    UNDOING = "undoing"
    """It is about to be restored. After an interruption, the object may be old or new."""
    UNDONE = "undone"
    AWAY = "away"
    """It was written to a file that has gone. It counts as written again if the file comes back."""


# It may be in the middle of such a write, so no job settles one.
_FILLING = (journal.c.state == WriteState.PENDING) & BY_THE_SERVICE
_IN_DOUBT = journal.c.state.in_([WriteState.PENDING, WriteState.UNDOING]) & ~_FILLING


@dataclass(frozen=True)
class Write:
    """Describes one write. The `journal` table explains the fields."""

    path: str
    source: str
    source_stamp: str
    location: str
    stamp: str
    created: bool
    study_instance_uid: str
    series_instance_uid: str
    sop_instance_uid: str
    side: Side | None
    decision_id: int | None
    before: SideAttributes
    after: SideAttributes
    patch: Patch
    old_digest: str
    new_digest: str  # SHA-256, of the whole object


@dataclass(frozen=True)
class JournalEntry(Write):
    id: int
    run_id: int
    batch: str
    state: WriteState


@dataclass(frozen=True)
class StartedRun:
    id: int
    undoes: int | None
    after_interruption: bool  # whether the run before it, or its own first part, was cut short


@dataclass(frozen=True)
class Run:
    """Describes a run of `fix`."""

    id: int
    started_at: datetime
    finished: bool
    destination: dict[str, Any]
    written: int  # files that it changed, and that have not been changed back
    undone: int
    profile: int | None  # the latest version of the site's profile with which it wrote

    def as_json(self) -> dict[str, object]:
        return {
            "run": self.id,
            "started_at": self.started_at.isoformat(),
            "finished": self.finished,
            "output": self.destination.get("output"),
            "archive": self.destination.get("archive"),
            "new_uid": self.destination.get("new_uid", False),
            "filled": self.destination["kind"] == "forwarded",
            "written": self.written,
            "undone": self.undone,
            "profile": self.profile,
        }


def chosen_attribute(db: Connection) -> Attribute:
    """Gives the site's choice, which the database keeps so that every path follows it."""
    return Attribute((read_fact(db, Fact.ATTRIBUTE) or b"").decode() or Attribute.IMAGE)


def choose_attribute(db: Connection, attribute: Attribute) -> None:
    save_fact(db, Fact.ATTRIBUTE, attribute.encode())


def record_batch(db: Connection, run_id: int, writes: Iterable[Write]) -> list[JournalEntry]:
    """Records writes and commits, so that the entries are on disk before anything is written."""
    name = uuid4().hex
    batch = {"run_id": run_id, "batch": name, "state": WriteState.PENDING, "written_at": now()}
    profile = {"profile": latest_version(db) or None}
    db.execute(journal.insert(), [_row(write) | batch | profile for write in writes])
    db.commit()
    return load_batch(db, name)


def load_batch(db: Connection, name: str) -> list[JournalEntry]:
    return _entries(db, journal.c.batch == name)


def set_state(db: Connection, entry: JournalEntry, state: WriteState, **columns: object) -> None:
    if state is WriteState.UNDONE:
        columns["undone_at"] = now()
    db.execute(journal.update().where(journal.c.id == entry.id).values(state=state, **columns))


def record_altered(db: Connection, entry: JournalEntry, digest: str) -> None:
    """Takes for the new version what an archive stored, though it was sent another. Commits."""
    db.execute(journal.update().where(journal.c.id == entry.id).values(new_digest=digest))
    db.commit()


def supersede(db: Connection, entry: JournalEntry) -> None:
    """Drops the earlier unseen entries of an image that was sent again: the latest watches it."""
    earlier = (journal.c.source == os.fsencode(entry.source), journal.c.id < entry.id)
    for each in _entries(db, *earlier):
        if each.state is WriteState.UNSEEN:
            set_state(db, each, WriteState.DROPPED)


def batches_in_doubt(db: Connection) -> list[list[JournalEntry]]:
    return list(_batches(db, _IN_DOUBT))


def fills_in_doubt(db: Connection) -> list[list[JournalEntry]]:
    return list(_batches(db, _FILLING))


def entries_for_image(db: Connection, studies: Collection[str], uid: str) -> list[JournalEntry]:
    """Gives the entries, oldest first, of every copy with this UID in one of these studies."""
    return _entries(
        db, journal.c.study_instance_uid.in_(studies), journal.c.sop_instance_uid == uid
    )


def undone_by_command(db: Connection, decision_id: int) -> bool:
    """Says whether `sidemark undo` has taken back what was written for a decision."""
    undone = (journal.c.decision_id == decision_id) & (runs.c.id == journal.c.undone_by)
    return bool(db.scalar(select(exists().where(undone, _BY_COMMAND))))


def batches_unseen(db: Connection) -> Iterator[list[JournalEntry]]:
    return _batches(db, journal.c.state == WriteState.UNSEEN)


def written_batches(
    db: Connection, run_id: int | None, study: str | None
) -> Iterator[list[JournalEntry]]:
    """Yields standing writes by batch, newest first, so that the caller can commit in between."""
    written = _written(run_id, study)
    older: ColumnElement[bool] = true()
    newest = select(journal.c.batch).order_by(journal.c.id.desc()).limit(1)
    while batch := db.scalar(newest.where(*written, older)):
        entries = load_batch(db, batch)
        older = journal.c.id < entries[0].id
        yield [entry for entry in entries if entry.state is WriteState.WRITTEN]


def count_written(db: Connection, run_id: int | None, study: str | None) -> int:
    return db.execute(select(func.count()).where(*_written(run_id, study))).scalar_one()


def knows_study(db: Connection, study: str) -> bool:
    return db.scalar(select(journal.c.id).where(journal.c.study_instance_uid == study)) is not None


def studies_written(db: Connection, run_id: int) -> set[str]:
    """Gives the studies that a run wrote: by UID, or by location for an image with no study."""
    keys = select(journal.c.study_instance_uid, journal.c.source).where(*_written(run_id, None))
    return {study or os.fsdecode(source) for study, source in db.execute(keys)}


def entries_from(db: Connection, source: str) -> list[JournalEntry]:
    """Gives every write to an audited image and its copies, whatever became of it, oldest first."""
    return _entries(db, journal.c.source == os.fsencode(source))


def written_from(db: Connection, source: str) -> list[JournalEntry]:
    """Gives what stands of the writes to an audited image and its copies, oldest first."""
    return [entry for entry in entries_from(db, source) if entry.state is WriteState.WRITTEN]


def written_later_in_series(db: Connection, entry: JournalEntry) -> list[JournalEntry]:
    if not (entry.study_instance_uid and entry.series_instance_uid):
        return []
    # Undoing the last run need not search a study's entries once for each of its images.
    later = select(runs.c.id).where(runs.c.id > entry.run_id, runs.c.action != "undo")
    if db.scalar(later.limit(1)) is None:
        return []
    return _entries(
        db,
        journal.c.study_instance_uid == entry.study_instance_uid,
        journal.c.series_instance_uid == entry.series_instance_uid,
        journal.c.run_id > entry.run_id,
        journal.c.state == WriteState.WRITTEN,
    )


def begin_run(
    db: Connection,
    action: Literal["fix", "undo"],
    request: Mapping[str, object],
    *,
    destination: Mapping[str, object] | None = None,
    undoes: int | None = None,
) -> StartedRun:
    """Carries on the latest run if it was cut short and was asked the same. Commits."""
    asked = {
        "action": action,
        "request": json.dumps(request, default=str, sort_keys=True),
        "destination": destination and json.dumps(destination, sort_keys=True),
    }
    latest = db.execute(_NEWEST.where(_BY_COMMAND)).first()
    cut_short = latest if latest and latest.finished_at is None else None
    if cut_short and all(getattr(cut_short, key) == value for key, value in asked.items()):
        return StartedRun(cut_short.id, cut_short.undoes, after_interruption=True)
    row = asked | {"undoes": undoes, "started_at": now()}
    run_id = add_row(db, runs, row)
    db.commit()
    return StartedRun(run_id, undoes, after_interruption=cut_short is not None)


def todays_fill_run(db: Connection, archive: str) -> int:
    """Gives the one run of this UTC day for an archive's fills. The caller commits."""
    where = {"kind": "forwarded", "archive": archive, "new_uid": False}
    asked = {"action": _FILL, "request": "{}", "destination": json.dumps(where, sort_keys=True)}
    latest = db.execute(_NEWEST.filter_by(**asked)).first()
    if latest and latest.started_at.date() == now().date():
        return int(latest.id)
    row = asked | {"started_at": now(), "finished_at": now()}
    return add_row(db, runs, row)


def todays_run(db: Connection, action: str, destination: Mapping[str, object] | None) -> int:
    """Gives the service's run of this UTC day, or a new one if a command has run since. Commits.

    Undo takes a run with a higher number for a later one, so no run may span another's writes.
    """
    where = destination and json.dumps(destination, sort_keys=True)
    asked = {"action": action, "request": "{}", "destination": where}
    latest = db.execute(_NEWEST.where(_BY_COMMAND | (runs.c.action == action))).first()
    same = latest and (latest.action, latest.destination) == (action, where)
    if latest and same and latest.started_at.date() == now().date():
        run_id = int(latest.id)
    else:
        run_id = add_row(db, runs, asked | {"started_at": now()})
    end_run(db, run_id)
    return run_id


def filled_archives(db: Connection) -> set[str]:
    stored = db.scalars(select(runs.c.destination).where(runs.c.action == _FILL).distinct())
    return {json.loads(each)["archive"] for each in stored}


def end_run(db: Connection, run_id: int) -> None:
    """Marks a run as finished, and commits."""
    db.execute(runs.update().where(runs.c.id == run_id).values(finished_at=now()))
    db.commit()


def last_changing_run(db: Connection) -> int | None:
    """Gives the latest run with a change that stands, or that an interruption left in doubt.

    Never one of the service's, which can write between a person's fix and their undo.
    """
    standing = journal.c.state.in_([WriteState.PENDING, WriteState.WRITTEN, WriteState.UNDOING])
    changed = select(journal.c.id).where(journal.c.run_id == runs.c.id, standing).exists()
    latest: int | None = db.scalar(
        select(runs.c.id).where(changed, _BY_COMMAND).order_by(runs.c.id.desc()).limit(1)
    )
    return latest


def destination_of(db: Connection, run_id: int) -> dict[str, Any] | None:
    """Says where a run of `fix` wrote, or gives None if there is no such run."""
    stored = db.scalar(select(runs.c.destination).where(is_id(runs.c.id, run_id)))
    return json.loads(stored) if stored else None


def stream_runs(db: Connection) -> Iterator[Run]:
    """Yields the runs of `fix` that changed something, oldest first."""
    written, undone = (
        select(func.count())
        .where(journal.c.run_id == runs.c.id, journal.c.state.in_(states))
        .scalar_subquery()
        for states in ([WriteState.WRITTEN, WriteState.UNDOING], [WriteState.UNDONE])
    )
    profile = select(func.max(journal.c.profile)).where(journal.c.run_id == runs.c.id)
    query = select(runs, written.label("written"), undone.label("undone")).order_by(runs.c.id)
    query = query.add_columns(profile.scalar_subquery().label("profile"))
    for row in db.execute(query.where(or_(written > 0, undone > 0))):
        started, finished = row.started_at.replace(tzinfo=UTC), row.finished_at is not None
        destination = json.loads(row.destination)
        yield Run(row.id, started, finished, destination, row.written, row.undone, row.profile)


def _batches(db: Connection, which: ColumnElement[bool]) -> Iterator[list[JournalEntry]]:
    for batch in db.scalars(select(journal.c.batch).where(which).distinct()).all():
        yield _entries(db, which, journal.c.batch == batch)


def _written(run_id: int | None, study: str | None) -> list[ColumnElement[bool]]:
    chosen = ((journal.c.run_id, run_id), (journal.c.study_instance_uid, study))
    narrowed = [column == value for column, value in chosen if value is not None]
    return [journal.c.state == WriteState.WRITTEN, *narrowed]


def _entries(db: Connection, *which: ColumnElement[bool]) -> list[JournalEntry]:
    return [_entry(row) for row in db.execute(select(journal).where(*which).order_by(journal.c.id))]


def _row(write: Write) -> dict[str, object]:
    splices = [(each.offset, each.old.hex(), each.new.hex()) for each in write.patch.splices]
    return (
        vars(write)
        | {name: os.fsencode(getattr(write, name)) for name in _PLACES}
        | {name: json.dumps(vars(getattr(write, name))) for name in ("before", "after")}
        | {"patch": json.dumps(splices)}
    )


def _entry(row: AnyRow) -> JournalEntry:
    values = {field.name: getattr(row, field.name) for field in fields(JournalEntry)}
    values |= {name: os.fsdecode(values[name]) for name in _PLACES}
    values |= {name: SideAttributes(**json.loads(values[name])) for name in ("before", "after")}
    splices = (Splice(at, *map(bytes.fromhex, pair)) for at, *pair in json.loads(row.patch))
    values |= {"patch": Patch(tuple(splices)), "side": row.side and Side(row.side)}
    values["state"] = WriteState(row.state)
    return JournalEntry(**values)
