"""A study's side from its images', after Filice and Frantz, J Digit Imaging 2019;32:656-664."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from statistics import fmean
from typing import NoReturn

from sidemark.errors import SettingError
from sidemark.laterality.sides import Side

Vote = tuple[Side | None, float]
"""A side and the confidence in it. None for an image or a study that has no side."""

SIGN: dict[str | None, int] = {Side.LEFT: 1, Side.RIGHT: -1}
_UNDECIDED: Vote = (None, 0.0)


class StudyRule(StrEnum):
    MAJORITY = "majority"
    SIGNED_MEAN = "signed_mean"
    STRICT_MAJORITY = "strict_majority"
    """The ensemble's."""

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise SettingError(f"the study rule '{value}' is none of {', '.join(cls)}")

    def decide(self, votes: Sequence[Vote]) -> Vote:
        return _RULES[self](votes) if votes else _UNDECIDED


def _majority(votes: Iterable[Vote]) -> Vote:
    """The side with most votes. A tie goes to the higher mean confidence, else to nobody."""
    confidences: dict[Side, list[float]] = defaultdict(list)
    for side, confidence in votes:
        if side:
            confidences[side].append(confidence)
    scores = {side: (len(cast), round(fmean(cast), 9)) for side, cast in confidences.items()}
    winners = [side for side, score in scores.items() if score == max(scores.values())]
    return (winners[0], scores[winners[0]][1]) if len(winners) == 1 else _UNDECIDED


def _signed_mean(votes: Iterable[Vote]) -> Vote:
    """Confidences count up for left and down for right. Any other image counts as 0."""
    mean = round(fmean(SIGN.get(side, 0) * confidence for side, confidence in votes), 9)
    return Side.LEFT if mean > 0 else Side.RIGHT if mean < 0 else None, abs(mean)


def _strict_majority(votes: Sequence[Vote]) -> Vote:
    """More than half of all the images, so one marked and one unmarked decide nothing."""
    winner = _majority(votes)
    return winner if 2 * sum(side is winner[0] for side, _ in votes) > len(votes) else _UNDECIDED


_RULES: dict[StudyRule, Callable[[Sequence[Vote]], Vote]] = {
    StudyRule.MAJORITY: _majority,
    StudyRule.SIGNED_MEAN: _signed_mean,
    StudyRule.STRICT_MAJORITY: _strict_majority,
}
