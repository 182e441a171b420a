"""Writes to audited folders, in place or as copies, if they are still as the audit saw them."""

import errno
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Self

from sqlalchemy import Connection

from sidemark.archives.addresses import split_location
from sidemark.archives.folder import DRAFT_PREFIX, stamp_of, walk
from sidemark.archives.spool import is_queued
from sidemark.common.files import (
    create_file,
    file_digest,
    make_synced_folders,
    refuse_inside,
    renaming_in,
)
from sidemark.common.stamps import FileStamp
from sidemark.common.workers import Progress, unwatched
from sidemark.dicom.correction import side_attributes
from sidemark.dicom.facts import header_facts
from sidemark.dicom.files import read_header
from sidemark.dicom.patches import Patch
from sidemark.errors import EditError, NotDicomError, OutputError, UnreadableError
from sidemark.findings.examine import header_alone
from sidemark.repair.destination import (
    Content,
    Examined,
    ReversibleDestination,
    StudyChanges,
    Target,
)
from sidemark.store.arrivals import storage_folder
from sidemark.store.cases import Case, Version, judged_stamps, unidentified
from sidemark.store.journal import JournalEntry, stream_runs, written_from
from sidemark.store.scans import audited_roots, has_unread_files, in_archive

CHANGED = "it has changed since the audit: audit again"
_STUDY_CHANGED = "a file of its study has changed or appeared since the audit: audit again"
_OF_THE_CONTENT = ("security.ima", "security.evm")
"""These extended attributes hold a digest of the bytes, and so belong to one version only."""
_IN_THE_ARCHIVE = "to correct an archive's copy, audit that archive and fix it there"
_ONLY_OURS = f"this is the copy that serve received, so no archive changes: {_IN_THE_ARCHIVE}"


