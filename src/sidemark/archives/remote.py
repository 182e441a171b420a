"""Presents an archive to the jobs, whichever protocol it speaks: its studies and their objects."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from typing import cast

from pydicom import Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement

from sidemark.archives.addresses import Address, Reference, is_uid
from sidemark.archives.connections import Connections, TakeTurn
from sidemark.archives.headers import FROM_THE_OBJECT, KEYWORDS
from sidemark.archives.listing import Gap, day_of, find_studies
from sidemark.archives.protocol import ArchiveError, Level, RefusedError, Row, Transport
from sidemark.archives.queries import (
    OF_THE_IMAGE,
    Matches,
    Queries,
    RateLimiter,
    Waiting,
    is_small,
    number,
)
from sidemark.archives.settings import ArchiveSettings, StudySelection
from sidemark.dicom.attributes import file_meta, first
from sidemark.dicom.files import parse_header
from sidemark.errors import SettingError, UnreadableError

_NUMBER = {Level.SERIES: "SeriesNumber", Level.IMAGE: "InstanceNumber"}
_EMPTY = {
    Level.SERIES: "the archive lists the study, but no series in it",
    Level.IMAGE: "the archive lists a series of the study, but no object in it",
}
_MISSES_IN_A_ROW = 20
_MOST_NAMESAKES = 10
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
_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")


@dataclass(frozen=True)
class Study:
    uid: str
    listed: Row = field(default_factory=dict, compare=False, repr=False)
    stale: bool = False  # whether it was listed so long ago that its counts may have changed


@dataclass(frozen=True)
class Instance(Reference):
    """Identifies an object, with what the archive's index says of it."""

    listed: Row = field(default_factory=dict, compare=False, repr=False)

    @property
    def stamp(self) -> str:
        """Give a digest that changes when the index's sides or descriptions do."""
        facts = repr([self.listed.get(keyword) for keyword in _FACTS])
        return hashlib.sha256(facts.encode()).hexdigest()[:16]

    @property
    def stamp_shows_sides(self) -> bool:
        """Say whether the stamp would change with the side, which an archive may not index."""
        return "ImageLaterality" in self.listed or FROM_THE_OBJECT in self.listed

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
    """It says why the study may hold more."""


@dataclass(frozen=True)
class Retrieved:
    content: bytes = field(repr=False)
    """It is the file as it came. DIMSE carries no file meta information, so that is made here."""
    transfer_syntax: str
    may_be_transcoded: bool = False
    storable: bool = True
    """It has a preamble, and file meta information that names it."""

    def as_listed(self, listed: Row) -> "Retrieved":
        """Give it with any doubt of its encoding settled by the listing's word on that."""
        stored = listed.get("AvailableTransferSyntaxUID", "")
        # With several available, the archive does not say which it keeps.
        doubtful = stored != self.transfer_syntax
        if not stored or "\\" in stored or doubtful == self.may_be_transcoded:
            return self
        return replace(self, may_be_transcoded=doubtful)

    @property
    def data_set(self) -> memoryview:
        start = 0
        if self.content[128:140] == b"DICM\2\0\0\0UL\4\0":
            start = 144 + int.from_bytes(self.content[140:144], "little")
        return memoryview(self.content)[start:]

    @cached_property
    def digest(self) -> str:
        """Hash the data set alone, since archives write the file meta information afresh."""
        return hashlib.sha256(self.data_set).hexdigest()


