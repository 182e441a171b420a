"""Reads each of the finder's candidates, and looks again at those that may be a letter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sidemark.dicom.radiograph import Gray
from sidemark.vision.finder import Candidate, Network
from sidemark.vision.inputs import Floats, Lens

_WORTH_ANOTHER_LOOK = 0.03
_MOST_SECOND_LOOKS = 4


@dataclass(frozen=True, eq=False)
class Sighting:
    place: Candidate
    logits: Floats
    """Over the model's letters, the first of which is "none"."""
    mirrored: bool
    cut_off: bool


def probabilities(logits: Floats, temperature: float = 1.0) -> Floats:
    weights = np.exp((logits - logits.max(-1, keepdims=True)) / temperature)
    return np.asarray(weights / weights.sum(-1, keepdims=True), np.float32)


def sight(
    network: Network, lens: Lens, pixels: Gray, candidates: Sequence[Candidate], wanted: list[int]
) -> list[Sighting]:
    """The candidates that may be one of the `wanted` letters."""
    if not candidates:
        return []
    crops = np.stack([lens.input(lens.crop(pixels, c.x, c.y, c.height)) for c in candidates])
    logits, _, _, shifts = network(crops)
    chances = probabilities(logits)[:, wanted].sum(1)
    sightings: list[Sighting] = []
    for index in np.argsort(-chances):
        if chances[index] < _WORTH_ANOTHER_LOOK or len(sightings) == _MOST_SECOND_LOOKS:
            break
        place = _shifted(candidates[index], shifts[index])
        if not any(place.coincides(other.place) for other in sightings):
            sightings.append(_second_look(network, lens, pixels, place, logits[index]))
    return sightings


def _shifted(place: Candidate, shift: Floats) -> Candidate:
    right, down, growth = np.clip(shift, -0.6, 0.6).tolist()
    x, y = place.x + right * place.height, place.y + down * place.height
    return replace(place, x=x, y=y, height=place.height * math.exp(growth))


def _second_look(
    network: Network, lens: Lens, pixels: Gray, place: Candidate, first: Floats
) -> Sighting:
    """Centred, and also in the mirror. A real letter holds up; a chance likeness seldom does."""
    view = lens.input(lens.crop(pixels, place.x, place.y, place.height))
    logits, mirrored, cut_off, _ = network(np.stack([view, view[:, ::-1]]))
    mean = (logits.sum(0) + first) / 3
    return Sighting(place, mean, bool(mirrored[0, 0] > mirrored[1, 0]), bool(cut_off.mean() > 0))
