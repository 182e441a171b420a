"""Finds bar codes of every kind by their pattern: two tones that alternate at right angles.

So a code goes even if it is cut off, damaged or of an unknown kind. What one says is never
stored or logged.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
import zxingcpp
from numpy.typing import NDArray

from sidemark.dicom.radiograph import Gray
from sidemark.vision.inputs import scaled
from sidemark.vision.shapes import Mask, RotatedRect, Window, components, points_of

_SCANNED_SIDE = 1400

# Each halving of the image is searched. In one of them, a code's bars are 2 to 4 pixels wide.
_SMALLEST_IMAGE = 96
_CELL, _SHARP, _MANY_SHARP = 8, 22, 0.3  # pixels, gray levels, and a share of a cell
_FEW_BARS, _MANY_BARS = 11, (15, 15)
_LEAST_CONTRAST = 28  # gray levels
_TWO_TONED = 0.5  # the share of the pixels that lie near the lightest or the darkest tone
_BUSY = (0.3, 0.22, 0.16)
"""Shares that lie on an edge. The first parts a code from bone, and the last joins it up."""
_GAP = np.ones((7, 7), np.uint8)
_LEAST_AREA, _NARROWEST = 300, 10
_RIM, _MARGIN = 3, 3  # within a patch and round it
_REACH, _WIDEST_BLOCK, _WIDEST_BAR = 300, 9, 34  # for following it to its edges
_SKEW = 0.015  # radians

# A patch is then judged four times as closely, where bone is no longer of two tones.
_CLOSER = 4
_BLURRED, _PLAINLY_TWO_TONED, _CRISP, _PRINTED = 0.5, 0.605, 0.82, 0.93
"""These are its pixels' mean distance from the middle tone, from 0 to 1."""
_INK = (0.39, 0.63)  # the least and the most of it that is light
_LEAST_CELLS, _MANY_CELLS, _LEAST_BARS = 5, 9, 14
"""These count changes of tone: both ways in a matrix, and across bars."""
_EVEN, _VERY_EVEN = 0.5, 0.8  # the edges in its barest ninth, over their mean
_BLACK_ON_WHITE = 170  # gray levels, by which a label is told even when it is blurred
_PARALLEL, _RULED = 0.55, 0.85  # shares of its edges
_LARGE = 0.02  # of the image's area


class Barcode(NamedTuple):
    rect: RotatedRect
    sure: bool  # a large patch with soft edges may be a plate with its screws


