"""Opens a run's destination, writes batches to it, and settles those that were left in doubt."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from sidemark.archives.addresses import Address
from sidemark.archives.protocol import ArchiveError, UnavailableError
from sidemark.archives.remote import open_archive
from sidemark.archives.settings import ArchiveSettings
from sidemark.common.workers import Progress
from sidemark.errors import StoreError
from sidemark.repair.archive import ArchiveDestination, ArchiveWriter
from sidemark.repair.destination import (
    FAILURES,
    Destination,
    HaltError,
    LateralityKeptError,
    cause_of,
)
from sidemark.repair.folder import FolderDestination
from sidemark.repair.originals import Originals
from sidemark.repair.outcomes import FileOutcome, Listener, Result, outcome_of
from sidemark.repair.plan import Batch, to_new_series
from sidemark.repair.write_back import (
    ForwardedDestination,
    OverwritingDestination,
    ReplacingDestination,
)
from sidemark.store import journal
from sidemark.store.cases import Case, Version
from sidemark.store.connections import originals_folder, take_write_lock
from sidemark.store.journal import JournalEntry, WriteState
from sidemark.store.orders import load_exams
from sidemark.store.scans import audited_archives

_MOST_DIMSE_CONNECTIONS = 2
"""Stores take a third association. With over four, idle ones make Orthanc stall everyone."""
_REORDERED = "its order came or changed after the write was planned"
EntryFilter = Callable[[JournalEntry, Mapping[str, Any]], bool]
"""It is given an entry and its run's destination, and says whether to ask that archive."""


class HaltedError(ArchiveError):
    """Ends a run, because the archive does not store as its policy needs."""


class DestinationFactory(ExitStack):
    """Connects to an archive when it is first needed. Only the `named` one gets the credentials."""

    def __init__(
        self,
        db: Connection,
        named: str | None,
        settings: ArchiveSettings | None,
        progress: Progress,
    ) -> None:
        super().__init__()
        self.named = None if named is None else Address.parse(named).url
        audited = audited_archives(db)
        if self.named and self.named not in {*audited, *journal.filled_archives(db)}:
            known = f", but of {', '.join(audited)}" if audited else ""
            raise StoreError(f"the database holds no audit of {self.named}{known}")
        self._db, self._progress = db, progress
        self._settings = settings or ArchiveSettings()
        self._open: dict[str, ArchiveWriter] = {}

    def chosen(
        self, output: str | Path | None, *, new_uid: bool, applying: bool
    ) -> tuple[Destination, dict[str, object]]:
        """Give the destination that the options of `fix` name, and how a run records it."""
        if self.named:
            recorded = {"kind": "archive", "archive": self.named, "new_uid": new_uid}
            return self.archive(recorded, applying=applying), recorded
        folder = FolderDestination.checked(self._db, output, self._progress)
        return folder, folder.as_recorded()

    def of_run(self, run_id: int) -> Destination:
        recorded = journal.destination_of(self._db, run_id) or {}
        if recorded["kind"] == "folder":
            return FolderDestination(self._db, recorded["output"] and Path(recorded["output"]))
        if recorded["kind"] == "forwarded":  # it may be named by its other protocol
            return ForwardedDestination(self._db, self._connect(self.named or recorded["archive"]))
        return self.archive(recorded, applying=True)

    def archive(self, recorded: Mapping[str, Any], *, applying: bool) -> ArchiveDestination:
        policy = ReplacingDestination if recorded["new_uid"] else OverwritingDestination
        writer = self._connect(recorded["archive"])
        originals = Originals(originals_folder(self._db, claim=applying))
        return policy(self._db, writer, originals, applying=applying)

    def _connect(self, url: str) -> ArchiveWriter:
        if url not in self._open:
            named = url == self.named
            settings = self._settings if named else replace(self._settings, credentials=None)
            if Address.parse(url).scheme == "dicom":
                most = min(settings.connections, _MOST_DIMSE_CONNECTIONS)
                settings = replace(settings, connections=most)
            archive = self.enter_context(
                open_archive(url, settings, lambda why: self._progress(why, 0, None))
            )
            try:
                archive.check()
            except ArchiveError as error:
                if named or isinstance(error, UnavailableError):
                    raise
                raise ArchiveError(f"{error}; and name the archive: sidemark undo {url}") from None
            self._open[url] = ArchiveWriter(archive)
        return self._open[url]


def write_batch(
    db: Connection, run_id: int, destination: Destination, batch: Batch
) -> Iterator[FileOutcome]:
    entries, refused = journal_batch(db, run_id, destination, batch)
    yield from refused
    if entries:
        write = partial(destination.write, entries)
        yield from conclude_batch(db, run_id, destination, batch, entries, write)


