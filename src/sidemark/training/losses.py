"""Defines what the finder, the reader and the anatomy network are asked to learn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from sidemark.laterality.witnesses import Limbs
from sidemark.training.detector_recipe import PATCH
from sidemark.training.labels import BODY_PARTS, VIEWS
from sidemark.training.limb_scenes import LimbScenes
from sidemark.training.loop import Batch, Lesson, run
from sidemark.training.marker_scenes import MarkerScenes, Target
from sidemark.training.networks import Classifier
from sidemark.training.processing import log_uniform
from sidemark.training.real_places import LabelledPatches
from sidemark.vision.finder import CELL, TYPICAL_HEIGHT
from sidemark.vision.inputs import Floats, Lens, anatomy_input, finder_input
from sidemark.vision.letters import LETTERS, NO_LETTER

_HEIGHTS = (6.0, 22.0)
# Missing a letter loses it for good; a false candidate costs the reader a millisecond.
_MISS_COST = 2.0

READER_HEADS = {"letter": len(LETTERS), "mirrored": 1, "flags": 2, "pose": 5}
"""The flags say that the letter is cut off, and that it starts a row of characters. The pose is
its shift to the right, down and in size, and the direction in which it is read."""
_WHOLE_ENOUGH = 0.75
_ILLEGIBLE = 0.02
"""The share of letters that chance has hidden. Insisting on them teaches seeing letters in bone."""
_YES_OR_NO = functional.binary_cross_entropy_with_logits
_ERRORS: list[Callable[..., Tensor]] = [_YES_OR_NO, _YES_OR_NO, functional.l1_loss]

ANATOMY_CLASSES: dict[str, Sequence[str]] = {
    "body_part": BODY_PARTS,
    "limbs": tuple(Limbs),
    "view": VIEWS,
    "side": ("L", "R"),
}
_WEIGHTS = {"body_part": 0.8, "limbs": 1.5, "view": 0.4, "side": 2.0}
# Some markers are wrong, and some views are hung the other way round.
_SMOOTHING = {"body_part": 0.05, "limbs": 0.0, "view": 0.05, "side": 0.03}
_COSTS = {Limbs.ONE: 1.0, Limbs.BOTH: 1.8, Limbs.UNCLEAR: 0.6}
"""A pair that passes for one limb can get a wrong side. Two views of one limb cannot."""
_UNLABELLED = -100


def finder_lesson(
    scenes: MarkerScenes,
    letters: LabelledPatches,
    mistakes: LabelledPatches,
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
            view
            for pixels, focus, letters in drawn
            for view in _turns(finder_input(pixels), [*letters, *[focus] * _starts_word(focus)])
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


def reader_lesson(
    scenes: MarkerScenes,
    letters: LabelledPatches,
    mistakes: LabelledPatches,
    lens: Lens,
    batch: int,
    *,
    bfloat16: bool,
    real_share: float = 1 / 6,
) -> Lesson:
    size = lens.crop_size
    unit = size / lens.context

    def position(rng: Generator) -> tuple[tuple[float, float], float]:
        """Draws a position as far from the truth as the finder's candidates are."""
        error = 1.0 if rng.random() < 0.3 else 0.5
        x, y = size / 2 + unit * np.clip(rng.normal(0, 0.13 * error, 2), -0.3, 0.3)
        return (x, y), unit * float(np.exp(np.clip(rng.normal(0, 0.26 * error), -0.55, 0.55)))

    def draw(rng: Generator, _: int) -> Batch:
        real = letters.draw(rng, int(batch * real_share)) + mistakes.draw(rng, batch // 6)
        drawn = [place.patch(size, *position(rng), rng) for place in real]
        drawn += [scenes.draw(size, *position(rng), rng, 0.76) for _ in range(batch - len(real))]
        images = np.stack([lens.input(pixels) for pixels, _, _ in drawn])
        targets = [target for _, target, _ in drawn]
        credits = np.array([[_credit(name, t) for name in LETTERS] for t in targets], np.float32)
        details = np.array([_details(target, size / 2, unit) for target in targets], np.float32)
        return images, credits, details

    def loss(network: nn.Module, images: Tensor, credits: Tensor, details: Tensor) -> Tensor:
        letter, *answers = run(network, images, bfloat16=bfloat16)
        losses = letter.logsumexp(1) - (letter + credits.log()).logsumexp(1)
        parts = torch.split(details, [*READER_HEADS.values()][1:], 1)
        for answer, part, error in zip(answers, parts, _ERRORS, strict=True):
            # A base model that reads no staff codes lacks the last flag and the direction.
            truth, weight = part[:, : answer.shape[1]].unbind(2)
            losses = losses + (weight * error(answer, truth, reduction="none")).sum(1)
        return losses.mean()

    return Lesson(draw, loss)


class AnatomyNetwork(Classifier):
    """Gives each head's logits, and then the pooled features that they rest on."""

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        grid = self.backbone(images)[0]
        pooled = torch.cat([grid.mean((2, 3)), grid.amax((2, 3))], 1)
        summary = self.neck(functional.dropout(pooled, 0.2, self.training))
        return (*(head(summary) for head in self.heads), pooled)


def anatomy_lesson(scenes: LimbScenes, size: int, batch: int) -> Lesson:
    def draw(rng: Generator, _: int) -> Batch:
        drawn = [scenes.draw(rng) for _ in range(batch)]
        images = np.stack([anatomy_input(scene.pixels, size) for scene in drawn])
        labels = (
            [(getattr(scene, head), ANATOMY_CLASSES[head]) for scene in drawn]
            for head in ANATOMY_CLASSES
        )
        targets = [[names.index(v) if v else _UNLABELLED for v, names in row] for row in labels]
        return images, np.array(targets)

    def loss(network: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        *outputs, _ = run(network, images, bfloat16=False)
        costs = {"limbs": torch.tensor([_COSTS[each] for each in Limbs], device=targets.device)}
        losses = [
            _WEIGHTS[head]
            * functional.cross_entropy(
                logits, labels, costs.get(head), reduction="sum", label_smoothing=_SMOOTHING[head]
            )
            for head, logits, labels in zip(ANATOMY_CLASSES, outputs, targets, strict=True)
        ]
        return torch.stack(losses).sum() / batch

    return Lesson(draw, loss)


def _position(size: int, rng: Generator) -> tuple[tuple[float, float], float]:
    x, y = rng.uniform(14, size - 14, 2)
    return (x, y), log_uniform(rng, *_HEIGHTS)


def _turns(image: Floats, targets: list[Target]) -> Iterator[tuple[Floats, list[Target]]]:
    """Shows a patch in four ways, since drawing it costs more than learning from it."""
    size = len(image)
    yield image, targets
    yield image[:, ::-1], [replace(t, x=size - t.x) for t in targets]
    yield image[::-1], [replace(t, y=size - t.y) for t in targets]
    yield image.T, [replace(t, x=t.y, y=t.x) for t in targets]


def _maps(size: int, targets: list[Target]) -> Floats:
    """Gives each cell its two peaks, how wrong each would be, its shape and that one's weight."""
    cells = size // CELL
    maps = np.zeros((8, cells, cells), np.float32)
    peak, blame, shape, weight = maps[:2], maps[2:4], maps[4:7], maps[7]
    blame += 1
    rows, columns = np.indices((cells, cells))
    for target in targets:
        if target.optional and not target.starts_row:
            continue
        # A strided convolution centres each cell on its first pixel.
        right, down = target.x / CELL - columns, target.y / CELL - rows
        distance = np.hypot(right, down)
        blame *= distance > max(1.0, 0.45 * target.height / CELL)
        if target.optional:
            continue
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


def _starts_word(target: Target) -> bool:
    """Says whether it is like the L of LAT. Blamed for that, the finder would miss LJB's too."""
    return target.optional and bool(target.starts_row)


def _credit(answer: str, target: Target) -> float:
    """Gives how right an answer is, from 0 to 1."""
    if answer == NO_LETTER != target.letter:
        return 1 if target.optional else _ILLEGIBLE
    return float(answer == target.letter)


def _details(target: Target, centre: float, unit: float) -> list[tuple[float, float]]:
    """Gives the truth for each output after the letter, and its weight, 0 where not known."""
    if target.visible is None or target.letter == NO_LETTER:
        return [(0, 0)] * 8
    shift = [(target.x - centre) / unit, (target.y - centre) / unit, np.log(target.height / unit)]
    shows_mirroring = target.letter != "I" and (target.starts_row or not target.optional)
    return [
        (bool(target.mirrored), 0.5 * shows_mirroring),
        (target.visible < _WHOLE_ENOUGH, 0.5),
        (bool(target.starts_row), 0.7 * (target.starts_row is not None)),
        *((each, 0.7) for each in shift),
        *((each, 0.7 * bool(target.starts_row)) for each in target.direction),
    ]
