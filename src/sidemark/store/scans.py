"""Records an audit's pass over a folder: what is there, what must be read, and how far it has got.

A file that is new or has changed is unread until its evidence is saved, and its study has no
findings meanwhile. One that is only to be read again keeps its evidence, and holds nothing back.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path

from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    bindparam,
    exists,
    func,
    or_,
    select,
    true,
    tuple_,
)

from sidemark.common.files import spelt_out
from sidemark.store.connections import after_changing, on_a_server, take_write_lock
from sidemark.store.schema import RECEIVED, Fact, FileKind, files, read_fact, scans, turns
from sidemark.store.sql import AnyRow, add_row, now

Root = Path | str  # a folder, or an archive's URL

_SEPARATOR = os.fsencode(os.sep)
_PAGE, _TO_SORT = 500, 100
_LONGEST_PATH = 2000  # in bytes, on PostgreSQL, whose index takes little more
IS_UNLISTED = files.c.kind == FileKind.UNLISTED
IN_FOLDER = func.substr(files.c.location, 1, 1) == _SEPARATOR
IS_UNREAD = func.coalesce(files.c.kind, FileKind.CHANGED) == FileKind.CHANGED
_HAS_TURN = exists().where(turns.c.file_id == files.c.id)
STUDY_UNKNOWN = IS_UNREAD & ~(_HAS_TURN & files.c.study_instance_uid.is_not(None))
_TO_READ = select(*files.c["id", "location", "stamp"])
_MAY_BE_IMAGES = (FileKind.DICOM, FileKind.CHANGED)


@dataclass(frozen=True)
class ListedFile:
    location: Path
    stamp: str  # empty for anything but a regular file
    problem: str | None = None


@dataclass(frozen=True)
class Turn:
    place: str  # it begins with the study's date, and a higher one is read earlier
    study_uid: str = ""
    sop_uid: str = ""


@dataclass(frozen=True)
class Extent:
    """Says how far an unfinished audit has got."""

    done: int = 0
    total: int | None = None  # None while it is still listing
    of_studies: bool = False  # an archive's audit counts studies, and a folder's files
    reached: str = ""  # the date of the last study that it took, as YYYY-MM-DD


class Scan:
    def __init__(self, db: Connection, root: Path, given: str, reader_fingerprint: str) -> None:
        self._db, self._root, self._listed = db, root, 0
        self.id, self.reader_fingerprint = begin_scan(db, root, given), reader_fingerprint
        self._taken: dict[int, str] = {}
        # What failed is tried again: permissions get mended and memory gets freed.
        self._pending = and_(
            files.c.scan_id == self.id,
            files.c.stamp != "",
            or_(
                files.c.examined_with.is_distinct_from(reader_fingerprint),
                files.c.error.is_not(None),
                IS_UNREAD,
            ),
        )

    def register(self, listed: Sequence[ListedFile]) -> None:
        self._listed += len(listed)
        by_location = {os.fsencode(seen.location): seen for seen in listed}
        if on_a_server(self._db):
            by_location = dict(map(_within_an_index, by_location.items()))
        these = files.c.location.in_(by_location)
        take_write_lock(self._db)
        rows = self._db.execute(select(*files.c["id", "location", "stamp", "kind"]).where(these))
        known = {row.location: row for row in rows}
        self._db.execute(files.update().where(these).values(scan_id=self.id))
        changed, gone, new = [], [], []
        for location, seen in by_location.items():
            before = known.get(location)
            if seen.problem:
                self._keep_hidden(seen.location)
                if before and before.kind in _MAY_BE_IMAGES:
                    continue
            if before and before.stamp and seen.stamp:
                if before.stamp != seen.stamp:
                    changed.append(
                        {
                            "file": before.id,
                            "stamp": seen.stamp,
                            "kind": before.kind and FileKind.CHANGED,
                        }
                    )
                continue
            if before:
                gone.append(location)
            kind = FileKind.UNLISTED if seen.problem else None if seen.stamp else FileKind.STRAY
            new.append(
                {"location": location, "stamp": seen.stamp, "kind": kind, "error": seen.problem}
            )
        if changed:
            self._db.execute(files.update().where(files.c.id == bindparam("file")), changed)
            self._db.execute(turns.delete().where(turns.c.file_id.in_(e["file"] for e in changed)))
        if gone:
            self._db.execute(files.delete().where(files.c.location.in_(gone)))
        if new:
            self._db.execute(files.insert().values(scan_id=self.id), new)

    def _keep_hidden(self, folder: Path) -> None:
        """Keeps the images behind a folder that no longer opens: they are unreadable, not gone."""
        hidden = files.update().where(under(folder), files.c.kind.in_(_MAY_BE_IMAGES))
        self._db.execute(hidden.values(scan_id=self.id, examined_with=None))

    def end_listing(self) -> None:
        """Holds back the studies of files that have gone, until it is known where. Commits."""
        after_changing(self._db, self._listed)
        for page in self._unseen():
            read = files.update().where(page, files.c.kind == FileKind.DICOM)
            self._db.execute(read.values(kind=FileKind.CHANGED))

    def forget_unseen(self) -> None:
        """Deletes the files that were not listed, once moves are followed. Commits as it goes."""
        for page in self._unseen():
            self._db.execute(files.delete().where(page))

    def _unseen(self) -> Iterator[ColumnElement[bool]]:
        unseen = select(files.c.location).where(files.c.scan_id.not_in([self.id, RECEIVED]))
        unseen, rest = unseen.order_by(files.c.location).limit(_PAGE), under(self._root)
        while page := self._db.scalars(unseen.where(rest)).all():
            yield files.c.location.in_(page)
            self._db.commit()
            rest = after(self._root, page[-1])

    def count_pending(self, *, unsorted: bool = False) -> int:
        among = [self._pending, ~_HAS_TURN] if unsorted else [self._pending]
        return self._db.execute(select(func.count()).select_from(files).where(*among)).scalar_one()

    def unsorted(self) -> Iterator[list[tuple[int, Path]]]:
        """Yields in pages the files to examine that have no turn. The caller commits in between."""
        return ([(row.id, _path(row)) for row in page] for page in self._without_turn())

    def sort(self, found: Mapping[int, Turn]) -> None:
        """Gives these files their turns, and the unread ones their studies. Commits."""
        places = [{"file_id": file_id, "place": turn.place} for file_id, turn in found.items()]
        self._db.execute(turns.insert(), places)
        if known := [
            {"file": file_id, "study": turn.study_uid, "instance": turn.sop_uid or None}
            for file_id, turn in found.items()
            if turn.study_uid
        ]:
            unread = files.update().where(files.c.id == bindparam("file"), IS_UNREAD)
            uids = {"study_instance_uid": "study", "sop_instance_uid": "instance"}
            self._db.execute(unread.values({k: bindparam(v) for k, v in uids.items()}), known)
        self._db.commit()

    def pending(self) -> Iterator[tuple[int, Path]]:
        """Yields the files to examine, each in its turn. The caller can commit in between."""
        for page in chain(self._without_turn(), self._in_turn()):
            for row in page:
                self._taken[row.id] = row.stamp
                yield row.id, _path(row)

    def unchanged(self, file_ids: Collection[int]) -> set[int]:
        """Gives those of these pending files whose evidence may be saved, under the write lock."""
        return unchanged_files(self._db, {each: self._taken.pop(each) for each in file_ids})

    def day_of(self, file_id: int) -> str:
        """Gives a sorted file's study date as YYYY-MM-DD, or nothing if it has none."""
        place = self._db.scalar(select(turns.c.place).where(turns.c.file_id == file_id)) or ""
        return f"{place[:4]}-{place[4:6]}-{place[6:8]}" if "1" <= place[:1] <= "9" else ""

    def finish(self) -> None:
        ours = exists().where(files.c.id == turns.c.file_id, files.c.scan_id == self.id)
        self._db.execute(turns.delete().where(ours))
        finish_scan(self._db, self.id)

    def _without_turn(self) -> Iterator[Sequence[AnyRow]]:
        query = _TO_READ.where(self._pending, ~_HAS_TURN).order_by(files.c.id).limit(_TO_SORT)
        last = 0
        while page := self._db.execute(query.where(files.c.id > last)).all():
            yield page
            last = page[-1].id

    def _in_turn(self) -> Iterator[Sequence[AnyRow]]:
        # In two steps, or SQLite would sort all of the scan's files for each page.
        order = turns.c.place, turns.c.file_id
        query = select(*order).order_by(*(each.desc() for each in order)).limit(_PAGE)
        rest: ColumnElement[bool] = true()
        while page := self._db.execute(query.where(rest)).all():
            these = _TO_READ.add_columns(self._pending.label("pending"))
            found = self._db.execute(these.where(files.c.id.in_([e.file_id for e in page])))
            rows = {row.id: row for row in found if row.pending}
            yield [rows[each.file_id] for each in page if each.file_id in rows]
            rest = tuple_(*order) < tuple(page[-1])


