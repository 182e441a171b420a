"""Decodes a DICOM image and its overlay planes to a `Radiograph`.

The stored window and shutters are ignored on purpose.
"""

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut

from sidemark.dicom.attributes import code, integer, items, numbers
from sidemark.dicom.guards import check_size, failing_as
from sidemark.dicom.radiograph import (
    Codes,
    Gray,
    PerCode,
    Radiograph,
    halved,
    histogram,
    looked_up,
    luminance,
    tone_table,
)
from sidemark.dicom.scope import is_for_processing
from sidemark.dicom.stored import StoredPixels, declared_bits, stored_pixels, transfer_syntax
from sidemark.errors import UnreadableError

_GROUPS = range(0x6000_0000, 0x6020_0000, 0x2_0000)
_ROWS, _COLUMNS, _ORIGIN, _BITS_ALLOCATED, _BIT_POSITION, _DATA = (
    0x0010, 0x0011, 0x0050, 0x0100, 0x0102, 0x3000,
)  # fmt: skip
_OVERLAY_TAGS = frozenset(group + part for group in _GROUPS for part in (_DATA, _BIT_POSITION))

_WORTH_HALVING = 5
"""Times the area that is enough. Small burnt-in text needs a little more than a marker does."""
_COUNTED_ROWS = 8
_DARK_FLOOR = 0.002
"""Without this floor under the dose, the logarithm spends gray levels on noise behind lead."""


def decode(ds: Dataset, detail: int | None = None) -> Radiograph:
    """Decodes the whole image, or raises `UnreadableError` with the cause.

    With `detail`, the side of a square whose area is enough, a large image may come out reduced.
    """
    with failing_as("the pixel data is damaged and cannot be decoded"):
        detail = detail if detail and _bears_blending(ds) else None
        stored = stored_pixels(ds, detail)
    with failing_as("the header's description of the pixel values is damaged"):
        pixels = to_gray(ds, stored, detail)
    with failing_as("an overlay plane is damaged"):
        overlay = None if detail else merged_overlay(ds, stored)
    shape = (integer(ds, "Rows", 0), integer(ds, "Columns", 0))
    return Radiograph(pixels, overlay, reduced_from=None if pixels.shape == shape else shape)


def merged_overlay(ds: Dataset, stored: StoredPixels) -> Gray | None:
    """Gives all planes on one canvas of the image's size; None if nothing is drawn."""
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


def to_gray(ds: Dataset, stored: StoredPixels, detail: int | None = None) -> Gray:
    """Tones the values. With `detail`, a much larger image is halved first, to save work."""
    codes = stored.codes
    if codes.ndim == 3:
        codes = luminance(codes) if stored.photometric == "RGB" else codes[..., 0].copy()
    # Spare bits and signs cannot be blended. Without spare bits, the tables can be short too.
    highest = codes.max()
    bits = stored.bits if highest < 2**stored.bits else None
    large = detail and codes.size >= _WORTH_HALVING * detail**2 and min(codes.shape) > detail / 4
    halve = bits and large and not stored.signed
    # Counted before blending, which would put a burnt-in letter's rim among the anatomy's values.
    counts = histogram(codes[::_COUNTED_ROWS] if halve else codes, bits)
    counts[highest] += 1  # which those rows may lack
    values = stored_values(ds, stored, counts)
    padding = _padding(ds, values, codes, stored)
    if stored.bits > declared_bits(ds):  # a little lossy overshoot must not halve the brightness
        values = values.clip(min(values[counts > 0].min(), 0), values[counts > 0].max())
    counts[padding] = 0

    raw = is_for_processing(ds)
    brightness = _modality_values(ds, values, stored.photometric)
    if _dense_is_low(ds, stored.photometric, raw):
        brightness = -brightness
    if raw and code(ds, "PixelIntensityRelationship") == "LIN":
        dose = brightness.max() - brightness
        brightness = -np.log1p(dose + _DARK_FLOOR * dose[counts > 0].max(initial=0))

    table = tone_table(brightness, counts, always_stretch=raw)
    table[padding] = 0
    return looked_up(table, halved(codes) if halve else codes)


