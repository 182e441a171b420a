"""Chooses studies from a folder or an archive, and yields their objects one at a time."""

import heapq
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from sidemark.archives.folder import path_under, walk
from sidemark.archives.listing import Gap
from sidemark.archives.protocol import ArchiveError, RefusedError, UnavailableError
from sidemark.archives.remote import Archive, Instance, Study
from sidemark.archives.settings import StudySelection
from sidemark.common.files import spelt_out
from sidemark.common.tables import MAX_BYTES, TableError, read_table
from sidemark.common.workers import Failure, Progress, Workers
from sidemark.dataset.curation import random_draw
from sidemark.dataset.intake import FoundObject, study_of
from sidemark.dataset.released import own_files
from sidemark.deid.lookup import Lookup
from sidemark.dicom.scope import out_of_scope

_COLUMN = "accession_number"
_ALIASES = dict.fromkeys(
    ("accession", "accessionnumber", "accession_no", "accession_no.", "accession_#", "acc"), _COLUMN
)
_ROUNDED = re.compile(r"\d([.,]\d+)?e\+\d\d", re.IGNORECASE)
_ONE_CELL = re.compile(r"[^,;\t|\0\ufffd\"]*")

_FAILURES_IN_A_ROW = 20  # so many mean a wrong setting, and not damaged objects


class StudyChoice:
    def __init__(self, listed: dict[str, int] | None, sample: int | None, seed: int) -> None:
        """Takes in `listed` each accession number with its line."""
        self.listed, self.sample, self._seed = listed, sample, seed
        self._lines: dict[str, set[int]] = {}
        self._met: set[int] = set()
        for number, line in (listed or {}).items():
            self._lines.setdefault(number.upper(), set()).add(line)

    def know_pseudonyms(self, lookup: Lookup) -> None:
        """Lets the hospital's own numbers also choose from the output of `deid`."""
        for number, line in (self.listed or {}).items():
            for study in lookup.studies(number):
                self._lines.setdefault(study.accession, set()).add(line)

    def wants(self, accession_number: str) -> bool:
        lines = self._lines.get(accession_number.strip().upper(), set())
        self._met |= lines
        return self.listed is None or bool(lines)

    def rank(self, study_uid: str) -> float:
        """Ranks a study. A sample takes the lowest, so a larger one holds a smaller one."""
        return random_draw(self._seed, "sample", study_uid)

    def lines_not_found(self) -> list[int]:
        return sorted(set((self.listed or {}).values()) - self._met)


@dataclass
class SelectionCounts:
    """Counts what a source held that did not become an image."""

    warn: Callable[[str], None]
    failed: list[tuple[str, str]] = field(default_factory=list)
    passed_over: int = 0

    def fail(self, place: str, cause: str) -> None:
        self.failed.append((place, cause))
        self.warn(f"Left out {place}: {cause}")


@dataclass(frozen=True)
class Search:
    choice: StudyChoice
    is_new: Callable[[str, str], bool]  # of a location and its stamp
    counts: SelectionCounts
    progress: Progress


def read_accessions(file: Path) -> dict[str, int]:
    """Reads each accession number with its line, from a table's column or from a bare list."""
    numbers: dict[str, int] = {}
    for line, number in _cells(file):
        if _ROUNDED.fullmatch(number):
            raise TableError(
                f"{file}, line {line}: a spreadsheet has rounded the number; format it as text"
            )
        if number:
            numbers.setdefault(number, line)
    if not numbers:
        raise TableError(f"{file}: no accession numbers")
    return numbers


def from_folder(root: Path, search: Search, pool: Workers) -> Iterator[FoundObject]:
    found = _files(root, search.counts)
    if search.choice.listed is not None or search.choice.sample:
        studies = _listed_studies(found, search, pool)
        found = (
            _sampled(studies, search.choice) if search.choice.sample else (f for _, f in studies)
        )
    return (each for each in found if search.is_new(each.location, each.stamp))


