"""Reads what an archive holds now, plans against that, and stores objects in it."""

import re
import time
import zlib
from abc import abstractmethod
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from itertools import islice
from typing import BinaryIO, TypeVar

from pydicom import uid
from sqlalchemy import Connection

from sidemark.archives.addresses import Reference, split_location
from sidemark.archives.protocol import RefusedError, UnavailableError
from sidemark.archives.remote import Archive, Instance, Retrieved
from sidemark.common.background import in_background
from sidemark.common.stamps import ObjectStamp
from sidemark.dicom import comparison
from sidemark.dicom.correction import side_attributes
from sidemark.dicom.facts import header_facts
from sidemark.dicom.files import parse_header
from sidemark.dicom.rejection import derived_uid, note_uid
from sidemark.errors import EditError
from sidemark.laterality.series import Blocked, Member, SideAttributes, arrange_in_archive
from sidemark.repair.destination import Destination, HaltError, StudyChanges, Target
from sidemark.repair.folder import CHANGED
from sidemark.repair.originals import Originals
from sidemark.repair.outcomes import Undo
from sidemark.store.cases import Case, Version, examine_again
from sidemark.store.journal import JournalEntry, WriteState, set_state, supersede
from sidemark.store.scans import unfinished_audits

Answer = TypeVar("Answer")
_REFUSALS_IN_A_ROW = 20
_PAUSES = (1, 2, 4, 8)
"""An archive that answers a store before its index shows it gets these waits, in seconds."""
_STUDY_CHANGED = "an object of its study has changed or appeared since the audit: audit again"
_AFTER_APPLY = " after `fix --apply`, which marks it to be read afresh"
_CACHE_BYTES = 256 * 2**20
"""This much of a study stays in memory. The rest is retrieved again when it is needed."""
PLANNED_AHEAD = 2
"""So many of a study's images are retrieved while it is listed."""
_NAMESAKE = "an image of another study has its SOP Instance UID, which the audit has yet to weigh"


@dataclass(frozen=True)
class StoredObject:
    instance: Instance
    copy: Retrieved

    def equals(self, content: bytes, or_with_laterality: str | None = None) -> bool:
        """Say whether it is that object, as an archive may give it back.

        One that keeps Laterality on the series, as dcm4chee does, puts the series' into each image.
        An empty one says nothing. Any other must be named as `or_with_laterality`.
        """
        stored = self.copy.content
        if stored == content or comparison.same_object(stored, content):
            return True
        if not comparison.same_object(stored, content, but_for_laterality=True):
            return False
        merged = comparison.laterality_of(stored)
        blank = merged == "" and comparison.laterality_of(content) is None
        return blank or (bool(merged) and merged == or_with_laterality)

    def came_from(self, sent: bytes, was: bytes) -> bool:
        """Say whether `sent` has replaced `was`, though its series may have kept its Laterality."""
        if not self.equals(sent, comparison.laterality_of(was)):
            return False
        return not self.equals(was) or comparison.same_corrections(self.copy.content, sent)

    def describe(self) -> tuple[Version, SideAttributes]:
        """Give its version, stamped as an audit would stamp it, and its side attributes."""
        ds = parse_header(self.copy.content)
        stamp = str(ObjectStamp(self.instance.stamp, self.copy.digest))
        return Version(stamp, header_facts(ds)), side_attributes(ds)


