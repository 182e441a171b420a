"""Runs `deid`: takes a folder's files and reports to a copy that identifies nobody."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sidemark.archives.folder import DRAFT_PREFIX, FolderEntry, path_under, walk
from sidemark.common.files import (
    atomic_write,
    make_private_folder,
    refuse_inside,
    spelt_out,
    sync_file,
)
from sidemark.common.workers import Failure, Progress, Workers, unwatched
from sidemark.deid.header import Pseudonyms
from sidemark.deid.identifiers import KnownPatient, KnownStudy
from sidemark.deid.keys import (
    Key,
    KeyFileError,
    claim_folder,
    fingerprint_of,
    open_key,
    refuse_in_output,
)
from sidemark.deid.lookup import Lookup, SharedStudyError, open_lookup
from sidemark.deid.outcomes import (
    RUN_RECORD,
    DeidOutcome,
    DeidResult,
    DeidStatus,
    RunRecord,
    open_run_record,
    picture_path,
    write_summary,
)
from sidemark.deid.release import (
    STRUCTURED_REPORT,
    CleanedFile,
    FileIdentity,
    ReleaseRequest,
    SkippedFile,
    clean,
    prepare,
    read_identity,
)
from sidemark.deid.reports.files import release_reports
from sidemark.deid.reports.site_lists import read_site_lists
from sidemark.deid.reports.sources import check_reports
from sidemark.deid.reports.table import check_table, release_table
from sidemark.dicom.guards import refuse_container
from sidemark.errors import OutputError, SourceError, WorkerError
from sidemark.findings.examine import ReaderSettings
from sidemark.laterality.sides import Alphabet
from sidemark.laterality.witnesses import Method

DRAFT = f"{DRAFT_PREFIX}deid"
_AHEAD = 2
"""Each worker gets so many files ahead, since a cleaned file waits in memory for its turn."""

_SECONDS_PER_FILE = 600
_LOG = logging.getLogger("sidemark")
_STEP = "De-identifying"


def deidentify(
    source: str | Path,
    dest: str | Path,
    *,
    key_file: str | Path,
    reports: str | Path | None = None,
    table: str | Path | None = None,
    site_lists: str | Path | None = None,
    summary: str | Path | None = None,
    stretch: int | None = None,
    model: str | Path | None = None,
    alphabet: Alphabet | str = Alphabet.L_R,
    workers: int | None = None,
    each: Callable[[DeidOutcome], None] = lambda _: None,
    warn: Callable[[str], None] = _LOG.warning,
    progress: Progress = unwatched,
) -> DeidResult:
    """Add a de-identified copy of `source` to `dest`. Run it again to resume, or for a new batch.

    The source is only ever read. A file that cannot be cleaned is withheld, and the rest go on.
    `warn` is told at once of a new key.

    Returns the `counts` by status, the `summary` page, and for `reports` and `table` the `count`
    released and the `withheld`.
    """
    settings = ReaderSettings.of(model, alphabet, Method.DETECTOR)
    dest, key_file = Path(dest), spelt_out(key_file)
    folder = Path(summary) if summary else _default_summary(key_file, dest)
    texts = [Path(given) for given in (reports, table, site_lists) if given]
    _check_places(Path(source), texts, dest, key_file, folder)
    site = read_site_lists(site_lists)
    if reports:
        check_reports(Path(reports), site.columns)
    if table:
        check_table(Path(table))
    with Workers(workers, _SECONDS_PER_FILE) as pool:
        if isinstance(failure := pool.call(prepare, settings), Failure):
            raise WorkerError(f"the search for burnt-in text cannot start: {failure.cause}")
        key = open_key(key_file, [dest], stretch)
        if key.notice:
            warn(key.notice)
        with open_lookup(key) as lookup:
            claim_folder(dest, key)
            make_private_folder(folder)
            with open_run_record(folder) as record:
                batch, total = _Batch(dest, folder, lookup, record, settings), 0
                for total, _ in enumerate(batch.read_headers(str(source), pool), 1):
                    progress("Reading headers", total, None)
                progress(_STEP, 0, total)
                for done, outcome in enumerate(batch.run(str(source), pool), 1):
                    each(outcome)
                    progress(_STEP, done, total)
                index = _ReleasedPatients(lookup, dest)
                with_reports = with_table = None
                if reports or batch.structured_reports:
                    with_reports = release_reports(
                        Path(reports) if reports else None,
                        dest,
                        index,
                        site.words,
                        columns=site.columns,
                        structured=batch.structured_reports,
                    )
                if table:
                    with_table = release_table(
                        Path(table), dest, index, site.words, columns=site.columns
                    )
                result = DeidResult(
                    record.counts(), folder / "index.html", with_reports, with_table
                )
                write_summary(result, record.outcomes(), str(source), str(dest))
    return result


@dataclass(frozen=True)
class _File:
    shown: str
    path: Path
    stamp: str


@dataclass(frozen=True)
class _Plan:
    """Holds a file's `request` for a worker, or else its `outcome` already."""

    file: _File
    request: ReleaseRequest | None = None
    outcome: DeidOutcome | None = None
    uid: str = ""


