"""Writes to an archive under the same UID or a new one, and undoes sides that were forwarded."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from io import BytesIO
from operator import not_
from pathlib import Path

from sqlalchemy import Connection

from sidemark.archives.addresses import Reference, is_uid, split_location
from sidemark.archives.protocol import RefusedError
from sidemark.archives.spool import is_queued
from sidemark.common.stamps import ObjectStamp
from sidemark.dicom.comparison import same_corrections
from sidemark.dicom.rejection import derived_uid, note_uid, rejection_note
from sidemark.errors import EditError
from sidemark.repair.archive import PLANNED_AHEAD, Answer, ArchiveDestination, ArchiveWriter
from sidemark.repair.destination import (
    Content,
    Examined,
    HaltError,
    LateralityKeptError,
    ReversibleDestination,
    Target,
)
from sidemark.repair.folder import FolderDestination
from sidemark.repair.outcomes import Undo
from sidemark.store.cases import Case, Version
from sidemark.store.journal import JournalEntry, WriteState, record_altered, set_state

_KEPT = (
    "the archive answered that it stored the image, but kept the one that it had. Set it to "
    'overwrite an object of the same SOP Instance UID (in Orthanc, "OverwriteInstances": true). '
    "If it is only slow to show what it takes, run this again: that finds the change"
)


class _AlteredError(HaltError):
    def __init__(self, cause: str, entry: JournalEntry, digest: str) -> None:
        super().__init__(cause)
        self.entry, self.digest = entry, digest


class OverwritingDestination(ArchiveDestination, ReversibleDestination):
    """Stores over the old object. An entry that changes its location moves it to a new series."""

    def write(self, batch: Sequence[JournalEntry]) -> list[Version]:
        self.keep_originals(batch)
        return self.noting_alterations(partial(self.send_kept, batch))

    @property
    def has_room_to_plan(self) -> bool:
        """Say whether planning meanwhile cannot delay a store after the last look at its image."""
        return self._writer.archive.requests_at_once() > PLANNED_AHEAD + 1

    def send_kept(self, batch: Sequence[JournalEntry]) -> list[Version]:
        """Overwrite the objects, whose originals are kept. Any thread may do so."""
        versions: list[Version] = []
        for entry in batch:
            held = self._cache.get(entry.source)
            old, new = self._versions(entry, held.copy.content if held else None)
            # Only the whole object can show new pixels, which the store would destroy.
            stored = self._writer.fetch(self._listed[entry.source])
            # Storing an image may have given all of its series the new Laterality.
            if not stored.equals(old, entry.after.laterality if versions else None):
                raise EditError("someone else changed it meanwhile")
            self._unsent -= {entry.id}
            versions.append(self._overwrite(entry, old, new, entry.source, entry.location))
        return versions

    def noting_alterations(self, overwrite: Callable[[], Answer]) -> Answer:
        try:
            return overwrite()
        except _AlteredError as error:
            record_altered(self._db, error.entry, error.digest)
            raise

    def examine(self, entry: JournalEntry) -> Examined:
        stored = self._writer.at(entry.location)
        if entry.location != entry.source:
            if stored and self._writer.listed(entry.source):
                raise HaltError(_twice(entry.location))
            stored = stored or self._writer.at(entry.source)
        if stored is None:
            return Content.GONE, None
        if entry.state is WriteState.PENDING and not self._originals.path(entry).exists():
            untouched = (
                stored.copy.digest == ObjectStamp.parse(entry.stamp).digest
            )  # nothing is sent before that
            return (Content.OLD, stored.describe()[0]) if untouched else (Content.OTHER, None)
        old, new = self._versions(entry)
        if stored.came_from(new, old):
            return Content.NEW, stored.describe()[0]
        if stored.equals(old):
            return Content.OLD, stored.describe()[0]
        if stored.copy.digest == entry.new_digest:  # what the archive made of our last store
            return Content.NEW, stored.describe()[0]
        return Content.OTHER, None

    def shows(self, entry: JournalEntry) -> bool:
        stored, (old, new) = self._writer.at(entry.location), self._versions(entry)
        return bool(
            stored and stored.came_from(new, old) and same_corrections(stored.copy.content, new)
        )

    def restore(self, batch: Sequence[JournalEntry]) -> list[Version | None]:
        versions: list[Version | None] = []
        for entry in batch:
            old, new = self._versions(entry)
            put_back = partial(self._overwrite, entry, new, old, entry.location, entry.source)
            versions.append(self.noting_alterations(put_back))
        return versions

    def tidy(self, batch: Sequence[JournalEntry]) -> None:
        """Send the original again where the archive dropped it and failed to keep the new one."""
        for entry in batch:
            in_doubt = entry.state is not WriteState.WRITTEN and self._may_have_sent(entry)
            lost = in_doubt and not any(map(self._writer.listed, {entry.source, entry.location}))
            if lost and not self._writer.send(self._originals.load(entry), entry.source):
                raise EditError(
                    f"the archive has lost it: its original is {self._originals.path(entry)}"
                )

    def _overwrite(
        self, entry: JournalEntry, was: bytes, content: bytes, start: str, end: str
    ) -> Version:
        """Replace `was`, which is at `start`, by `content`, which belongs at `end`."""
        stored = self._writer.send(content, end, was, start)
        if start != end and stored and self._writer.poll(partial(self._writer.listed, start), not_):
            raise HaltError(_twice(entry.location))
        if stored and stored.equals(content):
            return stored.describe()[0]
        if stored and stored.came_from(content, was):
            raise LateralityKeptError(
                "the archive keeps Laterality on the series, where no store changes it: "
                "change it with the archive's own tools"
            )
        stayed = stored or self._writer.at(start)
        if stayed and stayed.equals(was):
            raise HaltError(_KEPT)
        cause = (
            "the archive does not give back what it was sent. Set it to store objects unchanged, "
            "with no transcoding or coercion, and run this again: that puts back the original, "
            f"which is kept as {self._originals.path(entry)}"
        )
        raise _AlteredError(cause, entry, stored.copy.digest) if stored else HaltError(cause)


class ReplacingDestination(ArchiveDestination):
    """Stores a copy with a new UID, and rejects the original by an IOCM note.

    An archive takes no rejected UID again, so a batch that has begun is finished and never put
    back. The copy is read back before the note is sent: the image is at no time out of sight.
    """

    moves_series = True  # the old series may keep its Laterality, and it costs nothing more
    finishes_batches = True

    def target(self, case: Case) -> Target:
        same, old = super().target(case), self._listed[case.location]
        new_uid = derived_uid(old.sop_uid, self._retrieved(case.location).copy.digest)
        location = replace(old, sop_uid=new_uid).location(self._writer.url)
        obstacle = same.obstacle or self._why_uids_must_stay(case.location)
        if any(each.sop_uid == new_uid for each in self._listed.values()):
            obstacle = f"the archive already shows a replacement for it, {new_uid}"
        return Target(
            location, same.current, same.attributes, True, obstacle, Undo.IMPOSSIBLE, new_uid
        )

    def write(self, batch: Sequence[JournalEntry]) -> list[Version]:
        self.keep_originals(batch)
        self._unsent = set()  # if one of them shows, all are finished
        versions = []
        for entry in batch:
            if not (version := self._finish(entry)):
                raise EditError("someone else changed it meanwhile")
            versions.append(version)
        return versions

    def shows(self, entry: JournalEntry) -> bool:
        return self._writer.listed(entry.location) is not None

    def _settle(self, batch: Sequence[JournalEntry], *, interrupted: bool) -> None:
        """Finish a batch that has begun, but leave one that has just failed for the next run."""
        begun = any(map(self.shows, batch))
        if begun and not interrupted:
            return
        versions = [self._finish(entry) if begun else None for entry in batch]
        for entry, version in zip(batch, versions, strict=True):
            if version:
                self.record_written(entry, version)
            elif begun:
                set_state(self._db, entry, WriteState.DROPPED)
            else:
                self._record_unwritten(entry)
        self._db.commit()

    def _finish(self, entry: JournalEntry) -> Version | None:
        """Take the steps that remain. None if it has no replacement, and must not get one."""
        writer, (old, new) = self._writer, self._versions(entry)
        new_uid = split_location(entry.location)[1].sop_uid
        original, stored = writer.at(entry.source), writer.at(entry.location)
        as_it_was = original is not None and original.equals(old)
        if stored is None and not as_it_was:
            return None
        if original:
            note = rejection_note(old, new_uid, datetime.now())  # while failing costs nothing
            stored = stored or writer.send(new, entry.location)
        if stored is None:
            raise HaltError("the archive answered that it stored the image, but does not show it")
        version = stored.describe()[0]
        if original is None:
            # If someone has changed the replacement since, the audit's reading is not of it.
            return version if stored.equals(new) else replace(version, stamp=entry.source_stamp)
        remedy = f"With the archive's own tools, remove the copy {new_uid}"
        if not as_it_was:
            raise EditError(f"someone else changed it after it was copied. {remedy}")
        if not stored.equals(new):
            raise HaltError(
                "the archive does not give back what it was sent, so the original was not "
                f"rejected. {remedy}, and set it to store objects unchanged"
            )
        try:
            writer.store(note, lambda: not writer.listed(entry.source))
        except RefusedError as error:
            raise HaltError(
                f"the rejection note was refused ({error}), so the archive shows this image twice. "
                f"Let it take Key Object Selections and run this again. Or else: {remedy}"
            ) from None
        if writer.poll(lambda: writer.listed(entry.source), lambda listed: not listed):
            raise HaltError(
                "the archive does not honour IOCM rejection notes, and now shows this image twice. "
                f"{remedy} and the note {note_uid(new_uid)}. Then set it to overwrite, and use "
                "--in-place"
            )
        return version


class ForwardedDestination(FolderDestination):
    """Undoes a side that the service filled in, both in its own copy and in the archive's."""

    restored_where = ", here and in the archive"

    def __init__(self, db: Connection, writer: ArchiveWriter) -> None:
        super().__init__(db, None)
        self._writer = writer

    def examine(self, entry: JournalEntry) -> Examined:
        path = Path(entry.location)
        if entry.state is WriteState.WRITTEN and not path.exists():
            raise EditError(
                "Sidemark's copy is no longer kept, and the archive's still holds the side: to "
                "change that, audit the archive, approve the right side, and fix it there"
            )
        if is_queued(path):
            raise EditError("it is still to be forwarded: undo it once it has gone")
        return super().examine(entry)

    def restore(self, batch: Sequence[JournalEntry]) -> list[Version | None]:
        """Restore the archive's copy first, so that ours shows whether the work is done."""
        for entry in batch:
            self._restore_in_archive(entry)
        return super().restore(batch)

    def _restore_in_archive(self, entry: JournalEntry) -> None:
        uids = entry.study_instance_uid, entry.series_instance_uid, entry.sop_instance_uid
        writer = self._writer
        location = Reference(*uids).location(writer.url) if all(map(is_uid, uids)) else None
        if not location or not (stored := writer.at(location)):
            raise EditError("the archive does not list it")
        new = Path(entry.location).read_bytes()
        old = b"".join(entry.patch.inverse().apply(BytesIO(new)))
        if stored.equals(old):
            return
        if not stored.equals(new):
            raise EditError("the archive's copy is not what was forwarded")
        stored = writer.send(old, location, new)
        if stored and stored.equals(new):
            raise HaltError(_KEPT)
        if not (stored and stored.equals(old)):
            raise HaltError(
                f"the archive does not give back what it was sent: compare {entry.location}"
            )


def _twice(copy: str) -> str:
    return (
        "the archive overwrites only within a series, and now shows this image in two. With its "
        f"own tools, remove the one in series {split_location(copy)[1].series_uid}. Then set it "
        "to overwrite across series, or use --new-uid"
    )
