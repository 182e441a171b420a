"""Taking queued alerts to one destination."""

import logging
import re
from collections.abc import Callable
from datetime import datetime, timedelta

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType, OverflowMode

from sidemark.audit.text import counted
from sidemark.live.alerts.messages import Message, compose
from sidemark.live.alerts.routes import Destination
from sidemark.live.status import Monitor, cause_for_log
from sidemark.store.database import Database, now
from sidemark.store.deliveries import due_deliveries, mark_delivered

_log = logging.getLogger("sidemark")
_FIRST_PAUSE, _LONGEST_PAUSE = timedelta(seconds=1), timedelta(seconds=30)


class Courier:
    def __init__(
        self,
        database: Database,
        key: str,
        destination: Destination,
        burst: int,
        base_url: str,
        monitor: Monitor,
        clock: Callable[[], datetime] = now,
    ) -> None:
        self._database, self.key, self._name = database, key, destination.setting
        self._burst, self._base_url, self._monitor, self._clock = burst, base_url, monitor, clock
        self._apprise = _apprise_for(destination)
        self._pause, self._failed_at = timedelta(), datetime.min
        self._unrecorded: list[Message] = []

    @property
    def resting(self) -> bool:
        return timedelta() <= self._clock() - self._failed_at < self._pause

    def deliver(self, stopping: Callable[[], bool] = lambda: False) -> None:
        """What is due. The first failure ends the round, and doubles the rest before the next."""
        part = f"alerting to {self._name}"
        try:
            cause = self._round(stopping)
        except Exception as error:
            cause = cause_for_log(error)
        if cause:
            self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            self._failed_at = self._clock()
            self._monitor.report(part, cause)
        else:
            self._pause = timedelta()
            self._monitor.clear(part)

    def _round(self, stopping: Callable[[], bool]) -> str | None:
        self._record()
        while not stopping():
            # Asked afresh each time, so that a new conflict goes ahead of a backlog.
            with self._database.reading() as db:
                due = due_deliveries(db, self.key, self._clock())
            if not (message := next(compose(due, self._burst, self._base_url), None)):
                break
            if cause := self._send(message):
                return cause
            _log.info("Sent %s to %s", counted(len(message.alerts), "alert"), self._name)
            self._unrecorded.append(message)
            self._record()
        return None

    def _record(self) -> None:
        """Before anything more is sent, so that a busy database never makes a message repeat."""
        while self._unrecorded:
            with self._database.writing() as db:
                mark_delivered(db, self.key, self._unrecorded[0].alerts, self._clock())
            del self._unrecorded[0]

    def _send(self, message: Message) -> str | None:
        """The cause of a failure, in words of our own: Apprise's can quote the URL."""
        body, form = message.body, NotifyFormat.TEXT
        if self._apprise[0].resolve_format(form) == NotifyFormat.MARKDOWN:
            body, form = message.markdown, NotifyFormat.MARKDOWN
        result = self._apprise.notify(body, message.title, NotifyType.WARNING, body_format=form)
        if result:
            return None
        status = re.search(r"error=(\d{3})\b", " ".join(each.message for each in result.logs()))
        return f"it answered with status {status[1]}" if status else "it did not take the message"


def _apprise_for(destination: Destination) -> Apprise:
    # With a time limit of its own Apprise sends on one shared pool, which dead destinations would
    # fill; its sockets still time out. And a redirect to a login page would pass for a delivery.
    asset = AppriseAsset(async_mode=False, service_timeout=0, http_redirects=False)
    asset.image_url_mask = asset.image_url_logo = ""  # or readers would fetch icons from GitHub
    apprise = Apprise(asset=asset)
    apprise.add([destination.url.get_secret_value()])
    for service in apprise:
        if service.overflow_mode == OverflowMode.UPSTREAM:  # which may refuse a digest for ever
            service.overflow_mode = OverflowMode.SPLIT
    return apprise
