"""Reads the lines of text that are burnt into a radiograph, to hear what they say of its side.

General OCR would take ten times as long as the rest of an audit. These two small networks spell
Latin letters, and in other scripts know only the words for left and right.
"""

import math
import string
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from sidemark.dicom.radiograph import Gray
from sidemark.vision.finder import Network
from sidemark.vision.inputs import Floats, finder_input, scaled
from sidemark.vision.letters import probabilities
from sidemark.vision.model import SHIPPED
from sidemark.vision.runtime import load_network
from sidemark.vision.shapes import RotatedRect, components, points_of

LEFT, RIGHT = "左", "右"
"""What the word for a side is read as, in every script but the Latin."""
CHARACTERS = ("", " ", *string.ascii_uppercase, *string.digits, LEFT, RIGHT)
"""The first is the blank of connectionist temporal classification."""
CELL = 4
"""The detector's stride, and the recogniser's."""
TYPICAL_HEIGHT = 14
"""The detector gives a capital's height as the log of its ratio to this."""
LINE_HEIGHT = 28
MARGIN = 0.45
"""Above and below a line's capitals, as a share of their height."""
FLIPS = ((1, 1), (1, -1), (-1, 1), (-1, -1))
"""The ways in which a level line can lie, as steps down its rows and along its columns."""

_AREA = 640**2
_MOST_ENLARGEMENT = 1.5
_ON_A_LINE = 0.3
_MOST_LINES = 60
_LONGEST_LINE = 60 * LINE_HEIGHT
_SURELY_UPRIGHT = 0.9


@cache
def recogniser(folder: Path) -> Network:
    """Loads the recogniser once in a process, for objections and for de-identification."""
    return load_network(folder / "text_recogniser.onnx")


class TextReader:
    def __init__(self, folder: Path = SHIPPED) -> None:
        self._detector = load_network(folder / "text_detector.onnx")
        self._recogniser = recogniser(folder)

    def read(self, pixels: Gray) -> list[str]:
        """Gives each line in capitals, without accents or punctuation. It may hold a name."""
        spelt = (text for line in self.lines(pixels) for text in self._spell(pixels, line))
        return [text for text in spelt if text]

    def lines(self, pixels: Gray) -> list[RotatedRect]:
        """Finds the lines, each as tall as its capitals, the plainest first."""
        zoom = min(math.sqrt(_AREA / pixels.size), _MOST_ENLARGEMENT)
        small = scaled(pixels, zoom * max(pixels.shape))
        padded = np.pad(finder_input(small), [(0, -n % (4 * CELL)) for n in small.shape])
        logits, sizes = self._detector(padded[None])[0][0]
        found = []
        for window, region in components(logits > math.log(_ON_A_LINE / (1 - _ON_A_LINE))):
            chances = 1 / (1 + np.exp(-logits[window][region]))
            if chances.max() > 0.5:
                size = np.average(sizes[window][region], weights=chances)
                line = _line_through(points_of(region, window), chances, size)
                found.append((chances.sum(), line.zoomed(CELL / zoom)))
        return [line for _, line in sorted(found, key=lambda each: -each[0])[:_MOST_LINES]]

    def _spell(self, pixels: Gray, line: RotatedRect) -> Iterator[str]:
        """Spells the line as it lies, and again if it may be mirrored or upside down."""
        level = line_input(line_crop(pixels, line))
        logits, lies = self._recogniser(level[None])
        chances = probabilities(lies[0])
        if chances[0] > 1 - _SURELY_UPRIGHT:
            yield _decoded(logits[0])
        if chances[0] < _SURELY_UPRIGHT:
            down, along = FLIPS[1 + chances[1:].argmax()]
            upright = np.ascontiguousarray(level[::down, ::along])
            yield _decoded(self._recogniser(upright[None])[0][0])


def line_crop(pixels: Gray, line: RotatedRect) -> Gray:
    """Cuts out a line whose height is that of its capitals, with a margin, lying level."""
    grown = line.grown(line.height, MARGIN * line.height)
    crop = grown.cut(pixels, LINE_HEIGHT / grown.height)[:, :_LONGEST_LINE]
    return np.pad(crop, ((0, 0), (0, -crop.shape[1] % CELL)), "edge")


def line_input(crop: Gray) -> Floats:
    """Gives a line's local contrast, so that it reads alike over bone and over air."""
    values = crop.astype(np.float32)
    detail = values - cv2.blur(values, (15, 15))
    return np.asarray(detail / (cv2.blur(np.abs(detail), (21, LINE_HEIGHT)) + 2), np.float32)


def _line_through(cells: NDArray[np.intp], chances: Floats, size: float) -> RotatedRect:
    """Fits a line to the cells of its middle band, more finely than their grid."""
    height = TYPICAL_HEIGHT * math.exp(size) / CELL
    band = RotatedRect.around(cells)
    if band.length < 1.5 * height:  # a single character shows no direction
        band = replace(band, angle=0)
    else:
        _, axes = np.linalg.eigh(np.cov(cells.T, aweights=chances, bias=True))
        band = replace(band, angle=math.atan2(axes[1, 1], axes[0, 1]))
        band = replace(band, angle=(band.angle + math.pi / 4) % math.pi - math.pi / 4)
    along, across = band.offsets(cells).T
    middle = np.array([(along.min() + along.max()) / 2, np.average(across, weights=chances)])
    x, y = band.to_image(middle).tolist()
    return RotatedRect(x, y, float(np.ptp(along)) + 1, height, band.angle)


def _decoded(logits: Floats) -> str:
    best = logits.argmax(0)
    return " ".join("".join(CHARACTERS[i] for i in best[np.diff(best, prepend=0) != 0]).split())
