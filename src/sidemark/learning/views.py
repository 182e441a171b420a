"""Learns which way round each station hangs each view, and how far its bones can be trusted there.

The network tells the side only up to how a view is hung. Every site hangs a frontal view of a large
joint the same way, so those prove themselves together. Any other view has to do so alone.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from sidemark.findings.profile import ANSWERS_FROM
from sidemark.laterality.approval import exceeds
from sidemark.laterality.sides import Side
from sidemark.laterality.site import TrustedView
from sidemark.learning.comparison import Outcome, Outcomes

_LARGE = ("shoulder", "humerus", "hip", "femur", "knee", "tibia", "ankle")
"""The network is wrong on about 1 in 100 of these, where they are hung the usual way."""
_STANDARD = [(part, "frontal") for part in _LARGE]
_POOLED = ("", "")
_LOWEST, _MARGIN = 3.0, 0.3
"""Log odds: the least from which the bones may overrule, and their margin above an error."""
_FALSE_ALARMS = 0.005
_REAL_FAULTS = 0.25
"""The share of standard views that may disagree, before it is put down to how they are hung."""
# The studies that must agree before the bones may confirm a marker, and before they may do more.
_NEEDED_POOLED, _NEEDED_LARGE, _NEEDED_USUAL, _NEEDED_MIRRORED = (8, 12), (3, 8), (4, 100), (6, 100)
_NEEDED_AT_A_STATION = 3

_View = tuple[str, str]  # the body part and the view


@dataclass(frozen=True)
class _Answer:
    study: int
    side: Side
    odds: float  # for that side, if the view is hung the usual way
    decided: bool


@dataclass(frozen=True)
class _Trust:
    mirrored: bool
    objects_from: float | None
    sure_from: float | None


def trusted_views(outcomes: Outcomes, model: str) -> tuple[TrustedView, ...]:
    answers: defaultdict[tuple[str | None, _View], list[_Answer]] = defaultdict(list)
    for number, study in enumerate(outcomes):
        for station, view, answer in (a for each in study for a in _answer(each, number, model)):
            for scope in product((None, station), [view, *[_POOLED] * (view in _STANDARD)]):
                answers[scope].append(answer)
    trusts = {scope: _trust(its, scope[1]) for scope, its in answers.items()}
    stations = sorted({station for station, _ in answers if station is not None})
    views = sorted({*_STANDARD, *(view for _, view in answers)} - {_POOLED})

    found: list[TrustedView] = []
    for station in stations:
        trusted, agreeing = [], set[int]()
        for view in views:
            scopes = list(product((None, station), [*[_POOLED] * (view in _STANDARD), view]))
            for at, scope in enumerate(scopes):  # the widest that no narrower one goes against
                trust, narrower = trusts.get(scope), (answers[each] for each in scopes[at + 1 :])
                if trust and not any(_goes_against(its, trust, view) for its in narrower):
                    trusted.append(TrustedView(station, *view, **vars(trust)))
                    own = _by_study(answers[station, view], trust.mirrored)
                    agreeing |= {study for study, odds in own.items() if odds > 0}
                    break
        found += trusted if len(agreeing) >= _NEEDED_AT_A_STATION else []
    return tuple(found)


def _answer(outcome: Outcome, study: int, model: str) -> Iterator[tuple[str, _View, _Answer]]:
    """Yields the bones' answer on an image whose side is known, by a sure marker if by no more."""
    example, image = outcome.example, outcome.evidence
    if not (image.reading and example.features and example.features.model == model):
        return
    decided = example.is_decided
    sides = {example.side if example.is_independent else None, not decided and image.sure_marker}
    known = [side for side in sides if side]
    if len(known) == 1 and abs(example.features.rightness) >= ANSWERS_FROM and image.in_scope:
        odds = example.features.rightness * (1 if known[0] is Side.RIGHT else -1)
        anatomy = image.reading.anatomy
        answer = _Answer(study, known[0], odds, decided)
        yield example.station, (anatomy.body_part, anatomy.view), answer


def _by_study(answers: Sequence[_Answer], mirrored: bool) -> dict[int, float]:
    """Gives each study its worst answer."""
    worst: dict[int, float] = {}
    for each in answers:
        odds = -each.odds if mirrored else each.odds
        worst[each.study] = min(odds, worst.get(each.study, odds))
    return worst


def _goes_against(answers: Sequence[_Answer], trust: _Trust, view: _View) -> bool:
    studies = _by_study(answers, trust.mirrored).values()
    against = sum(odds < 0 for odds in studies)
    if view in _STANDARD and not trust.mirrored:  # two wrong markers must not hide each other
        return exceeds(against, len(studies), _REAL_FAULTS, 0.07)
    return against >= 2 and 3 * against > len(studies)


def _trust(answers: Sequence[_Answer], view: _View) -> _Trust | None:
    mirrored = 2 * sum(each.odds < 0 for each in answers) > len(answers)
    standard = view == _POOLED and not mirrored
    if mirrored:
        to_confirm, to_overrule = _NEEDED_MIRRORED
    elif standard:
        to_confirm, to_overrule = _NEEDED_POOLED
    else:
        to_confirm, to_overrule = _NEEDED_LARGE if view[0] in _LARGE else _NEEDED_USUAL
    studies = _by_study(answers, mirrored).values()
    errors = sorted((-odds for odds in studies if odds < 0), reverse=True)
    agreeing = Counter(each.side for each in answers if (each.odds < 0) == mirrored)
    if (
        len(studies) - len(errors) < to_confirm
        or len(errors) > len(studies) * (_REAL_FAULTS if standard else 0.1)
        or min(agreeing[Side.LEFT], agreeing[Side.RIGHT]) < max(1, len(answers) / 10)
    ):
        return None

    beyond = errors[int(_FALSE_ALARMS * len(studies)) :]
    threshold = round(max([_LOWEST, *(odds + _MARGIN for odds in beyond[:1])]), 2)
    sure_from = threshold if sum(odds >= threshold for odds in studies) >= to_overrule else None
    # On a standard view, bones that disagree are a real fault, unless people find otherwise.
    false = len({each.study for each in answers if each.decided and each.odds <= -_LOWEST})
    if standard and not (false >= 2 and exceeds(false, len(studies), _FALSE_ALARMS, 0.05)):
        return _Trust(mirrored, _LOWEST, sure_from)
    return _Trust(mirrored, sure_from, sure_from)
