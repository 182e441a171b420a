"""Stores the orders of a message, and judges again the images that came before them."""

from collections.abc import Sequence

from sqlalchemy import Connection

from sidemark.findings.judging import judge_studies
from sidemark.laterality.alerts import Cause
from sidemark.laterality.findings import Verdict
from sidemark.service.alerts import AlertQueue
from sidemark.service.pipeline import check_fills
from sidemark.service.settings import AlertSettings
from sidemark.store import arrivals
from sidemark.store.alerts import list_alerts, study_key
from sidemark.store.database import Database
from sidemark.store.orders import SentOrder, ordered_studies, save_message
from sidemark.store.sql import now


def take_orders(database: Database, alerts: AlertSettings, sent: Sequence[SentOrder]) -> None:
    """Commits the orders together with their verdicts and alerts, so a kill loses none of them."""
    with database.writing() as db:
        for study, reasons in ordered_studies(db, save_message(db, sent)):
            _judge_again(db, study, reasons, alerts)


def _judge_again(db: Connection, study: str, before: dict[int, str], alerts: AlertSettings) -> None:
    """`before` holds the reason that each of the study's ordered images had."""
    first = min(before)
    which = arrivals.bearing_on(db, first, study, ())
    judged = judge_studies(db, which)
    received = arrivals.received_among(db, which)
    images = [(file_id, finding) for file_id, finding in judged if file_id in received]
    # A person who closed an earlier alert has not seen this conflict.
    unseen = (
        file_id
        for file_id, finding in images
        if finding.ruling.verdict is Verdict.CONFLICT
        and before.get(file_id, finding.ruling.reason) != finding.ruling.reason
    )
    AlertQueue(db, alerts, now()).raise_alerts(images, next(unseen, None))
    raised = list_alerts(db, study=study_key(study, first), open_only=True)
    if not any(alert.cause is Cause.CONFLICT for alert in raised):
        check_fills(db, images, alerts)