class FolderDestination(ReversibleDestination):
    """Writes in place, or else as copies under `output`."""

    def __init__(self, db: Connection, output: Path | None, progress: Progress = unwatched) -> None:
        super().__init__(db)
        self._output, self._progress = output, progress

    @classmethod
    def checked(cls, db: Connection, output: str | Path | None, progress: Progress) -> Self:
        """Make the destination, but refuse an `output` that overlaps what was audited."""
        if output is None:
            return cls(db, None, progress)
        folder = cls(db, real := Path(os.path.realpath(output)), progress)
        refuse_inside(Path(output), filter(None, (*folder._roots, storage_folder(db))), "--output")
        if any(root.is_relative_to(real) for root in folder._roots):
            raise OutputError(f"{output} holds an audited folder: give --output a place apart")
        if real.exists() and not real.is_dir():
            raise OutputError(f"{output} is not a folder")
        return folder

    def as_recorded(self) -> dict[str, object]:
        return {"kind": "folder", "output": self._output and str(self._output)}

    @cached_property
    def _roots(self) -> list[Path]:
        """List the audited folders, but for earlier copies that were audited to check them."""
        roots = set(audited_roots(self._db))
        earlier = [run.destination for run in stream_runs(self._db)]
        if self._output and self.as_recorded() in earlier:
            roots = {root for root in roots if not root.is_relative_to(self._output)}
        return sorted(root for root in roots if roots.isdisjoint(root.parents))

    @cached_property
    def _detector(self) -> "_ChangeDetector":
        return _ChangeDetector(self._db, self._roots, self._progress)

    @cached_property
    def _top(self) -> str:
        """Give the folder whose layout the copies repeat."""
        return os.path.commonpath([root.parent if root.is_file() else root for root in self._roots])

    def detect_changes(self, study: Sequence[Case]) -> StudyChanges:
        return self._detector.detect_changes(study)

    def target(self, case: Case) -> Target:
        target = self._target(case)
        if not case.received:
            return target
        queued = not self._output and is_queued(Path(case.location))
        obstacle = "it is still to be judged or forwarded" if queued else target.obstacle
        return replace(target, obstacle=obstacle, note=_ONLY_OURS)

    def _target(self, case: Case) -> Target:
        source = Path(case.location)
        if self._output is None:
            return _target(source, source, _why_not_in_place(source))
        # An earlier copy is carried on from, so a repeat finds nothing to do.
        for entry in reversed(written_from(self._db, case.location)):
            copy = Path(entry.location)
            current = entry.source_stamp == case.stamp and copy.is_relative_to(self._output)
            if current and copy.exists():
                ours = stamp_of(copy.stat()) == entry.stamp or file_digest(copy) == entry.new_digest
                if ours:
                    return _target(copy, copy, None)
                break
        below = Path("received", source.name) if case.received else source.relative_to(self._top)
        copy = self._output / below
        obstacle = None
        if os.path.lexists(copy):
            obstacle = f"another file is already at {copy}"
        elif os.path.realpath(copy) != str(copy):
            obstacle = f"{copy} lies behind a link"
        return _target(copy, source, obstacle)

    @contextmanager
    def open(self, case: Case, target: Target) -> Iterator[BinaryIO]:
        start = case.location if target.created else target.location
        expected = case.stamp if start == case.location else target.current.stamp
        with Path(start).open("rb") as file:
            yield file
            if stamp_of(os.fstat(file.fileno())) != expected:
                raise EditError(CHANGED)

    def write(self, batch: Sequence[JournalEntry]) -> list[Version]:
        for entry in batch:
            source = Path(entry.source if entry.created else entry.location)
            if entry.created:
                make_synced_folders(Path(entry.location).parent)
            _write_draft(_draft(entry), source, entry.patch, entry.new_digest, copy=entry.created)
            if side_attributes(read_header(_draft(entry))) != entry.after:
                raise EditError("the side was not read back from the new file")
        return [version for version in self._swap(batch, [e.stamp for e in batch]) if version]

    def examine(self, entry: JournalEntry) -> Examined:
        path = Path(entry.location)
        if not os.path.lexists(path):
            return Content.OLD if self._output else Content.GONE, None
        if path.is_symlink() or not path.is_file():
            return Content.OTHER, None
        stamp = stamp_of(path.stat())
        known = {entry.old_digest: Content.OLD, entry.new_digest: Content.NEW}
        if content := known.get(file_digest(path)):
            return content, Version(stamp, header_facts(read_header(path)))
        return Content.OTHER, None

    def restore(self, batch: Sequence[JournalEntry]) -> list[Version | None]:
        stamps = [stamp_of(Path(entry.location).stat()) for entry in batch]
        spare = [e for e in batch if e.created and _still_there(Path(e.source), e.old_digest)]
        for entry in batch:
            path = Path(entry.location)
            if entry in spare:
                if file_digest(path) != entry.new_digest:
                    raise EditError("it has been changed by someone else")
                continue
            # A copy whose original is gone may be the only one, so it is restored and not removed.
            mtime_ns = int(FileStamp.parse(entry.source_stamp).mtime_ns)
            inverse = entry.patch.inverse()
            _write_draft(
                _draft(entry), path, inverse, entry.old_digest, copy=False, mtime_ns=mtime_ns
            )
        versions = self._swap(batch, stamps, removing=spare)
        self.tidy(batch)
        return versions

    def tidy(self, batch: Sequence[JournalEntry]) -> None:
        for entry in batch:
            draft = _draft(entry)
            if os.path.lexists(draft):
                draft.unlink()
            with suppress(OSError):  # raised by the first folder that is not empty
                for folder in draft.parents:
                    if self._output not in folder.parents:
                        break
                    folder.rmdir()

    def _swap(
        self,
        batch: Sequence[JournalEntry],
        stamps: Sequence[str],
        removing: Sequence[JournalEntry] = (),
    ) -> list[Version | None]:
        """Rename drafts that are all ready, so that a series is mixed only between the renames."""
        paths = [Path(entry.location) for entry in batch]
        headers = {e.id: header_facts(read_header(_draft(e))) for e in batch if e not in removing}
        with renaming_in(*(path.parent for path in paths)):
            if [_stamp(path) for path in paths] != list(stamps):
                raise EditError("someone else changed it meanwhile")
            for entry, path in zip(batch, paths, strict=True):
                if entry.id in headers:
                    _draft(entry).replace(path)
                else:
                    path.unlink()
            return [
                Version(_stamp(path), headers[entry.id]) if entry.id in headers else None
                for entry, path in zip(batch, paths, strict=True)
            ]


def received_changes(study: Sequence[Case]) -> StudyChanges:
    """Compare the images that the service received with what it judged. More may always come."""
    absent: dict[str, str | None] = {}
    stale, whole = None, True
    audited = {case.header.sop_instance_uid for case in study if not case.received}
    for case in (case for case in study if case.received):
        try:
            if stamp_of(Path(case.location).stat()) != case.stamp:
                absent[case.location] = stale = "Sidemark's copy has changed since it was judged"
            whole = False
        except FileNotFoundError:
            expired = f"Sidemark's copy is no longer kept: {_IN_THE_ARCHIVE}"
            absent[case.location] = None if case.header.sop_instance_uid in audited else expired
        except OSError as error:
            absent[case.location] = f"it cannot be found: {error.strerror}"
    return StudyChanges(absent, stale, whole)


