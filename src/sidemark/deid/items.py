"""Describes the cleaned images and reports that a person can review, and keeps them for that.

They name patients, so they are kept with the summary.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from sidemark.deid.doubts import PixelDoubt
from sidemark.deid.reports.cleaned import CleanedReport
from sidemark.laterality.witnesses import Box

_TABLES = """
CREATE TABLE IF NOT EXISTS items (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, patient TEXT, accession TEXT,
    state TEXT, item TEXT);
CREATE INDEX IF NOT EXISTS items_by_state ON items (state, id);
CREATE INDEX IF NOT EXISTS items_by_patient ON items (patient);
CREATE INDEX IF NOT EXISTS items_by_accession ON items (accession);
"""


class ItemState(StrEnum):
    HELD = "held"  # for a person
    RELEASED = "released"
    WITHHELD = "withheld"  # by a person


@dataclass(frozen=True, kw_only=True)
class _Item:
    name: str
    source: str  # its place in the input, which can name a patient
    patient: str  # the pseudonym, as is the accession number
    accession: str
    content: str
    """A hash under the key, which its copies share."""
    state: ItemState = ItemState.HELD
    reason: str | None = None  # why it is not released
    id: int = 0


@dataclass(frozen=True, kw_only=True)
class ImageItem(_Item):
    """Describes a cleaned DICOM file, whose `name` is its place in the output."""

    kind: Literal["image"] = "image"
    uid: str
    """Its study's folder and its new SOP Instance UID, which a transcoded copy shares."""
    size: tuple[int, int] | None = None  # columns and rows. A presentation state has none
    blanked: tuple[Box, ...] = ()
    kept: tuple[Box, ...] = ()
    doubts: tuple[PixelDoubt, ...] = ()
    decided: str = ""  # the time of the decision that its file follows


@dataclass(frozen=True, kw_only=True)
class ReportItem(_Item):
    kind: Literal["report"] = "report"
    cleaned: CleanedReport
    released: str | None = None  # the text that reports.csv holds


Item = ImageItem | ReportItem
_ITEM: TypeAdapter[Item] = TypeAdapter(Annotated[Item, Field(discriminator="kind")])


class Items:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        database.executescript(_TABLES)

    def save(self, item: Item) -> None:
        # By way of `json`, since a file's name need not be UTF-8.
        fields = _ITEM.dump_python(item, exclude={"id"})
        self.database.execute(
            "INSERT INTO items (name, patient, accession, state, item) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT (name) DO UPDATE SET state = excluded.state, item = excluded.item",
            (item.name, item.patient, item.accession, item.state.value, json.dumps(fields)),
        )

    def forget(self, name: str) -> None:
        self.database.execute("DELETE FROM items WHERE name = ?", (name,))

    def named(self, name: str) -> Item | None:
        return next(self._where("name = ?", name), None)

    def numbered(self, number: int) -> Item | None:
        return next(self._where("id = ?", number), None)

    def of_patient(self, patient: str) -> list[Item]:
        return list(self._where("patient = ?", patient))

    def listed(self, state: ItemState, after: int, most: int) -> list[Item]:
        return list(self._where("state = ? AND id > ? ORDER BY id LIMIT ?", state, after, most))

    def mentioning(self, text: str) -> list[Item]:
        """Lists the items that may hold this value in some field."""
        return list(self._where("instr(item, ?)", json.dumps(text)))

    def has_image(self, column: Literal["patient", "accession"], pseudonym: str) -> bool:
        """Tells whether an image of theirs is released, or may yet be."""
        query = f"SELECT 1 FROM items WHERE {column} = ? AND state != ? AND name LIKE '%.dcm'"
        return bool(self.database.execute(query, (pseudonym, ItemState.WITHHELD)).fetchone())

    def counts(self) -> Counter[ItemState]:
        rows = self.database.execute("SELECT state, count(*) FROM items GROUP BY state")
        return Counter({ItemState(state): count for state, count in rows})

    def _where(self, condition: str, *values: str | int) -> Iterator[Item]:
        rows = self.database.execute(f"SELECT id, item FROM items WHERE {condition}", values)
        for number, fields in rows.fetchall():
            yield _ITEM.validate_python(json.loads(fields) | {"id": number})
