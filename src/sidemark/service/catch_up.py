"""Audits the PACS once a night, for what did not pass through the service or has changed since."""

import logging
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from sidemark.archives.settings import Hours
from sidemark.audit.archive import audit_archive
from sidemark.common.text import counted
from sidemark.errors import StoreError
from sidemark.findings.judging import judge_studies
from sidemark.service.pipeline import alert_on
from sidemark.service.settings import Settings
from sidemark.service.status import Monitor, cause_for_log
from sidemark.store.alerts import files_with_open_alerts
from sidemark.store.connections import InUseError
from sidemark.store.database import Database
from sidemark.store.evidence import study_pages
from sidemark.store.schema import Fact, read_fact, save_fact

_log = logging.getLogger("sidemark")

_PART = "catching up with the PACS"
_POLL_SECONDS, _SECONDS_AFTER_A_FAILURE = 30, 300
_OVERLAP = timedelta(days=2)
"""These days before the last catch-up are read again: most changes come soon after an exam."""


class _StoppingError(Exception):
    """Ends an audit, which the next one carries on."""


class CatchUp:
    def __init__(self, settings: Settings, database: Database, monitor: Monitor) -> None:
        self._settings, self._database, self._monitor = settings, database, monitor

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            pause = _POLL_SECONDS
            try:
                self.poll(datetime.now().astimezone(), stopping)
            except InUseError:  # somebody's own audit is running
                pass
            except Exception as error:
                if not stopping.is_set():
                    self._monitor.report(_PART, cause_for_log(error))
                pause = _SECONDS_AFTER_A_FAILURE
            stopping.wait(pause)

    def poll(self, now: datetime, stopping: threading.Event) -> None:
        """Catch up if its hours have come, and it has not finished since they began."""
        with self._database.reading() as db:
            stored = read_fact(db, Fact.CAUGHT_UP)
        last = datetime.fromisoformat(stored.decode()).astimezone() if stored else None
        if not is_due(self._settings.pacs.catch_up_hours, now, last):
            return
        with suppress(_StoppingError):
            examined = self._audit(min(last or now, now) - _OVERLAP, stopping)
            self._close_corrected_alerts()
            with self._database.writing() as db:
                save_fact(db, Fact.CAUGHT_UP, now.astimezone(UTC).isoformat().encode())
            self._monitor.clear(_PART)
            _log.info("caught up with the PACS, reading %s", counted(examined, "object"))

    def _audit(self, since: datetime, stopping: threading.Event) -> int:
        def unless_stopping(*_: object) -> None:
            if stopping.is_set():
                raise _StoppingError

        settings, pacs = self._settings, self._settings.pacs
        assert pacs.url
        return audit_archive(
            pacs.url,
            settings=pacs.connection(rate=pacs.rate),
            since=since.date(),
            modalities=pacs.modalities,
            db=settings.db,
            model=settings.model,
            alphabet=settings.alphabet,
            workers=1,  # the arriving images come first
            progress=unless_stopping,
        ).examined

    def _close_corrected_alerts(self) -> None:
        """Close the alerts whose image has been corrected in the PACS itself."""
        with suppress(StoreError), self._database.connected() as db:
            for page in study_pages(db, files_with_open_alerts()):
                alert_on(db, page, judge_studies(db, page), self._settings.alerts)
                db.commit()


def is_due(hours: Hours, now: datetime, last: datetime | None) -> bool:
    local = now.replace(tzinfo=None)
    began = local - (local - datetime.combine(local, hours.start)) % timedelta(1)
    return not hours.wait(local) and (last is None or last.replace(tzinfo=None) < began)
