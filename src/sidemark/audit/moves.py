"""Follows audited files that were renamed or moved, and forgets a folder that is gone."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from sqlalchemy import Connection

from sidemark.archives.folder import path_under, stamp_of
from sidemark.common.files import file_digest, spelt_out
from sidemark.errors import SourceError, StoreError
from sidemark.findings.judging import judge_all
from sidemark.laterality.evidence import FileEvidence
from sidemark.store import DEFAULT_DATABASE
from sidemark.store import moves as stored
from sidemark.store.database import ALONE, open_database
from sidemark.store.journal import WriteState
from sidemark.store.moves import Move, RecordedFile
from sidemark.store.purging import delete_empty_audits
from sidemark.store.scans import audited_roots, holds_any, stored_names

_MOST_WITH_ONE_UID = 50
"""Beyond this, a UID does not tell which file is which, and only their paths can."""


@dataclass(frozen=True)
class Forgotten:
    files: int
    followed: int  # those whose decisions and repairs went to a copy in another audited folder


class MoveFinder:
    """Finds, for one audit, where each file that is new to the database has come from.

    That is a path where an image with its UIDs and size was recorded, and is no longer. Every such
    file is examined afresh all the same, so a wrong guess never gives it another's evidence.
    """

    def __init__(self, db: Connection, root: Path, given: str, scan_id: int) -> None:
        """Notes how things stand, so it must be made before the scan has registered a file."""
        self._db, self._root, self._given, self._scan_id = db, root, given, scan_id
        self._last_known = stored.last_file_id(db)
        self._renamed: dict[Path, Path] = {}
        roots = audited_roots(db)
        self._unmounted = {each for each in roots if _may_be_unmounted(each)}
        self._linked = {each for each in roots if os.path.realpath(each) != str(each)}
        self._followed = False

    def among(self, found: Sequence[tuple[int, FileEvidence]]) -> list[Move]:
        """Finds these files' moves. Call it before they are saved, and record both together."""
        images = stored.first_examined(self._db, found)
        records, moves = stored.records_of(self._db, images, self._scan_id), []
        for new in images:
            if len(known := records[new.uids]) > _MOST_WITH_ONE_UID:
                continue
            if old := _likeliest(new, (each for each in known if self._has_left(each, new))):
                known[:] = (each for each in known if each.location != old.location)
                moves.append(self._move(old, new))
                if shared := _shared_ending(old.location, new.location):
                    before, after = (each.location.parents[shared - 1] for each in (old, new))
                    self._renamed[before] = after  # one each, since `finish` searches all of it
        return moves

    def finish(self) -> None:
        """Follows by their paths the files that have no UID or were changed too. Commits."""
        for before, after in sorted(self._renamed.items()):
            for page in stored.files_under(self._db, before, but=self._scan_id):
                moves = []
                for old in page:
                    there = after / old.location.relative_to(before)
                    if not (seen := stored.file_at(self._db, there, self._scan_id)):
                        continue
                    file_id, new = seen
                    is_new = file_id > self._last_known or not new.sop_instance_uid
                    same = old.sop_instance_uid == new.sop_instance_uid
                    if is_new and same and self._has_left(old, new):
                        moves.append(self._move(old, new))
                for move in moves:
                    stored.record_move(self._db, move)
                self._db.commit()
        if self._followed:
            delete_empty_audits(self._db)
            self._db.commit()
        reclaim_repairs(self._db, self._root)

    def _has_left(self, old: RecordedFile, new: RecordedFile) -> bool:
        if old.location == new.location:
            return False
        above, very_same = {old.location, *old.location.parents}, old.stamp == new.stamp
        if above & self._linked and os.path.realpath(old.location) == str(new.location):
            return True
        try:
            old.location.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return very_same or not above & self._unmounted
        except OSError:  # it may only be out of reach
            return False
        # Another file has taken its path.
        return very_same and bool(new.stamp) and _stamp_at(old.location) not in ("", new.stamp)

    def _move(self, old: RecordedFile, new: RecordedFile) -> Move:
        self._followed = True
        below = "/".join(new.location.relative_to(self._root).parts)
        return _move(self._db, old, new, path_under(self._given, below))


