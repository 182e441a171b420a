"""Describes each detection as a mark, with the doubts that its place and size raise."""

import math

import cv2
import numpy as np

from sidemark.dicom.radiograph import Gray, histogram
from sidemark.laterality.marks import Mark
from sidemark.laterality.witnesses import Box, Doubt, Source
from sidemark.vision.finder import Candidate
from sidemark.vision.inputs import Floats, letter_crop
from sidemark.vision.letters import LETTERS, LetterDetection
from sidemark.vision.model import Calibration

_CORNER, _CASSETTE_CORNER, _CASSETTE_LETTER = 0.15, 0.052, 0.04
"""Shares of the image's long side."""
_FAINT, _FAINT_IF_WHITEST = 0.42, 0.25
"""Shares of the image's contrast. A white letter on a gray box has little, but outshines bone."""
_WIDER_THAN_A_STROKE = np.ones((9, 9), np.uint8)
_UPRIGHT = math.radians(12)
_SUREST = 30
"""Log odds."""


def marks_of(
    detections: list[LetterDetection], pixels: Gray, calibration: Calibration, source: Source
) -> list[Mark]:
    """Describes the detections, but for a cassette's letter."""
    marks = []
    for detection in detections:
        if is_cassettes_letter(detection, pixels):
            continue
        none, *letters = np.log(detection.chances(calibration) + 1e-30).tolist()
        logits = (round(min(each - none, _SUREST), 2) for each in letters)
        # A console draws its letters upright, and a hand seldom lays one so.
        upright = abs(detection.direction) < _UPRIGHT and not detection.mirrored
        # The reader cannot tell how another letter lies, so that may always be a console's.
        upright = upright or LETTERS[1 + detection.logits[1:].argmax()] not in ("L", "R")
        marks.append(
            Mark(
                _box(detection.place, pixels),
                dict(zip(LETTERS[1:], logits, strict=False)),
                detection.mirrored,
                source,
                _doubt(detection, pixels),
                detection.may_be_initial,
                source is Source.OVERLAY or upright,
                detection.passed_over,
                _compacted(detection.features),
            )
        )
    return marks


def is_cassettes_letter(detection: LetterDetection, pixels: Gray) -> bool:
    """Says whether it is the faint L that some cassettes print in a corner, whatever the limb."""
    return LETTERS[detection.logits.argmax()] != "R" and is_cassette_mark(detection.place, pixels)


def is_cassette_mark(place: Candidate, pixels: Gray) -> bool:
    """Says whether a place is as small, as faint and as tight in a corner as a cassette's L."""
    return (
        place.height < _CASSETTE_LETTER * max(pixels.shape)
        and _inset(place, pixels) < _CASSETTE_CORNER
        and _is_faint(place, pixels)
    )


def _doubt(detection: LetterDetection, pixels: Gray) -> Doubt | None:
    place = detection.place
    if detection.cut_off:
        return Doubt.CUT_OFF
    if _inset(place, pixels) < _CORNER and _is_faint(place, pixels):
        return Doubt.IN_CORNER
    return None


def _compacted(features: Floats) -> bytes:
    """Keeps 4 bits of each square root, which a linear layer learns from as well as from all."""
    roots = np.sign(features) * np.sqrt(np.abs(features))
    return bytes(np.rint(15 * roots / np.abs(roots).max(initial=1e-9)).astype(np.int8))


def _inset(place: Candidate, pixels: Gray) -> float:
    """Gives the distance from the nearest corner's two edges, as a share of the long side."""
    height, width = pixels.shape
    inset = max(min(place.x, width - place.x), min(place.y, height - place.y))
    return float(inset / max(height, width))


def _is_faint(place: Candidate, pixels: Gray) -> bool:
    """Weighs its strokes against the image's contrast. A shadow's edge is no stroke."""
    crop = letter_crop(pixels, place.x, place.y, 1.25 * place.height, 20)
    strokes = max(
        _levels(np.asarray(cv2.morphologyEx(crop, polarity, _WIDER_THAN_A_STROKE)), 0.95)[0]
        for polarity in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)
    )
    step = max(1, max(pixels.shape) // 128)
    darkest, brightest = _levels(pixels[::step, ::step], 0.02, 0.98)
    whitest = _levels(crop, 0.95)[0] > brightest
    return strokes < (_FAINT_IF_WHITEST if whitest else _FAINT) * max(1, brightest - darkest)


def _levels(pixels: Gray, *shares: float) -> list[int]:
    """Gives the gray below which each share of the pixels lies, far faster than `np.quantile`."""
    below = histogram(pixels).cumsum()
    return [int(below.searchsorted(share * pixels.size)) for share in shares]


def _box(place: Candidate, pixels: Gray) -> Box:
    reach = 0.6 * place.height
    height, width = pixels.shape
    x0, y0 = (
        min(max(0, round(place.x - reach)), width - 1),
        min(max(0, round(place.y - reach)), height - 1),
    )
    x1, y1 = min(width, round(place.x + reach)), min(height, round(place.y + reach))
    return x0, y0, max(x0 + 1, x1), max(y0 + 1, y1)
