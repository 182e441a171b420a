"""Words the queued alerts, and sends them through Apprise until every recipient has them.

Of the header, a message holds only the station's name and a standard term.
"""

import hashlib
import logging
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from threading import Event, Thread
from typing import Any

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType, OverflowMode
from apprise.plugins.email import NotifyEmail
from sqlalchemy import Connection

from sidemark.common.text import counted
from sidemark.laterality.alerts import Cause
from sidemark.service.alerts import AlertDestination, AlertQueue, destinations, fills_on_hold
from sidemark.service.settings import AlertSettings
from sidemark.service.status import Monitor, cause_for_log
from sidemark.store import alerts as deliveries
from sidemark.store.alerts import Alert, Delivery
from sidemark.store.database import Database
from sidemark.store.sql import now
from sidemark.store.stations import latest_event

_TITLES = {
    Cause.CONFLICT: "Side conflict",
    Cause.CORRECTION_LOST: "Correction overwritten",
    Cause.FILL_CONTRADICTED: "Filled side in doubt",
    Cause.MISSING_MARKER: "Missing marker",
}
_LISTED = 10
_LONGEST_NAME = 32
_log = logging.getLogger("sidemark")
_FIRST_PAUSE, _LONGEST_PAUSE = timedelta(seconds=1), timedelta(seconds=30)
# It warns of a malformed answer with the whole URL, whose path is a webhook's secret.
logging.getLogger("urllib3").propagate = False

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 10


class Dispatcher:
    def __init__(
        self,
        database: Database,
        settings: AlertSettings,
        base_url: str,
        monitor: Monitor,
        clock: Callable[[], datetime] = now,
        judged_until: Callable[[], datetime] | None = None,
    ) -> None:
        self._database, self._settings, self._monitor = database, settings, monitor
        self._clock, self._judged_until = clock, judged_until or clock
        self._senders = [
            _AlertSender(database, key, destination, settings.burst, base_url, monitor, clock)
            for key, destination in destinations(settings).items()
        ]
        self._rounds: dict[_AlertSender, Thread] = {}
        self._rerouted = False
        self._holds_seen: int | None = None
        self.stopping = Event()

    def run(self) -> None:
        while not self.stopping.wait(_POLL_SECONDS):
            with self._monitor.watching("alerting"):
                self.poll()

    def poll(self) -> None:
        """Start what is due, and wait for no destination."""
        if not self._rerouted:
            with self._database.writing() as db:
                self._alerts(db).reroute()
            self._rerouted = True
        self._release_overdue()
        self._heed_holds()
        self._rounds = {each: thread for each, thread in self._rounds.items() if thread.is_alive()}
        idle = [each for each in self._senders if each not in self._rounds and not each.resting]
        with self._database.reading() as db:
            ready = [each for each in idle if deliveries.has_due(db, each.key, self._clock())]
        for sender in ready:
            thread = Thread(target=sender.deliver, args=[self.stopping.is_set], daemon=True)
            self._rounds[sender] = thread
            thread.start()

    def wait(self) -> None:
        """Wait for messages in flight. One that is cut off is sent again at the next start."""
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in self._rounds.values():
            thread.join(max(0, deadline - time.monotonic()))

    def _alerts(self, db: Connection) -> AlertQueue:
        return AlertQueue(db, self._settings, self._clock())

    def _heed_holds(self) -> None:
        """Alert on the fills of a station on hold, which another process may have put there."""
        with self._database.reading() as db:
            if (latest := latest_event(db)) == self._holds_seen:
                return
            fills = fills_on_hold(db)
        if fills:
            with self._database.writing() as db:
                for station, fill in fills:
                    self._alerts(db).raise_hold(station, fill)
        self._holds_seen = latest

    def _release_overdue(self) -> None:
        with self._database.reading() as db:
            if not self._alerts(db).overdue():
                return
        judged = min(self._judged_until(), self._clock())
        with self._database.writing() as db:
            for alert in AlertQueue(db, self._settings, judged).overdue():
                self._alerts(db).release(alert)


@contextmanager
def delivering_alerts(
    database: Database,
    settings: AlertSettings,
    base_url: str,
    monitor: Monitor,
    judged_until: Callable[[], datetime] = now,
) -> Iterator[None]:
    """Deliver alerts from the start of the block to its end.

    `judged_until` gives the time, in UTC, up to which all that arrived has been judged. While the
    service is behind, the presentation state with the marker may be in its queue.
    """
    dispatcher = Dispatcher(database, settings, base_url, monitor, judged_until=judged_until)
    thread = Thread(target=dispatcher.run, name="alerts", daemon=True)
    thread.start()
    try:
        yield
    finally:
        dispatcher.stopping.set()
        thread.join()
        dispatcher.wait()


