import numpy as np
import pydicom
import pytest
from dicom_samples import LETTER, add_overlay, difference, image, item, picture, real, seeded
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sidemark.dicom.files import read_header
from sidemark.dicom.pixels import decode
from sidemark.errors import UnreadableError

DEEP = picture().astype(np.uint16) * 16
INVERTED = 4095 - DEEP


def descending_lut():
    lut = item(LUTDescriptor=[4096, 0, 16])
    lut.add_new("LUTData", "US", list(range(4095, -1, -1)))
    return [lut]


SAME_PICTURE = {
    "12 bits": lambda: image(),
    "8 bits": lambda: image(picture(), 8),
    "narrow window": lambda: image(WindowCenter=100, WindowWidth=200),
    "MONOCHROME1": lambda: image(INVERTED, 12, "MONOCHROME1"),
    "inverse shape": lambda: image(INVERTED, PresentationLUTShape="INVERSE"),
    "both": lambda: image(INVERTED, 12, "MONOCHROME1", PresentationLUTShape="INVERSE"),
    "rescale": lambda: image(RescaleSlope=2.5, RescaleIntercept=-1000),
    "zero slope": lambda: image(RescaleSlope=0, RescaleIntercept=0),
    "negative slope": lambda: image(INVERTED, RescaleSlope=-1, RescaleIntercept=4095),
    "modality LUT": lambda: image(INVERTED, ModalityLUTSequence=descending_lut()),
    "signed": lambda: image(DEEP.astype(np.int16) - 2048),
    "signed, not extended": lambda: image((DEEP.astype(np.int16) - 2048) & 4095),
    "junk in spare bits": lambda: image(DEEP | np.arange(160, dtype=np.uint16) << 12),
    "high bit 15": lambda: image(DEEP << 4, HighBit=15),
    "high bit misdeclared": lambda: image(HighBit=15),
    "RGB": lambda: image(np.dstack([picture()] * 3), 8, "RGB"),
    "YBR": lambda: image(np.dstack([picture(), *[picture() * 0 + 128] * 2]), 8, "YBR_FULL"),
}


@pytest.mark.parametrize("form", SAME_PICTURE)
def test_every_form_gives_the_same_picture(form):
    found = decode(SAME_PICTURE[form]())
    assert found.pixels.dtype == np.uint8
    assert difference(found.pixels, picture()) <= 1
    assert found.overlay is None


def test_a_real_monochrome1_image_has_bright_bone():
    pixels = decode(read_header(real("RG3_UNCR.dcm"))).pixels
    bone, air = pixels[600, 920], pixels[1200, 550]
    assert bone > 120 > 30 > air


def test_a_palette_is_applied():
    ds = pydicom.dcmread(real("examples_palette.dcm"))
    expected = pydicom.pixels.apply_color_lut(ds.pixel_array, ds) @ [0.299, 0.587, 0.114]
    assert np.corrcoef(decode(ds).pixels.ravel(), expected.ravel())[0, 1] > 0.999


@pytest.mark.parametrize("letter", [np.s_[:16, :60], LETTER, np.s_[0, 0]])
def test_a_letter_at_the_maximum_does_not_flatten_the_anatomy(letter):
    stored = DEEP.copy()
    stored[letter] = 65535
    stored[15, -3:] = 30_000, 40_000, 50_000
    pixels = decode(image(stored, 16)).pixels
    assert np.ptp(pixels[16:]) >= 200
    assert pixels[letter].min() - pixels[16:].max() >= 30


def test_a_small_marker_beyond_the_anatomy_keeps_its_contrast():
    stored = DEEP.copy()
    stored[LETTER] = 8000
    stored[6:10, 6:8] = 20_000
    pixels = decode(image(stored, 16)).pixels
    assert pixels[7, 7] - 10 > pixels[4, 4] > pixels[16:].max() + 10


def test_noise_on_a_flat_background_is_not_magnified():
    stored = np.random.default_rng(0).integers(1000, 1010, DEEP.shape, np.uint16)
    stored[LETTER] = 4000
    assert np.ptp(decode(image(stored)).pixels[16:]) <= 1