def journal_batch(
    db: Connection, run_id: int, destination: Destination, batch: Batch
) -> tuple[list[JournalEntry], list[FileOutcome]]:
    """Give the batch's entries, or else the outcomes that say why it cannot be written."""
    try:
        writes = [change.prepare(destination) for change in batch]
    except FAILURES as error:
        return [], [each.outcome(Result.FAILED, _failure_reason(error, batch)) for each in batch]
    take_write_lock(db)  # so an order is stored either before this look, or after the journal
    if _orders_changed(db, [change.proposal.case for change in batch]):
        db.commit()
        return [], [each.outcome(Result.LEFT_ALONE, _REORDERED) for each in batch if each.side]
    return journal.record_batch(db, run_id, writes), []


def conclude_batch(
    db: Connection,
    run_id: int,
    destination: Destination,
    batch: Batch,
    entries: Sequence[JournalEntry],
    written: Callable[[], list[Version]],
) -> Iterator[FileOutcome]:
    """Record what `written` gives, or settle the batch if that fails."""
    try:
        versions = written()
    except FAILURES as error:
        reason = _failure_reason(error, batch)
        stuck = destination.settle(journal.load_batch(db, entries[0].batch), interrupted=False)
        if isinstance(error, LateralityKeptError) and not (stuck or batch[0].target.new_series_uid):
            destination.moves_series = True
            for step in to_new_series(batch, destination):
                if isinstance(step, FileOutcome):
                    yield step
                else:
                    yield from write_batch(db, run_id, destination, step)
            return
        if stuck and cause_of(stuck) != cause_of(error):
            reason += (
                f"; the next run will settle it, since putting it back failed: {cause_of(stuck)}"
            )
        yield from (change.outcome(Result.FAILED, reason) for change in batch)
        end_if_halted(error)
        return
    for entry, version in zip(entries, versions, strict=True):
        destination.record_written(entry, version)
    db.commit()
    yield from (outcome_of(e, Result.FIXED, c.reason) for e, c in zip(entries, batch, strict=True))


def find_late_stores(
    db: Connection, destinations: DestinationFactory, applies_to: EntryFilter, state: WriteState
) -> None:
    """Give this state to what an archive has come to show since it was last looked for. Commits."""
    for batch in journal.batches_unseen(db):
        recorded = journal.destination_of(db, batch[0].run_id) or {}
        if not applies_to(batch[0], recorded):
            continue
        destination = destinations.archive(recorded, applying=True)
        with suppress(*FAILURES):  # the next run looks again
            shown = [entry for entry in batch if destination.shows(entry)]
            for entry in batch if shown and destination.finishes_batches else shown:
                journal.set_state(db, entry, state)
        db.commit()


def settle_interrupted(
    db: Connection,
    destinations: DestinationFactory,
    applies_to: EntryFilter,
    about_to_write: Mapping[str, object] | None = None,
) -> Iterator[FileOutcome]:
    """Settle what a killed run left in doubt. The caller judges the findings again."""
    for batch in journal.batches_in_doubt(db):
        recorded = journal.destination_of(db, batch[0].run_id) or {}
        if "archive" in recorded and not applies_to(batch[0], recorded):
            continue
        destination = destinations.of_run(batch[0].run_id)
        stuck = destination.settle(batch, interrupted=True)
        settled = {entry.id for entry in batch}
        for entry in (
            each for each in journal.load_batch(db, batch[0].batch) if each.id in settled
        ):
            if entry.state is WriteState.WRITTEN and destination.finishes_batches:
                yield outcome_of(entry, Result.FIXED, "an interrupted fix was finished")
            elif stuck:
                reason = f"an interrupted run cannot be settled: {cause_of(stuck)}"
                yield outcome_of(entry, Result.FAILED, reason)
            elif entry.state is WriteState.UNDONE:
                yield outcome_of(entry, Result.RESTORED, "an interrupted undo was finished")
            elif not about_to_write and entry.state is not WriteState.WRITTEN:
                yield outcome_of(entry, Result.RESTORED, f"as before run {entry.run_id}, cut short")
        if stuck and recorded == about_to_write:
            end_if_halted(stuck)


def count_outcomes(
    outcomes: Iterable[FileOutcome], step: str, each: Listener, progress: Progress
) -> Counter[Result]:
    """Work through a run's outcomes, telling the caller of each."""
    counts: Counter[Result] = Counter()
    try:
        for outcome in outcomes:
            counts[outcome.result] += 1
            each(outcome)
            progress(step, counts.total(), None)
    except UnavailableError as error:
        raise UnavailableError(f"{error}; the same command will carry on from here") from None
    return counts


def end_if_halted(error: Exception) -> None:
    if isinstance(error, HaltError):
        raise HaltedError(f"stopped, because {error}") from None


def _orders_changed(db: Connection, planned: Sequence[Case]) -> bool:
    exams = load_exams(db, (case.header.accession_number for case in planned))
    return any(
        exams[case.header.accession_number].changed_at != case.exam.changed_at for case in planned
    )


def _failure_reason(error: Exception, batch: Sequence[object]) -> str:
    what = "it" if len(batch) == 1 else "its series"
    return f"{what} cannot be written: {cause_of(error)}"
