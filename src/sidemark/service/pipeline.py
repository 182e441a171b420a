"""Examines each object that has arrived in a worker, then records it and judges its study."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
from sqlalchemy import Connection

from sidemark.archives.dimse import stored_identity
from sidemark.archives.folder import stamp_of
from sidemark.archives.spool import Task, ticket
from sidemark.common.text import printable
from sidemark.common.workers import Failure, Workers
from sidemark.dicom.attributes import text
from sidemark.dicom.exposure import exposure_digest, pixels_digest
from sidemark.dicom.files import read_header
from sidemark.dicom.guards import silence_libraries
from sidemark.dicom.radiograph import Radiograph
from sidemark.dicom.scope import is_of_another_modality
from sidemark.errors import ModelError, StoreError
from sidemark.findings.examine import (
    ReaderSettings,
    evidence_after_failure,
    examine,
    header_alone,
    reader_for,
    text_reader,
)
from sidemark.findings.judging import Votes, count_votes, judge_studies, place_holds, site_now
from sidemark.laterality.alerts import concerns_about
from sidemark.laterality.evidence import Evidence, FileEvidence
from sidemark.laterality.findings import Finding
from sidemark.laterality.sides import Side
from sidemark.laterality.site import Site
from sidemark.laterality.study import Tally, judge_study
from sidemark.service.alerts import AlertQueue
from sidemark.service.corrections import check_arrival
from sidemark.service.retry_queue import QueuedObject, RetryQueue
from sidemark.service.settings import AlertSettings, Settings
from sidemark.service.status import Monitor, cause_for_log
from sidemark.store import arrivals
from sidemark.store.arrivals import Exposure
from sidemark.store.cases import case_of
from sidemark.store.copies import current_case_id, note_resent, settle_copies
from sidemark.store.database import Database
from sidemark.store.decisions import decisions_on
from sidemark.store.evidence import FileFilter, load_studies, save_evidence, study_pages
from sidemark.store.findings import cleared_at
from sidemark.store.sql import now
from sidemark.store.stations import Station, load_stations, save_tally

Judged = list[tuple[int, Finding]]
_log = logging.getLogger("sidemark")


@dataclass(frozen=True)
class Examined:
    found: FileEvidence
    patient_id: str = field(default="", repr=False)
    """Only its digest is kept, for `purge`."""
    exposure: Exposure = field(default_factory=Exposure)


@dataclass(frozen=True)
class Arrival:
    path: Path
    stamp: str
    at: datetime
    examined: Examined
    reader_fingerprint: str


@dataclass(frozen=True)
class Recorded:
    file_id: int
    finding: Finding
    holds: list[Station]
    """This arrival put these stations on hold."""


class Judge:
    """Works through the judging queue.

    `judged` is told of each object before it leaves the queue, with None if judging failed.
    """

    def __init__(
        self,
        settings: Settings,
        database: Database,
        queue: RetryQueue,
        pool: Workers,
        monitor: Monitor,
        stopping: threading.Event,
        judged: Callable[[QueuedObject, Recorded | None], None],
    ) -> None:
        self._reader = ReaderSettings(settings.model, settings.alphabet)
        self._settings, self._database, self._queue = settings, database, queue
        self._pool, self._monitor, self._stopping, self._judged = pool, monitor, stopping, judged

    @cached_property
    def reader_fingerprint(self) -> str:
        """Identify the model and its settings, or raise `ModelError`."""
        return self._reader.identity()

    def run(self) -> None:
        try:
            _check_model(self._pool, self._reader)
        except Exception as error:  # stopping ends the worker, and closes its pipe
            if not self._stopping.is_set():
                self._monitor.report("judging", cause_for_log(error))
        while item := self._queue.take():
            try:
                recorded = self._judge(item)
            except Exception as error:
                if self._stopping.is_set():
                    return
                if not item.path.exists():
                    self._pass_over(item)
                    continue
                self._monitor.report("judging", cause_for_log(error))
                self._judged(item, None)
                self._queue.fail(item)
            else:
                for station in recorded.holds if recorded else ():
                    self._withdraw_automatic(station)

    def _judge(self, item: QueuedObject) -> Recorded | None:
        stamp = stamp_of(item.path.stat())
        examined = examine_arrival(self._pool, self._reader, item.path)
        arrival = Arrival(item.path, stamp, utc(item.arrived), examined, self.reader_fingerprint)
        with self._database.writing() as db:
            if stamp_of(item.path.stat()) != stamp:  # a repeat, whose side was written meanwhile
                self._queue.put_back(item)
                return None
            recorded = record(db, arrival, self._settings.alerts)
            check_arrival(db, item.path, recorded.finding.ruling, self._settings)
        self._monitor.count(recorded.finding.ruling.verdict)
        self._monitor.clear("judging")
        self._judged(item, recorded)
        self._queue.finish(item)
        return recorded

    def _pass_over(self, item: QueuedObject) -> None:
        if ticket(item.path, Task.JUDGE).exists():  # or it was spare, and has made way
            _log.error("%s was removed before it was judged", item.path)
        self._queue.finish(item)

    def _withdraw_automatic(self, station: Station) -> None:
        """Judge the cleared studies of a station that is now on hold again.

        If this is cut short, the next audit finishes it, and `fix` heeds the hold meanwhile.
        """
        name = printable(station.label)
        _log.warning("station %s is on hold: too many of its studies read the same side", name)
        with suppress(StoreError), self._database.connected() as db:
            for page in study_pages(db, cleared_at([station.name])):
                if self._stopping.is_set():
                    return
                judge_studies(db, page)
                db.commit()


def examine_arrival(pool: Workers, reader: ReaderSettings, path: Path) -> Examined:
    """Examine a file, which is unreadable if it ends a worker. A bad model raises `ModelError`."""
    outcome = pool.call(partial(_examine, reader), path)
    if not isinstance(outcome, Failure):
        return outcome
    _check_model(pool, reader)
    found = Examined(evidence_after_failure(pool.call(header_alone, path), outcome.cause))
    patient_id = pool.call(_patient_id, path)
    return found if isinstance(patient_id, Failure) else replace(found, patient_id=patient_id)


def record(db: Connection, arrival: Arrival, alerts: AlertSettings) -> Recorded:
    """Store and judge an arrival in the caller's transaction. Doing so again changes nothing."""
    found = arrival.examined.found
    study = found.evidence.header.study_instance_uid if found.evidence else ""
    exposure = arrival.examined.exposure
    file_id, is_new = arrivals.record_arrival(db, arrival.path, arrival.stamp, arrival.at, exposure)
    arrivals.note_patient(db, study, arrival.examined.patient_id)
    own = found.evidence.header.sop_instance_uid if found.evidence else ""
    uids = {own, *(uid for uid, _ in found.state_markers)}
    alone = _adds_nothing(db, found)
    which = arrivals.bearing_on(db, file_id, "" if alone else study, uids)
    before = count_votes(load_studies(db, which))
    save_evidence(db, file_id, found, arrival.reader_fingerprint)
    note_resent(db, file_id)
    if not alone:
        if is_new:
            _note_replacement(db, file_id, found.evidence, alerts)
        settle_copies(db, which)  # before the votes are counted
    holds = _recount(db, before, count_votes(load_studies(db, which)))
    judged = judge_studies(db, which)
    case_id = current_case_id(db, file_id)
    if not alone:
        unseen = is_new and case_id == file_id and not _holds_its_approval(db, case_id)
        alert_on(db, which, judged, alerts, new=file_id if unseen else None)
    return Recorded(case_id, dict(judged)[case_id], holds)


