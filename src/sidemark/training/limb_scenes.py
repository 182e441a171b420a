"""Training images for the anatomy network: real ones, collimated ones and composed pairs."""

from collections import defaultdict
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from sidemark.dicom.radiograph import Gray
from sidemark.laterality.reading import Box, Limbs
from sidemark.training.labels import Example
from sidemark.training.processing import blurred, degraded, log_uniform, retoned, to_gray, turned
from sidemark.vision.inputs import scaled

_SLENDER = ("hand", "forearm", "elbow", "knee", "tibia", "ankle", "foot")
_AT_THE_TIP = ("hand", "foot", "ankle")
# Chests are easy; hands and wrists are the commonest limb exams and are collimated hardest.
_EMPHASIS: dict[str | None, float] = {"trunk": 0.6, "hand": 1.8}


@dataclass(frozen=True, eq=False)
class Scene:
    pixels: Gray
    body_part: str | None
    limbs: Limbs | None
    view: str | None
    outline: Box | None = None
    """Around the limb or limbs, where they stand free of the trunk."""


class LimbScenes:
    def __init__(self, images: list[tuple[Example, Gray]]) -> None:
        labelled = [(e, pixels) for e, pixels in images if e.body_part or e.limbs]
        self._real = [_scene(example, scaled(pixels, 448)) for example, pixels in labelled]
        kinds = [(scene.body_part, scene.limbs) for scene in self._real]
        # A fractional power lifts rare kinds without drowning the common ones.
        weights = np.array([kinds.count(kind) for kind in set(kinds)]) ** -0.4
        by_kind = dict(zip(set(kinds), weights, strict=True))
        self._odds = np.cumsum([by_kind[k] * _EMPHASIS.get(k[0], 1) for k in kinds])
        self._singles: dict[str, list[Scene]] = defaultdict(list)
        for scene in self._real:
            if scene.body_part and scene.limbs is Limbs.ONE and _is_upright(scene):
                self._singles[scene.body_part].append(scene)

    def draw(self, rng: Generator) -> Scene:
        if self._singles and rng.random() < 0.27:
            scene = self._composed(rng)
        else:
            scene = self._real[np.searchsorted(self._odds, rng.random() * self._odds[-1])]
            tight = scene.outline is not None and rng.random() < 0.55
            scene = _collimated(scene, rng) if tight else _trimmed(scene, rng)
        return replace(scene, pixels=_processed(scene.pixels, rng))

    def _composed(self, rng: Generator) -> Scene:
        parts = sorted(self._singles)
        part = "hand" if "hand" in parts and rng.random() < 0.4 else str(rng.choice(parts))
        first, other = (
            self._singles[part][i] for i in rng.integers(len(self._singles[part]), size=2)
        )
        length = rng.uniform(0.35, 1)
        left = _collimated(first, rng, length)
        kind = rng.random()
        if kind < 0.2:  # one limb off centre, so that joining two fields is itself no clue
            air = np.full_like(left.pixels, np.percentile(left.pixels, 10))
            return replace(left, pixels=_side_by_side(left.pixels, air, rng))
        if kind < 0.3:
            sliver = left.pixels[:, ::-1][
                :, : int(left.pixels.shape[1] * rng.uniform(0.3, 0.5)) + 1
            ]
            return replace(
                left, pixels=_side_by_side(left.pixels, sliver, rng), limbs=Limbs.UNCLEAR
            )
        if first.view and other.view and first.view != other.view and kind < 0.6:
            pixels = _side_by_side(left.pixels, _collimated(other, rng, length).pixels, rng)
            return Scene(pixels, left.body_part, Limbs.UNCLEAR, None)
        twin = other if other.view == first.view and rng.random() < 0.5 else first
        right = _collimated(twin, rng, length).pixels[:, ::-1]
        return replace(left, pixels=_side_by_side(left.pixels, right, rng), limbs=Limbs.BOTH)


def _scene(example: Example, pixels: Gray) -> Scene:
    free = example.body_part in _SLENDER and example.limbs in (Limbs.ONE, Limbs.BOTH)
    outline = _outline(pixels, 1 if example.limbs is Limbs.ONE else 2) if free else None
    return Scene(pixels, example.body_part, example.limbs, example.view, outline)


def _outline(pixels: Gray, limbs: int) -> Box | None:
    smooth = cv2.blur(pixels, (5, 5))
    tissue = (smooth > np.percentile(np.asarray(smooth), 35) + 14).astype(np.uint8)
    # Collimator shadows run the whole way across; cassette edges are bright too.
    tissue[tissue.mean(1) > 0.8] = 0
    tissue[:8], tissue[-8:], tissue[:, :8], tissue[:, -8:] = 0, 0, 0, 0
    regions = cv2.connectedComponentsWithStats(tissue)[2][1:]
    largest = regions[np.argsort(-regions[:, cv2.CC_STAT_AREA])[:limbs]]
    if not len(largest) or largest[0, cv2.CC_STAT_AREA] < 0.02 * pixels.size:
        return None
    x0, y0 = largest[:, :2].min(0)
    x1, y1 = (largest[:, :2] + largest[:, 2:4]).max(0)
    return int(x0), int(y0), int(x1), int(y1)


def _is_upright(scene: Scene) -> bool:
    box = scene.outline
    return box is not None and box[3] - box[1] > 1.1 * (box[2] - box[0])


