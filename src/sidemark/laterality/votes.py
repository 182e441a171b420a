"""A study's side by majority, after Filice and Frantz, J Digit Imaging 2019;32:656-664."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from sidemark.laterality.sides import Side


def majority(votes: Iterable[tuple[Side, float]]) -> Side | None:
    """The side with most votes. A tie goes to the higher mean confidence, else to nobody."""
    confidences: dict[Side, list[float]] = defaultdict(list)
    for side, confidence in votes:
        confidences[side].append(confidence)
    scores = {side: (len(cast), round(fmean(cast), 9)) for side, cast in confidences.items()}
    winners = [side for side, score in scores.items() if score == max(scores.values())]
    return winners[0] if len(winners) == 1 else None
