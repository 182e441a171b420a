"""Records an audit's pass over an archive, which may cover some studies only and keep the rest.

An object's stamp is its listing's, then a colon and the digest of what was retrieved. A gap is a
row of the kind `UNLISTED`: at its study's URL, or at a query for the period that it lies in.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from sqlalchemy import ColumnElement, Connection, and_, exists, func, or_, select

from sidemark.common.stamps import ObjectStamp
from sidemark.laterality.evidence import FileEvidence
from sidemark.store.connections import take_write_lock
from sidemark.store.evidence import save_evidence
from sidemark.store.scans import IS_UNLISTED, begin_scan, finish_scan, unchanged_files, under
from sidemark.store.schema import IS_RESENT, FileKind, files, scans
from sidemark.store.sql import JsonText, add_row

_PAGE = 500


@dataclass(frozen=True)
class ListedObject:
    location: str
    stamp: str
    shows_sides: bool  # whether the stamp would change with the object's side


class ObjectRow(NamedTuple):
    id: int
    stamp: str  # when it was registered


@dataclass(frozen=True)
class Registered:
    pending: dict[str, ObjectRow]
    """Gives the row at each location that must be examined."""
    unretrieved: dict[str, ObjectRow]
    """Gives the same for the objects whose evidence is only what the archive said of them."""
    has_limb: bool  # whether any source has pixels of this study read, or has failed to
    is_new: bool  # whether nothing of it has been read from this archive
    has_changed: bool  # whether it was known, and has gained, changed or lost anything


class ArchiveScan:
    def __init__(
        self, db: Connection, url: str, reader_fingerprint: str, *, joining: bool = False
    ) -> None:
        """Begins a scan, unless it is `joining` the archive's last, to take in a few studies."""
        self._db, self._url, self._reader_fingerprint = db, url, reader_fingerprint
        last = select(func.max(scans.c.id)).where(scans.c.root == url.encode())
        joined = db.scalar(last) if joining else None
        self.id: int = joined or begin_scan(db, url, url)
        if joining and not joined:
            finish_scan(db, self.id)

    def knows(self, study_uid: str) -> bool:
        return self._db.scalar(select(files.c.id).where(self._of(study_uid)).limit(1)) is not None

    def register(
        self, study_uid: str, listings: Sequence[ListedObject], gap: str | None
    ) -> Registered:
        """Takes in a study's listing. The caller commits."""
        db = self._db
        take_write_lock(db)
        query = select(files, scans.c.finished_at).join(scans).where(self._of(study_uid))
        known = {row.location.decode(): row for row in db.execute(query)}
        is_new = not any(row.header for row in known.values())
        db.execute(files.update().where(self._of(study_uid)).values(scan_id=self.id))
        pending, unretrieved, has_changed = {}, {}, bool(gap)
        for listing in listings:
            if (row := known.pop(listing.location, None)) is None:
                file_id = self._add(listing.location, study_uid, listing.stamp)
                pending[listing.location] = ObjectRow(file_id, listing.stamp)
                has_changed = True
                continue
            stamp = ObjectStamp.parse(row.stamp)
            changed = stamp.listed != listing.stamp
            # Only retrieving it again can tell, but not twice over in one interrupted audit.
            unknown = not listing.shows_sides and row.reading and row.finished_at
            read = row.kind == FileKind.DICOM and row.examined_with == self._reader_fingerprint
            if changed or unknown or row.error or not read:
                pending[listing.location] = ObjectRow(row.id, row.stamp)
                has_changed |= changed
                kind = FileKind.CHANGED if changed and row.kind else row.kind
                again = {"examined_with": None, "kind": kind}
                db.execute(files.update().where(files.c.id == row.id), again)
            elif not stamp.digest:
                unretrieved[listing.location] = ObjectRow(row.id, row.stamp)
        # What a partial listing lacks may still be there.
        for row in known.values():
            if not gap or row.kind != FileKind.DICOM:
                db.execute(files.delete().where(files.c.id == row.id))
        if gap:
            self._add(f"{self._url}/studies/{study_uid}", study_uid, gap=gap)
        limb = files.c.reading.is_not(None) | (files.c.error.is_not(None) & ~IS_UNLISTED)
        has_limb = db.scalar(select(exists().where(files.c.study_instance_uid == study_uid, limb)))
        has_changed = not is_new and (has_changed or bool(known))
        return Registered(pending, unretrieved, bool(has_limb), is_new, has_changed)

    def save(self, row: ObjectRow, found: FileEvidence, stamp: ObjectStamp) -> None:
        """Saves an object's evidence, unless `fix` has written it meanwhile. The caller commits."""
        if unchanged_files(self._db, {row.id: row.stamp}):
            save_evidence(self._db, row.id, found, self._reader_fingerprint)
            self._db.execute(files.update().where(files.c.id == row.id), {"stamp": str(stamp)})

    def forget(self, study_uid: str) -> None:
        self._db.execute(files.delete().where(self._of(study_uid)))

    def failed_before(self, file_id: int) -> bool:
        return self._db.scalar(select(files.c.error).where(files.c.id == file_id)) is not None

    def add_gap(self, since: date, until: date, modalities: Collection[str], cause: str) -> None:
        query = {"since": since, "until": until, "modalities": ",".join(sorted(modalities))}
        location = f"{self._url}/studies?{urlencode(query)}"
        self._db.execute(files.delete().where(files.c.location == location.encode()))
        self._add(location, None, gap=f"{_period(since, until)}, {cause}")

    def resent_studies(self) -> set[str]:
        """Gives the studies of which the service has since received a changed version."""
        resent = select(*files.c["location", "study_instance_uid"]).where(IS_RESENT)
        ours = f"{self._url}/studies/".encode()
        return {study for location, study in self._db.execute(resent) if location.startswith(ours)}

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
            "sop_instance_uid": None if gap else location.rpartition("/")[2],
            "kind": FileKind.UNLISTED if gap else None,
            "error": gap,
        }
        return add_row(self._db, files, row)


def _period(since: date, until: date) -> str:
    if since == until:
        return f"on {since}"
    ends = (f"from {since}" * (since != date.min), f"until {until}" * (until != date.max))
    return " ".join(filter(None, ends)) or "over all dates"
