"""Finding the image that a new one repeats, even after lossy compression.

A coarse sketch finds the few candidates, and their pixels decide. Two exposures never pass, and
nor do two copies of one exposure with different letters typed on them.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np
from numpy.typing import NDArray

from sidemark.dicom.radiograph import Gray

_LEVELS_A_DEVIATION = 32
_TOLERANCE = 3
_CELL = 24
_BLOCK = 8
"""JPEG's own, whose mean it keeps best."""
_MOST_DIFFERENCE = 10
"""In gray levels, of any block."""


def sketch(pixels: Gray) -> str:
    """The size, and 8 by 8 tones that neither brightness nor contrast changes."""
    tones = cv2.resize(pixels.astype(np.float32), (8, 8), interpolation=cv2.INTER_AREA)
    scaled = (tones - tones.mean()) * _LEVELS_A_DEVIATION / max(float(tones.std()), 1.0)
    height, width = pixels.shape
    return f"{width}x{height} {np.rint(scaled).clip(-127, 127).astype(np.int8).tobytes().hex()}"


class Sketches:
    """A look-up takes about the same time, however many there are."""

    def __init__(self) -> None:
        self._cells: dict[tuple[str, tuple[int, ...]], dict[str, str]] = defaultdict(dict)

    def add(self, name: str, sketched: str) -> None:
        size, tones = _parsed(sketched)
        self._cells[size, tuple(_keyed(tones) // _CELL)][name] = sketched

    def like(self, sketched: str) -> Iterator[str]:
        size, tones = _parsed(sketched)
        reach = ({(t - _TOLERANCE) // _CELL, (t + _TOLERANCE) // _CELL} for t in _keyed(tones))
        for cell in product(*reach):
            for name, other in self._cells.get((size, cell), {}).items():
                if np.abs(_parsed(other)[1] - tones).max() <= _TOLERANCE:
                    yield name


def same_picture(one: Gray, other: Gray) -> bool:
    if one.shape != other.shape:
        return False
    first, second = _blocks(one), _blocks(other)
    return bool(np.abs(first - second).max() <= _MOST_DIFFERENCE)


def _blocks(pixels: Gray) -> NDArray[np.float32]:
    height, width = (max(length // _BLOCK, 1) for length in pixels.shape)
    means = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(means, np.float32)


def _parsed(sketched: str) -> tuple[str, NDArray[np.int64]]:
    size, tones = sketched.split()
    return size, np.frombuffer(bytes.fromhex(tones), np.int8).astype(np.int64)


def _keyed(tones: NDArray[np.int64]) -> NDArray[np.int64]:
    return tones.reshape(8, 8)[1::2, 1::2].ravel()
