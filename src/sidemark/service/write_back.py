"""Works through the queue of decisions, writing each to the PACS or undoing it there.

An outage holds up the whole queue, and any other failure only its study. Both are tried again.
"""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection

from sidemark.archives.protocol import ArchiveError
from sidemark.archives.remote import open_archive
from sidemark.archives.spool import is_queued
from sidemark.audit.archive import take_in
from sidemark.common.text import counted
from sidemark.common.workers import Workers, unwatched
from sidemark.errors import StoreError
from sidemark.findings.examine import ReaderSettings
from sidemark.findings.statuses import goes_to
from sidemark.repair import decided
from sidemark.repair.outcomes import FileOutcome, Result
from sidemark.repair.writing import DestinationFactory, HaltedError
from sidemark.service.settings import Settings
from sidemark.service.status import Monitor, cause_for_log
from sidemark.store import write_backs
from sidemark.store.arrivals import received_paths
from sidemark.store.cases import Case
from sidemark.store.connections import InUseError
from sidemark.store.database import Database
from sidemark.store.write_backs import WriteBack

_log = logging.getLogger("sidemark")

_PART = "writing to the PACS"
_POLL_SECONDS, _LONGEST_PAUSE, _SECONDS_TO_FORWARD = 0.5, 10, 1
_SECONDS_TO_MEND = 300  # an archive that misbehaves needs a person, and each try stores into it
_NOT_LISTED = "the PACS does not list the image, or its copy cannot be read"
_HALTED = "the PACS does not store as it must, and a waiting case's page says how"
"""The remedy itself names UIDs, which the log must not hold."""


class WriteBackWorker:
    def __init__(
        self, settings: Settings, database: Database, pool: Workers, monitor: Monitor
    ) -> None:
        assert settings.pacs.url
        self._url, self._new_uid = settings.pacs.url, settings.pacs.new_uid
        self._connection = settings.pacs.connection(retries=0)
        self._reader = ReaderSettings(settings.model, settings.alphabet)
        self._database, self._pool, self._monitor = database, pool, monitor
        self.queued = self.failed = 0
        self._counted_at = -math.inf

    def run(self, stopping: threading.Event) -> None:
        pause = _POLL_SECONDS
        while not stopping.is_set():
            try:
                worked = self._work(stopping)
            except Exception as error:
                if not stopping.is_set():
                    self._hold_up(error)
                pause = min(2 * pause, _LONGEST_PAUSE)
                stopping.wait(_SECONDS_TO_MEND if isinstance(error, HaltedError) else pause)
            else:
                self._monitor.clear(_PART)
                pause = _POLL_SECONDS
                stopping.wait(0 if worked else pause)

    def _work(self, stopping: threading.Event) -> bool:
        """Deal with the study that has waited longest, and say whether there was one."""
        with self._database.reading() as db:
            if time.monotonic() - self._counted_at >= _POLL_SECONDS:  # not for each of thousands
                self.queued, self.failed = write_backs.count_queued(db)
                self._counted_at = time.monotonic()
            due, in_doubt = write_backs.next_due(db), decided.batches_to_settle(db, self._url)
            unsent = any(_is_on_its_way(db, entry) for entry in due)
        if unsent:
            with self._database.writing() as db:
                write_backs.postpone(db, due, _SECONDS_TO_FORWARD, "it is still being forwarded")
        if unsent or not (due or in_doubt):
            return unsent
        with open_archive(self._url, self._connection) as archive:
            archive.check()  # before the lock, so that an outage keeps no command out
            with self._database.as_the_job() as db:
                destinations = partial(
                    DestinationFactory, db, self._url, self._connection, unwatched
                )
                if in_doubt:  # first, or half of a write would be read as someone's change
                    with destinations() as opened:
                        decided.settle(db, opened, None)
                if not due and decided.batches_to_settle(db, self._url):
                    raise ArchiveError("a write that was interrupted cannot be settled yet")
                if due:
                    studies = [due[0].study_instance_uid]
                    read = partial(take_in, db, archive, studies, self._pool, self._reader)
                    turn = _Turn(db, self._url, due, destinations, read, new_uid=self._new_uid)
                    self._take(turn, stopping)
        return bool(due)

    def _take(self, turn: "_Turn", stopping: threading.Event) -> None:
        try:
            turn.take()
        except Exception as error:
            stops_all = isinstance(error, ArchiveError | StoreError)
            if (stops_all and not isinstance(error, HaltedError)) or stopping.is_set():
                raise
            turn.fail(cause_for_log(error))
        finally:
            self._monitor.count("written", turn.counts[Result.FIXED])
            for result, text in (
                (Result.FIXED, "wrote a side into %s in the PACS"),
                (Result.RESTORED, "restored %s in the PACS"),
                (Result.FAILED, "could not change %s in the PACS: the site says why"),
            ):
                if turn.counts[result]:
                    level = logging.WARNING if result is Result.FAILED else logging.INFO
                    _log.log(level, text, counted(turn.counts[result], "image"))

    def _hold_up(self, error: Exception) -> None:
        cause = cause_for_log(error).removeprefix("stopped, because ")
        if isinstance(error, InUseError):
            cause = "a command such as fix is running"
        else:
            self._monitor.report(_PART, _HALTED if isinstance(error, HaltedError) else cause)
        with suppress(StoreError), self._database.writing() as db:
            write_backs.record_outage(db, cause)


