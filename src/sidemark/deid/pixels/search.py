"""Searches an image for the text to blank and the side markers to protect.

The text detector takes a fifth of a second for each million pixels, so it sees the whole image only
at a small size. A filter for strokes and Sidemark's own small detector say where to look closely.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sidemark.deid.pixels.holders import HOLDER_REACH
from sidemark.deid.pixels.letters import Letter, letters_in
from sidemark.deid.pixels.lines import (
    HUGE,
    LARGE,
    STRONG,
    WEAK,
    Finding,
    Sighting,
    bridges,
    is_running,
    judged,
    to_its_ends,
    to_its_last_words,
)
from sidemark.deid.pixels.markers import (
    ProtectedMarker,
    may_be_foreign,
    side_markers,
    unsure_markers,
)
from sidemark.deid.pixels.ocr import CloseUp, Ocr, TextLine, Transcriber, in_close_ups, in_overview
from sidemark.deid.pixels.painting import without
from sidemark.dicom.radiograph import Gray
from sidemark.vision.inputs import scaled
from sidemark.vision.letters import LetterDetection
from sidemark.vision.reader import Reader
from sidemark.vision.shapes import RotatedRect, components, points_of
from sidemark.vision.text import TextReader

# For the filter that finds strokes
_WIDER_THAN_A_STROKE = np.ones((7, 7), np.uint8)
_WORD_GAP = np.ones((9, 9), np.uint8)
_LEAST_CONTRAST = 24
_ABOVE_NOISE, _SPARSELY = 3, 4
_LEAST_INK, _LEAST_AREA, _LEAST_HEIGHT = 14, 30, 5
_COARSEST = 900

_BEST_HEIGHT = 20  # of characters, in the detector's pixels
_MOST_ZOOM = 2.5
_LEAST_CROSSINGS = 2
_CLOSE_UP_PIXELS, _CLOSE_UP_SHARE = 120_000, 0.02
"""The close-ups may be this large together, and this share of the image more."""


@dataclass(frozen=True, eq=False)
class TextRegions:
    text: list[RotatedRect]
    doubtful: list[RotatedRect]  # each may be text or an implant
    letters: list[Letter]  # all that may be a side letter
    markers: list[ProtectedMarker]
    unsure: list[Letter]  # where there is no marker, one that may be about to go with its line
    foreign: list[RotatedRect]  # markers that may be a letter of another script


class TextSearch:
    def __init__(self, reader: Reader, ocr: Ocr) -> None:
        self._reader, self._ocr, self._small = reader, ocr, TextReader()

    def in_image(self, pixels: Gray, detections: list[LetterDetection]) -> TextRegions:
        """Searches an image, in which the reader has made these `detections`."""
        read = Transcriber(self._ocr, pixels)
        lines = in_overview(self._ocr, pixels)
        text, judgements = self._lines_of_text(pixels, lines, read)
        letters = letters_in(self._reader, pixels, detections, list(filter(is_running, text)))
        markers = side_markers(letters, text, pixels, read)
        doubtful = judgements[Finding.TEXT_OR_IMPLANT]
        if not any(marker.read for marker in markers):
            doubtful += judgements[Finding.PERHAPS_A_MARKER]

        # Initials are found best where the side letter does not draw the detector's eye.
        bare = without((marker.outline for marker in markers), pixels)
        beside = in_close_ups(self._ocr, bare, [_holder(marker) for marker in markers])
        for line in [*lines, *beside, *(TextLine(rect, WEAK) for rect in doubtful)]:
            rect, share = line.rect, line.rect.height / max(pixels.shape)
            if line.score < WEAK or share >= HUGE or _is_covered(rect, text):
                continue
            holders = [marker for marker in markers if _is_on_a_holder(rect, marker)]
            if _continues(rect, text) or any(each.read or share < LARGE for each in holders):
                text.append(rect)
            elif holders:
                doubtful.append(rect)  # a plate with a screw can pass for an L
        text, doubtful = (
            [rect for rect in rects if not any(_frames(rect, marker) for marker in markers)]
            for rects in (text, doubtful)
        )

        grown = [rect.grown(0.2 * rect.height, 0.04 * rect.height) for rect in text]
        asked: list[RotatedRect] = []
        for rect in doubtful:
            if not any(_stands_for(other, rect) for other in grown + asked):
                asked.append(rect)
        unsure = [] if markers else unsure_markers(letters, text, pixels, read)
        strong = (line.rect for line in lines if line.score >= STRONG and is_running(line.rect))
        plain = [rect for rect in strong if rect in judgements[Finding.TEXT]]
        markers = [marker.yielding_to(plain) for marker in markers]
        foreign = [marker.rect for marker in markers if may_be_foreign(marker, text, read)]
        return TextRegions(grown, asked, letters, markers, unsure, foreign)

    def _lines_of_text(
        self, pixels: Gray, lines: list[TextLine], read: Transcriber
    ) -> tuple[list[RotatedRect], dict[Finding, list[RotatedRect]]]:
        """Gives whole lines of text, from the overview's and from close-ups, and each judgement."""
        text: list[RotatedRect] = []
        judgements: defaultdict[Finding, list[RotatedRect]] = defaultdict(list)

        def add(lines: Iterable[TextLine], sighting: Sighting) -> None:
            for line in sorted(lines, key=lambda line: -line.rect.length):
                if not _is_covered(line.rect, text):
                    finding = judged(line, sighting, read, pixels)
                    if finding is Finding.TEXT:
                        text.append(to_its_ends(line.rect, pixels))
                    judgements[finding].append(line.rect)

        add(lines, Sighting.OVERVIEW)

        rest = without((rect.corners for rect in text), pixels)
        small = self._small.lines(rest)
        running = list(filter(is_running, text))
        text += [rect for rect in map(_with_margins, small) if _continues(rect, running)]
        missed = [rect for rect in small if rect.length > 1.5 * rect.height]
        closer = in_close_ups(self._ocr, pixels, _worth_a_close_up(missed, rest))
        twice = [line for line in closer if any(r.share_in(line.rect) > 0.7 for r in missed)]
        add(twice, Sighting.CLOSE_UP_OF_A_LINE)
        unconfirmed = [TextLine(_with_margins(rect), WEAK) for rect in filter(is_running, missed)]
        add([line for line in closer if line not in twice] + unconfirmed, Sighting.CLOSE_UP)
        text = [
            to_its_last_words(rect, read, pixels) if is_running(rect) else rect for rect in text
        ]
        return text + bridges(text), judgements


