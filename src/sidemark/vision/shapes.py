"""Rectangles at any angle and connected regions, in an image's pixels."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from sidemark.dicom.radiograph import Gray
from sidemark.laterality.witnesses import Box
from sidemark.vision.inputs import Floats

Mask = NDArray[np.bool_]
Window = tuple[slice, slice]
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class RotatedRect:
    x: float
    y: float
    length: float
    height: float
    angle: float
    """Of its length, in radians, clockwise from the image's rows."""

    @classmethod
    def around(cls, points: NDArray[Any]) -> Self:
        """Gives the smallest rectangle that holds these pixels, given as x and y."""
        (x, y), (one, other), degrees = cv2.minAreaRect(points.astype(np.float32))
        if one < other:
            one, other, degrees = other, one, degrees + 90
        return cls(x, y, one + 1, other + 1, math.radians((degrees + 45) % 180 - 45))

    @classmethod
    def of_box(cls, box: Box) -> Self:
        left, top, right, bottom = box
        return cls((left + right - 1) / 2, (top + bottom - 1) / 2, right - left, bottom - top, 0)

    @property
    def axes(self) -> Floats:
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return np.array([[cos, sin], [-sin, cos]], np.float32)

    @property
    def corners(self) -> Floats:
        signs = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        return self.to_image(signs * (self.length / 2, self.height / 2))

    def to_image(self, offsets: NDArray[Any]) -> Floats:
        """Gives image points for distances along and across it from its centre."""
        return np.asarray(offsets @ self.axes + (self.x, self.y), np.float32)

    def offsets(self, points: NDArray[Any]) -> Floats:
        return np.asarray((points - (self.x, self.y)) @ self.axes.T, np.float32)

    def holds(self, x: float, y: float) -> bool:
        along, across = np.abs(self.offsets(np.array([x, y])))
        return bool(along <= self.length / 2 and across <= self.height / 2)

    def leaves(self, shape: tuple[int, ...]) -> bool:
        """Says whether a corner lies outside an image of this shape."""
        return bool(((self.corners < 0) | (self.corners > shape[::-1])).any())

    def grown(self, along: float, across: float) -> Self:
        return replace(self, length=self.length + 2 * along, height=self.height + 2 * across)

    def zoomed(self, factor: float) -> Self:
        x, y = ((centre + 0.5) * factor - 0.5 for centre in (self.x, self.y))
        return replace(self, x=x, y=y, length=self.length * factor, height=self.height * factor)

    def share_in(self, other: "RotatedRect") -> float:
        area, _ = cv2.intersectConvexConvex(self.corners, other.corners)
        return float(area / (self.length * self.height))

    def cut(self, pixels: Gray, zoom: float) -> Gray:
        """Cuts out what it covers, lying level."""
        size = np.maximum(1, np.rint(np.array([self.length, self.height]) * zoom)).astype(int)
        finer = min(4, math.ceil(1 / zoom))  # sampled finely and then averaged, against aliasing
        step = self.axes.T / (zoom * finer)
        origin = (self.x, self.y) - step @ (size * finer - 1) / 2
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        matrix, fine = np.column_stack([step, origin]), tuple(size * finer)
        level = cv2.warpAffine(pixels, matrix, fine, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(cv2.resize(level, tuple(size), interpolation=cv2.INTER_AREA))


def components(mask: Mask, *, least_area: int = 1, rim: int = 0) -> Iterator[tuple[Window, Mask]]:
    """Gives each connected region, as a mask within a window that leaves a `rim` round it."""
    # Tracing outlines takes a tenth of the time that labelling every pixel of a large mask does.
    pixels = np.ascontiguousarray(mask).view(np.uint8)
    outlines, nesting = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for number in reversed(range(len(outlines))):
        left, top, width, height = cv2.boundingRect(outlines[number])
        if width * height < least_area or nesting[0, number, 3] >= 0:  # the second is a hole
            continue
        rows = slice(max(0, top - rim), top + height + rim)
        columns = slice(max(0, left - rim), left + width + rim)
        x, y = outlines[number][0, 0].tolist()
        region, seed = pixels[rows, columns].copy(), (x - columns.start, y - rows.start)
        if cv2.floodFill(region, None, seed, (2,), flags=8)[0] >= least_area:
            yield (rows, columns), region == 2


def points_of(region: Mask, window: Window) -> NDArray[np.intp]:
    """Gives a region's pixels as x and y in the image."""
    return np.argwhere(region)[:, ::-1] + (window[1].start, window[0].start)


def mask_of(outlines: Iterable[Floats], shape: tuple[int, ...]) -> Mask:
    """Draws a mask of convex outlines."""
    mask = np.zeros(shape, np.uint8)
    for outline in outlines:
        corners = np.rint(outline * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.fillConvexPoly(mask, corners, (1,), shift=_SUBPIXEL_BITS)
    return mask.view(np.bool_)


def mask_within(contours: Iterable[Floats], shape: tuple[int, ...]) -> Mask:
    """Draws a mask of outlines that may be concave."""
    mask = np.zeros(shape, np.uint8)
    for contour in contours:
        cv2.fillPoly(mask, [np.rint(contour).astype(np.int32)], (1,))
    return mask.view(np.bool_)


def boxes_of(mask: Mask) -> tuple[Box, ...]:
    windows = (window for window, _ in components(mask))
    return tuple((across.start, down.start, across.stop, down.stop) for down, across in windows)
