"""Real DICOM files that are installed with the tests, and made-up ones around known pixels."""

from pathlib import Path

import data_store
import numpy as np
import pydicom
import pytest
from hypothesis import settings
from pydicom import Dataset, FileMetaDataset, uid

SHARED_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(
    not SHARED_DATA.is_dir(), reason="the folder ../shared/data is not beside the repository"
)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)

LETTER = np.s_[4:12, 4:10]
"""A patch of `picture`'s background, for a letter."""


def real(name):
    """By path, since pydicom's own lookup downloads what it does not find."""
    folders = [
        Path(data_store.__file__).parent / "data",
        Path(pydicom.__file__).parent / "data" / "test_files",
    ]
    return next(folder / name for folder in folders if (folder / name).exists())


def picture():
    """An 8-bit ramp that uses its range, below a dark background."""
    gray = np.tile(np.linspace(0, 255, 160).astype(np.uint8), (96, 1))
    gray[:16] = 0
    return gray


def header(**attributes):
    ds = Dataset()
    ds.update({"SOPClassUID": uid.ComputedRadiographyImageStorage, "Modality": "CR"} | attributes)
    return ds


def item(**attributes):
    ds = Dataset()
    ds.update(attributes)
    return ds


def image(pixels=None, bits=12, photometric="MONOCHROME2", **attributes):
    ds = header(SOPInstanceUID="1.2.3.4")
    ds.file_meta = FileMetaDataset()
    if pixels is None:
        pixels = picture().astype(np.uint16) * 16
    ds.set_pixel_data(pixels, photometric, 8 * pixels.itemsize, generate_instance_uid=False)
    ds.update({"BitsStored": bits, "HighBit": bits - 1} | attributes)
    return ds


def save(ds, path):
    ds.save_as(path, enforce_file_format=True)
    return path


def add_overlay(ds, plane, origin=(1, 1), group=0x6000):
    packed = np.packbits(plane, bitorder="little").tobytes()
    ds.add_new((group, 0x0010), "US", plane.shape[0])
    ds.add_new((group, 0x0011), "US", plane.shape[1])
    ds.add_new((group, 0x0040), "CS", "G")
    ds.add_new((group, 0x0050), "SS", list(origin))
    ds.add_new((group, 0x0100), "US", 1)
    ds.add_new((group, 0x0102), "US", 0)
    ds.add_new((group, 0x3000), "OW", packed + bytes(len(packed) % 2))
    return ds


def difference(one, other):
    return np.abs(one.astype(int) - other).max()