def stored_values(ds: Dataset, stored: StoredPixels, counts: PerCode) -> NDArray[np.int64]:
    """Gives what each code means, once its spare bits are dropped and its sign is extended."""
    codes, bits = np.arange(counts.size), max(stored.bits, declared_bits(ds))
    shift = integer(ds, "HighBit", 0) + 1 - bits
    # Some writers state the cell's top bit as the high bit, and still fill the cell from below.
    if 0 < shift < 16 and counts[2**bits :].any():
        codes >>= shift
    return _as_value(codes, stored)


def _declares_overlay(ds: Dataset) -> bool:
    return not _OVERLAY_TAGS.isdisjoint(ds.keys())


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


def _spare_bit(ds: Dataset, group: int, stored: StoredPixels) -> int:
    """Gives the mask of a plane that lies inside the pixel cells, as old devices keep it, or 0."""
    if integer(ds, group + _BITS_ALLOCATED, 1) <= 1 or stored.codes.ndim != 2:
        return 0
    position = integer(ds, group + _BIT_POSITION, -1)
    high_bit = max(integer(ds, "HighBit", 0), stored.bits - 1)
    in_image = high_bit - stored.bits < position <= high_bit
    return 1 << position if 0 <= position < 8 * stored.codes.itemsize and not in_image else 0


def _draw(canvas: Gray, plane: NDArray[np.bool_], top: int, left: int) -> None:
    # A plane may reach beyond the image on any side.
    target = canvas[max(top, 0) :, max(left, 0) :]
    source = plane[max(-top, 0) :, max(-left, 0) :]
    rows, columns = map(min, target.shape, source.shape)
    target[:rows, :columns][source[:rows, :columns]] = 255


def _bears_blending(ds: Dataset) -> bool:
    """Tells whether a value between two neighbours' means a tone between theirs."""
    photometric = code(ds, "PhotometricInterpretation")
    inverted = _dense_is_low(ds, photometric, is_for_processing(ds)) != _descends(ds)
    black = 2 ** min(integer(ds, "BitsStored", 0), 16) - 1 if inverted else 0
    padding = [*numbers(ds, "PixelPaddingValue"), *numbers(ds, "PixelPaddingRangeLimit")]
    return (
        photometric.startswith("MONOCHROME")
        and not integer(ds, "PixelRepresentation", 0)
        and all(value == black for value in padding)
        and not _declares_overlay(ds)
    )


def _as_value(codes: NDArray[np.int64], stored: StoredPixels) -> NDArray[np.int64]:
    sign_bit = 1 << (stored.bits - 1) if stored.signed else 0
    return ((codes & ((1 << stored.bits) - 1)) ^ sign_bit) - sign_bit


def _padding(
    ds: Dataset, values: NDArray[np.int64], codes: Codes, stored: StoredPixels
) -> NDArray[np.bool_]:
    """Tells which codes are padding."""
    declared = numbers(ds, "PixelPaddingValue")[:1]
    if declared:
        declared += numbers(ds, "PixelPaddingRangeLimit")[:1]
        limits = _as_value(np.array(declared, np.int64), stored)
        padding = (values >= limits.min()) & (values <= limits.max())
        # Padding reaches an edge. A value that is found only inside may be a burnt-in letter.
        if padding[codes[[0, -1]]].any() or padding[codes[:, [0, -1]]].any():
            return np.asarray(padding)
    return np.zeros(values.size, np.bool_)


def _modality_values(ds: Dataset, values: NDArray[np.int64], photometric: str) -> PerCode:
    if photometric == "PALETTE COLOR":
        rgb = apply_color_lut(values.astype(np.uint16)[np.newaxis], ds)[..., :3]
        return np.asarray(luminance(rgb)[0], np.float64)
    if items(ds, "ModalityLUTSequence"):
        return np.asarray(apply_modality_lut(values, ds), np.float64)
    # The range is scaled afterwards, so only the direction of a rescale matters.
    return values * (-1.0 if _descends(ds) else 1.0)


def _descends(ds: Dataset) -> bool:
    return any(slope < 0 for slope in numbers(ds, "RescaleSlope"))


def _dense_is_low(ds: Dataset, photometric: str, raw: bool) -> bool:
    if raw and (sign := integer(ds, "PixelIntensityRelationshipSign", 0)):
        return sign > 0
    # Where both are present they state the same inversion.
    return photometric == "MONOCHROME1" or code(ds, "PresentationLUTShape") == "INVERSE"