class _ChangeDetector:
    def __init__(self, db: Connection, roots: Sequence[Path], progress: Progress) -> None:
        self._db, self._roots, self._progress = db, roots, progress

    def detect_changes(self, study: Sequence[Case]) -> StudyChanges:
        received = received_changes(study)
        absent = dict(received.absent)
        unaudited, doubtful_folders = self._unaudited
        uid = study[0].study_instance_uid
        stale = uid in unaudited or has_unread_files(self._db, uid)
        locations = {case.location for case in study}
        for case in (case for case in study if not case.received):
            path = Path(case.location)
            try:
                if in_archive(case.location):
                    url = split_location(case.location)[0]
                    absent[case.location] = f"it is in an archive: sidemark fix {url}"
                elif not any(path.is_relative_to(root) for root in self._roots):
                    absent[case.location] = None  # a corrected copy, audited in its turn
                elif (real := os.path.realpath(path)) != case.location and real in locations:
                    absent[case.location] = None  # a second name, which follows the first
                elif stamp_of(path.stat()) != case.stamp:
                    absent[case.location], stale = CHANGED, True
            except OSError as error:
                absent[case.location] = f"it cannot be found: {error.strerror}"
        # A file that was audited by itself may have neighbours that nobody looked at.
        whole = not any(
            Path(location) in self._roots or Path(location).parent in doubtful_folders
            for location in locations
        )
        return StudyChanges(
            absent, _STUDY_CHANGED if stale else received.stale, whole and received.whole
        )

    @cached_property
    def _unaudited(self) -> tuple[set[str], set[Path]]:
        """Find the studies of new and changed files, and folders with a file of unknown study."""
        studies, listed = set(), 0
        folders = {Path(location).parent for location in unidentified(self._db)}
        files = ((root / each.relative, each.stamp) for root in self._roots for each in walk(root))
        while batch := list(islice(files, 500)):
            audited = judged_stamps(self._db, [str(path) for path, _ in batch])
            for path, stamp in batch:
                if not stamp or audited.get(str(path)) == stamp or self._is_alias(path):
                    continue
                try:
                    studies.add(header_alone(path).study_instance_uid)
                except NotDicomError:
                    continue
                except UnreadableError:
                    folders.add(path.parent)
            listed += len(batch)
            self._progress("Looking for changes since the audit", listed, None)
        return studies - {""}, folders

    def _is_alias(self, path: Path) -> bool:
        """Say whether it is an audited second name for a file that is checked under its first."""
        names = {str(path), os.path.realpath(path)}
        return len(names) == 2 and len(judged_stamps(self._db, names)) == 2


def _target(location: Path, start: Path, obstacle: str | None) -> Target:
    stamp, ds = stamp_of(start.stat()), read_header(start)
    current = Version(stamp, header_facts(ds))
    return Target(str(location), current, side_attributes(ds), location != start, obstacle)


def _why_not_in_place(path: Path) -> str | None:
    if (real := os.path.realpath(path)) != str(path):
        return f"it is a link to {real}: audit the folder that holds that, or use --output"
    if path.stat().st_nlink > 1:
        return "it has other hard links, which would keep the old header: use --output"
    return None


def _draft(entry: JournalEntry) -> Path:
    return Path(entry.location).with_name(f"{DRAFT_PREFIX}{entry.batch}-{entry.id}")


def _stamp(path: Path) -> str:
    return stamp_of(path.lstat()) if os.path.lexists(path) else ""


def _still_there(original: Path, digest: str) -> bool:
    return original.is_file() and file_digest(original) == digest


def _write_draft(
    draft: Path, source: Path, patch: Patch, digest: str, *, copy: bool, mtime_ns: int | None = None
) -> None:
    """Write the patched source with its access rights, sync it, and check it against `digest`.

    Without `mtime_ns` its modification time is now, so that backups see that it has changed.
    """
    with source.open("rb") as original, create_file(draft) as file:
        old, new = os.fstat(original.fileno()), os.fstat(file.fileno())
        file.writelines(patch.apply(original))
        file.flush()
        same_owner = (old.st_uid, old.st_gid) == (new.st_uid, new.st_gid)
        if not (same_owner or copy):
            try:
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
            except PermissionError:
                raise EditError("its owner and group cannot be kept: run as its owner") from None
        # Under another owner or group, the same permissions would let other people in.
        if same_owner or not copy:
            _keep_access(original.fileno(), file.fileno(), copy=copy)
        modified = os.fstat(file.fileno()).st_mtime_ns if mtime_ns is None else mtime_ns
        os.utime(file.fileno(), ns=(old.st_atime_ns, modified))
        os.fsync(file.fileno())
    if file_digest(draft) != digest:
        raise EditError("what was read back is not what should have been written")


def _keep_access(original: int, draft: int, *, copy: bool) -> None:
    """Give the draft exactly the original's extended attributes, access list and mode.

    `shutil.copystat` would leave the access list that the draft inherits from its folder, and pass
    over an attribute that it cannot set. A copy that cannot take them all stays owner-only.
    """
    wanted, found = _attributes(original), _attributes(draft)
    # Access lists go last, since one may take away the right to set the others.
    for name in sorted(wanted | found, key=lambda name: name.startswith("system.")):
        try:
            if name not in wanted:
                os.removexattr(draft, name)
            elif wanted[name] != found.get(name):
                os.setxattr(draft, name, wanted[name])
        except OSError as error:
            if copy:
                return
            raise EditError(f"its attribute {name} cannot be kept: {error.strerror}") from None
    mode = stat.S_IMODE(os.fstat(original).st_mode)
    if stat.S_IMODE(os.fstat(draft).st_mode) != mode:  # on NFS, a chmod rewrites the access list
        os.fchmod(draft, mode)


def _attributes(file: int) -> dict[str, bytes]:
    try:
        names = os.listxattr(file) if sys.platform == "linux" else []
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    return {name: os.getxattr(file, name) for name in names if name not in _OF_THE_CONTENT}
