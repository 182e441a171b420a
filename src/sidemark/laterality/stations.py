"""Noticing a station whose limbs read the same side too often to be believed.

A letter fixed to a cassette, or one that the console adds to every image, reads like any marker.
Only the count gives it away.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sidemark.laterality.evidence import Evidence
from sidemark.laterality.sides import Side

PLAUSIBLE_SHARE = 0.6
"""The largest share of its studies that an ordinary station is taken to have on one side."""
FALSE_ALARM_RATE = 0.001


@dataclass(frozen=True)
class Tally:
    """Counts studies, since the views of one limb are not independent."""

    left: int = 0
    right: int = 0

    @property
    def implausible_side(self) -> Side | None:
        """By an exact one-sided binomial test."""
        most, studies = max(self.left, self.right), self.left + self.right
        if most <= PLAUSIBLE_SHARE * studies or _chance_of(most, studies) >= FALSE_ALARM_RATE:
            return None
        return Side.LEFT if self.left > self.right else Side.RIGHT

    def calls_for_hold(self, cleared: Side | None) -> bool:
        """A person's clearing covers the side that they saw, and not the other."""
        return self.implausible_side not in (None, cleared)


def station_votes(study: Iterable[Evidence]) -> dict[str, Side]:
    """For each station at which the study's single limbs all read one side, that side."""
    sides: dict[str, set[Side]] = defaultdict(set)
    for image in study:
        # A classifier's guesses could hide a false letter among them, or hold a sound station.
        if image.shown and image.shown is not Side.BOTH and not (image.two_limbs or image.guessed):
            sides[image.header.station].add(image.shown)
    return {station: read.pop() for station, read in sides.items() if len(read) == 1}


def _chance_of(at_least: int, studies: int) -> float:
    def exactly(count: int) -> float:
        ways = math.lgamma(studies + 1) - math.lgamma(count + 1) - math.lgamma(studies - count + 1)
        odds = count * math.log(PLAUSIBLE_SHARE) + (studies - count) * math.log(1 - PLAUSIBLE_SHARE)
        return math.exp(ways + odds)

    return sum(exactly(count) for count in range(at_least, studies + 1))
