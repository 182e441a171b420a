"""Stores the orders of a message, and judges again the images that came before them."""

import threading
from collections.abc import Sequence

from sqlalchemy import Connection

from sidemark.common.workers import Workers
from sidemark.findings.examine import ReaderSettings
from sidemark.findings.judging import judge_studies
from sidemark.findings.ordered_limbs import read_ordered_limbs
from sidemark.findings.statuses import review_statuses
from sidemark.laterality.alerts import Cause
from sidemark.laterality.findings import Status, Verdict
from sidemark.laterality.orders import UNREAD_LIMB
from sidemark.service.alerts import AlertQueue
from sidemark.service.pipeline import Recorded, check_fills
from sidemark.service.settings import AlertSettings, Settings
from sidemark.service.status import Monitor, cause_for_log
from sidemark.store import arrivals
from sidemark.store.alerts import list_alerts, study_key
from sidemark.store.cases import study_of
from sidemark.store.database import Database
from sidemark.store.orders import SentOrder, ordered_studies, save_message
from sidemark.store.schema import RECEIVED, files
from sidemark.store.sql import now
from sidemark.store.stations import load_stations

_PART = "reading ordered limbs"
_POLL_SECONDS, _RETRY_SECONDS = 0.2, 5


class OrderChecker:
    """Holds orders against the received images, whichever comes first."""

    def __init__(
        self, settings: Settings, database: Database, pool: Workers, monitor: Monitor
    ) -> None:
        self._reader = ReaderSettings(settings.model, settings.alphabet)
        self._alerts, self._database = settings.alerts, database
        self._pool, self._monitor = pool, monitor
        self._unread = threading.Event()
        self._unread.set()  # a kill may have left some

    def take(self, sent: Sequence[SentOrder]) -> None:
        """Commits the orders with their verdicts and alerts, so that a kill loses none of them."""
        with self._database.writing() as db:
            studies = ordered_studies(db, save_message(db, sent))
            for study, reasons in studies:
                _judge_again(db, study, reasons, self._alerts)
        if studies:
            self._unread.set()

    def judged(self, recorded: Recorded | None) -> None:
        if recorded and recorded.finding.evidence.error == UNREAD_LIMB:
            self._unread.set()

    def run(self, stopping: threading.Event) -> None:
        """Reads the images that were passed over until their order named a limb."""
        while not stopping.wait(_POLL_SECONDS):
            if self._unread.is_set():
                self._unread.clear()
                try:
                    self._read_limbs(stopping)
                except Exception as error:
                    self._monitor.report(_PART, cause_for_log(error))
                    self._unread.set()
                    stopping.wait(_RETRY_SECONDS)
                else:
                    self._monitor.clear(_PART)

    def _read_limbs(self, stopping: threading.Event) -> None:
        received = files.c.scan_id + 0 == RECEIVED  # + 0: go by the verdict's index
        with self._database.connected() as db:
            for case in read_ordered_limbs(db, received, self._pool, self._reader):
                if stopping.is_set():  # its worker was ended, which says nothing about the file
                    return
                reasons = {case.id: case.ruling.reason}
                _judge_again(db, case.study_instance_uid, reasons, self._alerts)
                db.commit()


def _judge_again(db: Connection, study: str, before: dict[int, str], alerts: AlertSettings) -> None:
    """`before` holds the reason that each of the study's ordered images had."""
    first = min(before)
    which = arrivals.bearing_on(db, first, study, ())
    judged = judge_studies(db, which)
    received = arrivals.received_among(db, which)
    images = [(file_id, finding) for file_id, finding in judged if file_id in received]
    statuses = review_statuses(db, study_of(db, first), load_stations(db)) if images else []
    settled = {i.case.id for i in statuses if i.status in (Status.APPROVED, Status.RECORDED)}
    # A person who closed an earlier alert has not seen this conflict.
    unseen = (
        file_id
        for file_id, finding in images
        if finding.ruling.verdict is Verdict.CONFLICT
        and file_id not in settled
        and before.get(file_id, finding.ruling.reason) != finding.ruling.reason
    )
    AlertQueue(db, alerts, now()).raise_alerts(images, next(unseen, None))
    raised = list_alerts(db, study=study_key(study, first), open_only=True)
    if not any(alert.cause is Cause.CONFLICT for alert in raised):
        check_fills(db, images, alerts)
