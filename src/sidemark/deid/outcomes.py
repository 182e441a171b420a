"""Records what became of each source file, for resuming a run and for its summary pages.

Both name patients. The record can be rebuilt by doing the work again, so another format is simply
started afresh. What cannot be rebuilt is in `decisions`.
"""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from sidemark.common.files import atomic_write
from sidemark.common.templates import templates_of
from sidemark.errors import OutputError
from sidemark.laterality.witnesses import Box

if TYPE_CHECKING:
    from sidemark.deid.reports.files import ReleasedRows

RUN_RECORD = "ledger-1.db"
REPORT_WAITS = "a word in it may be an identifier"
WITHDRAWN = "its patient has been withdrawn"

_TABLES = """
CREATE TABLE IF NOT EXISTS files (
    source BLOB PRIMARY KEY, stamp TEXT, run INTEGER, status TEXT, output TEXT, uid TEXT,
    blanked INTEGER, outcome TEXT);
CREATE INDEX IF NOT EXISTS files_by_output ON files (output);
"""

_PER_PAGE = 200


class DeidStatus(StrEnum):
    RELEASED = "released"
    HELD = "held"  # for a person to decide
    DUPLICATE = "duplicate"  # of a file that this run released
    WITHHELD = "withheld"
    SKIPPED = "skipped"  # neither an image nor any other DICOM object


@dataclass(frozen=True)
class DeidOutcome:
    path: str
    status: DeidStatus
    output: str | None = None  # within the output folder
    reason: str | None = None
    blanked: tuple[Box, ...] = ()
    kept: tuple[Box, ...] = ()

    cleaned: str | None = None
    """The `output` that it has, or would have if a person released it."""

    @property
    def failed(self) -> bool:
        """Tells whether it could not be cleaned, as against being kept out on purpose."""
        return self.status is DeidStatus.WITHHELD and not self.cleaned and self.reason != WITHDRAWN

    def as_json(self) -> dict[str, object]:
        fields = {name: value for name, value in vars(self).items() if name != "cleaned"}
        return fields | ({"error": self.reason} if self.failed else {})


@dataclass(frozen=True)
class DeidResult:
    counts: Counter[DeidStatus]
    summary: Path
    """The page for a person to check. It names patients."""
    reports: "ReleasedRows | None"
    table: "ReleasedRows | None"
    review: str = ""  # the command that opens the review page
    held: int = 0
    """The images and reports, of any batch, that wait for a person."""


class RunRecord:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        (self._run,) = database.execute("SELECT ifnull(max(run), 0) + 1 FROM files").fetchone()

    def finished(self, source: Path, stamp: str) -> tuple[str, str] | None:
        """Gives the cleaned name and the UID of a file that has not changed since."""
        query = "SELECT output, uid FROM files WHERE source = ? AND stamp = ? AND output NOT NULL"
        row = self._database.execute(query, (os.fsencode(source), stamp)).fetchone()
        return (row[0], row[1]) if row else None

    def released_by_an_earlier_sidemark(self) -> Iterable[tuple[str, str]]:
        query = "SELECT output, uid FROM files WHERE output NOT NULL AND NOT instr(outcome, ?)"
        return self._database.execute(query, ('"cleaned":',))

    def in_this_run(self, output: str) -> bool:
        query = "SELECT 1 FROM files WHERE output = ? AND run = ?"
        return bool(self._database.execute(query, (output, self._run)).fetchone())

    def superseded(self, source: Path, uid: str, output: str) -> str | None:
        """Gives what an earlier version of this object, and no other file, was released as."""
        query = """SELECT output FROM files AS own WHERE source = ? AND uid = ? AND output != ?
            AND (SELECT count(*) FROM files WHERE output = own.output) = 1"""
        row = self._database.execute(query, (os.fsencode(source), uid, output)).fetchone()
        return row[0] if row else None

    def add(self, source: Path, stamp: str, outcome: DeidOutcome, uid: str = "") -> None:
        about = (outcome.status.value, outcome.cleaned, uid, len(outcome.blanked))
        with self._database:
            self._database.execute(
                "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (os.fsencode(source), stamp, self._run, *about, json.dumps(vars(outcome))),
            )

    def counts(self) -> Counter[DeidStatus]:
        query = "SELECT status, count(*) FROM files WHERE run = ? GROUP BY status"
        return Counter({DeidStatus(s): n for s, n in self._database.execute(query, (self._run,))})

    def outcomes(self) -> Iterator[DeidOutcome]:
        """Yields this run's: the withheld, the skipped, the held, then the most blanked first."""
        query = """SELECT outcome FROM files WHERE run = ?
            ORDER BY status = 'released', status DESC, blanked DESC, rowid"""
        return (_decoded(row) for (row,) in self._database.execute(query, (self._run,)))


@contextmanager
def open_run_record(folder: Path) -> Iterator[sqlite3.Connection]:
    path = folder / RUN_RECORD
    path.touch(mode=0o600)
    with closing(sqlite3.connect(path)) as database:
        try:
            database.executescript(_TABLES)
            yield database
        except sqlite3.DatabaseError as error:
            raise OutputError(f"cannot keep the record of this run in {folder}: {error}") from None


def picture_path(output: str) -> str:
    """Gives the path of a released image's picture within the summary's folder."""
    place = PurePosixPath(output)
    return f"pictures/{place.parts[0]}/{place.stem}.jpg"


def write_summary(
    result: DeidResult, outcomes: Iterable[DeidOutcome], source: str, dest: str
) -> None:
    folder = result.summary.parent
    for stale in folder.glob("page-*.html"):
        stale.unlink()
    texts = [released for released in (result.reports, result.table) if released]
    rows = [
        DeidOutcome(where, DeidStatus.WITHHELD, reason=why)
        for t in texts
        for where, why in t.withheld
        if why != REPORT_WAITS
    ]
    listed = _with_rows((o for o in outcomes if o.status is not DeidStatus.DUPLICATE), rows)
    entries = result.counts.total() - result.counts[DeidStatus.DUPLICATE] + len(rows)
    pages = [result.summary.name]
    pages += [f"page-{number + 1}.html" for number in range(1, -(-entries // _PER_PAGE))]

    environment = templates_of("sidemark.deid", "sidemark.audit")
    template = environment.get_template("deid.html")
    for number, name in enumerate(pages):
        shown = list(islice(listed, _PER_PAGE))
        pictures = {o.cleaned: picture_path(o.cleaned) for o in shown if o.cleaned}
        page = template.render(
            counts={status.value: result.counts[status] for status in DeidStatus},
            held=result.held,
            waits=REPORT_WAITS,
            review=result.review,
            texts=texts,
            source=source,
            dest=dest,
            pages=pages,
            number=number,
            outcomes=shown,
            pictures={
                name: picture for name, picture in pictures.items() if (folder / picture).exists()
            },
        )
        with atomic_write(folder / name) as file:
            file.write(page.encode())


def _decoded(row: str) -> DeidOutcome:
    fields = json.loads(row)
    boxes = {name: tuple(map(tuple, fields[name])) for name in ("blanked", "kept")}
    return DeidOutcome(**fields | boxes | {"status": DeidStatus(fields["status"])})


def _with_rows(outcomes: Iterator[DeidOutcome], rows: list[DeidOutcome]) -> Iterator[DeidOutcome]:
    # Withheld reports go after the withheld files.
    for outcome in outcomes:
        if outcome.status is not DeidStatus.WITHHELD:
            yield from chain(rows, [outcome], outcomes)
            return
        yield outcome
    yield from rows
