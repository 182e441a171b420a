"""Where one patient's dates and times go.

The map depends on nothing but the key and the patient, so every batch gets the same one. Days go
to days, and times to times within their day, so a date alone moves as it does beside a time.
"""

import hashlib
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta

import numpy as np
from numpy.typing import NDArray

DEFAULT_STRETCH = 5
MAX_STRETCH = 50
FIRST_DAY, LAST_DAY = date(1902, 1, 1), date(2149, 12, 31)
"""What lies outside is a placeholder, such as 1900-01-01 or 9999-12-31, or a mistake."""

_SHIFT_DAYS = range(365, 3651)
_MINUTES = 24 * 60
_MINUTE = 60_000_000
_MAX_MARGIN_MINUTES = 180
_PACE = range(700, 1301)


@dataclass(frozen=True)
class Timeline:
    seed: bytes = field(repr=False)
    stretch: int

    def move_date(self, day: date) -> date | None:
        """Strictly keeps order. None for a day outside the range, which is to be blanked.

        Distinct days can only stay distinct if no interval shrinks. So time is cut into blocks,
        and half of them get one more day, at a random place.
        """
        if not FIRST_DAY <= day <= LAST_DAY:
            return None
        back = _SHIFT_DAYS[int(self._random("shift", 1)[0]) % len(_SHIFT_DAYS)]
        if self.stretch:
            block = -(-100 // self.stretch)
            whole, rest = divmod((LAST_DAY - day).days, block)
            places = self._random("days", whole + 1) % (2 * block)
            back += int(np.count_nonzero(places[:-1] < block)) + int(places[-1] < rest)
        return day - timedelta(back)

    def move_time(self, day: date, clock: time) -> time:
        """Keeps the order within `day`. Its ends move in, and each minute runs at its own pace."""
        if not self.stretch:
            return clock
        drawn = self._random(day.isoformat(), _MINUTES + 2)
        start, end = (int(n) % (_MAX_MARGIN_MINUTES * _MINUTE) for n in drawn[:2] * 4099)
        paces = _PACE.start + drawn[2:] % len(_PACE)
        minute, within = 60 * clock.hour + clock.minute, clock.second * 10**6 + clock.microsecond
        passed = int(paces[:minute].sum()) * _MINUTE + int(paces[minute]) * within
        span = _MINUTES * _MINUTE - start - end
        moved = start + passed * span // (int(paces.sum()) * _MINUTE)
        return (datetime.min + timedelta(microseconds=moved)).time()

    def move(self, moment: datetime) -> datetime | None:
        """By the clock as it is written: a time zone is dropped."""
        day = self.move_date(moment.date())
        return datetime.combine(day, self.move_time(moment.date(), moment.time())) if day else None

    def _random(self, purpose: str, count: int) -> NDArray[np.int64]:
        """A longer draw starts with the shorter one, on every machine and in every release."""
        stream = hashlib.shake_256(self.seed + purpose.encode()).digest(4 * count)
        return np.frombuffer(stream, "<u4").astype(np.int64)
