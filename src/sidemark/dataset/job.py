"""Runs `dataset build`: takes in what is new, writes the table, and says what it made."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from sidemark.archives import is_url
from sidemark.archives.remote import open_archive
from sidemark.archives.settings import ArchiveSettings, StudySelection
from sidemark.common.files import make_private_folder, refuse_inside, spelt_out
from sidemark.common.text import counted
from sidemark.common.workers import Failure, Progress, Workers, unwatched
from sidemark.dataset.curation import DEFAULT_SHARES, curate, parse_shares
from sidemark.dataset.folder import MANIFEST, DataSet
from sidemark.dataset.intake import FoundObject, ImageIntake, extract
from sidemark.dataset.readings import Readings
from sidemark.dataset.released import Released, own_files, read_released
from sidemark.dataset.sources import (
    Search,
    SelectionCounts,
    StudyChoice,
    from_archive,
    from_folder,
    read_accessions,
)
from sidemark.dataset.summary import BuildSummary, describe, summarise
from sidemark.dataset.table import Contradiction, contradictions
from sidemark.deid.keys import NOTE, KeyFileError, claim_folder, open_key
from sidemark.deid.lookup import open_lookup
from sidemark.dicom.guards import refuse_container
from sidemark.errors import OutputError, SettingError, SourceError
from sidemark.findings.examine import ReaderSettings
from sidemark.laterality.sides import Alphabet

_NAME = re.compile(r"[^\W\d_][\w .-]{0,39}")


def build_dataset(
    source: str | Path,
    folder: str | Path,
    *,
    key_file: str | Path,
    sample: int | None = None,
    accessions: str | Path | None = None,
    split: str | Sequence[int] | None = None,
    seed: int | None = None,
    name: str = "site",
    external: bool = False,
    settings: ArchiveSettings | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
    modalities: str | Iterable[str] = (),
    model: str | Path | None = None,
    alphabet: Alphabet | str = Alphabet.L_R,
    workers: int | None = None,
    progress: Progress = unwatched,
    warn: Callable[[str], None] = lambda _: None,
) -> BuildSummary:
    """Make the data set `folder` from a folder or an archive's URL, or add to it.

    If the source is the output of `deid`, its reports give the label `fracture`, and the columns of
    its clinical tables are added. The source is only ever read. `warn` is told at once of a new
    key, and of what is left out.

    Returns the data set's summary, with the fields that `dataset build --json` prints.
    """
    folder, key_file = Path(folder), Path(key_file)
    selection = StudySelection.of(since, until, modalities)
    if sample is not None and sample < 1:
        raise SettingError("sample must be at least 1")
    if not _NAME.fullmatch(name):
        raise SettingError("name starts with a letter, and has up to 40 letters, digits and spaces")
    if not is_url(source):
        _check_source(Path(source), folder, key_file, selection)
    draw = _draw(folder, key_file, split, seed)
    listed = read_accessions(Path(accessions)) if accessions else None
    choice = StudyChoice(listed, sample, draw["seed"])
    reader = ReaderSettings.of(model, alphabet, None)
    reader.identity()
    with ExitStack() as stack:
        pool, archive = stack.enter_context(Workers(workers)), None
        if is_url(source):
            opened = open_archive(str(source), settings, lambda why: progress(why, 0, None))
            archive = stack.enter_context(opened)
            archive.check()
        key = open_key(key_file, [folder])
        for line in (key.notice or "").splitlines():
            warn(line)
        lookup = stack.enter_context(open_lookup(key))
        claim_folder(folder, key)
        data = _prepare(folder, draw)
        choice.know_pseudonyms(lookup)
        intake, counts = ImageIntake(data, lookup, name, external), SelectionCounts(warn)
        search = Search(choice, intake.is_new, counts, progress)
        readings, released, withdrawn = Readings(data, reader), Released(), set[str]()
        if archive:
            _take(from_archive(archive, selection, search), intake, readings, search, pool)
        else:
            _take(from_folder(Path(source), search, pool), intake, readings, search, pool)
            if own_files(Path(source)):
                withdrawn, gone = intake.follow_release(spelt_out(source))
                if gone:
                    warn(
                        f"{counted(gone, 'file is', 'files are')} gone from {source}, but not by a "
                        "decision made with this key, so the data set keeps the images"
                    )
            released = read_released(Path(source), intake.met, progress)
        if not (intake.copies or withdrawn):
            chosen = " with a listed accession number" if accessions else ""
            shown = archive.url if archive else source
            raise SourceError(f"{shown} has no DICOM radiograph{chosen}")
        copies = {image: places.values() for image, places in intake.copies.items()}
        readings.complete(copies, pool, progress)
        curated = curate(data, copies, readings.cells, released, withdrawn)
        intake.delete(withdrawn)
        summary = summarise(data, curated, copies, counts, choice.lines_not_found(), released)
        describe(data, summary)
        return summary


def list_contradictions(folder: str | Path) -> list[Contradiction]:
    """List the unchecked labels that the marker contradicts, worst first.

    Each has the table's `row`, a `kind`, a `confidence` and a `reason`.
    """
    data = DataSet.open(folder)
    data.note_edits(rows := data.rows())
    return contradictions(rows.values())


def _check_source(source: Path, folder: Path, key_file: Path, selection: StudySelection) -> None:
    if selection != StudySelection():
        raise SettingError("since, until and modalities need an archive's URL as the source")
    if not source.exists():
        raise SourceError(f"{source} does not exist")
    refuse_container(source)
    refuse_inside(folder, [source], "FOLDER")
    refuse_inside(key_file, [source], "--key-file")


def _draw(
    folder: Path, key_file: Path, split: str | Sequence[int] | None, seed: int | None
) -> dict[str, Any]:
    """Gives the seed and the shares, which are fixed once a patient has been drawn by them."""
    asked = {"seed": seed, "split": None if split is None else list(parse_shares(split))}
    draw = {"seed": 0, "split": list(DEFAULT_SHARES)}
    if (folder / MANIFEST).exists():
        data = DataSet.open(folder)
        draw = {setting: data.manifest[setting] for setting in asked}
        if not key_file.exists():
            raise KeyFileError(
                f"{key_file} does not exist: give the key that {folder} was made with"
            )
        for setting, value in asked.items():
            if data.labels.exists() and value not in (None, draw[setting]):
                raise SettingError(
                    f"{folder} was made with another {setting}, and its patients keep their "
                    f"splits: leave --{setting} out, or build a new data set"
                )
    elif folder.exists() and (not folder.is_dir() or {*folder.iterdir()} - {folder / NOTE}):
        raise OutputError(f"{folder} holds other files: name a data set, or a new or empty folder")
    return draw | {setting: value for setting, value in asked.items() if value is not None}


def _prepare(folder: Path, draw: dict[str, Any]) -> DataSet:
    data = DataSet.create(folder, **draw, deidentified=False)  # until all that is added is known
    make_private_folder(folder / "images")
    make_private_folder(data.build_folder)
    return data


def _take(
    objects: Iterable[FoundObject],
    intake: ImageIntake,
    readings: Readings,
    search: Search,
    pool: Workers,
) -> None:
    extracted = pool.map(partial(extract, readings.reader), objects, ahead=2)
    for count, (found, outcome) in enumerate(extracted, 1):
        if isinstance(outcome, Failure):
            search.counts.fail(found.location, outcome.cause)
        elif outcome is None:
            search.counts.passed_over += 1
        else:
            intake.take(found, outcome, readings)
        search.progress("Taking images", count, None)