def barcodes_in(pixels: Gray) -> list[Barcode]:
    found = [Barcode(rect, sure=True) for rect in _decoded(pixels)]
    level = pixels
    while max(level.shape) >= _SMALLEST_IMAGE:
        zoom = max(pixels.shape) / max(level.shape)
        for patch in (each for window in _busy_parts(level) for each in _patches(level, window)):
            core = patch.grown(-_RIM, -_RIM).zoomed(zoom)
            too_thin = min(patch.length, patch.height) < _NARROWEST
            if too_thin or any(core.share_in(code.rect) > 0.99 for code in found):
                continue
            closer = min(zoom, _CLOSER)
            small = core.length * core.height < _LARGE * pixels.size
            is_a_code, sure = _judged(core.cut(pixels, closer / zoom), closer, small=small)
            # A coarser patch may be a code that was already found, with what lies round it.
            within = [code.rect for code in found if code.rect.share_in(core) > 0.5]
            again = within and (not sure or all(_is_far_round(core, code) for code in within))
            if is_a_code and not again:
                whole = _to_its_edges(patch, level)
                # The angle of a short patch is a little off at the far end of a long code.
                whole = whole.grown(_MARGIN + _SKEW * whole.height, _MARGIN + _SKEW * whole.length)
                found.append(Barcode(whole.zoomed(zoom), sure))
        level = scaled(level, max(level.shape) // 2)
    return found


def _decoded(pixels: Gray) -> Iterator[RotatedRect]:
    """Finds the codes that can be scanned, which may be too blurred for their pattern."""
    small = np.ascontiguousarray(scaled(pixels, min(max(pixels.shape), _SCANNED_SIDE)))
    for code in zxingcpp.read_barcodes(small, try_invert=True):
        at = code.position
        ends = (at.top_left, at.top_right, at.bottom_right, at.bottom_left)
        rect = RotatedRect.around(np.array([(point.x, point.y) for point in ends]))
        if rect.length > 2 * rect.height:  # ZXing gives only the lines across it that it read
            rect = _to_its_edges(replace(rect, height=max(rect.height, _NARROWEST)), small)
        margin = _MARGIN + 4 * _SKEW * rect.height
        yield rect.grown(margin, margin).zoomed(max(pixels.shape) / max(small.shape))


def _is_far_round(patch: RotatedRect, code: RotatedRect) -> bool:
    square = all(0.8 < rect.length / rect.height < 1.25 for rect in (patch, code))
    return square and patch.length > 1.25 * code.length


def _busy_parts(pixels: Gray) -> Iterator[Window]:
    """Gives the parts with many sharp edges, which saves searching most of a large image."""
    edges = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    _, sharp = cv2.threshold(edges, _SHARP, 255, cv2.THRESH_BINARY)
    shares = scaled(np.asarray(sharp, np.uint8), max(pixels.shape) / _CELL)
    # One edge, such as a bone's, fills no square of cells.
    busy = cv2.erode(shares, np.ones((2, 2), np.uint8)) > 255 * _MANY_SHARP
    for (rows, columns), _ in components(busy, least_area=2, rim=3):
        yield np.s_[
            _CELL * rows.start : _CELL * rows.stop, _CELL * columns.start : _CELL * columns.stop
        ]


def _patches(image: Gray, part: Window) -> Iterator[RotatedRect]:
    """Finds patches that are dense with edges between two tones, each lying along those edges."""
    pixels = image[part]
    above, contrast = _tones(pixels, _FEW_BARS)
    plain, ink = contrast >= _LEAST_CONTRAST, above > contrast >> 1
    edges = np.zeros_like(ink)
    edges[:-1, :-1] = (ink[:-1, :-1] ^ ink[1:, :-1]) | (ink[:-1, :-1] ^ ink[:-1, 1:])
    toned = np.minimum(above, contrast - above) <= contrast >> 2
    busy = _share(edges & plain) * (_share(toned & plain) > int(255 * _TWO_TONED))
    for window, loose in components(_closed(busy > int(255 * _BUSY[-1])), least_area=_LEAST_AREA):
        corner = (part[1].start + window[1].start, part[0].start + window[0].start)
        for least in _BUSY:
            dense = loose & _closed(busy[window] > int(255 * least))
            for within, region in components(dense, least_area=_LEAST_AREA):
                points = np.add(points_of(region, within), corner)
                yield _around(points, _grain(pixels[window][within], region)[0])


def _closed(mask: Mask) -> Mask:
    closed = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, _GAP)
    return np.asarray(cv2.morphologyEx(closed, cv2.MORPH_OPEN, _GAP)).view(np.bool_)


