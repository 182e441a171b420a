"""Reads a radiograph: its side markers and its anatomy."""

from collections.abc import Sequence
from dataclasses import replace

from sidemark.dicom.radiograph import Gray, Radiograph
from sidemark.laterality.ensemble import Guess, by_classifier, by_ensemble
from sidemark.laterality.marks import Features, Mark, Thresholds, markers_among
from sidemark.laterality.sides import Alphabet, Side
from sidemark.laterality.witnesses import Chances, Marker, Method, Reading, Source, overlap
from sidemark.vision.anatomy import AnatomyReader, Estimate
from sidemark.vision.drawing import as_displayed
from sidemark.vision.finder import Level, likeliest, scan
from sidemark.vision.inputs import Lens
from sidemark.vision.letters import LetterDetection, detect_letters
from sidemark.vision.markers import marks_of
from sidemark.vision.model import Model, usable_method
from sidemark.vision.rows import RowSpeller
from sidemark.vision.runtime import load_network
from sidemark.vision.whole_image import Answer, WholeImageNetwork

_DETAIL_BEYOND_THE_FINDERS = 4 / 3
"""So that the smallest letter that it finds is still legible."""
_SIDES = {side.value: side for side in (Side.LEFT, Side.RIGHT)}
_OTHER_ALPHABETS = [alphabet for alphabet in Alphabet if alphabet is not Alphabet.L_R]
_FOREIGN_CANDIDATES = 3
"""Enough for `learn` to notice that a site uses another alphabet."""
_KEPT, _KEPT_IF_SURE = 6, 2