def under(root: Root | None) -> ColumnElement[bool]:
    """Selects the files at or below `root`, as a range that the index can serve. None means all."""
    if root is None:
        return true()
    return or_(files.c.location == os.fsencode(root).rstrip(_SEPARATOR), _below(root))


def after(root: Root, location: bytes) -> ColumnElement[bool]:
    """Selects the files below `root` that come after one of them, for the next page."""
    return _below(root, location + b"\0")


def holds_any(db: Connection, root: Root) -> bool:
    return db.scalar(select(files.c.id).where(under(root)).limit(1)) is not None


def holds_all(db: Connection, root: Root) -> bool:
    """Says whether it is sure, from the ends of the index, that every file lies below `root`."""
    inside, locations = os.fsencode(root).rstrip(_SEPARATOR) + _SEPARATOR, select(files.c.location)
    orders = (files.c.location.asc(), files.c.location.desc())
    ends = (db.scalar(locations.order_by(order).limit(1)) for order in orders)
    return all(end and end.startswith(inside) for end in ends)


def audited_roots(db: Connection) -> list[Path]:
    """Gives the folders that have been audited."""
    return [Path(root) for root in _roots(db) if not in_archive(root)]


def stored_names(path: str | Path) -> list[Path]:
    """Gives the names that a path may be stored under: one behind a link has the link's."""
    given = spelt_out(path)
    linked = (Path(os.path.realpath(above)) / given.relative_to(above) for above in given.parents)
    return [Path(os.path.realpath(path)), *linked]


