"""Finds the letter on images whose label gives a side but no box.

Such a limb may have no marker at all, so its likeliest place will not do. The site's images of the
other side show how far a mere likeness gets, and a letter must do better than nearly all of them.
"""

from dataclasses import replace

import numpy as np

from sidemark.dicom.radiograph import Gray
from sidemark.laterality.reading import Box
from sidemark.training.labels import Example
from sidemark.vision.finder import find
from sidemark.vision.inputs import Floats, Lens
from sidemark.vision.letters import LETTERS
from sidemark.vision.markers import is_cassette_mark
from sidemark.vision.model import Model
from sidemark.vision.runtime import load_network
from sidemark.vision.sightings import probabilities

Images = list[tuple[Example, Gray]]

_FALSE_SHARE = 0.2
"""An upper estimate, as it supposes that no sought image has a marker."""
_PLAIN = 0.95
"""A letter as plain as this, which the label confirms, needs no comparison."""


class Locator:
    def __init__(self, model: Model) -> None:
        self._sizes = sizes = model.preprocessing
        self.lens = Lens(sizes.lens_size, sizes.lens_focus, sizes.lens_context)
        self._finder, self._reader = (
            load_network(model.folder / name) for name in ("finder.onnx", "reader.onnx")
        )

    def located(self, images: Images, floor: float) -> Images:
        """The same images, with a box added wherever the labelled letter was found."""
        found = list(images)
        if all(example.boxes or example.marker not in ("L", "R") for example, _ in images):
            return found
        best = [self._likeliest(pixels) for _, pixels in images]
        for side in "LR":
            sought = [i for i, (e, _) in enumerate(images) if e.marker == side and not e.boxes]
            others = [i for i, (e, _) in enumerate(images) if e.marker not in (side, "both")]
            chances = ([best[i][side][0] for i in each] for each in (sought, others))
            least = max(floor, least_chance(*chances))
            for index in sought:
                (example, pixels), (chance, box) = images[index], best[index][side]
                if chance >= least:
                    found[index] = replace(example, boxes=((side, box),)), pixels
        return found

    def chances(self, pixels: Gray, x: float, y: float, height: float) -> Floats:
        """Of each letter at a place, seen plain and mirrored."""
        view = self.lens.input(self.lens.crop(pixels, x, y, height))
        return probabilities(self._reader(np.stack([view, view[:, ::-1]]))[0].mean(0))

    def _likeliest(self, pixels: Gray) -> dict[str, tuple[float, Box]]:
        best = dict.fromkeys("LR", (0.0, (0, 0, 0, 0)))
        sizes = self._sizes
        for place in find(self._finder, pixels, sizes.pyramid, sizes.candidates, latin=True):
            if not is_cassette_mark(place, pixels):
                chances = self.chances(pixels, place.x, place.y, place.height)
                chance, side = max((float(chances[LETTERS.index(each)]), each) for each in "LR")
                x, y, reach = round(place.x), round(place.y), max(1, round(0.53 * place.height))
                best[side] = max(best[side], (chance, (x - reach, y - reach, x + reach, y + reach)))
        return best


def least_chance(sought: list[float], others: list[float]) -> float:
    """The lowest chance from which few of the sought images' finds are expected to be false."""
    ranked, likenesses = np.sort(sought), np.sort(others)
    finds = len(ranked) - np.searchsorted(ranked, ranked)
    # Half a one more than were seen, or a handful of other images would prove too much.
    rate = (len(others) - np.searchsorted(likenesses, ranked) + 0.5) / (len(others) + 1)
    sound = rate * len(ranked) <= _FALSE_SHARE * finds
    return float(ranked[sound].min(initial=_PLAIN))
