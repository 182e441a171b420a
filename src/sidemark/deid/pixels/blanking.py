"""Paints regions over with one flat value each."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sidemark.deid.pixels.shapes import Mask
from sidemark.dicom.radiograph import Gray

_RIM = 3


def blank(mask: Mask, gray: Gray, *others: NDArray[Any]) -> None:
    """In place. A region takes the value of the median pixel around it.

    That is a valid value in any colour space. Black would draw corners that can pass for an L.
    """
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for label in range(1, count):
        left, top, width, height = stats[label, :4]
        window = np.s_[
            max(0, top - _RIM) : top + height + _RIM, max(0, left - _RIM) : left + width + _RIM
        ]
        region = labels[window] == label
        reach = cv2.dilate(region.view(np.uint8), np.ones((2 * _RIM + 1,) * 2, np.uint8))
        rim = np.argwhere((reach > 0) & ~region)
        source = tuple(rim[np.argsort(gray[window][tuple(rim.T)], kind="stable")[len(rim) // 2]])
        for pixels in (gray, *others):
            pixels[window][region] = pixels[window][source]
