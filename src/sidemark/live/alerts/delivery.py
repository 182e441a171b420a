"""The threads that send alerts: one that watches the clock, and one for each busy destination."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from threading import Event, Thread

from sidemark.live.alerts.courier import Courier
from sidemark.live.alerts.raising import fills_on_hold, overdue, raise_hold, release, reroute
from sidemark.live.alerts.routes import destinations
from sidemark.live.settings import AlertSettings
from sidemark.live.status import Monitor, cause_for_log
from sidemark.store.database import Database, now
from sidemark.store.deliveries import has_due
from sidemark.store.stations import latest_event

# It warns of a malformed answer with the whole URL, whose path is a webhook's secret.
logging.getLogger("urllib3").propagate = False

_LOOK_SECONDS = 0.1
_GRACE_SECONDS = 10


@contextmanager
def delivering_alerts(
    database: Database,
    settings: AlertSettings,
    base_url: str,
    monitor: Monitor,
    judged_until: Callable[[], datetime] = now,
) -> Iterator[None]:
    """`judged_until` gives the time, in UTC, up to which all that arrived has been judged.

    While the service is behind, the presentation state with the marker may be in its queue.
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
        self._couriers = [
            Courier(database, key, destination, settings.burst, base_url, monitor, clock)
            for key, destination in destinations(settings).items()
        ]
        self._rounds: dict[Courier, Thread] = {}
        self._rerouted = False
        self._holds_seen: int | None = None
        self.stopping = Event()

    def run(self) -> None:
        while not self.stopping.wait(_LOOK_SECONDS):
            try:
                self.look()
            except Exception as error:
                self._monitor.report("alerting", cause_for_log(error))
            else:
                self._monitor.clear("alerting")

    def look(self) -> None:
        """Starts what is due, and waits for no destination."""
        if not self._rerouted:
            with self._database.writing() as db:
                reroute(db, self._settings, self._clock())
            self._rerouted = True
        self._release_overdue()
        self._heed_holds()
        self._rounds = {each: thread for each, thread in self._rounds.items() if thread.is_alive()}
        idle = [each for each in self._couriers if each not in self._rounds and not each.resting]
        with self._database.reading() as db:
            ready = [each for each in idle if has_due(db, each.key, self._clock())]
        for courier in ready:
            thread = Thread(target=courier.deliver, args=[self.stopping.is_set], daemon=True)
            self._rounds[courier] = thread
            thread.start()

    def wait(self) -> None:
        """For messages in flight. One that is cut off is sent again at the next start."""
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in self._rounds.values():
            thread.join(max(0, deadline - time.monotonic()))

    def _heed_holds(self) -> None:
        """Here, since an audit or a person can place a hold from another process."""
        with self._database.reading() as db:
            if (latest := latest_event(db)) == self._holds_seen:
                return
            fills = fills_on_hold(db)
        if fills:
            with self._database.writing() as db:
                for station, fill in fills:
                    raise_hold(db, station, fill, self._settings, self._clock())
        self._holds_seen = latest

    def _release_overdue(self) -> None:
        with self._database.reading() as db:
            if not overdue(db, self._settings, self._clock()):
                return
        judged = min(self._judged_until(), self._clock())
        with self._database.writing() as db:
            for alert in overdue(db, self._settings, judged):
                release(db, alert, self._settings, self._clock())
