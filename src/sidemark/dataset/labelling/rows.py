"""Reads a label table as images to review, and writes the corrections back into their rows."""

import codecs
import csv
import hashlib
import io
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Self

from sidemark.archives.folder import stamp_of
from sidemark.common.files import atomic_write, sync_file
from sidemark.common.tables import Rows, Table, TableError, column_name, read_table, write_rows
from sidemark.dataset.folder import MANIFEST, DataSet
from sidemark.dataset.labelling.answers import LABEL_COLUMNS, Labels, common_ground, differences
from sidemark.dataset.labelling.journal import LabelReview
from sidemark.dataset.table import COLUMNS, REPORTED, Origin, Row, contradictions, set_label
from sidemark.errors import OutputError
from sidemark.labels import Boxes, errors_at, file_of

_STATE, REVIEW_ID = "review", "review_id"
_ORIGINAL_COLUMNS = (*LABEL_COLUMNS, *(f"{column}_from" for column in LABEL_COLUMNS))

_EMPTY = dict.fromkeys(COLUMNS, "")

Change = Callable[[Row], Row | None]  # gives the new row, or None to leave it


class ReviewState(StrEnum):
    OPEN = "open"
    WAITING = "waiting"  # for a second reviewer
    SINGLE = "single"  # one answer, where one is enough
    AGREED = "agreed"
    DISPUTED = "disputed"
    SETTLED = "settled"


@dataclass(frozen=True, slots=True)
class ReviewProgress:
    answers: tuple[LabelReview, ...] = ()
    """The latest of each of at most two reviewers. Once there are two, neither can change."""
    settlement: LabelReview | None = None
    state: ReviewState = ReviewState.OPEN

    def after(self, review: LabelReview, reviewers: int) -> "ReviewProgress":
        if self.latest and self.latest.sha256 != review.sha256:
            return ReviewProgress().after(review, reviewers)
        if review.kind == "settlement":
            return ReviewProgress(self.answers, review, ReviewState.SETTLED)
        answers = (*(each for each in self.answers if each.by != review.by), review)[-2:]
        if len(answers) == 2:
            differ = differences(answers[0].labels, answers[1].labels)
            return ReviewProgress(
                answers, None, ReviewState.DISPUTED if differ else ReviewState.AGREED
            )
        enough = reviewers == 1 or self.state is ReviewState.SINGLE
        return ReviewProgress(answers, None, ReviewState.SINGLE if enough else ReviewState.WAITING)

    def with_one_enough(self) -> Self:
        return (
            replace(self, state=ReviewState.SINGLE) if self.state is ReviewState.WAITING else self
        )

    @property
    def latest(self) -> LabelReview | None:
        return self.settlement or (self.answers[-1] if self.answers else None)

    @property
    def takes_answer(self) -> bool:
        """Tells whether the image still takes an answer, and not a settlement."""
        return len(self.answers) < 2

    def is_hidden(self, reviewers: int) -> bool:
        """Tells whether only its author is shown an answer. Where one is enough, all are."""
        return self.takes_answer and reviewers == 2

    @property
    def outcome(self) -> Labels | None:
        """Gives the labels that the table should hold, or None while the original ones do."""
        if self.state in (ReviewState.AGREED, ReviewState.DISPUTED):
            one, other = (answer.labels for answer in self.answers)
            agreed = common_ground(one, other)
            # A table's readers take boxes for all of the marker.
            return (
                replace(agreed, boxes=())
                if {"marker", "boxes"} & {*differences(one, other)}
                else agreed
            )
        decided = self.state in (ReviewState.SINGLE, ReviewState.SETTLED)
        return self.latest.labels if decided and self.latest else None

    def answer_of(self, person: str) -> LabelReview | None:
        return next((each for each in self.answers if each.by == person), None)

    def awaits(self, person: str) -> bool:
        return self.state is ReviewState.OPEN or (
            self.state is ReviewState.WAITING and self.answers[0].by != person
        )


UNREVIEWED = ReviewProgress()


@dataclass(slots=True)
class TableImage:
    id: int  # this is a hash of the file's name, which may name a patient and so stays out of URLs
    file: str
    split: str
    study_uid: str
    original: Labels
    current: Labels
    proposed_boxes: Boxes
    written: str  # the id of the review that its row holds
    report: tuple[str, ...]  # its cells in `REPORTED`
    doubt: str = ""  # why its original label may be wrong
    place: int = 0

    @property
    def report_in_doubt(self) -> bool:
        return bool(self.report[0]) and not self.original.fracture


@dataclass(frozen=True)
class TableImages:
    ordered: list[TableImage]
    by_id: dict[int, TableImage]
    splits: list[str]
    has_side: bool
    has_reports: bool


def read_images(path: Path) -> TableImages:
    table = read_table(path, ["file"], strict=True)
    if REVIEW_ID not in table.columns:
        _refuse_taken_names(path, table.columns)
    by_id: dict[int, TableImage] = {}
    doubted: list[Row] = []
    for line, row in table:
        with errors_at(path, line):
            item = _item(row)
        if by_id.setdefault(item.id, item) is item:
            doubted += (each.row for each in contradictions([_EMPTY | _original_row(row)]))
    first = []
    for contradiction in contradictions(doubted):
        first.append(by_id[id_of(file_of(contradiction.row))])
        first[-1].doubt = contradiction.reason
    ordered = first + [item for item in by_id.values() if not item.doubt]
    for place, item in enumerate(ordered):
        item.place = place
    splits = sorted({item.split for item in ordered} - {""})
    return TableImages(
        ordered, by_id, splits, "side" in table.columns, any(i.report[0] for i in ordered)
    )


