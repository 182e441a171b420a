"""Remembers which studies an archive has listed, so that an old one which is new there is noticed.

DICOM has no query for when a study was stored. A row is 63 bits of a digest of a study's UID and
size, from which nothing can be read. `purge` leaves it, or the study would come back as an import.
"""

import hashlib
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, select

from sidemark.store.schema import listed_studies, scans
from sidemark.store.sql import insert

_ALL = ("all", "")  # stands for a whole listing, and can be no UID


class ListedStudies:
    """Counts what a scan has listed only once it has finished, so an interruption loses none."""

    def __init__(self, db: Connection, url: str, scan_id: int) -> None:
        self._db, self._url, self._scan_id = db, url, scan_id

    def record(self, studies: Iterable[tuple[str, str]]) -> set[tuple[str, str]]:
        """Records studies, each as its UID and its count of objects, and gives the new. Commits."""
        by_digest = {self._digest(*study): study for study in studies}
        new = by_digest.keys() - self._known(by_digest)
        if new:
            adding, scan = insert(self._db, listed_studies), {"scan_id": self._scan_id}
            adding = adding.on_conflict_do_update(index_elements=["digest"], set_=scan)
            self._db.execute(adding, [{"digest": digest} | scan for digest in new])
            self._db.commit()
        return {by_digest[digest] for digest in new}

    def record_whole(self) -> None:
        """Records that the studies of every date have been listed."""
        self.record([_ALL])

    def were_whole(self) -> bool:
        return bool(self._known([self._digest(*_ALL)]))

    def _known(self, digests: Collection[int]) -> set[int]:
        query = select(listed_studies.c.digest).join(scans, scans.c.id == listed_studies.c.scan_id)
        finished = scans.c.finished_at.is_not(None)
        return set(self._db.scalars(query.where(listed_studies.c.digest.in_(digests), finished)))

    def _digest(self, *parts: str) -> int:
        digest = hashlib.sha256("\0".join((self._url, *parts)).encode()).digest()
        return int.from_bytes(digest[:8], "big") >> 1