class Archive:
    """Queries, retrieves and stores within the rate and hours, and retries during an outage.

    Any thread may use it, and up to `connections` of them are served at once.
    """

    def __init__(
        self, url: str, transport: Transport, limiter: RateLimiter, connections: int = 1
    ) -> None:
        self.url, self.connections = url, connections
        self.answers_may_lose_letters = url.startswith("dicom:")
        """C-FIND is answered in a character set of the archive's choosing."""
        self._searches_by_instance = True
        self._transport, self._limiter = transport, limiter
        self._queries = Queries(transport, limiter, connections)

    def requests_at_once(self) -> int:
        """Give how many requests would be served just now without one waiting for another."""
        several = isinstance(self._transport, Connections) and not self._limiter.has_a_rate
        return cast(Connections, self._transport).usable if several else 1

    def check(self, *, retry: bool = True) -> None:
        """Raise `ArchiveError` unless the archive answers a query."""
        self._limiter.retrying(self._queries.check) if retry else self._queries.check()

    def studies(
        self,
        selection: StudySelection,
        accessions: Iterable[str] | None = None,
        *,
        any_modality: bool = False,
    ) -> Iterator[Study | Gap]:
        """List the chosen studies, some perhaps twice, and any whose modalities are not given.

        With `accessions`, the archive is asked for each number. It may take one for a pattern.
        With `any_modality`, the caller is left to match those.
        """
        rows = find_studies(self._queries, selection.since, selection.until)
        for row in rows if accessions is None else self._numbered(accessions):
            if isinstance(row, Gap):
                yield row
                continue
            # Modalities are matched here, because some archives cap first and match them after.
            day, uid = day_of(row), row.get("StudyInstanceUID", "")
            if not (selection.admits_modalities(row) or (any_modality and is_uid(uid))):
                continue
            if day and not selection.since <= day <= selection.until:
                continue
            if is_uid(uid):
                yield Study(uid, row)
            else:
                cause = "the archive lists a study whose UID is not valid"
                yield Gap(day or selection.since, day or selection.until, cause)

    def _numbered(self, accessions: Iterable[str]) -> Iterator[Row]:
        for each in accessions:  # one that is refused, as too long, is one that none can have
            yield from self._queries.ask(Level.STUDY, {"AccessionNumber": each}).rows.values()

    def contents(self, study: Study | str) -> Contents:
        """List a study's objects. There are none, and no gap, if the archive does not have it."""
        if isinstance(study, Study) and not study.stale:
            return _list_contents(self._queries, study.listed)
        if not is_uid(uid := study if isinstance(study, str) else study.uid):
            raise SettingError("a UID holds only digits and dots")
        matches = self._queries.ask(Level.STUDY, {"StudyInstanceUID": uid})
        if uid in matches.rows:
            return _list_contents(self._queries, matches.rows[uid])
        if isinstance(study, Study) and (matches.rows or matches.refusal):
            return _list_contents(self._queries, study.listed)
        others = "the archive lists other studies for this UID"
        return Contents([], others if matches.rows else matches.refusal)

    def listed_again(self, instance: Instance) -> Instance | None:
        """Ask for one object alone, as after a store. None does not show that it has gone."""
        uids = (instance.study_uid, instance.series_uid, instance.sop_uid)
        rows = self._queries.ask(Level.IMAGE, dict(zip(_UIDS, uids, strict=True))).rows
        above = {key: value for key, value in instance.listed.items() if key not in OF_THE_IMAGE}
        row = rows.get(instance.sop_uid)
        return replace(instance, listed=above | row) if row else None

    def attributes(self, images: Sequence[Instance]) -> dict[str, Dataset]:
        """Give by location what settles the scope of one study's images, as far as it is told."""
        found: dict[tuple[str, ...], Dataset] = {}
        every_series = list(dict.fromkeys(each.series_uid for each in images))
        at_once = len(every_series) > 1 and is_small(images[0].listed)
        for series in [None] * (at_once and self._queries.spans_series) + every_series:
            if any(uids[1] == series for uids in found):
                continue
            ask = partial(self._transport.attributes, images[0].study_uid, series, KEYWORDS)
            with suppress(ArchiveError):  # they are retrieved, and any real trouble shows then
                told = (ds for ds in ask() if first(ds, FROM_THE_OBJECT))
                found |= {tuple(first(ds, keyword) for keyword in _UIDS): ds for ds in told}
        return {
            each.location(self.url): ds
            for each in images
            if (ds := found.get((each.study_uid, each.series_uid, each.sop_uid)))
        }

    def has_namesake(self, reference: Reference) -> bool:
        """Say whether another study is known to have an object with this one's UID."""
        if not self._searches_by_instance:
            return False
        match = {"SOPInstanceUID": reference.sop_uid}
        try:
            answer = self._limiter.retrying(
                partial(self._transport.find, Level.IMAGE, match, _UIDS, _MOST_NAMESAKES)
            )
        except ArchiveError:  # the standard lets an archive ask for the study and the series
            self._limiter.retrying(self._queries.check)
            self._searches_by_instance = False
            return False
        named = (row for row in answer.rows if row.get("SOPInstanceUID") == reference.sop_uid)
        return any(row.get("StudyInstanceUID") not in (None, reference.study_uid) for row in named)

    def retrieve(self, reference: Reference) -> Retrieved:
        """Retrieve the object, asking for it in its stored encoding.

        Pass the `Instance` from `contents` if you have it: its listing may name that encoding.
        """
        delivery = self._limiter.retrying(partial(self._transport.retrieve, reference))
        wanted = (reference.study_uid, reference.series_uid, reference.sop_uid)
        for content in delivery.contents:
            identity = _identify(content)
            if identity.uids == wanted:
                break
        else:
            raise RefusedError("the archive sent another object than the one asked for")
        storable = identity.meta_agrees and content[128:132] == b"DICM"
        copy = Retrieved(content, identity.transfer_syntax, delivery.may_be_transcoded, storable)
        return copy.as_listed(reference.listed) if isinstance(reference, Instance) else copy

    def store(self, content: bytes, still_wanted: Callable[[], object] = lambda: True) -> None:
        """Send a DICOM file unchanged. The archive may still keep the old one: read it back.

        `still_wanted` is asked after a wait for the hours or an outage, as others may have written.
        """
        identity = _identify(content)
        if not all(map(is_uid, identity.uids)) or not identity.meta_agrees:
            raise RefusedError("its UIDs are not valid, or differ from its file meta information")
        reference = Reference(*identity.uids, identity.sop_class_uid)
        tries = count()

        def send() -> None:
            if self._limiter.wait_for_turn() | bool(next(tries)):
                self._queries.check()
                if not still_wanted():
                    raise RefusedError("someone else changed it meanwhile")
            self._transport.store(content, reference, identity.transfer_syntax)

        self._limiter.retrying(send)


