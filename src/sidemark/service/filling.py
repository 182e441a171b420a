"""Fills in sides on the way to the archive, once a study has been quiet for a moment.

An image waits only in the forwarding queue, and only until its time there is up. So whatever goes
wrong here or in judging, it goes on as it came.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sqlalchemy import Connection

from sidemark.errors import EditError
from sidemark.findings.statuses import review_statuses
from sidemark.laterality.findings import Finding, Status, Verdict
from sidemark.laterality.series import Attribute
from sidemark.repair.destination import StudyChanges, Target, cause_of
from sidemark.repair.folder import FolderDestination, received_changes
from sidemark.repair.outcomes import FileOutcome, Result
from sidemark.repair.plan import plan_study
from sidemark.repair.writing import write_batch
from sidemark.service.pipeline import Recorded, check_fills
from sidemark.service.retry_queue import QueuedObject, RetryQueue
from sidemark.service.settings import Settings
from sidemark.service.status import Monitor, cause_for_log
from sidemark.store.arrivals import writes_to
from sidemark.store.cases import Case, study_of
from sidemark.store.copies import superseded_headers
from sidemark.store.database import Database
from sidemark.store.filters import Filters
from sidemark.store.journal import WriteState, fills_in_doubt, todays_fill_run
from sidemark.store.stations import held_stations, load_stations

_log = logging.getLogger("sidemark")

_POLL_SECONDS = 0.1
_SECONDS_TO_JUDGE = 10


@dataclass
class _Study:
    file_id: int
    """It identifies any one of its objects."""
    last_arrival: float = 0
    paths: set[Path] = field(default_factory=set)


class LateralityCoercion:
    """Holds a study's images until it is quiet, and writes their automatic sides into them.

    `judged_until` gives the time by the wall clock up to which all has been judged.
    """

    def __init__(
        self,
        settings: Settings,
        database: Database,
        forwarding: RetryQueue,
        monitor: Monitor,
        judged_until: Callable[[], float],
    ) -> None:
        assert settings.forward.to
        self._archive, self._wait = settings.forward.to.url, settings.forward.fill_wait_seconds
        self._longest = 5 * self._wait + unjudged_seconds(settings)
        self._alerts, self._database, self._forwarding = settings.alerts, database, forwarding
        self._monitor, self._judged_until = monitor, judged_until
        self._lock = threading.Lock()
        self._studies: dict[str, _Study] = {}
        self._in_doubt: list[QueuedObject] = []

    def judged(self, item: QueuedObject, recorded: Recorded | None) -> None:
        uid = recorded.finding.evidence.header.study_instance_uid if recorded else ""
        waits = bool(recorded and uid and _may_change(recorded.finding))
        self._forwarding.hold(item.path, self._longest if waits else 0)
        with self._lock:
            if recorded and waits:
                self._studies.setdefault(uid, _Study(recorded.file_id)).paths.add(item.path)
            if study := self._studies.get(uid):
                study.last_arrival = max(study.last_arrival, item.arrived)

    def run(self, stopping: threading.Event) -> None:
        while not stopping.wait(_POLL_SECONDS):
            self.poll()

    def poll(self) -> None:
        quiet_since = self._judged_until() - self._wait
        with self._lock:
            ready = [uid for uid, s in self._studies.items() if s.last_arrival <= quiet_since]
            studies = [self._studies.pop(uid) for uid in ready]
            gone = time.time() - self._longest  # their images have stopped waiting
            self._studies = {uid: s for uid, s in self._studies.items() if s.last_arrival > gone}
        try:
            self._settle()
            while studies:
                self._fill(studies.pop(0))
                self._monitor.clear("filling")
        except Exception as error:
            self._monitor.report("filling", cause_for_log(error))
            for path in (path for study in studies for path in study.paths):
                self._forwarding.hold(path, 0)

    def _fill(self, study: _Study) -> None:
        self._in_doubt = [
            item for path in study.paths if (item := self._forwarding.take_held(path))
        ]
        held = {str(item.path) for item in self._in_doubt}
        with self._database.connected() as db:
            outcomes = list(_fill_study(db, study.file_id, held, self._archive))
        self._settle()
        for outcome in outcomes:
            if outcome.result is not Result.FIXED:
                _log.info("%s goes on unfilled: %s", outcome.path, outcome.reason)
        if filled := sum(each.result is Result.FIXED and bool(each.side) for each in outcomes):
            self._monitor.count("filled", filled)
            with self._database.writing() as db:  # an image or a hold may have come meanwhile
                cases = [case for case in study_of(db, study.file_id) if case.received]
                judged = [(case.id, Finding(case.evidence, case.ruling, None)) for case in cases]
                on_hold = held_stations(db)
                check_fills(db, judged, self._alerts, on_hold)

    def _settle(self) -> None:
        """Let images go on, but only once the journal says truly what they hold."""
        if self._in_doubt:
            with self._database.connected() as db:
                settle_fills(db)
            self._in_doubt.sort(key=lambda item: -item.since)
            while self._in_doubt:
                self._forwarding.put_back(self._in_doubt.pop())


def unjudged_seconds(settings: Settings) -> float:
    """Give the longest that an object waits to be judged before it is forwarded."""
    return settings.forward.fill_wait_seconds + _SECONDS_TO_JUDGE if settings.forward.fill else 0


def settle_fills(db: Connection) -> None:
    """Put back what a kill or a failure left half filled. Only the service may call this."""
    for batch in fills_in_doubt(db):
        if stuck := FolderDestination(db, None).settle(batch, interrupted=True):
            raise EditError(f"{batch[0].path} cannot be put back as it came: {cause_of(stuck)}")


def _may_change(finding: Finding) -> bool:
    """Say whether it may get a side, or give up its series' Laterality for another image."""
    return finding.ruling.verdict not in (Verdict.NOT_APPLICABLE, Verdict.UNREADABLE)


