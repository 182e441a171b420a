"""The one form in which pixels reach the models, in training and in use."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Gray = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Radiograph:
    pixels: Gray
    """At the stored size and orientation, dense matter bright, with no window applied."""
    overlay: Gray | None = None
    """All overlay planes, 255 on 0 and the size of `pixels`; None if there are none."""
