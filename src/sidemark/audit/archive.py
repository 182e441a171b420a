"""Audits an archive: lists it study by study, retrieves what is new, judges, and exports."""

from collections.abc import Iterable, Iterator
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pydicom import Dataset
from sqlalchemy import Connection

from sidemark.archives.listing import Gap
from sidemark.archives.protocol import ArchiveError, RefusedError, UnavailableError
from sidemark.archives.remote import Archive, Contents, Instance, Study, open_archive
from sidemark.archives.settings import ArchiveSettings, StudySelection
from sidemark.audit import DEFAULT_PICTURES
from sidemark.audit.distribution import cluster_at
from sidemark.audit.exports import Exports
from sidemark.audit.folder import AuditResult
from sidemark.audit.order_table import check_order_table
from sidemark.common.workers import Failure, Progress, Workers, unwatched
from sidemark.dicom.facts import header_facts
from sidemark.dicom.scope import out_of_scope
from sidemark.findings.examine import (
    ReaderSettings,
    RetrievedFile,
    evidence_after_failure,
    examine_copy,
    header_of_copy,
)
from sidemark.findings.judging import judge_all
from sidemark.laterality.evidence import Evidence, FileEvidence
from sidemark.laterality.sides import Alphabet
from sidemark.laterality.study import StudyRule
from sidemark.laterality.witnesses import HeaderFacts, Method
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.archive_scans import ArchiveScan, ListedObject
from sidemark.store.connections import commit_without_syncing
from sidemark.store.database import AUDIT, open_database
from sidemark.store.evidence import save_evidence
from sidemark.store.scans import audited_roots, finish_scan

if TYPE_CHECKING:
    from sidemark.audit.dask_backend import Cluster

_FAILURES_IN_A_ROW = 20
"""So many new failures in a row mean a wrong setting, and not damaged files."""
_NOTE_CLASSES = ("1.2.840.10008.5.1.4.1.1.11.", "1.2.840.10008.5.1.4.1.1.88.59")
"""A presentation state may mark an image, and a key object note may reject one."""


def audit_archive(
    url: str,
    *,
    settings: ArchiveSettings | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
    modalities: str | Iterable[str] = (),
    db: str | Path = DEFAULT_DATABASE,
    report: str | Path | None = None,
    summary_only: bool = False,
    pictures: int = DEFAULT_PICTURES,
    csv: str | Path | None = None,
    orders: str | Path | None = None,
    model: str | Path | None = None,
    alphabet: Alphabet | str = Alphabet.L_R,
    method: Method | str | None = None,
    study_rule: StudyRule | str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = unwatched,
) -> AuditResult:
    """Give a verdict to every object of the chosen studies, and keep the findings in `db`.

    The archive is only ever read. After an interruption, the same call carries on. The totals and
    exports cover all that `db` knows of this archive. With a Dask `scheduler`, this machine
    retrieves the objects and its workers examine them.

    Returns what `audit_folder` returns.
    """
    selection = StudySelection.of(since, until, modalities)
    reader = ReaderSettings.of(model, alphabet, method)
    rule = None if study_rule is None else StudyRule(study_rule)
    reader_fingerprint = reader.identity()
    exports = Exports(report, summary_only, pictures, csv)
    listed = None if orders is None else check_order_table(orders)
    exports.check(db, [])
    with open_archive(url, settings, lambda why: progress(why, 0, None)) as archive:
        archive.check()  # a mistyped address must not mark earlier findings as out of date
        with (
            cluster_at(scheduler, reader, progress) as cluster,
            open_database(db, write=True, create=True, roles=AUDIT) as connection,
            Workers(workers) as pool,
        ):
            exports.check(db, audited_roots(connection))
            commit_without_syncing(connection)
            if listed:
                listed.store(connection, progress)
            audit = _Audit(connection, archive, selection, reader_fingerprint, progress)
            try:
                audit.run(pool, cluster, reader)
            except ArchiveError as error:
                raise type(error)(f"{error}; the same command will carry on from here") from None
            progress("Judging", 0, None)
            judge_all(connection, audit.scan.id, rule)
            finish_scan(connection, audit.scan.id)
            connection.commit()
            totals = exports.write(connection, archive.url, pool, progress, archive)
            matched = listed and listed.matched(connection, archive.url)
            return AuditResult(totals, audit.examined, orders=matched)