def forget_folder(folder: str | Path, *, db: str | Path = DEFAULT_DATABASE) -> Forgotten:
    """Drop the findings of an audited folder that is gone for good. No image is touched.

    Decisions and the journal are kept, and go to a copy of the image where one has been audited.

    Returns how many `files` were dropped, and how many were `followed` to a copy.
    """
    with open_database(db, write=True, roles=ALONE) as connection:
        names = (spelt_out(folder), *stored_names(folder))
        if not (root := next((name for name in names if holds_any(connection, name)), None)):
            raise StoreError(f"the database holds no file under {folder}")
        if not _is_absent(root):
            raise SourceError(f"{folder} is still there: only a folder that is gone is forgotten")
        files = followed = 0
        for page in stored.files_under(connection, root):
            copies, moves = stored.records_of(connection, page, None), []
            for old in page:
                others = (e for e in copies[old.uids] if _stamp_at(e.location) == e.stamp)
                if new := _likeliest(
                    old, (e for e in others if not e.location.is_relative_to(root))
                ):
                    moves.append(_move(connection, old, new, str(new.location)))
            for move in moves:
                stored.record_move(connection, move)
            stored.forget_files(connection, page)
            connection.commit()
            files, followed = files + len(page), followed + len(moves)
        delete_empty_audits(connection)
        judge_all(connection)
        connection.commit()
        return Forgotten(files, followed)


def absent_folders(db: Connection) -> list[Path]:
    """Gives the audited folders whose findings are kept, although they are missing or empty."""
    return sorted(root for root in audited_roots(db) if _is_absent(root) and holds_any(db, root))


def refuse_unmounted(db: Connection, root: Path, source: str | Path) -> None:
    """Refuses an empty mount point, whose audit would take all its files for deleted."""
    if _is_empty(root) and holds_any(db, root):
        raise SourceError(
            f"cannot audit {source}: it is empty, but held files at the last audit. Mount its "
            "drive, or if they are gone for good, run `sidemark forget` on it"
        )


def reclaim_repairs(db: Connection, root: Path | None = None) -> None:
    """Lets repairs be undone again in files that were taken for gone, and are back. Commits."""
    back = []
    for path, repairs in stored.repairs_set_aside(db, root):
        if (stamp := _stamp_at(path)) and path.resolve() == path:
            untouched = stamp in {each.stamp for each in repairs}
            if untouched or _digest(path) in {each.new_digest for each in repairs}:
                back += repairs
    stored.reinstate_repairs(db, back)


def _move(db: Connection, old: RecordedFile, new: RecordedFile, path: str) -> Move:
    repairs = stored.repairs_of(db, old)
    known = (
        e.new_digest for e in repairs if e.stamp == new.stamp and e.state is WriteState.WRITTEN
    )
    return Move(old, new, path, (next(known, None) or _digest(new.location)) if repairs else None)


def _likeliest(image: RecordedFile, others: Iterable[RecordedFile]) -> RecordedFile | None:
    """Picks among those of its size the very same file, or else the one with the closest path."""

    def likeness(other: RecordedFile) -> tuple[int, ...]:
        ending = _shared_ending(other.location, image.location)
        known = other.has_size_and_time_of(image), bool(other.evidence)
        return other.stamp == image.stamp, ending, *known

    return max((each for each in others if each.size == image.size), key=likeness, default=None)


def _shared_ending(one: Path, other: Path) -> int:
    """Counts how many names the two paths have in common at their ends."""
    pairs = zip(reversed(one.parts[1:]), reversed(other.parts[1:]), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _is_empty(folder: Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError:
        return False


def _is_absent(root: Path) -> bool:
    return not os.path.exists(root) or _is_empty(root) or os.path.realpath(root) != str(root)  # noqa: PTH110


def _may_be_unmounted(root: Path) -> bool:
    """Says whether there is the empty folder that an unmounted drive leaves, at or above it."""
    return _is_empty(next(each for each in (root, *root.parents) if os.path.lexists(each)))


def _stamp_at(path: Path) -> str:
    try:
        return stamp_of(path.stat())
    except OSError:
        return ""


def _digest(path: Path) -> str | None:
    try:
        return file_digest(path)
    except OSError:
        return None
