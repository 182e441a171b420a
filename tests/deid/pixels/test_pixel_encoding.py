"""Values survive exactly, and nothing else of the input's pixel data does."""

import io
import shutil
import subprocess

import imagecodecs
import numpy as np
import pydicom
import pytest
from dicom.dicom_samples import image, picture, real, save
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate

from sidemark.deid.pixels.cleaner import CleanedPixels
from sidemark.deid.pixels.encoding import encoded
from sidemark.deid.pixels.frames import MAX_FRAMES, Frame, read_frames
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
    CleanedPixels(attributes, syntax, (), (), frames[0].gray, frames[0].gray).apply_to(out)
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
        ("emri_small_jpeg_2k_lossless.dcm", uid.JPEG2000Lossless),
        ("SC_rgb_jpeg_dcmtk.dcm", uid.JPEG2000Lossless),
        ("JPGExtended.dcm", uid.JPEG2000Lossless),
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
