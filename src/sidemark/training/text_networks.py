"""Trains the networks that read burnt-in text and markers' rows, which belong to no model folder.

python -m sidemark.training.text_networks labels.csv OUTPUT [--fonts DIR]
"""

import logging
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import torch
import typer
from numpy.random import Generator, default_rng
from torch import Tensor, nn
from torch.nn import functional

from sidemark.training.detector_recipe import Plan, Round
from sidemark.training.labels import hold_out, load_images, read_labels
from sidemark.training.loop import Batch, Lesson, fit, has_bfloat16, mean_loss, run
from sidemark.training.marker_scenes import MarkerScenes
from sidemark.training.model_folder import export_network
from sidemark.training.networks import conv_block
from sidemark.training.recipe import read_recipe
from sidemark.training.schedules import round_schedule
from sidemark.training.text_scenes import TextSimulator
from sidemark.vision import rows
from sidemark.vision.text import CELL, CHARACTERS, FLIPS, LINE_HEIGHT, line_input


class TextDetector(nn.Module):
    """Says for each cell whether it is on the middle of a line, and how tall that line is."""

    def __init__(self) -> None:
        super().__init__()
        self.near = nn.Sequential(
            conv_block(1, 16, 4, kernel=7), conv_block(16, 32, 2), conv_block(32, 32)
        )
        self.far = nn.Sequential(
            conv_block(32, 32, 2),
            conv_block(32, 32),
            conv_block(32, 32),
            conv_block(32, 32),
            nn.Upsample(None, 2),
        )
        self.head = nn.Sequential(conv_block(32, 16), nn.Conv2d(16, 8, 1), nn.PixelShuffle(2))

    def forward(self, images: Tensor) -> tuple[Tensor]:
        near = self.near(images)
        return (self.head(near + self.far(near)),)


class TextRecogniser(nn.Module):
    """Gives the character at each step along a line, and which way round the line lies."""

    def __init__(self, characters: int = len(CHARACTERS), gaps: tuple[int, ...] = (1, 2)) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv_block(1, 32, 2, kernel=5),
            conv_block(32, 64, 2),
            conv_block(64, 64),
            self._along(64, 160, (LINE_HEIGHT // 4, 1)),
        )
        self.context = nn.ModuleList(self._along(160, 160, (1, 3), gap) for gap in gaps)
        self.characters = nn.Conv2d(160, characters, 1)
        self.lies = nn.Conv2d(160, len(FLIPS), 1)

    @staticmethod
    def _along(inputs: int, outputs: int, kernel: tuple[int, int], gap: int = 1) -> nn.Module:
        padding = (0, kernel[1] // 2 * gap)
        convolution = nn.Conv2d(inputs, outputs, kernel, 1, padding, gap, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.body(images)
        for layer in self.context:
            features = features + layer(features)
        return self.characters(features)[:, :, 0], self.lies(features).mean((2, 3))


def _detector_loss(network: nn.Module, scenes: Tensor, targets: Tensor) -> Tensor:
    logits, sizes = run(network, scenes, bfloat16=has_bfloat16())[0].unbind(1)
    band, heights = targets.unbind(1)
    missed = functional.binary_cross_entropy_with_logits(logits, band, 1 + 2 * band)
    return 8 * missed + ((sizes - heights).abs() * band).sum() / (band.sum() + 1)


def _recogniser_loss(network: nn.Module, lines: Tensor, labels: Tensor, lies: Tensor) -> Tensor:
    logits, flips = run(network, lines, bfloat16=has_bfloat16())
    upright = lies == 0
    chances, labels = logits[upright].permute(2, 0, 1).log_softmax(2), labels[upright].long()
    steps = torch.full((len(labels),), len(chances))
    misspelt = functional.ctc_loss(chances, labels, steps, (labels > 0).sum(1), 0, "sum", True)
    return misspelt / len(lines) / 5 + functional.cross_entropy(flips, lies.long())


def row_speller(recogniser: TextRecogniser) -> TextRecogniser:
    """Starts from the recogniser, and sees the whole line so as to know where the row ends."""
    speller = TextRecogniser(len(rows.CHARACTERS), gaps=(1, 2, 4, 8))
    for layer in speller.context[len(recogniser.context) :].modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.constant_(layer.weight, 0.1)
    speller.body = deepcopy(recogniser.body)
    speller.context.load_state_dict(recogniser.context.state_dict(), strict=False)
    return speller


def marker_rows(scenes: MarkerScenes, rng: Generator, count: int) -> Batch:
    """Draws rows as the speller gets them, with the reader's errors of place, size and angle."""
    lines, labels = [], np.zeros((count, rows.WIDTH // CELL), np.float32)
    for number in range(count):
        if number % 2 == 0:  # drawing one costs more than learning from it
            height = rows.CAPITAL * np.exp(rng.normal(0, 0.1))
            pixels, row = scenes.row(rows.WIDTH, (rows.BEFORE, rows.WIDTH / 2), height, rng)
        start = rng.normal((rows.BEFORE, rows.WIDTH / 2), 1.2)
        line = rows.line_from(pixels, start, rng.normal(0, 0.055), mirrored=False)
        lines.append(line_input(line))
        label = [rows.CHARACTERS.index(each) for each in row]
        labels[number, : len(label)] = label
    return np.stack(lines), labels, np.zeros(count, np.float32)


def train_text_networks(
    labels: Path, output: Path, fonts: Path = Path("/usr/share/fonts"), steps: int = 15_000
) -> None:
    """Trains on text that is simulated onto the table's `train` images."""
    faces = read_recipe("shipped").faces()
    (output / "checkpoints").mkdir(parents=True, exist_ok=True)
    parts = [load_images(part) for part in hold_out(read_labels(labels), 0.1)]
    simulators = [
        TextSimulator([p for e, p in part if e.marker == "none"], fonts) for part in parts
    ]

    def train(name: str, network: nn.Module, lessons: list[Lesson], count: int) -> None:
        plan = Plan(batch=2, rounds=(Round(learning_rate=0.005, steps=count, muon=True),))
        checkpoint, validate = (
            output / "checkpoints" / f"{name}.ckpt",
            mean_loss(lessons[1], 8, [1]),
        )
        fit(network, lessons[0], validate, round_schedule(plan, 1, 0), checkpoint, [0])
        # The others take too little time to be worth any loss of precision.
        typical = simulators[0].scenes(default_rng(0), 64)[0] if name == "text_detector" else None
        export_network(network, None, output / f"{name}.onnx", typical)

    detect = [_lesson(each.scenes, 12, _detector_loss) for each in simulators]
    train("text_detector", TextDetector(), detect, steps // 3 + 1)
    spell = [_lesson(each.lines, 40, _recogniser_loss) for each in simulators]
    train("text_recogniser", recogniser := TextRecogniser(), spell, steps)
    draws = (partial(marker_rows, MarkerScenes(part, faces)) for part in parts)
    spell = [_lesson(draw, 96, _recogniser_loss) for draw in draws]
    train("row_speller", row_speller(recogniser), spell, steps // 2 + 1)


def _lesson(
    draw: Callable[[Generator, int], Batch], batch: int, loss: Callable[..., Tensor]
) -> Lesson:
    return Lesson(lambda rng, _: draw(rng, batch), loss)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("sidemark").setLevel(logging.INFO)
    typer.run(train_text_networks)
