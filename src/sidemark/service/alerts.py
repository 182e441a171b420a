"""Raises alerts from a study's findings, and queues them for whoever hears of the station."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import SecretStr
from sqlalchemy import Connection

from sidemark.laterality.alerts import Cause, Concern, concerns_about, is_recent
from sidemark.laterality.evidence import Evidence
from sidemark.laterality.findings import Finding
from sidemark.laterality.sides import Side
from sidemark.laterality.wording import SIDE_WORDS
from sidemark.service.settings import AlertSettings
from sidemark.store import alerts
from sidemark.store.alerts import Alert, Closure, study_key
from sidemark.store.arrivals import Fill, latest_fills
from sidemark.store.stations import load_stations

_MOST_FILLS_IN_DOUBT = 200
"""One station raises no more than this, since each alert is closed by hand."""


@dataclass(frozen=True)
class AlertDestination:
    url: SecretStr
    setting: str
    """It names the URL's setting. The log calls it so, since any part of a URL may be secret."""


@dataclass(frozen=True)
class AlertQueue:
    """Raises and queues alerts at one moment, in the caller's transaction."""

    db: Connection
    settings: AlertSettings
    now: datetime
    """It is in UTC without a zone, as the database keeps times."""

    def raise_alerts(self, judged: Sequence[tuple[int, Finding]], new: int | None = None) -> None:
        """Alert on a study just judged, given each received image's case and finding.

        A study has one open alert of each cause. Once that is closed, only a `new` image raises
        another, or the return of a fault that had been corrected.
        """
        if not judged:
            return
        local_now = self.now.replace(tzinfo=UTC).astimezone().replace(tzinfo=None)
        found = [
            (file_id, finding, concern)
            for file_id, finding in judged
            for concern in concerns_about(finding, doubtful_markers=self.settings.doubtful_markers)
            if self.settings.missing_markers or concern.cause is not Cause.MISSING_MARKER
        ]
        unmarked = [
            file_id for file_id, _, concern in found if concern.cause is Cause.MISSING_MARKER
        ]
        study = _study(judged[0][0], judged[0][1].evidence)
        alerts.withdraw_waiting(self.db, study, Cause.MISSING_MARKER, unless=unmarked)
        raised = alerts.list_alerts(self.db, study=study)
        for alert in raised:
            self._follow(alert, dict(judged), found)
        closures = {alert.cause: alert.closed_as for alert in reversed(raised)}
        max_age = timedelta(hours=self.settings.max_age_hours)
        recent = (each for each in found if is_recent(each[1].evidence.header, local_now, max_age))
        last_first = sorted(recent, key=lambda each: (each[0] == new, -each[0]))
        for file_id, finding, concern in {each[2].cause: each for each in last_first}.values():
            if file_id == new or closures.get(concern.cause) is Closure.CORRECTED:
                alerts.allow_repeat(self.db, study, concern.cause)
            self._add(file_id, finding.evidence, concern)

    def raise_contradiction(self, file_id: int, finding: Finding, filled: Side) -> None:
        """Alert on a side that was filled in and forwarded, which its study no longer supports.

        The study's age does not matter: the archive now holds what Sidemark wrote.
        """
        self._add(file_id, finding.evidence, _doubt(filled, "what arrived later"))

    def raise_lost_correction(
        self, file_id: int, image: Evidence, concern: Concern, corrected_at: datetime
    ) -> None:
        """Alert whatever the study's age, and anew once its last was closed or acted on."""
        alerts.allow_repeat(self.db, _study(file_id, image), concern.cause, since=corrected_at)
        self._add(file_id, image, concern)

    def raise_hold(self, station: str, fill: Fill) -> None:
        concern = _doubt(fill.side, "its station has since been put on hold, which")
        added = alerts.add_waiting(
            self.db, fill.study, fill.file_id, station, fill.body_part, concern, self.now
        )
        if added:
            self.release(added)

    def overdue(self) -> list[Alert]:
        """List the missing markers that no presentation state has supplied in time."""
        return alerts.waiting_since(
            self.db, self.now - timedelta(seconds=self.settings.missing_marker_seconds)
        )

    def release(self, alert: Alert) -> None:
        """Queue an alert. Bursts count by cause, so missing markers never hold a conflict back."""
        window = timedelta(seconds=self.settings.burst_seconds)
        due = alerts.next_digest(self.db, alert, self.now)
        if (
            not due
            and alerts.count_raised_like(self.db, alert, self.now - window, self.settings.burst)
            == self.settings.burst
        ):
            due = self.now + window
        alerts.mark_raised(self.db, alert, self.now)
        alerts.queue(
            self.db,
            alert,
            _keys_for(alert.station, self.settings),
            due or self.now,
            in_digest=bool(due),
        )

    def reroute(self) -> None:
        """Hand on what was owed to a URL that has since changed, as when a password is mended."""
        known = list(destinations(self.settings))
        for alert in alerts.stranded_alerts(self.db, known):
            if keys := _keys_for(alert.station, self.settings):
                alerts.drop_stranded(self.db, alert, known)
                alerts.queue(self.db, alert, keys, self.now, in_digest=False)

    def _follow(
        self,
        alert: Alert,
        judged: Mapping[int, Finding],
        found: Sequence[tuple[int, Finding, Concern]],
    ) -> None:
        """Close an open alert whose cause has gone, or move it to an image that still has it."""
        if alert.closed_as or alert.cause not in (Cause.CONFLICT, Cause.MISSING_MARKER):
            return
        still = {id_: concern.reason for id_, _, concern in found if concern.cause is alert.cause}
        if still and alert.case_id not in still:
            alerts.point_at(self.db, alert, min(still), still[min(still)])
        # An image that has become unreadable has corrected nothing.
        elif not still and not any(each.evidence.error for each in judged.values()):
            alerts.close_alert(self.db, alert.id, Closure.CORRECTED, "Sidemark")

    def _add(self, file_id: int, image: Evidence, concern: Concern) -> None:
        header, body_part = image.header, image.body_part or ""
        study = _study(file_id, image)
        added = alerts.add_waiting(
            self.db, study, file_id, header.station, body_part, concern, self.now
        )
        if added and concern.cause is not Cause.MISSING_MARKER:
            self.release(added)


