"""Audits an archive: lists its studies, takes them in from the newest down, and exports."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from threading import current_thread
from time import monotonic

from sqlalchemy import Connection

from sidemark.archives.addresses import Reference
from sidemark.archives.folder import temporary_copy
from sidemark.archives.listing import Gap
from sidemark.archives.protocol import ArchiveError, RefusedError
from sidemark.archives.remote import Archive, Study, open_archive
from sidemark.archives.settings import ArchiveSettings, StudySelection
from sidemark.audit import DEFAULT_PICTURES
from sidemark.audit.distribution import cluster_at
from sidemark.audit.exports import Exports
from sidemark.audit.folder import AuditResult
from sidemark.audit.imports import Imports
from sidemark.audit.intake import Intake, Reading
from sidemark.audit.interim import InterimFindings
from sidemark.audit.order_table import check_order_table
from sidemark.common.background import Mailbox
from sidemark.common.workers import Progress, Workers, unwatched
from sidemark.findings.examine import (
    ReaderSettings,
)
from sidemark.findings.judging import judge_all, judge_studies
from sidemark.findings.ordered_limbs import read_ordered_limbs
from sidemark.laterality.sides import Alphabet
from sidemark.laterality.study import StudyRule
from sidemark.laterality.witnesses import Method
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.archive_scans import ArchiveScan
from sidemark.store.cases import Case
from sidemark.store.connections import commit_without_syncing
from sidemark.store.database import AUDIT, open_database
from sidemark.store.scans import Extent, audited_roots, finish_scan, under
from sidemark.store.schema import files

_SECONDS_BETWEEN_LOOKS = 1


def audit_archive(
    url: str,
    *,
    settings: ArchiveSettings | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
    modalities: str | Iterable[str] = (),
    only_missing: bool = False,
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

    The archive is only ever read, and each study has its findings as soon as it is read whole.
    After an interruption, the same call carries on. The totals and exports cover all that `db`
    knows of this archive. With a Dask `scheduler`, this machine retrieves the objects and its
    workers examine them. With `only_missing`, it skips a new study whose limbs all have a side.

    Returns what `audit_folder` returns, and how many studies were left out `with_sides`.
    """
    selection = replace(StudySelection.of(since, until, modalities), lacking_side=only_missing)
    reader = ReaderSettings.of(model, alphabet, method)
    rule = None if study_rule is None else StudyRule(study_rule)
    reader_fingerprint = reader.identity()
    exports = Exports(report, summary_only, pictures, csv)
    listed = None if orders is None else check_order_table(orders)
    exports.check(db, [])
    reporter = _Reporter(progress)
    with open_archive(url, settings, reporter.show) as archive:
        archive.check()  # a mistyped address must not mark earlier findings as out of date
        with (
            cluster_at(scheduler, reader, reporter.show) as cluster,
            open_database(db, write=True, create=True, roles=AUDIT) as connection,
            Workers(workers) as pool,
        ):
            exports.check(db, audited_roots(connection))
            commit_without_syncing(connection)
            if listed:
                listed.store(connection, progress)
            scan = ArchiveScan(connection, archive.url, reader_fingerprint)
            connection.commit()
            reading = Reading(pool, reader, cluster, rule)
            audit = _Audit(connection, archive, scan, reading, selection, reporter)
            audit.run()
            progress("Judging", 0, None)
            judge_all(connection, scan.id, rule)
            ours, opened = files.c.scan_id + 0 == scan.id, partial(_retrieved, archive)
            if list(read_ordered_limbs(connection, ours, pool, reader, opened)):
                judge_all(connection, scan.id, rule)
            finish_scan(connection, scan.id)
            connection.commit()
            totals = exports.write(connection, archive.url, pool, progress, archive)
            matched = listed.matched(connection, archive.url) if listed else None
            return AuditResult(totals, audit.intake.examined, (), matched, audit.intake.with_sides)


def take_in(
    db: Connection,
    archive: Archive,
    studies: Iterable[Study | str],
    pool: Workers,
    reader: ReaderSettings,
) -> None:
    """Brings these studies and their findings up to date, as an audit would, and beside one.

    Commits as it goes. Raises `ArchiveError` if the archive is down.
    """
    scan, mailbox = ArchiveScan(db, archive.url, reader.identity(), joining=True), Mailbox()
    db.commit()
    intake = Intake(db, archive, scan, Reading(pool, reader), mailbox, StudySelection())
    with closing(intake):
        uids = [each if isinstance(each, str) else each.uid for each in studies]
        for uid in uids:
            intake.backlog.add(uid)
        while intake.advance():
            mailbox.deliver(_SECONDS_BETWEEN_LOOKS)
    for uid in uids:
        judge_studies(db, study := files.c.study_instance_uid == uid)
        if list(
            read_ordered_limbs(
                db, study & under(archive.url), pool, reader, partial(_retrieved, archive)
            )
        ):
            judge_studies(db, study)
        db.commit()