def from_archive(
    archive: Archive, selection: StudySelection, search: Search
) -> Iterator[FoundObject]:
    choice, failures = search.choice, 0
    listed = _archive_studies(archive, selection, search)
    studies = sorted((each.uid for each in listed), key=choice.rank) if choice.sample else listed
    with_radiographs = filter(None, (_radiographs(archive, each, search) for each in studies))
    for instances in islice(with_radiographs, choice.sample):
        for instance in instances:
            location = instance.location(archive.url)
            if not search.is_new(location, instance.stamp):
                continue
            try:
                content = archive.retrieve(instance).content
            except (RefusedError, UnavailableError) as error:
                archive.check(retry=False)  # if it answers, this object is the trouble
                search.counts.fail(location, str(error))
                if (failures := failures + 1) == _FAILURES_IN_A_ROW:
                    raise ArchiveError(f"{failures} objects in a row failed: {error}") from None
            else:
                failures = 0
                yield FoundObject(location, instance.stamp, content)


def _cells(file: Path) -> Iterable[tuple[int, str]]:
    try:
        table = read_table(file, [_COLUMN], aliases=_ALIASES, strict=True)
    except TableError as error:
        if not file.is_file() or file.stat().st_size > MAX_BYTES:
            raise
        return _bare_list(file, error)
    return ((line, row[_COLUMN]) for line, row in table)


def _bare_list(file: Path, as_table: TableError) -> Iterator[tuple[int, str]]:
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        for line, text in enumerate(lines, 1):
            number = text.strip().strip('"').strip()
            if not (_ONE_CELL.fullmatch(number) or _ROUNDED.fullmatch(number)):
                raise as_table
            yield line, number


def _files(root: Path, counts: SelectionCounts) -> Iterator[FoundObject]:
    whole = str(spelt_out(root))
    no_images = {path_under(whole, name) for name in own_files(root)}
    for entry in walk(root):
        location = path_under(whole, entry.relative)
        if entry.problem:
            counts.fail(location, entry.problem)
        elif entry.stamp and location not in no_images:
            yield FoundObject(location, entry.stamp)


def _listed_studies(
    files: Iterable[FoundObject], search: Search, pool: Workers
) -> Iterator[tuple[str, FoundObject]]:
    for count, (file, study) in enumerate(pool.map(study_of, files), 1):
        if search.choice.sample:
            search.progress("Headers", count, None)
        if isinstance(study, Failure):
            search.counts.fail(file.location, study.cause)
        elif study is None:
            search.counts.passed_over += 1
        elif search.choice.wants(study.accession_number):
            yield study.uid, file


def _sampled(
    studies: Iterable[tuple[str, FoundObject]], choice: StudyChoice
) -> Iterator[FoundObject]:
    # Only the files of the studies that are in the lead are held.
    leading: list[tuple[float, str]] = []
    files: dict[str, list[FoundObject]] = {}
    for uid, file in studies:
        if uid not in files:
            heapq.heappush(leading, (-choice.rank(uid), uid))
        files.setdefault(uid, []).append(file)
        if len(leading) > (choice.sample or 0):
            del files[heapq.heappop(leading)[1]]
    for each in files.values():
        yield from each


def _archive_studies(
    archive: Archive, selection: StudySelection, search: Search
) -> Iterator[Study]:
    seen: set[str] = set()
    for found in archive.studies(selection, search.choice.listed):
        if isinstance(found, Gap):
            search.counts.fail(f"any more studies of {found.since} to {found.until}", found.cause)
        elif found.uid not in seen and search.choice.wants(found.listed.get("AccessionNumber", "")):
            seen.add(found.uid)
            if search.choice.sample:
                search.progress("Studies", len(seen), None)
            yield found


def _radiographs(archive: Archive, study: Study | str, search: Search) -> list[Instance]:
    place = f"{archive.url}/studies/{study if isinstance(study, str) else study.uid}"
    try:
        contents = archive.contents(study)
    except UnavailableError as error:
        archive.check(retry=False)
        search.counts.fail(place, str(error))
        return []
    if contents.gap:
        search.counts.fail(f"some of {place}", contents.gap)
    wanted = [each for each in contents.instances if not out_of_scope(each.header())]
    search.counts.passed_over += len(contents.instances) - len(wanted)
    return wanted