def audited_archives(db: Connection) -> list[str]:
    return [root for root in _roots(db) if in_archive(root)]


def in_archive(location: str) -> bool:
    return not location.startswith(os.sep)


def begin_scan(db: Connection, root: Root, given: str) -> int:
    row = {"root": os.fsencode(root), "given": os.fsencode(given), "started_at": now()}
    return add_row(db, scans, row)


def finish_scan(db: Connection, scan_id: int) -> None:
    db.execute(scans.update().where(scans.c.id == scan_id).values(finished_at=now()))


def save_extent(db: Connection, scan_id: int, extent: Extent) -> None:
    db.execute(scans.update().where(scans.c.id == scan_id), {"extent": json.dumps(asdict(extent))})


def unfinished_audits(db: Connection, root: Root | None) -> list[Extent]:
    """Says how far each source's last unfinished audit goes, unless another has taken its place."""
    later = scans.alias()
    is_last = ~exists().where(later.c.root == scans.c.root, later.c.id > scans.c.id)
    has_files = exists().where(files.c.scan_id == scans.c.id)
    query = select(scans).where(scans.c.finished_at.is_(None), is_last | has_files)
    latest = {os.fsdecode(row.root): row.extent for row in db.execute(query.order_by(scans.c.id))}
    return [
        Extent(**json.loads(extent)) if extent else Extent()
        for its, extent in latest.items()
        if root is None or Path(its).is_relative_to(root) or Path(root).is_relative_to(its)
    ]


def unchanged_files(db: Connection, stamps: Mapping[int, str]) -> set[int]:
    """Takes the write lock, and gives those that still have these stamps: `fix` runs meanwhile."""
    take_write_lock(db)
    rows = db.execute(select(files.c.id, files.c.stamp).where(files.c.id.in_(stamps)))
    return {file_id for file_id, stamp in rows if stamps[file_id] == stamp}


def has_unread_files(db: Connection, study_uid: str) -> bool:
    return bool(
        db.scalar(select(exists().where(files.c.study_instance_uid == study_uid, IS_UNREAD)))
    )


def recorded_side_folder(db: Connection) -> Path | None:
    """Gives the folder in which a database on a server keeps its images and its key, if any."""
    recorded = read_fact(db, Fact.SIDE_FOLDER)
    return Path(os.fsdecode(recorded)) if recorded else None


def path_as_given(row: AnyRow) -> str:
    """Gives a file's path under its audited folder, joined as text to keep the user's spelling."""
    below = row.location.removeprefix(row.root).lstrip(_SEPARATOR)
    return os.fsdecode(os.path.join(row.given, below) if below else row.given)  # noqa: PTH118


def _below(root: Root, start: bytes = b"") -> ColumnElement[bool]:
    top, location = os.fsencode(root).rstrip(_SEPARATOR), files.c.location
    first, beyond = top + _SEPARATOR, top + bytes([ord(_SEPARATOR) + 1])
    return and_(location >= max(first, start), location < beyond)


def _path(row: AnyRow) -> Path:
    return Path(os.fsdecode(row.location))


def _roots(db: Connection) -> list[str]:
    roots = select(scans.c.root).where(scans.c.id != RECEIVED).distinct()
    return [os.fsdecode(root) for root in db.scalars(roots)]


def _within_an_index(item: tuple[bytes, ListedFile]) -> tuple[bytes, ListedFile]:
    location, seen = item
    if len(location) <= _LONGEST_PATH:
        return item
    short = b"%s...%s" % (location[:_LONGEST_PATH], hashlib.sha256(location).hexdigest().encode())
    return short, ListedFile(seen.location, "", f"its path is longer than {_LONGEST_PATH:,} bytes")
