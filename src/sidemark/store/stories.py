"""Loads one image's arrivals and writes, for its story."""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, func, select

from sidemark.laterality.series import LETTERS
from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import HeaderFacts
from sidemark.store.evidence import decode_header
from sidemark.store.journal import WriteState
from sidemark.store.schema import arrivals, files, journal, runs
from sidemark.store.sql import AnyRow

_LATER = arrivals.alias()


@dataclass(frozen=True)
class PastArrival:
    at: datetime
    latest_at: datetime
    station: str
    recorded: str | None
    replaced_by: int | None
    replaced_at: datetime | None  # when the console sent it corrected, under a new UID


@dataclass(frozen=True)
class PastWrite:
    """Describes a write that was made, for an image's story."""

    run_id: int
    state: WriteState
    location: str
    side: Side | None
    approved: bool  # whether a person gave the side
    archive: str | None  # None in a folder
    filled: bool
    new_uid: bool
    written_at: datetime
    undone_at: datetime | None


def arrivals_among(db: Connection, file_ids: Collection[int]) -> list[PastArrival]:
    """Gives those of these files that were received, in the order of their arrival."""
    query = select(arrivals, files.c.header, _LATER.c.received_at.label("replaced_at"))
    query = query.join_from(arrivals, files).where(files.c.id.in_(file_ids))
    query = query.outerjoin(_LATER, _LATER.c.file_id == arrivals.c.replaced_by)
    found = []
    for row in db.execute(
        query.where(files.c.header.is_not(None)).order_by(arrivals.c.received_at)
    ):
        header, first = decode_header(row.header), row.received_at.replace(tzinfo=UTC)
        found.append(
            PastArrival(
                first,
                row.latest_at.replace(tzinfo=UTC) if row.latest_at else first,
                header.station,
                _arrived_with(db, row.file_id, header),
                row.replaced_by,
                row.replaced_at and row.replaced_at.replace(tzinfo=UTC),
            )
        )
    return found


def past_writes(db: Connection, study: str, uid: str, location: str) -> list[PastWrite]:
    """Gives the writes to any copy of an image, oldest first, even those that were undone."""
    here, undo = journal.c.location == os.fsencode(location), runs.alias()
    ours = (journal.c.sop_instance_uid == uid) | here if uid else here
    made = journal.c.state.in_([WriteState.WRITTEN, WriteState.UNDOING, WriteState.UNDONE])
    # Entries from before format 6 have only their runs' times.
    times = (
        func.coalesce(journal.c.written_at, runs.c.started_at).label("written"),
        func.coalesce(journal.c.undone_at, undo.c.started_at).label("undone"),
    )
    rows = db.execute(
        select(*journal.c["run_id", "state", "location", "side", "decision_id"], *times)
        .add_columns(runs.c.destination)
        .join_from(journal, runs, runs.c.id == journal.c.run_id)
        .outerjoin(undo, undo.c.id == journal.c.undone_by)
        .where(journal.c.study_instance_uid == study, ours, made)
        .order_by(journal.c.id)
    )
    return list(map(_past_write, rows))


def _arrived_with(db: Connection, file_id: int, header: HeaderFacts) -> str | None:
    """Gives the side that a received file recorded before Sidemark wrote into it."""
    written = journal.join(files, files.c.location == journal.c.source)
    first = select(journal.c.before).select_from(written).where(files.c.id == file_id)
    if before := db.scalar(first.order_by(journal.c.id).limit(1)):
        letters = json.loads(before)
        letter = letters["image_laterality"] or letters["laterality"]
        return next((side for side, its in LETTERS.items() if its == letter), None)
    return next((claim.side for claim in header.recorded), None)


def _past_write(row: AnyRow) -> PastWrite:
    where, undone = json.loads(row.destination), row.state == WriteState.UNDONE
    return PastWrite(
        row.run_id,
        WriteState(row.state) if undone else WriteState.WRITTEN,
        os.fsdecode(row.location),
        row.side and Side(row.side),
        approved=row.decision_id is not None,
        archive=where.get("archive"),
        filled=where["kind"] == "forwarded",
        new_uid=where.get("new_uid", False),
        written_at=row.written.replace(tzinfo=UTC),
        undone_at=row.undone.replace(tzinfo=UTC) if undone and row.undone else None,
    )
