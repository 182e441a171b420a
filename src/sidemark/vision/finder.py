"""Proposes places that may hold a side letter, at every size."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sidemark.dicom.radiograph import Gray
from sidemark.vision.inputs import Floats, finder_input, scaled

Network = Callable[[Floats], Sequence[Floats]]
"""From a batch of one-channel images to each of a network's outputs."""

CELL = 8
TYPICAL_HEIGHT = 14
"""The finder gives a letter's height as the log of its ratio to this."""
_BORDER = 8
_LEAST_SCORE = 0.3
_MOST_PER_LEVEL = 64
_MOST_ENLARGEMENT = 1.25
"""A letter that needs more is too coarse to read."""


@dataclass(frozen=True)
class Candidate:
    """Holds a place that may show a letter, in the image's pixels."""

    x: float
    y: float
    height: float
    score: float

    def coincides(self, other: "Candidate") -> bool:
        small, large = sorted((self.height, other.height))
        return math.hypot(self.x - other.x, self.y - other.y) < 0.4 * large and large < 1.7 * small

    def repeats(self, other: "Candidate") -> bool:
        """Says whether the reader would see the same in both. Two letters together hold one."""
        small, large = sorted((self.height, other.height))
        return math.hypot(self.x - other.x, self.y - other.y) < 0.3 * small and large < 1.4 * small


class Level(NamedTuple):
    cells: Floats
    across: float  # the image's pixels for each of the level's
    down: float


def find(
    network: Network, pixels: Gray, pyramid: Sequence[int], most: int, *, latin: bool
) -> list[Candidate]:
    """Finds the likeliest places for L and R, or for the other alphabets' letters."""
    return likeliest(scan(network, pixels, pyramid), most, latin=latin)


def scan(network: Network, pixels: Gray, pyramid: Sequence[int]) -> list[Level]:
    """Runs the finder at each size.

    A level of the pyramid is the side of a square with the same area, so that a long, narrow image
    keeps its detail.
    """
    stretch = min(3, math.sqrt(max(pixels.shape) / min(pixels.shape)))
    levels, level = [], pixels
    for side in pyramid:
        long_side = min(side * stretch, _MOST_ENLARGEMENT * max(pixels.shape))
        level = scaled(level if max(level.shape) < max(pixels.shape) else pixels, long_side)
        cells = network(finder_input(np.pad(level, _BORDER))[None])[0][0]
        across, down = (pixels.shape[axis] / level.shape[axis] for axis in (1, 0))
        levels.append(Level(cells, across, down))
    return levels


def likeliest(levels: Iterable[Level], most: int, *, latin: bool) -> list[Candidate]:
    found = [
        Candidate((x - _BORDER) * across, (y - _BORDER) * down, height * down, score)
        for cells, across, down in levels
        for x, y, height, score in _likely_cells(cells, 0 if latin else 1)
    ]
    kept: list[Candidate] = []
    for candidate in sorted(found, key=lambda candidate: -candidate.score):
        if len(kept) < most and not any(candidate.repeats(other) for other in kept):
            kept.append(candidate)
    return kept


def _likely_cells(cells: Floats, channel: int) -> Iterable[tuple[float, float, float, float]]:
    """Gives each likely cell, and not only peaks: in a code, the next character may score more."""
    heat = cells[channel]
    floor = math.log(_LEAST_SCORE / (1 - _LEAST_SCORE))
    rows, columns = np.nonzero(heat > floor)
    for index in np.argsort(-heat[rows, columns])[:_MOST_PER_LEVEL]:
        row, column = int(rows[index]), int(columns[index])
        right, down, size = cells[2:, row, column].tolist()
        score = 1 / (1 + math.exp(-heat[row, column]))
        yield (column + right) * CELL, (row + down) * CELL, TYPICAL_HEIGHT * math.exp(size), score
