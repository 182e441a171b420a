"""Reads a table of orders from the RIS, as it was exported or as a spreadsheet saved it again."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from pathlib import Path

from sqlalchemy import Connection

from sidemark.common.tables import Table, TableError, read_table
from sidemark.common.text import counted
from sidemark.common.workers import Progress
from sidemark.dicom.descriptions.codes import by_word
from sidemark.dicom.descriptions.orders import read_procedure
from sidemark.dicom.descriptions.words import fold
from sidemark.laterality.orders import Order, OrderAction, id_digest
from sidemark.store import orders
from sidemark.store.connections import after_changing
from sidemark.store.scans import Root, under
from sidemark.store.sql import now
from sidemark.store.staleness import mark_stale

_ACCESSION = "accession_number"
_ALIASES = by_word(
    {
        _ACCESSION: """accession accessionnumber accession_no accession_no. accession_nr
            accession_nr. accession_num accession_# accession# accession_id acc_no acc_#
            acc_number"""
    }
)
_DESCRIPTIONS = (
    "description", "procedure_description", "exam_description", "order_description",
    "study_description", "requested_procedure_description", "procedure_name", "exam_name",
    "procedure", "exam", "procedure_code", "exam_code",
)  # fmt: skip
_SIDES = ("laterality", "side", "modifier")
_PATIENTS = ("patient_id", "patientid", "mrn")
_COMMENTS = re.compile(r"comment|reason|history|indication|notes?$")
_STATUSES = ("status", "order_status", "exam_status")
_CANCELLED = re.compile(
    r"(?!.*(NOT|NICHT|REQUEST|PENDING))"
    r"(.*(CANCEL|DISCONTINU|DELETE|VOID|STORN|ANN?UL|MAKULER)|(CA|DC|OC)$)"
)

_QUOTED = re.compile(r"""=\s*"(.*)"|'(.*)""")
_GROUPED = re.compile(r"([0-9]{1,3}([,.'\u2019\s])[0-9]{3}(?:\2[0-9]{3})*)(?:[.,]00?)?")
_DECIMAL = re.compile(r"([0-9]+)[.,]0+")
_SCIENTIFIC = re.compile(r"[0-9](?:[.,]([0-9]+))?E\+([0-9]{1,2})", re.IGNORECASE)
_TOO_LONG = re.compile(r"[1-9][0-9]{15,}")
"""A spreadsheet keeps 15 digits of a number, and turns the rest into zeros."""
_TOO_MANY_ROUND = 5
"""By chance, so many long numbers all end in 0 in one table of 100,000."""
_REMEDY = (
    "export the table again, and do not save it from a spreadsheet, or format the column as text"
)
_PAGE = 2000


@dataclass(frozen=True)
class OrdersRead:
    rows: int
    skipped: int  # rows with no accession number, or that ask for nothing
    studies: int  # of the audited source, whose accession number the table lists

    def summary(self) -> str:
        read = f"Read {counted(self.rows, 'order')}"
        if self.skipped:
            lacking = "with no accession number or no description"
            read += f", and passed over {counted(self.skipped, 'row')} {lacking}"
        if not self.studies:
            return f"{read}. No study has one: check that the table's numbers are the images'."
        return f"{read}. {counted(self.studies, 'study has', 'studies have')} one."


@dataclass(frozen=True)
class OrderTable:
    table: Table
    rows: int
    skipped: int

    def matched(self, db: Connection, root: Root) -> OrdersRead:
        return OrdersRead(self.rows, self.skipped, orders.count_ordered(db, under(root)))

    def store(self, db: Connection, progress: Progress) -> None:
        """Stores the orders, and marks the studies that they change. Commits as it goes.

        They replace those that an earlier table gave for the same accession numbers.
        """
        read_at, done = now(), 0
        listed = _orders(self.table, read_at)
        while page := list(islice(listed, _PAGE)):
            mark_stale(db, orders.files_ordered(orders.save_listed(db, page, read_at)))
            db.commit()
            progress("Reading orders", min(done := done + len(page), self.rows), self.rows)
        after_changing(db, done)
        for keys in orders.drop_outdated(db, read_at):
            mark_stale(db, orders.files_ordered(keys))
            db.commit()
        db.commit()


