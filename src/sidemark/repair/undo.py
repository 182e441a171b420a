"""Puts back, byte for byte, what `fix` changed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from sidemark.archives.settings import ArchiveSettings
from sidemark.audit.moves import reclaim_repairs
from sidemark.common.workers import Progress, unwatched
from sidemark.errors import EditError, SettingError, StoreError
from sidemark.findings.judging import judge_all
from sidemark.repair.destination import (
    FAILURES,
    NO_WAY_BACK,
    Content,
    Examined,
    ReversibleDestination,
    cause_of,
)
from sidemark.repair.outcomes import (
    FileOutcome,
    Listener,
    Result,
    RunResult,
    ignore_outcome,
    outcome_of,
)
from sidemark.repair.writing import (
    DestinationFactory,
    count_outcomes,
    end_if_halted,
    find_late_stores,
    settle_interrupted,
)
from sidemark.store import DEFAULT_DATABASE, journal
from sidemark.store.database import open_database
from sidemark.store.journal import JournalEntry, Run, WriteState

_GONE = "it is no longer there; if its folder has moved, audit the new path first"


def list_runs(db: str | Path = DEFAULT_DATABASE) -> list[Run]:
    """List the runs of `fix` that changed something, oldest first.

    Each has an `id`, `started_at`, and the numbers of files `written` and `undone`.
    """
    with open_database(db) as connection:
        return list(journal.stream_runs(connection))


def undo_fix(
    db: str | Path = DEFAULT_DATABASE,
    *,
    last: bool = False,
    run: int | None = None,
    study: str | None = None,
    archive: str | None = None,
    settings: ArchiveSettings | None = None,
    each: Listener = ignore_outcome,
    progress: Progress = unwatched,
) -> RunResult:
    """Undo the `last` run that changed something, a `run`, or all changes to a `study`.

    A run and a study together mean that run's changes to that study. `each` is called with every
    file's outcome. After an interruption, the same call carries on. A run in an archive is undone
    there with `settings`, whose credentials are sent only if `archive` is its URL.

    Returns the `run`, the `counts` by result, and the number `failed`.
    """
    if (last and run is not None) or not (last or run is not None or study):
        raise SettingError("choose last, a run or a study")
    with (
        open_database(db, write=True) as connection,
        DestinationFactory(connection, archive, settings, progress) as destinations,
    ):
        if run is not None and journal.destination_of(connection, run) is None:
            raise StoreError(f"there is no run {run} of fix: see `sidemark undo --list`")
        if study is not None and not journal.knows_study(connection, study):
            raise StoreError("Sidemark has changed no study with that Study Instance UID")
        reclaim_repairs(connection)
        _find_late_stores(connection, destinations, last, run, study)
        # Kept with the run, or a repeat after an interruption could go on to the run before.
        chosen = journal.last_changing_run(connection) if last else run
        request = {"last": last, "run": run, "study": study}
        begun = journal.begin_run(connection, "undo", request, undoes=chosen)
        if begun.undoes is not None and (
            why := _why_not(connection, begun.undoes, destinations.named)
        ):
            journal.end_run(connection, begun.id)
            raise StoreError(f"run {begun.undoes} {why}")
        nothing_to_undo = last and begun.undoes is None
        batches = (
            () if nothing_to_undo else journal.written_batches(connection, begun.undoes, study)
        )
        undone = (
            each
            for batch in batches
            for each in undo_batch(connection, begun.id, destinations, batch)
        )

        def applies_to(entry: JournalEntry, its: Mapping[str, Any]) -> bool:
            asked = entry.run_id == begun.undoes or entry.study_instance_uid == study
            return not its["new_uid"] and (asked or its["archive"] == destinations.named)

        settled = settle_interrupted(connection, destinations, applies_to)
        counts = count_outcomes(chain(settled, undone), "Restoring", each, progress)
        progress("Judging", 0, None)
        judge_all(connection)
        journal.end_run(connection, begun.id)
        return RunResult(begun.undoes, counts)


def _find_late_stores(
    db: Connection, destinations: DestinationFactory, last: bool, run: int | None, study: str | None
) -> None:
    """Find late stores before the last run is chosen, since one may be all that a run changed."""
    since = (journal.last_changing_run(db) if last else None) or 0

    def applies_to(entry: JournalEntry, its: Mapping[str, Any]) -> bool:
        asked = run in (None, entry.run_id) and study in (None, entry.study_instance_uid)
        return asked and entry.run_id >= since and not its["new_uid"]

    find_late_stores(db, destinations, applies_to, WriteState.WRITTEN)


def _why_not(db: Connection, run_id: int, named: str | None) -> str | None:
    recorded = journal.destination_of(db, run_id) or {}
    if named and recorded.get("archive") != named and recorded.get("kind") != "forwarded":
        return f"did not write to {named}: see `sidemark undo --list`"
    return f"cannot be undone: it {NO_WAY_BACK}" if recorded.get("new_uid") else None


def undo_batch(
    db: Connection,
    undo_id: int,
    destinations: DestinationFactory,
    batch: Sequence[JournalEntry],
    *,
    in_order: bool = False,
) -> Iterator[FileOutcome]:
    """Restore a batch. `in_order` says that the caller has undone all that rests on it."""
    written_to = destinations.of_run(batch[0].run_id)
    try:
        destination = written_to.for_undo(batch[0].run_id)
        if not in_order and (later := _later_run(db, batch[0])):
            raise EditError(f"run {later} has changed its series since: undo that first")
        found = [destination.examine(entry) for entry in batch]
    except FAILURES as error:
        yield from (outcome_of(entry, Result.FAILED, cause_of(error)) for entry in batch)
        return
    examined = list(zip(batch, found, strict=True))
    if altered := [entry for entry, (content, _) in examined if content is Content.OTHER]:
        for entry in batch:
            what = "it" if entry in altered else f"{altered[0].path} of the same series"
            reason = f"someone else has changed {what} since it was fixed"
            yield outcome_of(entry, Result.FAILED, reason)
        return

    for entry, (content, _) in examined:
        if content is not Content.GONE:
            journal.set_state(db, entry, WriteState.UNDOING, undone_by=undo_id)
    db.commit()
    try:
        destination.put_back(batch, found)
    except FAILURES as error:
        _give_up(db, destination, batch, found)
        reason = f"it cannot be restored: {cause_of(error)}"
        yield from (outcome_of(entry, Result.FAILED, reason) for entry in batch)
        end_if_halted(error)
        return
    for entry, (content, version) in examined:
        if content is Content.GONE:
            yield outcome_of(entry, Result.FAILED, _GONE)
        elif content is Content.NEW:
            reason = f"as before run {entry.run_id}{destination.restored_where}"
            yield outcome_of(entry, Result.RESTORED, reason)
        else:
            reason = "it was already as before" if version else "the copy is no longer there"
            yield outcome_of(entry, Result.RESTORED, reason)


def _later_run(db: Connection, entry: JournalEntry) -> int | None:
    """Find a later run that changed the series in the same destination, and may rest on this."""
    ours = _written_to(db, entry.run_id)
    later = {other.run_id for other in journal.written_later_in_series(db, entry)}
    return max((run for run in later if _written_to(db, run) == ours), default=None)


def _written_to(db: Connection, run_id: int) -> object:
    recorded = journal.destination_of(db, run_id) or {}
    return recorded.get("archive") or recorded


def _give_up(
    db: Connection,
    destination: ReversibleDestination,
    batch: Sequence[JournalEntry],
    found: Sequence[Examined],
) -> None:
    """Let an untouched batch stand as written. Any other stays in doubt for the next run."""
    with suppress(*FAILURES):
        destination.tidy(batch)
        if [destination.examine(entry)[0] for entry in batch] == [content for content, _ in found]:
            for entry in batch:
                journal.set_state(db, entry, WriteState.WRITTEN, undone_by=None)
    db.commit()
