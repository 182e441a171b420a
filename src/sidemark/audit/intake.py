"""Takes in an archive's studies: lists each, retrieves what must be read, and saves its evidence.

Requests wait on threads of their own, and one more feeds the workers, so that the transfers and the
reading overlap. Only the caller's thread touches the database, or the state that is kept here.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from pydicom import Dataset
from sqlalchemy import Connection

from sidemark.archives.headers import described_facts, is_faithful
from sidemark.archives.protocol import ArchiveError, RefusedError, UnavailableError
from sidemark.archives.remote import Archive, Contents, Instance, Study
from sidemark.archives.settings import StudySelection
from sidemark.audit.backlog import Backlog
from sidemark.audit.scope import HeaderTrust, has_a_side, images_of, is_other_object
from sidemark.common.background import Mailbox
from sidemark.common.stamps import ObjectStamp
from sidemark.common.workers import Failure, Workers
from sidemark.dicom.facts import header_facts
from sidemark.findings.examine import (
    ReaderSettings,
    RetrievedFile,
    evidence_after_failure,
    examine_copy,
    header_of_copy,
)
from sidemark.findings.judging import judge_studies
from sidemark.laterality.evidence import Evidence, FileEvidence, needs_pixels
from sidemark.laterality.study import StudyRule
from sidemark.laterality.witnesses import HeaderFacts
from sidemark.store.archive_scans import ArchiveScan, ListedObject, ObjectRow, Registered
from sidemark.store.evidence import in_context, keep_study_rule
from sidemark.store.orders import load_exams
from sidemark.store.schema import files

if TYPE_CHECKING:
    from sidemark.audit.dask_backend import Cluster

_FAILURES_IN_A_ROW = 20
"""So many new failures in a row mean a wrong setting, and not damaged files."""
_SECONDS_TO_NEXT_COPY = 0.1
"""The workers' results are collected once no further object has come for so long."""


@dataclass(frozen=True)
class Reading:
    """Says who reads the objects, and how."""

    pool: Workers
    reader: ReaderSettings
    cluster: "Cluster | None" = None
    rule: StudyRule | None = None


@dataclass
class _OpenStudy:
    uid: str
    day: str
    instances: dict[str, Instance] = field(default_factory=dict)
    unsaved: dict[int, ObjectRow] = field(default_factory=dict)


