"""Finds the studies that are older than `--since`, but new in the archive since the last audit.

The first audit only notes which there are, so it still takes no more than it was asked for.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta

from sqlalchemy import Connection

from sidemark.archives.remote import Study
from sidemark.archives.settings import StudySelection
from sidemark.store.listed_studies import ListedStudies

_PAGE = 500


class Imports:
    """Is told of each study that an audit lists, and passes to `take` those that were imported."""

    def __init__(
        self,
        db: Connection,
        url: str,
        scan_id: int,
        selection: StudySelection,
        take: Callable[[str], None],
    ) -> None:
        self._listed, self._selection = ListedStudies(db, url, scan_id), selection
        self._take, self._can_tell = take, self._listed.were_whole()
        self._page: dict[tuple[str, str], bool] = {}

    @property
    def earlier(self) -> StudySelection | None:
        """Selects the studies to look among. An audit with an end asks for its period alone."""
        since, until = self._selection.since, self._selection.until
        if since == date.min or until != date.max:
            return None
        return replace(self._selection, since=date.min, until=since - timedelta(1))

    def note(self, study: Study, earlier: bool = False) -> None:
        """Notes a study of any modality, so that a later audit may ask for other modalities."""
        wanted = earlier and self._selection.admits_modalities(study.listed)
        self._page[study.uid, study.listed.get("NumberOfStudyRelatedInstances", "")] = wanted
        if len(self._page) == _PAGE:
            self._flush()

    def end_listing(self) -> None:
        self._flush()
        if self._selection.until == date.max:
            self._listed.record_whole()

    def _flush(self) -> None:
        for study in self._listed.record(self._page):
            if self._can_tell and self._page[study]:
                self._take(study[0])
        self._page.clear()
