"""Reads what a radiograph's bones show: the body part, the limbs, the view and the side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sidemark.dicom.radiograph import Gray
from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import Anatomy, Chances, Limbs
from sidemark.vision.inputs import Floats, anatomy_input, equalised
from sidemark.vision.letters import probabilities
from sidemark.vision.model import ANATOMY_HEADS, Model
from sidemark.vision.runtime import load_network

_SHOW_BOTH_SIDES = ("trunk", "pelvis")
_TOO_LIKELY_BOTH_SIDES = 0.2
_NEEDS_NO_MORE_LOOKS = 0.99
_RISKS = {Limbs.ONE: 1.0, Limbs.BOTH: 5.0, Limbs.UNCLEAR: 0.5}
"""A pair that passes for one limb can get a wrong side, so its chance weighs most."""


@dataclass(frozen=True)
class Estimate:
    """Holds what the network makes of an image, before any threshold."""

    chances: Chances
    """For `body_part`, `limbs` and `view`, the probability of each class."""
    one_limb: float
    """What the one-limb threshold is compared with."""
    rightness: float
    """Uncalibrated log odds of a right limb against a left; 0 where the image shows no side."""

    def likeliest(self, head: str) -> str:
        return max(self.chances[head], key=self.chances[head].__getitem__)


class AnatomyReader:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._network = load_network(model.folder / "anatomy.onnx")

    def describe(self, pixels: Gray) -> Anatomy:
        return self.decided(self.estimate(pixels))

    def decided(self, estimate: Estimate) -> Anatomy:
        scaling = self._model.anatomy_side
        part, limbs, view = map(estimate.likeliest, ANATOMY_HEADS)
        surely_one = estimate.one_limb >= self._model.calibration.one_limb
        if scaling:
            confidence = side_confidence(estimate.rightness, scaling.temperature)
            if confidence >= scaling.thresholds.get(part, math.inf):
                side = Side.RIGHT if estimate.rightness > 0 else Side.LEFT
                return Anatomy(part, Limbs(limbs), view, surely_one, side, round(confidence, 4))
        return Anatomy(part, Limbs(limbs), view, surely_one)

    def estimate(self, pixels: Gray) -> Estimate:
        """Reads the image and its mirror image, and equalised too unless the limbs are plain."""
        size, heads = self._model.preprocessing.anatomy_size, len(ANATOMY_HEADS)
        # Each is scaled by itself, so that a flipped image gives exactly the same inputs.
        pair = pixels, np.asarray(cv2.flip(pixels, 1), np.uint8)
        outputs = self._network(np.stack([anatomy_input(each, size) for each in pair]))
        chances = self._chances(outputs[:heads])
        if max(chances["limbs"].values()) < _NEEDS_NO_MORE_LOOKS:
            upside_down = [anatomy_input(equalised(each, size), size)[::-1] for each in pair]
            looks = zip(outputs[:heads], self._network(np.stack(upside_down)), strict=False)
            chances = self._chances([(first + second) / 2 for first, second in looks])
        one_limb = self._one_limb(chances)
        sided = self._model.anatomy_side and one_limb > 0.5
        return Estimate(chances, one_limb, rightness_of(outputs[heads]) if sided else 0.0)

    def _chances(self, looks: Sequence[Floats]) -> Chances:
        return {
            head: dict(
                zip(self._model.classes[head], probabilities(logits.mean(0)).tolist(), strict=True)
            )
            for head, logits in zip(ANATOMY_HEADS, looks, strict=True)
        }

    def _one_limb(self, chances: Chances) -> float:
        parts, limbs = chances["body_part"], chances["limbs"]
        both_sides = sum(parts[name] for name in _SHOW_BOTH_SIDES)
        if self._model.anatomy_side:
            score = limbs[Limbs.ONE] / sum(risk * limbs[name] for name, risk in _RISKS.items())
        else:
            # An older network was calibrated on the plain chance. It saw few upper arms, which
            # are often taken with the whole chest.
            score, both_sides = limbs[Limbs.ONE], both_sides + parts["humerus"]
        return score if both_sides < _TOO_LIKELY_BOTH_SIDES else 0.0


def rightness_of(sides: Floats) -> float:
    """Gives R's lead over L from an image's and its mirror's logits, so a flip negates it."""
    leads = sides[:, 1] - sides[:, 0]
    return float(leads[0] - leads[1]) / 2


def side_confidence(rightness: float, temperature: float) -> float:
    return 1 / (1 + math.exp(-abs(rightness) / temperature))
