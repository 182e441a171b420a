"""Tells a line of text, in any script, from bone and implants, and follows it to its ends.

The detector takes screws, vertebrae and the grain of bone for text, and the recogniser reads only
Latin and Chinese characters. So a line is judged by its ink, and read only if that does not decide.
"""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import cv2
import numpy as np

from sidemark.deid.pixels.ocr import TextLine, Transcriber, Transcript
from sidemark.dicom.radiograph import Gray
from sidemark.vision.shapes import RotatedRect, components

_FAINT, WEAK, _FAIR, STRONG = 0.35, 0.45, 0.65, 0.8
_NEARLY_STRONG, _NEARLY_SURE, _SURE, _CERTAIN = 0.77, 0.86, 0.895, 0.92
"""These are the detector's scores. Text scores about 0.94, and a plate with screws up to 0.88."""
LARGE, _TALL, HUGE, _WHOLE_BODY = 0.04, 0.065, 0.125, 0.3
"""A line's height as a share of the image. The taller, the likelier it is an implant or a spine."""
_SQUARISH, _LONG, _RUNNING = 1.6, 2.2, 2.7  # length over height

_INK_HEIGHT = 48  # of a line with its margins, while its ink is measured
_PRINTED = 45  # gray levels of contrast. Staples have less
_CONTAINED, _SPILT = 0.4, 0.7
_ONE_TONE, _UNEVEN = 0.25, 0.55
_LONGEST_WORD, _ONE_PIECE = 0.4, 0.7
_MARKER_CHARACTER = re.compile(r"[A-Z\d左右]")
_ONE_CHARACTER = 0.85  # the recogniser's confidence

# For following a line to its ends
_FOLLOWED_HEIGHT = 30  # of a line with its margins, while it is followed
_REACH = 12  # in line heights
_WIDEST_GAP = 0.7 * _FOLLOWED_HEIGHT
_WIDER_THAN_A_LINES_STROKE = np.ones((9, 9), np.uint8)
_LEAST_CONTRAST_AT_AN_END = 25
_LEGIBLE = 0.85
_WIDEST_SPACE, _WIDEST_BREAK = 0.7, 2.5
"""These are in line heights. A break holds an initial and its two spaces."""


class Finding(Enum):
    TEXT = auto()
    TEXT_OR_IMPLANT = auto()
    PERHAPS_A_MARKER = auto()  # which the reader does not see, with its initials
    NO_TEXT = auto()


