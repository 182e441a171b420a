"""The demo's pixels: two real radiographs from pydicom-data, and variations on the leg."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sidemark.dicom.pictures import load_radiograph
from sidemark.dicom.radiograph import Gray
from sidemark.vision.inputs import scaled

_SIZE = 880
_LEAD_MARKER = np.s_[675:755, 555:660]


def chest() -> Gray:
    return _sample("RG1_UNCR.dcm")


def mirrored_right_leg() -> Gray:
    """As it was published, with its lead R back to front."""
    return _sample("RG3_UNCR.dcm")


def right_leg() -> Gray:
    return mirrored_right_leg()[:, ::-1].copy()


def unmarked_leg() -> Gray:
    pixels = mirrored_right_leg().copy()
    patch = pixels[_LEAD_MARKER]
    patch[:] = np.linspace(patch[0], patch[-1], len(patch))
    return pixels


def left_leg() -> Gray:
    """With a digital L in place of the lead marker."""
    picture = Image.fromarray(unmarked_leg())
    ImageDraw.Draw(picture).text((265, 480), "L", 255, ImageFont.load_default(60), stroke_width=1)
    return np.array(picture)


def trimmed(leg: Gray) -> Gray:
    """Cropped to the exposed field, as most consoles do."""
    return leg[:, 235:650].copy()


@cache
def _sample(name: str) -> Gray:
    # By path, since pydicom's own lookup goes to the network for what it does not find.
    path = distribution("pydicom-data").locate_file(f"data_store/data/{name}")
    return scaled(load_radiograph(Path(str(path))).pixels, _SIZE)
