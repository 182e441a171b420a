"""Records an audit's pass over an archive, which may cover some studies only and keep the rest.

An object's stamp is its listing's, then a colon and the digest of what was retrieved. A gap is a
row of the kind `UNLISTED`: at its study's URL, or at a query for the period that it lies in.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from urllib.parse import parse_qsl, urlencode

from sqlalchemy import ColumnElement, Connection, and_, or_, select

from sidemark.common.stamps import ObjectStamp
from sidemark.store.connections import take_write_lock
from sidemark.store.scans import IS_UNLISTED, begin_scan, under
from sidemark.store.schema import FileKind, files, scans
from sidemark.store.sql import JsonText, add_row

_PAGE = 500


@dataclass(frozen=True)
class ListedObject:
    location: str
    stamp: str
    shows_sides: bool  # whether the stamp would change with the object's side


class ArchiveScan:
    def __init__(self, db: Connection, url: str, reader_fingerprint: str) -> None:
        self._db, self._url, self._reader_fingerprint = db, url, reader_fingerprint
        self.id = begin_scan(db, url, url)

    def has_seen(self, study_uid: str) -> bool:
        one = select(files.c.scan_id).where(self._of(study_uid)).limit(1)
        return bool(self._db.scalar(one) == self.id)

    def register(
        self, study_uid: str, listings: Sequence[ListedObject], gap: str | None
    ) -> dict[str, int]:
        """Takes in a study's listing, and gives the id at each location that must be examined."""
        take_write_lock(self._db)
        query = select(files, scans.c.finished_at).join(scans).where(self._of(study_uid))
        known = {row.location.decode(): row for row in self._db.execute(query)}
        self._db.execute(files.update().where(self._of(study_uid)).values(scan_id=self.id))
        pending = {}
        for listing in listings:
            if (row := known.pop(listing.location, None)) is None:
                pending[listing.location] = self._add(listing.location, study_uid, listing.stamp)
                continue
            changed = ObjectStamp.parse(row.stamp).listed != listing.stamp
            # Only retrieving it again can tell, but not twice over in one interrupted audit.
            unknown = not listing.shows_sides and row.reading and row.finished_at
            read = row.kind == FileKind.DICOM and row.examined_with == self._reader_fingerprint
            if changed or unknown or row.error or not read:
                pending[listing.location] = row.id
                kind = FileKind.CHANGED if changed and row.kind else row.kind
                again = {"examined_with": None, "kind": kind}
                self._db.execute(files.update().where(files.c.id == row.id), again)
        # What a partial listing lacks may still be there.
        for row in known.values():
            if not gap or row.kind != FileKind.DICOM:
                self._db.execute(files.delete().where(files.c.id == row.id))
        if gap:
            self._add(f"{self._url}/studies/{study_uid}", study_uid, gap=gap)
        return pending

    def stamp(self, file_id: int, listed: str, digest: str = "") -> None:
        self._db.execute(
            files.update().where(files.c.id == file_id), {"stamp": str(ObjectStamp(listed, digest))}
        )

    def failed_before(self, file_id: int) -> bool:
        return self._db.scalar(select(files.c.error).where(files.c.id == file_id)) is not None

    def add_gap(self, since: date, until: date, modalities: Collection[str], cause: str) -> None:
        query = {"since": since, "until": until, "modalities": ",".join(sorted(modalities))}
        location = f"{self._url}/studies?{urlencode(query)}"
        self._db.execute(files.delete().where(files.c.location == location.encode()))
        self._add(location, None, gap=f"{_period(since, until)}, {cause}")

    def unlisted_studies(
        self, since: date, until: date, modalities: Collection[str]
    ) -> Iterator[str]:
        """Yields the studies of earlier audits that this one should have listed, and did not."""
        study, earlier = files.c.study_instance_uid, files.c.scan_id != self.id
        day, modality = (JsonText(files.c.header, key) for key in ("study_date", "modality"))
        last = f"{self._url}/studies/".encode()  # one range, so that each page starts in the index
        query = select(study).where(files.c.location < last + b"\xff", earlier)
        if (since, until) != (date.min, date.max):
            query = query.where(or_(IS_UNLISTED, day.between(since.isoformat(), until.isoformat())))
        if modalities:
            query = query.where(or_(IS_UNLISTED, modality.in_(modalities)))
        query = query.add_columns(files.c.location).order_by(files.c.location).limit(_PAGE)
        while page := self._db.execute(query.where(files.c.location > last)).all():
            yield from dict.fromkeys(row.study_instance_uid for row in page)
            last = page[-1].location

    def close_listing(self, since: date, until: date, modalities: Collection[str]) -> None:
        location, queries = files.c.location, f"{self._url}/studies?".encode()
        periods = and_(location > queries, location < queries + b"\xff")
        earlier = files.c.scan_id != self.id
        for row in self._db.execute(select(files.c.id, location).where(periods, earlier)).all():
            gap = dict(parse_qsl(row.location.removeprefix(queries).decode(), True))
            kinds = not modalities or set(gap["modalities"].split(",")) <= set(modalities)
            if kinds and since.isoformat() <= gap["since"] and gap["until"] <= until.isoformat():
                self._db.execute(files.delete().where(files.c.id == row.id))

    def _of(self, study_uid: str) -> ColumnElement[bool]:
        return under(f"{self._url}/studies/{study_uid}")

    def _add(
        self, location: str, study: str | None, stamp: str = "", gap: str | None = None
    ) -> int:
        row = {
            "location": location.encode(),
            "scan_id": self.id,
            "stamp": stamp,
            "study_instance_uid": study,
            "kind": FileKind.UNLISTED if gap else None,
            "error": gap,
        }
        return add_row(self._db, files, row)


def _period(since: date, until: date) -> str:
    if since == until:
        return f"on {since}"
    ends = (f"from {since}" * (since != date.min), f"until {until}" * (until != date.max))
    return " ".join(filter(None, ends)) or "over all dates"