class ArchiveWriter:
    """Lists, fetches and stores objects. Every `ArchiveError` but `RefusedError` ends the run."""

    def __init__(self, archive: Archive) -> None:
        self.archive, self.url = archive, archive.url
        self._refusals = 0
        self._lately_listed: ChainMap[str, Instance] = ChainMap()

    def study(self, uid: str) -> tuple[dict[str, Instance], str | None]:
        """List a study's objects by location, and why there may be more."""
        contents = self._ask(lambda: self.archive.contents(uid))
        listed = {each.location(self.url): each for each in contents.instances}
        self._lately_listed = ChainMap(listed, self._lately_listed.maps[0])
        return listed, contents.gap

    def listed(self, location: str) -> Instance | None:
        """Give the object's listing, or None only if it is surely not there."""
        instances, gap = self.study(split_location(location)[1].study_uid)
        if gap and location not in instances:
            raise EditError(gap)
        return instances.get(location)

    def fetch_early(self, reference: Reference) -> Future[Retrieved]:
        """Begin to retrieve an object that is expected, while its study is being listed."""
        return in_background(partial(self.archive.retrieve, reference))

    def fetch(self, instance: Instance, early: Future[Retrieved] | None = None) -> StoredObject:
        if early and not early.exception():
            return StoredObject(instance, early.result().as_listed(instance.listed))
        copy = self._ask(lambda: self.archive.retrieve(instance))
        return StoredObject(instance, copy)

    def at(self, location: str) -> StoredObject | None:
        instance = self.listed(location)
        return self.fetch(instance) if instance else None

    def store(
        self,
        content: bytes,
        took_effect: Callable[[], object],
        still_wanted: Callable[[], object] = lambda: True,
    ) -> None:
        """Store an object. What the archive answers proves nothing, and not even a refusal does."""
        try:
            self._ask(lambda: self.archive.store(content, still_wanted))
        except RefusedError as error:
            with suppress(RefusedError, EditError):
                if took_effect():
                    self._refusals = 0
                    return
            self._refusals += 1
            if self._refusals >= _REFUSALS_IN_A_ROW:
                raise HaltError(
                    f"{self._refusals} objects in a row were refused ({error}): let Sidemark store "
                    "into the archive and, for --in-place, overwrite there"
                ) from None
            raise
        self._refusals = 0

    def send(
        self, content: bytes, location: str, was: bytes | None = None, was_at: str | None = None
    ) -> StoredObject | None:
        """Store, and give what is then at the location. `was` stood there before, or `was_at`."""

        def is_untouched() -> bool:
            if not (stored := self.at(was_at or location)):
                return True
            return stored.equals(was or content, comparison.laterality_of(content))

        def arrived(stored: StoredObject | None) -> object:
            return stored and (not was or not stored.equals(was) or stored.came_from(content, was))

        def is_there() -> object:
            stored = self.at(location)
            return stored and (stored.came_from(content, was) if was else stored.equals(content))

        self.store(content, is_there, is_untouched)
        if arrived(stored := self._at_once(location)):
            return stored
        return self.poll(lambda: self.at(location), arrived)

    def poll(self, look: Callable[[], Answer], changed: Callable[[Answer], object]) -> Answer:
        """Ask a few times, and give the first answer that shows the change, or else the last."""
        for seconds in _PAUSES:
            if changed(answer := look()):
                return answer
            time.sleep(seconds)
        return look()

    def _at_once(self, location: str) -> StoredObject | None:
        """Give an object that was just overwritten, by one query and one retrieval together."""
        if not (before := self._lately_listed.get(location)):
            return None
        early = self.fetch_early(before)
        instance = self._ask(lambda: self.archive.listed_again(before))
        return self.fetch(instance, early) if not early.exception() and instance else None

    def _ask(self, request: Callable[[], Answer]) -> Answer:
        try:
            return request()
        except (RefusedError, UnavailableError) as error:
            # If it answers a query, this request is the trouble.
            self.archive.check(retry=isinstance(error, RefusedError))
            raise RefusedError(str(error)) from None


