"""Overwrites one batch in an archive while the next is planned, journalled and its originals kept.

The stores stay one at a time, and each is read back before the next begins, so a run still stops at
the first image that the archive mishandles. Only the caller's thread touches the database.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import NoReturn

from sqlalchemy import Connection

from sidemark.common.background import in_background
from sidemark.errors import SidemarkError
from sidemark.repair.destination import FAILURES, Destination
from sidemark.repair.outcomes import FileOutcome, Result
from sidemark.repair.plan import Batch
from sidemark.repair.write_back import OverwritingDestination
from sidemark.repair.writing import conclude_batch, journal_batch, write_batch
from sidemark.store.cases import Version
from sidemark.store.journal import JournalEntry, WriteState, set_state


class OverlappingWriter:
    """Gives outcomes in order, but may hold back a batch's until the next call."""

    def __init__(self, db: Connection, run_id: int, destination: Destination) -> None:
        self._db, self._run_id, self._destination = db, run_id, destination
        self._under_way: tuple[Destination, Iterator[FileOutcome]] | None = None
        self._afterwards: list[Callable[[], None]] = []
        self._last_was_fixed = False

    def write(self, batch: Batch) -> Iterator[FileOutcome]:
        db, destination = self._db, self._destination
        if not (isinstance(destination, OverwritingDestination) and self._may_overlap(destination)):
            yield from self.finish()
            yield from self._noting(write_batch(db, self._run_id, destination, batch))
            return
        own = copy(destination)  # planning the next study changes the original
        entries, refused = journal_batch(db, self._run_id, own, batch)
        send: Callable[[], list[Version]] = partial(own.send_kept, entries)
        try:
            own.keep_originals(entries)
        except FAILURES as error:
            send = partial(_fail, error)
        yield from self._finish_or_drop(entries)
        yield from refused
        if entries:
            written = partial(own.noting_alterations, in_background(send).result)
            self._under_way = own, conclude_batch(db, self._run_id, own, batch, entries, written)

    def finish(self) -> Iterator[FileOutcome]:
        """Wait for the batch that is under way, and record it."""
        if under_way := self._under_way:
            (own, outcomes), self._under_way = under_way, None
            yield from self._noting(outcomes)
            self._destination.moves_series |= own.moves_series
        while self._afterwards:
            self._afterwards.pop(0)()

    def afterwards(self, action: Callable[[], None]) -> None:
        """Call `action` once all that was given so far is recorded."""
        self._afterwards.append(action) if self._under_way else action()

    def _may_overlap(self, destination: OverwritingDestination) -> bool:
        return self._last_was_fixed and destination.has_room_to_plan

    def _noting(self, outcomes: Iterator[FileOutcome]) -> Iterator[FileOutcome]:
        for outcome in outcomes:
            self._last_was_fixed = outcome.result is Result.FIXED
            yield outcome

    def _finish_or_drop(self, unsent: Sequence[JournalEntry]) -> Iterator[FileOutcome]:
        try:
            yield from self.finish()
        except (SidemarkError, KeyboardInterrupt):
            self._db.rollback()
            for entry in unsent:
                set_state(self._db, entry, WriteState.DROPPED)
            self._db.commit()
            raise


def _fail(error: Exception) -> NoReturn:
    raise error