def alert_on(
    db: Connection, which: FileFilter, judged: Judged, alerts: AlertSettings, new: int | None = None
) -> None:
    """Raise and close the alerts of the received images in studies that have just been judged."""
    received = arrivals.received_among(db, which)
    for images in _by_study(each for each in judged if each[0] in received):
        AlertQueue(db, alerts, now()).raise_alerts(images, new)
        check_fills(db, images, alerts)


def check_fills(
    db: Connection, study: Judged, alerts: AlertSettings, held: Container[str] = ()
) -> None:
    """Alert if a side that was filled in would not be, given all that has arrived since.

    A file that cannot be read stops filling, but it contradicts nothing.
    """
    readable = [(file_id, finding) for file_id, finding in study if not finding.evidence.error]
    if not readable:
        return
    filled = arrivals.filled_sides(db, readable[0][1].evidence.header.study_instance_uid)
    if not filled:
        return
    as_received = []
    for file_id, finding in readable:
        header = finding.evidence.header
        header = replace(header, recorded=()) if file_id in filled else header
        as_received.append(replace(finding.evidence, header=header, uid_reused=False))
    site = Site(held, rules=site_now(db).rules)
    for (file_id, finding), afresh in zip(readable, judge_study(as_received, site), strict=True):
        side, ruling = filled.get(file_id), afresh.ruling
        if side and not (ruling.automatic and ruling.proposal is side):
            AlertQueue(db, alerts, now()).raise_contradiction(file_id, finding, side)