@contextmanager
def open_archive(
    url: str, settings: ArchiveSettings | None = None, waiting: Waiting = lambda _: None
) -> Iterator[Archive]:
    """Check the settings, and give an archive that connects at the first request."""
    address, settings = Address.parse(url), settings or ArchiveSettings()
    if settings.ca_file and address.scheme != "https":
        raise SettingError("a CA file is for https, and this connection would not be encrypted")
    if address.scheme == "dicom" and settings.credentials and settings.credentials.file:
        raise SettingError("credentials are for DICOMweb: a DIMSE peer knows Sidemark by AE title")
    limiter = RateLimiter(settings, waiting)
    with ExitStack() as stack:
        connect: Callable[[TakeTurn], Transport]
        if address.scheme == "dicom":
            from sidemark.archives.dimse import Dimse
            from sidemark.archives.receiver import open_receiver

            receiver = stack.enter_context(open_receiver(settings))
            connect = partial(Dimse, address, settings, receiver=receiver)
        else:
            from sidemark.archives.dicomweb import DicomWeb

            connect = partial(DicomWeb, address, settings)
        connections = Connections(connect, limiter.take_turn, settings.connections)
        stack.callback(connections.close)
        yield Archive(address.url, connections, limiter, settings.connections)


def _list_contents(queries: Queries, study: Row) -> Contents:
    """List a study's objects, given its row at the study level with a checked UID."""
    uid, counted = study["StudyInstanceUID"], number(study, "NumberOfStudyRelatedInstances")
    few = queries.small_study(study)
    rows, gap, series = (few, None, set()) if few else _by_queries(queries, study, insist=False)
    if gap:
        headers = [study | row for row in queries.headers(uid)]
        every_series = series <= {row.get("SeriesInstanceUID") for row in headers}
        if headers and every_series and len(headers) >= max(len(rows), counted or 0):
            rows, gap = headers, None
        else:
            rows, gap, _ = _by_queries(queries, study, insist=True)
    instances = []
    for row in rows:
        uids = (uid, row.get("SeriesInstanceUID", ""), row.get("SOPInstanceUID", ""))
        if all(map(is_uid, uids)):
            instances.append(Instance(*uids, row.get("SOPClassUID", ""), row))
        else:
            gap = "the archive lists an object whose UID is not valid"
    return Contents(list(dict.fromkeys(instances)), gap)