def _retrieved(archive: Archive, case: Case) -> AbstractContextManager[Path]:
    its = case.header
    uids = its.study_instance_uid, its.series_instance_uid, its.sop_instance_uid, its.sop_class_uid
    return temporary_copy(archive.retrieve(Reference(*uids)).content)


class _Audit:
    """Lists the chosen studies ahead of their intake, so as to know the newest and their number."""

    def __init__(
        self,
        db: Connection,
        archive: Archive,
        scan: ArchiveScan,
        reading: Reading,
        selection: StudySelection,
        reporter: "_Reporter",
    ) -> None:
        self._db, self._archive, self._scan, self._selection = db, archive, scan, selection
        self._reporter, self._mailbox, self._listing = reporter, reporter.mailbox, True
        self.intake = Intake(db, archive, scan, reading, self._mailbox, selection, self._report)
        self._imports = Imports(db, archive.url, scan.id, selection, self.intake.backlog.add)

    def run(self) -> None:
        interim, published = InterimFindings(self._db, self._scan.id), Extent()
        self._mailbox.start(self._list, self._end_listing)
        try:
            self._report()
            while self.intake.advance() or self._listing:
                self._mailbox.deliver(_SECONDS_BETWEEN_LOOKS)
                self._reporter.repeat()
                if interim.due and self._extent() != published:
                    interim.publish(published := self._extent())
        except ArchiveError as error:
            interim.publish(self._extent())
            raise type(error)(f"{error}; the same command will carry on from here") from None
        finally:
            self.intake.close()
        chosen = self._selection
        self._scan.close_listing(chosen.since, chosen.until, chosen.modalities)

    def _list(self) -> None:
        """Runs on its own thread."""
        for found in self._archive.studies(self._selection, any_modality=True):
            self._mailbox.post(self._add, found)
        if earlier := self._imports.earlier:
            with suppress(RefusedError):  # nobody asked for that period, so it has no gaps
                for found in self._archive.studies(earlier, any_modality=True):
                    if isinstance(found, Study):
                        self._mailbox.post(self._imports.note, found, True)

    def _add(self, found: Study | Gap) -> None:
        if isinstance(found, Gap):
            self._scan.add_gap(found.since, found.until, self._selection.modalities, found.cause)
            self._db.commit()
        else:
            if self._selection.admits_modalities(found.listed):
                self.intake.backlog.add(found)
            self._imports.note(found)

    def _end_listing(self, _: None) -> None:
        self._imports.end_listing()
        if self._imports.earlier:
            for uid in self._scan.resent_studies():
                self.intake.backlog.add(uid)
        # A study is forgotten only when the archive, asked for it by name, no longer has it.
        chosen = self._selection
        for uid in self._scan.unlisted_studies(chosen.since, chosen.until, chosen.modalities):
            self.intake.backlog.add(uid)
        self._listing = False
        self._report()

    def _extent(self) -> Extent:
        total = None if self._listing else self.intake.backlog.total
        return Extent(max(self.intake.done, 0), total, of_studies=True, reached=self.intake.reached)

    def _report(self) -> None:
        extent = self._extent()
        self._reporter.show("Studies", extent.done, extent.total)


class _Reporter:
    """Calls `progress` only on the caller's thread, and each second, so that it can end a wait."""

    def __init__(self, progress: Progress) -> None:
        self.mailbox, self._progress, self._caller = Mailbox(), progress, current_thread()
        self._last: tuple[str, int, int | None] = ("", 0, None)
        self._shown_at = monotonic()

    def show(self, step: str, done: int = 0, total: int | None = None) -> None:
        if current_thread() is self._caller:
            self._last, self._shown_at = (step, done, total), monotonic()
            self._progress(step, done, total)
        else:
            self.mailbox.post(self.show, step, done, total)

    def repeat(self) -> None:
        if monotonic() - self._shown_at >= _SECONDS_BETWEEN_LOOKS:
            self.show(*self._last)
