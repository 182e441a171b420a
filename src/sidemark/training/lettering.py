"""Draws the text of a marker or a look-alike on a stamp, upright and at one size."""

import math
import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from sidemark.dicom.radiograph import Gray
from sidemark.training.glyphs import CAP_HEIGHT, CELL_HEIGHT, Glyph, Typeface
from sidemark.vision.letters import NO_LETTER
from sidemark.vision.rows import Meaning, meaning_of

SIZE = 10 * CAP_HEIGHT
_CIRCLE = [(math.cos(step * math.tau / 28), math.sin(step * math.tau / 28)) for step in range(28)]
_WIDEST_GAP = 0.35
_AS_TALL = 0.84
"""A letter that stands taller over the capitals after it is a marker, and not a word's first."""
Point = tuple[float, float]
"""In capital heights from the stamp's centre, as is every length here."""

T = TypeVar("T")

SIDE_WORDS = {
    "L": (*("LEFT", "Left", "LT") * 4, "Lt", "Lt.", "LT.", "LINKS", "Links", "Li"),
    "R": (*("RIGHT", "Right", "RT") * 4, "Rt", "Rt.", "RT.", "RECHTS", "Rechts", "Re"),
    "D": ("DER", "DCHA", "DIR", "DIREITO", "DROIT", "Droite"),
    "I": ("IZQ", "Izq", "IZDA"),
    "E": ("ESQ", "ESQ", "Esq", "ESQUERDO"),
    "G": ("GAUCHE", "Gauche"),
    "S": ("SX", "Sx"),
    "DX": ("DX", "DX", "Dx"),
    "SIN": ("SIN", "SIN", "Sin"),
}  # fmt: skip
VIEWS = ("AP", "PA", "LAT", "OBL")
_REMARKS = """
    AP PA LAT LAT Lat LATERAL Lateral OBL OBLIQUE ERECT Erect UPRIGHT SUPINE Supine PORTABLE
    Portable MOBILE SEMI STANDING WEIGHT BEARING WB INT EXT ROT ROTATION FLEX STRESS POST PRE
    OP CAST REDUCTION RED DOT HAND Hand WRIST Wrist ELBOW Elbow ANKLE Ankle KNEE FOOT Foot LEG Leg
    LOWER FOREARM FEMUR SHOULDER Shoulder HIP RIBS RING FINGER RADIUS Radiology RAD REF LOSSY Lossy
    HOSPITAL CLINIC MEDICAL CENTER XR CR DR HBL liegend stehend ap pa lat cm mm kV mAs Zoom Series
    LAO RAO LPO RPO LUNG LONG LEVEL LUMBAR ROOM REPEAT RESEARCH
""".split()  # fmt: skip  # noqa: SIM905
_WINDOW_CAPTIONS = (
    "W {} : L {}", "W {} : L {}", "W:{} L:{}", "W: {} L: {}", "W {} L {}", "L:{} W:{}", "L: {}",
    "W={} L={}", "WW: {} WL: {}", "W/L {}/{}", "S: {} L: {}", "W{} / L{}", "L={}", "R:{}",
    "W{} L{}", "W{} L{}", "L{}/W{}",
)  # fmt: skip
_PUNCTUATED = (
    "X99-99999", "X99/99/99", "X99/9999", "X999999", "X9999999", "X9.9", "X.A.", "X.A.A", "L4-5",
    "L5-S1", "L-SPINE", "R/O", "R/L", "L/R", "RT/LT", "RAO45", "LAO30", "LAT9",
)  # fmt: skip
"""Figures, initials and captions, with X for an L or R, .A for an initial and 9 for a digit."""
_INITIALS = string.ascii_uppercase + "ABCDJJKMMST" + "LLRR"
_CODE_SHAPES = (
    *("99",) * 5, *("A99",) * 3, *("AA",) * 8, *("999", "A9", "AAA") * 2,
    "9", "9999", "A999", "99A", "AA9", "AA99", "9A",
)  # fmt: skip
"""With A for a letter and 9 for a digit."""
_SIDE_STARTS = tuple(word.upper()[:3] for words in SIDE_WORDS.values() for word in words)