class _Batch:
    def __init__(
        self, dest: Path, summary: Path, lookup: Lookup, record: RunRecord, settings: ReaderSettings
    ) -> None:
        self._dest, self._summary = dest, summary
        self._lookup, self._record = lookup, record
        self._settings = settings
        self._made_with = f"{lookup.key.fingerprint} {settings.identity()}"
        self.structured_reports: list[Path] = []

    def read_headers(self, source: str, pool: Workers) -> Iterator[FolderEntry]:
        """Reads every header before `run`, since a study's last file can contradict its first."""
        for entry, found in pool.map(partial(_read_entry, source), walk(Path(source))):
            if isinstance(found, FileIdentity):
                with self._lookup.database:
                    self._lookup.claim(found.person)
            yield entry

    def run(self, source: str, pool: Workers) -> Iterator[DeidOutcome]:
        (self._dest / DRAFT).unlink(missing_ok=True)
        identities = pool.map(partial(_read_entry, source), walk(Path(source)))
        plans = (self._plan(source, entry, found) for entry, found in identities)
        work = partial(_clean, self._lookup.key, self._settings)
        for plan, cleaned in pool.map(work, plans, _AHEAD):
            outcome, uid = plan.outcome, plan.uid
            if isinstance(cleaned, CleanedFile):
                outcome, uid = self._release(plan.file, cleaned), cleaned.sop_instance_uid
            elif cleaned:
                outcome = DeidOutcome(plan.file.shown, DeidStatus.WITHHELD, reason=cleaned.cause)
            assert outcome
            if outcome.output:
                again = self._record.in_this_run(outcome.output)
                outcome = replace(
                    outcome, status=DeidStatus.DUPLICATE if again else DeidStatus.RELEASED
                )
            self._record.add(plan.file.path, plan.file.stamp, outcome, uid)
            yield outcome

    def _plan(
        self, source: str, entry: FolderEntry, found: FileIdentity | SkippedFile | Failure
    ) -> _Plan:
        shown = path_under(source, entry.relative)
        file = _File(shown, Path(shown).absolute(), f"{entry.stamp} {self._made_with}")
        if found == STRUCTURED_REPORT:
            self.structured_reports.append(Path(shown))
        if isinstance(found, SkippedFile):
            return _Plan(file, outcome=DeidOutcome(shown, DeidStatus.SKIPPED, reason=found.reason))
        if isinstance(found, Failure):
            return _Plan(file, outcome=DeidOutcome(shown, DeidStatus.WITHHELD, reason=found.cause))
        try:
            pseudonyms = self._register(found)
        except SharedStudyError as error:
            return _Plan(file, outcome=DeidOutcome(shown, DeidStatus.WITHHELD, reason=str(error)))
        if finished := self._record.finished(file.path, file.stamp):
            outcome, uid = finished
            if outcome.output and (self._dest / outcome.output).is_file():
                return _Plan(file, outcome=replace(outcome, path=shown), uid=uid)
        return _Plan(file, ReleaseRequest(file.path, found, pseudonyms))

    def _register(self, identity: FileIdentity) -> Pseudonyms:
        # Saved at once, so that no file is ever out whose patient cannot be looked up.
        lookup = self._lookup
        with lookup.database:
            patient = lookup.patient_of_study(identity.person)
            accession = lookup.accession(identity.accession_number, patient)
            study = lookup.study(patient, accession, identity.person.study_uid, identity.day)
            lookup.remember(patient, identity.identifiers)
        return Pseudonyms(patient, accession, study)

    def _release(self, file: _File, cleaned: CleanedFile) -> DeidOutcome:
        if cleaned.picture:
            picture = self._summary / picture_path(cleaned.name)
            make_private_folder(picture.parent)
            with atomic_write(picture) as stream:
                stream.write(cleaned.picture)
        self._write(self._dest / cleaned.name, cleaned.content)
        if old := self._record.superseded(file.path, cleaned.sop_instance_uid, cleaned.name):
            (self._dest / old).unlink(missing_ok=True)
        return DeidOutcome(
            file.shown, DeidStatus.RELEASED, cleaned.name, None, cleaned.blanked, cleaned.kept
        )

    def _write(self, target: Path, content: bytes) -> None:
        # The draft holds only checked bytes, and the next run removes one that a kill left.
        with atomic_write(target, draft=self._dest / DRAFT, mode=0o666) as stream:
            stream.write(content)
            sync_file(stream)
            # Last, since a study's folder is what lets its reports be released.
            target.parent.mkdir(parents=True, exist_ok=True)


