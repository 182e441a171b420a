"""Collects places on real radiographs whose answer is known, and the model's mistakes there."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from sidemark.dicom.radiograph import Gray
from sidemark.laterality.witnesses import Limbs
from sidemark.training.labels import Example
from sidemark.training.loop import run
from sidemark.training.marker_scenes import Target, with_edges
from sidemark.training.processing import degraded, log_uniform, retoned
from sidemark.vision.finder import Candidate, find
from sidemark.vision.inputs import Floats, Lens, letter_crop
from sidemark.vision.letters import LETTERS, NO_LETTER, probabilities, shifted
from sidemark.vision.markers import is_cassette_mark

_LETTER_IN_BOX = 0.95

_PER_IMAGE = 8
_LIKELY = 0.6
"""Enough where the label agrees."""
_WRONG_SIDE_ODDS = 3
_HARD_LETTER_ODDS = 12
_CUT_SHARE = 0.25
_LEGIBLE_CLEARANCE = {"R": 0.05, "L": 0.3}
"""Letter heights from a letter's middle to an edge. An L soon loses its stem."""
_FIELD = 192
_LARGE_LEVELS = 2
_BENT_SHARE = 0.25
"""Of unmarked limbs. More would crowd out the real mistakes."""


@dataclass(frozen=True, eq=False)
class LabelledPatch:
    pixels: Gray
    target: Target
    """In the image's pixels."""
    letters: tuple[Target, ...]
    """Every side letter on the image."""

    def patch(
        self, size: int, at: tuple[float, float], height: float, rng: Generator
    ) -> tuple[Gray, Target, list[Target]]:
        """Answers as `MarkerScenes.draw`, turning, flipping and processing the place at random."""
        angle = np.pi / 2 * rng.integers(4) + rng.uniform(-0.8, 0.8) * (rng.random() < 0.4)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        turn[:, 0] *= rng.choice([1, -1])
        zoom = height / self.target.height
        centre = (self.target.x, self.target.y) - turn.T @ (np.array(at) - size / 2) / zoom
        wide = 2 * round(size * np.abs(turn[0]).sum() / 2)
        upright = letter_crop(self.pixels, centre[0], centre[1], wide / zoom, wide)
        shift = (size - 1) / 2 - turn @ np.full(2, (wide - 1) / 2)
        turned = cv2.warpAffine(upright, np.column_stack([turn, shift]), (size, size))
        values = np.asarray((turned / 255) ** log_uniform(rng, 0.6, 1.6), np.float32)
        if rng.random() < 0.4:  # most detectors leave the air black
            air = np.percentile(values[::3, ::3], rng.uniform(5, 50))
            values = np.maximum(values - np.float32(air), 0) * np.float32(rng.uniform(1, 2.5))
        values = values * np.float32(rng.uniform(170, 300))
        if rng.random() < 0.1:
            values = 255 - values
        apart = all(_distance(self.target, letter) > 3 for letter in self.letters)
        illegible = False
        if self.target.letter == NO_LETTER and apart:
            values, _ = with_edges(values, at, height, rng)
        elif self.letters == (self.target,) and rng.random() < _CUT_SHARE:
            values, edges = with_edges(values, at, height, rng)
            least = _LEGIBLE_CLEARANCE.get(self.target.letter, 0.4) * height
            illegible = any(edge.clearance(at) < least for edge in edges)
        # A tiny letter is also shown past legibility, or every smudge in a ring would be an L.
        pixels = degraded(values, rng, max(min(height / 9, 2), 1.8 * zoom))

        def moved(target: Target) -> Target:
            x, y = turn @ ((target.x, target.y) - centre) * zoom + size / 2
            optional = illegible or target.optional
            return Target(x, y, target.height * zoom, target.letter, optional=optional)

        return pixels, moved(self.target), [moved(letter) for letter in self.letters]


