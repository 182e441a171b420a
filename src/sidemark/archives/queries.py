"""Queries an archive within its hours and rate, and judges whether the answer is whole."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TypeVar

from sidemark.archives.headers import FROM_THE_OBJECT
from sidemark.archives.protocol import (
    Answer,
    ArchiveError,
    Level,
    OverloadedError,
    RefusedError,
    Row,
    Transport,
    UnavailableError,
)
from sidemark.archives.settings import ArchiveSettings
from sidemark.common.background import several_at_a_time

Result = TypeVar("Result")
Waiting = Callable[[str], None]
"""A caller's function is told why a long wait begins."""

_LONGEST_BACK_OFF = 60
_LONGEST_WAIT_ASKED = 600
UID = {
    Level.STUDY: "StudyInstanceUID",
    Level.SERIES: "SeriesInstanceUID",
    Level.IMAGE: "SOPInstanceUID",
}
_REQUIRED = {
    # Every archive must know these.
    Level.STUDY: ("StudyInstanceUID", "StudyDate", "StudyTime", "PatientID", "AccessionNumber"),
    Level.SERIES: ("SeriesInstanceUID", "SeriesNumber", "Modality"),
    Level.IMAGE: ("SOPInstanceUID", "InstanceNumber"),
}
_OPTIONAL = {
    Level.STUDY: (
        "ModalitiesInStudy",
        "NumberOfStudyRelatedSeries",
        "NumberOfStudyRelatedInstances",
        "StudyDescription",
    ),
    Level.SERIES: (
        "NumberOfSeriesRelatedInstances",
        "BodyPartExamined",
        "ProtocolName",
        "SeriesDescription",
        "StationName",
    ),
    Level.IMAGE: (
        "SOPClassUID",
        "AvailableTransferSyntaxUID",
        "InstanceCoercionDateTime",
        "ImageLaterality",
        "Laterality",  # of the series, but a series is answered from any one of its images
        FROM_THE_OBJECT,
    ),
}
OF_THE_IMAGE = frozenset(_REQUIRED[Level.IMAGE] + _OPTIONAL[Level.IMAGE])
_OF_THE_SERIES = tuple(
    key for key in _REQUIRED[Level.SERIES] + _OPTIONAL[Level.SERIES] if "Related" not in key
)
ALL_KEYS = tuple(key for level in Level for key in (*_REQUIRED[level], *_OPTIONAL[level]))
_MOST = {Level.STUDY: 2_000, Level.SERIES: 50_000, Level.IMAGE: 50_000}
"""A query with more rows than this is split, like one that the archive capped."""
_SMALLEST_SILENT_CAP = 5
_TRIES_TO_SPAN = 3
_NO_STUDY = {"StudyInstanceUID": "2.25.0"}


@dataclass(frozen=True)
class Matches:
    rows: dict[str, Row]
    """The key is the UID, which is not yet checked."""
    cut_short: bool
    doubtful: bool
    """It was cut short, or is as long as the longest so far, which is how a silent cap looks."""
    refusal: str | None = None
    """It says why there are no rows. Some archives refuse a query that has too many matches."""


class RateLimiter:
    """Paces the requests of all threads together."""

    def __init__(self, settings: ArchiveSettings, waiting: Waiting) -> None:
        self._settings, self._waiting = settings, waiting
        self.has_a_rate = bool(settings.rate)
        self._turn, self._telling = threading.RLock(), threading.Lock()
        self._next_turn = self._paused_until = time.monotonic()

    def take_turn(self) -> None:
        with self._turn:
            self.wait_for_turn()
            if self._settings.rate:
                self._next_turn = time.monotonic() + 1 / self._settings.rate

    def wait_for_turn(self) -> bool:
        """Wait until the rate and the hours allow a request, and say if the archive was closed."""
        with self._turn:
            paused = self._paused_until > time.monotonic()
            if (early := max(self._next_turn, self._paused_until) - time.monotonic()) > 0:
                time.sleep(early)
            if (hours := self._settings.hours) and hours.wait(_now()):
                self._tell(f"Waiting until {hours.start:%H:%M}")
                while closed := hours.wait(_now()):  # in steps, since the clocks may change
                    time.sleep(min(closed.total_seconds(), 60))
                return True
            return paused

    def retrying(self, request: Callable[[], Result]) -> Result:
        for failures in range(self._settings.retries):
            try:
                return request()
            except UnavailableError as error:
                self._tell(f"Trying again, because {error}")
                time.sleep(max(min(2**failures, _LONGEST_BACK_OFF), self.pause_for(error)))
        return request()

    def pause_for(self, error: ArchiveError) -> float:
        """Hold back all requests for as long as the archive has asked, and give those seconds."""
        seconds = error.wait_seconds if isinstance(error, UnavailableError) else 0
        seconds = min(seconds, _LONGEST_WAIT_ASKED)
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)
        return seconds

    def _tell(self, why: str) -> None:
        with self._telling:
            self._waiting(why)


