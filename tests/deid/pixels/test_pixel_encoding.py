"""Values survive exactly, and nothing else of the input's pixel data does."""

import io
import shutil
import subprocess

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
from dicom.dicom_samples import image, picture, real, save
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate

from sidemark.deid.pixels.frames import MAX_FRAMES, Frame, encoded, read_frames, replace_pixels
from sidemark.dicom.pixels import decode
from sidemark.errors import UnreadableError

LOSSLESS = [
    uid.ExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
]


def rewritten(ds, frames=None):
    """As a file, with nothing blanked."""
    frames = frames or read_frames(ds)
    attributes, syntax = encoded(ds, frames)
    out = pydicom.Dataset({e.tag: e for e in ds if e.tag.group in (8, 0x28)})
    replace_pixels(out, attributes, syntax)
    out.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def reopened(ds, frames=None):
    return pydicom.dcmread(io.BytesIO(rewritten(ds, frames)))


def compressed(ds, syntax, *codestreams):
    ds.file_meta.TransferSyntaxUID = syntax
    ds.PixelData = encapsulate(list(codestreams))
    ds["PixelData"].VR = "OB"
    return ds


@pytest.mark.parametrize(
    ("name", "syntax"),
    [
        ("MR_small_implicit.dcm", uid.ExplicitVRLittleEndian),
        ("MR_small_bigendian.dcm", uid.ExplicitVRLittleEndian),
        ("SC_ybr_full_422_uncompressed.dcm", uid.ExplicitVRLittleEndian),
        ("color-pl.dcm", uid.ExplicitVRLittleEndian),
        ("emri_small.dcm", uid.ExplicitVRLittleEndian),
        ("SC_rgb_rle_16bit_2frame.dcm", uid.RLELossless),
        ("MR_small_jpeg_ls_lossless.dcm", uid.JPEGLSLossless),
        ("SC_rgb_jpeg_gdcm.dcm", uid.JPEGLosslessSV1),
        ("emri_small_jpeg_2k_lossless.dcm", uid.ExplicitVRLittleEndian),
        ("SC_rgb_jpeg_dcmtk.dcm", uid.ExplicitVRLittleEndian),
        ("JPGExtended.dcm", uid.ExplicitVRLittleEndian),
    ],
)
def test_real_files_keep_every_value(name, syntax):
    ds = pydicom.dcmread(real(name))
    out = reopened(ds)
    assert out.file_meta.TransferSyntaxUID == syntax
    for before, after in zip(read_frames(ds), read_frames(out), strict=True):
        assert np.array_equal(before.values, after.values)
        assert before.photometric == after.photometric


@settings(max_examples=40)
@given(
    syntax=st.sampled_from(LOSSLESS),
    bits=st.integers(6, 16),
    kind=st.sampled_from(["signed", "unsigned", "colour"]),
    shape=st.tuples(st.integers(1, 3), st.integers(3, 40), st.integers(5, 40)),
)
def test_any_values_are_encoded_without_loss(syntax, bits, kind, shape):
    signed, colour = kind == "signed", kind == "colour"
    low = -(2 ** (bits - 1)) * signed
    values = np.random.default_rng(0).integers(low, low + 2**bits, shape + (3,) * colour)
    values = values.astype(f"{'i' if signed else 'u'}{1 if bits <= 8 else 2}")
    photometric = "RGB" if colour else "MONOCHROME2"
    ds = image(values[0], bits, photometric, NumberOfFrames=len(values))
    ds.file_meta.TransferSyntaxUID = syntax
    out = reopened(ds, [Frame(each, photometric, picture(), None, None) for each in values])
    assert np.array_equal([frame.values for frame in read_frames(out)], values)


