"""Chooses the temperature and the thresholds, on images that the networks never learned from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sidemark.dicom.radiograph import Gray
from sidemark.laterality.witnesses import Limbs
from sidemark.training.labels import Example
from sidemark.training.limb_scenes import LimbScenes
from sidemark.training.marker_scenes import MarkerScenes
from sidemark.training.processing import log_uniform
from sidemark.vision.inputs import Floats, scaled
from sidemark.vision.letters import LETTERS, joint_chances
from sidemark.vision.markers import is_cassettes_letter
from sidemark.vision.model import Calibration
from sidemark.vision.reader import Reader

UNCALIBRATED = Calibration(
    temperature=1.0, finder_weight=0.0, report=1.0, automatic=1.0, one_limb=1.0
)

_SIDES = [LETTERS.index("L"), LETTERS.index("R")]
_SCENE = 256
# Allowed shares of errors among the letters above a threshold, on real and on simulated images.
# The simulator's look-alikes are built to be hard, and some are beyond any reader.
_REPORT_ERRORS = (0.005, 0.065)
_AUTOMATIC_ERRORS = (0.0, 0.03)
_WEIGHTS = (1.0, 0.25)
"""Of real and simulated letters in the log loss. Equal ones would understate real confidences."""
_PAIRS_TAKEN_FOR_ONE = 0.001
# A small validation set can be free of errors by luck, so no threshold goes below these.
_LOOSEST = Calibration(
    temperature=0.4, finder_weight=0.0, report=0.6, automatic=0.95, one_limb=0.95
)


@dataclass(frozen=True)
class Trials:
    """Holds each image's likeliest detection of each side, and whether that side is on it."""

    logits: Floats
    scores: Floats
    right: NDArray[np.bool_]

    def confidences(self, scaling: Calibration) -> Floats:
        return np.asarray(joint_chances(self.logits, self.scores, scaling)[:, _SIDES].max(1))


def calibrate_markers(
    reader: Reader,
    images: list[tuple[Example, Gray]],
    markers: MarkerScenes,
    simulated: int,
    rng: Generator,
) -> Calibration:
    """Calibrates everything but `one_limb`, which stays the model's own."""
    cases = _real(images), simulated_cases(markers, simulated, rng)
    trials = tuple(_trials(reader, kind) for kind in cases)
    scalings = (
        replace(reader.model.calibration, temperature=temperature, finder_weight=tenths / 10)
        for temperature in sorted({max(step / 20, _LOOSEST.temperature) for step in range(61)})
        for tenths in range(21)
    )
    scaling = min(scalings, key=lambda scaling: _surprise(trials, scaling))

    def threshold(allowed: tuple[float, float], least: float) -> float:
        needed = (
            lowest_threshold(kind.confidences(scaling), kind.right, share)
            for kind, share in zip(trials, allowed, strict=True)
        )
        return max(least, *needed)

    report = threshold(_REPORT_ERRORS, _LOOSEST.report)
    automatic = threshold(_AUTOMATIC_ERRORS, max(report, _LOOSEST.automatic))
    return replace(scaling, report=report, automatic=automatic)


def lowest_threshold(confidences: Floats, right: NDArray[np.bool_], allowed: float) -> float:
    """Gives the lowest threshold, to four places, with at most the allowed share of errors."""
    order = np.argsort(-confidences, kind="stable")
    within = np.cumsum(~right[order]) <= allowed * np.arange(1, len(order) + 1)
    kept = int(np.flatnonzero(within).max(initial=-1)) + 1
    return _just_above(float(confidences[order[kept]])) if kept < len(order) else 0.0


def _just_above(value: float) -> float:
    return min(1.0, (math.floor(value * 10_000) + 1) / 10_000)


def _variants(pixels: Gray) -> Iterator[Gray]:
    yield pixels
    yield np.ascontiguousarray(np.rot90(pixels))
    yield np.ascontiguousarray(255 - pixels[::-1])
    yield scaled(np.ascontiguousarray(pixels[:, ::-1]), max(pixels.shape) * 0.6)


def _real(images: list[tuple[Example, Gray]]) -> Iterator[tuple[Gray, set[str]]]:
    for example, pixels in images:
        if example.marker not in (None, "unsure"):
            letters = {"L", "R"} if example.marker == "both" else {str(example.marker)}
            yield from ((variant, letters) for variant in _variants(pixels))


def simulated_cases(
    scenes: MarkerScenes, count: int, rng: Generator
) -> Iterator[tuple[Gray, set[str]]]:
    for _ in range(count):
        x, y = rng.uniform(0.3, 0.7, 2) * _SCENE
        pixels, _, letters = scenes.draw(_SCENE, (x, y), log_uniform(rng, 10, 40), rng, 0.85)
        yield pixels, {letter.letter for letter in letters}


def _trials(reader: Reader, cases: Iterator[tuple[Gray, set[str]]]) -> Trials:
    logits, scores, right = [], [], []
    for pixels, letters in cases:
        seen = [s for s in reader.detections(pixels) if not is_cassettes_letter(s, pixels)]
        seen.sort(key=lambda detection: detection.chances(UNCALIBRATED)[_SIDES].max())
        # Lesser detections of a side change no answer, and junk among them is right by chance.
        likeliest = {"LR"[detection.logits[_SIDES].argmax()]: detection for detection in seen}
        for side, detection in likeliest.items():
            logits.append(detection.logits)
            scores.append(detection.place.score)
            right.append(side in letters)
    table = np.array(logits, np.float32).reshape(-1, len(LETTERS))
    return Trials(table, np.array(scores, np.float32), np.array(right, np.bool_))


def _surprise(trials: tuple[Trials, ...], scaling: Calibration) -> float:
    """Gives the log loss of the confidences: least where they are true probabilities."""
    total = 0.0
    for kind, weight in zip(trials, _WEIGHTS, strict=False):
        confidences = kind.confidences(scaling)
        losses = -np.log(np.where(kind.right, confidences, 1 - confidences) + 1e-6)
        # The rest are never reported.
        total += weight * float(losses[kind.confidences(UNCALIBRATED) > 0.5].sum())
    return total


def one_limb_threshold(
    reader: Reader,
    images: list[tuple[Example, Gray]],
    scenes: LimbScenes,
    simulated: int,
    rng: Generator,
) -> float:
    """Gives a threshold above every real pair, and nearly every composed or collimated one."""

    def chance(pixels: Gray) -> float:
        return reader.anatomy.estimate(pixels).one_limb

    real = [chance(v) for e, pixels in images if e.limbs is Limbs.BOTH for v in _variants(pixels)]
    # Under a third are pairs, and a far quantile of a few hundred would be mostly luck.
    drawn = (scenes.draw(rng) for _ in range(3 * simulated))
    composed = [chance(scene.pixels) for scene in drawn if scene.limbs is Limbs.BOTH]
    nearly_all = float(np.quantile(composed or [0.0], 1 - _PAIRS_TAKEN_FOR_ONE))
    return max(_LOOSEST.one_limb, _just_above(max([nearly_all, *real])))
