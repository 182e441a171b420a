"""A code is judged by its own area, which the tests know, and not by scanning it again."""

import cv2
import numpy as np
import pytest
import zxingcpp
from dicom.dicom_samples import image

from sidemark.deid.pixels.barcodes import barcodes_in
from sidemark.deid.pixels.cleaner import PixelCleaner
from sidemark.demo.archive import chest, right_leg, unmarked_leg
from sidemark.dicom.radiograph import Radiograph
from sidemark.vision.inputs import scaled
from sidemark.vision.reader import Reader
from sidemark.vision.shapes import mask_of

CHEST = scaled(chest(), 420)


def barcode_mask(pixels):
    return mask_of((code.rect.corners for code in barcodes_in(pixels) if code.sure), pixels.shape)


def stamp(pixels, kind, centre, angle=0, *, mirrored=False, tones=(0, 255), module=2):
    """Draws a code on a label, or with a ground of None on the image itself. Returns its area."""
    code = zxingcpp.create_barcode("QUIXLEY7", getattr(zxingcpp.BarcodeFormat, kind))
    ink = np.array(code.to_image(add_quiet_zones=False))[:, :: -1 if mirrored else 1] == 0
    planes = np.pad(ink, 10), np.pad(np.ones_like(ink), 10), np.ones(np.add(ink.shape, 20))
    middle = np.array(planes[0].shape[::-1]) * module // 2
    turn = cv2.getRotationMatrix2D(middle.tolist(), angle, 1)
    turn[:, 2] += centre - middle
    ink, area, label = (
        cv2.warpAffine(np.kron(plane, np.ones((module, module))), turn, pixels.shape[1::-1])
        for plane in planes
    )
    for cover, tone in ((label, tones[1]), (ink, tones[0])):
        if tone is not None:
            pixels[:] = (pixels.T * (1 - cover.T)).T + np.multiply.outer(cover, tone)
    return area > 0.5


@pytest.mark.parametrize("kind", ["QRCode", "DataMatrix", "Aztec", "PDF417", "Code128", "Code39"])
@pytest.mark.parametrize(
    "how",
    [
        {},
        {"angle": 90, "tones": (255, 0)},
        {"angle": 33, "mirrored": True},
        {"angle": 200, "mirrored": True, "tones": (150, 100)},
        {"angle": -4, "tones": (255, None)},
    ],
    ids=["plain", "inverted", "mirrored", "faint", "no label"],
)
def test_all_of_a_code_is_found_and_little_else(kind, how):
    pixels = CHEST // 2
    area = stamp(pixels, kind, (210, 175), **how)
    found = barcode_mask(pixels)
    assert found[area].all()
    assert found.sum() < 4.5 * area.sum()  # its label


@pytest.mark.parametrize("picture", [chest, right_leg, unmarked_leg])
def test_a_plain_radiograph_holds_none(picture):
    assert not barcode_mask(picture()).any()


def test_a_code_in_a_later_frame_goes_from_all_and_the_marker_stays():
    leg = scaled(right_leg(), 640)
    frames = np.stack([leg, leg])
    area = stamp(frames[1], "DataMatrix", (90, 540), module=4)
    ds = image(frames, 8)
    PixelCleaner().clean(ds).apply_to(ds)
    for frame in ds.pixel_array:
        assert np.ptp(frame[area]) == 0
        assert Reader().read(Radiograph(frame)).side == "R"


def test_a_code_as_bright_as_its_ground_goes_by_its_colour():
    pixels = np.dstack([scaled(unmarked_leg(), 400)] * 3)
    area = stamp(pixels, "QRCode", (80, 320), tones=((255, 0, 0), (76, 76, 76)), module=3)
    ds = image(pixels, 8, "RGB")
    PixelCleaner().clean(ds).apply_to(ds)
    assert not np.ptp(ds.pixel_array[area], axis=0).any()


@pytest.mark.parametrize("kind", ["QRCode", "DataMatrix", "PDF417", "Code128"])
@pytest.mark.parametrize("damage", ["cut by the edge", "scrambled", "blurred"])
def test_a_code_that_cannot_be_decoded_goes_too(kind, damage):
    pixels = scaled(CHEST, 800) // 2
    area = stamp(pixels, kind, (10 if damage == "cut by the edge" else 380, 300), module=4)
    rows, columns = (slice(each.min(), each.max() + 1) for each in np.nonzero(area))
    if damage == "scrambled":
        code = pixels[rows, columns]
        strips = np.random.default_rng(1).permutation(code.shape[1] // 4).repeat(4) * 4
        code[:] = code[:, strips]
    if damage == "blurred":
        pixels = cv2.GaussianBlur(pixels, (0, 0), 1.5)
    else:
        assert not zxingcpp.read_barcodes(pixels)
    found = mask_of((code.rect.corners for code in barcodes_in(pixels)), pixels.shape)
    assert found[area].mean() > (0.85 if damage == "scrambled" else 0.99)  # it has wide gaps
