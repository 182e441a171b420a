"""What the cleaner cannot decide, it leaves as it is and asks about."""

import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
from dicom.dicom_samples import SHARED_DATA, add_overlay, image, needs_shared
from PIL import Image, ImageDraw, ImageFont
from test_burnt_in_text import burn, ink

from sidemark.deid.doubts import DoubtKind
from sidemark.deid.pixels.cleaner import PixelCleaner
from sidemark.demo.archive import chest, trimmed, unmarked_leg
from sidemark.dicom.pictures import load_radiograph
from sidemark.vision.inputs import scaled

DEJAVU = Path("/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf")


@pytest.fixture(scope="module")
def cleaner():
    return PixelCleaner()


@pytest.fixture
def leg():
    return np.pad(scaled(trimmed(unmarked_leg()), 480), ((0, 0), (160, 0)), constant_values=20)


def asked_about(cleaned, *kinds):
    mask = np.zeros(cleaned.after.shape, bool)
    for doubt in cleaned.doubts:
        left, top, right, bottom = doubt.box
        mask[top:bottom, left:right] |= doubt.kind in kinds
    return mask


@pytest.mark.skipif(not DEJAVU.exists(), reason="Debian's fonts-dejavu-core is not installed")
@pytest.mark.parametrize("size", [16, 44])
def test_names_in_scripts_that_cannot_be_read_go(cleaner, size):
    canvas = Image.new("L", scaled(chest(), 800).shape[::-1])
    names = ["محمد عبدالله", "فاطمة الزهراء", "שרה מזרחי", "Кузнецова Юлия", "ნინო ბერიძე"]
    for row, name in enumerate(names):
        place = (30 + 70 * row, 20 + 150 * row)
        ImageDraw.Draw(canvas).text(place, name, 255, ImageFont.truetype(DEJAVU, size))
    written = np.array(canvas) > 100
    pixels = np.where(written, 255, scaled(chest(), 800) * 0.7).astype(np.uint8)
    cleaned = cleaner.clean(image(pixels, 8))
    assert (cleaned.after[written] < 255).all()


@pytest.mark.skipif(not DEJAVU.exists(), reason="Debian's fonts-dejavu-core is not installed")
@pytest.mark.parametrize("name", ["Γιώργος", "ΓΕΩΡΓΙΟΥ", "רחל דוד", "Юлия"])
def test_a_letter_of_another_script_is_not_released_as_a_marker(cleaner, leg, name):
    picture = Image.fromarray(leg)
    ImageDraw.Draw(picture).text((20, 30), name, 255, ImageFont.truetype(DEJAVU, 22))
    cleaned = cleaner.clean(image(np.array(picture), 8))
    assert (cleaned.after[:80, :160] < 200)[~asked_about(cleaned, *DoubtKind)[:80, :160]].all()


def test_initials_engraved_on_a_faint_tag_wait(cleaner, leg):
    leg[80:130, 44:70] = 60
    initials = burn(leg, "DLK", 47, 86, 17, angle=90, value=35)
    burn(leg, "L", 40, 30, 50)
    cleaned = cleaner.clean(image(cv2.GaussianBlur(leg, (0, 0), 0.7), 8))
    gone = cleaned.after != cleaned.before
    assert (gone | asked_about(cleaned, DoubtKind.INITIALS))[initials].mean() > 0.8


def test_a_lone_mark_near_the_marker_waits_and_a_plain_marker_does_not(cleaner, leg):
    burn(leg, "L", 40, 30, 50)
    assert cleaner.clean(image(leg, 8)).doubts == ()
    cv2.ellipse(leg, (56, 122), (8, 6), 0, 40, 320, 150, 2)
    mark = leg == 150
    mark[:, 160:] = False
    cleaned = cleaner.clean(image(leg, 8))
    assert ((cleaned.after != leg) | asked_about(cleaned, DoubtKind.INITIALS))[mark].all()


def test_initials_that_touch_the_letter_wait_and_blanking_would_not_spare_them(cleaner, leg):
    burn(leg, "L", 30, 25, 60)
    initial = cv2.dilate(ink(leg, "S", 41, 45, 30).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    leg[initial] = 255
    cleaned = cleaner.clean(image(leg, 8))
    left = initial & (cleaned.after == 255)
    assert left.sum() < 0.2 * initial.sum() or asked_about(cleaned, *DoubtKind)[left].all()
    assert all(doubt.spared == () for doubt in cleaned.doubts)


def test_a_marker_in_line_with_a_name_is_kept_or_asked_about(cleaner, leg):
    letter, whole = ink(leg, "R", 10, 30, 30), burn(leg, "R QUIX", 10, 30, 30)
    cleaned = cleaner.clean(image(leg, 8))
    assert (cleaned.after[letter] == 255).all()
    assert (cleaned.after[whole & ~letter] < 255).all()
    assert asked_about(cleaned, DoubtKind.MARKER)[letter].all()


def test_a_plate_with_screws_is_never_blanked_unasked(cleaner, leg):
    leg[120:330, 262:274] = 245
    for row in range(135, 320, 22):
        leg[row : row + 5, 236:262] = 245
    assert cleaner.clean(image(cv2.GaussianBlur(leg, (0, 0), 0.8), 8)).blanked == ()


def test_what_was_done_to_an_overlay_is_counted_and_shown(cleaner, leg):
    letter, name = ink(leg, "R", 20, 30, 40), ink(leg, "ORMEROD", 20, 300)
    cleaned = cleaner.clean(add_overlay(image(leg, 8), letter | name))
    assert (len(cleaned.blanked), len(cleaned.kept)) == (1, 1)
    assert cleaned.before[letter | name].all() and (cleaned.before[name] == 255).all()
    assert (cleaned.after[letter] == 255).all() and (cleaned.after[name] < 255).all()


@needs_shared
def test_real_implants_stay_or_wait(cleaner):
    with (SHARED_DATA / "labels.csv").open() as table:
        rows = [r for r in csv.DictReader(table) if r["hardware"] == "1" and r["split"] == "train"]
    for row in [row for row in rows if row["marker"] == "none"][:8]:
        cleaned = cleaner.clean(image(load_radiograph(SHARED_DATA / row["file"]).pixels, 8))
        assert cleaned.blanked == () or cleaned.doubts