class Queries:
    def __init__(self, transport: Transport, limiter: RateLimiter, connections: int = 1) -> None:
        self._transport, self._limiter, self._connections = transport, limiter, connections
        self.spans_series, self._tries_to_span = False, 0
        """It says whether the archive has listed a whole study's objects in one answer."""
        self.longest: Counter[Level] = Counter()
        """It counts the most rows that one answer has had."""
        self._counting = threading.Lock()

    def check(self) -> None:
        """Make the least of queries, once. An archive that refuses it will refuse all others."""
        try:
            self._transport.find(Level.STUDY, _NO_STUDY, tuple(_NO_STUDY), 1)
        except RefusedError as error:
            raise ArchiveError(
                f"{error} to a search for studies: check the address, and that Sidemark's "
                "credentials or AE title still give it the right to search"
            ) from None

    def ask(self, level: Level, match: Mapping[str, str]) -> Matches:
        """Give the matches or the refusal. Raises `ArchiveError` if every query is refused."""
        try:
            answer = self._with_most_keys(level, partial(self._find, level, match))
        except RefusedError as error:
            self._limiter.retrying(self.check)
            return Matches({}, cut_short=True, doubtful=True, refusal=str(error))
        length = len(answer.rows)
        with self._counting:
            self.longest[level] = max(self.longest[level], length)
        at_ceiling = length == self.longest[level] >= _SMALLEST_SILENT_CAP
        rows = {row.get(UID[level], ""): row for row in answer.rows}
        # Pages that overlap have shifted, and so may have skipped a row.
        overlap = len({tuple(row.items()) for row in answer.rows}) < length
        return Matches(rows, answer.cut_short, answer.cut_short or at_ceiling or overlap)

    def ask_each(self, level: Level, matches: Sequence[Mapping[str, str]]) -> Iterator[Matches]:
        """Ask several at a time, but the first alone, since it may show the rest to be useless."""
        yield from (self.ask(level, match) for match in matches[:1])
        yield from several_at_a_time(partial(self.ask, level), matches[1:], self._connections)

    def small_study(self, study: Row) -> list[Row] | None:
        """List a few objects by one query, if its answer is surely what one for each series gives.

        C-FIND need not allow such a query, so an archive that never answers it is soon left alone.
        """
        objects, series = (
            number(study, f"NumberOfStudyRelated{n}") for n in ("Instances", "Series")
        )
        if not (series and is_small(study)):
            return None
        if not self.spans_series and self._tries_to_span >= _TRIES_TO_SPAN:
            return None
        self._tries_to_span += 1
        uid, keys = (
            study[UID[Level.STUDY]],
            sorted({UID[Level.STUDY], *_OF_THE_SERIES, *OF_THE_IMAGE}),
        )
        find = partial(
            self._transport.find, Level.IMAGE, {UID[Level.STUDY]: uid}, keys, _SMALLEST_SILENT_CAP
        )
        try:
            answer = self._limiter.retrying(find) if self.spans_series else find()
        except ArchiveError as error:
            if self.spans_series and type(error) is UnavailableError:
                raise
            self._limiter.pause_for(error)
            return None
        rows = answer.rows
        kinds = {tuple(map(row.get, _OF_THE_SERIES)) for row in rows}
        uids = (len({row.get(UID[level]) for row in rows}) for level in (Level.IMAGE, Level.SERIES))
        # Where a series' images differ, only the archive can say which of them speaks for it.
        if answer.cut_short or (len(rows), len(kinds), *uids) != (objects, series, objects, series):
            return None
        if not all("Modality" in row and row.get(UID[Level.STUDY]) == uid for row in rows):
            return None
        self.spans_series = True
        return [study | row for row in rows]

    def page_through(self, match: Mapping[str, str]) -> Iterator[Row]:
        """Give every matching study, up to an empty page, or else raise `RefusedError`."""
        offset, last = 0, Answer([], cut_short=False)
        while True:
            ask = partial(self._transport.page, match, offset=offset)
            page = self._with_most_keys(Level.STUDY, ask)
            if not page.rows and not (last.cut_short or page.cut_short):
                return
            if not page.rows or any(row in last.rows for row in page.rows):
                raise RefusedError("the archive's pages do not follow one another")
            yield from page.rows
            offset, last = offset + len(page.rows), page

    def _with_most_keys(self, level: Level, ask: Callable[[Sequence[str]], Answer]) -> Answer:
        try:
            return self._limiter.retrying(partial(ask, _REQUIRED[level] + _OPTIONAL[level]))
        except RefusedError:
            return self._limiter.retrying(partial(ask, _REQUIRED[level]))

    def _find(self, level: Level, match: Mapping[str, str], keys: Sequence[str]) -> Answer:
        find = partial(self._transport.find, level, match, keys, _MOST[level])
        with suppress(OverloadedError):
            return find()
        self.check()  # if this fails too, the archive is busy, and is waited for
        try:
            return find()
        except OverloadedError as error:
            raise RefusedError(str(error)) from None

    def headers(self, study_uid: str) -> list[Row]:
        try:
            return self._limiter.retrying(partial(self._transport.headers, study_uid, ALL_KEYS))
        except RefusedError:
            return []


def is_small(study: Row) -> bool:
    """Say whether the archive counts too few objects in it for a silent cap to hide any."""
    return 0 < (number(study, "NumberOfStudyRelatedInstances") or 0) < _SMALLEST_SILENT_CAP


def number(row: Row, keyword: str) -> int | None:
    text = row.get(keyword, "")
    return int(text) if text.isdecimal() and len(text) <= 12 else None


def _now() -> datetime:
    return datetime.fromtimestamp(time.time())
