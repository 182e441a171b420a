"""Defines the one form in which pixels reach the models, and maps deep pixels to its 8 bits.

An image that uses its range is scaled as it is. One that does not, such as 12 bits stored as 16, is
stretched, and what lies beyond its bulk is squeezed but never clipped: markers live there.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from sidemark.errors import UnreadableError
from sidemark.laterality.witnesses import Box

Gray = NDArray[np.uint8]

Codes = NDArray[np.unsignedinteger[Any]]
Cell = TypeVar("Cell", bound=np.unsignedinteger[Any])
PerCode = NDArray[np.floating[Any]]  # one number for each code that a pixel can hold

BLANK = "the image is blank: every pixel has the same value"

_TAIL = 0.005
_FEWEST_LEVELS = 32
"""A bulk of fewer values is a flat background, and stretching it would only magnify noise."""
_STRETCHED_BULK = (20, 220)
_SHARES = (0.25, 0.4)
"""The bulk's share of the range: fully stretched below the first, untouched above the second."""


@dataclass(frozen=True, eq=False)
class Radiograph:
    pixels: Gray  # in the stored orientation, dense matter bright, with no window applied
    overlay: Gray | None = None
    """All overlay planes, 255 on 0 and the size of `pixels`; None if there are none."""
    reduced_from: tuple[int, int] | None = None
    """The stored rows and columns, where `pixels` were asked for with less detail."""

    def stored_box(self, box: Box) -> Box:
        """Gives where a box on `pixels` lies in the file's own."""
        height, width = self.pixels.shape
        rows, columns = self.reduced_from or (height, width)
        x0, x1 = (x * columns // width for x in box[::2])
        y0, y1 = (y * rows // height for y in box[1::2])
        return x0, y0, x1, y1


def halved(cells: NDArray[Cell]) -> NDArray[Cell]:
    """Gives the mean of each two by two pixels, without an odd last row or column."""
    height, width = (length // 2 for length in cells.shape)
    even = cells[: 2 * height, : 2 * width]
    return np.asarray(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA), cells.dtype)


def histogram(codes: Codes, bits: int | None = None) -> PerCode:
    """Counts each code of so many bits, or else each that a cell can hold."""
    size = 2 ** min(bits or 16, 8 * codes.itemsize)
    return cv2.calcHist([codes], [0], None, [size], [0, size]).ravel().astype(np.float64)


def looked_up(table: Gray, codes: Codes) -> Gray:
    """Gives `table[codes]`, without NumPy's copy of the image in 64 bits."""
    return np.asarray(cv2.LUT(codes, np.resize(table, 2 ** (8 * codes.itemsize))), np.uint8)


def luminance(rgb: Codes) -> Codes:
    return np.asarray(cv2.cvtColor(np.ascontiguousarray(rgb), cv2.COLOR_RGB2GRAY), rgb.dtype)


def tone_table(brightness: PerCode, counts: PerCode, *, always_stretch: bool = False) -> Gray:
    """Gives each code's gray, from how bright it is on any scale and how many pixels hold it."""
    used = brightness[counts > 0]
    if used.size == 0 or used.min() == used.max():
        raise UnreadableError(BLANK)
    low, high = _bulk(used, counts[counts > 0])
    full_range = np.ptp(brightness)
    scaled = (brightness - brightness.min()) * (255 / full_range)
    weight = 1 if always_stretch else np.interp((high - low) / full_range, _SHARES, (1, 0))

    dark, bright = _STRETCHED_BULK
    gain = (bright - dark) / (high - low)
    stretched = (
        dark
        + gain * (brightness.clip(low, high) - low)
        + _squeeze(gain * (brightness - high), gain * (used.max() - high), 255 - bright)
        - _squeeze(gain * (low - brightness), gain * (low - used.min()), dark)
    )
    tones = weight * stretched + (1 - weight) * scaled
    return np.asarray(np.rint(tones).clip(0, 255), np.uint8)


def _bulk(brightness: PerCode, counts: PerCode) -> tuple[float, float]:
    """Gives the anatomy's range. Burnt-in letters and masks sit at the extremes, in any amount."""
    darkest, brightest = float(brightness.min()), float(brightness.max())
    order = np.argsort(brightness)
    inner = order[(brightness[order] > darkest) & (brightness[order] < brightest)]
    if inner.size:
        below = np.cumsum(counts[inner]) / counts[inner].sum()
        first, last = np.searchsorted(below, (_TAIL, 1 - _TAIL))
        low, high = float(brightness[inner[first]]), float(brightness[inner[last]])
        if last - first >= _FEWEST_LEVELS and low < high:
            return low, high
    return darkest, brightest


def _squeeze(excess: PerCode, largest: float, room: int) -> PerCode:
    """Fits gray levels from 0 to `largest` into `room`, and never magnifies them."""
    excess = excess.clip(0, largest)
    if largest <= room:
        return excess
    squeezed = room * np.log1p(excess / room * 4) / np.log1p(largest / room * 4)
    return np.asarray(np.minimum(excess, squeezed))