@dataclass(frozen=True)
class _Ink:
    contrast: float
    spill: float
    """How much of it lies on the line's upper and lower edge, which text stays clear of."""
    unevenness: float  # the range of its tones, over its contrast
    longest_piece: float  # as a share of the line

    @property
    def strong(self) -> bool:
        return self.contrast >= _PRINTED

    @property
    def printed(self) -> bool:
        return self.strong and self.spill <= _CONTAINED and self.unevenness <= _UNEVEN

    @classmethod
    def of(cls, line: RotatedRect, pixels: Gray) -> "_Ink":
        crop = line.cut(pixels, min(1.5, _INK_HEIGHT / line.height))
        inks = (cls._lighter(tones) for tones in (crop, 255 - crop))
        return max(inks, key=lambda ink: ink.contrast * (1.2 - min(1, ink.spill)))

    @classmethod
    def _lighter(cls, crop: Gray) -> "_Ink":
        wider_than_a_stroke = np.ones((max(5, len(crop) // 3) | 1,) * 2, np.uint8)
        strokes = np.asarray(cv2.morphologyEx(crop, cv2.MORPH_TOPHAT, wider_than_a_stroke))
        contrast = max(1, float(np.percentile(strokes, 97)))
        ink = strokes >= contrast / 2
        if not ink.any():
            return cls(0, 1, 1, 0)
        tones = np.percentile(cv2.dilate(crop, np.ones((3, 3), np.uint8))[ink], (20, 80))
        longest = max(piece.shape[1] for _, piece in components(ink)) / ink.shape[1]
        return cls(contrast, ink[[0, -1]].mean() / ink.mean(), np.ptp(tones) / contrast, longest)


class Sighting(Enum):
    """Says how a line was found. Enlarged, the grain of bone scores as high as text."""

    OVERVIEW = auto()
    CLOSE_UP_OF_A_LINE = auto()  # which the small detector saw
    CLOSE_UP = auto()


def judged(line: TextLine, sighting: Sighting, read: Transcriber, pixels: Gray) -> Finding:
    rect, score, enlarged = line.rect, line.score, sighting is not Sighting.OVERVIEW
    long, share = rect.length > _LONG * rect.height, rect.height / max(pixels.shape)
    if score < (_FAINT if long and not enlarged else WEAK):
        return Finding.NO_TEXT
    ink = _Ink.of(rect, pixels)
    if ink.spill > _SPILT and sighting is Sighting.CLOSE_UP:
        return Finding.NO_TEXT
    if share >= HUGE and not (ink.printed and score >= _SURE and share < _WHOLE_BODY):
        return Finding.NO_TEXT
    if share >= LARGE:
        whole = share < HUGE or (ink.longest_piece < _ONE_PIECE and long)
        plain = whole and ink.strong and score >= (_SURE if ink.printed else _CERTAIN)
        plain &= not enlarged
    else:
        # A row of screws scores nearly as high as a long line, and initials score lower.
        least = _SURE if long else STRONG
        plain = (ink.printed or (long and not enlarged)) and score >= least
    if plain and long and ink.strong:
        return Finding.TEXT
    if not plain:
        readings = read.readings(rect)
        if any(_is_convincing(said, line, share, ink, enlarged=enlarged) for said in readings):
            return Finding.TEXT
        if not _is_doubtful(line, sighting, share, ink):
            return Finding.NO_TEXT
    said = read.best(rect)
    # One character names nobody, and may be a marker that the reader does not know.
    narrow = rect.length < _SQUARISH * rect.height or (said.text in "I1" and not long)
    single = narrow and _MARKER_CHARACTER.fullmatch(said.text) and said.confidence >= _ONE_CHARACTER
    if single or (not ink.strong and said.text and not said.telling):  # the second is staples
        return Finding.NO_TEXT
    if plain:
        return Finding.TEXT
    return Finding.TEXT_OR_IMPLANT if long or score >= _NEARLY_SURE else Finding.PERHAPS_A_MARKER


def _is_doubtful(line: TextLine, sighting: Sighting, share: float, ink: _Ink) -> bool:
    # What is this large shows in the overview, unless it is bone or lies across bone.
    large = share >= {Sighting.CLOSE_UP: LARGE, Sighting.CLOSE_UP_OF_A_LINE: _TALL}.get(sighting, 1)
    if large:
        lettered = ink.unevenness <= _ONE_TONE and ink.longest_piece < _LONGEST_WORD
        return ink.printed and lettered and line.score >= _NEARLY_SURE
    if line.score >= _SURE and share < HUGE:
        return ink.strong and sighting is not Sighting.CLOSE_UP
    if line.rect.length <= _LONG * line.rect.height:
        return ink.printed and line.score >= _NEARLY_STRONG and share < HUGE
    if share < LARGE and sighting is Sighting.OVERVIEW and line.score >= STRONG:
        return True
    # A plate and its screws are one piece, as a line of several words is not.
    return ink.printed and ink.longest_piece < _ONE_PIECE / (1 if line.score >= STRONG else 2)


def _is_convincing(
    said: Transcript, line: TextLine, share: float, ink: _Ink, *, enlarged: bool
) -> bool:
    if len(said.text) < 2:
        return False
    if enlarged:
        plain = len(said.text) > 3 and (share < LARGE or ink.strong)
        least = 0.99 if said.telling < 2 else 0.8 if plain else 0.93
        return bool(said.telling) and said.confidence >= least
    # A shorter line may be lead initials, which are hard to read.
    if share >= (LARGE if line.rect.length > _LONG * line.rect.height else _TALL):
        return bool(said.telling) and said.confidence >= 0.85
    if line.score >= _FAIR:
        return (bool(said.telling) or line.score >= STRONG) and said.confidence >= 0.6
    return said.telling >= 2 and said.confidence >= 0.8


def is_running(line: RotatedRect) -> bool:
    """Tells whether a line is too long to be the initials on a marker."""
    return line.length > _RUNNING * line.height


def to_its_last_words(line: RotatedRect, transcriber: Transcriber, pixels: Gray) -> RotatedRect:
    """Extends a line by reading, for an end over bone or after a space that the ink hides."""
    start, end = -line.length / 2, line.length / 2
    spans = []
    for edge, way in ((start, -1), (end, 1)):
        near, far = edge - 2 * way * line.height, edge + way * _WIDEST_BREAK * line.height
        next_to_it = _between(edge, edge + way * 1.2 * line.height, line)
        crop = next_to_it.grown(0, -0.2 * line.height).cut(pixels, _FOLLOWED_HEIGHT / line.height)
        edges = cv2.morphologyEx(crop, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        if np.percentile(edges, 97) < _LEAST_CONTRAST_AT_AN_END:
            continue
        said = transcriber.best(_between(near, far, line))
        if said.confidence >= _LEGIBLE:
            spans += [line.offsets(word.rect.corners)[:, 0] for word in said.words]
    for span in sorted(spans, key=lambda span: abs(span.mean())):
        if max(span.min() - end, start - span.max()) < _WIDEST_SPACE * line.height:
            start, end = min(start, span.min()), max(end, span.max())
    return _between(start, end, line)


def to_its_ends(line: RotatedRect, pixels: Gray) -> RotatedRect:
    zoom = _FOLLOWED_HEIGHT / line.height
    band = line.grown(_REACH * line.height, 0.1 * line.height).cut(pixels, zoom)
    middle = band.shape[1] / 2
    start, end = middle - line.length * zoom / 2, middle + line.length * zoom / 2
    characters = _characters(band, slice(int(start), int(end)))
    for columns in sorted(characters, key=lambda columns: columns.start):
        if columns.start - end < _WIDEST_GAP:
            end = max(end, columns.stop)
    for columns in sorted(characters, key=lambda columns: -columns.stop):
        if start - columns.stop < _WIDEST_GAP:
            start = min(start, columns.start)
    # Past the image's edge, a character that it cuts is drawn out into endless strokes.
    centres = line.to_image(np.outer(np.arange(band.shape[1]) - middle, (1 / zoom, 0)))
    beyond = np.abs(centres - np.clip(centres, 0, pixels.shape[::-1])).max(1)
    seen = np.flatnonzero(beyond <= beyond.min() + line.height / 2)
    start, end = max(start, seen[0]), min(end, seen[-1])
    return _between((start - middle) / zoom, (end - middle) / zoom, line)


def _between(start: float, end: float, line: RotatedRect) -> RotatedRect:
    x, y = line.to_image(np.array([(start + end) / 2, 0])).tolist()
    return replace(line, x=x, y=y, length=float(abs(end - start)))


def bridges(lines: Sequence[RotatedRect]) -> list[RotatedRect]:
    """Finds whole lines for those found in two pieces. An initial may lie between them."""
    pairs = itertools.combinations(sorted(lines, key=lambda line: -line.length), 2)
    return [
        RotatedRect.around(np.vstack([line.corners, piece.corners])).grown(-0.5, -0.5)
        for line, piece in pairs
        if _is_broken_off(piece, line)
    ]


def _is_broken_off(piece: RotatedRect, line: RotatedRect) -> bool:
    along, across = np.abs(line.offsets(np.array([piece.x, piece.y])))
    gap = along - (line.length + piece.length) / 2
    return bool(
        line.length > 2.2 * line.height
        and piece.length > 1.5 * piece.height
        and 0.7 < piece.height / line.height < 1.4
        and abs(math.sin(piece.angle - line.angle)) < 0.15
        and across < 0.25 * line.height
        and -line.height < gap < _WIDEST_BREAK * line.height
    )


def _characters(band: Gray, known: slice) -> list[slice]:
    """Gives the columns of marks inked like the known text. Anatomy runs out of the band."""
    strokes = max(
        (
            np.asarray(cv2.morphologyEx(band, polarity, _WIDER_THAN_A_LINES_STROKE))
            for polarity in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)
        ),
        key=lambda strokes: np.percentile(strokes[:, known], 90),
    )
    ink = strokes > max(_LEAST_CONTRAST_AT_AN_END, 0.35 * np.percentile(strokes[:, known], 97))
    return [
        columns
        for (rows, columns), _ in components(ink)
        if rows.start > 0
        and rows.stop < len(band)
        and rows.stop - rows.start > 0.28 * _FOLLOWED_HEIGHT
    ]
