"""Decides which of an image's marks are markers, and which of those are in doubt.

A mark is anything that may be a side letter. Marks are stored, so that what a site teaches later
can be applied to them without the pixels.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sidemark.laterality.sides import Alphabet, Side
from sidemark.laterality.witnesses import Box, Doubt, Marker, Source

_RIVAL = 0.5
_MOST_FOR_AN_INITIAL = 0.94
"""Of a letter that starts what may be three initials, such as LJB."""


@dataclass(frozen=True)
class Mark:
    box: Box
    logits: Mapping[str, float]
    """Calibrated, for each of the model's letters, against there being none."""
    mirrored: bool = False
    source: Source = Source.PIXELS
    doubt: Doubt | None = None  # which its place or its size raises
    may_be_initial: bool = False
    typed: bool = False
    passed_over: bool = False
    """The reader gave it only a glance, or took it for the start of a word."""
    features: bytes = field(default=b"", repr=False)  # the reader's, as signed bytes

    def odds(self, alphabets: Iterable[Alphabet]) -> dict[Side, float]:
        """Gives the log odds of left and of right, against its naming no side."""
        weights: dict[Side | None, float] = {Side.LEFT: 1e-9, Side.RIGHT: 1e-9, None: 1.0}
        for letter, logit in self.logits.items():
            named = (alphabet.side_of(letter) for alphabet in alphabets)
            weights[next(filter(None, named), None)] += math.exp(logit)
        return {side: math.log(weights[side] / weights[None]) for side in (Side.LEFT, Side.RIGHT)}


@dataclass(frozen=True)
class Thresholds:
    report: float
    automatic: float


@dataclass(frozen=True)
class Features:
    """Holds what the networks made of an image, before any threshold. It holds no pixels."""

    model: str  # its fingerprint
    alphabet: Alphabet
    thresholds: Thresholds
    marks: tuple[Mark, ...]
    rightness: float
    """The log odds that the bones are a right limb's, if the view is hung the usual way."""
    shape: tuple[int, int] = (1, 1)  # the stored rows and columns, in which the boxes lie


@dataclass(frozen=True)
class _Letter:
    mark: Mark
    side: Side
    confidence: float


def markers_among(
    marks: Sequence[tuple[Mark, Mapping[Side, float]]], thresholds: Thresholds
) -> tuple[list[Marker], set[Side]]:
    """Gives the markers, surest first, and each side that a mark may name, from the marks' odds."""
    letters = []
    for mark, odds in marks:
        total = 1 + sum(map(math.exp, odds.values()))
        most = _MOST_FOR_AN_INITIAL if mark.may_be_initial else 1
        letters += [_Letter(mark, side, min(math.exp(odds[side]) / total, most)) for side in odds]
    suspected = {letter.side for letter in letters if letter.confidence > _RIVAL}
    markers = [
        Marker(
            letter.side,
            letter.mark.box,
            round(letter.confidence, 4),
            letter.mark.mirrored,
            letter.mark.source,
            _doubt(letter, suspected, thresholds),
            letter.mark.typed,
        )
        for letter in letters
        if letter.confidence >= thresholds.report
        and not any(_is_initial(letter, other) for other in letters)
    ]
    return sorted(markers, key=lambda marker: -marker.confidence), suspected


def _doubt(letter: _Letter, suspected: set[Side], thresholds: Thresholds) -> Doubt | None:
    if letter.mark.doubt:
        return letter.mark.doubt
    if letter.mark.may_be_initial or letter.confidence < thresholds.automatic:
        return Doubt.LOW_CONFIDENCE
    return Doubt.RIVAL_LETTER if suspected - {letter.side} else None


def _is_initial(letter: _Letter, marker: _Letter) -> bool:
    """Says whether a letter is the technologist's, given something else that may be the marker.

    Three letters are initials where the other side may be named more plainly. So is a much smaller
    letter on the same holder, unless it is clearer.
    """
    if letter.mark.source is not marker.mark.source or marker.mark.doubt is Doubt.IN_CORNER:
        return False
    if letter.mark.may_be_initial and not marker.mark.may_be_initial:
        return marker.side is not letter.side and marker.confidence > _RIVAL
    small, large = letter.mark.box, marker.mark.box
    near = math.dist(_middle(small), _middle(large)) < 2.1 * _size(large)
    return near and _size(small) < 0.75 * _size(large) and letter.confidence < marker.confidence


def _middle(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def _size(box: Box) -> int:
    return max(box[2] - box[0], box[3] - box[1])
