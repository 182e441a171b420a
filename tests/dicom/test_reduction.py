"""Large images are decoded with less detail, unless that could change what they show."""

import io

import cv2
import imagecodecs
import numpy as np
import pytest
from dicom_samples import add_overlay, image, save
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from samples import radiograph

import sidemark
from sidemark.demo.archive import right_leg
from sidemark.dicom.pixels import decode
from sidemark.dicom.radiograph import halved
from sidemark.errors import UnreadableError

DETAIL = 40


def scene(rows=100, columns=140, bits=12):
    """A ramp with a block at the brightest value, whose edges ring."""
    values = np.tile(np.linspace(0, 0.8, columns), (rows, 1))
    values[rows // 4 : rows // 2, : columns // 4] = 1
    return (values * (2**bits - 1)).astype(np.uint16 if bits > 8 else np.uint8)


def j2k(values, **options):
    return imagecodecs.jpeg2k_encode(values, **{"codecformat": "j2k", "reversible": True} | options)


def by_pillow(values, **options):
    Image.fromarray(values).save(stream := io.BytesIO(), "JPEG2000", no_jp2=True, **options)
    return stream.getvalue()


def holding(ds, frame):
    ds.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    ds.add_new("PixelData", "OB", encapsulate([bytes(frame)]))
    ds["PixelData"].is_undefined_length = True
    return ds


ENCODERS = {
    "exact depth": lambda values, bits: j2k(values, bitspersample=bits),
    "wrapped": lambda values, bits: j2k(values, bitspersample=bits, codecformat="jp2"),
    "whole cells": lambda values, bits: j2k(values),
    "high throughput": lambda values, bits: imagecodecs.htj2k_encode(values),
    "tiles": lambda values, bits: by_pillow(values, tile_size=(64, 64), num_resolutions=4),
}


@settings(max_examples=60)
@given(
    st.integers(90, 260),
    st.integers(90, 260),
    st.sampled_from([8, 10, 12, 16]),
    st.sampled_from(list(ENCODERS)),
    st.sampled_from(["MONOCHROME1", "MONOCHROME2"]),
)
def test_a_reduced_image_is_the_same_picture(rows, columns, bits, encoder, photometric):
    values = scene(rows, columns, bits)
    ds = holding(image(values, bits, photometric), ENCODERS[encoder](values, bits))
    whole, small = decode(ds), decode(ds, DETAIL)
    assert (whole.reduced_from, whole.pixels.shape) == (None, (rows, columns))
    if encoder in ("exact depth", "wrapped") or bits in (8, 16):
        assert small.reduced_from == (rows, columns)
    assert small.pixels.size >= DETAIL**2
    height, width = small.pixels.shape
    assert small.stored_box((0, 0, width, height)) == (0, 0, columns, rows)
    expected = cv2.resize(whole.pixels, (width, height), interpolation=cv2.INTER_AREA)
    assert np.percentile(np.abs(small.pixels - expected.astype(int)), 90) <= 8


@pytest.mark.parametrize("detail", [None, DETAIL])
@pytest.mark.parametrize("options", [{}, {"reversible": False, "level": 0.01}])
def test_ringing_does_not_turn_white_to_black(options, detail):
    values = np.zeros((160, 160), np.uint16)
    values[:, 81:] = 65535
    pixels = decode(holding(image(values, 16), imagecodecs.htj2k_encode(values, **options)), detail)
    middle = pixels.pixels.shape[1] // 2
    assert pixels.pixels[:, :middle].max() < 128 < pixels.pixels[:, middle + 1 :].min()


@pytest.mark.parametrize(("photometric", "black"), [("MONOCHROME1", 4095), ("MONOCHROME2", 0)])
def test_black_padding_allows_a_reduction(photometric, black):
    ds = image(scene(), 12, photometric, PixelPaddingValue=black)
    assert decode(holding(ds, j2k(scene(), bitspersample=12)), DETAIL).reduced_from


@pytest.mark.parametrize(
    "ds",
    [
        holding(image(scene(), PixelPaddingValue=4095), j2k(scene())),
        holding(image(scene(), 12, "MONOCHROME1", PixelPaddingValue=0), j2k(scene())),
        holding(image(scene(), PixelRepresentation=1), j2k(scene())),
        holding(add_overlay(image(scene()), np.tri(30, dtype=bool)), j2k(scene())),
        holding(image(scene(70, 70)), j2k(scene(70, 70))),
        image(scene(), PixelPaddingValue=4095),
        image(scene(), PixelRepresentation=1),
        image(scene() | np.pad(np.full((2, 2), 0x8000, "u2"), [[49], [69]])),
        add_overlay(image(scene()), np.tri(30, dtype=bool)),
    ],
    ids=[
        "padding",
        "white padding",
        "signed",
        "overlay",
        "small",
        "uncompressed padding",
        "uncompressed and signed",
        "uncompressed with spare bits",
        "an uncompressed image's overlay",
    ],
)
def test_what_a_reduction_could_change_is_decoded_whole(ds):
    assert np.array_equal(decode(ds, DETAIL).pixels, decode(ds).pixels)


@pytest.mark.parametrize(
    "ds",
    [
        image(scene()),
        image(scene(101, 141), 12, "MONOCHROME1"),
        image(scene(bits=8), 8),
        image(np.where(scene() == 4095, 65535, scene()).astype("u2"), 16),
        holding(image(scene()), by_pillow(scene(), num_resolutions=1)),
        holding(image(scene()), j2k(scene() | 0x1000)),
        holding(image(scene()), j2k(scene() | np.pad(np.full((4, 4), 0x8000, "u2"), [[48], [68]]))),
        holding(image(scene()), j2k(scene() + np.pad(np.full((10, 10), 4000, "u2"), [[45], [65]]))),
    ],
    ids=[
        "uncompressed",
        "odd and inverted",
        "8 bits",
        "a mask far brighter than the anatomy",
        "one resolution",
        "deeper than the header",
        "a few pixels deeper",
        "a small plate deeper",
    ],
)
def test_what_is_decoded_whole_is_halved_and_keeps_its_tones(ds):
    whole, small = decode(ds).pixels, decode(ds, DETAIL)
    assert (small.pixels.shape, small.reduced_from) == ((50, 70), whole.shape)
    expected = halved(whole).astype(int)
    assert np.percentile(np.abs(small.pixels - expected), 98) <= 2


def test_an_image_is_not_blank_for_showing_nothing_in_the_rows_that_are_counted():
    values = np.zeros((100, 140), np.uint16)
    values[2:8, 20:26] = 4095
    assert decode(image(values), DETAIL).pixels.max() == 255


def test_a_truncated_frame_is_unreadable_though_its_coarse_part_is_whole():
    with pytest.raises(UnreadableError, match="truncated"):
        decode(holding(image(scene()), j2k(scene())[:-20]), DETAIL)


def test_boxes_are_in_stored_pixels(tmp_path):
    large = cv2.resize(right_leg(), (1700, 1701))
    plain = save(radiograph(large), tmp_path / "plain")
    packed = save(holding(radiograph(large), j2k(large)), tmp_path / "packed")
    results = sidemark.read_images(plain, packed, overlays=tmp_path / "drawn", workers=1)
    (exact,), (reduced,) = (result.reading.markers for result in results)
    assert reduced.side == exact.side == "R"
    assert reduced != exact
    assert reduced.box == pytest.approx(exact.box, abs=0.1 * (exact.box[2] - exact.box[0]))
