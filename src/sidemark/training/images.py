"""Loads a label table's images for training."""

import logging
from dataclasses import replace

from sidemark.dicom.pictures import load_radiograph
from sidemark.dicom.radiograph import Gray
from sidemark.errors import UnreadableError
from sidemark.training.labels import Example
from sidemark.vision.drawing import as_displayed
from sidemark.vision.inputs import scaled

log = logging.getLogger(__name__)

_LONGEST = 1280
_SHORTEST = 64


def load_images(examples: list[Example], longest: int = _LONGEST) -> list[tuple[Example, Gray]]:
    """Those that can be used. Large ones are scaled down with their boxes, to fit in memory."""
    images = []
    for example in examples:
        try:
            images.append(_loaded(example, longest))
        except UnreadableError as error:
            log.warning("%s is left out: %s", example.path, error)
    return images


def _loaded(example: Example, longest: int) -> tuple[Example, Gray]:
    pixels = as_displayed(load_radiograph(example.path))
    height, width = pixels.shape
    factor = min(1.0, longest / max(height, width))
    if min(height, width) * min(1.0, _LONGEST / max(height, width)) < _SHORTEST:
        raise UnreadableError(f"it is under {_SHORTEST} pixels across")
    boxes = []
    for letter, box in example.boxes:
        x0, y0, x1, y1 = box
        if not (0 <= x0 + x1 <= 2 * width and 0 <= y0 + y1 <= 2 * height):
            raise UnreadableError(f"its {letter} box lies outside the image")
        x0, y0, x1, y1 = (round(value * factor) for value in box)
        boxes.append((letter, (x0, y0, max(x1, x0 + 1), max(y1, y0 + 1))))
    small = pixels if factor == 1 else scaled(pixels, longest)
    return replace(example, boxes=tuple(boxes)), small
