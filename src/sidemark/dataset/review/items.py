"""A label table as the images to review, those with contradicted labels first."""

import hashlib
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sidemark.dataset.contradictions import contradictions
from sidemark.dataset.review.answers import Boxes, Labels
from sidemark.dataset.review.corrections import REVIEW_ID, STATE, as_it_was
from sidemark.dataset.table import COLUMNS, Row
from sidemark.labels import LabelError, file_of
from sidemark.tables import read_table

_EMPTY = dict.fromkeys(COLUMNS, "")


@dataclass(slots=True)
class Item:
    id: int
    """From the file's name, which may itself name a patient and so stays out of addresses."""
    file: str
    split: str
    study_uid: str
    original: Labels
    current: Labels
    proposed_boxes: Boxes
    written: str
    """The id of the review that its row holds."""
    doubt: str = ""
    """Why its original label may be wrong."""
    place: int = 0


@dataclass(frozen=True)
class Items:
    ordered: list[Item]
    by_id: dict[int, Item]
    splits: list[str]
    has_side: bool


def id_of(file: str) -> int:
    """Of 53 bits, which JSON's readers can hold."""
    return int.from_bytes(hashlib.sha256(file.encode()).digest()[:8]) >> 11


def read_items(path: Path) -> Items:
    table = read_table(path, ["file"], strict=True)
    if REVIEW_ID not in table.columns:
        _refuse_taken_names(path, table.columns)
    by_id: dict[int, Item] = {}
    doubted: list[Row] = []
    for line, row in table:
        try:
            item = _item(row)
        except ValueError as error:
            raise LabelError(f"{path}, line {line}: {error}") from None
        if by_id.setdefault(item.id, item) is item:
            doubted += (each.row for each in contradictions([_EMPTY | as_it_was(row)]))
    first = []
    for contradiction in contradictions(doubted):
        first.append(by_id[id_of(file_of(contradiction.row))])
        first[-1].doubt = contradiction.reason
    ordered = first + [item for item in by_id.values() if not item.doubt]
    for place, item in enumerate(ordered):
        item.place = place
    splits = sorted({item.split for item in ordered} - {""})
    return Items(ordered, by_id, splits, "side" in table.columns)


def _refuse_taken_names(path: Path, columns: tuple[str, ...]) -> None:
    for name in (STATE, *(f"original_{column}" for column in Labels().cells())):
        if name in columns:
            raise LabelError(f"{path}: reviews would overwrite the column '{name}'; rename it")


def _item(row: Row) -> Item:
    file, current, before = file_of(row), Labels.of(row), as_it_was(row)
    proposed: Boxes = ()
    if cell := row.get("proposed_boxes"):
        with suppress(ValueError):  # they are only an offer
            proposed = Labels.of({"boxes": cell}).boxes
    return Item(
        id_of(file),
        file,
        sys.intern(row.get("split", "").lower()),
        row.get("study_instance_uid", ""),
        current if before is row else Labels.of(before),
        current,
        proposed,
        row.get(REVIEW_ID, ""),
    )
