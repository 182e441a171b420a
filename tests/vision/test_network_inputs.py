import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidemark.vision.inputs import Lens, anatomy_input, letter_crop, scaled

LENS = Lens(48, 2.6, 4.4)
lengths = st.integers(1, 900)


def centre_of_mass(values):
    rows, columns = np.indices(values.shape) + 0.5
    return np.average(columns, weights=values), np.average(rows, weights=values)


@given(lengths, lengths, st.integers(8, 700))
def test_scaling_keeps_the_aspect_ratio(height, width, long_side):
    small = scaled(np.zeros((height, width), np.uint8), long_side)
    factor = long_side / max(height, width)
    assert small.shape == pytest.approx((height * factor, width * factor), abs=1)


def test_the_anatomy_network_sees_every_corner():
    pixels = np.zeros((1200, 400), np.uint8)
    pixels[:40, :40] = pixels[-40:, -40:] = 255
    rows, columns = np.nonzero(anatomy_input(pixels, 120) > 1)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (0, 119, 40, 79)


@given(st.integers(20, 580), st.integers(20, 380), st.floats(40, 500))
def test_a_crop_is_centred_on_its_point(x, y, span):
    pixels = np.zeros((400, 600), np.uint8)
    pixels[y - 12 : y + 12, x - 12 : x + 12] = 255
    assert centre_of_mass(letter_crop(pixels, x, y, span, 64)) == pytest.approx((32, 32), abs=1)


def test_beyond_the_image_is_black_and_not_its_edge_repeated():
    crop = letter_crop(np.full((100, 100), 200, np.uint8), 0, 50, 40, 40)
    assert not crop[:, :19].any()
    assert (crop[:, 21:] == 200).all()


@pytest.mark.parametrize("x", [-500, 5000])
def test_a_crop_far_outside_the_image_is_black(x):
    assert not letter_crop(np.full((100, 100), 200, np.uint8), x, 50, 40, 40).any()


def test_the_lens_treats_an_image_and_its_mirror_alike():
    crop = np.random.default_rng(0).integers(0, 256, (LENS.crop_size,) * 2, np.uint8)
    mirrored = LENS.input(np.ascontiguousarray(crop[:, ::-1]))
    assert np.abs(mirrored[:, ::-1] - LENS.input(crop)).max() < 0.15
