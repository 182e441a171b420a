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
from sidemark.training.loop import Loss, run
from sidemark.vision.inputs import anatomy_input

HEADS: dict[str, Sequence[str]] = {"body_part": BODY_PARTS, "limbs": tuple(Limbs), "view": VIEWS}
_WEIGHTS = {"body_part": 1.0, "limbs": 1.5, "view": 0.4}
_SMOOTHING = {"body_part": 0.05, "limbs": 0.0, "view": 0.05}
_UNLABELLED = -100


def anatomy_loss(scenes: LimbScenes, size: int, batch: int) -> Loss:
    def loss(network: nn.Module, rng: Generator) -> Tensor:
        drawn = [scenes.draw(rng) for _ in range(batch)]
        images = np.stack([anatomy_input(scene.pixels, size) for scene in drawn])
        outputs = run(network, images, bfloat16=False)
        total = torch.zeros(())
        for (head, classes), logits in zip(HEADS.items(), outputs, strict=True):
            labels = [getattr(scene, head) for scene in drawn]
            targets = torch.tensor([classes.index(v) if v else _UNLABELLED for v in labels])
            total = total + _WEIGHTS[head] * functional.cross_entropy(
                logits, targets, reduction="sum", label_smoothing=_SMOOTHING[head]
            )
        return total / batch

    return loss
