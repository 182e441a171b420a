"""The labels of one image that a reviewer can correct, to and from a table's cells."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from sidemark.dataset.table import boxes_cell
from sidemark.errors import SettingError
from sidemark.labels import BODY_PARTS, MARKERS, VIEWS, boxes_of
from sidemark.laterality.reading import Box, Limbs

Boxes = tuple[tuple[str, Box], ...]

CHOICES = {
    "marker": MARKERS,
    "body_part": (*BODY_PARTS, "other"),
    "view": VIEWS,
    "limbs": tuple(limbs.value for limbs in Limbs),
    "fracture": ("0", "1"),
    "side": ("L", "R", "both"),
}
COLUMNS = (*CHOICES, "boxes")
MOST_BOXES = 50
_SPELLINGS = {
    column: {value.lower(): value for value in values} for column, values in CHOICES.items()
}
_SPELLINGS["fracture"] |= {"no": "0", "false": "0", "0.0": "0", "yes": "1", "true": "1", "1.0": "1"}
_RULED_OUT = {"L": {"R"}, "R": {"L"}, "none": {"L", "R"}, "other": {"L", "R"}}


@dataclass(frozen=True, slots=True)
class Labels:
    """An empty label is one that is not known."""

    marker: str = ""
    body_part: str = ""
    view: str = ""
    limbs: str = ""
    fracture: str = ""
    side: str = ""
    """The limb's, which only some tables have beside the marker."""
    boxes: Boxes = ()

    @classmethod
    def of(cls, cells: Mapping[str, str]) -> Self:
        """A table's own word, such as `frontal+lateral`, is kept. Bad boxes raise `ValueError`."""
        words = {column: _spelt(column, cells.get(column, "")) for column in CHOICES}
        return cls(**words, boxes=tuple(sorted(boxes_of(cells))))

    def cells(self) -> dict[str, str]:
        words = {column: getattr(self, column) for column in CHOICES}
        return words | {"boxes": boxes_cell(self.boxes)}


def options(column: str, known: Iterable[Labels]) -> list[str]:
    """What may be answered: Sidemark's words, and those that this image already has."""
    return list(dict.fromkeys([*CHOICES[column], *(getattr(each, column) for each in known), ""]))


def check(answer: Labels, known: Iterable[Labels], width: int, height: int) -> None:
    known = list(known)
    for column in CHOICES:
        if getattr(answer, column) not in options(column, known):
            raise SettingError(f"'{column}' must be one of {', '.join(CHOICES[column])}")
    if len(answer.boxes) > MOST_BOXES:
        raise SettingError(f"an image can have at most {MOST_BOXES} boxes")
    for letter, (x0, y0, x1, y1) in answer.boxes:
        if letter in _RULED_OUT.get(answer.marker, ()):
            raise SettingError(f"a box says {letter}, but the marker is '{answer.marker}'")
        if x1 <= 0 or y1 <= 0 or x0 >= width or y0 >= height:
            raise SettingError(f"a box lies outside the image of {width} by {height} pixels")


def _spelt(column: str, cell: str) -> str:
    return _SPELLINGS[column].get(cell.lower()) or sys.intern(cell)
