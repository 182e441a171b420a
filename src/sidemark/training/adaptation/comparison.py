"""Before against after, image by image, and whether that is better."""

from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import bdtr

from sidemark.dicom.radiograph import Gray
from sidemark.laterality.reading import Source
from sidemark.laterality.sides import Side
from sidemark.vision.markers import markers_among
from sidemark.vision.reader import Reader

SIDES = frozenset("LR")
_BY_CHANCE = 0.05


@dataclass(frozen=True)
class Outcome:
    """The side letters on an image, and those that a model found."""

    truth: frozenset[str]
    found: frozenset[str]
    sure: bool
    """Whether a marker was clear of every doubt that stops `automatic`."""

    @property
    def read(self) -> bool:
        return bool(self.truth) and self.found == self.truth

    @property
    def automatic(self) -> bool:
        return self.read and self.sure

    @property
    def error(self) -> bool:
        """A wrong side, or an invented one."""
        return bool(self.found - self.truth)

    @property
    def harm(self) -> int:
        """An error that could be written unseen is worse than one that a person checks."""
        return self.error * (1 + self.sure)


@dataclass(frozen=True)
class Trial:
    name: str
    patient: str
    before: Outcome
    after: Outcome

    @property
    def new_error(self) -> bool:
        return self.after.harm > self.before.harm


def outcome(reader: Reader, pixels: Gray, truth: frozenset[str]) -> Outcome:
    letters = reader.model.classes["letter"]
    sides = {side: [letters.index(side)] for side in (Side.LEFT, Side.RIGHT)}
    markers, suspected = markers_among(
        reader.sightings(pixels), pixels, sides, reader.model.calibration, Source.PIXELS
    )
    sure = len(suspected) == 1 and any(marker.doubt is None for marker in markers)
    return Outcome(truth, frozenset(marker.side.value for marker in markers), sure)


def objection(real: Sequence[Trial], simulated: Sequence[Trial]) -> str | None:
    """Why the adapted model is not adopted, or None if it is."""
    if errors := sum(trial.new_error for trial in real):
        return f"a wrong or invented side is new, or newly automatic, on {errors} of the images"
    mended = sum(trial.before.error - trial.after.error for trial in real)
    read = sum(trial.after.read - trial.before.read for trial in real)
    automatic = sum(trial.after.automatic - trial.before.automatic for trial in real)
    if read + mended < 0:
        return "it reads fewer of the held-out images"
    if read + mended + automatic < 0:
        return "it is sure of fewer of the held-out images"
    # A site's own images may hold too few of one side, or no unmarked ones, to show what was lost.
    if _falls([(not trial.before.error, not trial.after.error) for trial in simulated]):
        return "it gives more wrong or invented sides on simulated markers"
    for side in sorted(SIDES):
        if _falls([(t.before.read, t.after.read) for t in simulated if t.before.truth == {side}]):
            return f"it reads fewer simulated {side} markers"
    return None if read + mended + automatic else "it is no better on the held-out images"


def _falls(pairs: list[tuple[bool, bool]]) -> bool:
    """McNemar's exact test, one-sided. Simulated scenes are so hard that some always change."""
    gained, lost = pairs.count((False, True)), pairs.count((True, False))
    return bool(bdtr(gained, gained + lost, 0.5) < _BY_CHANCE)
