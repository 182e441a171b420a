"""What the reader is asked to learn about a candidate: its letter, mirroring, cut and place."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from sidemark.training.loop import Batch, Lesson, run
from sidemark.training.marker_scenes import MarkerScenes, Target
from sidemark.training.real_places import Places
from sidemark.vision.inputs import Lens
from sidemark.vision.letters import LETTERS, NO_LETTER

HEADS = {"letter": len(LETTERS), "mirrored": 1, "cut_off": 1, "shift": 3}
_WHOLE_ENOUGH = 0.75


def reader_lesson(
    scenes: MarkerScenes,
    letters: Places,
    mistakes: Places,
    lens: Lens,
    batch: int,
    *,
    bfloat16: bool,
    real_share: float = 1 / 11,
) -> Lesson:
    size = lens.crop_size
    unit = size / lens.context

    def position(rng: Generator) -> tuple[tuple[float, float], float]:
        """As far from the truth as the finder's candidates are."""
        error = 1.0 if rng.random() < 0.3 else 0.5
        x, y = size / 2 + unit * np.clip(rng.normal(0, 0.13 * error, 2), -0.3, 0.3)
        return (x, y), unit * float(np.exp(np.clip(rng.normal(0, 0.26 * error), -0.55, 0.55)))

    def draw(rng: Generator, _: int) -> Batch:
        real = letters.draw(rng, int(batch * real_share)) + mistakes.draw(rng, batch // 5)
        drawn = [place.patch(size, *position(rng), rng) for place in real]
        drawn += [scenes.draw(size, *position(rng), rng, 0.78) for _ in range(batch - len(real))]
        images = np.stack([lens.input(pixels) for pixels, _, _ in drawn])
        targets = [target for _, target, _ in drawn]
        right = np.array([[_is_right(name, target) for name in LETTERS] for target in targets])
        return images, right, np.array([_details(t, size / 2, unit) for t in targets], np.float32)

    def loss(network: nn.Module, images: Tensor, right: Tensor, truth: Tensor) -> Tensor:
        letter, mirrored, cut_off, shift = run(network, images, bfloat16=bfloat16)
        naming = letter.logsumexp(1) - letter.masked_fill(~right, -torch.inf).logsumexp(1)
        details = (
            0.5 * _either_way(mirrored[:, 0], truth[:, 1]) * truth[:, 6]
            + 0.5 * _either_way(cut_off[:, 0], truth[:, 2])
            + (shift - truth[:, 3:6]).abs().sum(1)
        )
        return (naming + details * truth[:, 0]).mean()

    return Lesson(draw, loss)


def _is_right(answer: str, target: Target) -> bool:
    return answer == target.letter or (answer == NO_LETTER and target.optional)


def _details(target: Target, centre: float, unit: float) -> list[float]:
    """Whether they are known, mirrored, cut off, the shift, and whether mirroring shows."""
    if target.visible is None or target.letter == NO_LETTER:
        return [0.0] * 7
    shift = [(target.x - centre) / unit, (target.y - centre) / unit, np.log(target.height / unit)]
    shows_mirroring = target.letter != "I" and not target.optional
    return [1, bool(target.mirrored), target.visible < _WHOLE_ENOUGH, *shift, shows_mirroring]


def _either_way(logits: Tensor, truth: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