class _Turn:
    """Undoes and writes what is due in one study. `read` brings its findings up to date."""

    def __init__(
        self,
        db: Connection,
        url: str,
        due: Sequence[WriteBack],
        destinations: Callable[[], DestinationFactory],
        read: Callable[[], object],
        *,
        new_uid: bool,
    ) -> None:
        self._db, self._due, self._study = db, due, due[0].study_instance_uid
        self._destinations, self._read, self._new_uid = destinations, read, new_uid
        self._url = url
        self._causes: dict[str, str] = {}
        self.counts = Counter[Result]()

    def take(self) -> None:
        if self._is_unread():
            self._read()
        with self._destinations() as destinations:
            decided.settle(self._db, destinations, self._study)
            if undos := self._left(undo=True):
                self._note(decided.undo_writes(self._db, destinations, undos))
                self._read()
                self._conclude(undos)
            # The study may have changed since it was read, or the PACS has passed the write on.
            if self._write(destinations) or (self._left(undo=False) and self._is_unread()):
                self._read()
                self._write(destinations)
        cases = self._cases()
        for uid in {entry.sop_instance_uid for entry in self._left(undo=False)} & cases.keys():
            if cases[uid].received:
                self._causes[uid] = _NOT_LISTED
            self._causes.setdefault(uid, "its series changed while it was being written")
        self._conclude(self._left(undo=False))

    def fail(self, cause: str) -> None:
        self._db.rollback()
        left = self._left(undo=True) + self._left(undo=False)
        self._causes = {entry.sop_instance_uid: cause for entry in left} | self._causes
        self._conclude(left)

    def _cases(self) -> dict[str, Case]:
        cases = decided.cases_of(self._db, self._study)
        return {case.header.sop_instance_uid: case for case in cases if goes_to(case, self._url)}

    def _is_unread(self) -> bool:
        """Say whether an image is known only as received, or reading its study was cut short."""
        cases = self._cases()
        lacking = {entry.sop_instance_uid for entry in self._due} - cases.keys()
        return bool(lacking) or any(case.received for case in cases.values())

    def _write(self, destinations: DestinationFactory) -> bool:
        """Write what is left, and say whether any of it was skipped."""
        if not (left := self._left(undo=False)):
            return False
        outcomes = decided.write_approvals(self._db, destinations, left, new_uid=self._new_uid)
        return Result.LEFT_ALONE in self._note(outcomes)

    def _note(self, outcomes: Iterable[FileOutcome]) -> set[Result]:
        results = set()
        for outcome in outcomes:
            results.add(outcome.result)
            if outcome.result in (Result.FAILED, Result.LEFT_ALONE):
                self._causes[outcome.sop_instance_uid] = outcome.reason
            elif outcome.side:
                self._causes.pop(outcome.sop_instance_uid, None)
                self.counts[outcome.result] += 1
        return results

    def _left(self, *, undo: bool) -> list[WriteBack]:
        """List what is still queued. An approval leaves the queue once the PACS holds it."""
        asked = {entry.decision_id for entry in self._due if entry.undo is undo}
        return [e for e in write_backs.queued_in(self._db, self._study) if e.decision_id in asked]

    def _conclude(self, tried: Iterable[WriteBack]) -> None:
        for entry in tried:
            if cause := self._causes.get(entry.sop_instance_uid):
                write_backs.record_failure(self._db, entry, cause)
                self.counts[Result.FAILED] += not entry.failures
            else:
                write_backs.remove(self._db, entry)
        self._db.commit()


def _is_on_its_way(db: Connection, entry: WriteBack) -> bool:
    """Say whether a version of the image is queued, which would overwrite what is written now."""
    return any(map(is_queued, received_paths(db, entry.sop_instance_uid)))
