"""Reads the letter at each of the finder's candidates, and looks again at the likely ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Final, NamedTuple

import cv2
import numpy as np

from sidemark.dicom.radiograph import Gray
from sidemark.vision.finder import Candidate, Network
from sidemark.vision.inputs import Floats, Lens, letter_crop
from sidemark.vision.model import Calibration

NO_LETTER: Final = "none"
LETTERS: Final = (NO_LETTER, "L", "R", "D", "I", "E", "G", "S", "DX", "SIN")
"""A word such as RIGHT or Izq counts as its first letter."""

_PROMISING = 0.45
"""The finder's score for nearly every real letter. The rest are read while none has been found."""
_WORTH_A_SECOND_LOOK = 0.08
_WORTH_A_THIRD_LOOK = 0.5
_PLAIN, _CERTAIN = 0.97, 0.99
_MOST_SECOND_LOOKS = 3
_OWN_ALPHABET = 0.7
"""Log odds. A site's own letters are commoner there than among the L and R of training."""
_SMALLEST_LEGIBLE = 4.5
"""Pixels of letter height."""
_SMALL, _SMALLNESS = 0.02, 2.4
"""Under this share of the image's size, a letter loses so many log odds for each factor of e. An
image holds far more small places than large ones, so most chance likenesses are small."""


@dataclass(frozen=True, eq=False)
class LetterDetection:
    place: Candidate
    logits: Floats
    """Over the model's letters, the first of which is "none"."""
    mirrored: bool
    cut_off: bool
    starts_row: float = 0
    """The chance that other characters of its size follow it with no space between."""
    direction: float = 0
    """In which they are read, in radians clockwise from the image's rows."""
    may_be_initial: bool = False
    """Joined to a code with which it could be a person's initials, as LJB could."""
    passed_over: bool = False
    """It had only a glance, or starts a word. It is kept in case a site shows it to be a marker."""
    features: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    row_length: int = 0
    """The characters of its row, where that is plainly a word, or a side and a number like R47."""

    def is_in_row_of(self, first: "LetterDetection") -> bool:
        """Says whether it is only a later part of that row. A 7 upside down is an L."""
        if self.row_length or (first.passed_over and not self.may_be_initial):
            return False  # a word may be typed across a marker
        right, down = self.place.x - first.place.x, self.place.y - first.place.y
        cos, sin, height = math.cos(first.direction), math.sin(first.direction), first.place.height
        along, across = (right * cos + down * sin) / height, (down * cos - right * sin) / height
        return 0.3 < along < 0.9 * first.row_length - 0.3 and abs(across) < 0.8

    def chances(self, calibration: Calibration) -> Floats:
        return joint_chances(self.logits, np.array(self.place.score), calibration)


def joint_chances(logits: Floats, scores: Floats, calibration: Calibration) -> Floats:
    """Joins the reader's answer with the finder's opinion of whether there is a letter at all."""
    joint = logits / np.float32(calibration.temperature)
    joint[..., 0] -= calibration.finder_weight * np.log(scores / (1.001 - scores))
    return probabilities(joint)


def probabilities(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True), np.float32)


def detect_letters(
    network: Network, lens: Lens, pixels: Gray, candidates: Sequence[Candidate], wanted: list[int]
) -> list[LetterDetection]:
    """Reads the candidates that may be one of the `wanted` letters, the likeliest first."""
    promising = [candidate for candidate in candidates if candidate.score >= _PROMISING]
    glances = _glance(network, lens, pixels, promising, wanted)
    if not any(glance.chance > _PLAIN for glance in glances):
        others = [candidate for candidate in candidates if candidate.score < _PROMISING]
        glances += _glance(network, lens, pixels, others, wanted)
    detections: list[LetterDetection] = []
    for chance, place, logits, features in sorted(glances, key=lambda glance: -glance.chance):
        if any(place.coincides(other.place) for other in detections):
            continue
        if chance >= _WORTH_A_SECOND_LOOK and len(detections) < _MOST_SECOND_LOOKS:
            detections.append(_look_again(network, lens, pixels, place, logits, wanted))
        else:
            detections.append(
                LetterDetection(place, logits, False, False, passed_over=True, features=features)
            )
    return detections


