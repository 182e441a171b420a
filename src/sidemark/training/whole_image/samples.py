"""Which images an epoch shows, and how each is varied."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sidemark.dicom.radiograph import Gray
from sidemark.training.labels import Example
from sidemark.training.loop import Batch
from sidemark.training.marker_scenes import MarkerScenes, is_background
from sidemark.training.processing import log_uniform, retoned, turned
from sidemark.training.whole_image.marking import remarked
from sidemark.training.whole_image.outcomes import UNKNOWN, label_of, targets_of
from sidemark.training.whole_image.recipe import WholeImageRecipe
from sidemark.vision.inputs import Floats
from sidemark.vision.model import Framing
from sidemark.vision.whole_image import framed, network_input, place_in_frame

Images = list[tuple[Example, Gray]]


class Samples:
    def __init__(
        self,
        images: Images,
        recipe: WholeImageRecipe,
        outcomes: Sequence[str],
        scenes: MarkerScenes,
    ) -> None:
        self._images, self._recipe, self._outcomes, self._scenes = images, recipe, outcomes, scenes
        balance = recipe.balance if recipe.balance in outcomes else None
        classes: dict[str | None, list[int]] = {}
        for index, (example, _) in enumerate(images):
            classes.setdefault(balance and label_of(example, balance), []).append(index)
        self._classes = list(classes.values())
        self.steps = -(-(recipe.epoch_images or len(images)) // recipe.batch)
        """In an epoch."""
        self._orders: dict[int, tuple[int, NDArray[np.intp]]] = {}

    def draw(self, rng: Generator, step: int) -> Batch:
        places = range(step * self._recipe.batch, (step + 1) * self._recipe.batch)
        drawn = [self._varied(*self._images[self._index(place)], rng) for place in places]
        targets = [targets_of(example, self._outcomes) for example, _ in drawn]
        return np.stack([image for _, image in drawn]), np.array(targets)

    def _index(self, place: int) -> int:
        """The classes take turns, and each shows all its images before it repeats one."""
        turn, number = divmod(place, len(self._classes))
        members = self._classes[number]
        lap, at = divmod(turn, len(members))
        if number not in self._orders or self._orders[number][0] != lap:
            shuffler = np.random.default_rng([self._recipe.seed, number, lap])
            self._orders[number] = lap, shuffler.permutation(members)
        return int(self._orders[number][1][at])

    def _varied(self, example: Example, pixels: Gray, rng: Generator) -> tuple[Example, Floats]:
        recipe, framing = self._recipe, self._recipe.framing
        simulate = rng.random() < recipe.simulated and is_background(example)
        # Images that get a simulated marker are turned too, or a turn would mean "unknown".
        if recipe.turn_unknown and label_of(example, "side") == UNKNOWN:
            pixels = turned(pixels, rng)
        if simulate:
            example, pixels = remarked(example, pixels, self._scenes, rng)
        if recipe.distort:
            pixels = _distorted(pixels, rng)
        square = framed(pixels, framing)
        left, top = rng.integers(len(square) - framing.crop + 1, size=2).tolist()
        if _is_marker_cut_off(example, pixels.shape, framing, (left, top)):
            example = replace(example, marker="unsure")
        image = network_input(square, framing, (left, top))
        return example, image[:, ::-1] if recipe.flip and rng.random() < 0.5 else image


def _is_marker_cut_off(
    example: Example, shape: tuple[int, ...], framing: Framing, corner: tuple[int, int]
) -> bool:
    left, top, right, bottom = place_in_frame(shape, framing)
    centres = (
        (
            left + (x0 + x1) / 2 * (right - left) / shape[1] - corner[0],
            top + (y0 + y1) / 2 * (bottom - top) / shape[0] - corner[1],
        )
        for _, (x0, y0, x1, y1) in example.boxes
    )
    inside = [min(centre) >= 0 and max(centre) <= framing.crop for centre in centres]
    return bool(inside) and not any(inside)


def _distorted(pixels: Gray, rng: Generator) -> Gray:
    """Another angle, size, place and window."""
    height, width = pixels.shape
    angle, zoom = rng.normal(0, 12), log_uniform(rng, 0.9, 1.25)
    matrix = np.asarray(cv2.getRotationMatrix2D((width / 2, height / 2), angle, zoom), np.float64)
    matrix[:, 2] += rng.normal(0, 0.035, 2) * (width, height)
    pixels = np.asarray(cv2.warpAffine(pixels, matrix, (width, height)))
    pixels = turned(pixels, rng) if rng.random() < 0.2 else pixels
    return retoned(pixels, rng) if rng.random() < 0.5 else pixels