class Intake:
    def __init__(
        self,
        db: Connection,
        archive: Archive,
        scan: ArchiveScan,
        reading: Reading,
        mailbox: Mailbox,
        selection: StudySelection,
        finished: Callable[[], None] = lambda: None,
    ) -> None:
        """`finished` is called whenever a study has been dealt with."""
        self._db, self._archive, self._scan, self._reading = db, archive, scan, reading
        self._mailbox, self._selection, self._finished = mailbox, selection, finished
        self.backlog, self._trust = Backlog(), HeaderTrust(archive.answers_may_lose_letters)
        self._open: dict[str, _OpenStudy] = {}
        self._wanted: deque[tuple[int, Instance, Dataset | None]] = deque()
        self._copies: SimpleQueue[RetrievedFile | None] = SimpleQueue()
        self._asking = self._in_transit = self._failures = 0
        self.done = self.examined = self.with_sides = 0
        self.reached = ""
        mailbox.start(self._feed_workers, lambda _: None)

    def close(self) -> None:
        self._copies.put(None)
        self.backlog.close()

    def advance(self) -> bool:
        """Starts what there is room for, and says whether anything is under way."""
        room = self._archive.connections + 1  # so that a connection never waits for this thread
        while self._wanted and self._in_transit < room:
            file_id, instance, described = self._wanted.popleft()
            self._in_transit += 1
            retrieve = partial(self._retrieve, file_id, instance, described)
            self._mailbox.start(retrieve, partial(self._retrieved, file_id, instance))
        while max(self._asking, len(self._wanted)) < room and (
            taken := self.backlog.take(unless=self._open)
        ):
            self._begin(*taken)
        if not self._open and (uid := self._trust.still_to_check()):
            self.done -= 1
            self._begin(uid, uid, self.reached)
        return bool(self._open)

    def _begin(self, uid: str, listed: Study | str, day: str) -> None:
        study = self._open[uid] = _OpenStudy(uid, day)
        self._asking += 1
        self._mailbox.start(partial(self._contents, listed), partial(self._register, study))

    def _contents(self, study: Study | str) -> Contents:
        try:
            return self._archive.contents(study)
        except UnavailableError as error:
            self._archive.check(retry=False)  # if it answers, this study is the trouble
            return Contents([], str(error))

    def _register(self, study: _OpenStudy, contents: Contents) -> None:
        self._asking -= 1
        chosen = self._selection.modalities
        held = {each.listed.get("Modality", "").upper() for each in contents.instances}
        wanted = contents.gap or not chosen or held & {"", *chosen}
        if not (wanted or self._scan.knows(study.uid)):
            self._end(study)
            return
        study.instances = {each.location(self._archive.url): each for each in contents.instances}
        listings = [
            ListedObject(at, i.stamp, i.stamp_shows_sides) for at, i in study.instances.items()
        ]
        found = self._scan.register(study.uid, listings, contents.gap)
        if found.has_changed:  # its findings must not outlast a kill
            judge_studies(self._db, files.c.study_instance_uid == study.uid)
        self._db.commit()
        self.examined += len(found.pending)

        images = images_of(study.instances)
        whole = found.has_limb or bool(contents.gap) or self._trust.needs_objects(study.uid)
        whole = whole or self._is_ordered_as_a_limb(images.values())
        if found.pending or whole:  # what was taken on trust is weighed again
            again = {at: row for at, row in found.unretrieved.items() if at in images}
            found = replace(found, pending=found.pending | again)
        optional = self._selection.lacking_side and found.is_new and not contents.gap
        listed = [header_facts(each.header()) for each in images.values() if found.pending]
        if optional and listed and all(map(has_a_side, listed)):
            self._leave_out(study, found)
        elif images.keys() & found.pending and self._trust.is_worth_asking(listed, whole, optional):
            self._asking += 1
            ask = partial(self._archive.attributes, list(images.values()))
            self._mailbox.start(ask, partial(self._described, study, found, whole, optional))
        else:
            self._take(study, found, {}, pass_over=False)

    def _is_ordered_as_a_limb(self, images: Iterable[Instance]) -> bool:
        numbers = {each.listed.get("AccessionNumber", "") for each in images}
        chests = [Evidence(HeaderFacts(accession_number=n, paired=False)) for n in numbers]
        exams = load_exams(self._db, numbers)
        ordered = in_context(chests, (exams[each] for each in numbers))
        return any(needs_pixels(each.header) for each in ordered)

    def _described(
        self,
        study: _OpenStudy,
        found: Registered,
        whole: bool,
        optional: bool,
        attributes: dict[str, Dataset],
    ) -> None:
        self._asking -= 1
        count = len(images_of(study.instances))
        facts = [described_facts(each) for each in attributes.values()]
        limbs = [each for each in facts if needs_pixels(each)] if len(facts) == count else None
        if optional and limbs and all(map(has_a_side, limbs)):
            self._leave_out(study, found)
        else:
            pass_over = limbs == [] and not whole and self._trust.lets_pass(study.uid)
            self._take(study, found, attributes, pass_over=pass_over)

    def _leave_out(self, study: _OpenStudy, found: Registered) -> None:
        self._scan.forget(study.uid)
        self._db.commit()
        self.with_sides, self.examined = self.with_sides + 1, self.examined - len(found.pending)
        self._end(study)

    def _take(
        self,
        study: _OpenStudy,
        found: Registered,
        attributes: dict[str, Dataset],
        *,
        pass_over: bool,
    ) -> None:
        for location, row in found.pending.items():
            instance, described = study.instances[location], attributes.get(location)
            if is_other_object(instance):
                self._save(row, instance, _evidence(header_facts(instance.header())))
            elif pass_over and described:
                self._save(row, instance, _evidence(described_facts(described)))
            else:
                self._wanted.append((row.id, instance, described))
                study.unsaved[row.id] = row
        if not study.unsaved:
            self._end(study)

    def _retrieve(
        self, file_id: int, instance: Instance, described: Dataset | None
    ) -> tuple[RetrievedFile, bool | None] | ArchiveError:
        """Gives the copy and whether it is as it was described, or else why there is none."""
        try:
            copy = self._archive.retrieve(instance)
        except (RefusedError, UnavailableError) as error:
            self._archive.check(retry=isinstance(error, RefusedError))  # or all would fail alike
            return error
        faithful = is_faithful(described, copy.content) if described else None
        return RetrievedFile(file_id, instance, copy.digest, copy.content), faithful

    def _retrieved(
        self,
        file_id: int,
        instance: Instance,
        outcome: tuple[RetrievedFile, bool | None] | ArchiveError,
    ) -> None:
        if isinstance(outcome, ArchiveError):
            self._in_transit -= 1
            self._failures += not self._scan.failed_before(file_id)
            self._read(file_id, instance, _unreadable(instance, str(outcome)))
            if self._failures == _FAILURES_IN_A_ROW:
                raise ArchiveError(f"{self._failures} objects in a row failed: {outcome}")
            return
        (copy, faithful), self._failures = outcome, 0
        self._copies.put(copy)
        if faithful is not None and self._trust.is_lost_by(faithful):
            self.done -= self.backlog.start_again()
            self.with_sides = 0

    def _feed_workers(self) -> None:
        """Runs on its own thread until `close`."""
        pool, reader, cluster = self._reading.pool, self._reading.reader, self._reading.cluster
        while first := self._copies.get():
            copies = map(self._hand_over, chain([first], self._next_copies()))
            for copy, found in (cluster or pool).map(
                partial(examine_copy, reader), copies, ahead=2
            ):
                if isinstance(found, Failure):
                    found = evidence_after_failure(pool.call(header_of_copy, copy), found.cause)
                if not (found.evidence and found.evidence.header.sop_instance_uid):
                    found = _unreadable(copy.instance, "its header cannot be read")
                self._mailbox.post(self._read, copy.file_id, copy.instance, found, copy.digest)

    def _next_copies(self) -> Iterator[RetrievedFile]:
        with suppress(Empty):
            while copy := self._copies.get(timeout=_SECONDS_TO_NEXT_COPY):
                yield copy
            self._copies.put(None)

    def _hand_over(self, copy: RetrievedFile) -> RetrievedFile:
        self._mailbox.post(self._make_room)
        return copy

    def _make_room(self) -> None:
        self._in_transit -= 1

    def _read(
        self, file_id: int, instance: Instance, found: FileEvidence, digest: str = ""
    ) -> None:
        study = self._open[instance.study_uid]
        self._save(study.unsaved.pop(file_id), instance, found, digest)
        if not study.unsaved:
            self._end(study)

    def _save(
        self, row: ObjectRow, instance: Instance, found: FileEvidence, digest: str = ""
    ) -> None:
        self._scan.save(row, found, ObjectStamp(instance.stamp, digest))
        if self._reading.rule:
            keep_study_rule(self._db, files.c.id == row.id, self._reading.rule)
        self._db.commit()  # the service must not wait while the archive is waited for

    def _end(self, study: _OpenStudy) -> None:
        del self._open[study.uid]
        self.done += 1
        self.reached = study.day or self.reached
        self._finished()


def _evidence(facts: HeaderFacts) -> FileEvidence:
    return FileEvidence(Evidence(facts))


def _unreadable(instance: Instance, cause: str) -> FileEvidence:
    """Gives evidence without the listed part and class, which could make it not applicable."""
    listed = header_facts(instance.header())
    facts = HeaderFacts(
        instance.study_uid,
        instance.series_uid,
        instance.sop_uid,
        modality=listed.modality,
        station=listed.station,
        study_date=listed.study_date,
        accession_number=listed.accession_number,
    )
    return FileEvidence(Evidence(facts, error=cause))
