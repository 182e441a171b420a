"""Journalled writes and their reversal, in any destination.

A batch that fails or is interrupted is always put back as it was. The next plan then starts from
a consistent series, and weighs it afresh.
"""

from collections.abc import Iterator, Sequence

from sqlalchemy import Connection

from sidemark.repair.destination import FAILURES, Content, Destination, cause_of
from sidemark.repair.folder import Folder
from sidemark.repair.outcomes import Outcome, outcome_of
from sidemark.repair.plan import Batch
from sidemark.repair.status import Result
from sidemark.store.cases import Version, follow_write, forget_file, rule_again
from sidemark.store.journal import (
    Entry,
    State,
    batches_in_doubt,
    load_batch,
    record_batch,
    set_state,
)
from sidemark.store.runs import destination_of

Examined = tuple[Content, Version | None]


def destination_for(db: Connection, run_id: int) -> Destination:
    """Where an earlier run wrote."""
    return Folder.of_run(db, destination_of(db, run_id) or {})


def write_batch(
    db: Connection, run_id: int, destination: Destination, batch: Batch
) -> list[Outcome]:
    try:
        writes = [change.prepare(destination) for change in batch]
    except FAILURES as error:
        return [change.outcome(Result.FAILED, _blame(error, batch)) for change in batch]
    entries = record_batch(db, run_id, writes)
    try:
        versions = destination.write(entries)
    except FAILURES as error:
        reason = _blame(error, batch)
        if stuck := _settle(db, destination, entries, interrupted=False):
            reason += f"; the next run will settle it, since putting it back failed: {stuck}"
        return [change.outcome(Result.FAILED, reason) for change in batch]
    for entry, version in zip(entries, versions, strict=True):
        set_state(db, entry, State.WRITTEN, stamp=version.stamp)
        follow_write(db, entry.location, [entry.stamp], version)
        if entry.side and entry.location == entry.source:
            rule_again(db, entry.location)
    db.commit()
    return [outcome_of(e, Result.FIXED, c.reason) for e, c in zip(entries, batch, strict=True)]


def _blame(error: Exception, batch: Sequence[object]) -> str:
    what = "it" if len(batch) == 1 else "its series"
    return f"{what} cannot be written: {cause_of(error)}"


def settle_interrupted(db: Connection) -> Iterator[Outcome]:
    """Put back what a killed run left in doubt. The caller judges the findings again."""
    for batch in batches_in_doubt(db):
        stuck = _settle(db, destination_for(db, batch[0].run_id), batch, interrupted=True)
        for entry in load_batch(db, batch[0].batch):
            if stuck:
                reason = f"an interrupted run cannot be settled: {stuck}"
                yield outcome_of(entry, Result.FAILED, reason)
            elif entry.state is State.UNDONE:
                yield outcome_of(entry, Result.RESTORED, "an interrupted undo was finished")


def _settle(
    db: Connection, destination: Destination, batch: Sequence[Entry], *, interrupted: bool
) -> str | None:
    """Gives the cause if the batch must stay in doubt."""
    try:
        destination.tidy(batch)
        found = [destination.examine(entry) for entry in batch]
        for entry, (content, _) in zip(batch, found, strict=True):
            if content is Content.OTHER and not interrupted:
                set_state(db, entry, State.DROPPED)  # someone else's write is why ours failed
            elif content in (Content.OTHER, Content.GONE):
                set_state(db, entry, State.WRITTEN)  # it may hold our change: undo will look again
        put_back(db, destination, batch, found)
    except FAILURES as error:
        db.rollback()
        return cause_of(error)
    return None


def put_back(
    db: Connection, destination: Destination, batch: Sequence[Entry], found: Sequence[Examined]
) -> None:
    """Restore those entries that are `NEW`, and record them and the `OLD` as such. Commits."""
    examined = list(zip(batch, found, strict=True))
    changed = [entry for entry, (content, _) in examined if content is Content.NEW]
    restored = dict(zip(changed, destination.restore(changed), strict=True))
    for entry, (content, seen) in examined:
        if content not in (Content.OLD, Content.NEW):
            continue
        set_state(db, entry, State.DROPPED if entry.state is State.PENDING else State.UNDONE)
        if now := restored.get(entry, seen):
            follow_write(db, entry.location, [entry.stamp, (seen or now).stamp], now)
        else:
            forget_file(db, entry.location)
    db.commit()
