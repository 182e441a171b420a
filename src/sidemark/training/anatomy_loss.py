"""What the anatomy network is asked to learn."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from sidemark.laterality.reading import Limbs
from sidemark.training.labels import BODY_PARTS, VIEWS
from sidemark.training.limb_scenes import LimbScenes
from sidemark.training.loop import Batch, Lesson, run
from sidemark.vision.inputs import anatomy_input

HEADS: dict[str, Sequence[str]] = {"body_part": BODY_PARTS, "limbs": tuple(Limbs), "view": VIEWS}
_WEIGHTS = {"body_part": 1.0, "limbs": 1.5, "view": 0.4}
_SMOOTHING = {"body_part": 0.05, "limbs": 0.0, "view": 0.05}
_UNLABELLED = -100


def anatomy_lesson(scenes: LimbScenes, size: int, batch: int) -> Lesson:
    def draw(rng: Generator, _: int) -> Batch:
        drawn = [scenes.draw(rng) for _ in range(batch)]
        images = np.stack([anatomy_input(scene.pixels, size) for scene in drawn])
        labels = ([(getattr(scene, head), HEADS[head]) for scene in drawn] for head in HEADS)
        targets = [[names.index(v) if v else _UNLABELLED for v, names in row] for row in labels]
        return images, np.array(targets)

    def loss(network: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        losses = [
            _WEIGHTS[head]
            * functional.cross_entropy(
                logits, labels, reduction="sum", label_smoothing=_SMOOTHING[head]
            )
            for head, logits, labels in zip(
                HEADS, run(network, images, bfloat16=False), targets, strict=True
            )
        ]
        return torch.stack(losses).sum() / batch

    return Lesson(draw, loss)