def _by_queries(
    queries: Queries, study: Row, *, insist: bool
) -> tuple[list[Row], str | None, set[str]]:
    """List the objects, why there may be more, and the series that should hold some."""
    within = {"StudyInstanceUID": study["StudyInstanceUID"]}
    objects = number(study, "NumberOfStudyRelatedInstances")
    counted = 0 if objects == 0 else number(study, "NumberOfStudyRelatedSeries")
    all_series, gap = _children(queries, Level.SERIES, within, counted, insist)
    rows: list[Row] = []
    occupied = set()
    for uid, series in all_series.items():
        if not is_uid(uid):
            rows.append(series)  # to be reported, and never sent back
            continue
        counted = number(series, "NumberOfSeriesRelatedInstances")
        match = within | {"SeriesInstanceUID": uid}
        images, doubt = _children(queries, Level.IMAGE, match, counted, insist)
        rows += (study | series | image for image in images.values())
        gap = gap or doubt
        if counted != 0:
            occupied.add(uid)
    if objects and len(rows) < objects and (rows or not gap):
        gap = f"the archive lists only {len(rows):,} of the study's {objects:,} objects"
    return rows, gap, occupied


def _children(
    queries: Queries, level: Level, parent: Mapping[str, str], counted: int | None, insist: bool
) -> tuple[dict[str, Row], str | None]:
    """List the rows by UID, and why there may be more. To insist is to ask for each number."""
    first = queries.ask(level, parent)
    rows = dict(first.rows)
    if not rows and not first.cut_short:
        # A study or a series exists only by its objects, so only a count of 0 makes this true.
        return rows, None if counted == 0 else _EMPTY[level]
    # A count that is too low is no check: some archives keep two studies under one UID.
    counted = counted if counted and counted >= len(rows) else None
    if not first.cut_short and (len(rows) == counted if counted else not first.doubtful):
        return rows, None
    for more in _by_number(queries, level, parent, first) if insist else ():
        rows |= more
        if counted and len(rows) >= counted:
            return rows, None
    # Numbers can jump, so only a count can show that none is left.
    return rows, first.refusal or "the archive may have cut short its list of the study's objects"


def _by_number(
    queries: Queries, level: Level, parent: Mapping[str, str], first: Matches
) -> Iterator[dict[str, Row]]:
    keyword = _NUMBER[level]
    seen = {n for row in first.rows.values() if (n := number(row, keyword)) is not None}
    if len(seen) < 2 and not first.refusal:
        return
    start = min(seen, default=0)
    downwards, upwards = range(start - 1, -1, -1), range(start, 2**31)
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


@dataclass(frozen=True)
class _Identity:
    uids: tuple[str, str, str]
    sop_class_uid: str
    transfer_syntax: str
    meta_agrees: bool


def _identify(content: bytes) -> _Identity:
    try:
        ds = parse_header(content)
    except UnreadableError as error:
        raise RefusedError(str(error)) from None
    study, series, sop = (first(ds, keyword) for keyword in _UIDS)
    sop_class, meta = first(ds, "SOPClassUID"), file_meta(ds)
    named = first(meta, "MediaStorageSOPClassUID"), first(meta, "MediaStorageSOPInstanceUID")
    syntax = first(meta, "TransferSyntaxUID")
    return _Identity((study, series, sop), sop_class, syntax, named == (sop_class, sop))
