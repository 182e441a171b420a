"""The ink of each letter that the marker reader sees, apart from whatever stands beside it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from sidemark.deid.pixels.shapes import Mask, Strip, components, points_of
from sidemark.dicom.radiograph import Gray
from sidemark.vision.finder import Candidate
from sidemark.vision.inputs import Floats
from sidemark.vision.reader import Reader

_LEAST_CHANCE = 0.5
_HEIGHT = 32
"""Of a letter, while its ink is traced."""
_WIDER_THAN_A_STROKE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (19, 19))
_REACH, _MARGIN = 0.7, 0.1
"""Shares of the letter's height."""


@dataclass(frozen=True, eq=False)
class Letter:
    place: Candidate
    chance: float
    read: bool
    """Whether the reader is sure enough to report it."""
    polarity: int
    outline: Floats
    ring: Floats | None
    """A device draws a ring or a frame round its marker, and never round a letter of a name."""

    def distance(self, x: float, y: float) -> float:
        """In letter heights."""
        return math.hypot(x - self.place.x, y - self.place.y) / self.place.height

    def is_level_with(self, line: Strip, pixels: Gray) -> bool:
        """Whether it stands in the line, or at its end, among characters of its own size."""
        height = self.place.height
        along, across = line.offsets(np.array([self.place.x, self.place.y]))
        if abs(across) > 0.22 * line.height or abs(along) > line.length / 2 + height:
            return False
        inside = abs(along) < line.length / 2 - height
        if inside and line.length > 3 * line.height and height < 0.6 * line.height:
            return True
        ink = _ink(line.cut(pixels, _HEIGHT / height), self.polarity)
        at = (along + line.length / 2) * _HEIGHT / height
        others = [
            len(region) / _HEIGHT
            for (_, columns), region in components(ink)
            if not columns.start <= at < columns.stop or region.shape[1] > 1.3 * _HEIGHT
        ]
        return any(0.8 < each < 1.35 for each in others)


def letters_in(reader: Reader, pixels: Gray) -> list[Letter]:
    calibration, found = reader.model.calibration, []
    for sighting in reader.sightings(pixels):
        chance = float(sighting.chances(calibration)[1:].max())
        if chance >= _LEAST_CHANCE:
            place, read = sighting.place, chance >= calibration.report
            polarity, outline = _traced(place, pixels)
            ring = _ring(place, polarity, pixels) if read else None
            found.append(Letter(place, chance, read, polarity, outline, ring))
    return found


def _traced(place: Candidate, pixels: Gray) -> tuple[int, Floats]:
    span = 2 * place.height
    crop = Strip(place.x, place.y, span, span, 0).cut(pixels, _HEIGHT / place.height)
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
    """The outline of one that holds the letter and nothing else."""
    span = 3.4 * place.height
    ink = _ink(Strip(place.x, place.y, span, span, 0).cut(pixels, _HEIGHT / place.height), polarity)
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
    """Round points that are given in letter heights from the letter's centre."""
    margin = _MARGIN + 1 / place.height
    around = margin * np.array([(math.cos(turn), math.sin(turn)) for turn in np.arange(8) * 0.785])
    hull = cv2.convexHull((points[:, None] + around).reshape(-1, 2).astype(np.float32))[:, 0]
    return np.asarray(hull * place.height + (place.x, place.y), np.float32)


def _ink(crop: Gray, polarity: int, within: Mask | None = None) -> Mask:
    strokes = np.asarray(cv2.morphologyEx(crop, polarity, _WIDER_THAN_A_STROKE))
    return np.asarray(strokes > np.percentile(strokes[within], 95) / 2)
