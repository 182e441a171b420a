"""Swaps a whole radiograph's marker for a simulated one."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from sidemark.dicom.radiograph import Gray
from sidemark.training.labels import Example
from sidemark.training.marker_scenes import MarkerScenes
from sidemark.training.processing import log_uniform, to_gray

_HEIGHTS = (0.028, 0.11)
"""Of the letter, as shares of the image's longer side."""


def remarked(
    example: Example, pixels: Gray, scenes: MarkerScenes, rng: Generator
) -> tuple[Example, Gray]:
    """With L, R, a look-alike or nothing in place of the real marker."""
    pixels = pixels.copy()
    for _, (x0, y0, x1, y1) in example.boxes:
        reach = (x1 - x0) // 2  # boxes are approximate
        place = pixels[max(0, y0 - reach) : y1 + reach, max(0, x0 - reach) : x1 + reach]
        place[:] = np.median(place)
    if rng.random() < 0.1:
        return replace(example, marker="none", boxes=()), pixels
    height = max(4.0, min(max(pixels.shape) * log_uniform(rng, *_HEIGHTS), min(pixels.shape) / 4))
    size = min(round(7 * height), *pixels.shape)
    x, y = _free_place(pixels, height, rng)
    left = int(np.clip(x - size / 2, 0, pixels.shape[1] - size))
    top = int(np.clip(y - size / 2, 0, pixels.shape[0] - size))
    patch = pixels[top : top + size, left : left + size]
    values, letters = scenes.stamp(patch.astype(np.float32), (x - left, y - top), height, rng)
    patch[:] = to_gray(values)
    boxes = tuple(
        (t.letter, _box(left + t.x, top + t.y, t.height)) for t in letters if t.letter in ("L", "R")
    )
    sides = {letter for letter, _ in boxes}
    marker = "both" if len(sides) > 1 else next(iter(sides), "none")
    return replace(example, marker=marker, boxes=boxes), pixels


def _free_place(pixels: Gray, height: float, rng: Generator) -> tuple[float, float]:
    """Technologists put a marker beside the limb, so the darkest of a few places is taken."""
    margin = 0.7 * height
    places = rng.uniform(margin, np.array(pixels.shape[::-1]) - margin, (3, 2))
    x, y = min(places, key=lambda place: pixels[int(place[1]), int(place[0])])
    return x, y


def _box(x: float, y: float, height: float) -> tuple[int, int, int, int]:
    half = height / 2
    return round(x - half), round(y - half), round(x + half), round(y + half)
