"""Lifts an audit's hold on a station, where its count of sides has an innocent explanation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection

from sidemark.laterality.approval import binomial_chance, exceeds
from sidemark.laterality.self_test import HEADER_ERRORS
from sidemark.laterality.sides import Side
from sidemark.laterality.study import PLAUSIBLE_SHARE
from sidemark.learning.comparison import Outcome, Outcomes
from sidemark.store.stations import Station, load_stations, record_event

_BY_CHANCE = 0.02
_BOTH_LETTERS = 0.03
"""The share of a sound station's studies in which one limb may seem to carry both letters."""

_Studies = Sequence[Sequence[Outcome]]


def lift_holds(db: Connection, before: Mapping[str, Station], outcomes: Outcomes) -> list[str]:
    """Gives the stations whose holds it lifts. `before` has them as the last profile read them."""
    at: defaultdict[str, list[list[Outcome]]] = defaultdict(list)
    for study in outcomes:
        for name in {each.example.station for each in study}:
            at[name].append([each for each in study if each.example.station == name])
    lifted = []
    for name, station in load_stations(db).items():
        if not station.held or station.history[-1].person or _has_a_second_letter(at[name]):
            continue
        if station.tally.shows_both_sides and before.get(name, station).tally.implausible_side:
            note = "both sides are read since `sidemark learn`"
        elif _takes_mostly_one_side(station, at[name]):
            note = "`sidemark learn` found that its orders and headers bear its markers out"
        else:
            continue
        record_event(db, station, held=False, note=note)
        lifted.append(station.label)
    return lifted


def put_back_holds(db: Connection) -> None:
    """Holds each station again that `learn` let go although it reads mostly one side."""
    for station in load_stations(db).values():
        by_learn = station.history and not (station.held or station.history[-1].person)
        if by_learn and station.tally.implausible_side:
            record_event(db, station, held=True)


def _has_a_second_letter(studies: _Studies) -> bool:
    """Tells a fixed letter by its standing beside the other side's marker."""
    both = sum(any(each.evidence.markers_disagree for each in study) for study in studies)
    return exceeds(both, len(studies), _BOTH_LETTERS, 0.05)


def _takes_mostly_one_side(station: Station, studies: _Studies) -> bool:
    """Says whether too few of the studies that read its usual side are said to be of the other.

    At an ordinary station with a fixed letter, all that it reads beyond the plausible share are.
    """
    tally = station.tally
    if (usual := tally.implausible_side) is None:
        return False
    checks = [said for study in studies if (said := _sides_said(study, usual))]
    against = sum(usual.other in said for said in checks)
    share = max(tally.left, tally.right) / (tally.left + tally.right)
    expected = 1 - PLAUSIBLE_SHARE / share
    too_few = binomial_chance(range(against + 1), len(checks), expected) < _BY_CHANCE
    return too_few and not exceeds(against, len(checks), HEADER_ERRORS, _BY_CHANCE)


def _sides_said(study: Sequence[Outcome], read: Side) -> set[str | None]:
    """Gives the sides that headers and people give to those of a study's images that read one."""
    said: set[str | None] = set()
    for each in (each for each in study if each.evidence.shown is read):
        example = each.example
        said |= {claim.side for claim in example.evidence.claims if claim.side is read.other}
        said.add(example.evidence.described)  # and not a learnt phrase, which rests on the headers
        # A console's default could give both a typed letter and the header.
        if example.is_decided or not all(marker.typed for marker in each.evidence.markers):
            said.add(example.side)
    return said & {read, read.other}
