"""Spells the row of characters that an L or R starts, and says whether that row is a marker.

The reader sees a letter's neighbours too coarsely to tell R47 and RIGHT from RIBS. It gives the
row's direction, so that another network can be shown the row upright.
"""

import math
import re
import string
from collections import defaultdict
from dataclasses import replace
from enum import Enum, auto
from itertools import takewhile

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

GOES_ON = "…"
"""Ends a row that is longer than the line."""
CHARACTERS = ("", "-", *string.ascii_uppercase, *string.digits, ".", ":", GOES_ON)
"""The first is the blank of connectionist temporal classification."""
_SPELT_ALIKE = str.maketrans("/,=;", "-.::")

# As far as an edge may have left them, too.
_SIDE = re.compile(r"[LR]T?|LEFT?|RIG(HT?)?|LINKS|RECH(TS?)?")
_WITH_NUMBER = re.compile(r"(LEFT|RIGHT|[LR]T?)[A-Z]?\d{1,3}[A-Z]?")
_VERTEBRA_OR_ID = re.compile(r"L\d|R[MX]\d+|[LR][A-Z]{0,2}\d{4}|[LR][A-SU-Z][A-Z]\d{1,3}[A-Z]?")
_WITH_INITIALS = re.compile(r"[LR][A-Z\d]{2}|[LR][^AEIOU][A-Z\d]{2}|(LT|RT)[A-Z][A-Z\d]{2,3}")
_MISSPELT_SIDE = re.compile(r"LEF.|RIGH.|LEFT.+|RIGHT[^S].*|LINK")
_MAY_BE_A_LABEL = re.compile(r"[LR][.:]|L-\d$")
_SIDE_OR_WORD = {"LI", "RE"}  # German for left and right, and also a surname and a caption's start
_SHORT_WORDS = {"LAT", "LEG", "LAO", "LPO", "LLD", "LOT", "LOW", "LUT", "RAO", "RPO", "RLD"}
_SHORT_WORDS |= {"RAD", "RAY", "RED", "REF", "REV", "RIB", "ROI", "ROT"}
_SHORT_WORDS |= {"LAI", "LAM", "LAU", "LEE", "LIM", "LIN", "LIU", "LUO", "REN", "ROY"}  # surnames
_OTHER = re.compile(
    r"""
    .*\d[-.:].+                          # a date, an ID or a decimal: R24-01, L2.1
    |[LR]:(\d.*)?                        # a window's level
    |[LR]\.[A-Z]\b.*                     # initials
    |.*-([LR]T?|LEF?T?|RIG?H?T?)         # both sides, as on a form
    |L0                                  # the end of R07, upside down
    |L-S(P.*)?|R-O                       # the lumbar spine, and "rule out"
    """,
    re.VERBOSE,
)

_MAY_START_A_ROW, _STARTS_A_ROW = 0.15, 0.6
_TURNS = (0, 0.12, -0.12)
"""In radians, as the reader's direction is a little off."""
_PLAIN, _LIKELY, _POSSIBLE = 0.9, 0.5, 0.3
_MOST_SPELLINGS, _LEAST_CHANCE = 24, 0.01
_CONFIRMATION = 1.5
"""Log odds that a letter gains where a second network spells it as the start of a marker."""


class Meaning(Enum):
    SIDE = auto()
    SIDE_OR_INITIALS = auto()
    OTHER = auto()


def meaning_of(row: str) -> Meaning:
    """Says what a row of `CHARACTERS` means, given that it starts with an L or an R.

    A side may be joined to a staff code, as in R47, LC12, LJB or LEFT-AB. Two letters are only
    initials, and four or more with a vowel second are a word.
    """
    shown = re.sub(r"O(?=\d$)", "0", row.removesuffix(GOES_ON))  # RP07, and no angle of 7 degrees
    word, *rest = re.split(r"(?=[-.:])", shown, maxsplit=1)
    if _OTHER.fullmatch(shown):
        return Meaning.OTHER
    if row.endswith(GOES_ON) and not rest and not word.startswith(("LEF", "RIG", "LINK", "RECH")):
        return Meaning.OTHER
    if word in _SIDE_OR_WORD or _VERTEBRA_OR_ID.fullmatch(word) or _MAY_BE_A_LABEL.match(row):
        return Meaning.OTHER if word[:3] in _SHORT_WORDS else Meaning.SIDE_OR_INITIALS
    if _SIDE.fullmatch(word) or _WITH_NUMBER.fullmatch(word):
        return Meaning.SIDE
    doubtful = _WITH_INITIALS.fullmatch(word) or _MISSPELT_SIDE.fullmatch(word)
    return Meaning.SIDE_OR_INITIALS if doubtful and word not in _SHORT_WORDS else Meaning.OTHER


def spelt(characters: str) -> str:
    """Gives characters as the speller should, up to the first that it does not know."""
    return "".join(takewhile(CHARACTERS.__contains__, characters.upper().translate(_SPELT_ALIKE)))


class RowSpeller:
    def __init__(self) -> None:
        self._network = load_network(SHIPPED / "row_speller.onnx")

    def checked(self, detection: LetterDetection, pixels: Gray) -> LetterDetection:
        """Gives the detection as its row bears it out, doubts it, or shows it to start a word."""
        letter = LETTERS[1 + detection.logits[1:].argmax()]
        if detection.starts_row < _MAY_START_A_ROW or letter not in ("L", "R"):
            return detection
        rows = self.spell(detection, letter, pixels)
        meant = dict.fromkeys(Meaning, 0.0)
        for row, chance in rows.items():
            meant[meaning_of(row)] += chance
        side, marker = meant[Meaning.SIDE], meant[Meaning.SIDE] + meant[Meaning.SIDE_OR_INITIALS]
        if detection.starts_row < _STARTS_A_ROW:
            return replace(detection, may_be_initial=sum(meant.values()) - side > _LIKELY)
        likeliest, logits = max(rows, key=rows.__getitem__, default=""), detection.logits.copy()
        is_word = meant[Meaning.OTHER] > _PLAIN
        if marker < _POSSIBLE and (is_word or detection.starts_row > _PLAIN):
            length = len(likeliest) if is_word else 0
            return replace(detection, passed_over=True, may_be_initial=True, row_length=length)
        if len(likeliest) > 2 and marker > _PLAIN:
            logits[LETTERS.index(letter)] += _CONFIRMATION
        length = len(likeliest) if side > _PLAIN and re.search(r"\d", likeliest) else 0
        return replace(detection, logits=logits, may_be_initial=side < _PLAIN, row_length=length)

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
                grown[row + CHARACTERS[index] * (index != last), index] += chance * chances[index]
        beams = sorted(grown.items(), key=lambda beam: -beam[1])[:_MOST_SPELLINGS]
    total = sum(chance for _, chance in beams)
    return [(row, float(chance / total)) for (row, _), chance in beams]
