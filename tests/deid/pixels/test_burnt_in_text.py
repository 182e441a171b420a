"""Text is judged by its own ink, which the tests know, and never by reading it again."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from dicom.dicom_samples import SHARED_DATA, add_overlay, image, needs_shared
from PIL import Image, ImageDraw, ImageFont

from sidemark.deid.doubts import DoubtKind
from sidemark.deid.pixels.checks import checked_masks
from sidemark.deid.pixels.cleaner import PixelCleaner
from sidemark.deid.pixels.holders import Holder
from sidemark.deid.pixels.letters import letters_in
from sidemark.deid.pixels.lines import to_its_last_words
from sidemark.deid.pixels.markers import ProtectedMarker, protected_mask
from sidemark.deid.pixels.ocr import Ocr, Transcriber
from sidemark.deid.pixels.painting import painted_over
from sidemark.deid.pixels.search import TextRegions
from sidemark.demo.archive import chest, right_leg, trimmed, unmarked_leg
from sidemark.dicom.files import read_header
from sidemark.dicom.pixels import decode
from sidemark.dicom.radiograph import Radiograph
from sidemark.errors import UnreadableError
from sidemark.vision.inputs import scaled
from sidemark.vision.reader import Reader
from sidemark.vision.shapes import RotatedRect, mask_of


@pytest.fixture(scope="module")
def reader():
    return Reader()


@pytest.fixture(scope="module")
def cleaner(reader):
    return PixelCleaner(reader)


@pytest.fixture
def leg():
    return scaled(trimmed(unmarked_leg()), 480)


def ink(pixels, text, x, y, size=16, angle=0, mirrored=False):
    """Where the text lies if it starts at x and y."""
    font = ImageFont.load_default(size)
    line = Image.new("L", font.getbbox(text)[2:])
    ImageDraw.Draw(line).text((0, 0), text, 255, font)
    if mirrored:
        line = line.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    canvas = Image.new("L", pixels.shape[1::-1])
    canvas.paste(line.rotate(angle, Image.Resampling.BILINEAR, expand=True), (x, y))
    return np.array(canvas) > 100


def burn(pixels, *arguments, value=255, **options):
    where = ink(pixels, *arguments, **options)
    pixels[where] = value
    return where


def likely_letters(reader, pixels, running):
    found = letters_in(reader, pixels, reader.detections(pixels), running)
    return [letter for letter in found if not letter.unlikely]


def release(cleaner, ds):
    cleaner.clean(ds).apply_to(ds)
    return ds


def test_text_goes_however_it_is_turned_whatever_the_header_says(cleaner):
    pixels = scaled(chest(), 560)
    original = pixels.copy()
    strings = [
        burn(pixels, "ORMEROD, QUILLA", 20, 10),
        burn(pixels, "1961-03-17", 130, 170, angle=90),
        burn(pixels, "Tavik Wuson", 330, 190, angle=35, mirrored=True),
        burn(pixels, "ID 4471902", 230, 400, angle=180, value=0),
    ]
    after = release(cleaner, image(pixels, 8, BurnedInAnnotation="NO")).pixel_array
    for where in strings:
        assert (after != pixels)[where].all()
    assert (after != original)[:-60].mean() < 0.05


def test_small_text_goes_from_a_large_deep_image(cleaner):
    pixels = 4095 - scaled(trimmed(unmarked_leg()), 3000).astype(np.uint16) * 16
    where = burn(pixels, "ORMEROD 17.03.1961", 600, 900, size=13, value=0)
    after = release(cleaner, image(pixels, 12, "MONOCHROME1")).pixel_array
    assert after[where].all()
    assert (after != pixels).sum() < 20 * where.sum()


def test_an_image_with_no_text_is_not_changed(cleaner, reader):
    pixels = scaled(trimmed(right_leg()[:, ::-1]), 480)
    cleaned = cleaner.clean(image(pixels, 8))
    assert (cleaned.blanked, len(cleaned.kept)) == ((), 1)
    assert cleaned.attributes.PixelData == pixels.tobytes()


@pytest.mark.parametrize(
    ("marker", "text", "place"),
    [
        ("L", "RJK", (14, 78, 16)),
        ("R", "27", (46, 46, 18)),
        ("R", "AP JK", (50, 30, 36)),
        ("LEFT", "JK", (112, 30, 36)),
    ],
)
def test_the_marker_stays_and_what_is_beside_it_goes(cleaner, reader, leg, marker, text, place):
    kept, gone = burn(leg, marker, 20, 30, 36), burn(leg, text, *place)
    ds = release(cleaner, image(leg, 8))
    assert (ds.pixel_array[kept] == 255).all()
    assert (ds.pixel_array[gone] < 255).all()
    if len(marker) == 1:
        assert reader.read(decode(ds)).side == marker


@pytest.mark.parametrize(
    "initials",
    [
        [("M", 36, 40, 15), ("S", 36, 55, 15)],
        [("MS", 34, 42, 16, 90)],
        [("D", 50, 38, 20), ("G", 50, 57, 20)],
    ],
    ids=["stacked in the crook", "turned in the crook", "stacked beside the foot"],
)
def test_initials_go_from_within_the_letters_outline(cleaner, reader, leg, initials):
    letter, gone = burn(leg, "L", 20, 25, 54), [burn(leg, *each) for each in initials]
    ds = release(cleaner, image(leg, 8))
    assert (ds.pixel_array[letter] == 255).all()
    assert (ds.pixel_array[np.any(gone, axis=0)] < 255).all()
    assert reader.read(decode(ds)).side == "L"


def test_initials_set_aslant_are_followed_as_they_fade(reader, leg):
    burn(leg, "L", 20, 25, 54)
    steps = [("K", 22, 82, 255), ("D", 33, 96, 130), ("E", 44, 110, 130)]
    gone = [burn(leg, text, x, y, 18, value=value) for text, x, y, value in steps]
    [letter] = likely_letters(reader, leg, [])
    patches = Holder(letter, leg).initials([]).patches
    assert mask_of((patch.corners for patch in patches), leg.shape)[np.any(gone, axis=0)].all()


def test_a_small_bone_and_a_wire_beside_the_letter_are_no_initials(reader):
    pixels = np.full((320, 320), 30, np.uint8)
    cv2.ellipse(pixels, (112, 168), (9, 4), 0, 0, 360, 255, -1)
    pixels = cv2.GaussianBlur(pixels, (0, 0), 3)
    pixels[110:150, 88:94] = 255
    burn(pixels, "L", 100, 100, 54)
    [letter] = likely_letters(reader, pixels, [])
    assert Holder(letter, pixels).initials([]) is None


def test_a_false_letter_shelters_no_initials_of_the_true_one(reader, leg):
    letter, gone = burn(leg, "L", 20, 25, 54), burn(leg, "GA", 20, 80, 24)
    [seen] = likely_letters(reader, leg, [])
    true = replace(ProtectedMarker.letter(seen), initials=Holder(seen, leg).initials([]))
    over_both = RotatedRect(35, 75, 80, 80, 0)
    kept = protected_mask([true, ProtectedMarker(over_both.corners, over_both)], leg.shape)
    assert kept[letter].all()
    assert not kept[gone].any()


def test_a_line_is_read_on_to_its_end_and_no_further(leg):
    found = burn(leg, "ORMEROD", 60, 20)
    whole, apart = burn(leg, "ORMEROD JK", 60, 20), burn(leg, "No.", 12, 20)
    piece = RotatedRect.around(np.argwhere(found)[:, ::-1]).grown(2, 4)
    line = mask_of([to_its_last_words(piece, Transcriber(Ocr(), leg), leg).corners], leg.shape)
    assert line[whole].all()
    assert not line[apart].any()


def test_a_blanked_patch_is_not_taken_for_a_letter(reader):
    # A patch takes the median of its rim, so on this hatching it is brighter than the ground.
    pixels = np.where(np.indices((320, 320)).sum(0) % 3, 220, 0).astype(np.uint8)
    lines = [RotatedRect(100, 100, 90, 22, np.pi / 2), RotatedRect(122, 134, 66, 22, 0)]
    patches = mask_of((line.corners for line in lines), pixels.shape)
    assert reader.read(Radiograph(painted_over(patches, pixels))).side == "L"
    assert likely_letters(reader, pixels, lines) == []


def test_a_letter_that_a_patch_makes_of_another_shape_is_no_marker(reader, leg):
    leg[30:90, 30:38] = leg[30:38, 30:70] = leg[57:63, 30:66] = 255
    over_the_middle_arm = RotatedRect(68, 59.5, 60, 8, 0)
    patch = mask_of([over_the_middle_arm.corners], leg.shape)
    assert reader.read(Radiograph(painted_over(patch, leg))).side == "L"
    assert likely_letters(reader, leg, [over_the_middle_arm]) == []


def test_a_ringed_marker_stays_whole_beside_a_name(cleaner, leg):
    ring = cv2.circle(np.zeros_like(leg), (31, 50), 24, 1, 2) > 0
    leg[ring] = 255
    letter, name = burn(leg, "R", 22, 31, 30), burn(leg, "ORMEROD", 62, 31, 30)
    after = release(cleaner, image(leg, 8)).pixel_array
    assert (after[ring | letter] == 255).all()
    assert (after[name] < 255).all()


def test_an_initial_in_a_name_is_no_marker(cleaner, reader, leg):
    names = ["JOHN L SMITH", "R ORMEROD", "WUSON, TAVIK L"]
    strings = [burn(leg, name, 8, 20 + 110 * row, 24) for row, name in enumerate(names)]
    letter = burn(leg, "R", 60, 380, 40)
    ds = release(cleaner, image(leg, 8))
    assert (ds.pixel_array[np.any(strings, axis=0)] < 255).all()
    assert (ds.pixel_array[letter] == 255).all()
    assert reader.read(decode(ds)).side == "R"


@pytest.mark.parametrize("name", ["Lee", "Russo", "R Ng", "Li, R", "LJK", "JOHN    L    SMITH"])
def test_a_short_name_leaves_no_side_unless_a_person_says_that_it_is_one(
    cleaner, reader, leg, name
):
    where = burn(leg, name, 10, 30, 22)
    cleaned = cleaner.clean(image(leg, 8))
    asked = mask_of((RotatedRect.of_box(d.box).corners for d in cleaned.doubts), leg.shape)
    assert {doubt.kind for doubt in cleaned.doubts} <= {DoubtKind.MARKER}
    assert (cleaned.after[where & ~asked] < 255).all()
    assert (cleaned.after[where] == 255).mean() < 0.5
    assert reader.read(Radiograph(painted_over(asked, cleaned.after))).side is None


def test_a_side_that_only_blanking_would_make_goes_too(reader, leg):
    letter = burn(leg, "E", 30, 30, 48)
    rows, columns = np.nonzero(letter)
    arms = np.zeros_like(letter)
    arms[: rows.max() - 5, columns.min() + 5 : 90] = True
    assert reader.read(Radiograph(leg)).side is None
    assert reader.read(Radiograph(painted_over(arms, leg))).side == "L"
    gone, *_ = checked_masks(reader, leg, arms, TextRegions([], [], [], [], [], []), [])
    assert reader.read(Radiograph(painted_over(gone, leg))).side is None


def test_a_large_letter_shelters_no_name(cleaner, reader, leg):
    letter, name = burn(leg, "L", 20, 10, 130), burn(leg, "Ormerod", 50, 85, 12)
    after = release(cleaner, image(leg, 8)).pixel_array
    assert (after[name] < 255).all()
    assert (after[letter] == 255).mean() > 0.9


def test_the_edge_hides_no_name_and_costs_no_marker(cleaner, reader, leg):
    names = [burn(leg, "ORMEROD", -22, 200, 20), burn(leg, "17.03.1961", 20, len(leg) - 16, 20)]
    burn(leg, "RIGHT", leg.shape[1] - 66, 30, 30)
    ds = release(cleaner, image(leg, 8))
    assert (ds.pixel_array[np.any(names, axis=0)] < 255).all()
    assert reader.read(decode(ds)).side == "R"


def test_every_frame_is_cleaned(cleaner, leg):
    frames = np.stack([leg, leg])
    where = burn(frames[1], "ORMEROD", 20, 200)
    assert (release(cleaner, image(frames, 8)).pixel_array[1][where] < 255).all()


def test_coloured_text_as_bright_as_its_background_goes(cleaner, leg):
    pixels = np.dstack([leg] * 3)
    pixels[180:240] = 76
    burn(pixels, "ORMEROD", 20, 200, value=(255, 0, 0))
    assert not np.ptp(release(cleaner, image(pixels, 8, "RGB")).pixel_array, axis=2).any()


def test_of_the_overlays_only_the_side_letter_stays(cleaner, reader, leg):
    letter = ink(leg, "R", 20, 30, 40)
    ds = add_overlay(image(leg, 8), letter | ink(leg, "ORMEROD", 20, 300), group=0x6002)
    ds.add_new(0x6002_4000, "LT", "ORMEROD")
    release(cleaner, ds)
    assert np.array_equal(ds.overlay_array(0x6000), letter)
    assert not ds.group_dataset(0x6002)
    assert reader.read(decode(ds)).side == "R"


@pytest.mark.parametrize("negative", [False, True])
def test_a_scanned_form_is_withheld_whatever_the_header_says(cleaner, negative):
    page = np.random.default_rng(0).normal(235, 3, (700, 500)).astype(np.uint8)
    for row, text in enumerate(["Request for imaging", "Name:", "Born:", "Signed:"]):
        burn(page, text, 40, 60 + 80 * row, 20, value=20)
        page[90 + 80 * row, 40:460] = 20
    with pytest.raises(UnreadableError, match="scanned form"):
        cleaner.clean(image(255 - page if negative else page, 8))


@needs_shared
def test_a_real_chest_loses_its_name_and_dates_and_still_reads_left(cleaner, reader):
    ds = read_header(SHARED_DATA / "dicom" / "pseudo-phi-chest.dcm")
    cleaned = cleaner.clean(ds)
    cleaned.apply_to(ds)
    assert cleaned.after[:100, :850].max() < 200 < cleaned.before[:100, :850].max()
    assert cleaned.after[1630:1730, 2090:2125].max() < 200 < cleaned.before[1630:1730, 2100].max()
    assert reader.read(decode(ds)).side == "L"


@needs_shared
def test_a_real_chest_without_text_is_not_taken_for_a_letter(cleaner):
    assert cleaner.clean(read_header(SHARED_DATA / "dicom" / "no-preamble-chest")).blanked == ()
