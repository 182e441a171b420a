"""Asking an archive, and judging whether it told everything."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from sidemark.archives.errors import RefusedError
from sidemark.archives.pacing import Pace
from sidemark.archives.protocol import Level, Row, Transport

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
        "HighBit",
    ),
}
ALL_KEYS = tuple(key for level in Level for key in (*_REQUIRED[level], *_OPTIONAL[level]))
_MOST = {Level.STUDY: 2_000, Level.SERIES: 50_000, Level.IMAGE: 50_000}
"""Rows held at once. A query with more is split, like one that the archive capped."""
SMALLEST_SILENT_CAP = 5


@dataclass(frozen=True)
class Matches:
    rows: dict[str, Row]
    """By UID, which is not yet checked."""
    cut_short: bool
    doubtful: bool
    """Cut short, or as long as the longest answer so far, which is how a silent cap looks."""


class Queries:
    def __init__(self, transport: Transport, pace: Pace) -> None:
        self._transport, self._pace = transport, pace
        self._longest: Counter[Level] = Counter()

    def ask(self, level: Level, match: Mapping[str, str]) -> Matches:
        find = partial(self._transport.find, level, match, most=_MOST[level])
        try:
            answer = self._pace.persist(partial(find, _REQUIRED[level] + _OPTIONAL[level]))
        except RefusedError:
            answer = self._pace.persist(partial(find, _REQUIRED[level]))
        length = len(answer.rows)
        self._longest[level] = max(self._longest[level], length)
        at_ceiling = length == self._longest[level] >= SMALLEST_SILENT_CAP
        rows = {row.get(UID[level], ""): row for row in answer.rows}
        # Pages that overlap have shifted, and so may have skipped a row.
        overlap = len({tuple(row.items()) for row in answer.rows}) < length
        return Matches(rows, answer.cut_short, answer.cut_short or at_ceiling or overlap)

    def headers(self, study_uid: str) -> list[Row]:
        try:
            return self._pace.persist(partial(self._transport.headers, study_uid, ALL_KEYS))
        except RefusedError:
            return []


def number(row: Row, keyword: str) -> int | None:
    text = row.get(keyword, "")
    return int(text) if text.isdecimal() and len(text) <= 12 else None