def id_of(file: str) -> int:
    """Hashes a file's name to 53 bits, which JSON's readers can hold."""
    return int.from_bytes(hashlib.sha256(file.encode()).digest()[:8]) >> 11


def is_due(progress: ReviewProgress, written: str) -> bool:
    """Tells whether the row with this `review_id` is behind. Later edits to a row stay."""
    return bool(progress.latest and progress.latest.id != written and progress.outcome)


def corrected(row: Row, progress: ReviewProgress) -> Row:
    outcome = progress.outcome
    assert progress.latest and outcome
    original, new = _original_row(row), dict(row)
    for column in LABEL_COLUMNS:
        _set(new, column, outcome)
    originals = {
        f"original_{name}": original.get(name, "") for name in _ORIGINAL_COLUMNS if name in new
    }
    return new | {_STATE: progress.state, REVIEW_ID: progress.latest.id} | originals


def rewrite(path: Path, change: Change) -> None:
    """Changes a table's rows. A reader sees the old table or the new, also after a power cut."""
    try:
        if not os.access(path, os.W_OK):
            raise OutputError(f"{path.name} is missing or read-only")
        if path.name == "labels.csv" and (path.parent / MANIFEST).is_file():
            with DataSet.open(path.parent).editing() as rows:
                for row in rows.values():
                    row |= change(row) or {}
        else:
            _rewrite_plain(path.resolve(), change)
    except OSError as error:
        raise OutputError(f"cannot write {path.name}: {error.strerror}") from None


def _original_row(row: Row) -> Row:
    """Gives the row as it was before any review was written into it."""
    if not row.get(REVIEW_ID):
        return row
    return row | {
        name: row[f"original_{name}"] for name in _ORIGINAL_COLUMNS if f"original_{name}" in row
    }


def _set(row: Row, column: str, outcome: Labels) -> None:
    same = _holds(row, column, outcome)
    if same and not row.get(column):
        return
    cell = row[column] if same else outcome.cells()[column]  # in the table's own spelling
    if f"{column}_from" not in row:
        row[column] = cell
        return
    proposed = {"boxes": row.get("proposed_boxes", "")}
    accepted = column == "boxes" and cell and _holds(proposed, column, outcome)
    set_label(row, column, cell, Origin.PROPOSAL if accepted else Origin.REVIEW)


def _holds(row: Row, column: str, labels: Labels) -> bool:
    with suppress(ValueError):
        held = Labels.of({column: row.get(column, "")})
        return bool(getattr(held, column) == getattr(labels, column))
    return False


def _refuse_taken_names(path: Path, columns: tuple[str, ...]) -> None:
    for name in (_STATE, *(f"original_{column}" for column in Labels().cells())):
        if name in columns:
            raise TableError(f"{path}: reviews would overwrite the column '{name}'; rename it")


def _item(row: Row) -> TableImage:
    file, current, before = file_of(row), Labels.of(row), _original_row(row)
    proposed: Boxes = ()
    if cell := row.get("proposed_boxes"):
        with suppress(ValueError):  # they are only an offer
            proposed = Labels.of({"boxes": cell}).boxes
    return TableImage(
        id_of(file),
        file,
        sys.intern(row.get("split", "").lower()),
        row.get("study_instance_uid", ""),
        current if before is row else Labels.of(before),
        current,
        proposed,
        row.get(REVIEW_ID, ""),
        tuple(sys.intern(row.get(column, "")) for column in REPORTED),
    )


def _rewrite_plain(path: Path, change: Change) -> None:
    """Rewrites a table of the user's own, keeping its title, headings, separator and mode."""
    before = path.stat()
    table = read_table(path, ["file"], strict=True)
    changed = {
        line: {name: cell for name, cell in new.items() if cell != row.get(name)}
        for line, row in table
        if (new := change(row))
    }
    with atomic_write(path) as stream:
        with path.open("rb") as old:
            start = old.readline()
        encoding = "utf-8-sig" if start.startswith(codecs.BOM_UTF8) else "utf-8"
        text = io.TextIOWrapper(stream, encoding, newline="")
        ending = "\r\n" if start.endswith(b"\r\n") else "\n"
        with path.open(encoding="utf-8-sig", newline="") as lines:
            text.writelines(islice(lines, table.header_line - 1))
            rows = _changed_rows(table, lines, changed)
            write_rows(text, rows, cell=None, separator=table.separator, ending=ending)
        text.detach()
        os.fchmod(stream.fileno(), before.st_mode & 0o777)
        if before.st_gid in os.getgroups():
            os.fchown(stream.fileno(), -1, before.st_gid)
        sync_file(stream)
        if stamp_of(path.stat()) != stamp_of(before):
            raise OutputError(f"{path.name} is being changed by another program")


def _changed_rows(table: Table, lines: Iterable[str], changed: dict[int, Row]) -> Rows:
    added = [*{name: 0 for row in changed.values() for name in row if name not in table.columns}]
    width, columns = len(table.columns), [*table.columns, *added]
    reader = csv.reader(lines, delimiter=table.separator, skipinitialspace=True)
    for number, cells in enumerate(reader):
        cells = (cells + [""] * width)[:width]
        heading = number == 0 or _same_words(cells, table.headings)
        cells += added if heading else [""] * len(added)
        for name, cell in changed.get(table.header_line - 1 + reader.line_num, {}).items():
            cells[columns.index(name)] = cell
        yield cells


def _same_words(cells: list[str], headings: tuple[str, ...]) -> bool:
    # Tables that were pasted together repeat their header.
    return all(column_name(a) == column_name(b) for a, b in zip(cells, headings, strict=True))
