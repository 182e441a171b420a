"""Pixel Data to an array of stored values, in any supported transfer syntax."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments, parse_basic_offsets
from pydicom.filebase import DicomBytesIO
from pydicom.pixels.decoders.base import get_decoder

from sidemark.dicom import codestreams
from sidemark.dicom.attributes import code, file_meta, first, integer
from sidemark.dicom.files import MAX_OBJECT_BYTES, PIXEL_DATA, UNDEFINED_LENGTH
from sidemark.dicom.guards import check_size, failing_as
from sidemark.dicom.reduction import decode_reduced
from sidemark.dicom.tones import Codes
from sidemark.errors import UnreadableError

_TRUNCATED = "the pixel data is truncated"


@dataclass(frozen=True, eq=False)
class Stored:
    codes: Codes
    """Whole unsigned cells, spare bits and all: rows by columns, by 3 for colour."""
    bits: int
    photometric: str


def stored_pixels(ds: Dataset, detail: int | None = None) -> Stored:
    """With `detail`, they may be reduced, down to the area of a square of that side."""
    if PIXEL_DATA not in ds:
        raise UnreadableError("the file holds no pixel data")
    rows, columns = integer(ds, "Rows", 0), integer(ds, "Columns", 0)
    check_size(rows, columns)
    if (frames := integer(ds, "NumberOfFrames", 1)) > 1:
        raise UnreadableError(f"the image has {frames} frames, and only single frames are read")
    samples, allocated = integer(ds, "SamplesPerPixel", 1), integer(ds, "BitsAllocated", 0)
    if samples not in (1, 3) or allocated not in (1, 8, 16):
        raise UnreadableError("the pixels are not 1, 8 or 16 bits of gray or colour")
    bits = min(max(integer(ds, "BitsStored", 0), 0) or allocated, allocated)
    photometric = code(ds, "PhotometricInterpretation") or "MONOCHROME2"
    syntax, data = transfer_syntax(ds), pixel_bytes(ds)
    shape = (rows, columns, samples)

    if syntax in codestreams.SYNTAXES:
        frame = _frame(data)
        if detail and (reduced := decode_reduced(frame, shape, bits, detail)):
            return Stored(reduced.array, min(bits, reduced.precision), photometric)
        decoded = codestreams.decode_frame(frame, shape, declared_rgb=photometric == "RGB")
        array, bits = decoded.array, min(bits, decoded.precision)
        unsigned = array.dtype.kind == "u" and not integer(ds, "PixelRepresentation", 0)
        if syntax in codestreams.LOSSY_SYNTAXES and unsigned and decoded.precision > bits:
            array = np.minimum(array, 2**bits - 1)  # overshoot would wrap round to black
        if decoded.is_rgb or photometric in ("YBR_ICT", "YBR_RCT"):
            photometric = "RGB"
    else:
        array = _unpack(ds, data, syntax, shape, allocated, photometric)
    if array.itemsize > 2 or array.shape != (shape if samples == 3 else shape[:2]):
        raise UnreadableError("the pixels are not laid out as the header declares")
    native = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    return Stored(native.view(f"u{native.itemsize}"), bits, photometric)


def transfer_syntax(ds: Dataset) -> uid.UID:
    if declared := first(file_meta(ds), "TransferSyntaxUID"):
        return uid.UID(declared)
    big_endian = ds.original_encoding[1] is False
    return uid.ExplicitVRBigEndian if big_endian else uid.ExplicitVRLittleEndian


def pixel_bytes(ds: Dataset) -> bytes:
    length = getattr(ds.get_item(PIXEL_DATA, keep_deferred=True), "length", 0)
    if MAX_OBJECT_BYTES < length < UNDEFINED_LENGTH:
        raise UnreadableError("the declared length of the pixel data is not that of a radiograph")
    with failing_as(_TRUNCATED):
        data: bytes | None = ds[PIXEL_DATA].value
    if not data:
        raise UnreadableError("the pixel data is empty or cut off")
    return data


def _frame(data: bytes) -> bytes:
    buffer = DicomBytesIO(data)
    if len(parse_basic_offsets(buffer)) > 1:
        raise UnreadableError("the image has several frames, and only single frames are read")
    fragments = list(generate_fragments(buffer))
    if any(fragment[:4] == fragments[0][:4] for fragment in fragments[1:]):
        raise UnreadableError("the image has several frames, and only single frames are read")
    return b"".join(fragments)


def _unpack(
    ds: Dataset,
    data: bytes,
    syntax: uid.UID,
    shape: tuple[int, int, int],
    allocated: int,
    photometric: str,
) -> NDArray[Any]:
    """Uncompressed and run-length pixels."""
    rows, columns, samples = shape
    if syntax == uid.RLELossless:
        _frame(data)
    elif syntax in uid.UncompressedTransferSyntaxes:
        cells = rows * columns * (2 if photometric == "YBR_FULL_422" else samples)
        if len(data) * 8 < cells * allocated:
            raise UnreadableError(_TRUNCATED)
        if len(data) * 8 >= 2 * cells * allocated:  # frames that the header omits
            raise UnreadableError("there is more pixel data than the header declares")
    else:
        name = syntax.name if syntax.keyword else "a private one"
        raise UnreadableError(f"the transfer syntax is not supported ({name})")
    layout: dict[str, Any] = {
        "rows": rows,
        "columns": columns,
        "samples_per_pixel": samples,
        "number_of_frames": 1,
        "bits_allocated": allocated,
        "bits_stored": allocated,  # the spare bits may hold an overlay
        "pixel_representation": 0,
        "photometric_interpretation": photometric,
        "planar_configuration": integer(ds, "PlanarConfiguration", 0),
        "pixel_keyword": "PixelData",
        "pixel_vr": ds[PIXEL_DATA].VR,
        "view_only": True,
    }
    return get_decoder(syntax).as_array(data, index=0, raw=True, **layout)[0]
