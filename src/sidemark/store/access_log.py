"""Who signed in, and what they viewed and exported. It is only ever added to."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from enum import StrEnum

from sqlalchemy import Connection, select

from sidemark.store.database import now
from sidemark.store.site_tables import access_log


class Event(StrEnum):
    SIGNED_IN = "signed_in"
    SIGN_IN_FAILED = "sign_in_failed"
    SIGNED_OUT = "signed_out"
    CHANGED_PASSWORD = "changed_password"
    VIEWED_WORKLIST = "viewed_worklist"
    VIEWED_CASE = "viewed_case"
    VIEWED_HISTORY = "viewed_history"
    VIEWED_ALERTS = "viewed_alerts"
    VIEWED_DASHBOARD = "viewed_dashboard"
    READ_IMAGE = "read_image"
    EXPORTED_LABELS = "exported_labels"
    VIEWED_DATASET = "viewed_dataset"
    VIEWED_DATASET_IMAGE = "viewed_dataset_image"
    VIEWED_DISAGREEMENTS = "viewed_disagreements"


@dataclass(frozen=True)
class Access:
    at: datetime
    account: str
    """Empty where a sign-in failed under a name that no account has: it may be a password."""
    address: str
    event: Event
    case_id: int | None

    def as_json(self) -> dict[str, object]:
        return vars(self) | {"at": self.at.isoformat()}


def record_access(
    db: Connection,
    account: str,
    address: str,
    event: Event,
    case_id: int | None = None,
    study: str = "",
) -> None:
    row = {"at": now(), "account": account, "address": address, "event": event, "case_id": case_id}
    db.execute(access_log.insert(), row | {"study_digest": study_digest(study) if study else None})


def stream_accesses(
    db: Connection, account: str | None, study: str | None, since: date
) -> Iterator[Access]:
    """Oldest first."""
    query = select(access_log).where(access_log.c.at >= datetime.combine(since, time()))
    if account is not None:
        query = query.where(access_log.c.account == account)
    if study is not None:
        query = query.where(access_log.c.study_digest == study_digest(study))
    for row in db.execute(query.order_by(access_log.c.id).execution_options(yield_per=500)):
        at = row.at.replace(tzinfo=UTC)
        yield Access(at, row.account, row.address, Event(row.event), row.case_id)


def study_digest(study_instance_uid: str) -> str:
    return hashlib.sha256(study_instance_uid.encode(errors="replace")).hexdigest()[:32]
