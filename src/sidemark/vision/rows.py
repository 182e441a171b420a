"""Spells the row of characters that an L or R starts, and says whether that row is a marker.

The reader sees a letter's neighbours too coarsely to tell R47 and RIGHT from RIBS. It gives the
row's direction, so that another network can be shown the row upright.
"""

import math
import re
from collections import defaultdict
from dataclasses import replace
from enum import Enum, auto

import cv2
import numpy as np
from numpy.typing import ArrayLike

from sidemark.dicom.radiograph import Gray
from sidemark.vision import text
from sidemark.vision.inputs import Floats, letter_crop
from sidemark.vision.letters import LETTERS, LetterDetection, probabilities
from sidemark.vision.model import SHIPPED
from sidemark.vision.runtime import load_network

CAPITAL = text.LINE_HEIGHT / (1 + 2 * text.MARGIN)
BEFORE, WIDTH = 14, 104
"""Pixels from the line's start to the letter's middle, and to its end: room for six characters."""

# As far as an edge may have left them, too.
_SIDE = re.compile(r"[LR]T?|LEFT?|RIG(HT?)?|LI|RE|LINKS?|RECH(TS?)?")
_WITH_NUMBER = re.compile(r"(LEFT|RIGHT|[LR]T?)[A-Z]{0,2}\d{1,4}[A-Z]?")
_VERTEBRA_OR_ID = re.compile(r"L\d|[LR][A-Z]{0,2}\d{4}")
_WITH_INITIALS = re.compile(r"[LR][A-Z\d]{2}|[LR][^AEIOU][A-Z\d]{2}|(LT|RT)[A-Z]{3}")
_MISSPELT_SIDE = re.compile(r"LEF.|RIGH.|LEFT.+|RIGHT[^S].*")
_SHORT_WORDS = {"LAT", "LEG", "LAO", "LPO", "LLD", "LOW", "LUT", "RAO", "RPO", "RLD"}
_SHORT_WORDS |= {"RAD", "RAY", "RED", "REF", "RIB", "ROI", "ROT"}
_SHORT_WORDS |= {"LAI", "LAM", "LAU", "LEE", "LIM", "LIN", "LIU", "LUO", "REN", "ROY"}  # surnames

_MAY_START_A_ROW, _STARTS_A_ROW = 0.15, 0.6
_TURNS = (0, 0.12, -0.12)
"""In radians, as the reader's direction is a little off."""
_PLAIN = 0.9
_MOST_SPELLINGS, _LEAST_CHANCE = 24, 0.01
_CONFIRMATION = 2.5
"""Log odds that a letter gains where a second network spells it as the start of a marker."""


class Meaning(Enum):
    SIDE = auto()
    SIDE_OR_INITIALS = auto()
    OTHER = auto()


def meaning_of(row: str) -> Meaning:
    """Says what a row of capitals and digits means, given that it starts with an L or an R.

    A side may be joined to a staff code, as in R47, LC12 or LJB. Two letters are only initials,
    and four or more with a vowel second are a word.
    """
    if _VERTEBRA_OR_ID.fullmatch(row):
        return Meaning.SIDE_OR_INITIALS
    if _SIDE.fullmatch(row) or _WITH_NUMBER.fullmatch(row):
        return Meaning.SIDE
    if row not in _SHORT_WORDS and (_WITH_INITIALS.fullmatch(row) or _MISSPELT_SIDE.fullmatch(row)):
        return Meaning.SIDE_OR_INITIALS
    return Meaning.OTHER


class RowSpeller:
    def __init__(self) -> None:
        self._network = load_network(SHIPPED / "row_speller.onnx")

    def checked(self, detection: LetterDetection, pixels: Gray) -> LetterDetection | None:
        """Gives the detection, doubted if it may be an initial, or None if it starts a word."""
        letter = LETTERS[1 + detection.logits[1:].argmax()]
        if detection.starts_row < _MAY_START_A_ROW or letter not in ("L", "R"):
            return detection
        rows = self.spell(detection, letter, pixels)
        side, initials, word = (
            sum(chance for row, chance in rows.items() if meaning_of(row) is meaning)
            for meaning in Meaning
        )
        if detection.starts_row < _STARTS_A_ROW:
            return replace(detection, may_be_initial=initials + word > 0.5)
        if side + initials < 0.3:
            return None
        likeliest, logits = max(rows, key=rows.__getitem__), detection.logits.copy()
        if len(likeliest) > 2 and side + initials > _PLAIN:
            logits[LETTERS.index(letter)] += _CONFIRMATION
        length = len(likeliest) if side > _PLAIN and not likeliest.isalpha() else 0
        return replace(detection, logits=logits, may_be_initial=side < _PLAIN, code_length=length)

    def spell(self, detection: LetterDetection, letter: str, pixels: Gray) -> dict[str, float]:
        """Gives the chance of each spelling that starts with the letter."""
        place, size = detection.place, 2 * WIDTH
        around = letter_crop(pixels, place.x, place.y, size * place.height / CAPITAL, size)
        rows: defaultdict[str, float] = defaultdict(float)
        for turn in _TURNS:
            angle = detection.direction + turn
            line = line_from(around, (WIDTH, WIDTH), angle, mirrored=detection.mirrored)
            for row, chance in _spellings(self._network(text.line_input(line)[None])[0][0]):
                if row.startswith(letter):
                    rows[row] += chance / len(_TURNS)
        return rows


def first_word(characters: str) -> str:
    """Gives what the speller says of joined characters, with a space for a number's punctuation."""
    word = re.match(r"[A-Z\d]*((?<=\d)\.\d|(?<=^.)[:=])?", characters)
    assert word
    return re.sub(r"\W", " ", word[0])


def line_from(pixels: Gray, start: ArrayLike, angle: float, *, mirrored: bool) -> Gray:
    """Cuts out the line that runs at an angle from a letter's middle."""
    cos, sin, down = math.cos(angle), math.sin(angle), -1 if mirrored else 1
    axes = np.array([[cos, -sin * down], [sin, cos * down]])
    origin = np.subtract(start, 0.5) - axes @ (BEFORE, (text.LINE_HEIGHT - 1) / 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    matrix = np.column_stack([axes, origin])
    return np.asarray(cv2.warpAffine(pixels, matrix, (WIDTH, text.LINE_HEIGHT), flags=flags))


def _spellings(logits: Floats) -> list[tuple[str, float]]:
    """Gives the likeliest spellings by a beam search. Rival ones often mean the same."""
    beams = [(("", 0), 1.0)]
    for chances in probabilities(logits.T):
        grown: defaultdict[tuple[str, int], float] = defaultdict(float)
        for index in np.flatnonzero(chances > _LEAST_CHANCE).tolist():
            for (row, last), chance in beams:
                grown[row + text.CHARACTERS[index] * (index != last), index] += (
                    chance * chances[index]
                )
        beams = sorted(grown.items(), key=lambda beam: -beam[1])[:_MOST_SPELLINGS]
    total = sum(chance for _, chance in beams)
    return [(row, float(chance / total)) for (row, _), chance in beams]