def plain_name(station: str) -> str:
    """Keep of a station's name only what means nothing in HTML, Markdown or a mail header.

    The sender chooses it, titles are not escaped, and chat services link or mention even in escaped
    text.
    """
    words = re.sub(r"[^\w-]+|(?<![^\W_])_+|_+(?![^\W_])", " ", station[:_LONGEST_NAME]).split()
    return " ".join(words) or "an unnamed station"


@dataclass(frozen=True)
class Message:
    title: str
    body: str
    alerts: Sequence[Alert]

    @property
    def markdown(self) -> str:
        """Give the body with the explicit links and paragraphs that Teams needs, unescaped."""
        return re.sub(r"(?m)^https?://.*", r"[\g<0>](\g<0>)", self.body).replace("\n", "\n\n")


@dataclass(frozen=True)
class _SendFailure:
    cause: str
    """It is in words of our own, since Apprise's can quote the URL."""
    reached: frozenset[str]
    """The recipients with these digests took the whole message all the same."""


class _AlertSender:
    """Delivers to one destination, resting if it fails. If some recipients fail, only they wait."""

    def __init__(
        self,
        database: Database,
        key: str,
        destination: AlertDestination,
        burst: int,
        base_url: str,
        monitor: Monitor,
        clock: Callable[[], datetime] = now,
    ) -> None:
        self._database, self.key, self._name = database, key, destination.setting
        self._part = f"alerting to {self._name}"
        self._burst, self._base_url, self._monitor, self._clock = burst, base_url, monitor, clock
        self._channel = Channel(key, destination)
        self._pause, self._failed_at = timedelta(), datetime.min
        self._retry_pause, self._retry_at = timedelta(), datetime.min
        self._unrecorded: list[Callable[[Connection], None]] = []

    @property
    def resting(self) -> bool:
        return timedelta() <= self._clock() - self._failed_at < self._pause

    def deliver(self, stopping: Callable[[], bool] = lambda: False) -> None:
        """Send what is due. A message that reaches nobody ends the round, and doubles the rest."""
        try:
            cause = self._round(stopping)
        except Exception as error:
            cause = cause_for_log(error)
        if cause:
            self._pause, self._failed_at = _doubled(self._pause), self._clock()
            self._monitor.report(self._part, cause)
        else:
            self._pause = timedelta()
            if not self._retry_pause:
                self._monitor.clear(self._part)

    def _round(self, stopping: Callable[[], bool]) -> str | None:
        self._record()
        while not stopping():
            # Asked afresh each time, so that a new conflict goes ahead of older alerts.
            with self._database.reading() as db:
                due = deliveries.due_deliveries(db, self.key, self._clock(), self._channel.scope)
                if not deliveries.has_due(db, self.key, max(self._retry_at, self._clock())):
                    self._retry_pause = timedelta()
            alike: dict[frozenset[str], list[Delivery]] = defaultdict(list)
            for delivery in due:
                alike[delivery.reached].append(delivery)
            if not alike:
                break
            reached = min(alike, key=len)
            message = next(_compose(alike[reached], self._burst, self._base_url))
            failure = self._channel.send(message, skipping=reached)
            if not failure:
                _log.info("Sent %s to %s", counted(len(message.alerts), "alert"), self._name)
                self._unrecorded.append(partial(self._mark_delivered, message.alerts))
            elif reached or failure.reached:
                self._monitor.report(self._part, failure.cause)
                # Without progress, the rest that only the same recipients lack would fail too.
                waiting = message.alerts if failure.reached else [d.alert for d in alike[reached]]
                self._unrecorded.append(partial(self._postpone, waiting, failure.reached))
            else:
                return failure.cause
            self._record()
        return None

    def _record(self) -> None:
        """Record what was sent before sending more, so that a busy database causes no repeat."""
        while self._unrecorded:
            with self._database.writing() as db:
                self._unrecorded[0](db)
            del self._unrecorded[0]

    def _mark_delivered(self, alerts: Sequence[Alert], db: Connection) -> None:
        deliveries.mark_delivered(db, self.key, alerts, self._clock())

    def _postpone(self, alerts: Sequence[Alert], reached: frozenset[str], db: Connection) -> None:
        """Postpone the alerts to one time, so that they are tried together."""
        if self._retry_at <= self._clock():
            self._retry_pause = _doubled(self._retry_pause)
            self._retry_at = self._clock() + self._retry_pause
        deliveries.mark_reached(db, self._channel.scope, reached, alerts, self._clock())
        deliveries.postpone(db, self.key, alerts, self._retry_at)


