"""Defines what `fix` and `undo` ask of a folder or an archive, and how each journals its writes.

A batch that fails or is interrupted is put back as it was. The next plan then starts from a
consistent series, and judges it afresh. Only new UIDs, which cannot be undone, are finished.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto
from typing import BinaryIO

from sqlalchemy import Connection

from sidemark.archives.protocol import RefusedError
from sidemark.errors import EditError, UnreadableError
from sidemark.findings.judging import judge_written
from sidemark.laterality.series import Blocked, Member, SideAttributes, arrange_series
from sidemark.repair.outcomes import Undo
from sidemark.store.cases import Case, Version, follow_replacement, follow_write, forget_file
from sidemark.store.journal import JournalEntry, WriteState, chosen_attribute, set_state, supersede

FAILURES = (EditError, UnreadableError, RefusedError, OSError)
"""These cost one batch, and not the run."""
NO_WAY_BACK = "gave its images new UIDs, and an archive takes no rejected UID again"


class HaltError(EditError):
    """Ends the run once this batch is settled, since every other would fail alike."""


class LateralityKeptError(EditError):
    """The archive took the image, but gives it back with the Laterality that its series had."""


def cause_of(error: BaseException) -> str:
    return error.strerror or "it cannot be used" if isinstance(error, OSError) else str(error)


@dataclass(frozen=True)
class StudyChanges:
    """Says how a study differs from its audit. Images are known by their audited location."""

    absent: Mapping[str, str | None]
    """These images are not there to be written, each with the reason if it is worth telling."""
    stale: str | None = None
    """It says why the findings can no longer be trusted."""
    whole: bool = True
    """It is false if the study may have images that the audit could not see."""


@dataclass(frozen=True)
class Target:
    """Says what would be written for one audited image."""

    location: str
    current: Version
    """It is the version of the object that the change starts from."""
    attributes: SideAttributes
    created: bool = False
    """It is true if `location` is a copy that is yet to be made."""
    obstacle: str | None = None
    undo: Undo = Undo.EXACT
    new_uid: str | None = None
    """The copy gets this SOP Instance UID, if it is to have its own."""
    note: str | None = None
    """The user must know this of a change to it."""
    new_series_uid: str | None = None
    """It gets this Series Instance UID, if it is to leave its series."""


class Content(Enum):
    """Says what is at an entry's location."""

    OLD = auto()
    NEW = auto()
    OTHER = auto()
    GONE = auto()


Examined = tuple[Content, Version | None]
"""The version is None if nothing is there, or nothing is known of it."""


