"""Full-size DICOM radiographs for the speed benchmarks, made from smaller pictures."""

import math
from itertools import cycle, islice

import cv2
import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate

from sidemark.demo.archive import cr_image
from sidemark.dicom.pictures import load_radiograph

PIXELS = 2048 * 2500
VIEWS = 2
SYNTAXES = {
    "uncompressed": uid.ExplicitVRLittleEndian,
    "lossless JPEG": uid.JPEGLosslessSV1,
    "JPEG 2000": uid.JPEG2000Lossless,
}
_NOISE = 12
"""Of 4,095. An enlarged picture is smooth, and would compress far better than an exposure."""


def write_files(pictures, folder, count, syntax):
    """A folder that is there already is kept."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(islice(cycle(pictures), count)):
        if not (file := folder / f"{number:05}.dcm").exists():
            image = as_dicom(enlarged(load_radiograph(picture).pixels, number), number, syntax)
            image.save_as(file, enforce_file_format=True)


def enlarged(pixels, seed):
    factor = math.sqrt(PIXELS / pixels.size)
    large = cv2.resize(pixels * np.float32(16), None, None, factor, factor, cv2.INTER_CUBIC)
    large += _NOISE * np.random.default_rng(seed).standard_normal(large.shape, np.float32)
    return large.clip(0, 4095).astype(np.uint16)


def as_dicom(values, number, syntax):
    image = cr_image(np.zeros((1, 1), np.uint8), str(number // VIEWS), number % VIEWS + 1)
    image.set_pixel_data(values, "MONOCHROME2", 12, generate_instance_uid=False)
    if syntax.is_compressed:
        if syntax == uid.JPEG2000Lossless:
            data = imagecodecs.jpeg2k_encode(
                values, codecformat="J2K", bitspersample=12, reversible=True
            )
        else:
            data = imagecodecs.jpeg8_encode(values, lossless=True, predictor=1, bitspersample=12)
        image.add_new("PixelData", "OB", encapsulate([bytes(data)]))
        image["PixelData"].is_undefined_length = True
    image.file_meta.TransferSyntaxUID = syntax
    return image