@dataclass(frozen=True)
class Spot:
    """Holds a place that the finder might offer to the reader, and the right answer there."""

    x: float
    y: float
    height: float
    letter: str = NO_LETTER
    glyph: Glyph | None = None
    tempting: bool = False
    """Shaped like a side letter, though it is none."""
    character: str = ""

    @property
    def width(self) -> float:
        return self.glyph.bitmap.shape[1] * self.height / CAP_HEIGHT if self.glyph else self.height


def _blank() -> Gray:
    return np.zeros((SIZE, SIZE), np.uint8)


@dataclass(eq=False)
class Stamp:
    lead: bool
    """Exposed with the patient, and not drawn on afterwards."""
    ink: Gray = field(default_factory=_blank)
    plate: Gray | None = None
    """A holder or a box behind the ink."""
    cut_out: bool = False
    """The ink is a hole in a lead plate."""
    uncut: bool = False
    """Cut by an edge it would be just like a cut letter, so no edge is put near it."""
    spots: list[Spot] = field(default_factory=list)

    def put(self, glyph: Glyph, spot: Spot) -> None:
        size = (
            max(1, round(glyph.bitmap.shape[1] * spot.height)),
            round(CELL_HEIGHT * spot.height),
        )
        left = round(SIZE / 2 + spot.x * CAP_HEIGHT - size[0] / 2)
        top = round(SIZE / 2 + spot.y * CAP_HEIGHT - size[1] / 2)
        if min(left, top) >= 0 and max(left + size[0], top + size[1]) <= SIZE:
            place = self.ink[top : top + size[1], left : left + size[0]]
            np.maximum(place, cv2.resize(glyph.bitmap, size), out=place)
            self.spots.append(spot)

    @property
    def inner_spots(self) -> list[Spot]:
        """The stamp's edge cuts long lines short, and a letter there would seem to stand alone."""
        return [spot for spot in self.spots if abs(spot.x) < 3.6]

    def joined_to(self, spot: Spot, direction: int) -> Spot | None:
        """Finds the character that follows one with no space between, or for -1 precedes it."""
        for other in sorted(self.spots, key=lambda other: abs(other.x - spot.x)):
            level = abs(other.y - spot.y) < 0.3 * spot.height
            alike = other.glyph and other.height > _AS_TALL * spot.height
            if level and alike and (other.x - spot.x) * direction > 0:
                gap = abs(other.x - spot.x) - (spot.width + other.width) / 2
                return other if gap < _WIDEST_GAP * spot.height else None
        return None

    def line(self, points: Sequence[Point], width: float, *, closed: bool = False) -> None:
        thickness = max(1, round(width * CAP_HEIGHT))
        cv2.polylines(self.ink, [_pixels(points)], closed, 255, thickness, cv2.LINE_AA)

    def polygon(self, points: Sequence[Point], value: int = 255) -> None:
        cv2.fillPoly(self.ink, [_pixels(points)], value, cv2.LINE_AA)

    def erase(self, points: Sequence[Point]) -> None:
        """Clears the ink and the plate within an outline."""
        for layer in (self.ink, self.plate):
            if layer is not None:
                cv2.fillPoly(layer, [_pixels(points)], 0, cv2.LINE_AA)

    def back_with(self, points: Sequence[Point], value: int = 255) -> None:
        self.plate = _blank() if self.plate is None else self.plate
        cv2.fillPoly(self.plate, [_pixels(points)], value, cv2.LINE_AA)

    def embolden(self, pixels: int) -> None:
        """Thickens the strokes, whose middle stays where it was."""
        if pixels:
            pen = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * pixels + 1,) * 2)
            self.ink = np.asarray(cv2.dilate(self.ink, pen))

    def hollow(self, dimming: int) -> None:
        """Outlines the strokes, whose inside is this many times fainter."""
        edge = cv2.morphologyEx(self.ink, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        self.ink = np.asarray(cv2.max(edge, self.ink // dimming))

    def bounds(self) -> tuple[float, float, float, float]:
        left, top, width, height = cv2.boundingRect(self.ink)
        x0, y0 = (left - SIZE / 2) / CAP_HEIGHT, (top - SIZE / 2) / CAP_HEIGHT
        return x0, y0, x0 + width / CAP_HEIGHT, y0 + height / CAP_HEIGHT


def oval(x: float, y: float, across: float, down: float) -> list[Point]:
    return [(x + across * cosine, y + down * sine) for cosine, sine in _CIRCLE]


def rounded(x0: float, y0: float, x1: float, y1: float, radius: float) -> list[Point]:
    """Outlines a rectangle with round corners."""
    radius = min(radius, (x1 - x0) / 2, (y1 - y0) / 2)
    return [
        (x + (x1 - radius if x > 0 else x0 + radius), y + (y1 - radius if y > 0 else y0 + radius))
        for x, y in oval(0, 0, radius, radius)
    ]


def rectangle(x0: float, y0: float, x1: float, y1: float) -> list[Point]:
    return [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]


def pick(rng: Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


def staff_code(rng: Generator, *, plain: bool = False) -> str:
    """Makes up initials or a number. Unless plain, it often holds an L, an R or a 7."""
    pool = string.digits + "77" if rng.random() < 0.35 else string.ascii_uppercase + "LLLLRRRJ"
    if plain:
        pool = "".join(character for character in pool if character not in "LR")
    return "".join(pick(rng, pool) for _ in range(pick(rng, (2, 2, 2, 3, 3))))


def joined_code(rng: Generator) -> str:
    """Makes up what follows a side letter with no space, as in R47, LC12 or LJB."""
    shape = pick(rng, _CODE_SHAPES)
    return "".join(pick(rng, _INITIALS if kind == "A" else string.digits) for kind in shape)


def remark(rng: Generator) -> str:
    """Makes up text that names no side."""
    kind = rng.random()
    if kind < 0.52:
        return pick(rng, _REMARKS)
    if kind < 0.62:
        pools = {"X": "LR", "9": string.digits}
        shape = re.sub(r"(?<=\.)A", lambda _: pick(rng, _INITIALS), pick(rng, _PUNCTUATED))
        return "".join(pick(rng, pools.get(each, each)) for each in shape)
    if kind < 0.72:
        return pick(rng, ("{}/{}/{}", "{}:{}:{}", "{}.{} {}", "{}{}{}")).format(
            *rng.integers(1, 99, 3)
        )
    while True:
        letters = string.ascii_uppercase + "LLLRRREAI"
        word = "".join(pick(rng, letters) for _ in range(rng.integers(2, 8)))
        if kind < 0.8:  # a code that holds a side letter, but does not start with one
            word = word[:2] + pick(rng, ("", "L", "R")) + pick(rng, ("", str(rng.integers(100))))
        if not word.startswith(_SIDE_STARTS) and meaning_of(word) is Meaning.OTHER:
            return word.capitalize() if rng.random() < 0.35 else word


def window_caption(rng: Generator) -> str:
    if rng.random() < 0.1:  # a plate reader's latitude
        return f"{pick(rng, ('L', 'L ', 'L:'))}{rng.uniform(1, 4):.1f} S{rng.integers(50, 900)}"
    return pick(rng, _WINDOW_CAPTIONS).format(*(int(4096 ** rng.uniform(0.5, 1)) for _ in "WL"))


def text_width(face: Typeface, text: str, height: float, gap: float) -> float:
    return height * (sum(_advance(face, character) + gap for character in text) - gap)


def write(
    stamp: Stamp,
    face: Typeface,
    text: str,
    start: tuple[float, float],
    height: float,
    gap: float,
    letter: str = NO_LETTER,
) -> None:
    """Writes a line from the middle of its left end. Its first character means `letter`."""
    x, y = start
    for character in text:
        width = _advance(face, character) * height
        if glyph := face.get(character):
            tempting = character in "LR7JT"
            stamp.put(glyph, Spot(x + width / 2, y, height, letter, glyph, tempting, character))
        letter = NO_LETTER
        x += width + gap * height


def _pixels(points: Iterable[Point]) -> np.ndarray:
    return np.asarray(np.rint(np.array(list(points)) * CAP_HEIGHT + SIZE / 2 - 0.5), np.int32)


def _advance(face: Typeface, character: str) -> float:
    return face[character].bitmap.shape[1] / CAP_HEIGHT if character in face else 0.3
