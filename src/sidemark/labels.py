"""The label table's file format and words, for every job that reads one."""

import csv
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from sidemark.errors import SidemarkError
from sidemark.laterality.reading import Box, Limbs

BODY_PARTS = (
    "hand", "forearm", "elbow", "humerus", "shoulder", "pelvis", "hip",
    "femur", "knee", "tibia", "ankle", "foot", "trunk",
)  # fmt: skip
VIEWS = ("frontal", "lateral", "oblique")
LIMBS = {limbs.value: limbs for limbs in Limbs} | {
    "one-and-part": Limbs.UNCLEAR,
    "multiple-views": Limbs.UNCLEAR,
}
MARKERS = ("L", "R", "both", "none", "other", "unsure")
SPLITS = ("train", "validation", "test", "external")
MAX_BYTES = 500_000_000


class LabelError(SidemarkError):
    """A label table cannot be used. The message names the file, the line and the cause."""


def read_rows(table: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its cell in every column."""
    try:
        if table.stat().st_size > MAX_BYTES:
            raise LabelError(f"{table}: larger than {MAX_BYTES // 10**6} MB")
        lines = table.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        start, separator, names = _header(table, lines)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        for cells in reader:
            line, cells = start + reader.line_num, [cell.strip() for cell in cells]
            if any(cells[len(names) :]):
                raise LabelError(f"{table}, line {line}: more cells than the header has columns")
            if any(cells) and _names(cells) != names:
                yield line, dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
    except UnicodeDecodeError:
        raise LabelError(f"{table}: not UTF-8 text; save it as 'CSV UTF-8'") from None
    except (OSError, csv.Error) as error:
        raise LabelError(f"{table}: {getattr(error, 'strerror', error)}") from None


def _header(table: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Spreadsheets put titles above the header, and choose the separator by country."""
    for number, line in enumerate(lines[:50], 1):
        for separator in ",;\t|":
            names = _names(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
            if "file" in names:
                if twice := {name for name in names if name and names.count(name) > 1}:
                    raise LabelError(f"{table}: the column '{min(twice)}' appears twice")
                return number, separator, names
    raise LabelError(f"{table}: no header row with a 'file' column")


def _names(cells: list[str]) -> list[str]:
    return list(map(column_name, cells))


def column_name(heading: str) -> str:
    return "_".join(heading.lower().replace("-", " ").split())


def file_of(row: Mapping[str, str]) -> str:
    """Relative to the table's folder, unless it is absolute."""
    if not row.get("file"):
        raise ValueError("'file' is empty")
    return row["file"].replace("\\", "/")


def split_of(row: Mapping[str, str]) -> str | None:
    """None only in a table without the column."""
    if row.get("split") == "":
        raise ValueError(f"'split' is empty; use one of {', '.join(SPLITS)}")
    return choice(row, "split", SPLITS)


def boxes_of(row: Mapping[str, str]) -> tuple[tuple[str, Box], ...]:
    return tuple(_box(text) for text in row.get("boxes", "").split(";") if text.strip())


def choice(row: Mapping[str, str], column: str, allowed: Collection[str]) -> str | None:
    if not (cell := row.get(column, "")):
        return None
    for value in allowed:
        if value.lower() == cell.lower():
            return value
    raise ValueError(f"'{column}' is '{cell}'; use one of {', '.join(allowed)}")


def _box(text: str) -> tuple[str, Box]:
    letter, *numbers = text.upper().split()
    problem = ValueError(f"the box '{text.strip()}' is not of the form 'L x0 y0 x1 y1'")
    try:
        x0, y0, x1, y1 = (round(float(number)) for number in numbers)
    except (ValueError, OverflowError):
        raise problem from None
    if letter not in ("L", "R") or x1 <= x0 or y1 <= y0:
        raise problem
    return letter, (x0, y0, x1, y1)
