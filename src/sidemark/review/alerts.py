"""Closes an alert by a person's answer, or by their giving its image a side."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection

from sidemark.errors import SettingError, SidemarkError, StoreError
from sidemark.findings.statuses import Proposal, review_statuses
from sidemark.laterality.findings import Status, Verdict
from sidemark.store.alerts import (
    BY_HAND,
    Alert,
    Closure,
    close_alert,
    list_alerts,
    reopen_alert,
)
from sidemark.store.cases import study_of
from sidemark.store.database import Database
from sidemark.store.stations import load_stations


class NoSuchAlertError(SidemarkError):
    """Says that an alert is not there. It may have been purged."""


def settle_alert(
    database: Database, alert_id: int, closure: Closure, by: str, replacing: Closure | None = None
) -> Alert:
    """Closes an alert. Raises `AlertClosedError` over a colleague's answer that was not seen."""
    if closure not in BY_HAND:
        raise SettingError(f"closure must be one of {', '.join(BY_HAND)}")
    with database.writing() as db:
        try:
            return close_alert(db, alert_id, closure, by, replacing)
        except StoreError as error:
            raise NoSuchAlertError(str(error)) from None


def follow_decisions(db: Connection, studies: Mapping[str, int], by: str) -> None:
    """Closes the alerts that a side now answers, and reopens those whose answer was withdrawn.

    `studies` gives a case for each `study_key`.
    """
    for study, case_id in studies.items():
        alerts = [a for a in list_alerts(db, study=study) if a.closed_as in (None, Closure.DECIDED)]
        images = review_statuses(db, study_of(db, case_id), load_stations(db)) if alerts else []
        for alert in alerts:
            answered = _is_answered(alert, images)
            if answered and not alert.closed_as:
                close_alert(db, alert.id, Closure.DECIDED, by)
            elif alert.closed_as and not answered:
                reopen_alert(db, alert.id)


def _is_answered(alert: Alert, study: Sequence[Proposal]) -> bool:
    """One alert stands for all of its study's conflicts, so it stays open while any waits."""
    if any(i.status is Status.PENDING and i.case.ruling.verdict is Verdict.CONFLICT for i in study):
        return False
    approved = {
        each.case.id: each.side
        for each in study
        if each.status in (Status.APPROVED, Status.RECORDED)
        and each.decision
        and each.decision.at >= alert.seen_at
    }
    its = next((each.case for each in study if each.case.id == alert.case_id), None)
    if its is None:
        return bool(approved)
    return its.id in approved or its.evidence.recorded in approved.values()
