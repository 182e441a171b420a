"""Defines a reviewer's labels for one image, and where two reviewers agree."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from sidemark.errors import SettingError
from sidemark.labels import BODY_PARTS, MARKERS, VIEWS, Boxes, boxes_cell, boxes_of
from sidemark.laterality.witnesses import Box, Limbs, overlap

CHOICES = {
    "marker": MARKERS,
    "body_part": (*BODY_PARTS, "other"),
    "view": VIEWS,
    "limbs": tuple(limbs.value for limbs in Limbs),
    "fracture": ("0", "1"),
    "side": ("L", "R", "both"),
}
LABEL_COLUMNS = (*CHOICES, "boxes")
_MOST_BOXES = 50
_SPELLINGS = {
    column: {value.lower(): value for value in values} for column, values in CHOICES.items()
}
_SPELLINGS["fracture"] |= {"no": "0", "false": "0", "0.0": "0", "yes": "1", "true": "1", "1.0": "1"}
_RULED_OUT = {"L": {"R"}, "R": {"L"}, "none": {"L", "R"}, "other": {"L", "R"}}

_SAME_BOX = 0.5  # the intersection over union from which two boxes of one letter are the same box


@dataclass(frozen=True, slots=True)
class Labels:
    """Holds one image's labels. An empty label is one that is not known."""

    marker: str = ""
    body_part: str = ""
    view: str = ""
    limbs: str = ""
    fracture: str = ""
    side: str = ""  # the limb's, which only some tables have beside the marker
    boxes: Boxes = ()

    @classmethod
    def of(cls, cells: Mapping[str, str]) -> Self:
        """Reads cells, keeping a table's own words. Bad boxes raise `ValueError`."""
        words = {column: _spelt(column, cells.get(column, "")) for column in CHOICES}
        return cls(**words, boxes=tuple(sorted(boxes_of(cells))))

    def cells(self) -> dict[str, str]:
        words = {column: getattr(self, column) for column in CHOICES}
        return words | {"boxes": boxes_cell(self.boxes)}


@dataclass(frozen=True)
class BoxMatch:
    """Pairs a box of each reviewer's, or holds one that has no partner."""

    letter: str
    first: Box | None
    second: Box | None
    overlap: float = 0

    @property
    def agrees(self) -> bool:
        return self.overlap >= _SAME_BOX


@dataclass(frozen=True)
class Agreement:
    """Measures agreement on one column, over the images where either reviewer gave it."""

    column: str
    images: int
    agreed: int
    kappa: float | None  # None for boxes, and where both always gave one and the same value
    corrected: int  # images where either reviewer departed from the original label
    corrected_alike: int


def options(column: str, known: Iterable[Labels]) -> list[str]:
    """Lists what may be answered: Sidemark's words, and those that this image already has."""
    return list(dict.fromkeys([*CHOICES[column], *(getattr(each, column) for each in known), ""]))


def check(answer: Labels, known: Iterable[Labels], width: int, height: int) -> None:
    known = list(known)
    for column in CHOICES:
        if getattr(answer, column) not in options(column, known):
            raise SettingError(f"'{column}' must be one of {', '.join(CHOICES[column])}")
    if len(answer.boxes) > _MOST_BOXES:
        raise SettingError(f"an image can have at most {_MOST_BOXES} boxes")
    letters = {letter for letter, _ in answer.boxes}
    is_new = all((each.marker, each.boxes) != (answer.marker, answer.boxes) for each in known)
    if answer.marker == "both" and len(letters) == 1 and is_new:
        raise SettingError(f"the marker is 'both', but only {letters.pop()} has a box")
    for letter, (x0, y0, x1, y1) in answer.boxes:
        if letter in _RULED_OUT.get(answer.marker, ()):
            raise SettingError(f"a box says {letter}, but the marker is '{answer.marker}'")
        if x1 <= 0 or y1 <= 0 or x0 >= width or y0 >= height:
            raise SettingError(f"a box lies outside the image of {width} by {height} pixels")


def match_boxes(first: Boxes, second: Boxes) -> list[BoxMatch]:
    """Pairs each box with at most one of the same letter that it touches, the closest first."""
    pairs = [
        (overlap(one, other), i, j)
        for i, (letter, one) in enumerate(first)
        for j, (others_letter, other) in enumerate(second)
        if letter == others_letter
    ]
    firsts, seconds, matches = dict(enumerate(first)), dict(enumerate(second)), []
    for shared, i, j in sorted(pairs, reverse=True):
        if shared and i in firsts and j in seconds:
            matches.append(BoxMatch(*firsts.pop(i), seconds.pop(j)[1], shared))
    matches += (BoxMatch(letter, box, None) for letter, box in firsts.values())
    return matches + [BoxMatch(letter, None, box) for letter, box in seconds.values()]


def differences(first: Labels, second: Labels) -> tuple[str, ...]:
    return tuple(column for column in LABEL_COLUMNS if not _alike(column, first, second))


def common_ground(first: Labels, second: Labels) -> Labels:
    """Gives the labels that both gave, and each box that both drew, halfway between the two."""
    matches = match_boxes(first.boxes, second.boxes)
    boxes = [
        (match.letter, _halfway(match.first, match.second))
        for match in matches
        if match.first and match.second and match.agrees
    ]
    shared = {c: getattr(first, c) for c in CHOICES if getattr(first, c) == getattr(second, c)}
    return replace(Labels(**shared), boxes=tuple(sorted(boxes)))


def cohens_kappa(ratings: Sequence[tuple[str, str]]) -> float | None:
    count, agreed = len(ratings), sum(one == other for one, other in ratings)
    firsts, seconds = Counter(one for one, _ in ratings), Counter(other for _, other in ratings)
    by_chance = sum(times * seconds[value] for value, times in firsts.items())
    return (agreed * count - by_chance) / (count**2 - by_chance) if by_chance < count**2 else None


def agreement(column: str, images: Sequence[tuple[Labels, Labels, Labels]]) -> Agreement:
    """Measures a column, from each image's original labels and two reviewers' in a fixed order."""
    given = [each for each in images if getattr(each[1], column) or getattr(each[2], column)]
    corrected = [
        (one, other)
        for original, one, other in images
        if not (_alike(column, original, one) and _alike(column, original, other))
    ]
    ratings = [(getattr(one, column), getattr(other, column)) for _, one, other in given]
    return Agreement(
        column,
        len(given),
        sum(_alike(column, one, other) for _, one, other in given),
        None if column == "boxes" else cohens_kappa(ratings),
        len(corrected),
        sum(_alike(column, one, other) for one, other in corrected),
    )


def _spelt(column: str, cell: str) -> str:
    return _SPELLINGS[column].get(cell.lower()) or sys.intern(cell)


def _alike(column: str, first: Labels, second: Labels) -> bool:
    if getattr(first, column) == getattr(second, column):
        return True
    return column == "boxes" and all(m.agrees for m in match_boxes(first.boxes, second.boxes))


def _halfway(one: Box, other: Box) -> Box:
    x0, y0, x1, y1 = ((mine + theirs) // 2 for mine, theirs in zip(one, other, strict=True))
    return x0, y0, x1, y1
