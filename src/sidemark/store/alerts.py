"""Stores alerts, and the queue of their deliveries to each destination. Times are UTC.

A delivery stays pending until its message was taken. Where only some of a destination's recipients
took it, each of those has a delivered row of its own, with `SCOPE/RECIPIENT` as its destination.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from sqlalchemy import ColumnElement, Connection, Text, cast, exists, func, select

from sidemark.errors import SidemarkError, StoreError
from sidemark.laterality.alerts import Cause, Concern
from sidemark.laterality.findings import Verdict
from sidemark.store.connections import take_write_lock
from sidemark.store.schema import alerts, arrivals, deliveries, files, findings
from sidemark.store.sql import AnyRow, insert, is_id, now

_OWED = deliveries.alias()
_UNDELIVERED = exists().where(_OWED.c.alert_id == alerts.c.id, _OWED.c.delivered_at.is_(None))
_ALERTS = select(alerts, _UNDELIVERED.label("undelivered"))
_PENDING = deliveries.c.delivered_at.is_(None)
_MOST_AT_ONCE = 5000
_SOONEST_REPEAT = timedelta(minutes=1)
"""An image that comes sooner after an alert is another view, and not an answer to it."""


class Closure(StrEnum):
    REPEATED = "repeated"
    """The exposure was taken again."""
    ANNOTATED = "annotated"
    """The right side was added to the image."""
    FALSE_ALARM = "false_alarm"
    DECIDED = "decided"
    """A person gave the image its side."""
    CORRECTED = "corrected"
    """What arrived later took its cause away, as when the console sent the image again."""


BY_HAND = (Closure.REPEATED, Closure.ANNOTATED, Closure.FALSE_ALARM)
"""A person chooses among these. The others follow from what happened."""


@dataclass(frozen=True)
class Alert:
    id: int
    cause: Cause
    case_id: int | None  # The image's row in `files`. None once that has gone.
    station: str
    body_part: str
    reason: str
    seen_at: datetime
    undelivered: bool  # whether some destination has yet to take it
    closed_as: Closure | None
    closed_by: str | None
    closed_at: datetime | None

    def as_json(self) -> dict[str, object]:
        closed_at = self.closed_at and self.closed_at.isoformat()
        return vars(self) | {"seen_at": self.seen_at.isoformat(), "closed_at": closed_at}


class AlertClosedError(SidemarkError):
    """Says that somebody else has closed an alert first, and how."""

    def __init__(self, alert: Alert) -> None:
        how = str(alert.closed_as).replace("_", " ")
        super().__init__(f"{alert.closed_by} has already closed this alert as {how}")
        self.alert = alert


@dataclass(frozen=True)
class Delivery:
    alert: Alert
    in_digest: bool
    reached: frozenset[str]  # the recipients that have had it already


def study_key(study_instance_uid: str | None, file_id: int) -> str:
    """Gives the key of an image's study. An image with no study is a study of its own."""
    return study_instance_uid or f"file {file_id}"


def list_alerts(
    db: Connection,
    *,
    study: str | None = None,
    open_only: bool = False,
    before: int | None = None,
    limit: int = 200,
) -> list[Alert]:
    """Gives raised alerts, newest first. `study` is a `study_key`, and `before` an alert's id."""
    query = _ALERTS.where(alerts.c.raised_at.is_not(None))
    if study is not None:
        query = query.where(alerts.c.study == study)
    if open_only:
        query = query.where(alerts.c.closed_as.is_(None))
    if before is not None:
        query = query.where(alerts.c.id < max(0, min(before, 2**63 - 1)))
    return list(map(_alert, db.execute(query.order_by(alerts.c.id.desc()).limit(limit))))


def count_open_alerts(db: Connection) -> int:
    is_open = alerts.c.raised_at.is_not(None) & alerts.c.closed_as.is_(None)
    return db.execute(select(func.count()).where(is_open)).scalar_one()


def files_with_open_alerts() -> ColumnElement[bool]:
    return files.c.id.in_(select(alerts.c.file_id).where(alerts.c.closed_as.is_(None)))


def close_alert(
    db: Connection, alert_id: int, closure: Closure, by: str, replacing: Closure | None = None
) -> Alert:
    """Closes an alert. Another person's answer is corrected only by naming it as `replacing`.

    Raises `AlertClosedError` if it is not named, and `StoreError` if there is no such alert.
    """
    take_write_lock(db)
    this = is_id(alerts.c.id, alert_id) & alerts.c.raised_at.is_not(None)
    if not (row := db.execute(_ALERTS.where(this)).first()):
        raise StoreError(f"there is no alert {alert_id}")
    if row.closed_as not in (None, replacing) and row.closed_by != by:
        raise AlertClosedError(_alert(row))
    closed = {"closed_as": closure, "closed_by": by, "closed_at": now()}
    db.execute(alerts.update().where(this), closed)
    if closure is Closure.REPEATED:
        _raise_for_wrong_repeat(db, row)
    return _alert(db.execute(_ALERTS.where(this)).one())


