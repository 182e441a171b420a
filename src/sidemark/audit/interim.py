"""Gives findings to the studies that an audit has read whole, while it reads the rest."""

from time import monotonic

from sqlalchemy import Connection

from sidemark.findings.judging import judge_all
from sidemark.store.scans import Extent, save_extent

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1, 600
_SHARE_OF_TIME = 0.1
"""Counting the stations takes longer as the database grows, so it is done less often then."""


class InterimFindings:
    def __init__(self, db: Connection, scan_id: int) -> None:
        self._db, self._scan_id = db, scan_id
        self._started = monotonic()
        self._due = self._started + _SHORTEST_PAUSE

    @property
    def due(self) -> bool:
        return monotonic() >= self._due

    def publish(self, extent: Extent) -> None:
        """Judges what has been saved, and records how far that goes. Commits."""
        began = monotonic()
        judge_all(self._db)
        save_extent(self._db, self._scan_id, extent)
        self._db.commit()
        # The first time is slow with imports, and the first minute must not wait for that.
        pause = min((monotonic() - began) / _SHARE_OF_TIME, (began - self._started) / 4)
        self._due = monotonic() + min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