@dataclass(frozen=True)
class LabelledPatches:
    """Holds patches, which are drawn with the given odds."""

    places: list[LabelledPatch]
    odds: list[float]

    def add(self, place: LabelledPatch, odds: float) -> None:
        self.places.append(place)
        self.odds.append(odds)

    def draw(self, rng: Generator, count: int) -> list[LabelledPatch]:
        if not self.places:
            return []
        odds = np.array(self.odds)
        return [self.places[i] for i in rng.choice(len(odds), count, p=odds / odds.sum())]


def boxed_letters(example: Example) -> tuple[Target, ...]:
    return tuple(
        Target((x0 + x1) / 2, (y0 + y1) / 2, _LETTER_IN_BOX * max(x1 - x0, y1 - y0), letter)
        for letter, (x0, y0, x1, y1) in example.boxes
    )


def labelled_places(images: list[tuple[Example, Gray]]) -> LabelledPatches:
    """Collects every boxed letter. A large source repeats itself, so its letters count less."""
    boxed = Counter(example.source for example, _ in images if example.boxes)
    places = LabelledPatches([], [])
    for example, pixels in images:
        letters = boxed_letters(example)
        for letter in letters:
            odds = math.sqrt(min(boxed.values()) / boxed[example.source])
            places.add(LabelledPatch(pixels, letter, letters), odds)
    return places


@dataclass(frozen=True)
class Mined:
    letters: LabelledPatches
    """The table's boxes, and the markers found on marked images that have no box."""
    fooled_finder: LabelledPatches
    fooled_reader: LabelledPatches

    @classmethod
    def from_labels(cls, images: list[tuple[Example, Gray]]) -> Self:
        return cls(labelled_places(images), LabelledPatches([], []), LabelledPatches([], []))


