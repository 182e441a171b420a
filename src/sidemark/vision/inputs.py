"""Turns pixels into each network's input. Training and inference share every function here."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from sidemark.dicom.radiograph import Gray, halved

Floats = NDArray[np.float32]

_NEIGHBOURHOOD = (25, 25)


def scaled(pixels: Gray, long_side: float) -> Gray:
    """Gives the whole image at another size, with its aspect ratio kept."""
    factor = long_side / max(pixels.shape)
    height, width = (max(1, round(length * factor)) for length in pixels.shape)
    # Exact halving has a fast path, and what remains is too small a step to alias.
    while pixels.shape[0] >= 2 * height and pixels.shape[1] >= 2 * width:
        pixels = halved(pixels)
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR))


def anatomy_input(pixels: Gray, size: int) -> Floats:
    """Puts the whole image, standardised, in the middle of a square."""
    small = scaled(pixels, size).astype(np.float32)
    square = np.zeros((size, size), np.float32)
    top, left = ((size - length) // 2 for length in small.shape)
    square[top : top + small.shape[0], left : left + small.shape[1]] = small - small.mean()
    return square / np.float32(small.std() + 2)


def equalised(pixels: Gray, size: int) -> Gray:
    """Brings out a limb that is faint or under a cast, for a second look at the anatomy."""
    return np.asarray(cv2.createCLAHE(3, (2, 2)).apply(scaled(pixels, 2 * size)))


def finder_input(pixels: Gray) -> Floats:
    """Compresses local contrast, so that a faint letter weighs nearly as much as a bright one."""
    # Sums of bytes are faster than sums of floats.
    detail = pixels.astype(np.float32)
    detail -= cv2.boxFilter(pixels, cv2.CV_32F, _NEIGHBOURHOOD)
    spread = cv2.boxFilter(cv2.convertScaleAbs(detail), cv2.CV_32F, _NEIGHBOURHOOD)
    detail /= np.add(spread, 4, out=spread)
    return detail


def letter_crop(pixels: Gray, x: float, y: float, span: float, size: int) -> Gray:
    """Cuts a square of `span` image pixels around a point, at `size` pixels.

    What lies beyond the image is black, like collimation: repeating the edge would draw strokes.
    """
    reach = math.ceil(span / 2) + 2
    left, top = max(0, int(x) - reach), max(0, int(y) - reach)
    window = pixels[top : max(top + 1, int(y) + reach), left : max(left + 1, int(x) + reach)]
    if not window.size:
        return np.zeros((size, size), np.uint8)
    small = scaled(window, max(window.shape) * size / span) if span > 1.5 * size else window
    rows = []
    for axis, centre in ((1, x - left), (0, y - top)):
        shrink = small.shape[axis] / window.shape[axis]
        step = span / size * shrink
        rows.append((step, centre * shrink - step * (size - 1) / 2 - 0.5))
    matrix = np.array([[rows[0][0], 0, rows[0][1]], [0, rows[1][0], rows[1][1]]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(small, matrix, (size, size), flags=flags))


@dataclass(frozen=True)
class Lens:
    """Shows the reader a candidate with the letter enlarged, and its surroundings squeezed in.

    The surroundings tell RIGHT from RIBS and a side from an initial, and need less detail.
    """

    size: int
    """Of the network's input."""
    focus: float
    """The letter heights that the input would span at the magnification of its middle."""
    context: float
    """The letter heights that it does span."""

    @property
    def crop_size(self) -> int:
        return round(self.size * self.context / self.focus)

    def crop(self, pixels: Gray, x: float, y: float, height: float) -> Gray:
        return letter_crop(pixels, x, y, height * self.context, self.crop_size)

    def input(self, crop: Gray) -> Floats:
        """Gives a crop seen through the lens, and standardised on its middle."""
        places, softness = self._maps
        sharp = crop.astype(np.float32)
        values = cv2.remap(sharp, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        soft = cv2.GaussianBlur(sharp, (3, 3), 1)
        values += softness * (
            cv2.remap(soft, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) - values
        )
        margin = self.size // 3
        mean, deviation = cv2.meanStdDev(values[margin:-margin, margin:-margin])
        standard = (values - mean.item()) / (deviation.item() + 3)
        return np.asarray(3 * np.tanh(standard / 3), np.float32)

    @cached_property
    def _maps(self) -> tuple[Floats, Floats]:
        """Maps each input pixel to its place in the crop, and its smoothing against aliasing."""
        unit = (np.indices((self.size, self.size)).T + 0.5) / self.size * 2 - 1
        squeeze = np.minimum((unit**2).sum(-1), 1) * (self.context / self.focus - 1)
        places = unit * (1 + squeeze[..., None]) * self.size / 2 + (self.crop_size - 1) / 2
        softness = np.minimum(2 * squeeze, 1)
        return np.ascontiguousarray(places, np.float32), np.ascontiguousarray(softness, np.float32)
