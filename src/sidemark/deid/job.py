"""Runs `deid`: takes a folder's files and reports to a copy that identifies nobody."""

import logging
import os
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sidemark.archives.folder import FolderEntry, path_under, walk
from sidemark.common.files import (
    atomic_write,
    make_private_folder,
    refuse_inside,
    spelt_out,
)
from sidemark.common.workers import Failure, Progress, Workers, unwatched
from sidemark.deid.decisions import open_decisions
from sidemark.deid.header import Pseudonyms
from sidemark.deid.identifiers import KnownPatient, KnownStudy
from sidemark.deid.items import ImageItem, Items, ItemState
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
    WITHDRAWN,
    DeidOutcome,
    DeidResult,
    DeidStatus,
    RunRecord,
    open_run_record,
    picture_path,
    write_summary,
)
from sidemark.deid.output import Output, summary_folder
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
from sidemark.deid.reports.files import ReleasedRows, release_reports
from sidemark.deid.reports.site_lists import SiteLists, read_site_lists
from sidemark.deid.reports.sources import check_reports
from sidemark.deid.reports.table import check_table, release_table
from sidemark.dicom.guards import refuse_container
from sidemark.errors import OutputError, SourceError, WorkerError
from sidemark.findings.examine import ReaderSettings
from sidemark.laterality.sides import Alphabet
from sidemark.laterality.witnesses import Method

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
    What is in doubt is held for `sidemark release review`. `warn` is told at once of a new key.

    Returns the `counts` by status, the `summary` page, how many images and reports are `held`, and
    for `reports` and `table` the `count` released and the `withheld`.
    """
    settings = ReaderSettings.of(model, alphabet, Method.DETECTOR)
    dest, key_file = Path(dest), spelt_out(key_file)
    folder = summary_folder(key_file, dest, summary)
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
        with open_lookup(key) as lookup, open_decisions(key) as decisions:
            new = fingerprint_of(dest) is None
            claim_folder(dest, key)
            make_private_folder(folder)
            with open_run_record(folder) as database:
                record = RunRecord(database)
                output = Output(dest, folder, key, decisions, Items(database), pool)
                output.begin(record.released_by_an_earlier_sidemark(), new=new)
                for patient in (each.what for each in decisions.withdrawn()):
                    output.drop_patient(patient, lookup.accessions_of(patient))
                batch, total = _Batch(output, lookup, record, settings), 0
                for total, _ in enumerate(batch.read_headers(str(source), pool), 1):
                    progress("Reading headers", total, None)
                progress(_STEP, 0, total)
                for done, outcome in enumerate(batch.run(str(source), pool), 1):
                    each(outcome)
                    progress(_STEP, done, total)
                result = DeidResult(
                    record.counts(),
                    folder / "index.html",
                    *batch.release_texts(reports, table, site),
                    review=_review_command(dest, key_file, summary),
                    held=output.items.counts()[ItemState.HELD],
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
        self, output: Output, lookup: Lookup, record: RunRecord, settings: ReaderSettings
    ) -> None:
        self._output, self._lookup, self._record = output, lookup, record
        self._settings = settings
        self._made_with = f"{lookup.key.fingerprint} {settings.identity()}"
        self._structured_reports: list[Path] = []

    def read_headers(self, source: str, pool: Workers) -> Iterator[FolderEntry]:
        """Reads every header before `run`, since a study's last file can contradict its first."""
        for entry, found in pool.map(partial(_read_entry, source), walk(Path(source))):
            if isinstance(found, FileIdentity):
                with self._lookup.database:
                    self._lookup.claim(found.person)
            yield entry

    def run(self, source: str, pool: Workers) -> Iterator[DeidOutcome]:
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
            if outcome.output and self._record.in_this_run(outcome.output):
                outcome = replace(outcome, status=DeidStatus.DUPLICATE)
            self._record.add(plan.file.path, plan.file.stamp, outcome, uid)
            yield outcome

    def release_texts(
        self, reports: str | Path | None, table: str | Path | None, site: SiteLists
    ) -> tuple[ReleasedRows | None, ReleasedRows | None]:
        output, with_reports, with_table = self._output, None, None
        index = _ReleasedPatients(self._lookup, output)
        if reports or self._structured_reports:
            # Settled words are applied to its doubts, so that a changed answer can be applied too.
            with output.items.database:
                with_reports = release_reports(
                    Path(reports) if reports else None,
                    output.dest,
                    index,
                    site.words,
                    output.report_text,
                    columns=site.columns,
                    structured=self._structured_reports,
                )
                output.drop_outdated_reports()
        if table:
            words = site.words | output.decisions.site_words()
            with_table = release_table(Path(table), output.dest, index, words, columns=site.columns)
        return with_reports, with_table

    def _plan(
        self, source: str, entry: FolderEntry, found: FileIdentity | SkippedFile | Failure
    ) -> _Plan:
        shown = path_under(source, entry.relative)
        file = _File(shown, Path(shown).absolute(), f"{entry.stamp} {self._made_with}")
        if found == STRUCTURED_REPORT:
            self._structured_reports.append(Path(shown))
        if isinstance(found, SkippedFile):
            return _Plan(file, outcome=DeidOutcome(shown, DeidStatus.SKIPPED, reason=found.reason))
        if isinstance(found, Failure):
            return _Plan(file, outcome=DeidOutcome(shown, DeidStatus.WITHHELD, reason=found.cause))
        try:
            pseudonyms = self._register(found)
        except SharedStudyError as error:
            return _Plan(file, outcome=DeidOutcome(shown, DeidStatus.WITHHELD, reason=str(error)))
        if self._output.decisions.is_withdrawn(pseudonyms.patient):
            return _Plan(file, outcome=DeidOutcome(shown, DeidStatus.WITHHELD, reason=WITHDRAWN))
        if finished := self._record.finished(file.path, file.stamp):
            item = self._output.items.named(finished[0])
            if isinstance(item, ImageItem) and self._output.is_current(item):
                return _Plan(file, outcome=_outcome(file, item), uid=finished[1])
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
        name = cleaned.item.name
        if cleaned.picture:
            picture = self._output.summary / picture_path(name)
            make_private_folder(picture.parent)
            with atomic_write(picture) as stream:
                stream.write(cleaned.picture)
        item = self._output.put_image(cleaned.item, cleaned.content)
        if old := self._record.superseded(file.path, cleaned.sop_instance_uid, name):
            self._output.drop_image(old)
        return _outcome(file, item)