class Destination(ABC):
    """Writes changes into images, and journals the result. Any method may raise `FAILURES`."""

    moves_series = False
    """Images get a new Series Instance UID when their series' Laterality must change."""
    finishes_batches = False
    """A batch that has begun is finished, and never put back."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self.attribute = chosen_attribute(db)

    @abstractmethod
    def detect_changes(self, study: Sequence[Case]) -> StudyChanges:
        """Compare the study's images with what the audit saw."""

    @abstractmethod
    def target(self, case: Case) -> Target:
        """Say where a change to this image would be written, and what it starts from."""

    @abstractmethod
    def open(self, case: Case, target: Target) -> AbstractContextManager[BinaryIO]:
        """Open the object that the change starts from, as it is stored."""

    @abstractmethod
    def write(self, batch: Sequence[JournalEntry]) -> list[Version]:
        """Apply each entry's patch, and give what was read back."""

    def settle(self, batch: Sequence[JournalEntry], *, interrupted: bool) -> Exception | None:
        """Settle a batch that failed or was interrupted, or give why it must stay in doubt."""
        try:
            self._settle(batch, interrupted=interrupted)
        except FAILURES as error:
            self._db.rollback()
            return error
        return None

    def arrange(self, members: Sequence[Member], *, whole: bool) -> list[SideAttributes] | Blocked:
        """Choose the side attributes of a series' images, as this destination can hold them."""
        return arrange_series(members, self.attribute, whole=whole)

    def why_out_of_reach(self, received: Case) -> str | None:
        """Say why an image that only the service has seen cannot be written here."""
        return None

    def in_new_series(self, case: Case, target: Target, laterality: str | None) -> Target:
        """Give the target in a series that can have this Laterality. A file's own series can."""
        return target

    def for_undo(self, run_id: int) -> "ReversibleDestination":
        """Give this destination if its writes can be undone, and else raise `EditError`."""
        raise EditError(f"run {run_id} {NO_WAY_BACK}")

    def record_written(self, entry: JournalEntry, version: Version) -> None:
        db, moved = self._db, self._has_moved(entry)
        set_state(db, entry, WriteState.WRITTEN, stamp=version.stamp)
        supersede(db, entry)
        if moved:
            follow_replacement(db, entry.source, entry.sop_instance_uid, entry.location, version)
        else:
            follow_write(db, entry.location, [entry.stamp], version)
        if entry.side and (moved or entry.location == entry.source):
            judge_written(db, entry.location)

    @abstractmethod
    def _settle(self, batch: Sequence[JournalEntry], *, interrupted: bool) -> None: ...

    def _record_unwritten(self, entry: JournalEntry) -> None:
        set_state(self._db, entry, WriteState.DROPPED)

    def _has_moved(self, entry: JournalEntry) -> bool:
        """Say whether the image has other UIDs now. In a folder, another location is a copy."""
        return False


class ReversibleDestination(Destination):
    """Can put back what it wrote, and so settles a batch by leaving it as it was before."""

    restored_where = ""
    """It ends the sentence that tells of a restored image."""

    @abstractmethod
    def examine(self, entry: JournalEntry) -> Examined:
        """Find out what is at the entry's location now."""

    @abstractmethod
    def restore(self, batch: Sequence[JournalEntry]) -> list[Version | None]:
        """Turn objects that are `NEW` into what they were. None is a copy that was removed."""

    @abstractmethod
    def tidy(self, batch: Sequence[JournalEntry]) -> None:
        """Remove what an interrupted `write` or `restore` left behind."""

    def for_undo(self, run_id: int) -> "ReversibleDestination":
        return self

    def put_back(self, batch: Sequence[JournalEntry], found: Sequence[Examined]) -> None:
        """Restore the entries that are `NEW`, record them and the `OLD` as such, and commit."""
        db, examined = self._db, list(zip(batch, found, strict=True))
        changed = [entry for entry, (content, _) in examined if content is Content.NEW]
        restored = dict(zip(changed, self.restore(changed), strict=True))
        for entry, (content, seen) in examined:
            if content not in (Content.OLD, Content.NEW):
                continue
            if entry.state is not WriteState.PENDING:
                set_state(db, entry, WriteState.UNDONE)
            elif content is Content.OLD:
                self._record_unwritten(entry)
            else:
                set_state(db, entry, WriteState.DROPPED)
            now = restored.get(entry, seen)
            if now and self._has_moved(entry):
                follow_replacement(db, entry.location, entry.sop_instance_uid, entry.source, now)
                follow_write(db, entry.source, [entry.source_stamp], now)
            elif now:
                follow_write(db, entry.location, [entry.stamp, (seen or now).stamp], now)
            else:
                forget_file(db, entry.location)
        db.commit()

    def _settle(self, batch: Sequence[JournalEntry], *, interrupted: bool) -> None:
        self.tidy(batch)
        found = [self.examine(entry) for entry in batch]
        for entry, (content, _) in zip(batch, found, strict=True):
            if content is Content.OTHER and not interrupted:
                # Someone else's write is why ours failed.
                set_state(self._db, entry, WriteState.DROPPED)
            elif content in (Content.OTHER, Content.GONE):
                # It may hold our change, so undo will look again.
                set_state(self._db, entry, WriteState.WRITTEN)
        self.put_back(batch, found)