@dataclass(frozen=True)
class _StrokeCluster:
    rect: RotatedRect
    zoom: float  # of the level at which it was seen
    contrast: float
    crossings: float
    """How many strokes a walk along it meets: one for a bone's edge, two or so for each letter."""

    @property
    def best_zoom(self) -> float:
        return min(max(_BEST_HEIGHT / self.rect.height, self.zoom), _MOST_ZOOM * self.zoom)


def _clusters(pixels: Gray) -> Iterator[_StrokeCluster]:
    level = pixels
    while True:
        for polarity in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT):
            strokes = np.asarray(cv2.morphologyEx(level, polarity, _WIDER_THAN_A_STROKE), np.uint8)
            yield from _grouped(strokes, len(level) / len(pixels))
        if max(level.shape) < _COARSEST:
            return
        level = scaled(level, max(level.shape) / 2.5)


def _grouped(strokes: Gray, zoom: float) -> Iterator[_StrokeCluster]:
    ink = (strokes > _LEAST_CONTRAST).view(np.uint8)
    if not ink.any():
        return
    noise = cv2.blur(np.minimum(strokes[::_SPARSELY, ::_SPARSELY], _LEAST_CONTRAST), (25, 25))
    ink &= strokes > cv2.resize(
        _ABOVE_NOISE * noise, ink.shape[::-1], None, 0, 0, cv2.INTER_NEAREST
    )
    joined = cv2.morphologyEx(ink, cv2.MORPH_CLOSE, _WORD_GAP)
    for window, group in components(joined.view(np.bool_), least_area=_LEAST_AREA):
        inked = group & (ink[window] > 0)
        depths = np.sort(strokes[window][inked])
        if len(depths) < _LEAST_INK:
            continue
        rect = RotatedRect.around(points_of(inked, window))
        if rect.height >= _LEAST_HEIGHT:
            contrast = int(depths[3 * len(depths) // 4])
            level = rect.cut(strokes, 1) > contrast // 2
            starts = np.count_nonzero(level[:, 1:] > level[:, :-1]) + np.count_nonzero(level[:, 0])
            yield _StrokeCluster(rect.zoomed(1 / zoom), zoom, contrast, starts / len(level))


def _is_covered(rect: RotatedRect, text: Sequence[RotatedRect]) -> bool:
    return any(rect.share_in(other) > 0.9 for other in text)


def _stands_for(other: RotatedRect, rect: RotatedRect) -> bool:
    """Tells whether it covers most of `rect`, or is the text that `rect` lies loosely round."""
    as_long = other.length > 0.6 * rect.length
    return rect.share_in(other) > 0.8 or (as_long and other.share_in(rect) > 0.6)


def _continues(rect: RotatedRect, text: Sequence[RotatedRect]) -> bool:
    return any(
        rect.height < 1.5 * line.height
        and rect.share_in(line.grown(rect.length + line.height, 0)) > 0.6
        for line in text
    )


def _is_on_a_holder(rect: RotatedRect, marker: ProtectedMarker) -> bool:
    letter = marker.rect
    near = math.dist((rect.x, rect.y), (letter.x, letter.y)) < HOLDER_REACH * letter.height
    return near and rect.height < 3 * letter.height


def _with_margins(capitals: RotatedRect) -> RotatedRect:
    return capitals.grown(0.5 * capitals.height, 0.35 * capitals.height)


def _frames(rect: RotatedRect, marker: ProtectedMarker) -> bool:
    """Tells whether it is the marker itself, or the ring or plate round it."""
    own = marker.rect
    centred = math.dist((rect.x, rect.y), (own.x, own.y)) < 0.4 * own.height
    return centred and rect.length < 1.55 * rect.height + own.length - own.height


def _holder(marker: ProtectedMarker) -> CloseUp:
    side = 2 * HOLDER_REACH * marker.rect.height
    return CloseUp(
        RotatedRect(marker.rect.x, marker.rect.y, side, side, 0), 32 / marker.rect.height
    )


def _worth_a_close_up(missed: Sequence[RotatedRect], rest: Gray) -> list[CloseUp]:
    """Finds strokes that no line accounts for, those most like text first."""
    likely = [cluster for cluster in _clusters(rest) if cluster.crossings >= _LEAST_CROSSINGS]
    chosen: list[CloseUp] = []
    room = _CLOSE_UP_PIXELS + _CLOSE_UP_SHARE * rest.size
    likely.sort(key=lambda each: -each.contrast * min(each.crossings, 6))
    for rect, zoom in [
        *((line, min(_BEST_HEIGHT / line.height, _MOST_ZOOM)) for line in missed),
        *((cluster.rect, cluster.best_zoom) for cluster in likely),
    ]:
        close_up = CloseUp(rect.grown(1.6 * _BEST_HEIGHT / zoom, 0.7 * _BEST_HEIGHT / zoom), zoom)
        area = close_up.rect.length * close_up.rect.height * close_up.zoom**2
        seen = (each.rect for each in chosen if 0.6 < each.zoom / close_up.zoom < 1.7)
        if area <= room and not any(rect.share_in(other) > 0.95 for other in seen):
            chosen.append(close_up)
            room -= area
    return chosen
