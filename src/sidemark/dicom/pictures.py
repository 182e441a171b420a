"""Any supported file to a `Radiograph`."""

from pathlib import Path

import numpy as np
from PIL import Image

from sidemark.dicom.radiograph import Radiograph


def load_radiograph(path: Path) -> Radiograph:
    with Image.open(path) as picture:
        return Radiograph(np.array(picture.convert("L")))