_Scan = tuple[Source, Gray, list[Level]]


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
        self._finder, self._reader = (
            load_network(self.model.folder / f"{name}.onnx") for name in ("finder", "reader")
        )
        self._rows = RowSpeller()
        self.anatomy = AnatomyReader(self.model)
        sizes = self.model.preprocessing
        self._lens = Lens(sizes.lens_size, sizes.lens_focus, sizes.lens_context)
        self.detail = round(_DETAIL_BEYOND_THE_FINDERS * sizes.pyramid[0])
        """The side of a square whose area holds all the pixels that reading needs."""
        self._alphabet = alphabet
        self._thresholds = Thresholds(
            self.model.calibration.report, self.model.calibration.automatic
        )

    def read(self, radiograph: Radiograph) -> Reading:
        return self.read_with_chances(radiograph)[0]

    def read_with_features(
        self, radiographs: Sequence[Radiograph]
    ) -> list[tuple[Reading, Features | None]]:
        """Reads images, and keeps what `sidemark learn` needs. Only the detector gives that."""
        if self._classifier:
            return [(self.read(each), None) for each in radiographs]
        return [*self._detect(radiographs, every_alphabet=True)]

    def read_with_chances(self, radiograph: Radiograph) -> tuple[Reading, Chances]:
        """Reads an image, and gives chances only for what the classifier answers by itself."""
        if not self._classifier:
            return self._reading(radiograph), {}
        answers = self._classifier.answers(as_displayed(radiograph))
        if self.method is Method.ENSEMBLE:
            threshold = self._classifier.spec.threshold
            assert threshold is not None
            return by_ensemble(_guess(answers["side"]), threshold, self._reading(radiograph)), {}

        if "side" in answers:
            reading = by_classifier(
                _guess(answers["side"]), self.anatomy.describe(radiograph.pixels)
            )
        else:
            reading = self._reading(radiograph)
        anatomy = reading.anatomy
        if "body_part" in answers:
            anatomy = replace(anatomy, body_part=answers["body_part"].likeliest)
        if "view" in answers:
            anatomy = replace(anatomy, view=answers["view"].likeliest)
        chances = {head: each.chances for head, each in answers.items() if head != "fracture"}
        return replace(reading, anatomy=anatomy), chances

    def detections(self, pixels: Gray, *, passed_over: bool = False) -> list[LetterDetection]:
        """Lists everything that may be a side letter, before any threshold.

        With `passed_over`, it also lists the glances that led nowhere, and the letters of words.
        """
        levels = scan(self._finder, pixels, self.model.preprocessing.pyramid)
        seen = self._letters(pixels, levels, [self._alphabet])
        return [each for each in seen if passed_over or not each.passed_over]

    def markers(self, detections: list[LetterDetection], pixels: Gray) -> list[Marker]:
        """Gives the markers that `read` would report, from the image's `detections`."""
        return self._markers(self._marks(detections, Radiograph(pixels), Source.PIXELS))[0]

    def _reading(self, radiograph: Radiograph) -> Reading:
        return self._detect([radiograph])[0][0]

    def _detect(
        self, radiographs: Sequence[Radiograph], *, every_alphabet: bool = False
    ) -> list[tuple[Reading, Features]]:
        # One network at a time, while its weights are in the CPU's cache.
        estimates = [self.anatomy.estimate(each.pixels) for each in radiographs]
        scans = [self._scans(each) for each in radiographs]
        return [
            self._decided(*each, every_alphabet=every_alphabet)
            for each in zip(radiographs, scans, estimates, strict=True)
        ]

    def _scans(self, radiograph: Radiograph) -> list[_Scan]:
        planes = {Source.PIXELS: radiograph.pixels, Source.OVERLAY: radiograph.overlay}
        return [
            (source, pixels, scan(self._finder, pixels, self.model.preprocessing.pyramid))
            for source, pixels in planes.items()
            if pixels is not None
        ]

    def _decided(
        self,
        radiograph: Radiograph,
        scans: list[_Scan],
        estimate: Estimate,
        *,
        every_alphabet: bool,
    ) -> tuple[Reading, Features]:
        marks: list[Mark] = []
        others: list[Mark] = []
        for source, pixels, levels in scans:
            own = self._letters(pixels, levels, [self._alphabet])
            marks += self._marks(own, radiograph, source)
            markers, suspected = self._markers(marks)
            sure = any(marker.doubt is None for marker in markers)
            if every_alphabet and self._alphabet is Alphabet.L_R and not sure:
                foreign = self._letters(pixels, levels, _OTHER_ALPHABETS)
                others += self._marks(foreign, radiograph, source)
        kept = _worth_keeping(marks + others, _KEPT_IF_SURE if sure else _KEPT)
        scaling = self.model.anatomy_side
        rightness = round(estimate.rightness / scaling.temperature, 2) if scaling else 0.0
        rows, columns = radiograph.reduced_from or radiograph.pixels.shape
        read_by = self.model.fingerprint, self._alphabet, self._thresholds
        return (
            Reading(tuple(markers), self.anatomy.decided(estimate), tuple(sorted(suspected))),
            Features(*read_by, kept, rightness, (rows, columns)),
        )

    def _letters(
        self, pixels: Gray, levels: list[Level], alphabets: Sequence[Alphabet]
    ) -> list[LetterDetection]:
        wanted = [
            index
            for index, letter in enumerate(self.model.classes["letter"])
            if any(alphabet.side_of(letter) for alphabet in alphabets)
        ]
        latin, own = Alphabet.L_R in alphabets, self._alphabet in alphabets
        most = self.model.preprocessing.candidates if own else _FOREIGN_CANDIDATES
        candidates = likeliest(levels, most, latin=latin)
        seen = [
            self._rows.checked(each, pixels)
            for each in detect_letters(self._reader, self._lens, pixels, candidates, wanted)
        ]
        return [each for each in seen if not any(map(each.is_in_row_of, seen))]

    def _marks(
        self, detections: list[LetterDetection], radiograph: Radiograph, source: Source
    ) -> list[Mark]:
        pixels = radiograph.pixels if source is Source.PIXELS else radiograph.overlay
        assert pixels is not None
        marks = marks_of(detections, pixels, self.model.calibration, source)
        return [replace(mark, box=radiograph.stored_box(mark.box)) for mark in marks]

    def _markers(self, marks: list[Mark]) -> tuple[list[Marker], set[Side]]:
        read = [(mark, mark.odds([self._alphabet])) for mark in marks if not mark.passed_over]
        return markers_among(read, self._thresholds)


def _worth_keeping(marks: list[Mark], most: int) -> tuple[Mark, ...]:
    """Keeps each place once, and the likeliest of those that were passed over up to `most`."""
    kept: list[Mark] = []
    for mark in sorted(marks, key=lambda mark: (mark.passed_over, -max(mark.logits.values()))):
        # Another alphabet's reading of the place must not hide an L or R that may yet be read.
        rivals = [other for other in kept if _leans_to_l_or_r(other) or not _leans_to_l_or_r(mark)]
        seen = any(_repeats(mark, other) for other in rivals)
        if not seen and (len(kept) < most or not mark.passed_over):
            kept.append(mark)
    return tuple(kept)


def _leans_to_l_or_r(mark: Mark) -> bool:
    return not mark.passed_over and max(mark.logits["L"], mark.logits["R"]) > -1


def _repeats(mark: Mark, surer: Mark) -> bool:
    """Says whether it is another look at the same thing, and not an initial tucked into it."""
    letters = {max(each.logits, key=each.logits.__getitem__) for each in (mark, surer)}
    least = 0.15 if mark.passed_over or len(letters) == 1 else 0.5
    return mark.source is surer.source and overlap(mark.box, surer.box) > least


def _guess(answer: Answer) -> Guess:
    return Guess(_SIDES.get(answer.likeliest), answer.chances[answer.likeliest])
