"""An archive as the start of a change: whether a study is as audited, and its stored objects."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from io import BytesIO
from typing import BinaryIO

from sqlalchemy import Connection

from sidemark.archives.contents import Instance
from sidemark.archives.errors import RefusedError
from sidemark.dicom.groups import uses_forbidden_group
from sidemark.dicom.rejection import note_uid
from sidemark.errors import EditError
from sidemark.repair.destination import Survey, Target
from sidemark.repair.holdings import Held, Holdings
from sidemark.repair.originals import Originals
from sidemark.repair.status import Undo
from sidemark.repair.survey import CHANGED
from sidemark.store.archive_scans import digest_in
from sidemark.store.cases import Case, Version, examine_again
from sidemark.store.journal import Entry

_STUDY_CHANGED = "an object of its study has changed or appeared since the audit: audit again"
_AFTER_APPLY = " after `fix --apply`, which marks it to be read afresh"
_HELD_BYTES = 256 * 2**20
"""Of one study in memory. Its other objects are retrieved again when they are needed."""


class ArchiveSource:
    """The half of a `Destination` that both policies share."""

    def __init__(
        self, db: Connection, holdings: Holdings, originals: Originals, *, applying: bool
    ) -> None:
        self._db, self._holdings, self._originals = db, holdings, originals
        self._applying = applying
        self._listed: dict[str, Instance] = {}
        self._held: dict[str, Held] = {}
        self._gap: str | None = None
        self._unsent: set[int] = set()

    def survey(self, study: Sequence[Case]) -> Survey:
        prefix = f"{self._holdings.url}/studies/"
        ours = {case.location: case for case in study if case.location.startswith(prefix)}
        absent: dict[str, str | None] = {c.location: None for c in study if c.location not in ours}
        if not ours:
            return Survey(absent)
        self._held = {}
        try:
            self._listed, self._gap = self._holdings.study(study[0].study_instance_uid)
        except RefusedError as error:
            return Survey(absent, f"its study cannot be listed: {error}")
        notes = {note_uid(case.header.sop_instance_uid) for case in ours.values()}
        stale = any(at not in ours and i.sop_uid not in notes for at, i in self._listed.items())
        later = ""
        for location, case in ours.items():
            if location not in self._listed:
                absent[location] = self._gap or "the archive no longer lists it"
            elif self._has_changed(case):
                if self._applying:  # the index may not show the change, and the audit goes by that
                    examine_again(self._db, location)
                    self._db.commit()
                else:
                    later = _AFTER_APPLY
                absent[location], stale = CHANGED + later, True
        return Survey(absent, _STUDY_CHANGED + later if stale else None, whole=not self._gap)

    def target(self, case: Case) -> Target:
        held = self._as_audited(case)
        version, attributes = held.describe()
        obstacle, undo = None, Undo.over(self._holdings.url)
        if held.copy.may_be_transcoded:
            obstacle = "the archive may have sent a transcoded copy, which must not replace it"
        elif not held.copy.storable:
            obstacle = "its file meta information is missing or wrong, so it cannot be sent back"
        elif case.evidence.error:
            obstacle = "the audit could not read it, and a damaged copy must not replace it"
        elif undo is Undo.EQUIVALENT and uses_forbidden_group(held.copy.content):
            obstacle = (
                "it has attributes in a group that DICOM forbids, which C-STORE can lose: "
                "fix it by DICOMweb"
            )
        current = Version(case.stamp, version.header)
        return Target(case.location, current, attributes, obstacle=obstacle, undo=undo)

    def open(self, case: Case, target: Target) -> AbstractContextManager[BinaryIO]:
        return BytesIO(self._as_audited(case).copy.content)

    def may_have_sent(self, entry: Entry) -> bool:
        """Of another process's entry, it is known only that its original is kept first."""
        return entry.id not in self._unsent and self._originals.path(entry).exists()

    def _keep_originals(self, batch: Sequence[Entry]) -> None:
        self._unsent = {entry.id for entry in batch}
        for entry in batch:
            self._originals.keep(entry, self._retrieved(entry.source).copy.content)

    def _versions(self, entry: Entry) -> tuple[bytes, bytes]:
        """The object before the change, and after."""
        old = self._originals.load(entry)
        return old, b"".join(entry.patch.apply(BytesIO(old)))

    def _has_changed(self, case: Case) -> bool:
        if digest := digest_in(case.stamp):
            with suppress(RefusedError):  # it fails again, for its own series, if it is needed
                return self._retrieved(case.location).copy.digest != digest
        return case.stamp.partition(":")[0] != self._listed[case.location].stamp

    def _as_audited(self, case: Case) -> Held:
        held = self._retrieved(case.location)
        if digest_in(case.stamp) not in ("", held.copy.digest):
            raise EditError(CHANGED)
        return held

    def _retrieved(self, location: str) -> Held:
        if location in self._held:
            return self._held[location]
        held = self._holdings.fetch(self._listed[location])
        if sum(len(each.copy.content) for each in self._held.values()) < _HELD_BYTES:
            self._held[location] = held
        return held
