"""Finds the initials on a lead marker by their ink, and whatever else by its letter may be such.

The text detector misses initials that are stacked, aslant, engraved or over bone.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sidemark.deid.pixels.letters import Letter
from sidemark.dicom.radiograph import Gray
from sidemark.vision.inputs import Floats
from sidemark.vision.shapes import Mask, RotatedRect, components, points_of

HOLDER_REACH = 3.2  # how far from a side letter its initials may lie, in its heights
_INITIALS_HEIGHT = 40
"""The side letter is this high while its holder is searched. Lengths below are in these pixels."""
_MIDDLE, _WHOLE_LETTER = 22, 34  # radii round the letter's centre
_WIDER_THAN_ITS_STROKE, _WIDER_THAN_THEIRS, _EDGE = 25, 15, 5
_SHORTEST, _LONGEST, _NARROWEST, _LEAST_INK = 9, 68, 5, 25
_WIDEST_GAP, _PATCH_MARGIN, _LETTER_MARGIN = 22, 5, 2
_LETTER_LEVELS, _MARK_LEVELS = (0.5, 0.6, 0.7, 0.8), (0.2, 0.25, 0.45, 0.6)
"""Shares of the letter's contrast. What runs together at one level comes apart at a higher one."""
_SHARP, _BLUNT = 0.55, 0.3
"""Shares of the steepness of the letter's edges. Bone is blunter than lead."""
_MOST_IN_A_ROW = 3
_UNTRACED, _NEAR = 28, 60  # the radius that stands for a letter's ink, and a gap from that ink

_MOST_PAINT = 0.15  # of a mark. More is the corner of a patch, or the image's edge
_DEEP_BAY = 7
_ENGRAVED_STROKE, _ENGRAVED_WORD, _ENGRAVED_GAP, _TAG = 9, (21, 21), 35, 80
_DEEPEST = 10  # gray levels. A bead's edge counts for no more than a faint stroke
_ENGRAVED, _BUSIER = 2.5, 3.6
"""Fine strokes are this deep on average, and so many times as deep as most of the holder's."""


@dataclass(frozen=True, eq=False)
class Initials:
    patches: tuple[RotatedRect, ...]
    letter: Floats
    """Close round the side letter and into its crook. The patches stop at it."""


