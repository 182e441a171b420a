"""Encodes a data set's pictures, and tells which of them repeat another.

A perceptual hash finds the few images that an object may repeat, and their pixels decide. Two
exposures never pass for one, and nor do two copies of one with different letters typed on them.
"""

import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import cv2
import imagecodecs
import numpy as np
from numpy.typing import NDArray

from sidemark.dicom.radiograph import Gray

_LEVELS_A_DEVIATION = 32
_TOLERANCE = 3
_CELL = 24
_ENOUGH = 512  # pixels a side, for the hash
_BLOCK = 8  # JPEG's own, whose mean it keeps best
_MOST_DIFFERENCE = 10  # in gray levels, of any block
_PNG_FILTER_UP = 2


class DuplicateIndex:
    """Finds images by a like perceptual hash, in about the same time however many there are."""

    def __init__(self) -> None:
        self._cells: dict[tuple[str, tuple[int, ...]], dict[str, str]] = defaultdict(dict)

    def add(self, name: str, hashed: str) -> None:
        size, tones = _parsed(hashed)
        self._cells[size, tuple(_keyed(tones) // _CELL)][name] = hashed

    def like(self, hashed: str) -> Iterator[str]:
        size, tones = _parsed(hashed)
        reach = ({(t - _TOLERANCE) // _CELL, (t + _TOLERANCE) // _CELL} for t in _keyed(tones))
        for cell in product(*reach):
            for name, other in self._cells.get((size, cell), {}).items():
                if np.abs(_parsed(other)[1] - tones).max() <= _TOLERANCE:
                    yield name


def as_png(pixels: Gray) -> bytes:
    """Encodes with libdeflate, which no PNG library uses, in half the time of their quickest."""
    height, width = pixels.shape
    rows = np.full((height, 1 + width), _PNG_FILTER_UP, np.uint8)
    rows[0, 1:] = pixels[0]
    np.subtract(pixels[1:], pixels[:-1], out=rows[1:, 1:])
    parts = [b"\x89PNG\r\n\x1a\n"]
    for kind, content in (
        (b"IHDR", struct.pack(">2I5B", width, height, 8, 0, 0, 0, 0)),
        (b"IDAT", bytes(imagecodecs.deflate_encode(rows.tobytes(), level=1))),
        (b"IEND", b""),
    ):
        checksum = zlib.crc32(content, zlib.crc32(kind))
        parts += (len(content).to_bytes(4), kind, content, checksum.to_bytes(4))
    return b"".join(parts)


def from_png(png: bytes) -> Gray:
    return np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE), np.uint8)


def perceptual_hash(pixels: Gray) -> str:
    """Hashes an image to its size and 8 by 8 tones that neither brightness nor contrast changes."""
    # Halving in 8 bits is quick, and spares a copy of a full-size image in 32.
    small = pixels
    while min(small.shape) > _ENOUGH:
        even = small[: small.shape[0] // 2 * 2, : small.shape[1] // 2 * 2]
        small = np.asarray(cv2.resize(even, None, None, 0.5, 0.5, cv2.INTER_AREA), np.uint8)
    tones = cv2.resize(small.astype(np.float32), (8, 8), interpolation=cv2.INTER_AREA)
    scaled = (tones - tones.mean()) * _LEVELS_A_DEVIATION / max(float(tones.std()), 1.0)
    height, width = pixels.shape
    return f"{width}x{height} {np.rint(scaled).clip(-127, 127).astype(np.int8).tobytes().hex()}"


def same_picture(one: Gray, other: Gray) -> bool:
    if one.shape != other.shape:
        return False
    first, second = _blocks(one), _blocks(other)
    return bool(np.abs(first - second).max() <= _MOST_DIFFERENCE)


def _blocks(pixels: Gray) -> NDArray[np.float32]:
    height, width = (max(length // _BLOCK, 1) for length in pixels.shape)
    means = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(means, np.float32)


def _parsed(hashed: str) -> tuple[str, NDArray[np.int64]]:
    size, tones = hashed.split()
    return size, np.frombuffer(bytes.fromhex(tones), np.int8).astype(np.int64)


def _keyed(tones: NDArray[np.int64]) -> NDArray[np.int64]:
    return tones.reshape(8, 8)[1::2, 1::2].ravel()