def _judged(crop: Gray, closer: float, *, small: bool) -> tuple[bool, bool]:
    """Tells whether a patch has a code's pattern, and whether it surely is no bone or implant."""
    above, contrast = _tones(crop, round(_FEW_BARS * closer) | 1)
    tones = above / np.maximum(contrast, _LEAST_CONTRAST).astype(np.float32)
    ink, plainness = tones > 0.5, np.abs(2 * tones - 1).mean()
    if plainness < _BLURRED or not _INK[0] < ink.mean() < _INK[1]:
        return False, False
    # Screws, or a marker's lettering, leave some of their patch bare.
    steps = np.abs(np.diff(tones, axis=0))[:, 1:] + np.abs(np.diff(tones, axis=1))[1:]
    ninths = cv2.resize(steps, (3, 3), interpolation=cv2.INTER_AREA)
    evenness = ninths.min() / max(ninths.mean(), 1e-6)
    fewer, more = sorted(np.percentile(np.diff(ink, axis=way).sum(way), 30) for way in (0, 1))
    parallel = _grain(255 * tones, np.ones_like(ink))[1] if more >= _LEAST_BARS else 0
    if more >= 2 * _LEAST_BARS and parallel >= _RULED:
        return True, True
    if plainness < _PLAINLY_TWO_TONED or evenness < _EVEN:
        label = evenness >= _VERY_EVEN and np.median(contrast) >= _BLACK_ON_WHITE
        return bool(label and closer < _CLOSER and fewer >= _LEAST_CELLS), False
    crisp = plainness >= np.interp(closer, (1, _CLOSER), (_PLAINLY_TWO_TONED, _CRISP))
    matrix = fewer >= (_LEAST_CELLS if crisp else _MANY_CELLS) - (plainness >= _PRINTED)
    sure = plainness >= _CRISP or more >= 1.5 * _LEAST_BARS or (small and crisp)
    return bool(matrix or parallel >= _PARALLEL), bool(sure)


def _to_its_edges(patch: RotatedRect, pixels: Gray) -> RotatedRect:
    """Extends a patch over the wide bars and blocks at a code's ends, which have few edges."""
    for turn in range(4):
        outward = replace(patch, angle=patch.angle + turn * math.pi / 2)
        if turn % 2:
            outward = replace(outward, length=patch.height, height=patch.length)
        band = outward.grown(_REACH, -_RIM).cut(pixels, 1).astype(np.float32)
        end = band.shape[1] - _REACH
        contrast = np.ptp(np.percentile(band[:, _REACH:end], (10, 90)))
        steps = np.abs(band[:, 2:] - band[:, :-2]) > 0.3 * contrast
        bars = np.abs(band[2:] - band[:-2]) > 0.5 * contrast  # which run on outward
        inked = (steps[:, end - 2 :].mean(0) > 0.25) | (bars[:, end:].mean(0) > 0.25)
        widest = _WIDEST_BAR if outward.length > 2 * outward.height else _WIDEST_BLOCK
        gained = 0
        for column in np.flatnonzero(inked).tolist():
            gained = column if column - gained <= widest else gained
        x, y = outward.to_image(np.array([gained / 2, 0])).tolist()
        grown = patch.grown(0, gained / 2) if turn % 2 else patch.grown(gained / 2, 0)
        patch = replace(grown, x=x, y=y)
    return patch


def _tones(pixels: Gray, width: int) -> tuple[Gray, Gray]:
    """Gives how far each pixel, and the lightest near it, lie above the darkest near it."""
    near = np.ones((width, width), np.uint8)
    dark = np.asarray(cv2.erode(pixels, near), np.uint8)
    return pixels - dark, np.asarray(cv2.dilate(pixels, near), np.uint8) - dark


def _share(mask: Mask) -> Gray:
    return np.asarray(cv2.blur(mask.view(np.uint8) * 255, _MANY_BARS), np.uint8)


def _grain(pixels: NDArray[Any], region: Mask) -> tuple[float, float]:
    """Gives the angle of most edges, up to a quarter turn, and their share from 0 to 1."""
    smooth = cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 0.5)
    slopes = cv2.Scharr(smooth, -1, 1, 0)[region] + 1j * cv2.Scharr(smooth, -1, 0, 1)[region]
    weights = np.abs(slopes) ** 2
    mean = (weights * np.exp(4j * np.angle(slopes))).sum() / max(weights.sum(), 1)
    return float(np.angle(mean)) / 4, float(abs(mean))


def _around(points: NDArray[Any], angle: float) -> RotatedRect:
    frame = RotatedRect(0, 0, 0, 0, angle)
    offsets = frame.offsets(points)
    low, high = offsets.min(axis=0), offsets.max(axis=0)
    (x, y), (length, height) = frame.to_image((low + high) / 2).tolist(), (high - low + 1).tolist()
    return RotatedRect(x, y, length, height, angle)
