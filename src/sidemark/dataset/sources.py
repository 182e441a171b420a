"""The chosen objects of a folder or an archive, one at a time."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from sidemark.archives.contents import Instance
from sidemark.archives.errors import ArchiveError, RefusedError, UnavailableError
from sidemark.archives.folder import path_under, walk
from sidemark.archives.remote import Archive, Study
from sidemark.archives.settings import Selection
from sidemark.archives.studies import Gap
from sidemark.audit.progress import Progress
from sidemark.audit.workers import Failure, Workers
from sidemark.dataset.choice import Choice
from sidemark.dataset.extraction import Found, study_of
from sidemark.dicom.scope import out_of_scope
from sidemark.store.private import spelt_out

_FAILURES_IN_A_ROW = 20
"""So many mean a wrong setting, and not damaged objects."""


@dataclass
class Account:
    """What a source held that did not become an image."""

    warn: Callable[[str], None]
    failed: list[tuple[str, str]] = field(default_factory=list)
    passed_over: int = 0

    def fail(self, place: str, cause: str) -> None:
        self.failed.append((place, cause))
        self.warn(f"Left out {place}: {cause}")


@dataclass(frozen=True)
class Search:
    choice: Choice
    is_new: Callable[[str, str], bool]
    """Of a location and its stamp."""
    account: Account
    progress: Progress


def from_folder(root: Path, search: Search, pool: Workers) -> Iterator[Found]:
    found = _files(root, search.account)
    if search.choice.listed is not None or search.choice.sample:
        studies = _listed_studies(found, search, pool)
        found = (
            _sampled(studies, search.choice) if search.choice.sample else (f for _, f in studies)
        )
    return (each for each in found if search.is_new(each.location, each.stamp))


def _files(root: Path, account: Account) -> Iterator[Found]:
    whole = str(spelt_out(root))
    for entry in walk(root):
        location = path_under(whole, entry.relative)
        if entry.problem:
            account.fail(location, entry.problem)
        elif entry.stamp:
            yield Found(location, entry.stamp)


def _listed_studies(
    files: Iterable[Found], search: Search, pool: Workers
) -> Iterator[tuple[str, Found]]:
    for count, (file, study) in enumerate(pool.map(study_of, files), 1):
        if search.choice.sample:
            search.progress("Headers", count, None)
        if isinstance(study, Failure):
            search.account.fail(file.location, study.cause)
        elif study is None:
            search.account.passed_over += 1
        elif search.choice.wants(study.accession_number):
            yield study.uid, file


def _sampled(studies: Iterable[tuple[str, Found]], choice: Choice) -> Iterator[Found]:
    """Only the files of the studies that are in the lead are held."""
    leading: list[tuple[float, str]] = []
    files: dict[str, list[Found]] = {}
    for uid, file in studies:
        if uid not in files:
            heapq.heappush(leading, (-choice.rank(uid), uid))
        files.setdefault(uid, []).append(file)
        if len(leading) > (choice.sample or 0):
            del files[heapq.heappop(leading)[1]]
    for each in files.values():
        yield from each


def from_archive(archive: Archive, selection: Selection, search: Search) -> Iterator[Found]:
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
                search.account.fail(location, str(error))
                if (failures := failures + 1) == _FAILURES_IN_A_ROW:
                    raise ArchiveError(f"{failures} objects in a row failed: {error}") from None
            else:
                failures = 0
                yield Found(location, instance.stamp, content)


def _archive_studies(archive: Archive, selection: Selection, search: Search) -> Iterator[Study]:
    seen: set[str] = set()
    for found in archive.studies(selection, search.choice.listed):
        if isinstance(found, Gap):
            search.account.fail(f"any more studies of {found.since} to {found.until}", found.cause)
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
        search.account.fail(place, str(error))
        return []
    if contents.gap:
        search.account.fail(f"some of {place}", contents.gap)
    wanted = [each for each in contents.instances if not out_of_scope(each.header())]
    search.account.passed_over += len(contents.instances) - len(wanted)
    return wanted