def reopen_alert(db: Connection, alert_id: int) -> None:
    reopened = dict.fromkeys(("closed_as", "closed_by", "closed_at"))
    db.execute(alerts.update().where(is_id(alerts.c.id, alert_id)), reopened)


def point_at(db: Connection, alert: Alert, file_id: int, reason: str) -> None:
    db.execute(
        alerts.update().where(alerts.c.id == alert.id), {"file_id": file_id, "reason": reason}
    )


def add_waiting(
    db: Connection,
    study: str,
    file_id: int,
    station: str,
    body_part: str,
    concern: Concern,
    at: datetime,
) -> Alert | None:
    """Adds an alert that is not yet raised, unless the study ever had one of this cause."""
    row = {"study": study, "file_id": file_id, "station": station, "body_part": body_part}
    adding = insert(db, alerts).on_conflict_do_nothing().execution_options(preserve_rowcount=True)
    if not db.execute(adding, row | vars(concern) | {"seen_at": at}).rowcount:
        return None
    added = _ALERTS.where(alerts.c.study == study, alerts.c.cause == concern.cause)
    return _alert(db.execute(added).one())


def allow_repeat(db: Connection, study: str, cause: Cause, since: datetime = datetime.min) -> None:
    """Lets a study raise this cause again, unless its alert is open and was seen since then."""
    over = alerts.c.closed_as.is_not(None) | (alerts.c.seen_at < since)
    earlier = alerts.update().where(alerts.c.study == study, alerts.c.cause == cause, over)
    db.execute(earlier.values(cause=alerts.c.cause + ":" + cast(alerts.c.id, Text)))


def withdraw_waiting(db: Connection, study: str, cause: Cause, unless: list[int]) -> None:
    """Deletes a study's waiting alert of this cause, unless it is about one of these files."""
    settled = alerts.c.file_id.is_(None) | alerts.c.file_id.not_in(unless)
    waiting = alerts.c.raised_at.is_(None) & (alerts.c.cause == cause)
    db.execute(alerts.delete().where(alerts.c.study == study, waiting, settled))


def waiting_since(db: Connection, seen_by: datetime) -> list[Alert]:
    query = _ALERTS.where(alerts.c.raised_at.is_(None), alerts.c.seen_at <= seen_by)
    return list(map(_alert, db.execute(query.order_by(alerts.c.id).limit(500))))


def mark_raised(db: Connection, alert: Alert, at: datetime) -> None:
    db.execute(alerts.update().where(alerts.c.id == alert.id), {"raised_at": at})


def count_raised_like(db: Connection, alert: Alert, since: datetime, most: int) -> int:
    """Counts the raised alerts of the same station and cause, no further than `most`."""
    like = (alerts.c.station == alert.station) & (alerts.c.cause == alert.cause)
    found = select(alerts.c.id).where(like, alerts.c.raised_at > since).limit(most)
    return len(db.execute(found).all())


def queue(
    db: Connection, alert: Alert, destinations: Iterable[str], due: datetime, *, in_digest: bool
) -> None:
    for destination in destinations:
        row = {"alert_id": alert.id, "destination": destination, "in_digest": in_digest}
        db.execute(insert(db, deliveries).on_conflict_do_nothing(), row | {"due_at": due})


def next_digest(db: Connection, alert: Alert, after: datetime) -> datetime | None:
    """Says when the digest that is gathering for this station and cause goes out, if one is."""
    gathering = (
        select(deliveries.c.due_at)
        .join(alerts)
        .where(_PENDING, deliveries.c.in_digest, deliveries.c.due_at > after)
        .where(alerts.c.station == alert.station, alerts.c.cause == alert.cause)
    )
    due: datetime | None = db.scalar(gathering.limit(1))
    return due


def has_due(db: Connection, destination: str, at: datetime) -> bool:
    due = (deliveries.c.destination == destination) & (deliveries.c.due_at <= at)
    return bool(db.scalar(select(exists().where(_PENDING, due))))


