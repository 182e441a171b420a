"""Traces the ink of what the reader takes for side letters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sidemark.deid.pixels.painting import painted_over
from sidemark.dicom.radiograph import Gray
from sidemark.vision.finder import Candidate
from sidemark.vision.inputs import Floats
from sidemark.vision.letters import LetterDetection
from sidemark.vision.reader import Reader
from sidemark.vision.shapes import Mask, RotatedRect, components, mask_of, points_of

_LEAST_CHANCE, _LIKELY = 0.15, 0.5
_MOST_PAINT = 0.3
"""No more of a letter may be paint: a long patch on a dark ground can be a stroke of an L."""
_HEIGHT = 32  # of a letter, while its ink is traced
_WIDER_THAN_A_STROKE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (19, 19))
_REACH, _MARGIN = 0.7, 0.1  # shares of the letter's height


@dataclass(frozen=True, eq=False)
class Letter:
    place: Candidate
    chance: float
    read: bool  # whether the reader is sure enough to report it
    polarity: int
    outline: Floats
    ring: Floats | None
    """A device draws a ring or a frame round its marker, and never round a letter of a name."""
    unlikely: bool = False
    """Whether the reader doubts it, or takes it for the start of a word. It is not protected."""

    @property
    def rect(self) -> RotatedRect:
        return RotatedRect(self.place.x, self.place.y, self.place.height, self.place.height, 0)

    def distance(self, x: float, y: float) -> float:
        """Gives the distance to a point, in letter heights."""
        return math.hypot(x - self.place.x, y - self.place.y) / self.place.height

    def is_level_with(self, line: RotatedRect, pixels: Gray) -> bool:
        """Tells whether it is in the line, or at its end, among characters of its own size."""
        height = self.place.height
        along, across = line.offsets(np.array([self.place.x, self.place.y]))
        if abs(across) > 0.22 * line.height or abs(along) > line.length / 2 + height:
            return False
        inside = abs(along) < line.length / 2 - height
        if inside and line.length > 3 * line.height and height < 0.6 * line.height:
            return True
        return any(0.8 < len(mark) / _HEIGHT < 1.35 for _, mark in self._marks(line, pixels)[1])

    def is_typeset_in(self, line: RotatedRect, pixels: Gray) -> bool:
        """Tells whether the line shares its top or foot, and its height, as capitals do.

        The initials on a lead marker are smaller than its letter, or set across it.
        """
        own, others = self._marks(line, pixels)
        if not own or own.stop - own.start < 0.7 * _HEIGHT:
            return True
        rows = [rows for rows, mark in others if len(mark) > 0.35 * _HEIGHT]
        alike = [
            each
            for each in rows
            if 0.89 < (each.stop - each.start) / (own.stop - own.start) < 1.35
            and min(abs(each.start - own.start), abs(each.stop - own.stop)) < 0.12 * _HEIGHT
        ]
        return 2 * len(alike) > len(rows)

    def _marks(
        self, line: RotatedRect, pixels: Gray
    ) -> tuple[slice | None, list[tuple[slice, Mask]]]:
        """Gives the rows of its own ink in the line, and the rows and ink of each other mark."""
        zoom = _HEIGHT / self.place.height
        along = line.offsets(np.array([self.place.x, self.place.y]))[0]
        at = (along + line.length / 2) * zoom
        own, others = [], []
        for (rows, columns), mark in components(_ink(line.cut(pixels, zoom), self.polarity)):
            is_own = columns.start <= at < columns.stop
            if is_own:
                own.append(rows)
            if not is_own or mark.shape[1] > 1.3 * _HEIGHT:
                others.append((rows, mark))
        return max(own, key=lambda rows: rows.stop - rows.start, default=None), others


def letters_in(
    reader: Reader, pixels: Gray, detections: list[LetterDetection], running: Sequence[RotatedRect]
) -> list[Letter]:
    """Traces side letters, and looks again without the names that crowd the reader's few looks."""
    letters = _letters(reader, pixels, detections)
    clear = any(
        letter.read and not any(_is_remnant(line, letter.place) for line in running)
        for letter in letters
    )
    if running and not clear:
        patches = mask_of((line.corners for line in running), pixels.shape)
        uncrowded = painted_over(patches, pixels)
        for letter in _letters(reader, uncrowded, reader.detections(uncrowded)):
            if patches[mask_of([letter.outline], pixels.shape)].mean() > _MOST_PAINT:
                continue
            same = [each for each in letters if each.place.coincides(letter.place)]
            is_new = letter.read and not any(each.read for each in same)
            if is_new and not any(_is_remnant(line, letter.place) for line in running):
                letters = [*(each for each in letters if each not in same), letter]
    return letters


