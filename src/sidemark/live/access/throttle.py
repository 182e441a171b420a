"""Limits on guessing passwords."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable

from sidemark.errors import SidemarkError

WINDOW_SECONDS = 15 * 60
# The tightest limit is on the pair, so that one machine cannot lock a person out of all others.
PER_NAME_AND_ADDRESS, PER_NAME, PER_ADDRESS = 5, 25, 50


class ThrottledError(SidemarkError):
    def __init__(self, seconds: float) -> None:
        self.seconds = int(seconds) + 1
        super().__init__(f"there were too many attempts: try again in {self.seconds // 60 + 1} min")


class Throttle:
    """An attempt counts from its start, so that many at once get no further than one by one."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._attempts: deque[tuple[float, str, str]] = deque()

    def begin(self, name: str, address: str) -> None:
        """Raises `ThrottledError`."""
        limits = {
            (name, address): PER_NAME_AND_ADDRESS,
            (name, None): PER_NAME,
            (None, address): PER_ADDRESS,
        }
        with self._lock:
            now = self._clock()
            while self._attempts and self._attempts[0][0] <= now - WINDOW_SECONDS:
                self._attempts.popleft()
            counts: Counter[object] = Counter()
            for at, who, where in reversed(self._attempts):
                for key in limits.keys() & {(who, where), (who, None), (None, where)}:
                    counts[key] += 1
                    if counts[key] >= limits[key]:
                        raise ThrottledError(at + WINDOW_SECONDS - now)
            self._attempts.append((now, name, address))

    def succeeded(self, name: str, address: str) -> None:
        with self._lock:
            self._attempts = deque(each for each in self._attempts if each[1:] != (name, address))