def check_order_table(path: str | Path) -> OrderTable:
    """Reads the whole table without storing it, and raises `TableError` if it cannot be trusted.

    An order that was passed over could let a wrong side through, so one bad number refuses all.
    """
    table = read_table(Path(path), [_ACCESSION], aliases=_ALIASES, strict=True)
    if set(_DESCRIPTIONS).isdisjoint(table.columns):
        raise TableError(f"{path}: the header row has no 'description' column")
    rows = skipped = 0
    endings: Counter[bool] = Counter()
    for spellings, *_ in _rows(table):
        rows, skipped = rows + bool(spellings), skipped + (not spellings)
        endings.update(each.endswith("0") for each in spellings if _TOO_LONG.fullmatch(each))
    if endings[True] >= _TOO_MANY_ROUND and not endings[False]:
        lost = "every accession number of over 15 digits ends in 0"
        raise TableError(f"{path}: {lost}, as when a spreadsheet has rounded them; {_REMEDY}")
    return OrderTable(table, rows, skipped)


def _orders(table: Table, read_at: datetime) -> Iterator[Order]:
    read = lru_cache(16_384)(read_procedure)  # an export repeats the texts of its catalogue
    for spellings, action, texts, row in _rows(table):
        # A spreadsheet may have formatted an ID as it does a number.
        ids = (each for name in _PATIENTS if row.get(name) for each in _unformatted(row[name]))
        patients = tuple(map(id_digest, ids))
        yield from (Order(n, action, read(*texts), read_at, patients=patients) for n in spellings)


def _rows(
    table: Table,
) -> Iterator[tuple[list[str], OrderAction, list[tuple[str, ...]], dict[str, str]]]:
    """Yields each row's accession number, unless it says nothing, with its texts by kind."""
    descriptions, sides, statuses = (
        [name for name in names if name in table.columns]
        for names in (_DESCRIPTIONS, _SIDES, _STATUSES)
    )
    comments = [name for name in table.columns if _COMMENTS.search(name)]
    for line, row in table:
        spellings = _spellings(row[_ACCESSION], table, line)
        texts = [tuple(row[name] for name in names) for names in (descriptions, sides, comments)]
        if any(_CANCELLED.match(fold(row[name])) for name in statuses):
            yield spellings, OrderAction.CANCEL, texts, row
        else:
            yield spellings if any(map(any, texts)) else [], OrderAction.NEW, texts, row


def _spellings(cell: str, table: Table, line: int) -> list[str]:
    """Gives what an accession number may have been before a spreadsheet formatted it."""
    cell = _unformatted(cell)[0]
    if len(cell) > orders.LONGEST_NUMBER or "\0" in cell:
        problem = "is too long, or holds a NUL"
        raise TableError(f"{table.path}, line {line}: the accession number {problem}")
    spellings = _unformatted(cell)
    if number := _SCIENTIFIC.fullmatch(cell):
        if len(number[1] or "") != int(number[2]):
            lost = "a spreadsheet has rounded the accession number, as in 1.23E+11"
            raise TableError(f"{table.path}, line {line}: {lost}; {_REMEDY}")
        spellings = [f"{Decimal(cell.replace(',', '.')):f}"]
    return [each for each in spellings if orders.accession_key(each)]


def _unformatted(cell: str) -> list[str]:
    """Gives a cell without a spreadsheet's quotes, and a number also without its separators."""
    if quoted := _QUOTED.fullmatch(cell):
        cell = (quoted[1] or quoted[2] or "").strip()
    number = _GROUPED.fullmatch(cell) or _DECIMAL.fullmatch(cell)
    return [cell, re.sub(r"\D", "", number[1])] if number else [cell]