@dataclass(frozen=True, eq=False)
class _Mark:
    points: NDArray[np.intp]
    sharp: bool

    @property
    def index(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        return self.points[:, 1], self.points[:, 0]


class Holder:
    """Holds the surroundings of a side letter, with its own ink and the other marks told apart."""

    def __init__(self, letter: Letter, pixels: Gray) -> None:
        place, self._zoom = letter.place, _INITIALS_HEIGHT / letter.place.height
        side = 2 * HOLDER_REACH * place.height
        self._rect = RotatedRect(place.x, place.y, side, side, 0)
        self._crop = crop = self._rect.cut(pixels, self._zoom)
        self._centre = (len(crop) - 1) / 2
        radius = np.hypot(*(np.indices(crop.shape, np.float32) - self._centre))
        strokes = _filtered(crop, letter.polarity, _WIDER_THAN_ITS_STROKE)
        contrast = max(1, float(np.percentile(strokes[radius < _MIDDLE], 92)))
        own = _own_ink(strokes.astype(np.float32) / contrast, radius)
        self.traced = own is not None
        """Whether the letter's ink came apart from the rest. If not, a disc stands for it."""
        self._own: Mask = radius < _UNTRACED if own is None else own
        self._spared = _filtered(self._own.view(np.uint8), cv2.MORPH_DILATE, 2 * _LETTER_MARGIN + 1)
        theirs = _filtered(crop, letter.polarity, _WIDER_THAN_THEIRS) * (self._spared == 0)
        edges = _filtered(crop, cv2.MORPH_GRADIENT, _EDGE)
        steep = np.percentile(edges[self._own], 75 if self.traced else 90)
        steepness = edges.astype(np.float32) / np.float32(max(1, steep))
        self._marks = list(_marks(theirs.astype(np.float32) / contrast, steepness))

    @property
    def letter(self) -> Floats:
        """Gives an outline close round the letter, and into its crook."""
        [contour], _ = cv2.findContours(self._spared, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        return self._placed(contour[:, 0])

    @property
    def is_bare(self) -> bool:
        """Tells whether `letter` holds the side letter and nothing else."""
        return self.traced and not any(self._run_together())

    def initials(self, other_sides: Sequence[RotatedRect]) -> Initials | None:
        """Finds the sharp marks next to the letter, and those in a row from them."""
        row = _in_a_row_from(self._own, self._marks) if self.traced else []
        patches = self._patches(row, other_sides)
        return Initials(patches, self.letter) if patches else None

    def possible_initials(
        self, other_sides: Sequence[RotatedRect], blanked: Mask
    ) -> list[RotatedRect]:
        """Finds what is left near the cleaned letter: sharp marks, a tag, or more of its ink."""
        unseen = blanked.view(np.uint8) * 255
        unseen[[0, -1]] = unseen[:, [0, -1]] = 255  # beyond the image, its edge is drawn out
        paint = self._rect.cut(unseen, self._zoom)
        gaps = _gaps(self._own)
        marks = (
            mark
            for mark in self._marks
            if mark.sharp
            and gaps[mark.index].min() < _NEAR
            and (paint[mark.index] > 0).mean() < _MOST_PAINT
        )
        clear = (gaps > _EDGE) & (_filtered(paint, cv2.MORPH_DILATE, _ENGRAVED_STROKE) == 0)
        engraved = self._engraving(clear, gaps < _ENGRAVED_GAP)
        return [*self._patches(marks, other_sides), *engraved, *self._run_together()]

    def _run_together(self) -> Iterator[RotatedRect]:
        """Finds initials that touch the letter. An L or an R has only one deep bay."""
        [outline], _ = cv2.findContours(
            self._own.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
        )
        hull = cv2.convexHull(outline)
        depths = np.array([cv2.pointPolygonTest(hull, at, True) for at in outline[:, 0].tolist()])
        bays = np.split(depths, np.flatnonzero(depths < 0.5))
        wrapped = [np.concatenate([bays[-1], bays[0]]), *bays[1:-1]]
        looped = cv2.contourArea(outline) > self._own.sum()  # as an R is, with a notch below that
        if sum(bay.max(initial=0) > _DEEP_BAY * (1 + looped) for bay in wrapped) > 1:
            yield RotatedRect.around(self._placed(outline[:, 0]))

    def _engraving(self, clear: Mask, near: Mask) -> Iterator[RotatedRect]:
        """Finds fine light and dark strokes side by side, which bone does not have."""
        smooth = np.asarray(cv2.GaussianBlur(self._crop, (0, 0), 0.8), np.uint8)
        strokes = (
            np.minimum(_filtered(smooth, polarity, _ENGRAVED_STROKE), _DEEPEST) * clear
            for polarity in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)
        )
        depth = np.minimum(*(cv2.blur(each.astype(np.float32), _ENGRAVED_WORD) for each in strokes))
        row, column = np.unravel_index((depth * near).argmax(), depth.shape)
        usual = np.percentile(depth[clear], 80) + 0.25 if clear.any() else np.inf
        if depth[row, column] >= max(_ENGRAVED, _BUSIER * usual):
            x, y = self._placed(np.array([column, row])).tolist()
            yield RotatedRect(x, y, _TAG / self._zoom, _TAG / self._zoom, 0)

    def _patches(
        self, marks: Iterable[_Mark], other_sides: Sequence[RotatedRect]
    ) -> tuple[RotatedRect, ...]:
        boxes = (RotatedRect.around(self._placed(mark.points)) for mark in marks)
        return tuple(
            box.grown(_PATCH_MARGIN / self._zoom, _PATCH_MARGIN / self._zoom)
            for box in boxes
            if not any(_is_part_of(other, box) for other in other_sides)
        )

    def _placed(self, points: NDArray[Any]) -> Floats:
        return self._rect.to_image((points - self._centre) / self._zoom)


def _own_ink(strokes: Floats, radius: Floats) -> Mask | None:
    """Gives the letter's ink, or None if it is broken up or will not come apart from the rest."""
    for level in _LETTER_LEVELS:
        _, labels = cv2.connectedComponents((strokes > level).view(np.uint8))
        central = np.bincount(labels[(radius < _MIDDLE) & (labels > 0)], minlength=1).argmax()
        own: Mask = labels == central
        if radius[own].max() < _WHOLE_LETTER:
            return (
                own if RotatedRect.around(np.argwhere(own)).length > _INITIALS_HEIGHT / 2 else None
            )
    return None


def _marks(strokes: Floats, steepness: Floats) -> Iterator[_Mark]:
    """Yields marks of a character's size. A rib or a wire is longer, or is one straight stroke."""
    for level in _MARK_LEVELS:
        for window, ink in components(strokes > level, least_area=_LEAST_INK):
            points = points_of(ink, window)
            box, steep = RotatedRect.around(points), np.percentile(steepness[window][ink], 75)
            straight = box.length > max(2.5 * box.height, 0.7 * _INITIALS_HEIGHT)
            sized = _SHORTEST < box.length < _LONGEST and box.height > _NARROWEST
            if sized and not straight and steep > _BLUNT:
                yield _Mark(points, bool(steep > _SHARP))


def _in_a_row_from(own: Mask, marks: Sequence[_Mark]) -> list[_Mark]:
    """Gives the sharp marks next to the letter, and then any that stand next to those."""
    row = _next_to(own, [mark for mark in marks if mark.sharp])
    reached = np.zeros_like(own)
    for _ in range(_MOST_IN_A_ROW - 1):
        for mark in row:
            reached[mark.index] = True
        row = _next_to(reached, marks)
    return row


def _next_to(ink: Mask, marks: Sequence[_Mark]) -> list[_Mark]:
    gaps = _gaps(ink)
    return [mark for mark in marks if gaps[mark.index].min() < _WIDEST_GAP]


def _gaps(ink: Mask) -> Floats:
    return np.asarray(cv2.distanceTransform((~ink).view(np.uint8), cv2.DIST_L2, 3), np.float32)


def _is_part_of(side: RotatedRect, box: RotatedRect) -> bool:
    return side.grown(-0.15 * side.height, -0.15 * side.height).holds(box.x, box.y)


def _filtered(pixels: Gray, operation: int, width: int) -> Gray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))
    return np.asarray(cv2.morphologyEx(pixels, operation, disc))
