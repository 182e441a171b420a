"""Compares two profiles on the sample, with every recorded side hidden."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sidemark.findings.profile import with_profile
from sidemark.laterality.approval import exceeds
from sidemark.laterality.evidence import Evidence
from sidemark.laterality.findings import Ruling
from sidemark.laterality.self_test import HEADER_ERRORS, without_recorded_side
from sidemark.laterality.sides import Side
from sidemark.laterality.site import Profile, Site
from sidemark.laterality.study import judge_study
from sidemark.learning.examples import ONE_SIDE, Example, Study, Teacher

_LEAST_HEADER_ERRORS = 0.01
_STUDIES_FOR_A_WRONG_MARKER = 500
"""A technologist places the wrong letter now and then, which is no fault of its reading."""
_GAINS_FOR_BOTH_LETTERS = 10


@dataclass(frozen=True)
class Outcome:
    example: Example
    evidence: Evidence  # as the profile reads it
    ruling: Ruling

    @property
    def read(self) -> Side | None:
        return self.evidence.marker if self.evidence.marker in ONE_SIDE else None

    @property
    def written(self) -> Side | None:
        return self.ruling.proposal if self.ruling.automatic else None

    def backing(self, side: Side | None) -> int:
        """Counts the steps that it takes towards writing this side: read, sure and written."""
        return (self.read, self.evidence.sure_marker, self.written).count(side) if side else 0

    @property
    def right(self) -> int:
        return self.backing(self.example.side)

    @property
    def wrong(self) -> int:
        return self.backing(self.example.side and self.example.side.other)


Outcomes = list[list[Outcome]]


@dataclass(frozen=True)
class Score:
    """Counts the images whose side is recorded or decided."""

    images: int
    read: int
    automatic: int
    disagreeing: int  # would be written automatically, against that side


@dataclass(frozen=True)
class Change:
    """Counts the studies in which one profile does better or worse than another."""

    gained: int
    lost: int
    checked: int  # changed, and with a side that is recorded or decided
    against_headers: int
    against_people: int
    both_letters: int  # in which a single limb newly carries both, whether its side is known or not
    header_errors: float  # the share of studies that disagreed already

    def objection(self, *, new_letters: bool = False) -> str | None:
        """Says why the change is unsafe. It may go against headers as often as they are wrong.

        Before `new_letters`, nothing was read by which to measure the headers or to see a rival.
        """
        if not new_letters and self.both_letters > 2 + self.gained // _GAINS_FOR_BOTH_LETTERS:
            return (
                f"it sees both letters on one limb in {self.both_letters:,} more studies, so it "
                "may take a logo or initials for a marker"
            )
        if self.against_people > self.checked // _STUDIES_FOR_A_WRONG_MARKER:
            return f"it goes against a person's decision in {self.against_people:,} of the studies"
        allowed = max(self.header_errors, HEADER_ERRORS * new_letters, _LEAST_HEADER_ERRORS)
        if exceeds(self.against_headers, self.checked, allowed, 0.05):
            return (
                f"it goes against the recorded side in {self.against_headers:,} of the "
                f"{self.checked:,} studies that it changes"
            )
        return None


def outcomes_of(
    studies: Sequence[Study], profile: Profile, earlier: Outcomes | None = None
) -> Outcomes:
    """Judges the studies, but for those that read as `earlier`, which had the same site rules."""
    site, found = Site(rules=frozenset(profile.rules)), []
    for number, study in enumerate(studies):
        images = [with_profile(each.evidence, each.features, profile) for each in study]
        if earlier and images == [each.evidence for each in earlier[number]]:
            found.append(earlier[number])
            continue
        findings = judge_study([without_recorded_side(image) for image in images], site)
        found.append(list(map(Outcome, study, images, (each.ruling for each in findings))))
    return found


def score_of(outcomes: Outcomes) -> Score:
    known = [each for study in outcomes for each in study if each.example.is_independent]
    return Score(
        len(known),
        sum(each.read is each.example.side for each in known),
        sum(each.written is each.example.side for each in known),
        sum(each.written not in (None, each.example.side) for each in known),
    )


def change_between(before: Outcomes, after: Outcomes) -> Change:
    counts: Counter[str] = Counter()
    for old, new in zip(before, after, strict=True):
        pairs = list(zip(old, new, strict=True))
        gain = sum(now.right - now.wrong - was.right + was.wrong for was, now in pairs)
        known = [(was, now) for was, now in pairs if now.example.is_independent]
        against = {now.example.teacher for was, now in known if now.wrong > was.wrong}
        counts.update(
            gained=gain > 0,
            lost=gain < 0,
            checked=any(now.right > was.right for was, now in known) or bool(against),
            against_headers=Teacher.HEADER in against,
            against_people=Teacher.PERSON in against,
            both_letters=any(
                now.evidence.markers_disagree > was.evidence.markers_disagree for was, now in pairs
            ),
            read=any(was.evidence.sure_marker for was, _ in known),
            disagreed=any(was.wrong and was.evidence.sure_marker for was, _ in known),
        )
    # A few studies say little of how often headers are wrong, so they count towards the least.
    errors = counts.pop("disagreed") / (counts.pop("read") + 1 / _LEAST_HEADER_ERRORS)
    return Change(**{name: int(count) for name, count in counts.items()}, header_errors=errors)
