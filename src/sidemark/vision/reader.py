"""Reads a radiograph: its side markers and its anatomy."""

from dataclasses import replace

import numpy as np

from sidemark.dicom.radiograph import Gray, Radiograph
from sidemark.laterality.alphabets import Alphabet
from sidemark.laterality.ensemble import Guess, by_classifier, by_ensemble
from sidemark.laterality.reading import Anatomy, Chances, Limbs, Marker, Method, Reading, Source
from sidemark.laterality.sides import Side
from sidemark.vision.drawing import as_displayed
from sidemark.vision.finder import find
from sidemark.vision.inputs import Floats, Lens, anatomy_input, equalised
from sidemark.vision.markers import markers_among
from sidemark.vision.model import ANATOMY_HEADS, NETWORKS, Model, usable_method
from sidemark.vision.runtime import load_network
from sidemark.vision.sightings import Sighting, probabilities, sight
from sidemark.vision.whole_image import Answer, WholeImageNetwork

# A child's upper arm is taken with the whole chest in view, where a marker may show orientation.
_MAY_SHOW_BOTH_SIDES = ("trunk", "pelvis", "humerus")
_TOO_LIKELY_BOTH_SIDES = 0.2
_NEEDS_ONE_LOOK = 0.998
_DETAIL_BEYOND_THE_FINDERS = 4 / 3
"""So that the smallest letter that it finds is still legible."""
_SIDES = {side.value: side for side in (Side.LEFT, Side.RIGHT)}


class Reader:
    def __init__(
        self,
        model: Model | None = None,
        alphabet: Alphabet = Alphabet.L_R,
        method: Method | None = None,
    ) -> None:
        self.model = model or Model.open()
        self.method = usable_method(self.model, method)
        self._classifier = (
            None if self.method is Method.DETECTOR else WholeImageNetwork(self.model, "classifier")
        )
        self._finder, self._reader, self._anatomy = (
            load_network(self.model.folder / f"{name}.onnx") for name in NETWORKS
        )
        sizes = self.model.preprocessing
        self._lens = Lens(sizes.lens_size, sizes.lens_focus, sizes.lens_context)
        self.detail = round(_DETAIL_BEYOND_THE_FINDERS * sizes.pyramid[0])
        """The side of a square whose area holds all the pixels that reading needs."""
        self._latin = alphabet is Alphabet.L_R
        named = [alphabet.side_of(letter) for letter in self.model.classes["letter"]]
        self._sides = {
            side: [index for index, name in enumerate(named) if name is side]
            for side in (Side.LEFT, Side.RIGHT)
        }

    def read(self, radiograph: Radiograph) -> Reading:
        return self.read_with_chances(radiograph)[0]

    def read_with_chances(self, radiograph: Radiograph) -> tuple[Reading, Chances]:
        """There are chances only for what the classifier answers by itself."""
        if not self._classifier:
            return self._detect(radiograph), {}
        answers = self._classifier.answers(as_displayed(radiograph))
        if self.method is Method.ENSEMBLE:
            threshold = self._classifier.spec.threshold
            assert threshold is not None
            return by_ensemble(_guess(answers["side"]), threshold, self._detect(radiograph)), {}

        if "side" in answers:
            reading = by_classifier(_guess(answers["side"]), self.describe(radiograph.pixels))
        else:
            reading = self._detect(radiograph)
        anatomy = reading.anatomy
        if "body_part" in answers:
            anatomy = replace(anatomy, body_part=answers["body_part"].likeliest)
        if "view" in answers:
            anatomy = replace(anatomy, view=answers["view"].likeliest)
        chances = {head: each.chances for head, each in answers.items() if head != "fracture"}
        return replace(reading, anatomy=anatomy), chances

    def _detect(self, radiograph: Radiograph) -> Reading:
        markers, suspected = self._markers(radiograph.pixels, Source.PIXELS)
        if radiograph.overlay is not None:
            drawn, also_suspected = self._markers(radiograph.overlay, Source.OVERLAY)
            markers, suspected = markers + drawn, suspected | also_suspected
        markers = [
            replace(marker, box=marker.box and radiograph.stored_box(marker.box))
            for marker in sorted(markers, key=lambda marker: -marker.confidence)
        ]
        return Reading(tuple(markers), self.describe(radiograph.pixels), tuple(sorted(suspected)))

    def sightings(self, pixels: Gray) -> list[Sighting]:
        """Everything that may be a side letter, before any threshold."""
        sizes = self.model.preprocessing
        candidates = find(self._finder, pixels, sizes.pyramid, sizes.candidates, latin=self._latin)
        wanted = [index for indices in self._sides.values() for index in indices]
        return sight(self._reader, self._lens, pixels, candidates, wanted)

    def anatomy_chances(self, pixels: Gray) -> dict[str, Floats]:
        """For each head, the probability of each class, before any threshold."""
        size = self.model.preprocessing.anatomy_size
        view = anatomy_input(pixels, size)
        looks = dict(zip(ANATOMY_HEADS, self._anatomy(view[None]), strict=True))
        if probabilities(looks["limbs"]).max() < _NEEDS_ONE_LOOK:
            others = np.stack([view[:, ::-1], anatomy_input(equalised(pixels, size), size)[::-1]])
            for head, logits in zip(ANATOMY_HEADS, self._anatomy(others), strict=True):
                looks[head] = np.concatenate([looks[head], logits])
        return {head: probabilities(logits.mean(0)) for head, logits in looks.items()}

    def one_limb_score(self, chances: dict[str, Floats]) -> float:
        """What the one-limb threshold is compared with."""
        classes = self.model.classes
        parts = dict(zip(classes["body_part"], chances["body_part"], strict=True))
        if sum(parts[name] for name in _MAY_SHOW_BOTH_SIDES) >= _TOO_LIKELY_BOTH_SIDES:
            return 0.0
        return float(chances["limbs"][classes["limbs"].index(Limbs.ONE)])

    def _markers(self, pixels: Gray, source: Source) -> tuple[list[Marker], set[Side]]:
        sightings = self.sightings(pixels)
        return markers_among(sightings, pixels, self._sides, self.model.calibration, source)

    def describe(self, pixels: Gray) -> Anatomy:
        chances, classes = self.anatomy_chances(pixels), self.model.classes
        likeliest = {head: classes[head][odds.argmax()] for head, odds in chances.items()}
        return Anatomy(
            likeliest["body_part"],
            Limbs(likeliest["limbs"]),
            likeliest["view"],
            surely_one_limb=self.one_limb_score(chances) >= self.model.calibration.one_limb,
        )


def _guess(answer: Answer) -> Guess:
    return Guess(_SIDES.get(answer.likeliest), answer.chances[answer.likeliest])
