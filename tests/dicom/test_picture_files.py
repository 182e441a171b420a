import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from dicom_samples import difference, image, picture, save
from PIL import Image

from sidemark.dicom.pictures import load_radiograph
from sidemark.errors import NotDicomError, UnreadableError

GRAY = picture()
WIDE = GRAY.astype(np.uint16) * 257


@pytest.fixture
def path(tmp_path):
    return tmp_path / "misnamed.dcm"


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF"])
def test_8_bit_gray_passes_unchanged(path, kind):
    Image.fromarray(GRAY // 5 + 30).save(path, kind)
    with Image.open(path) as stored:
        assert np.array_equal(load_radiograph(path).pixels, stored)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_colour(path, kind, mode):
    Image.fromarray(GRAY).convert(mode).save(path, kind)
    assert np.array_equal(load_radiograph(path).pixels, GRAY)


def test_what_is_transparent_is_black(path):
    Image.fromarray(np.dstack([np.full_like(GRAY, 255), GRAY])).save(path, "PNG")
    assert np.array_equal(load_radiograph(path).pixels, GRAY)


@pytest.mark.parametrize(
    "content",
    [
        imagecodecs.png_encode(WIDE),
        imagecodecs.png_encode(np.dstack([WIDE] * 3)),
        imagecodecs.png_encode(np.dstack([WIDE, WIDE * 0 + 65535])),
        imagecodecs.tiff_encode(WIDE, compression="lzw"),
        imagecodecs.tiff_encode(WIDE, byteorder=">"),
        imagecodecs.tiff_encode(~WIDE, photometric="miniswhite"),
        imagecodecs.tiff_encode(np.dstack([WIDE] * 3), photometric="rgb"),
        imagecodecs.tiff_encode(GRAY.astype(np.int16) - 100),
        imagecodecs.tiff_encode(GRAY.astype(np.float32) / 255),
    ],
    ids=["png", "png rgb", "png alpha", "lzw", "big", "inverted", "rgb", "signed", "float"],
)
def test_deep_pictures(path, content):
    path.write_bytes(content)
    assert difference(load_radiograph(path).pixels, GRAY) <= 1


@pytest.mark.parametrize("channels", [1, 3])
def test_12_bits_in_16_keep_their_levels(path, channels):
    path.write_bytes(imagecodecs.png_encode(np.dstack([WIDE >> 4] * channels)))
    assert len(np.unique(load_radiograph(path).pixels)) > 100


def test_a_jpeg_keeps_its_stored_orientation(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(GRAY).save(path, "JPEG", exif=exif)
    assert load_radiograph(path).pixels.shape == GRAY.shape


def test_dicom_is_known_by_its_content(tmp_path):
    ds = image()
    ds.preamble = b"II*\0".ljust(128, b"\0")
    assert difference(load_radiograph(save(ds, tmp_path / "image.tif")).pixels, GRAY) <= 1


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF"])
def test_truncated(path, kind):
    Image.fromarray(GRAY).save(path, kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UnreadableError, match=f"{kind} file is truncated"):
        load_radiograph(path)


@pytest.mark.parametrize("side", [10_000, 100_000])
def test_an_absurd_size(path, side):
    content = bytearray(imagecodecs.png_encode(GRAY))
    struct.pack_into(">II", content, 16, side, side)
    struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(UnreadableError, match="declared size"):
        load_radiograph(path)


def test_several_pages(path):
    Image.fromarray(GRAY).save(path, "TIFF", save_all=True, append_images=[Image.fromarray(~GRAY)])
    with pytest.raises(UnreadableError, match="several frames"):
        load_radiograph(path)


@pytest.mark.parametrize("pixels", [GRAY * 0, WIDE * 0])
def test_blank(path, pixels):
    path.write_bytes(imagecodecs.png_encode(pixels))
    with pytest.raises(UnreadableError, match="blank"):
        load_radiograph(path)


def test_another_format(tmp_path):
    Image.fromarray(GRAY).save(tmp_path / "image.png", "BMP")
    with pytest.raises(NotDicomError, match="not DICOM, PNG, JPEG or TIFF"):
        load_radiograph(tmp_path / "image.png")
