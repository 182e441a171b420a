"""What to blank on an image, and what to keep."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sidemark.deid.pixels.ocr import Ocr
from sidemark.deid.pixels.shapes import Mask, Strip
from sidemark.dicom.radiograph import Gray, Radiograph
from sidemark.laterality.reading import Box
from sidemark.vision.inputs import scaled
from sidemark.vision.reader import Reader


@dataclass(frozen=True, eq=False)
class Found:
    mask: Mask
    blanked: tuple[Box, ...]
    kept: tuple[Box, ...]


class TextSearch:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._ocr = reader, Ocr()

    def in_frames(self, frames: Sequence[tuple[Gray, Gray | None]]) -> Found:
        shape = frames[0][0].shape
        mask, blanked = np.zeros(shape, np.bool_), []
        for view in (view for frame in frames for view in frame if view is not None):
            small = scaled(view, 800)
            hot = (self._ocr.heat(small) > 0.3).view(np.uint8)
            for contour in cv2.findContours(hot, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                core = Strip.around(contour[:, 0] * len(view) / len(small))
                line = core.grown(core.height, core.height)
                line.draw(mask)
                blanked.append(line.box(shape))
        kept = self._markers(frames[0][0])
        for left, top, right, bottom in kept:
            mask[top:bottom, left:right] = False
        return Found(mask, tuple(blanked), kept)

    def side_letters(self, overlay: Gray) -> Mask:
        ink = np.zeros(overlay.shape, np.bool_)
        for left, top, right, bottom in self._markers(overlay):
            ink[top:bottom, left:right] = overlay[top:bottom, left:right] > 0
        return ink

    def _markers(self, pixels: Gray) -> tuple[Box, ...]:
        return tuple(m.box for m in self._reader.read(Radiograph(pixels)).markers if m.box)