def shifted(place: Candidate, shift: Floats) -> Candidate:
    """Corrects a place by the reader's answer for where its letter is and how tall."""
    right, down, growth = np.clip(shift[:3], -0.6, 0.6).tolist()
    x, y = place.x + right * place.height, place.y + down * place.height
    return replace(place, x=x, y=y, height=place.height * math.exp(growth))


class _Glance(NamedTuple):
    chance: float
    place: Candidate
    """Where the reader, and no longer the finder, puts the letter."""
    logits: Floats
    features: Floats


def _glance(
    network: Network, lens: Lens, pixels: Gray, candidates: list[Candidate], wanted: list[int]
) -> list[_Glance]:
    if not candidates:
        return []
    crops = np.stack([lens.input(lens.crop(pixels, c.x, c.y, c.height)) for c in candidates])
    logits, _, _, shifts, *pooled = network(crops)
    chances = probabilities(logits)[:, wanted].sum(1).tolist()
    glances = map(
        _Glance, chances, map(shifted, candidates, shifts), logits, _features(pooled, crops)
    )
    return [glance for glance in glances if glance.place.height >= _SMALLEST_LEGIBLE]


def _features(outputs: Sequence[Floats], crops: Floats) -> Floats:
    return outputs[0] if outputs else np.zeros((len(crops), 0), np.float32)  # an older model


def _look_again(
    network: Network, lens: Lens, pixels: Gray, place: Candidate, first: Floats, wanted: list[int]
) -> LetterDetection:
    """Reads it centred and mirrored, then turned and zoomed, which a likeness seldom survives."""

    def view(zoom: float) -> Floats:
        return lens.input(lens.crop(pixels, place.x, place.y, place.height / zoom))

    centred = view(1)
    pair = np.stack([centred, centred[:, ::-1]])
    logits, mirrored, flags, poses, *pooled = network(pair)
    is_mirrored = bool(mirrored[0, 0] > mirrored[1, 0])
    looks, starts_row, direction = [first, *logits], 0.0, 0.0
    if flags.shape[1] > 1:  # a model that reads staff codes
        right, down = poses[0, 3:] + poses[1, 3:] * (-1, 1)
        starts_row, direction = 1 / (1 + math.exp(-flags[:, 1].mean())), math.atan2(down, right)
    if starts_row > 0.5:  # a row is read best when it lies level
        level = _turned(pixels, place, lens, direction)[:: -1 if is_mirrored else 1]
        looks = [np.mean(looks, 0), *network(np.stack([level, level[:, ::-1]]))[0]]
    elif _WORTH_A_THIRD_LOOK < probabilities(np.mean(looks, 0))[wanted].sum() < _CERTAIN:
        wider, closer = view(0.83), view(1.15)
        looks += list(network(np.stack([np.rot90(wider), closer.T, np.rot90(centred, 2)]))[0])
    answer = np.mean(looks, 0)
    answer[[index for index in wanted if LETTERS[index] not in "LR"]] += _OWN_ALPHABET
    answer[0] += _SMALLNESS * math.log(
        np.clip(_SMALL * math.sqrt(pixels.size) / place.height, 1, 2)
    )
    cut_off = bool(flags[:, 0].mean() > 0)
    features = _features(pooled, pair).mean(0)
    return LetterDetection(
        place, answer, is_mirrored, cut_off, starts_row, direction, features=features
    )


def _turned(pixels: Gray, place: Candidate, lens: Lens, direction: float) -> Floats:
    """Gives the reader's input for a place, turned so that a direction points to the right."""
    size = lens.crop_size
    around = letter_crop(pixels, place.x, place.y, 1.5 * lens.context * place.height, size * 3 // 2)
    matrix = cv2.getRotationMatrix2D(((len(around) - 1) / 2,) * 2, math.degrees(direction), 1)
    matrix[:, 2] = matrix[:, 2] - (len(around) - size) / 2
    return lens.input(np.asarray(cv2.warpAffine(around, matrix, (size, size))))