class Channel:
    """Sends to one Apprise URL, and finds out which of its recipients took a message.

    Apprise gives one result for them all. But its services ask `is_delivered` before each recipient
    and call `mark_delivered` after, for its own retries, and so those are answered here.
    """

    def __init__(self, key: str, destination: AlertDestination) -> None:
        # With a time limit of its own Apprise sends on one shared pool, which dead destinations
        # would fill; its sockets still time out. A redirect to a login page would pass for success.
        asset = AppriseAsset(async_mode=False, service_timeout=0, http_redirects=False)
        asset.image_url_mask = asset.image_url_logo = ""  # or readers would fetch icons from GitHub
        self._apprise = Apprise(asset=asset)
        self._apprise.add([destination.url.get_secret_value()])
        self._service: Any = self._apprise[0]
        if self._service.overflow_mode == OverflowMode.UPSTREAM:  # may refuse a digest for ever
            self._service.overflow_mode = OverflowMode.SPLIT
        self.scope = key
        """Within it, a recipient's digest always means the same recipient."""
        if isinstance(self._service, NotifyEmail):
            self.scope = "email"
            _give_copies_their_own_mail(self._service)

    def send(self, message: Message, skipping: frozenset[str]) -> _SendFailure | None:
        """Send to every recipient but those whose digests are given."""
        service, parts = self._service, set[int | None]()
        taken: dict[str, set[int | None]] = defaultdict(set)

        def is_delivered(key: object, per_message: bool = False) -> bool:
            part, _ = service._slot(key, per_message)  # a long message goes in parts
            parts.add(part)
            return _recipient_key(key) in skipping or part in taken[_recipient_key(key)]

        def mark_delivered(key: object, per_message: bool = False) -> None:
            taken[_recipient_key(key)].add(service._slot(key, per_message)[0])

        service.is_delivered, service.mark_delivered = is_delivered, mark_delivered
        body, form = message.body, NotifyFormat.TEXT
        if service.resolve_format(form) == NotifyFormat.MARKDOWN:
            body, form = message.markdown, NotifyFormat.MARKDOWN
        result = self._apprise.notify(body, message.title, NotifyType.WARNING, body_format=form)
        if result:
            return None
        reached = frozenset(name for name, got in taken.items() if got and got >= parts - {None})
        who = "one of its recipients" if reached or skipping else "it"
        status = re.search(r"error=(\d{3})\b", " ".join(each.message for each in result.logs()))
        what = f"answered with status {status[1]}" if status else "did not take the message"
        return _SendFailure(f"{who} {what}", reached)


def _compose(due: Sequence[Delivery], burst: int, base_url: str) -> Iterator[Message]:
    """Word messages, the gravest cause first. What piled up during an outage is a burst too."""
    groups: dict[tuple[Cause, str], list[Delivery]] = defaultdict(list)
    for delivery in due:
        groups[delivery.alert.cause, delivery.alert.station].append(delivery)
    for key in sorted(groups, key=lambda key: list(_TITLES).index(key[0])):
        alerts = [delivery.alert for delivery in groups[key]]
        if len(alerts) > (1 if any(delivery.in_digest for delivery in groups[key]) else burst):
            yield _digest(alerts, base_url)
        else:
            yield from (_single(alert, base_url) for alert in alerts)


def _single(alert: Alert, base_url: str) -> Message:
    station = plain_name(alert.station)
    lines = (
        alert.reason,
        f"Station: {station}",
        f"Time: {_time(alert)}",
        f"Body part: {_part(alert)}",
        _link(alert, base_url),
    )
    return Message(f"{_TITLES[alert.cause]} at {station}", "\n".join(lines), [alert])


def _digest(alerts: Sequence[Alert], base_url: str) -> Message:
    station, count = plain_name(alerts[0].station), len(alerts)
    lines = [f"Digest of {count:,} alerts from {station}, the latest first."]
    for alert in sorted(alerts, key=lambda alert: -alert.id)[:_LISTED]:
        lines += [f"{_time(alert)}, {_part(alert)}: {alert.reason}", _link(alert, base_url)]
    if count > _LISTED:
        lines += [f"And {count - _LISTED:,} more:", f"{base_url}/alerts"]
    title = f"{_TITLES[alerts[0].cause]} in {count:,} studies at {station}"
    return Message(title, "\n".join(lines), alerts)


def _time(alert: Alert) -> str:
    return f"{alert.seen_at.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _part(alert: Alert) -> str:
    return alert.body_part or "unknown"


def _link(alert: Alert, base_url: str) -> str:
    return f"{base_url}/cases/{alert.case_id}" if alert.case_id else f"{base_url}/alerts"


def _give_copies_their_own_mail(service: Any) -> None:
    """Mail each Cc and Bcc apart, or it goes with every mail, and its refusal fails them all."""
    addressed = {address for _, address in service.targets}
    service.targets += [(False, each) for each in sorted((service.cc | service.bcc) - addressed)]
    service.cc, service.bcc = set(), set()


def _recipient_key(recipient: object) -> str:
    return hashlib.sha256(ascii(recipient).encode()).hexdigest()[:16]


def _doubled(pause: timedelta) -> timedelta:
    return min(max(2 * pause, _FIRST_PAUSE), _LONGEST_PAUSE)
