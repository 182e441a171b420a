"""The label table: which images there are and what each shows."""

import csv
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Example:
    """One row. None stands for a label that the row does not give."""

    path: Path
    split: str
    group: str
    source: str
    marker: str | None
    boxes: tuple[tuple[str, Box], ...]
    body_part: str | None
    limbs: Limbs | None
    view: str | None
    style: str


def read_labels(table: Path) -> list[Example]:
    examples = []
    for line, row in _rows(table):
        try:
            examples.append(_example(row, table.parent))
        except ValueError as error:
            raise LabelError(f"{table}, line {line}: {error}") from None
    return examples


def hold_out(examples: list[Example], share: float) -> tuple[list[Example], list[Example]]:
    """The rows to learn from and those to calibrate on. No other split is ever used."""
    learn: list[Example] = []
    validation: list[Example] = []
    named = {example.group for example in examples if example.split == "validation"}
    for example in examples:
        if example.split in ("train", "validation"):
            # A hash keeps a patient on the same side when rows are added or reordered.
            drawn = not named and zlib.crc32(example.group.encode()) % 1000 < share * 1000
            (validation if drawn or example.group in named else learn).append(example)
    return learn, validation


def _rows(table: Path) -> Iterator[tuple[int, dict[str, str]]]:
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
                yield line, dict(zip(names, cells, strict=False))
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
    return ["_".join(cell.lower().replace("-", " ").split()) for cell in cells]


def _example(row: Mapping[str, str], folder: Path) -> Example:
    if not row.get("file"):
        raise ValueError("'file' is empty")
    split = _choice(row, "split", SPLITS) if "split" in row else "train"
    if split is None:
        raise ValueError(f"'split' is empty; use one of {', '.join(SPLITS)}")
    body_part = _choice(row, "body_part", (*BODY_PARTS, "other"))
    several_views = "+" in row.get("view", "")
    return Example(
        path=folder / row["file"].replace("\\", "/"),
        split=split,
        group=row.get("group") or row["file"],
        source=row.get("source", ""),
        marker=_choice(row, "marker", MARKERS),
        boxes=tuple(_box(text) for text in row.get("boxes", "").split(";") if text.strip()),
        body_part=None if body_part == "other" else body_part,
        limbs=LIMBS.get(_choice(row, "limbs", LIMBS) or ""),
        view=None if several_views else _choice(row, "view", VIEWS),
        style=row.get("style", "").lower(),
    )


def _choice(row: Mapping[str, str], column: str, allowed: Collection[str]) -> str | None:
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