class _Audit:
    def __init__(
        self,
        db: Connection,
        archive: Archive,
        selection: StudySelection,
        reader_fingerprint: str,
        progress: Progress,
    ) -> None:
        self._db, self._archive, self._selection = db, archive, selection
        self._reader_fingerprint, self._progress = reader_fingerprint, progress
        self.scan = ArchiveScan(db, archive.url, reader_fingerprint)
        db.commit()
        self._failures = self._listed = self.examined = 0

    def run(self, pool: Workers, cluster: "Cluster | None", reader: ReaderSettings) -> None:
        job = partial(examine_copy, reader)
        for copy, outcome in (cluster or pool).map(job, self._copies(), ahead=2):
            if isinstance(outcome, Failure):
                outcome = evidence_after_failure(pool.call(header_of_copy, copy), outcome.cause)
            if not (outcome.evidence and outcome.evidence.header.sop_instance_uid):
                outcome = _unreadable(copy.instance, "its header cannot be read")
            self._save(copy.file_id, copy.instance, outcome, copy.digest)
        chosen = self._selection
        self.scan.close_listing(chosen.since, chosen.until, chosen.modalities)

    def _copies(self) -> Iterator[RetrievedFile]:
        for uid, contents in self._studies():
            instances = {each.location(self._archive.url): each for each in contents.instances}
            listings = [
                ListedObject(at, i.stamp, i.stamp_shows_sides) for at, i in instances.items()
            ]
            pending = self.scan.register(uid, listings, contents.gap)
            self._db.commit()
            for location, file_id in pending.items():
                instance = instances[location]
                if _is_other_object(instance):
                    facts = header_facts(instance.header())
                    self._save(file_id, instance, FileEvidence(Evidence(facts)))
                elif copy := self._retrieve(file_id, instance):
                    yield copy
            self._listed += 1
            self._commit_and_report()

    def _studies(self) -> Iterator[tuple[str, Contents]]:
        chosen = self._selection
        for found in self._archive.studies(chosen):
            if isinstance(found, Gap):
                self.scan.add_gap(found.since, found.until, chosen.modalities, found.cause)
                self._db.commit()
            elif not self.scan.has_seen(found.uid):
                contents = self._contents(found)
                held = {each.listed.get("Modality", "").upper() for each in contents.instances}
                if contents.gap or not chosen.modalities or held & {"", *chosen.modalities}:
                    yield found.uid, contents
        # A study is forgotten only when the archive, asked for it by name, no longer has it.
        for uid in self.scan.unlisted_studies(chosen.since, chosen.until, chosen.modalities):
            yield uid, self._contents(uid)

    def _contents(self, study: Study | str) -> Contents:
        try:
            return self._archive.contents(study)
        except UnavailableError as error:
            self._archive.check(retry=False)  # if it answers, this study is the trouble
            return Contents([], str(error))

    def _retrieve(self, file_id: int, instance: Instance) -> RetrievedFile | None:
        try:
            retrieved = self._archive.retrieve(instance)
        except (RefusedError, UnavailableError) as error:
            self._archive.check(retry=isinstance(error, RefusedError))  # or all would fail alike
            self._failures += not self.scan.failed_before(file_id)
            self._save(file_id, instance, _unreadable(instance, str(error)))
            if self._failures == _FAILURES_IN_A_ROW:
                raise ArchiveError(f"{self._failures} objects in a row failed: {error}") from None
            return None
        self._failures = 0
        return RetrievedFile(file_id, instance, retrieved.digest, retrieved.content)

    def _save(
        self, file_id: int, instance: Instance, found: FileEvidence, digest: str = ""
    ) -> None:
        save_evidence(self._db, file_id, found, self._reader_fingerprint)
        self.scan.stamp(file_id, instance.stamp, digest)
        self.examined += 1
        self._commit_and_report()

    def _commit_and_report(self) -> None:
        self._db.commit()  # the service must not wait while the archive is waited for
        self._progress("Studies", self._listed, None)


def _is_other_object(instance: Instance) -> bool:
    """Says whether its listing shows that it is neither a radiograph nor a note on one."""
    header, known = instance.header(), Dataset()
    if instance.sop_class_uid.startswith(_NOTE_CLASSES) or header.get("Modality") in ("PR", "KO"):
        return False
    # The modality is the series', so it counts only where the object's own class is unknown.
    if (keyword := "SOPClassUID" if instance.sop_class_uid else "Modality") in header:
        known.add(header[keyword])
    return out_of_scope(known) is not None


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