def is_never_reviewed(path: Path) -> bool:
    """Say whether a received object is, by its SOP class alone, a CT slice or the like."""
    silence_libraries()  # the queue is read before anything listens
    try:
        return is_of_another_modality(stored_identity(path)[0])
    except Exception:  # judging will say what is wrong with the file
        return False


def utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)


def _check_model(pool: Workers, reader: ReaderSettings) -> None:
    """Raise `ModelError` if the model fails on a picture that nothing is wrong with."""
    if failure := pool.call(_read_a_letter, reader):
        raise ModelError(f"the model fails on a test picture: {failure.cause}")


def _read_a_letter(reader: ReaderSettings) -> None:
    """Read a picture with a letter, so that every network runs."""
    pixels = np.zeros((256, 256), np.uint8)
    cv2.putText(pixels, "R", (60, 90), cv2.FONT_HERSHEY_SIMPLEX, 1, (255,), 3)
    reader_for(reader).read(Radiograph(pixels))
    text_reader().read(pixels)


def _examine(reader: ReaderSettings, path: Path) -> Examined:
    found, ds = examine(reader, (0, path)), read_header(path)
    read = found.evidence and found.evidence.reading
    exposure = Exposure(pixels_digest(ds), exposure_digest(ds)) if read else Exposure()
    return Examined(found, text(ds, "PatientID"), exposure)


def _patient_id(path: Path) -> str:
    return text(read_header(path), "PatientID")


def _adds_nothing(db: Connection, found: FileEvidence) -> bool:
    """Say whether it is a CT slice or the like that tells its study nothing new."""
    if not found.evidence or found.evidence.error:
        return False
    header = found.evidence.header
    other = is_of_another_modality(header.sop_class_uid)
    return other and (not header.remarks or arrivals.repeats_remarks(db, header))


def _note_replacement(
    db: Connection, file_id: int, image: Evidence | None, alerts: AlertSettings
) -> None:
    """Record it if a new image is an earlier one's exposure, and lacks a fault which that had."""
    if not (image and image.in_scope and image.reading) or image.header.for_processing:
        return
    if not (earlier := arrivals.same_exposure_as(db, file_id, image.header)):
        return
    which = arrivals.bearing_on(db, file_id, image.header.study_instance_uid, ())
    causes = {
        id_: {each.cause for each in concerns_about(it, doubtful_markers=alerts.doubtful_markers)}
        for id_, it in judge_studies(db, which)
    }
    own = causes[current_case_id(db, file_id)]
    faulty = [old for old, case in earlier.items() if causes.get(case, set()) - own]
    arrivals.record_replacement(db, faulty, file_id)


def _holds_its_approval(db: Connection, case_id: int) -> bool:
    """Say whether a person gave it the side that it records, as when the PACS passes on a fix."""
    if not (case := case_of(db, case_id)):
        return False
    made = decisions_on(db, case.study_instance_uid, case.location)
    sides = [each.side for each in made if each.sop_instance_uid == case.header.sop_instance_uid]
    return bool(sides and sides[-1] and sides[-1] == case.evidence.recorded)


def _by_study(judged: Iterable[tuple[int, Finding]]) -> Iterable[Judged]:
    studies: dict[object, Judged] = defaultdict(list)
    for file_id, finding in judged:
        studies[finding.evidence.header.study_instance_uid or file_id].append((file_id, finding))
    return studies.values()


def _recount(db: Connection, before: Votes, after: Votes) -> list[Station]:
    """Move the stations' counts by what changed in these studies, and place any holds."""
    if before == after:
        return []
    stations, moved = load_stations(db), []
    for name in {*before, *after}:
        station = stations.get(name, Station(name, Tally(), ()))
        left, right = (after[name][side] - before[name][side] for side in (Side.LEFT, Side.RIGHT))
        tally = Tally(max(station.tally.left + left, 0), max(station.tally.right + right, 0))
        save_tally(db, name, tally)
        moved.append(replace(station, tally=tally))
    return place_holds(db, moved)
