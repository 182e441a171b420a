"""The shipped model on real radiographs that it never learned from."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from sidemark.demo.archive import chest, left_leg, mirrored_right_leg, right_leg, unmarked_leg
from sidemark.dicom.radiograph import Radiograph
from sidemark.laterality.sides import Alphabet
from sidemark.laterality.witnesses import Doubt
from sidemark.vision.inputs import scaled
from sidemark.vision.reader import Reader

CHANGES = [np.asarray, np.fliplr, np.flipud, np.rot90, np.invert, lambda p: scaled(p, 440)]


@pytest.fixture(scope="module")
def reader():
    return Reader()


def read(reader, pixels):
    return reader.read(Radiograph(np.ascontiguousarray(pixels)))


def typed(text, size=44, at=(255, 480)):
    picture = Image.fromarray(unmarked_leg())
    ImageDraw.Draw(picture).text(at, text, 255, ImageFont.load_default(size), stroke_width=1)
    return np.array(picture)


@pytest.mark.parametrize("change", CHANGES)
def test_a_side_survives_flips_turns_inversion_and_halving(reader, change):
    assert read(reader, change(right_leg())).side == "R"
    assert read(reader, change(left_leg())).side == "L"
    assert read(reader, change(unmarked_leg())).side is None


def test_a_marker_is_boxed_where_it_lies_and_says_if_it_is_mirrored(reader):
    (marker,) = read(reader, mirrored_right_leg()).markers
    x0, y0, x1, y1 = marker.box
    assert 555 < (x0 + x1) / 2 < 660
    assert 675 < (y0 + y1) / 2 < 755
    assert marker.mirrored
    assert not read(reader, right_leg()).markers[0].mirrored


@pytest.mark.parametrize(("text", "side"), [("LEFT", "L"), ("Right", "R"), ("RT", "R")])
def test_words_name_a_side(reader, text, side):
    assert read(reader, typed(text, 30)).side == side


@pytest.mark.parametrize(
    "text", ["W 429 : L 282", "PORTABLE", "LAT", "RIBS", "LP", "7", "P", "D", "E", "DX"]
)
def test_other_text_names_none(reader, text):
    assert read(reader, typed(text, 30)).side is None


@pytest.mark.parametrize("change", CHANGES[:4])
@pytest.mark.parametrize("letter", "ЛП")
def test_a_cyrillic_marker_is_not_taken_for_the_other_side(reader, letter, change):
    if not (font := next(Path("/usr/share/fonts").glob("**/DejaVuSans.ttf"), None)):
        pytest.skip("Debian's package fonts-dejavu-core is not installed")
    picture = Image.fromarray(unmarked_leg())
    ImageDraw.Draw(picture).text(
        (255, 480), letter, 255, ImageFont.truetype(font, 44), stroke_width=1
    )
    assert read(reader, change(np.array(picture))).suspected == ()


@pytest.mark.parametrize("change", CHANGES[:4])
@pytest.mark.parametrize("code", ["R47", "LC12", "LJB"])
def test_a_letter_joined_to_a_staff_code_names_its_side(reader, code, change):
    assert read(reader, change(typed(code, 34))).side == code[0]


@pytest.mark.parametrize("degrees", range(0, 360, 45))
def test_the_7_of_a_code_is_no_rival_l(reader, degrees):
    picture = Image.new("L", (500, 500), 30)
    ImageDraw.Draw(picture).text((220, 230), "R47", 240, ImageFont.load_default(40), stroke_width=1)
    assert read(
        reader, np.array(picture.rotate(degrees, Image.BILINEAR, fillcolor=30))
    ).suspected == ("R",)


def test_initials_are_never_automatic_and_yield_to_a_plain_letter(reader):
    assert read(reader, typed("RKS", 34)).markers[0].doubt is Doubt.LOW_CONFIDENCE
    assert read(reader, np.maximum(typed("RKS", 34), typed("L", at=(255, 200)))).side == "L"


@pytest.mark.parametrize("change", CHANGES[:4])
def test_a_limb_that_is_bent_like_an_l_is_no_marker(reader, change):
    leg = cv2.resize(unmarked_leg(), (400, 400), interpolation=cv2.INTER_AREA)
    assert read(reader, change((np.triu(leg) + np.tril(leg.T, -1))[:280, :280])).side is None


def test_the_cyrillic_letter_for_right_is_no_l(reader):
    corners = np.array([[[260, 520], [260, 485], [286, 485], [286, 520]]])
    assert read(reader, cv2.polylines(unmarked_leg().copy(), corners, False, 255, 5)).side is None


@pytest.mark.parametrize("size", [16, 190])
def test_small_and_large_letters(reader, size):
    assert read(reader, typed("R", size)).side == "R"


@pytest.mark.parametrize("alphabet", [a for a in Alphabet if a is not Alphabet.L_R])
def test_a_sites_alphabet_replaces_l_and_r(alphabet):
    reader = Reader(alphabet=alphabet)
    right, left = alphabet.split("/")
    assert read(reader, typed(right)).side == "R"
    on_the_left = read(reader, typed(left))
    assert on_the_left.suspected == ("L",)
    assert on_the_left.side == "L" or left == "I"  # without serifs it is a mere bar, as a pin is
    assert read(reader, right_leg()).side is None


def test_only_a_single_limb_is_surely_one(reader):
    leg = unmarked_leg()[:, 235:650]
    assert read(reader, leg).anatomy.surely_one_limb
    assert not read(reader, np.hstack([leg, leg[:, ::-1]])).anatomy.surely_one_limb
    trunk = read(reader, chest()).anatomy
    assert (trunk.body_part, trunk.surely_one_limb) == ("trunk", False)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 2), (17, 17), (600, 500)])
@pytest.mark.parametrize("levels", [1, 256])
def test_blanks_and_noise_of_any_shape_have_no_marker(reader, shape, levels):
    assert read(reader, np.random.default_rng(0).integers(0, levels, shape, np.uint8)).side is None


@pytest.mark.parametrize("turns", range(4))
def test_no_piece_of_a_cut_r_is_a_sure_l(reader, turns):
    leg = right_leg()
    x0, y0, x1, y1 = reader.read(Radiograph(leg)).markers[0].box
    pieces = [leg[:, x:] for x in range(x0 + 10, x1, 8)] + [leg[:y] for y in range(y0 + 10, y1, 8)]
    for piece in pieces:
        markers = reader.read(Radiograph(np.rot90(piece, turns).copy())).markers
        assert all(marker.side == "R" or marker.doubt for marker in markers)
