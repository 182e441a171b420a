"""Changing some rows of a label table, and nothing else in it."""

import codecs
import csv
import io
import os
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from sidemark.archives.folder import stamp_of
from sidemark.dataset.folder import MANIFEST, DataSet
from sidemark.dataset.table import Row
from sidemark.errors import OutputError
from sidemark.store.private import private_file
from sidemark.tables import Table, column_name, read_table

Change = Callable[[Row], Row | None]
"""Gives the new row, or None to leave it."""


def rewrite(path: Path, change: Change) -> None:
    """A reader sees the old table or the new one, also after a power cut."""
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


def _rewrite_plain(path: Path, change: Change) -> None:
    """With its own title, headings, separator and permissions."""
    before = path.stat()
    table = read_table(path, ["file"], strict=True)
    changed = {
        line: {name: cell for name, cell in new.items() if cell != row.get(name)}
        for line, row in table
        if (new := change(row))
    }
    with private_file(path) as stream:
        with path.open("rb") as old:
            start = old.readline()
        encoding = "utf-8-sig" if start.startswith(codecs.BOM_UTF8) else "utf-8"
        text = io.TextIOWrapper(stream, encoding, newline="")
        _copy(table, changed, text, "\r\n" if start.endswith(b"\r\n") else "\n")
        text.detach().flush()
        os.fchmod(stream.fileno(), before.st_mode & 0o777)
        if before.st_gid in os.getgroups():
            os.fchown(stream.fileno(), -1, before.st_gid)
        os.fsync(stream.fileno())
        if stamp_of(path.stat()) != stamp_of(before):
            raise OutputError(f"{path.name} is being changed by another program")


def _copy(table: Table, changed: dict[int, Row], new: io.TextIOBase, ending: str) -> None:
    added = [*{name: 0 for row in changed.values() for name in row if name not in table.columns}]
    width, columns = len(table.columns), [*table.columns, *added]
    with table.path.open(encoding="utf-8-sig", newline="") as old:
        new.writelines(islice(old, table.header_line - 1))
        reader = csv.reader(old, delimiter=table.separator, skipinitialspace=True)
        writer = csv.writer(new, delimiter=table.separator, lineterminator=ending)
        for number, cells in enumerate(reader):
            cells = (cells + [""] * width)[:width]
            heading = number == 0 or _same_words(cells, table.headings)
            cells += added if heading else [""] * len(added)
            for name, cell in changed.get(table.header_line - 1 + reader.line_num, {}).items():
                cells[columns.index(name)] = cell
            writer.writerow(cells)


def _same_words(cells: list[str], headings: tuple[str, ...]) -> bool:
    """Tables that were pasted together repeat their header."""
    return all(column_name(a) == column_name(b) for a, b in zip(cells, headings, strict=True))
