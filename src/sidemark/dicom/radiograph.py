"""The one form in which pixels reach the models, in training and in use."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sidemark.laterality.reading import Box

Gray = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Radiograph:
    pixels: Gray
    """In the stored orientation, dense matter bright, with no window applied."""
    overlay: Gray | None = None
    """All overlay planes, 255 on 0 and the size of `pixels`; None if there are none."""
    reduced_from: tuple[int, int] | None = None
    """The stored rows and columns, where `pixels` were asked for with less detail."""

    def stored_box(self, box: Box) -> Box:
        """Where a box on `pixels` lies in the file's own."""
        height, width = self.pixels.shape
        rows, columns = self.reduced_from or (height, width)
        x0, x1 = (x * columns // width for x in box[::2])
        y0, y1 = (y * rows // height for y in box[1::2])
        return x0, y0, x1, y1
