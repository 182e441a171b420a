"""The queue of alerts for each destination. A row stays pending until its message was taken."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, exists, func, select

from sidemark.store.alert_tables import alerts, deliveries
from sidemark.store.alerts import Alert, as_alert, selecting_alerts
from sidemark.store.sql import insert

_PENDING = deliveries.c.delivered_at.is_(None)
_MOST_AT_ONCE = 5000


@dataclass(frozen=True)
class Delivery:
    alert: Alert
    in_digest: bool


def queue(
    db: Connection, alert: Alert, destinations: Iterable[str], due: datetime, *, in_digest: bool
) -> None:
    for destination in destinations:
        row = {"alert_id": alert.id, "destination": destination, "in_digest": in_digest}
        db.execute(insert(db, deliveries).on_conflict_do_nothing(), row | {"due_at": due})


def next_digest(db: Connection, alert: Alert, after: datetime) -> datetime | None:
    """When the digest that is gathering for this station and cause goes out, if one is."""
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


def due_deliveries(db: Connection, destination: str, at: datetime) -> list[Delivery]:
    """Oldest first."""
    query = (
        selecting_alerts()
        .add_columns(deliveries.c.in_digest)
        .join_from(alerts, deliveries)
        .where(_PENDING, deliveries.c.destination == destination, deliveries.c.due_at <= at)
        .order_by(deliveries.c.due_at, alerts.c.id)
        .limit(_MOST_AT_ONCE)
    )
    return [Delivery(as_alert(row), row.in_digest) for row in db.execute(query)]


def mark_delivered(db: Connection, destination: str, sent: Iterable[Alert], at: datetime) -> None:
    these = deliveries.c.alert_id.in_([alert.id for alert in sent])
    taken = deliveries.update().where(these, deliveries.c.destination == destination)
    db.execute(taken, {"delivered_at": at})


def count_undelivered(db: Connection) -> int:
    """An alert counts once for each destination that has yet to take it."""
    return db.execute(select(func.count()).where(_PENDING)).scalar_one()


def stranded_alerts(db: Connection, known: Collection[str]) -> list[Alert]:
    """Those still owed to a destination that the settings no longer name."""
    owed = select(deliveries.c.alert_id).where(_PENDING, deliveries.c.destination.not_in(known))
    return list(map(as_alert, db.execute(selecting_alerts().where(alerts.c.id.in_(owed)))))


def drop_stranded(db: Connection, alert: Alert, known: Collection[str]) -> None:
    owed = (deliveries.c.alert_id == alert.id) & deliveries.c.destination.not_in(known)
    db.execute(deliveries.delete().where(_PENDING, owed))
