"""Makes the simulator's letter shapes, from font files and the way that lead is cut."""

import string
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from sidemark.dicom.radiograph import Gray
from sidemark.vision.inputs import Floats

CAP_HEIGHT = 32
CELL_HEIGHT = 2 * CAP_HEIGHT
_CHARACTERS = string.ascii_letters + string.digits + ".,:;-/()[]=#%+*<>"
_FINE = 4


@dataclass(frozen=True, eq=False)
class Glyph:
    bitmap: Gray
    """As wide as its ink and `CELL_HEIGHT` tall, with a capital in the middle."""

    @cached_property
    def density(self) -> float:
        """Gives the share of a capital's box that is ink."""
        return float(self.bitmap.mean() / 255 * CELL_HEIGHT / CAP_HEIGHT)

    @cached_property
    def points(self) -> Floats:
        """Samples its ink as x and y from the centre, to measure how much an edge hides."""
        ink = np.argwhere(self.bitmap > self.bitmap.max() // 2)[:, ::-1]
        centre = np.array(self.bitmap.shape[::-1]) / 2
        return np.asarray(ink[:: max(1, len(ink) // 70)] + 0.5 - centre, np.float32)


Typeface = dict[str, Glyph]


def typefaces(files: list[Path]) -> list[Typeface]:
    """Lists Pillow's font and those given, with plain and bold ones more often, as in life."""
    faces = [_typeface(None)]
    for file in files:
        name = " ".join(part or "" for part in ImageFont.truetype(file).getname()).lower()
        rare = any(style in name for style in ("italic", "oblique", "light", "thin"))
        faces += [_typeface(file)] * (1 if rare else 8)
    return faces


def _typeface(file: Path | None) -> Typeface:
    font = ImageFont.truetype(file, 100) if file else ImageFont.load_default(100)
    assert isinstance(font, ImageFont.FreeTypeFont)
    cap = -font.getbbox("H", anchor="ls")[1]
    glyphs = {}
    for character in _CHARACTERS:
        cell = Image.new("L", (220, int(2 * cap)))
        ImageDraw.Draw(cell).text((40, 1.5 * cap), character, 255, font, anchor="ls")
        glyphs[character] = _trimmed(np.array(cell))
    return glyphs


def cut_letter(letter: str, rng: Generator) -> Glyph:
    """Draws an L or R of even strokes, shaped as in no font: squat, thin, heavy or square."""
    cap = CAP_HEIGHT * _FINE
    stroke = int(cap * rng.uniform(0.06, 0.36 if letter == "L" else 0.26))
    # Thin equal arms are a frame's corner; only a heavy L can be as wide as it is tall.
    width = int(cap * rng.uniform(0.42 + stroke / cap / 2, 0.78 + 0.22 * (stroke > 0.17 * cap)))
    left, top, half = 16 + stroke // 2, cap // 2 + stroke // 2, stroke // 2
    right, bottom = 16 + width - half, cap + cap // 2 - half
    cell = np.zeros((2 * cap, width + 48), np.uint8)
    if rng.random() < 0.65:
        cv2.rectangle(cell, (left - half, top - half), (left + half, bottom + half), 255, -1)
        if letter == "L":
            cv2.rectangle(cell, (left, bottom - half), (right + half, bottom + half), 255, -1)
    if letter == "L":
        strokes = [[(left, top), (left, bottom), (right, bottom)]]
    else:
        waist = int(top + (bottom - top) * rng.uniform(0.46, 0.6))
        bowl = right - int((right - left) * rng.uniform(0, 0.15))
        radius = int(min(waist - top, bowl - left) / 2 * rng.uniform(0.2, 1))
        step = int(rng.choice([15, 15, 90]))
        arcs = [
            cv2.ellipse2Poly((bowl - radius, y), (radius, radius), 0, start, start + 90, step)
            for y, start in ((top + radius, 270), (waist - radius, 0))
        ]
        hip = (int(left + (right - left) * rng.uniform(0.05, 0.65)), waist)
        knee = [(right, waist + (bottom - waist) // 3)] if rng.random() < 0.2 else []
        loop = [(int(x), int(y)) for arc in arcs for x, y in arc]
        strokes = [
            [(left, bottom), (left, top), *loop, (left, waist)],
            [hip, *knee, (right, bottom)],
        ]
    cv2.polylines(cell, [np.array(points) for points in strokes], False, 255, stroke)
    return _trimmed(cell)


def slanted(glyph: Glyph, slope: float) -> Glyph:
    """Gives the glyph in italic."""
    matrix = np.array([[1, -slope, slope * CELL_HEIGHT], [0, 1, 0]])
    width = glyph.bitmap.shape[1] + round(slope * CELL_HEIGHT) + 1
    return _trimmed(np.asarray(cv2.warpAffine(glyph.bitmap, matrix, (width, CELL_HEIGHT))))


def pixelated(glyph: Glyph, rows: int) -> Glyph:
    """Gives the glyph in a console's bitmap font, whose capitals have so many rows."""
    shape = glyph.bitmap.shape[::-1]
    coarse = max(3, round(shape[0] * rows / CAP_HEIGHT)), 2 * rows
    dots = np.asarray(cv2.resize(glyph.bitmap, coarse, interpolation=cv2.INTER_AREA))
    dots = np.where(dots > 0.45 * dots.max(), 255, 0).astype(np.uint8)
    return Glyph(np.asarray(cv2.resize(dots, shape, interpolation=cv2.INTER_NEAREST)))


def stencilled(glyph: Glyph, rng: Generator) -> Glyph:
    """Gives an R the bridges that hold its counter in a plate. They break it into pieces."""
    bitmap, width = glyph.bitmap.copy(), int(rng.integers(3, 8))
    x = int(bitmap.shape[1] * rng.uniform(0.25, 0.55))
    if rng.random() < 0.5:
        bitmap[: CELL_HEIGHT if rng.random() < 0.6 else CAP_HEIGHT - 6, x : x + width] = 0
    else:
        y = int(CAP_HEIGHT * rng.uniform(0.74, 0.86) - width / 2)
        bitmap[y : y + width] = 0
    return Glyph(bitmap)


def arched(glyph: Glyph, rng: Generator) -> Glyph:
    """Makes an L into the Cyrillic or Greek Pi, each half of which is an L. It starts "right"."""
    half = np.pad(glyph.bitmap[::-1], ((0, 0), (0, int(rng.integers(2, 10)))))
    return Glyph(np.maximum(half, half[:, ::-1]))


def splayed(pi: Glyph, rng: Generator) -> Glyph:
    """Makes a Pi into the Cyrillic El, which starts "left" and passes for a mirrored R."""
    reach = round(CAP_HEIGHT * rng.uniform(0.1, 0.3))
    leg, rest = pi.bitmap.copy(), pi.bitmap.copy()
    leg[:, leg.shape[1] // 2 :] = rest[:, : leg.shape[1] // 2] = 0
    leg, rest = (np.pad(each, ((0, 0), (reach, 0))) for each in (leg, rest))
    depths = np.clip((np.arange(CELL_HEIGHT) - CELL_HEIGHT / 2) / CAP_HEIGHT + 0.55, 0, 1)
    shifts = np.rint(reach * depths ** rng.uniform(2, 10)).astype(int)
    for row, shift in enumerate(shifts):
        inner = shifts[max(0, row - CAP_HEIGHT // 7)]  # so that the foot is as thick as the leg
        leg[row] = np.max([np.roll(leg[row], -each) for each in range(inner, shift + 1)], 0)
    el = np.maximum(leg, rest)
    return Glyph(np.asarray(cv2.resize(el, None, None, rng.uniform(0.55, 0.95), 1, cv2.INTER_AREA)))


def solid(glyph: Glyph) -> Glyph:
    """Gives an R cut from sheet lead, whose counter was never punched out."""
    ink = (glyph.bitmap > 127).astype(np.uint8)
    outlines, _ = cv2.findContours(ink, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return Glyph(np.asarray(cv2.drawContours(glyph.bitmap.copy(), outlines, -1, 255, cv2.FILLED)))


def _trimmed(cell: Gray) -> Glyph:
    left, _, width, _ = cv2.boundingRect(cell)
    ink = cell[:, left : left + max(1, width)]
    size = (max(1, round(width * CELL_HEIGHT / cell.shape[0])), CELL_HEIGHT)
    return Glyph(np.asarray(cv2.resize(ink, size, interpolation=cv2.INTER_AREA)))
