"""Defines what DICOMweb and DIMSE have in common, and how talking to an archive fails.

A transport has no way to delete. No error quotes the archive, which could name a patient.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from pydicom import Dataset

from sidemark.archives.addresses import Reference
from sidemark.errors import SourceError

Row = dict[str, str]
"""A row holds one match of a query, by keyword, without empty values. It can name a patient."""


class ArchiveError(SourceError):
    """Reports an archive's failure. If of no subtype, nothing works until a setting changes."""


class UnavailableError(ArchiveError):
    """The archive is down, busy, or broke off. A store that ends so may still have taken effect."""

    def __init__(self, cause: str, wait_seconds: float = 0) -> None:
        super().__init__(cause)
        self.wait_seconds = wait_seconds
        """The archive asked for a wait of this long."""


class OverloadedError(UnavailableError):
    """The archive ran out of time or resources: it is busy, or the request asked too much."""


class RefusedError(ArchiveError):
    """This one request failed, and others may work. The message is the cause, as a clause."""


class Level(StrEnum):
    STUDY = "STUDY"
    SERIES = "SERIES"
    IMAGE = "IMAGE"


@dataclass(frozen=True)
class Answer:
    rows: list[Row]
    cut_short: bool
    """It is true only if that is known. Many archives drop the rest without a word."""


@dataclass(frozen=True)
class Delivery:
    contents: list[bytes]
    """Each is a DICOM file. An archive may send namesakes from other series too."""
    may_be_transcoded: bool = False


class Transport(Protocol):
    """Speaks one protocol to an archive. Each call is one try, and raises only `ArchiveError`."""

    def find(
        self, level: Level, match: Mapping[str, str], keys: Sequence[str], most: int
    ) -> Answer:
        """Give the matches of a query, stopping at about `most` rows."""

    def page(self, match: Mapping[str, str], keys: Sequence[str], offset: int) -> Answer:
        """Give the studies that follow the first `offset`, as many as come in one answer."""

    def headers(self, study_uid: str, keys: Sequence[str]) -> list[Row]:
        """Give a row for each object of a study, where there is a way that needs no query."""

    def attributes(
        self, study_uid: str, series_uid: str | None, keys: Sequence[str]
    ) -> list[Dataset]:
        """Give what the archive tells of these attributes, for each object of a series or study."""

    def retrieve(self, reference: Reference) -> Delivery: ...

    def store(self, content: bytes, reference: Reference, transfer_syntax: str) -> None: ...

    def interrupt(self) -> None:
        """Make the request that is waiting for the archive end soon, from another thread."""

    def close(self) -> None: ...


def silence_loggers(*names: str) -> None:
    """Silence these libraries, which log URLs, identifiers and whole query results."""
    for name in names:
        logger = logging.getLogger(name)
        logger.propagate = False
        logger.handlers = [logging.NullHandler()]


def row_of(values: Iterable[tuple[str, Sequence[str]]]) -> Row:
    return {keyword: "\\".join(each) for keyword, each in values if each}
