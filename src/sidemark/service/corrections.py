"""Notices that an image which Sidemark corrected has been sent again without the correction.

Forwarding waits for no database and holds back no image, so such a version goes on like any other,
and a person is told. The correction is not written into it: its pixels may have changed. If they
have not, a person's approval still stands, and write-back makes the correction again.
"""

import queue
import threading
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection

from sidemark.archives.spool import Task, ticket
from sidemark.findings.judging import judge_studies
from sidemark.laterality.alerts import Cause, Concern
from sidemark.laterality.evidence import Evidence
from sidemark.laterality.findings import Ruling
from sidemark.laterality.witnesses import HeaderFacts
from sidemark.laterality.wording import SIDE_WORDS
from sidemark.service.alerts import AlertQueue
from sidemark.service.settings import Settings
from sidemark.service.status import Monitor, cause_for_log
from sidemark.store.arrivals import bearing_on, received_image, run_ended_at, writes_to
from sidemark.store.cases import examine_again
from sidemark.store.copies import current_case_id, note_resent
from sidemark.store.database import Database
from sidemark.store.journal import JournalEntry, WriteState
from sidemark.store.scans import in_archive
from sidemark.store.sql import now
from sidemark.store.write_backs import queued_in

_STANDING = (WriteState.WRITTEN, WriteState.UNSEEN)
_PART = "checking corrections"
_POLL_SECONDS = 0.2


class DeliveryChecker:
    """Checks each image again once the archive has it, which may be long after it was judged."""

    def __init__(self, settings: Settings, database: Database, monitor: Monitor) -> None:
        self._settings, self._database, self._monitor = settings, database, monitor
        self._delivered = queue.SimpleQueue[Path]()

    def add(self, path: Path) -> None:
        self._delivered.put(path)

    def run(self, stopping: threading.Event) -> None:
        while not (stopping.is_set() and self._delivered.empty()):
            with suppress(queue.Empty):
                path = self._delivered.get(timeout=_POLL_SECONDS)
                try:
                    self._check(path)
                except Exception as error:
                    self._monitor.report(_PART, cause_for_log(error))
                    self.add(path)
                    if stopping.wait(_POLL_SECONDS):
                        return
                else:
                    self._monitor.clear(_PART)

    def _check(self, path: Path) -> None:
        with self._database.writing() as db:  # which also waits for a judging that is under way
            if not (found := received_image(db, path)):
                return
            file_id, image = found
            header = image.header
            if note_resent(db, file_id):  # an audit may have read the archive while it was queued
                study, uids = header.study_instance_uid, [header.sop_instance_uid]
                judge_studies(db, bearing_on(db, file_id, study, uids))
            if lost := _lost_correction(db, path, header, self._settings):
                _raise_alert(db, file_id, image, lost, self._settings)


def check_arrival(db: Connection, path: Path, ruling: Ruling, settings: Settings) -> None:
    """Alert as it is judged if an image lacks its correction, unless filling may yet restore it."""
    if not (found := received_image(db, path)):
        return
    lost = _lost_correction(db, path, found[1].header, settings)
    waits = settings.forward.fill and ticket(path, Task.FORWARD).exists()
    if lost and not (waits and ruling.automatic and not _is_replacement(lost)):
        _raise_alert(db, *found, lost, settings)


def _lost_correction(
    db: Connection, path: Path, header: HeaderFacts, settings: Settings
) -> JournalEntry | None:
    """Give the latest write that stands, unless this version has it or is queued to get it."""
    writes = writes_to(db, header.study_instance_uid, header.sop_instance_uid)
    standing = [entry for entry in writes if entry.state in _STANDING]
    if replaced := [entry for entry in standing if _is_replacement(entry)]:
        return replaced[-1]
    queued = queued_in(db, header.study_instance_uid) if standing else ()
    if any(each.sop_instance_uid == header.sop_instance_uid for each in queued):
        return None
    sided = [entry for entry in standing if entry.side]
    if not sided:
        return None
    if not settings.forward.to and any(entry.location == str(path) for entry in sided):
        # Sidemark's copy was corrected, but the archive is sent the sender's.
        return next((entry for entry in reversed(sided) if in_archive(entry.location)), None)
    return None if {claim.side for claim in header.recorded} == {sided[-1].side} else sided[-1]


def _is_replacement(entry: JournalEntry) -> bool:
    return in_archive(entry.location) and entry.created  # and not only moved to another series


def _raise_alert(
    db: Connection, file_id: int, image: Evidence, lost: JournalEntry, settings: Settings
) -> None:
    if lost.side and not _is_replacement(lost):
        reason = (
            f"Sidemark wrote {SIDE_WORDS[lost.side]} into this image, but it was sent again "
            "without that side; check the side in the archive, and correct it again."
        )
    else:
        reason = (
            "Sidemark replaced this image with a corrected copy, but the original was sent again; "
            "check that the archive shows only the copy."
        )
    if in_archive(lost.location):  # its index may not show the change, and an audit goes by that
        examine_again(db, lost.source)
    concern, since = Concern(Cause.CORRECTION_LOST, reason), run_ended_at(db, lost.run_id)
    alerts = AlertQueue(db, settings.alerts, now())
    alerts.raise_lost_correction(current_case_id(db, file_id), image, concern, since)
