"""What the finder is asked to learn: a peak at each side letter, with its centre and height."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from sidemark.training.detector_recipe import PATCH
from sidemark.training.loop import Batch, Lesson, run
from sidemark.training.marker_scenes import MarkerScenes, Target
from sidemark.training.processing import log_uniform
from sidemark.training.real_places import Places
from sidemark.vision.finder import CELL, TYPICAL_HEIGHT
from sidemark.vision.inputs import Floats, finder_input

_HEIGHTS = (6.0, 22.0)
# Missing a letter loses it for good; a false candidate costs the reader a millisecond.
_MISS_COST = 2.0


def finder_lesson(
    scenes: MarkerScenes,
    letters: Places,
    mistakes: Places,
    batch: int,
    *,
    bfloat16: bool,
    size: int = PATCH,
    real_share: float = 0.1,
) -> Lesson:
    def draw(rng: Generator, _: int) -> Batch:
        real = letters.draw(rng, int(batch * real_share)) + mistakes.draw(rng, batch // 6)
        drawn = [place.patch(size, *_position(size, rng), rng) for place in real]
        drawn += [
            scenes.draw(size, *_position(size, rng), rng, 0.9) for _ in range(batch - len(real))
        ]
        views = [
            view for pixels, _, targets in drawn for view in _turns(finder_input(pixels), targets)
        ]
        images = np.stack([image for image, _ in views])
        return images, np.stack([_maps(size, targets) for _, targets in views])

    def loss(network: nn.Module, images: Tensor, maps: Tensor) -> Tensor:
        (cells,) = run(network, images, bfloat16=bfloat16)
        peak, blame, shape, weight = torch.split(maps, [2, 2, 3, 1], 1)
        logits = cells[:, :2]
        heat = logits.detach().sigmoid()
        missed = -functional.logsigmoid(logits) * (1 - heat) * peak
        false = -functional.logsigmoid(-logits) * heat * blame
        misplaced = (cells[:, 2:] - shape).abs() * weight
        return (_MISS_COST * missed.sum() + false.sum() + misplaced.sum()) / len(images)

    return Lesson(draw, loss)


def _position(size: int, rng: Generator) -> tuple[tuple[float, float], float]:
    x, y = rng.uniform(14, size - 14, 2)
    return (x, y), log_uniform(rng, *_HEIGHTS)


def _turns(image: Floats, targets: list[Target]) -> Iterator[tuple[Floats, list[Target]]]:
    """Drawing a patch costs more than learning from it, so each is shown in four ways."""
    size = len(image)
    yield image, targets
    yield image[:, ::-1], [replace(t, x=size - t.x) for t in targets]
    yield image[::-1], [replace(t, y=size - t.y) for t in targets]
    yield image.T, [replace(t, x=t.y, y=t.x) for t in targets]


def _maps(size: int, targets: list[Target]) -> Floats:
    """Per cell: the two peaks, how wrong each would be, the shape to give, and its weight."""
    cells = size // CELL
    maps = np.zeros((8, cells, cells), np.float32)
    peak, blame, shape, weight = maps[:2], maps[2:4], maps[4:7], maps[7]
    blame += 1
    rows, columns = np.indices((cells, cells))
    for target in targets:
        if target.optional:
            continue
        # A strided convolution centres each cell on its first pixel.
        right, down = target.x / CELL - columns, target.y / CELL - rows
        distance = np.hypot(right, down)
        blame *= distance > max(1.0, 0.45 * target.height / CELL)
        if distance.min() < 0.75 and 0.9 * _HEIGHTS[0] < target.height < 1.1 * _HEIGHTS[1]:
            peak[0 if target.letter in "LR" else 1][distance == distance.min()] = 1
            near = distance < 1.15
            shape[:, near] = (
                right[near],
                down[near],
                np.full(near.sum(), np.log(target.height / TYPICAL_HEIGHT)),
            )
            # A label table's boxes are approximate.
            weight[near] = (0.1 if target.visible is None else 1) * 1.2 / near.sum()
    return maps