@dataclass(frozen=True)
class Miner:
    finder: nn.Module
    reader: nn.Module | None
    """None before its first round."""
    lens: Lens
    pyramid: tuple[int, ...]
    bfloat16: bool

    @torch.no_grad()
    def mine(self, images: list[tuple[Example, Gray]], rng: Generator) -> Mined:
        mined = Mined.from_labels(images)
        if self.reader is not None:
            for index, place in enumerate(mined.letters.places):
                mined.letters.places[index], chance = self._centred(place)
                # Most real letters are read already, and have little left to teach.
                mined.letters.odds[index] *= 1 + _HARD_LETTER_ODDS * math.sqrt(1 - chance)
        for example, pixels in images:
            if example.marker in ("none", "L", "R") or example.boxes:
                # Another hospital's processing turns up other likenesses.
                shown = retoned(pixels, rng) if example.marker == "none" else pixels
                found = self._candidates(shown, self.pyramid, rng)
                # A cassette's letter is a true L, which a rule sets aside.
                found = [place for place in found if not is_cassette_mark(place, pixels)]
                self._sift(example, shown, found, mined)
            if (
                example.marker == "none"
                and example.limbs is Limbs.ONE
                and rng.random() < _BENT_SHARE
            ):
                bent = bent_limb(pixels, rng)
                self._sift(example, bent, self._large_candidates(bent, rng), mined)
        return mined

    def _centred(self, place: LabelledPatch) -> tuple[LabelledPatch, float]:
        """Gives where the reader puts a roughly boxed letter, and its chance for that letter."""
        letter = place.target
        boxed = Candidate(letter.x, letter.y, letter.height, 1)
        logits, _, _, shifts = self._read(place.pixels, [boxed])
        chance = float(probabilities(logits)[0, LETTERS.index(letter.letter)])
        if chance < 0.5:
            return place, chance
        seen = shifted(boxed, shifts[0])
        target = replace(letter, x=seen.x, y=seen.y, height=seen.height)
        letters = tuple(target if each is letter else each for each in place.letters)
        return LabelledPatch(place.pixels, target, letters), chance

    def _candidates(self, pixels: Gray, levels: tuple[int, ...], rng: Generator) -> list[Candidate]:
        def finder(images: Floats) -> list[Floats]:
            return [cells.numpy() for cells in run(self.finder, images, bfloat16=self.bfloat16)]

        zoom = log_uniform(rng, 0.7, 1.05)
        pyramid = [round(side * zoom) for side in levels]
        return find(finder, pixels, pyramid, _PER_IMAGE, latin=rng.random() < 0.8)

    def _large_candidates(self, field: Gray, rng: Generator) -> list[Candidate]:
        """Gives the finder's large candidates, and one that is most of the field."""
        x, y, height = _FIELD * rng.uniform((0.4, 0.4, 0.5), (0.6, 0.6, 1))
        found = self._candidates(field, self.pyramid[-_LARGE_LEVELS:], rng)
        return [Candidate(x, y, height, 0.1), *(c for c in found if c.height > _FIELD / 6)]

    def _sift(self, example: Example, pixels: Gray, found: list[Candidate], mined: Mined) -> None:
        letters = boxed_letters(example)
        other_side = {"L": "R", "R": "L"}.get(example.marker or "")
        for candidate, chances in zip(found, self._chances(pixels, found), strict=True):
            likeliest = LETTERS[chances.argmax()]
            target = Target(candidate.x, candidate.y, candidate.height, NO_LETTER)
            touches = any(_touches(candidate, letter) for letter in letters)
            if likeliest == example.marker != NO_LETTER:
                if not letters and chances.max() > _LIKELY:
                    target = replace(target, letter=likeliest)
                    mined.letters.add(LabelledPatch(pixels, target, (target,)), 3.0)
            elif (letters and not touches) or example.marker == "none":
                place = LabelledPatch(pixels, target, letters)
                mined.fooled_finder.add(place, candidate.score)
                mined.fooled_reader.add(place, 0.1 * candidate.score + 1 - min(1, chances[0]))
            elif other_side:
                # It may be the marker, a piece of it or its initials, but is not the other side.
                target = replace(target, letter=str(example.marker), optional=True)
                odds = _WRONG_SIDE_ODDS * chances[LETTERS.index(other_side)]
                mined.fooled_reader.add(LabelledPatch(pixels, target, ()), odds)

    def _chances(self, pixels: Gray, found: list[Candidate]) -> Floats:
        if self.reader is None or not found:
            return np.eye(len(LETTERS), dtype=np.float32)[[0] * len(found)]
        return probabilities(self._read(pixels, found)[0])

    def _read(self, pixels: Gray, found: list[Candidate]) -> list[Floats]:
        assert self.reader is not None
        crops = np.stack(
            [self.lens.input(self.lens.crop(pixels, c.x, c.y, c.height)) for c in found]
        )
        return [each.numpy() for each in run(self.reader, crops, bfloat16=self.bfloat16)]


def bent_limb(pixels: Gray, rng: Generator) -> Gray:
    """Mitres a limb to itself in a small field, where like a bent elbow it is shaped as an L."""
    upright = pixels if pixels.shape[0] >= pixels.shape[1] else pixels.T
    side = round(_FIELD * rng.uniform(1.2, 1.6))
    span = len(upright) * rng.uniform(0.7, 1.5)
    square = letter_crop(
        upright, upright.shape[1] / 2, len(upright) * rng.uniform(0.5, 0.8), span, side
    )
    mitred = np.triu(square) + np.tril(square.T, -1)
    return retoned(np.ascontiguousarray(mitred[:_FIELD, :_FIELD]), rng)


def _distance(one: Target, other: Target) -> float:
    """Gives the distance between two letters, in heights of the taller."""
    return math.hypot(one.x - other.x, one.y - other.y) / max(one.height, other.height)


def _touches(candidate: Candidate, letter: Target) -> bool:
    distance = math.hypot(candidate.x - letter.x, candidate.y - letter.y)
    return distance < 0.75 * max(letter.height, candidate.height)