def _read_entry(source: str, entry: FolderEntry) -> FileIdentity | SkippedFile | Failure:
    if entry.problem:
        return Failure(f"it cannot be read ({entry.problem})")
    return read_identity(Path(path_under(source, entry.relative)))


def _clean(key: Key, settings: ReaderSettings, plan: _Plan) -> CleanedFile | None:
    return clean(key, settings, plan.request) if plan.request else None


@dataclass(frozen=True)
class _ReleasedPatients:
    """Finds only the patients with images in `dest`, since one key may serve several projects."""

    lookup: Lookup
    dest: Path

    def studies(self, accession_number: str) -> list[KnownStudy]:
        found = self.lookup.studies(accession_number)
        folders = (folder for study in found for folder in self.lookup.folders_of(study))
        return found if any((self.dest / folder).is_dir() for folder in folders) else []

    def patients(self, patient_id: str) -> list[KnownPatient]:
        found = self.lookup.patients(patient_id)
        return found if any((self.dest / each.pseudonym).is_dir() for each in found) else []


def _default_summary(key_file: Path, dest: Path) -> Path:
    real = Path(os.path.realpath(dest))
    place = hashlib.sha256(os.fsencode(real)).hexdigest()[:8]
    return key_file.with_name(f"{key_file.name}.summaries") / f"{real.name[:40]}-{place}"


def _check_places(source: Path, texts: list[Path], dest: Path, key: Path, summary: Path) -> None:
    if not source.exists():
        raise SourceError(f"{source}: no such file or folder")
    refuse_container(source)
    for private, option in [(key, "--key-file"), (summary, "--summary"), (source, "SOURCE")]:
        refuse_in_output(private, dest, option)
    for text in texts:
        refuse_in_output(text, dest, "the reports, the table and the site's lists")
    for output, option in [(dest, "DEST"), (key, "--key-file"), (summary, "--summary")]:
        refuse_inside(output, [source, *texts], option)
    if Path(os.path.realpath(dest)).is_relative_to(os.path.realpath(summary)):
        raise OutputError(f"{dest} lies inside the summary's folder: give --summary another")
    if _holds_files(summary) and not (summary / RUN_RECORD).exists():
        raise OutputError(f"{summary} holds other files: give --summary a new folder")
    if fingerprint_of(dest) is None:
        if _holds_files(dest):
            raise OutputError(
                f"{dest} holds files that Sidemark did not de-identify: give a new or empty folder"
            )
    elif not key.exists():
        raise KeyFileError(
            f"{dest} was made with another key, and {key} does not exist: give that key, or a new "
            "folder"
        )


def _holds_files(folder: Path) -> bool:
    """Tells whether it holds more than a draft that a kill left, or what a new volume has."""
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is not a folder")
    names = (child.name for child in folder.iterdir()) if folder.exists() else ()
    return any(not name.startswith((".sidemark-", ".DS_Store", "lost+found")) for name in names)
