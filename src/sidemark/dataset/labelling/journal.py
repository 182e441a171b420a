"""Keeps the journal of reviews beside a label table, to which lines are only ever added."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock, Timeout
from pydantic import AwareDatetime, BeforeValidator, Field, PlainSerializer, TypeAdapter
from pydantic.dataclasses import dataclass

from sidemark.common.jsonl import append_line, read_journal
from sidemark.common.tables import TableError
from sidemark.dataset.labelling.answers import Labels
from sidemark.errors import OutputError

_FORMAT = 1
_NAME = "sidemark_reviews"
_HEADING = json.dumps({_NAME: _FORMAT}).encode() + b"\n"
_AS_CELLS = TypeAdapter(dict[str, str])


def _labels(given: object) -> Labels:
    return given if isinstance(given, Labels) else Labels.of(_AS_CELLS.validate_python(given))


@dataclass(frozen=True, slots=True)
class LabelReview:
    kind: Literal["answer", "settlement"]
    id: str
    at: AwareDatetime
    by: str
    file: str  # as the table names it
    sha256: str
    """A review is of the file that was shown, and says nothing of another that takes its name."""
    width: int
    height: int
    labels: Annotated[Labels, BeforeValidator(_labels), PlainSerializer(Labels.cells)]
    blind: bool = True  # False for an answer whose author was shown the one before


@dataclass(frozen=True)
class Quorum:
    """Records that from here on, so many reviewers are needed for each image."""

    kind: Literal["quorum"]
    at: AwareDatetime
    reviewers: Literal[1, 2]


Entry = LabelReview | Quorum
_ENTRY = TypeAdapter[Entry](Annotated[Entry, Field(discriminator="kind")])


class ReviewJournal:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> Iterator[Entry]:
        """Yields the entries. Read them all before adding one."""
        return read_journal(self._path, _ENTRY.validate_json, TableError, self._check_format)

    def add(self, entry: Entry) -> None:
        """Adds an entry, which is on the disk when this returns."""
        try:
            append_line(self._path, _ENTRY.dump_json(entry), heading=_HEADING, sync=True)
        except OSError as error:
            raise OutputError(f"cannot write {self._path.name}: {error.strerror}") from None

    def _check_format(self, line: bytes) -> None:
        heading = json.loads(line)
        if not isinstance(heading, dict) or not isinstance(heading.get(_NAME), int):
            raise TableError(f"{self._path}: it is not a file of Sidemark's reviews")
        if heading[_NAME] > _FORMAT:
            raise TableError(f"{self._path} was made by a newer Sidemark: upgrade")


def journal_of(table: Path) -> Path:
    return table.with_suffix(".reviews.jsonl")


@contextmanager
def open_journal(table: Path) -> Iterator[ReviewJournal]:
    """Opens a table's journal, for one process at a time."""
    path = journal_of(table)
    lock = FileLock(path.with_name(f".{path.name}.lock"), 0, mode=0o600, thread_local=False)
    try:
        lock.acquire()
        path.touch(mode=0o600)
        path.open("ab").close()  # so that a read-only file is refused now
    except Timeout:
        raise OutputError(f"{table} is open in another review site: stop that first") from None
    except OSError as error:
        lock.release()
        raise OutputError(f"cannot keep reviews in {path}: {error.strerror}") from None
    try:
        yield ReviewJournal(path)
    finally:
        lock.release()