def test_padding_is_black_and_takes_no_gray_levels():
    stored = DEEP.copy()
    stored[:16] = 60_000 + np.arange(160)
    ds = image(stored, 16)
    ds.add_new("PixelPaddingValue", "US", 60_159)
    ds.add_new("PixelPaddingRangeLimit", "US", 60_000)
    pixels = decode(ds).pixels
    assert not pixels[:16].any()
    assert np.ptp(pixels[16:]) >= 200


def test_a_letter_at_the_padding_value_is_kept():
    stored = DEEP.copy()
    stored[LETTER] = 4095
    ds = image(stored)
    ds.add_new("PixelPaddingValue", "US", 4095)
    assert decode(ds).pixels[LETTER].min() == 255


@pytest.mark.parametrize("sign", [1, -1])
def test_raw_doses_become_attenuation(sign):
    dose = (16_000 * np.exp(-4 * (picture() / 255))).astype(np.uint16)
    ds = image(
        dose if sign > 0 else 16_383 - dose,
        14,
        PresentationIntentType="FOR PROCESSING",
        PixelIntensityRelationship="LIN",
        PixelIntensityRelationshipSign=sign,
    )
    assert np.corrcoef(decode(ds).pixels.ravel(), picture().ravel())[0, 1] > 0.999


@seeded
@given(arrays(np.uint16, (12, 12), fill=st.nothing()), st.integers(1, 16))
def test_brighter_never_becomes_darker(stored, bits):
    stored &= 2**bits - 1
    stored[0, :2] = 0, 1
    grays = decode(image(stored, bits)).pixels.ravel()[np.argsort(stored, axis=None)]
    assert (np.diff(grays.astype(int)) >= 0).all()
    assert grays[-1] - grays[0] > 60


def without_pixels():
    ds = image()
    del ds.PixelData
    return ds


def with_overlay(element, value):
    ds = add_overlay(image(), np.ones((8, 8), bool))
    ds[0x6000, element].value = value
    return ds


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: image(DEEP * 0 + 7), "blank"),
        (without_pixels, "no pixel data"),
        (lambda: image(PixelData=b""), "empty"),
        (lambda: image(Rows=65535, Columns=65535), "declared size"),
        (lambda: image(Rows=10_000, Columns=10_000), "declared size"),
        (lambda: image(Rows=0), "declared size"),
        (lambda: image(Rows=5000), "truncated"),
        (lambda: image(Rows=48), "more pixel data"),
        (lambda: image(Rows=48, NumberOfFrames=2), "2 frames"),
        (lambda: image(BitsAllocated=32), "bits"),
        (lambda: image(ModalityLUTSequence=[item()]), "pixel values"),
        (lambda: with_overlay(0x0010, 80), "overlay plane is truncated"),
        (lambda: with_overlay(0x0010, 65535), "declared size"),
    ],
)
def test_unreadable_pixels_name_their_cause(build, cause):
    with pytest.raises(UnreadableError, match=cause):
        decode(build())


def test_a_real_overlay():
    ds = pydicom.dcmread(real("examples_overlay.dcm"))
    assert np.array_equal(decode(ds).overlay, ds.overlay_array(0x6000) * 255)


@seeded
@given(st.integers(-20, 110), st.integers(-20, 180))
def test_planes_are_placed_by_their_origin_and_merged(row, column):
    plane = np.tri(9, 7, dtype=bool)
    ds = add_overlay(image(), plane, (row, column), group=0x601E)
    add_overlay(ds, np.ones((1, 1), bool))
    expected = np.zeros((300, 300), np.uint8)
    expected[49 + row :, 49 + column :][:9, :7] = plane * 255
    expected[50, 50] = 255
    assert np.array_equal(decode(ds).overlay, expected[50:146, 50:210])


def test_a_plane_in_the_spare_bits():
    stored = DEEP.copy()
    stored[LETTER] |= 1 << 14
    ds = image(stored)
    ds.add_new((0x6000, 0x0100), "US", 16)
    ds.add_new((0x6000, 0x0102), "US", 14)
    found = decode(ds)
    assert np.array_equal(found.overlay, (stored >> 14) * 255)
    assert difference(found.pixels, picture()) <= 1


@pytest.mark.parametrize("data", [None, bytes(8)])
def test_an_emptied_plane_is_no_overlay(data):
    assert decode(with_overlay(0x3000, data)).overlay is None
