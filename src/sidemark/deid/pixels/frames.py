"""Decodes every frame of an image, and encodes the cleaned frames and overlay without loss.

The input's bytes are never copied, even where nothing was blanked: comments, application segments,
padding and whatever follows a codestream's end can all hold a name.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import cv2
import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels.processing import apply_color_lut

from sidemark.dicom import codestreams
from sidemark.dicom.attributes import code, integer, texts
from sidemark.dicom.files import PIXEL_DATA
from sidemark.dicom.guards import MAX_PIXELS, failing_as
from sidemark.dicom.pixels import merged_overlay, stored_values, to_gray
from sidemark.dicom.radiograph import Gray, histogram
from sidemark.dicom.stored import (
    StoredPixels,
    bits_to_hold,
    declared_bits,
    pixel_bytes,
    stored_pixels,
    transfer_syntax,
)
from sidemark.errors import UnreadableError
from sidemark.vision.shapes import Mask

MAX_FRAMES = 200
_MAX_PIXELS_IN_ALL = 2 * MAX_PIXELS
_GRAY = ("MONOCHROME1", "MONOCHROME2")
_ONE_SAMPLE = (*_GRAY, "PALETTE COLOR")
_THREE_SAMPLES = ("RGB", "YBR_FULL", "YBR_FULL_422")
_VISIBLE_COLOUR = 24

_SUCCESSORS = {
    uid.RLELossless: uid.RLELossless,
    uid.JPEGLossless: uid.JPEGLosslessSV1,
    uid.JPEGLosslessSV1: uid.JPEGLosslessSV1,
    uid.JPEGLSLossless: uid.JPEGLSLossless,
    uid.JPEGLSNearLossless: uid.JPEGLSLossless,
}
"""Other pixels are not compressed: JPEG 2000 would take longer than all the rest of the work."""
_ALWAYS_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_RLE_HEADER = 64
_JPEG_LS_START = b"\xff\xd8\xff\xf7"

_OVERLAY_GROUPS = range(0x6000, 0x6100)
_STALE = (
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
    "EncapsulatedPixelDataValueTotalLength",
    "PlanarConfiguration",
    "SmallestImagePixelValue",
    "LargestImagePixelValue",
)


@dataclass(frozen=True, eq=False)
class Frame:
    values: NDArray[Any]  # from bit 0 up, with nothing in the spare bits
    photometric: str
    gray: Gray
    colour: Gray | None
    """How far each pixel is from gray: coloured text may be just as bright as its background."""
    overlay: Gray | None


def read_frames(ds: Dataset) -> list[Frame]:
    """Decodes every frame, or raises `UnreadableError`."""
    with failing_as("the pixel data is damaged and cannot be decoded"):
        if integer(ds, "BitsAllocated", 0) == 1:
            raise UnreadableError("the image is black and white, like a scanned document")
        return [_frame(single) for single in _single_frames(ds)]


def encoded(ds: Dataset, frames: Sequence[Frame]) -> tuple[Dataset, uid.UID]:
    """Encodes the frames, and gives Pixel Data, its attributes and its transfer syntax."""
    source, first = transfer_syntax(ds), frames[0]
    described = _cell_layout(ds, frames)
    allocated = described.BitsAllocated
    cell = f"<{'i' if described.PixelRepresentation else 'u'}{allocated // 8}"
    arrays = (frame.values.astype(cell, copy=False) for frame in frames)
    described.PhotometricInterpretation = first.photometric
    if first.values.ndim == 3:
        described.PlanarConfiguration = 0
    # The new transfer syntax no longer tells of the loss.
    unstated = source in codestreams.LOSSY_SYNTAXES and not texts(ds, "LossyImageCompression")
    if unstated or source in _ALWAYS_LOSSY:
        described.LossyImageCompression = "01"
        if not texts(ds, "LossyImageCompressionRatio"):  # a DX image must then have one
            ratio = len(frames) * first.values.nbytes / len(ds.PixelData)
            described.LossyImageCompressionRatio = f"{ratio:.1f}"

    if not (syntax := _SUCCESSORS.get(source)):
        data = b"".join(values.tobytes() for values in arrays)
        described.add_new(PIXEL_DATA, "OB" if allocated == 8 else "OW", data + bytes(len(data) % 2))
        return described, uid.ExplicitVRLittleEndian
    described.add_new(PIXEL_DATA, "OB", encapsulate([_compressed(a, syntax) for a in arrays]))
    described[PIXEL_DATA].is_undefined_length = True
    return described, syntax


def replace_pixels(ds: Dataset, attributes: Dataset, syntax: uid.UID) -> None:
    """Replaces the pixels and all overlay planes of `ds`, and sets its transfer syntax."""
    for tag in [tag for tag in list(ds.keys()) if tag.group in _OVERLAY_GROUPS]:
        del ds[tag]
    for keyword in _STALE:
        ds.pop(keyword, None)
    if ds.get("PixelRepresentation") != attributes.PixelRepresentation:
        for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit"):
            ds.pop(keyword, None)  # they are of the other sign
    ds.update(attributes)
    ds.BurnedInAnnotation = "NO"
    ds.file_meta = getattr(ds, "file_meta", FileMetaDataset())
    ds.file_meta.TransferSyntaxUID = syntax


def marker_plane(ink: Mask) -> Dataset:
    """Gives the attributes of an overlay plane with this ink, or none if there is no ink."""
    plane = Dataset()
    if ink.any():
        packed = np.packbits(ink, bitorder="little").tobytes()
        plane.add_new(0x6000_0010, "US", ink.shape[0])
        plane.add_new(0x6000_0011, "US", ink.shape[1])
        plane.add_new(0x6000_0040, "CS", "G")
        plane.add_new(0x6000_0050, "SS", [1, 1])
        plane.add_new(0x6000_0100, "US", 1)
        plane.add_new(0x6000_0102, "US", 0)
        plane.add_new(0x6000_3000, "OW", packed + bytes(len(packed) % 2))
    return plane


def _single_frames(ds: Dataset) -> Iterator[Dataset]:
    count = integer(ds, "NumberOfFrames", 1)
    if count <= 1 or PIXEL_DATA not in ds:
        yield ds
        return
    area = integer(ds, "Rows", 0) * integer(ds, "Columns", 0)
    if count > MAX_FRAMES or count * area > _MAX_PIXELS_IN_ALL:
        raise UnreadableError(f"the image's {count} frames are more than can be searched for text")
    data = pixel_bytes(ds)
    if transfer_syntax(ds).is_encapsulated:
        parts = [encapsulate([part]) for part in generate_frames(data, number_of_frames=count)]
    else:
        subsampled = code(ds, "PhotometricInterpretation") == "YBR_FULL_422"
        samples = 2 if subsampled else integer(ds, "SamplesPerPixel", 1)
        size = area * samples * integer(ds, "BitsAllocated", 0) // 8
        parts = [data[at : at + size] for at in range(0, len(data) - size + 1, size)]
    if len(parts) != count:
        raise UnreadableError("the pixel data does not hold the frames that the header declares")
    single = ds[:PIXEL_DATA]
    single.file_meta = ds.file_meta
    single.add_new("NumberOfFrames", "IS", 1)
    for part in parts:
        single.add_new(PIXEL_DATA, ds[PIXEL_DATA].VR, part)
        yield single


def _frame(ds: Dataset) -> Frame:
    stored = stored_pixels(ds)
    if stored.photometric not in (_THREE_SAMPLES if stored.codes.ndim == 3 else _ONE_SAMPLE):
        raise UnreadableError("the pixels are in a colour space that is not supported")
    counts = histogram(stored.codes.reshape(len(stored.codes), -1))
    cell = f"{'i' if stored.signed else 'u'}{stored.codes.itemsize}"
    table = stored_values(ds, stored, counts).astype(cell)
    as_coded = np.array_equal(table[counts > 0], np.flatnonzero(counts))
    values = stored.codes.astype(cell) if as_coded else table[stored.codes]
    photometric = stored.photometric.removesuffix("_422")  # decoding fills in the chrominance
    gray, overlay = to_gray(ds, stored), merged_overlay(ds, stored)
    return Frame(values, photometric, gray, _colour(ds, stored, values), overlay)


def _colour(ds: Dataset, stored: StoredPixels, values: NDArray[Any]) -> Gray | None:
    if stored.photometric in _GRAY:
        return None
    full = 2**stored.bits
    if stored.photometric == "PALETTE COLOR":
        palette = apply_color_lut(np.arange(full, dtype=np.uint16)[np.newaxis], ds)[0, :, :3]
        distance = np.ptp(palette, axis=1)[values] / np.float32(max(1, palette.max()))
    elif stored.photometric == "RGB":
        distance = np.ptp(values, axis=2) / np.float32(full)
    else:
        distance = np.abs(values[..., 1:] / np.float32(full / 2) - 1).max(axis=2)
    colour = np.asarray(cv2.convertScaleAbs(distance, alpha=255), np.uint8)
    return colour if np.ptp(colour) >= _VISIBLE_COLOUR else None


def _cell_layout(ds: Dataset, frames: Sequence[Frame]) -> Dataset:
    """Gives the header's depth and sign, changed only where they cannot hold the values."""
    low = min(int(frame.values.min()) for frame in frames)
    high = max(int(frame.values.max()) for frame in frames)
    signed = low < 0 or (bool(integer(ds, "PixelRepresentation", 0)) and high < 2**15)
    bits = max(declared_bits(ds), bits_to_hold(low, high, signed=signed))
    if bits > 16:
        raise UnreadableError("some frames are signed and others are not")
    layout = Dataset()
    layout.BitsAllocated = 16 if bits > 8 else integer(ds, "BitsAllocated", 0)
    layout.BitsStored, layout.HighBit, layout.PixelRepresentation = bits, bits - 1, int(signed)
    return layout