def _outcome(file: _File, item: ImageItem) -> DeidOutcome:
    output = item.name if item.state is ItemState.RELEASED else None
    status = DeidStatus(item.state.value)
    return DeidOutcome(file.shown, status, output, item.reason, item.blanked, item.kept, item.name)


def _read_entry(source: str, entry: FolderEntry) -> FileIdentity | SkippedFile | Failure:
    if entry.problem:
        return Failure(f"it cannot be read ({entry.problem})")
    return read_identity(Path(path_under(source, entry.relative)))


def _clean(key: Key, settings: ReaderSettings, plan: _Plan) -> CleanedFile | None:
    return clean(key, settings, plan.request) if plan.request else None


@dataclass(frozen=True)
class _ReleasedPatients:
    """Finds only those with images that are released or held: a key may serve several projects."""

    lookup: Lookup
    output: Output

    def studies(self, accession_number: str) -> list[KnownStudy]:
        found = self.lookup.studies(accession_number)
        there = any(
            self.output.items.has_image("accession", study.accession)
            or any((self.output.dest / each).is_dir() for each in self.lookup.folders_of(study))
            for study in found
        )
        return found if there else []

    def patients(self, patient_id: str) -> list[KnownPatient]:
        found = self.lookup.patients(patient_id)
        there = any(
            self.output.items.has_image("patient", each.pseudonym)
            or (self.output.dest / each.pseudonym).is_dir()
            for each in found
        )
        return found if there else []


def _review_command(dest: Path, key_file: Path, summary: str | Path | None) -> str:
    words = ["sidemark", "release", "review", str(dest.absolute()), "--key-file", str(key_file)]
    return shlex.join([*words, "--summary", str(Path(summary).absolute())] if summary else words)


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