@pytest.mark.parametrize(
    ("syntax", "program"),
    [
        (uid.JPEGLosslessSV1, "dcmdjpeg"),
        (uid.JPEGLSLossless, "dcmdjpls"),
        (uid.RLELossless, "dcmdrle"),
    ],
)
def test_dcmtk_decodes_the_same_values(syntax, program, tmp_path):
    if not shutil.which(program):
        pytest.skip("DCMTK is not installed (Debian package dcmtk)")
    ds = image()
    values, frames = ds.pixel_array, read_frames(ds)
    ds.file_meta.TransferSyntaxUID = syntax
    save(reopened(ds, frames), tmp_path / "in")
    subprocess.run([program, tmp_path / "in", tmp_path / "out"], check=True)
    assert np.array_equal(pydicom.dcmread(tmp_path / "out").pixel_array, values)


def test_a_lossy_image_loses_nothing_more_and_still_says_that_it_is_lossy():
    stream = imagecodecs.jpeg8_encode(picture(), level=60)
    out = reopened(compressed(image(picture(), 8), uid.JPEGBaseline8Bit, stream))
    assert np.array_equal(out.pixel_array, imagecodecs.jpeg8_decode(stream))
    assert out.LossyImageCompression == "01"
    assert out.LossyImageCompressionRatio == pytest.approx(picture().size / len(stream), rel=0.1)


def test_comments_application_segments_and_trailing_bytes_go():
    stream = imagecodecs.jpeg8_encode(picture())
    segments = b"\xff\xfe\0\x08SECRET" + b"\xff\xe1\0\x08SECRET"
    stream = stream[:2] + segments + stream[2:] + b"SECRET"
    assert b"SECRET" not in rewritten(compressed(image(picture(), 8), uid.JPEGBaseline8Bit, stream))


def test_bytes_after_uncompressed_pixels_go():
    ds = image()
    ds.PixelData += b"SECRET"
    assert b"SECRET" not in rewritten(ds)


@pytest.mark.parametrize(("shift", "spare"), [(0, 0x5000), (4, 0x0005)])
def test_spare_bits_are_cleared(shift, spare):
    values = picture().astype(np.uint16) * 16
    cells = values << shift
    cells[20:30] |= spare
    out = reopened(image(cells, HighBit=11 + shift))
    assert (out.PixelData, out.HighBit) == (values.tobytes(), 11)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"NumberOfFrames": 3}, "does not hold the frames"),
        ({"NumberOfFrames": MAX_FRAMES + 1}, "more than can be searched"),
        ({"Rows": 200}, "truncated"),
        ({"BitsAllocated": 1}, "scanned document"),
        ({"PhotometricInterpretation": "HSV"}, "colour space"),
    ],
)
def test_what_cannot_be_searched_whole_is_refused(change, reason):
    with pytest.raises(UnreadableError, match=reason):
        read_frames(image(**change))


def test_one_damaged_frame_refuses_the_image():
    stream = imagecodecs.jpeg8_encode(picture())
    ds = image(picture(), 8, NumberOfFrames=2)
    with pytest.raises(UnreadableError, match="truncated"):
        read_frames(compressed(ds, uid.JPEGBaseline8Bit, stream, stream[:-200]))


def ramp(low, high):
    """Down the rows and across them, in the smallest cells that hold it."""
    values = np.rint(low + (high - low) * np.outer(np.linspace(0, 1, 96), np.linspace(0, 1, 160)))
    return values.astype(f"{'i' if low < 0 else 'u'}{1 if high < 256 else 2}")


def j2k(values, precision, **options):
    options = {"codecformat": "j2k", "reversible": True} | options
    return uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(
        values, bitspersample=precision, **options
    )


def cells(values, precision):
    return values.view(f"u{values.itemsize}") & 2**precision - 1


def lossless_jpeg(values, precision):
    stream = imagecodecs.jpeg8_encode(
        cells(values, precision), lossless=True, bitspersample=precision
    )
    return uid.JPEGLosslessSV1, stream


def jpeg_ls(values, _):
    return uid.JPEGLSLossless, imagecodecs.jpegls_encode(values.view(f"u{values.itemsize}"))


def htj2k(values, _):
    return uid.HTJ2KLossless, imagecodecs.htj2k_encode(values, reversible=True)


