"""Describes each detection as a mark, with the doubts that its place, size and neighbours raise.

The reader sees a letter's neighbours too coarsely to tell R47 and RIGHT from RIBS. It gives the
row's direction, so that the text recogniser can be shown the row upright.
"""

import math
from dataclasses import replace
from itertools import groupby

import cv2
import numpy as np

from sidemark.dicom.radiograph import Gray, histogram
from sidemark.laterality.marks import Mark
from sidemark.laterality.witnesses import Box, Doubt, Source
from sidemark.vision import text
from sidemark.vision.finder import Candidate
from sidemark.vision.inputs import Floats, letter_crop
from sidemark.vision.letters import LETTERS, LetterDetection, Meaning, meaning_of, probabilities
from sidemark.vision.model import SHIPPED, Calibration

_CORNER, _CASSETTE_CORNER, _CASSETTE_LETTER = 0.15, 0.052, 0.04
"""Shares of the image's long side."""
_FAINT = 0.42
_WIDER_THAN_A_STROKE = np.ones((9, 9), np.uint8)
_UPRIGHT = math.radians(12)
_SUREST = 30
"""Log odds."""

_MAY_START_A_ROW, _STARTS_A_ROW, _SURELY_STARTS_A_ROW = 0.15, 0.6, 0.95
_CAPITAL = text.LINE_HEIGHT / (1 + 2 * text.MARGIN)
_BEFORE, _WIDTH = 14, 104
"""Pixels from the line's start to the letter's middle, and to its end: room for six characters."""
_VIEWS = ((0, 1), (0, 1.2), (0.12, 1.1), (-0.12, 1.1), (0.25, 1.2), (-0.25, 1.2))
"""A turn in radians and a shrinking, as the reader's direction and size are a little off."""
_WIDEST_CHARACTER = 15
_SPACE = bytes([True] * 5)
"""Blank columns of the line."""
_CLEAR, _LEGIBLE = 0.9, 0.5
_CONFIRMATION = 1.5
"""Log odds that a letter gains where a second network spells it as the start of a marker."""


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
        and _contrast(place, pixels) < _FAINT
    )


class RowSpeller:
    def __init__(self) -> None:
        self._recogniser = text.recogniser(SHIPPED)

    def checked(self, detection: LetterDetection, pixels: Gray) -> LetterDetection | None:
        """Gives the detection, doubted if it may be an initial, or None if it starts a word."""
        letter = LETTERS[1 + detection.logits[1:].argmax()]
        if detection.starts_row < _MAY_START_A_ROW or letter not in ("L", "R"):
            return detection
        row, clarity = self.spell(detection, letter, pixels)
        meaning = meaning_of(row)
        if detection.starts_row < _STARTS_A_ROW:
            doubted = meaning is not Meaning.SIDE and clarity > _CLEAR
            return replace(detection, may_be_initial=doubted)
        if meaning is Meaning.OTHER:
            # Small initials beside a letter look a little like a row, and are spelt badly.
            is_word = detection.starts_row > _SURELY_STARTS_A_ROW or clarity > _CLEAR
            return None if is_word else replace(detection, may_be_initial=True)
        logits = detection.logits.copy()
        if len(row) > 2 and clarity > _LEGIBLE:
            logits[LETTERS.index(letter)] += _CONFIRMATION
        doubted = meaning is not Meaning.SIDE or clarity < _LEGIBLE
        length = 0 if doubted or row.isalpha() else len(row)
        return replace(detection, logits=logits, may_be_initial=doubted, code_length=length)

    def spell(self, detection: LetterDetection, letter: str, pixels: Gray) -> tuple[str, float]:
        """Gives the clearest spelling that starts with the letter, up to its first space."""
        place, size = detection.place, 2 * _WIDTH + 16
        around = letter_crop(pixels, place.x, place.y, size * place.height / _CAPITAL, size)
        best, rank = ("", 0.0), (False, 0, 0.0)
        for turn, shrink in _VIEWS:
            line = _upright(around, detection.direction + turn, shrink, mirrored=detection.mirrored)
            row, clarity = self._first_word(line)
            if row.startswith(letter) and (clarity > _LEGIBLE, len(row), clarity) > rank:
                rank = clarity > _LEGIBLE, len(row), clarity
                best = row, clarity
            if best[1] > _CLEAR:
                break
        return best

    def _first_word(self, line: Gray) -> tuple[str, float]:
        """Gives a line's first word, and the chance of its least sure character."""
        chances = probabilities(self._recogniser(text.line_input(line)[None])[0][0].T)
        contrast = np.ptp(line[5:-5], axis=0)
        blank = (contrast < 0.4 * np.percentile(contrast, 90)).tobytes()
        word, sureness, spaced, last = "", [], False, 0
        for index, run in groupby(range(len(chances)), lambda step: chances[step].argmax()):
            steps, character = list(run), text.CHARACTERS[index]
            if character.isalnum():
                # The recogniser expects words, and imagines spaces in a code.
                if (
                    word
                    and spaced
                    and _SPACE in blank[last * text.CELL : steps[-1] * text.CELL + 2]
                ):
                    break
                word, spaced, last = word + character, False, steps[0]
                sureness.append(chances[steps, index].max())
            spaced |= character == " "
        # It passes over characters that it takes for another script's.
        whole = _SPACE in blank[last * text.CELL :][: _WIDEST_CHARACTER + len(_SPACE)]
        return word, float(min(sureness, default=0)) * (1 if whole else _LEGIBLE)


def _doubt(detection: LetterDetection, pixels: Gray) -> Doubt | None:
    place = detection.place
    if detection.cut_off:
        return Doubt.CUT_OFF
    if _inset(place, pixels) < _CORNER and _contrast(place, pixels) < _FAINT:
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


def _contrast(place: Candidate, pixels: Gray) -> float:
    """Gives its strokes' share of the image's contrast. A shadow's edge is no stroke."""
    crop = letter_crop(pixels, place.x, place.y, 1.25 * place.height, 20)
    strokes = max(
        _levels(np.asarray(cv2.morphologyEx(crop, polarity, _WIDER_THAN_A_STROKE)), 0.95)[0]
        for polarity in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)
    )
    step = max(1, max(pixels.shape) // 128)
    darkest, brightest = _levels(pixels[::step, ::step], 0.02, 0.98)
    return strokes / max(1, brightest - darkest)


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


def _upright(around: Gray, angle: float, shrink: float, *, mirrored: bool) -> Gray:
    """Cuts out the line that runs from the middle of a square at an angle."""
    cos, sin, down = math.cos(angle), math.sin(angle), -1 if mirrored else 1
    axes = shrink * np.array([[cos, -sin * down], [sin, cos * down]])
    origin = (len(around) - 1) / 2 - axes @ (_BEFORE, (text.LINE_HEIGHT - 1) / 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    matrix = np.column_stack([axes, origin])
    return np.asarray(cv2.warpAffine(around, matrix, (_WIDTH, text.LINE_HEIGHT), flags=flags))
