"""Overlay planes, where a workstation may have drawn the marker."""

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from sidemark.dicom.attributes import integer, numbers
from sidemark.dicom.guards import check_size
from sidemark.dicom.radiograph import Gray
from sidemark.dicom.stored import Stored, transfer_syntax
from sidemark.errors import UnreadableError

_GROUPS = range(0x6000_0000, 0x6020_0000, 0x2_0000)
_ROWS, _COLUMNS, _ORIGIN, _BITS_ALLOCATED, _BIT_POSITION, _DATA = (
    0x0010, 0x0011, 0x0050, 0x0100, 0x0102, 0x3000,
)  # fmt: skip


def declares_overlay(ds: Dataset) -> bool:
    return any(group + part in ds for group in _GROUPS for part in (_DATA, _BIT_POSITION))


def merged_overlay(ds: Dataset, stored: Stored) -> Gray | None:
    """All planes on one canvas of the image's size; None if nothing is drawn."""
    canvas = np.zeros(stored.codes.shape[:2], np.uint8)
    drawn = False
    for group in _GROUPS:
        if group + _DATA in ds and ds[group + _DATA].value:
            row, column = [*numbers(ds, group + _ORIGIN), 1, 1][:2]
            _draw(canvas, _separate_plane(ds, group), int(row) - 1, int(column) - 1)
            drawn = True
        elif bit := _spare_bit(ds, group, stored):
            _draw(canvas, (stored.codes & bit) != 0, 0, 0)
            drawn = True
    return canvas if drawn and canvas.any() else None


def _separate_plane(ds: Dataset, group: int) -> NDArray[np.bool_]:
    rows, columns = integer(ds, group + _ROWS, 0), integer(ds, group + _COLUMNS, 0)
    check_size(rows, columns)
    element = ds[group + _DATA]
    packed = np.frombuffer(element.value, np.uint8)
    if packed.size * 8 < rows * columns:
        raise UnreadableError("an overlay plane is truncated")
    if element.VR == "OW" and not transfer_syntax(ds).is_little_endian:
        packed = packed.view(np.uint16).byteswap().view(np.uint8)
    bits = np.unpackbits(packed, count=rows * columns, bitorder="little")
    return bits.reshape(rows, columns).view(np.bool_)


def _spare_bit(ds: Dataset, group: int, stored: Stored) -> int:
    """The mask of a plane that is kept inside the pixel cells, as old devices do; else 0."""
    if integer(ds, group + _BITS_ALLOCATED, 1) <= 1 or stored.codes.ndim != 2:
        return 0
    position = integer(ds, group + _BIT_POSITION, -1)
    high_bit = max(integer(ds, "HighBit", 0), stored.bits - 1)
    in_image = high_bit - stored.bits < position <= high_bit
    return 1 << position if 0 <= position < 8 * stored.codes.itemsize and not in_image else 0


def _draw(canvas: Gray, plane: NDArray[np.bool_], top: int, left: int) -> None:
    """A plane may reach beyond the image on any side."""
    target = canvas[max(top, 0) :, max(left, 0) :]
    source = plane[max(-top, 0) :, max(-left, 0) :]
    rows, columns = map(min, target.shape, source.shape)
    target[:rows, :columns][source[:rows, :columns]] = 255