def _is_remnant(line: RotatedRect, place: Candidate) -> bool:
    """Tells whether it may be what painting the line over has left of it, or made with it."""
    if line.holds(place.x, place.y):
        return True
    return place.height < line.height and line.grown(2 * line.height, 0).holds(place.x, place.y)


def _letters(reader: Reader, pixels: Gray, detections: list[LetterDetection]) -> list[Letter]:
    calibration, found = reader.model.calibration, []
    for detection in detections:
        chance = float(detection.chances(calibration)[1:].max())
        if chance >= _LEAST_CHANCE:
            place, read = (
                detection.place,
                chance >= calibration.report and not detection.passed_over,
            )
            polarity, outline = _traced(place, pixels)
            ring = _ring(place, polarity, pixels) if read else None
            unlikely = detection.passed_over or chance < _LIKELY
            found.append(Letter(place, chance, read, polarity, outline, ring, unlikely))
    # A letter and its initials together can pass for a larger letter, which would shelter them.
    return [
        letter
        for letter in found
        if not any(
            other.chance >= letter.chance
            and not other.unlikely
            and other.place.height < 0.75 * letter.place.height
            and letter.distance(other.place.x, other.place.y) < 0.5
            for other in found
        )
    ]


def _traced(place: Candidate, pixels: Gray) -> tuple[int, Floats]:
    span = 2 * place.height
    crop = RotatedRect(place.x, place.y, span, span, 0).cut(pixels, _HEIGHT / place.height)
    offsets = (np.indices(crop.shape)[::-1].transpose(1, 2, 0) - (len(crop) - 1) / 2) / _HEIGHT
    radius = np.linalg.norm(offsets, axis=2)
    middle = radius < 0.45
    # A letter's strokes stand out from the ring round it; the gaps between them do not.
    ring = np.median(crop[(radius > 0.55) & (radius < 0.8)])
    darkest, brightest = np.percentile(crop[middle], [8, 92])
    polarity = cv2.MORPH_TOPHAT if brightest - ring >= ring - darkest else cv2.MORPH_BLACKHAT
    _, labels = cv2.connectedComponents(_ink(crop, polarity, middle).view(np.uint8))
    central = np.bincount(labels[middle & (labels > 0)], minlength=1).argmax()
    points = offsets[(labels == central) & (radius < _REACH)]
    if not central or np.ptp(points, axis=0).max() < 0.7:  # broken up, or lost in its background
        points = offsets[radius < 0.55]
    return polarity, _outline(points, place)


def _ring(place: Candidate, polarity: int, pixels: Gray) -> Floats | None:
    """Gives the outline of a ring that holds the letter and nothing else."""
    span = 3.4 * place.height
    ink = _ink(
        RotatedRect(place.x, place.y, span, span, 0).cut(pixels, _HEIGHT / place.height), polarity
    )
    offsets = (np.argwhere(ink)[:, ::-1] - len(ink) / 2) / _HEIGHT
    for window, hole in components(~ink, least_area=_HEIGHT**2):
        reach = (np.array([(each.start, each.stop) for each in window]) - len(ink) / 2) / _HEIGHT
        if (reach[:, 0] < -0.5).all() and (reach[:, 1] > 0.5).all() and np.abs(reach).max() < 1.6:
            inside = (points_of(hole, window) - len(ink) / 2) / _HEIGHT
            hull = cv2.convexHull(inside.astype(np.float32))
            marks = [at for at in offsets if cv2.pointPolygonTest(hull, at.tolist(), True) > 0.1]
            if marks and np.linalg.norm(marks, axis=1).max() < _REACH + _MARGIN:
                return _outline(1.15 * hull[:, 0], place)
    return None


def _outline(points: Floats, place: Candidate) -> Floats:
    """Gives an outline round points that are in letter heights from the letter's centre."""
    margin = _MARGIN + 1 / place.height
    around = margin * np.array([(math.cos(turn), math.sin(turn)) for turn in np.arange(8) * 0.785])
    hull = cv2.convexHull((points[:, None] + around).reshape(-1, 2).astype(np.float32))[:, 0]
    return np.asarray(hull * place.height + (place.x, place.y), np.float32)


def _ink(crop: Gray, polarity: int, within: Mask | None = None) -> Mask:
    strokes = np.asarray(cv2.morphologyEx(crop, polarity, _WIDER_THAN_A_STROKE))
    return np.asarray(strokes > np.percentile(strokes[within], 95) / 2)