def destinations(settings: AlertSettings) -> dict[str, AlertDestination]:
    """Give the destinations by their keys in the database. A URL given twice is one."""
    lists = {"alerts.notify": settings.notify} | {
        f"alerts.routes[{n}].notify": route.notify for n, route in enumerate(settings.routes, 1)
    }
    return {
        destination_key(url): AlertDestination(url, f"{name}[{number}]")
        for name, urls in lists.items()
        for number, url in enumerate(urls, 1)
    }


def fills_on_hold(db: Connection) -> list[tuple[str, Fill]]:
    """List each held station's fills since a person last cleared it, and so vouched for them."""
    found = []
    for station in (each for each in load_stations(db).values() if each.held):
        cleared = (event.at.replace(tzinfo=None) for event in station.history if not event.held)
        fills = latest_fills(
            db, station.name, max(cleared, default=datetime.min), _MOST_FILLS_IN_DOUBT
        )
        found += [(station.name, fill) for fill in reversed(fills)]
    return found


def _keys_for(station: str, settings: AlertSettings) -> set[str]:
    routed = (url for route in settings.routes if route.covers(station) for url in route.notify)
    return set(map(destination_key, (*settings.notify, *routed)))


def destination_key(url: SecretStr) -> str:
    """Give a digest of the URL, which itself is never stored."""
    return hashlib.sha256(url.get_secret_value().encode(errors="replace")).hexdigest()[:16]


def _doubt(filled: Side, cause: str) -> Concern:
    reason = (
        f"Sidemark filled in {SIDE_WORDS[filled]} and forwarded the image, but {cause} "
        "puts that in doubt; check the side in the archive."
    )
    return Concern(Cause.FILL_CONTRADICTED, reason)


def _study(file_id: int, image: Evidence) -> str:
    return study_key(image.header.study_instance_uid, file_id)
