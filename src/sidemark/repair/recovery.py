"""What earlier runs left open: batches that were cut short, and stores that came late."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from sidemark.repair.destination import FAILURES, cause_of
from sidemark.repair.outcomes import Outcome, outcome_of
from sidemark.repair.places import Places
from sidemark.repair.replacing import Replacing
from sidemark.repair.status import Result
from sidemark.repair.writing import end_if_halted, settle
from sidemark.store.journal import (
    Entry,
    State,
    batches_in_doubt,
    batches_unseen,
    load_batch,
    set_state,
)
from sidemark.store.runs import destination_of

Concerns = Callable[[Entry, Mapping[str, Any]], bool]
"""Is given an entry and its run's destination, and says whether to ask that archive."""


def find_late_stores(db: Connection, places: Places, concerns: Concerns, state: State) -> None:
    """Give this state to what an archive has come to show since it was last looked for. Commits."""
    for batch in batches_unseen(db):
        recorded = destination_of(db, batch[0].run_id) or {}
        if not concerns(batch[0], recorded):
            continue
        place = places.archive(recorded, applying=True)
        with suppress(*FAILURES):  # the next run looks again
            shown = [entry for entry in batch if place.shows(entry)]
            for entry in batch if shown and isinstance(place, Replacing) else shown:
                set_state(db, entry, state)
        db.commit()


def settle_interrupted(
    db: Connection,
    places: Places,
    concerns: Concerns,
    about_to_write: Mapping[str, object] | None = None,
) -> Iterator[Outcome]:
    """Settle what a killed run left in doubt. The caller judges the findings again."""
    for batch in batches_in_doubt(db):
        recorded = destination_of(db, batch[0].run_id) or {}
        if "archive" in recorded and not concerns(batch[0], recorded):
            continue
        place = places.of_run(batch[0].run_id)
        stuck = settle(db, place, batch, interrupted=True)
        settled = {entry.id for entry in batch}
        for entry in (each for each in load_batch(db, batch[0].batch) if each.id in settled):
            if entry.state is State.WRITTEN and isinstance(place, Replacing):
                yield outcome_of(entry, Result.FIXED, "an interrupted fix was finished")
            elif stuck:
                reason = f"an interrupted run cannot be settled: {cause_of(stuck)}"
                yield outcome_of(entry, Result.FAILED, reason)
            elif entry.state is State.UNDONE:
                yield outcome_of(entry, Result.RESTORED, "an interrupted undo was finished")
            elif not about_to_write and entry.state is not State.WRITTEN:
                yield outcome_of(entry, Result.RESTORED, f"as before run {entry.run_id}, cut short")
        if stuck and recorded == about_to_write:
            end_if_halted(stuck)
