"""Learns what a site's headers mean: codes that name a side, and values that mean nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from sidemark.common.text import counted
from sidemark.laterality.approval import exceeds
from sidemark.laterality.findings import Obstacle
from sidemark.laterality.self_test import FEWEST_HELD_FOR_A_RULE, Agreement
from sidemark.laterality.sides import Side
from sidemark.laterality.site import Phrase, Profile, ProposedRule, SiteRule, fold_of
from sidemark.learning.comparison import Outcomes, outcomes_of
from sidemark.learning.examples import Study
from sidemark.store.routes import held_back_at, unpaired_at

_FEWEST_STUDIES = 10
_BY_CHANCE = 0.001
"""The chance that any of the phrases is taken for a side, if none names one."""
_STUDIES_FOR_AN_EXCEPTION = 100
_DEFAULT_SHARE = 0.02
"""A default shows only where nobody chose a side, which may be seldom."""


def meaningful_phrases(outcomes: Outcomes) -> tuple[Phrase, ...]:
    """Finds the codes and descriptions that predict a side which the parser does not see."""
    uses: defaultdict[str, dict[str, tuple[str, Side]]] = defaultdict(dict)
    at_station: Counter[tuple[str, Side]] = Counter()
    for study in outcomes:
        # Where the marker goes against the header, it is not known which to learn from.
        known = [each.example for each in study if each.example.is_independent and not each.wrong]
        at_station.update({(each.station, each.side) for each in known if each.side})
        for each in known:
            header = each.evidence.header
            for key in header.phrases if each.side and not header.described else ():
                assert each.side
                uses[key][f"{each.side}{header.study_instance_uid}"] = (each.station, each.side)
    common = {key: its for key, its in uses.items() if len(its) >= _FEWEST_STUDIES}

    def share(station: str, side: Side) -> float:
        return at_station[station, side] / sum(at_station[station, s] for s in (side, side.other))

    found = []
    for key, its in sorted(common.items()):
        [(side, count)] = Counter(side for _, side in its.values()).most_common(1)
        # In a room that takes only left hands, every phrase would seem to mean left.
        usual = min(0.999, sum(share(station, side) for station, _ in its.values()) / len(its))
        held_out = max(Counter(fold_of(study[1:]) for study in its).values())
        if len(its) - count <= len(its) // _STUDIES_FOR_AN_EXCEPTION and exceeds(
            count - held_out, len(its) - held_out, usual, _BY_CHANCE / len(common)
        ):
            found.append(Phrase(key, side, count))
    return tuple(found)


def proposed_rules(
    db: Connection, studies: Sequence[Study], profile: Profile
) -> Iterator[ProposedRule]:
    """Yields each rule that would release enough of a station's images, with its evidence."""
    for station, held in held_back_at(
        db, Obstacle.RECORDED_UNPAIRED, FEWEST_HELD_FOR_A_RULE
    ).items():
        unpaired, limbs = unpaired_at(db, station)
        if unpaired >= _DEFAULT_SHARE * limbs:
            evidence = (
                f"It records unpaired on {unpaired:,} of its {limbs:,} limb images. Only that "
                f"keeps {held:,} of them from being automatic."
            )
            yield ProposedRule(SiteRule.DEFAULT_UNPAIRED, station, evidence)
    for station, held in held_back_at(db, Obstacle.NO_BODY_PART, FEWEST_HELD_FOR_A_RULE).items():
        tried = _without_body_parts(studies, station, profile)
        if not tried.fails:
            checked = (
                f"Of {counted(tried.studies, 'such study', 'such studies')} with a known side, "
                f"{tried.agreeing:,} would have got that side."
                if tried.studies
                else "None records a side to check this by, so look at some of them first."
            )
            evidence = f"{held:,} of its images show one limb, but name no body part. {checked}"
            yield ProposedRule(SiteRule.NO_BODY_PART, station, evidence)


def _without_body_parts(studies: Sequence[Study], station: str, profile: Profile) -> Agreement:
    its = [
        study
        for study in studies
        if any(e.station == station and not e.evidence.header.paired for e in study)
    ]
    with_rule = replace(profile, rules=(*profile.rules, (SiteRule.NO_BODY_PART, station)))
    tried = [
        [
            each.written is each.example.side
            for each in study
            if each.written and each.example.is_independent and not each.evidence.header.paired
        ]
        for study in outcomes_of(its, with_rule)
    ]
    tried = list(filter(None, tried))
    return Agreement(sum(map(len, tried)), len(tried), sum(not all(study) for study in tried))