def assert_survives(values, stream, allocated, bits, signed):
    """In what the audit sees, and in what is released."""
    ds = image(bits=bits, BitsAllocated=allocated, PixelRepresentation=signed)
    ds = compressed(ds, *stream)
    for detail in (None, 40):
        seen = decode(ds, detail).pixels
        expected = cv2.resize(values.astype(float), seen.shape[::-1])
        assert np.corrcoef(seen.ravel(), expected.ravel())[0, 1] > 0.98
    out = reopened(ds)
    assert np.array_equal(read_frames(out)[0].values, values)
    assert values.max() < 2 ** (out.BitsStored - out.PixelRepresentation)
    if out.file_meta.TransferSyntaxUID == uid.JPEG2000Lossless:
        assert np.array_equal(out.pixel_array, values)


@pytest.mark.parametrize("codec", [j2k, htj2k, lossless_jpeg, jpeg_ls])
@pytest.mark.parametrize(
    ("low", "high", "precision", "allocated", "bits"),
    [
        (0, 16383, 14, 16, 12),
        (0, 65535, 16, 16, 8),
        (0, 4095, 12, 8, 8),
        (0, 4095, 16, 16, 12),
        (0, 4095, 12, 16, 16),
        (0, 255, 8, 16, 12),
        (-8192, 8191, 14, 16, 12),
        (-2048, 2047, 16, 16, 12),
        (-2048, 2047, 12, 16, 16),
    ],
)
def test_the_codestreams_depth_counts(codec, low, high, precision, allocated, bits):
    values = ramp(low, high)
    assert_survives(values, codec(values, precision), allocated, bits, int(low < 0))


@pytest.mark.parametrize("precision", [12, 16])
@pytest.mark.parametrize("negative", [False, True])
@pytest.mark.parametrize("header_is_right", [False, True])
def test_the_picture_shows_whose_sign_is_right(precision, negative, header_is_right):
    half = 2 ** (precision - 1)
    values = ramp(-half, half - 1) if negative else ramp(0, 2 * half - 1)
    coded = values
    if header_is_right:
        coded = cells(values, precision)
        coded = coded if negative else ((coded ^ half).astype(int) - half).astype(np.int16)
    assert_survives(values, j2k(coded, precision), 16, precision, int(negative == header_is_right))


def test_a_white_letter_on_black_is_not_taken_for_minus_one():
    values = ramp(0, 2000)
    values[:20], values[4:12, 4:10] = 0, 4095
    ds = compressed(image(PixelRepresentation=1), *j2k(values, 12))
    assert np.array_equal(reopened(ds).pixel_array, values)


@pytest.mark.parametrize("codec", [j2k, lossless_jpeg])
@pytest.mark.parametrize(
    ("high", "precision", "bits"), [(4095, 12, 16), (4095, 16, 12), (16383, 14, 12)]
)
def test_a_signed_header_of_another_depth_wraps_no_value(codec, high, precision, bits):
    assert_survives(ramp(0, high), codec(ramp(0, high), precision), 16, bits, 1)


@pytest.mark.parametrize("codec", [j2k, lossless_jpeg])
def test_negative_values_may_fill_only_the_headers_bits(codec):
    values = ramp(-2048, 2047)
    assert_survives(values, codec(cells(values, 12), 16), 16, 12, 1)


def test_lossy_overshoot_and_a_deeper_frame_keep_their_values():
    frames = [ramp(0, 4095), ramp(0, 4200), ramp(0, 16000)]
    streams = [j2k(values, 14)[1] for values in frames]
    ds = compressed(image(NumberOfFrames=3), uid.JPEG2000, *streams)
    assert np.array_equal(reopened(ds).pixel_array, frames)


def test_an_overlay_in_a_codestreams_spare_bit_is_not_picture():
    values = ramp(0, 4095)
    drawn = values.copy()
    drawn[20:30] |= 0x4000
    ds = compressed(image(), *lossless_jpeg(drawn, 16))
    ds.add_new(0x6000_0100, "US", 16)
    ds.add_new(0x6000_0102, "US", 14)
    (frame,) = read_frames(ds)
    assert np.array_equal(frame.values, values)
    assert np.array_equal(frame.overlay > 0, drawn > 4095)
