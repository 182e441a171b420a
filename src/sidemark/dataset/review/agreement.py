"""Where two reviewers differ, what they agree on, and how often."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sidemark.dataset.review.answers import CHOICES, COLUMNS, Boxes, Labels
from sidemark.laterality.reading import Box, overlap

SAME_BOX = 0.5
"""The intersection over union from which two boxes of one letter are the same box."""


@dataclass(frozen=True)
class Match:
    """A box of each reviewer's, or of only one."""

    letter: str
    first: Box | None
    second: Box | None
    overlap: float = 0

    @property
    def agrees(self) -> bool:
        return self.overlap >= SAME_BOX


@dataclass(frozen=True)
class Agreement:
    """On one column, over the images where either reviewer gave it."""

    column: str
    images: int
    agreed: int
    kappa: float | None
    """None for boxes, and where both always gave one and the same value."""
    corrected: int
    """Images where either reviewer departed from the original label."""
    corrected_alike: int


def match_boxes(first: Boxes, second: Boxes) -> list[Match]:
    """Each box with at most one of the same letter that it touches, the closest pairs first."""
    pairs = [
        (overlap(one, other), i, j)
        for i, (letter, one) in enumerate(first)
        for j, (others_letter, other) in enumerate(second)
        if letter == others_letter
    ]
    firsts, seconds, matches = dict(enumerate(first)), dict(enumerate(second)), []
    for shared, i, j in sorted(pairs, reverse=True):
        if shared and i in firsts and j in seconds:
            matches.append(Match(*firsts.pop(i), seconds.pop(j)[1], shared))
    matches += (Match(letter, box, None) for letter, box in firsts.values())
    return matches + [Match(letter, None, box) for letter, box in seconds.values()]


def differences(first: Labels, second: Labels) -> tuple[str, ...]:
    return tuple(column for column in COLUMNS if not _alike(column, first, second))


def common_ground(first: Labels, second: Labels) -> Labels:
    """The labels that both gave, and each box that both drew, halfway between the two."""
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
    """`images` holds the original labels, then always the same reviewer's, then the other's."""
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


def _alike(column: str, first: Labels, second: Labels) -> bool:
    if getattr(first, column) == getattr(second, column):
        return True
    return column == "boxes" and all(m.agrees for m in match_boxes(first.boxes, second.boxes))


def _halfway(one: Box, other: Box) -> Box:
    x0, y0, x1, y1 = ((mine + theirs) // 2 for mine, theirs in zip(one, other, strict=True))
    return x0, y0, x1, y1