class ArchiveDestination(Destination):
    """Plans against what an archive holds now. Its subclasses say how a change is stored."""

    def __init__(
        self, db: Connection, writer: ArchiveWriter, originals: Originals, *, applying: bool
    ) -> None:
        super().__init__(db)
        self._writer, self._originals, self._applying = writer, originals, applying
        self._listed: dict[str, Instance] = {}
        self._cache: dict[str, StoredObject] = {}
        self._early: dict[str, Future[Retrieved]] = {}
        self._audit_unfinished = False
        self._gap: str | None = None
        self._unsent: set[int] = set()
        self._referred: dict[str, str] | None = None

    def detect_changes(self, study: Sequence[Case]) -> StudyChanges:
        prefix = f"{self._writer.url}/studies/"
        ours = {case.location: case for case in study if case.location.startswith(prefix)}
        absent: dict[str, str | None] = {c.location: None for c in study if c.location not in ours}
        if not ours:
            return StudyChanges(absent)
        self._cache, self._referred = {}, None
        try:
            self._look_at(study[0].study_instance_uid, ours)
        except RefusedError as error:
            return StudyChanges(absent, f"its study cannot be listed: {error}")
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
        return StudyChanges(absent, _STUDY_CHANGED + later if stale else None, whole=not self._gap)

    def why_out_of_reach(self, received: Case) -> str | None:
        day = received.header.study_date
        audit = f"sidemark audit {self._writer.url}" + f" --since {day} --until {day}" * bool(day)
        return f"serve received it, and the archive's copy must be read first: {audit}"

    def target(self, case: Case) -> Target:
        stored = self._as_audited(case)
        version, attributes = stored.describe()
        obstacle, undo = None, Undo.over(self._writer.url)
        if stored.copy.may_be_transcoded:
            obstacle = "the archive may have sent a transcoded copy, which must not replace it"
        elif not stored.copy.storable:
            obstacle = "its file meta information is missing or wrong, so it cannot be sent back"
        elif case.evidence.error:
            obstacle = "the audit could not read it, and a damaged copy must not replace it"
        elif undo is Undo.EQUIVALENT and comparison.uses_forbidden_group(stored.copy.content):
            obstacle = (
                "it has attributes in a group that DICOM forbids, which C-STORE can lose: "
                "fix it by DICOMweb"
            )
        elif case.ruling.automatic and self._has_unaudited_namesake(stored.instance):
            obstacle = _NAMESAKE
        current = Version(case.stamp, version.header)
        return Target(case.location, current, attributes, obstacle=obstacle, undo=undo)

    def in_new_series(self, case: Case, target: Target, laterality: str | None) -> Target:
        """Give the same target in the series that replaces its own and has this Laterality."""
        url, old = split_location(target.location)
        new = replace(old, series_uid=derived_uid("moved", old.series_uid, laterality or ""))
        obstacle = self._why_uids_must_stay(case.location)
        return replace(
            target,
            location=new.location(url),
            obstacle=obstacle and f"only a new series can change its Laterality, but {obstacle}",
            note="it gets a new Series Instance UID, since an archive may keep the old Laterality",
            new_series_uid=new.series_uid,
        )

    def open(self, case: Case, target: Target) -> AbstractContextManager[BinaryIO]:
        return BytesIO(self._as_audited(case).copy.content)

    def arrange(self, members: Sequence[Member], *, whole: bool) -> list[SideAttributes] | Blocked:
        return arrange_in_archive(members, self.attribute, whole=whole)

    def keep_originals(self, batch: Sequence[JournalEntry]) -> None:
        self._unsent = {entry.id for entry in batch}
        for entry in batch:
            self._originals.keep(entry, self._retrieved(entry.source).copy.content)

    @abstractmethod
    def shows(self, entry: JournalEntry) -> bool:
        """Say whether the archive shows what this entry sent."""

    def _look_at(self, study_uid: str, ours: Mapping[str, Case]) -> None:
        """List the study, and meanwhile begin to retrieve its images."""
        writer, self._early = self._writer, {}
        listing = in_background(partial(writer.study, study_uid))
        read = (case for case in ours.values() if ObjectStamp.parse(case.stamp).digest)
        for case in islice(read, PLANNED_AHEAD):
            _, reference = split_location(case.location, case.header.sop_class_uid)
            self._early[case.location] = writer.fetch_early(reference)
        self._audit_unfinished = bool(unfinished_audits(self._db, writer.url))
        self._listed, self._gap = listing.result()

    def _has_unaudited_namesake(self, instance: Instance) -> bool:
        return self._audit_unfinished and self._writer.archive.has_namesake(instance)

    def _has_moved(self, entry: JournalEntry) -> bool:
        return entry.location != entry.source

    def _record_unwritten(self, entry: JournalEntry) -> None:
        if self._may_have_sent(entry):
            set_state(self._db, entry, WriteState.UNSEEN)
            supersede(self._db, entry)
        else:
            super()._record_unwritten(entry)

    def _may_have_sent(self, entry: JournalEntry) -> bool:
        """Say whether it may have been sent. Another process keeps the original before that."""
        return entry.id not in self._unsent and self._originals.path(entry).exists()

    def _versions(self, entry: JournalEntry, held: bytes | None = None) -> tuple[bytes, bytes]:
        """Give the object before the change, unless that is `held` already, and after."""
        old = held or self._originals.load(entry)
        return old, b"".join(entry.patch.apply(BytesIO(old)))

    def _has_changed(self, case: Case) -> bool:
        if digest := ObjectStamp.parse(case.stamp).digest:
            with suppress(RefusedError):  # it fails again, for its own series, if it is needed
                return self._retrieved(case.location).copy.digest != digest
        return ObjectStamp.parse(case.stamp).listed != self._listed[case.location].stamp

    def _as_audited(self, case: Case) -> StoredObject:
        stored = self._retrieved(case.location)
        if ObjectStamp.parse(case.stamp).digest not in ("", stored.copy.digest):
            raise EditError(CHANGED)
        return stored

    def _retrieved(self, location: str) -> StoredObject:
        if location in self._cache:
            return self._cache[location]
        stored = self._writer.fetch(self._listed[location], self._early.pop(location, None))
        if sum(len(each.copy.content) for each in self._cache.values()) < _CACHE_BYTES:
            self._cache[location] = stored
        return stored

    def _why_uids_must_stay(self, location: str) -> str | None:
        if self._referred is None:
            self._referred = self._references()
        return self._referred.get(location)

    def _references(self) -> dict[str, str]:
        """Say why objects must keep their UIDs, searching bytes to reach private attributes too."""
        if self._gap:
            return dict.fromkeys(self._listed, f"an object may refer to it, since {self._gap}")
        locations = {each.sop_uid.encode(): at for at, each in self._listed.items()}
        longest_first = b"|".join(map(re.escape, sorted(locations, key=len, reverse=True)))
        # One digit and a zero can be the next tag, such as (0032,1060), and not more of a UID.
        any_uid = re.compile(rb"(%b)(?![0-9.][^\0])" % longest_first)
        referred = {}
        for location, instance in self._listed.items():
            try:
                copy = self._retrieved(location).copy
            except RefusedError as error:
                reason = f"{instance.sop_uid} may refer to it, and cannot be retrieved: {error}"
                return dict.fromkeys(self._listed, reason)
            content: bytes | memoryview = copy.data_set
            if copy.transfer_syntax == uid.DeflatedExplicitVRLittleEndian:
                content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content)
            for named in {locations[each] for each in any_uid.findall(content)} - {location}:
                referred[named] = (
                    f"the object {instance.sop_uid} refers to it, and a new UID would break that"
                )
        return referred
