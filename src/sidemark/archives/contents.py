"""Listing what one study holds, and checking that against the archive's own counts."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pydicom import Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement

from sidemark.archives.addresses import Reference, is_uid
from sidemark.archives.errors import RefusedError
from sidemark.archives.protocol import Level, Row
from sidemark.archives.queries import Matches, Queries, number

_NUMBER = {Level.SERIES: "SeriesNumber", Level.IMAGE: "InstanceNumber"}
_MISSES_IN_A_ROW = 20
_FACTS = (
    "StudyInstanceUID",
    "SeriesInstanceUID",
    "SOPInstanceUID",
    "SOPClassUID",
    "Modality",
    "StudyDate",
    "AccessionNumber",
    "StationName",
    "BodyPartExamined",
    "StudyDescription",
    "SeriesDescription",
    "ProtocolName",
    "Laterality",
    "ImageLaterality",
    "InstanceCoercionDateTime",
)


@dataclass(frozen=True)
class Instance(Reference):
    """An object, with what the archive's index says of it."""

    listed: Row = field(default_factory=dict, compare=False, repr=False)

    @property
    def stamp(self) -> str:
        """Changes when the index's sides or descriptions do."""
        facts = repr([self.listed.get(keyword) for keyword in _FACTS])
        return hashlib.sha256(facts.encode()).hexdigest()[:16]

    @property
    def stamp_shows_sides(self) -> bool:
        """A blank side may only mean that the archive does not index sides.

        None indexes High Bit, so one that gives it is answering from the object itself.
        """
        return "ImageLaterality" in self.listed or "HighBit" in self.listed

    def header(self) -> Dataset:
        ds = Dataset()
        for keyword in self.listed.keys() & _FACTS:
            vr, value = dictionary_VR(keyword), self.listed[keyword]
            ds.add(DataElement(keyword, vr, value, validation_mode=config.IGNORE))
        return ds


@dataclass(frozen=True)
class Contents:
    instances: list[Instance]
    gap: str | None = None
    """Why the study may hold more."""


def list_contents(queries: Queries, study: Row) -> Contents:
    """`study` is its row at the study level, with a checked UID."""
    uid, counted = study["StudyInstanceUID"], number(study, "NumberOfStudyRelatedInstances")
    try:
        rows, gap = _by_queries(queries, study, insist=False)
        if gap:
            headers = [study | row for row in queries.headers(uid)]
            if headers and len(headers) >= max(len(rows), counted or 0):
                rows, gap = headers, None
            else:
                rows, gap = _by_queries(queries, study, insist=True)
    except RefusedError as error:
        return Contents([], str(error))
    instances = []
    for row in rows:
        uids = (uid, row.get("SeriesInstanceUID", ""), row.get("SOPInstanceUID", ""))
        if all(map(is_uid, uids)):
            instances.append(Instance(*uids, row.get("SOPClassUID", ""), row))
        else:
            gap = "the archive lists an object whose UID is not valid"
    return Contents(list(dict.fromkeys(instances)), gap)


def _by_queries(queries: Queries, study: Row, *, insist: bool) -> tuple[list[Row], str | None]:
    within = {"StudyInstanceUID": study["StudyInstanceUID"]}
    counted = number(study, "NumberOfStudyRelatedSeries")
    all_series, whole = _children(queries, Level.SERIES, within, counted, insist)
    rows: list[Row] = []
    for uid, series in all_series.items():
        if not is_uid(uid):
            rows.append(series)  # to be reported, and never sent back
            continue
        counted = number(series, "NumberOfSeriesRelatedInstances")
        match = within | {"SeriesInstanceUID": uid}
        images, all_images = _children(queries, Level.IMAGE, match, counted, insist)
        rows += (study | series | image for image in images.values())
        whole &= all_images
    counted = number(study, "NumberOfStudyRelatedInstances")
    if counted and len(rows) < counted:
        return rows, f"the archive lists only {len(rows):,} of the study's {counted:,} objects"
    return rows, None if whole else "the archive may have cut short its list of the study's objects"


def _children(
    queries: Queries, level: Level, parent: Mapping[str, str], counted: int | None, insist: bool
) -> tuple[dict[str, Row], bool]:
    """The rows by UID, and whether they are all. To insist is to ask for each number in turn."""
    first = queries.ask(level, parent)
    rows = dict(first.rows)
    # A count that is too low is no check: some archives keep two studies under one UID.
    counted = counted if counted and counted >= len(rows) else None
    if not first.cut_short and (len(rows) == counted if counted else not first.doubtful):
        return rows, True
    for more in _by_number(queries, level, parent, first) if insist else ():
        rows |= more
        if counted and len(rows) >= counted:
            return rows, True
    return rows, False  # numbers can jump, so only a count can show that none is left


def _by_number(
    queries: Queries, level: Level, parent: Mapping[str, str], first: Matches
) -> Iterator[dict[str, Row]]:
    keyword = _NUMBER[level]
    seen = {n for row in first.rows.values() if (n := number(row, keyword)) is not None}
    if len(seen) < 2:
        return
    downwards, upwards = range(min(seen) - 1, -1, -1), range(min(seen), 2**31)
    for numbers in (upwards, downwards):
        misses = 0
        for each in numbers:
            rows = queries.ask(level, {**parent, keyword: str(each)}).rows
            answered = {number(row, keyword) for row in rows.values()}
            if answered - {each, None}:  # the archive ignores this key
                return
            yield rows
            misses = 0 if each in answered else misses + 1
            if misses == _MISSES_IN_A_ROW:
                break
