"""Whether the audited folders are still as the audit saw them."""

import os
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

from sqlalchemy import Connection

from sidemark.archives.addresses import split_location
from sidemark.archives.folder import stamp_of, walk
from sidemark.audit.examine import header_alone
from sidemark.audit.progress import Progress
from sidemark.errors import NotDicomError, UnreadableError
from sidemark.repair.destination import Survey
from sidemark.store.cases import Case, judged_stamps, unidentified
from sidemark.store.scans import in_archive

CHANGED = "it has changed since the audit: audit again"
_STUDY_CHANGED = "a file of its study has changed or appeared since the audit: audit again"
IN_THE_ARCHIVE = "to correct an archive's copy, audit that archive and fix it there"


def survey_received(study: Sequence[Case]) -> Survey:
    """Of those among them that the service received, to which more may always be added."""
    absent: dict[str, str | None] = {}
    stale, whole = None, True
    audited = {case.header.sop_instance_uid for case in study if not case.received}
    for case in (case for case in study if case.received):
        try:
            if stamp_of(Path(case.location).stat()) != case.stamp:
                absent[case.location] = stale = "Sidemark's copy has changed since it was judged"
            whole = False
        except FileNotFoundError:
            expired = f"Sidemark's copy is no longer kept: {IN_THE_ARCHIVE}"
            absent[case.location] = None if case.header.sop_instance_uid in audited else expired
        except OSError as error:
            absent[case.location] = f"it cannot be found: {error.strerror}"
    return Survey(absent, stale, whole)


class Surveyor:
    def __init__(self, db: Connection, roots: Sequence[Path], progress: Progress) -> None:
        self._db, self._roots, self._progress = db, roots, progress

    def survey(self, study: Sequence[Case]) -> Survey:
        received = survey_received(study)
        absent = dict(received.absent)
        unaudited, doubtful_folders = self._unaudited
        stale = study[0].study_instance_uid in unaudited
        locations = {case.location for case in study}
        for case in (case for case in study if not case.received):
            path = Path(case.location)
            try:
                if in_archive(case.location):
                    url = split_location(case.location)[0]
                    absent[case.location] = f"it is in an archive: sidemark fix {url}"
                elif not any(path.is_relative_to(root) for root in self._roots):
                    absent[case.location] = None  # a corrected copy, audited in its turn
                elif (real := os.path.realpath(path)) != case.location and real in locations:
                    absent[case.location] = None  # a second name, which follows the first
                elif stamp_of(path.stat()) != case.stamp:
                    absent[case.location], stale = CHANGED, True
            except OSError as error:
                absent[case.location] = f"it cannot be found: {error.strerror}"
        # A file that was audited by itself may have neighbours that nobody looked at.
        whole = not any(
            Path(location) in self._roots or Path(location).parent in doubtful_folders
            for location in locations
        )
        return Survey(absent, _STUDY_CHANGED if stale else received.stale, whole and received.whole)

    @cached_property
    def _unaudited(self) -> tuple[set[str], set[Path]]:
        """The studies of new and changed files, and the folders with a file of unknown study."""
        studies, listed = set(), 0
        folders = {Path(location).parent for location in unidentified(self._db)}
        files = ((root / each.relative, each.stamp) for root in self._roots for each in walk(root))
        while batch := list(islice(files, 500)):
            audited = judged_stamps(self._db, [str(path) for path, _ in batch])
            for path, stamp in batch:
                if not stamp or audited.get(str(path)) == stamp or self._is_alias(path):
                    continue
                try:
                    studies.add(header_alone(path).study_instance_uid)
                except NotDicomError:
                    continue
                except UnreadableError:
                    folders.add(path.parent)
            listed += len(batch)
            self._progress("Looking for changes since the audit", listed, None)
        return studies - {""}, folders

    def _is_alias(self, path: Path) -> bool:
        """An audited second name for a file that is looked at under its first."""
        names = {str(path), os.path.realpath(path)}
        return len(names) == 2 and len(judged_stamps(self._db, names)) == 2