def due_deliveries(db: Connection, destination: str, at: datetime, scope: str) -> list[Delivery]:
    """Gives what is due, oldest first, each with the recipients in that scope that it reached."""
    due = (_PENDING, deliveries.c.destination == destination, deliveries.c.due_at <= at)
    its = deliveries.alias()
    receipts = select(its.c.alert_id, its.c.destination).where(
        its.c.alert_id.in_(select(deliveries.c.alert_id).where(*due)),
        its.c.destination.startswith(f"{scope}/"),
    )
    reached = defaultdict(set)
    for alert_id, recipient in db.execute(receipts):
        reached[alert_id].add(recipient.partition("/")[2])
    query = (
        _ALERTS.add_columns(deliveries.c.in_digest)
        .join_from(alerts, deliveries)
        .where(*due)
        .order_by(deliveries.c.due_at, alerts.c.id)
        .limit(_MOST_AT_ONCE)
    )
    return [
        Delivery(_alert(row), row.in_digest, frozenset(reached[row.id]))
        for row in db.execute(query)
    ]


def mark_delivered(db: Connection, destination: str, sent: Iterable[Alert], at: datetime) -> None:
    these = deliveries.c.alert_id.in_([alert.id for alert in sent])
    taken = deliveries.update().where(these, deliveries.c.destination == destination)
    db.execute(taken, {"delivered_at": at})


def mark_reached(
    db: Connection, scope: str, recipients: Collection[str], sent: Iterable[Alert], at: datetime
) -> None:
    still_there = select(alerts.c.id).where(alerts.c.id.in_([alert.id for alert in sent]))
    taken = {"due_at": at, "delivered_at": at, "in_digest": False}
    for alert_id in db.scalars(still_there).all():  # one may have been purged meanwhile
        for recipient in recipients:
            row = taken | {"alert_id": alert_id, "destination": f"{scope}/{recipient}"}
            db.execute(insert(db, deliveries).on_conflict_do_nothing(), row)


def postpone(db: Connection, destination: str, owed: Iterable[Alert], until: datetime) -> None:
    """Delays deliveries. They leave their digest, or new alerts would join it and wait."""
    these = deliveries.c.alert_id.in_([alert.id for alert in owed])
    later = deliveries.update().where(these, deliveries.c.destination == destination)
    db.execute(later, {"due_at": until, "in_digest": False})


def count_undelivered(db: Connection) -> int:
    """Counts each alert once for each destination that has yet to take it."""
    return db.execute(select(func.count()).where(_PENDING)).scalar_one()


def stranded_alerts(db: Connection, known: Collection[str]) -> list[Alert]:
    """Gives the alerts still owed to a destination that the settings no longer name."""
    owed = select(deliveries.c.alert_id).where(_PENDING, deliveries.c.destination.not_in(known))
    return list(map(_alert, db.execute(_ALERTS.where(alerts.c.id.in_(owed)))))


def drop_stranded(db: Connection, alert: Alert, known: Collection[str]) -> None:
    owed = (deliveries.c.alert_id == alert.id) & deliveries.c.destination.not_in(known)
    db.execute(deliveries.delete().where(_PENDING, owed))


def _raise_for_wrong_repeat(db: Connection, closed: AnyRow) -> None:
    """Adds an alert if the repeat came while the first was open, and has the same fault."""
    checked = findings.c.verdict.not_in([Verdict.NOT_APPLICABLE, Verdict.UNREADABLE])
    latest = db.execute(
        select(findings)
        .join_from(files.join(arrivals), findings)
        .where(files.c.study_instance_uid == closed.study, checked)
        .where(arrivals.c.received_at > closed.raised_at + _SOONEST_REPEAT)
        .order_by(arrivals.c.received_at.desc())
    ).first()
    if latest is None or latest.file_id == closed.file_id or latest.status:
        return
    if closed.cause == Cause.CONFLICT and latest.verdict == Verdict.CONFLICT:
        concern = Concern(Cause.CONFLICT, latest.reason)
    elif closed.cause == Cause.MISSING_MARKER and latest.marker is None:
        concern = Concern(Cause.MISSING_MARKER, closed.reason)
    else:
        return
    allow_repeat(db, closed.study, concern.cause)
    part = latest.body_part or ""
    add_waiting(db, closed.study, latest.file_id, latest.station, part, concern, now())


def _alert(row: AnyRow) -> Alert:
    return Alert(
        row.id,
        Cause(row.cause.partition(":")[0]),
        row.file_id,
        row.station,
        row.body_part,
        row.reason,
        row.seen_at.replace(tzinfo=UTC),
        row.undelivered,
        row.closed_as and Closure(row.closed_as),
        row.closed_by,
        row.closed_at and row.closed_at.replace(tzinfo=UTC),
    )