def _compressed(values: NDArray[Any], syntax: uid.UID) -> bytes:
    cells = values.view(f"u{values.itemsize}")
    shape = (len(values), values.shape[1], 3 if values.ndim == 3 else 1)
    if syntax == uid.RLELossless:
        return _run_lengths(cells)
    if syntax == uid.JPEGLSLossless:
        data = bytes(imagecodecs.jpegls_encode(cells))
        data = data[data.index(_JPEG_LS_START) :]  # DICOM has no place for the SPIFF header
    else:
        data = _lossless_jpeg(cells)
    again = codestreams.decode_frame(data, shape, declared_rgb=True).array
    if not np.array_equal(again.astype(values.dtype), values):
        raise UnreadableError("the cleaned pixels cannot be compressed again without loss")
    return data


def _lossless_jpeg(cells: NDArray[Any]) -> bytes:
    space = "RGB" if cells.ndim == 3 else "GRAYSCALE"  # the same on both sides: no conversion
    return bytes(
        imagecodecs.jpeg8_encode(
            cells,
            lossless=True,
            predictor=1,
            bitspersample=8 * cells.itemsize,
            colorspace=space,
            outcolorspace=space,
        )
    )


def _run_lengths(cells: NDArray[Any]) -> bytes:
    """Encodes as in PS3.5 annex G. pydicom's own encoder takes ten seconds for a chest."""
    planes = cells.astype(cells.dtype.newbyteorder(">")).view(np.uint8)
    planes = np.moveaxis(planes.reshape(*cells.shape[:2], -1), 2, 0)
    packed = [bytes(imagecodecs.packbits_encode(plane.copy(), axis=-1)) for plane in planes]
    segments = [segment + bytes(len(segment) % 2) for segment in packed]
    starts = accumulate(map(len, segments[:-1]), initial=_RLE_HEADER)
    header = np.array([len(segments), *starts], "<u4").tobytes().ljust(_RLE_HEADER, b"\0")
    return header + b"".join(segments)
