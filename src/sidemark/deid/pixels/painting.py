"""Paints regions of an image over."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sidemark.dicom.radiograph import Gray
from sidemark.vision.inputs import Floats
from sidemark.vision.shapes import Mask, components, mask_of

_RIM = 3


def blank(mask: Mask, gray: Gray, *others: NDArray[Any]) -> None:
    """Paints each region, in place, with the value of the median pixel around it.

    That is a valid value in any colour space. Black would draw corners that can pass for an L.
    """
    for window, region in components(mask, rim=_RIM):
        reach = cv2.dilate(region.view(np.uint8), np.ones((2 * _RIM + 1,) * 2, np.uint8))
        rim = np.argwhere(region if region.all() else (reach > 0) & ~region)
        source = tuple(rim[np.argsort(gray[window][tuple(rim.T)], kind="stable")[len(rim) // 2]])
        for pixels in (gray, *others):
            pixels[window][region] = pixels[window][source]


def painted_over(mask: Mask, pixels: Gray) -> Gray:
    copy = pixels.copy()
    blank(mask, copy)
    return copy


def without(outlines: Iterable[Floats], pixels: Gray) -> Gray:
    drawn = list(outlines)
    return painted_over(mask_of(drawn, pixels.shape), pixels) if drawn else pixels
