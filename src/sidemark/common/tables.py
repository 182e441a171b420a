"""Reads CSV files as people and spreadsheets save them, and writes them for spreadsheets."""

import csv
import io
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from sidemark.common.files import atomic_write
from sidemark.common.text import spreadsheet_cell
from sidemark.errors import SidemarkError

MAX_BYTES = 500_000_000
_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_NO_ROW = ("", "```")  # a table that was copied from a chat or a wiki ends in a Markdown fence
Rows = Iterable[Iterable[Any]]


class TableError(SidemarkError):
    """A table cannot be used. The message names the file, the line and the cause."""


@dataclass(frozen=True)
class Table:
    """Iterates, as often as wanted, over each row's last line number and its cell in every column.

    Cells are stripped. Empty rows and repeats of the header are passed over.
    """

    path: Path
    columns: tuple[str, ...]
    headings: tuple[str, ...]
    """They are the columns as the file spells them."""
    separator: str
    header_line: int
    aliases: Mapping[str, str] = field(default_factory=dict)
    strict: bool = False

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        width, line = len(self.columns), self.header_line
        with _opened(self.path) as file:
            body = islice(file, self.header_line, None)
            reader = csv.reader(
                body, delimiter=self.separator, skipinitialspace=True, strict=self.strict
            )
            try:
                for cells in reader:
                    line, cells = self.header_line + reader.line_num, list(map(str.strip, cells))
                    if any(cells[width:]):
                        problem = "more cells than the header has columns"
                        raise TableError(f"{self.path}, line {line}: {problem}")
                    if (
                        "".join(cells) not in _NO_ROW
                        and _names(cells, self.aliases) != self.columns
                    ):
                        cells += [""] * (width - len(cells))
                        yield line, dict(zip(self.columns, cells, strict=False))
            except csv.Error as error:
                problem = f"{error}; look for a stray quotation mark"
                raise TableError(f"{self.path}, line {line + 1}: {problem}") from None


def read_table(
    path: Path,
    any_of: Collection[str],
    *,
    aliases: Mapping[str, str] | None = None,
    strict: bool = False,
    max_bytes: int = MAX_BYTES,
) -> Table:
    """Find the table under the first row that has one of the columns `any_of`.

    Spreadsheets put titles above the header, and choose the separator by country. Columns are
    named by `column_name`, then renamed by `aliases`. `strict` refuses a quotation mark that is
    never closed, which otherwise joins the following rows into one cell.
    """
    aliases = aliases or {}
    with _opened(path) as file:
        if path.stat().st_size > max_bytes:
            raise TableError(f"{path}: larger than {max_bytes // 10**6:,} MB")
        for number, line in enumerate(islice(file, _TITLE_LINES), 1):
            for separator in _SEPARATORS:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                names = _names(cells, aliases)
                if any(name in any_of for name in names):
                    _refuse_repeats(path, names)
                    headings = tuple(map(str.strip, cells))
                    return Table(path, names, headings, separator, number, aliases, strict)
    wanted = " or ".join(f"'{name}'" for name in any_of)
    article = "an" if wanted[1] in "aeiou" else "a"
    raise TableError(f"{path}: no header row with {article} {wanted} column")


def write_csv(
    path: Path,
    rows: Rows,
    *,
    cell: Callable[[Any], object] | None = spreadsheet_cell,
    encoding: str = "utf-8-sig",
) -> None:
    """Replace `path` by a CSV file of these rows. A byte order mark is how Excel knows UTF-8."""
    with atomic_write(path) as file, io.TextIOWrapper(file, encoding, newline="") as stream:
        write_rows(stream, rows, cell=cell)


def write_rows(
    stream: TextIO | io.TextIOBase,
    rows: Rows,
    *,
    cell: Callable[[Any], object] | None = spreadsheet_cell,
    separator: str = ",",
    ending: str = "\r\n",
) -> None:
    """Write rows as CSV, with each value passed through `cell` so that it is never a formula.

    `cell=None` is for values that must be read back as they are.
    """
    writer = csv.writer(stream, delimiter=separator, lineterminator=ending)
    writer.writerows((map(cell, row) for row in rows) if cell else rows)


def csv_text(rows: Rows, *, first: bool = False) -> str:
    """Give rows as a piece of a download. The `first` has the byte order mark that Excel needs."""
    write_rows(text := io.StringIO(), rows)
    return "\ufeff" * first + text.getvalue()


def column_name(heading: str) -> str:
    return "_".join(heading.lower().replace("-", " ").split())


def _names(cells: list[str], aliases: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(aliases.get(name, name) for name in map(column_name, cells))


def _refuse_repeats(path: Path, names: tuple[str, ...]) -> None:
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise TableError(f"{path}: the column '{name}' appears twice")
        seen.add(name)


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise TableError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from None
    except (OSError, csv.Error) as error:
        raise TableError(f"{path}: {getattr(error, 'strerror', error)}") from None