class _HeldImages(FolderDestination):
    """Writes only into received images that have not been forwarded yet."""

    def __init__(self, db: Connection, held: Collection[str]) -> None:
        super().__init__(db, None)
        self._held = held

    def detect_changes(self, study: Sequence[Case]) -> StudyChanges:
        changes = received_changes(study)
        audited = dict.fromkeys(case.location for case in study if not case.received)
        # A site that wants Laterality takes a series for whole once its study is quiet.
        whole = self.attribute is Attribute.SERIES
        return replace(changes, absent=audited | dict(changes.absent), whole=whole)

    def target(self, case: Case) -> Target:
        gone = None if case.location in self._held else "it has been forwarded already"
        return replace(super().target(case), obstacle=gone, note=None)


def _fill_study(
    db: Connection, file_id: int, held: Collection[str], archive: str
) -> Iterator[FileOutcome]:
    """Write the automatic proposals of this file's study into those images that are `held`."""
    cases = study_of(db, file_id)
    if any(case.ruling.verdict is Verdict.CONFLICT for case in cases):
        return
    study = [
        proposal
        if proposal.status is Status.AUTOMATIC
        and proposal.case.location in held
        and not _was_overruled(db, proposal.case)
        else replace(proposal, status=Status.PENDING if proposal.cleared else proposal.status)
        for proposal in review_statuses(db, cases, load_stations(db))
    ]
    destination = _HeldImages(db, held)
    for step in plan_study(study, Filters(), destination):
        if isinstance(step, FileOutcome):
            yield step
        else:
            yield from write_batch(db, todays_fill_run(db, archive), destination, step)


def _was_overruled(db: Connection, case: Case) -> bool:
    """Say whether a side was undone in any copy of it, or one has been given another side."""
    recorded = {claim.side for each in superseded_headers(db, case.id) for claim in each.recorded}
    if recorded - {case.ruling.proposal}:
        return True
    writes = writes_to(db, case.study_instance_uid, case.header.sop_instance_uid)
    return any(
        entry.state is WriteState.UNDONE or entry.side not in (None, case.ruling.proposal)
        for entry in writes
        if entry.state is not WriteState.DROPPED
    )
