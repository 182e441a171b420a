"""When a request may be made: within the hours, under the rate, and again after a failure."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from sidemark.archives.errors import UnavailableError
from sidemark.archives.settings import ArchiveSettings

Result = TypeVar("Result")
Waiting = Callable[[str], None]
"""Is told why a long wait begins."""

_LONGEST_BACK_OFF = 60
_LONGEST_WAIT_ASKED = 600


class Pace:
    def __init__(self, settings: ArchiveSettings, waiting: Waiting) -> None:
        self._settings, self._waiting = settings, waiting
        self._next_turn = time.monotonic()

    def take_turn(self) -> None:
        """Before each request."""
        if (early := self._next_turn - time.monotonic()) > 0:
            time.sleep(early)
        if (hours := self._settings.hours) and hours.wait(_now()):
            self._waiting(f"Waiting until {hours.start:%H:%M}")
            while closed := hours.wait(_now()):  # in steps, since the clocks may change
                time.sleep(min(closed.total_seconds(), 60))
        if self._settings.rate:
            self._next_turn = time.monotonic() + 1 / self._settings.rate

    def persist(self, request: Callable[[], Result]) -> Result:
        for failures in range(self._settings.retries):
            try:
                return request()
            except UnavailableError as error:
                self._waiting(f"Trying again, because {error}")
                back_off = min(2**failures, _LONGEST_BACK_OFF)
                time.sleep(max(back_off, min(error.wait_seconds, _LONGEST_WAIT_ASKED)))
        return request()


def _now() -> datetime:
    return datetime.fromtimestamp(time.time())
