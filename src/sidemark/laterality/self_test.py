"""Tests the rules on the images that record a side, by hiding it and asking what would be written.

Studies are counted, not images, since the views of one limb err together.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sidemark.laterality.approval import error_bound, exceeds
from sidemark.laterality.evidence import Evidence
from sidemark.laterality.findings import Route, Trial
from sidemark.laterality.sides import Side
from sidemark.laterality.site import Dimension, Site
from sidemark.laterality.study import StudyRule, judge_study

HEADER_ERRORS = 0.03
"""It is the share of studies in which a sound station's headers may themselves be wrong."""
FEWEST_TO_LEARN_FROM = 15
FEWEST_HELD_FOR_A_RULE = 5
_WRONG_MARKERS = 0.005
"""It is the share in which a person may find the marker wrong, before that is more than chance."""
_FEWEST_STUDIES, _FEWEST_DISAGREEING, _FEWEST_WRONG = 10, 5, 2
_CONSTANT = 0.95


@dataclass(frozen=True)
class Agreement:
    """Compares what would have been written with what is recorded, or what a person decided."""

    images: int = 0
    studies: int = 0
    undecided: int = 0  # studies with an image that disagrees, on which nobody has decided
    wrong: int = 0  # studies in which a person found that it would have been the wrong side

    @property
    def agreeing(self) -> int:
        return self.studies - self.undecided - self.wrong

    @property
    def bound(self) -> float | None:
        """Gives the 95% upper limit of the share of studies that would get a wrong side."""
        return error_bound(self.undecided + self.wrong, self.studies) if self.studies else None

    @property
    def fails(self) -> bool:
        against = self.undecided + self.wrong
        if self.wrong >= _FEWEST_WRONG and exceeds(self.wrong, self.studies, _WRONG_MARKERS, 0.01):
            return True
        enough = self.studies >= _FEWEST_STUDIES and against >= _FEWEST_DISAGREEING
        return enough and exceeds(against, self.studies, HEADER_ERRORS)

    def as_json(self) -> dict[str, object]:
        return vars(self) | {"bound": self.bound and round(self.bound, 6)}


@dataclass(frozen=True)
class SelfTest:
    recorded: int  # limb images that record a side
    written_by_sidemark: int  # of those, which test nothing
    recorded_studies: int  # without those
    constant_stations: tuple[str, ...]
    """Nearly all of such a station's headers record the same side, so they test nothing either."""
    overall: Agreement
    """It leaves out the stations that fail, as does every group but the stations."""
    untyped: Agreement  # the same, without the letters that look typed
    by: Mapping[Dimension, Mapping[str, Agreement]]
    failed: tuple[tuple[Dimension, str], ...]
    untested: int  # automatic images from the stations at which no study is tested

    def as_json(self) -> dict[str, object]:
        groups = {
            f"by_{dimension}": {name: each.as_json() for name, each in its.items()}
            for dimension, its in self.by.items()
        }
        totals = {"overall": self.overall.as_json(), "untyped": self.untyped.as_json()}
        own = {name: each for name, each in vars(self).items() if name != "by"}
        return own | totals | groups


def trials_of(
    study: Sequence[Evidence], site: Site, rule: StudyRule | None = None
) -> Iterator[Trial | None]:
    """Yields each image's trial, or None if it records no side. Holds play no part in it."""
    sides = [recorded_side(image) for image in study]
    hidden = [without_recorded_side(image) for image in study] if any(sides) else []
    findings = judge_study(hidden, Site(rules=site.rules), rule) if hidden else []
    for number, (image, side) in enumerate(zip(study, sides, strict=True)):
        if side is None:
            yield None
            continue
        ruling = findings[number].ruling
        typed = ruling.route is not Route.UNMARKED_VIEW and all(m.typed for m in image.markers)
        written = image.header.filled or image.header.written_unattended
        yield Trial(side, ruling.route, ruling.proposal if ruling.route else None, typed, written)


def recorded_side(image: Evidence) -> Side | None:
    """Gives a limb image's recorded side, unless its attributes differ among themselves."""
    side, *others = {claim.side for claim in image.header.recorded} or [None]
    usable = image.in_scope and image.reading and not others
    return side if usable and isinstance(side, Side) else None


def without_recorded_side(image: Evidence) -> Evidence:
    header = image.header
    hidden = replace(
        header,
        recorded=tuple(claim for claim in header.recorded if not isinstance(claim.side, Side)),
        remarks=tuple(remark for remark in header.remarks if "Modifier" not in remark.field),
    )
    return replace(image, header=hidden)


def is_constant(left: int, right: int) -> bool:
    """Says whether a station's counts of studies that record each side look like a default."""
    return left + right >= _FEWEST_STUDIES and max(left, right) >= _CONSTANT * (left + right)
