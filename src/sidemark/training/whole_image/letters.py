"""A first lesson on close-ups of simulated markers.

A letter fills a thousandth of a radiograph. From a few thousand whole images a network does not
find it, and learns to tell the side from the hospital instead.
"""

import numpy as np
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from sidemark.training.loop import Batch, Lesson, run
from sidemark.training.marker_scenes import MarkerScenes
from sidemark.training.processing import degraded, log_uniform
from sidemark.training.whole_image.outcomes import CLASSES, UNKNOWN, UNLABELLED

_PATCH = 64
_HEIGHTS = (7.0, 24.0)
_DRAWN = 16


def letter_lesson(scenes: MarkerScenes, head: int) -> Lesson:
    """For the side head with this number. Each patch is also shown mirrored."""

    def draw(rng: Generator, _: int) -> Batch:
        patches, targets = [], []
        for x, y in rng.uniform(14, _PATCH - 14, (_DRAWN, 2)):
            height = log_uniform(rng, *_HEIGHTS)
            values, letters = scenes.stamp(
                scenes.background(_PATCH, height, rng), (x, y), height, rng
            )
            pixels = degraded(values, rng, 1)
            sides = {letter.letter for letter in letters} & {"L", "R"}
            side = CLASSES["side"].index(min(sides, default=UNKNOWN))
            target = UNLABELLED if len(sides) > 1 else side
            patches += [pixels, pixels[:, ::-1]]
            targets += [target, target]
        return np.stack(patches) / np.float32(255), np.array(targets)

    def loss(network: nn.Module, patches: Tensor, targets: Tensor) -> Tensor:
        logits = run(network, patches, bfloat16=False)[head]
        return functional.cross_entropy(logits, targets, reduction="sum") / len(targets)

    return Lesson(draw, loss)