def _collimated(scene: Scene, rng: Generator, length: float | None = None) -> Scene:
    """The field closed in on the limb, keeping `length` of it around the part that names it."""
    assert scene.outline is not None
    x0, y0, x1, y1 = scene.outline
    height, width = scene.pixels.shape
    if length is None:
        length = rng.uniform(0.35, 1) if rng.random() < 0.75 else 1
    if not _is_upright(scene) and scene.limbs is Limbs.ONE:
        length = max(length, 0.85)
    kept = (y1 - y0) * length
    start = rng.uniform(0.3, 0.7)
    if scene.body_part in _AT_THE_TIP:  # the tip is the end that stops short of the edge
        start = rng.uniform(-0.1, 0.5) if rng.random() < 0.6 else -0.05
        start = 1 - start if height - y1 > y0 else start
    top = y0 + (y1 - y0 - kept) * start
    band = scene.pixels[max(0, int(top - 6)) : int(top + kept + 6)]
    if scene.limbs is Limbs.ONE:
        profile = np.percentile(band[:, x0:x1], 85, axis=0)
        air = np.percentile(band, 20)
        if len(inside := np.flatnonzero(profile > air + 12)) > 15:
            x0, x1 = x0 + int(inside[0]), x0 + int(inside[-1])
    before, after = (x1 - x0) * (rng.uniform(0, 0.75, 2) ** 2 - 0.03)
    pixels = band[:, max(0, int(x0 - before)) : min(width, int(x1 + after) + 1)]
    recognisable = length > 0.7 or scene.body_part in ("hand", "foot", "knee", "elbow")
    return Scene(pixels, scene.body_part if recognisable else None, scene.limbs, scene.view)


def _trimmed(scene: Scene, rng: Generator) -> Scene:
    height, width = scene.pixels.shape
    most = 0.03 if scene.limbs is Limbs.UNCLEAR else 0.1
    top, bottom, left, right = rng.uniform(0, most, 4)
    if scene.body_part in ("trunk", "pelvis", "shoulder") and rng.random() < 0.4:
        top, bottom = rng.uniform(0, 0.2, 2)
    rows = slice(int(top * height), int((1 - bottom) * height) + 1)
    return replace(
        scene, pixels=scene.pixels[rows, int(left * width) : int((1 - right) * width) + 1]
    )


def _side_by_side(left: Gray, right: Gray, rng: Generator) -> Gray:
    height = left.shape[0]
    right = scaled(np.ascontiguousarray(right), max(right.shape) * height / right.shape[0])
    overlap = int(min(left.shape[1], right.shape[1]) * rng.uniform(-0.25, 0.2))
    canvas = np.zeros((height, left.shape[1] + right.shape[1] - overlap), np.float32)
    for limb, x in ((left, 0), (right, canvas.shape[1] - right.shape[1])):
        tissue = limb.astype(np.float32) - np.float32(np.percentile(limb, 15))
        matrix = cv2.getRotationMatrix2D((limb.shape[1] / 2, height / 2), rng.normal(0, 5), 1)
        matrix[:, 2] += (x, rng.normal(0, 0.03 * height))
        canvas = np.maximum(canvas, cv2.warpAffine(tissue, matrix, canvas.shape[::-1]))
    canvas += np.percentile(left, 15)
    if rng.random() < 0.25:  # two exposures, with the collimator's shadow between them
        seam = left.shape[1] - overlap // 2
        canvas[:, max(0, seam - 1) : seam + int(rng.integers(1, 6))] = rng.choice([0, 230])
    return to_gray(canvas)


def _processed(pixels: Gray, rng: Generator) -> Gray:
    pixels = retoned(scaled(np.ascontiguousarray(pixels), 208), rng)
    height, width = pixels.shape
    for _ in range(rng.integers(3)):
        place = (int(rng.integers(width)), int(rng.integers(height)))
        cv2.putText(
            pixels, str(rng.choice(["L", "R", "R AB"])), place, 0, rng.uniform(0.3, 0.8), 255, 2
        )
    if rng.random() < 0.2:
        cv2.rectangle(
            pixels, (0, 0), (width, height), rng.uniform(150, 255), int(rng.integers(2, 9))
        )
    outside = 0.0 if rng.random() < 0.55 else min(255, rng.uniform(60, 350))
    if rng.random() < 0.4:
        pixels = _framed(pixels, outside, rng)
    if rng.random() < 0.55:
        pixels = _tilted(pixels, rng.normal(0, 10 if rng.random() < 0.8 else 30), outside)
    stretch = log_uniform(rng, 0.85, 1.18)
    pixels = np.asarray(
        cv2.resize(pixels, (max(8, int(pixels.shape[1] * stretch)), max(8, pixels.shape[0])))
    )
    if rng.random() < 0.3:
        pixels = turned(pixels, rng)
    pixels = pixels[:: rng.choice([1, -1]), :: rng.choice([1, -1])]
    pixels = degraded(pixels.astype(np.float32), rng, 1.5)
    return 255 - pixels if rng.random() < 0.04 else pixels


def _framed(pixels: Gray, outside: float, rng: Generator) -> Gray:
    """The unexposed part of the plate, which is wide beside a narrow field."""
    height, width = pixels.shape
    top, bottom, left, right = (int(margin) for margin in rng.uniform(0, 5.5, 4) ** 2)
    if rng.random() < 0.5:
        left, right = (int(margin) for margin in rng.uniform(0, max(30, 0.8 * (height - width)), 2))
    margins = ((top, bottom), (left, right))
    field = blurred(np.pad(np.ones(pixels.shape, np.float32), margins), rng.uniform(0.3, 3))
    inside = np.pad(pixels, margins, "edge")
    return to_gray(np.asarray(outside + field * (inside - float(outside)), np.float32))


def _tilted(pixels: Gray, degrees: float, outside: float) -> Gray:
    height, width = pixels.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    size = (np.abs(matrix[:, :2]) @ (width, height) + (width, height)) // 2
    matrix[:, 2] += (size - (width, height)) / 2
    return np.asarray(
        cv2.warpAffine(pixels, matrix, (int(size[0]), int(size[1])), borderValue=outside)
    )
