"""Applies a site's profile to an image's stored evidence, with no need of its pixels."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sidemark.laterality.evidence import Evidence
from sidemark.laterality.marks import Features, Mark, markers_among
from sidemark.laterality.sides import Alphabet, Side
from sidemark.laterality.site import MarkerLayer, Profile, fold_of
from sidemark.laterality.witnesses import Bones, Claim, Doubt, HeaderFacts, Reading, Source

ANSWERS_FROM = 2.2
"""The log odds, of nine to one, below which the bones show no side."""
_PASSED_OVER, _MOST_IF_PASSED_OVER = 4, 1.0
"""The log odds that such a mark has to make up, and the most it has unaided, as the L of LAT."""
_SECOND_ALPHABET = 1
"""The log odds that a weak letter loses where two alphabets are read, and so more are imagined."""
_LEAST_ODDS, _LEANS = -7, 1.5
FLAGS = 3
"""The number of a layer's inputs that are not features."""
_NOISE = 1.2
"""The log odds up to which a layer's answer may be no more than chance."""


def with_profile(image: Evidence, features: Features | None, profile: Profile) -> Evidence:
    """Gives the evidence as this site's profile reads it."""
    header, reading = _with_phrases(image.header, profile), image.reading
    if reading and features:
        reading = _with_markers(reading, header, features, profile)
        if features.model == profile.model:
            reading = replace(reading, bones=_bones(reading, header, features, profile))
    return replace(image, header=header, reading=reading)


def layer_input(mark: Mark) -> NDArray[np.float32]:
    """Gives a mark's features at unit length, then what else a layer may weigh, and a bias."""
    inputs = np.frombuffer(mark.features + bytes(FLAGS), np.int8).astype(np.float32)
    inputs /= math.sqrt(inputs @ inputs) + 1e-6
    inputs[-FLAGS:] = mark.passed_over, mark.may_be_initial, 1
    return inputs


def starting_odds(mark: Mark, alphabets: Sequence[Alphabet]) -> list[float]:
    """Gives the odds of left and of right to which a layer's answer is added."""
    odds = list(mark.odds(alphabets).values())
    if len(alphabets) > 1 and max(odds) < _LEANS:
        odds = [each - _SECOND_ALPHABET for each in odds]
    if mark.passed_over:
        odds = [min(each - _PASSED_OVER, _MOST_IF_PASSED_OVER) for each in odds]
    return [max(each, _LEAST_ODDS) for each in odds]


def _with_phrases(header: HeaderFacts, profile: Profile) -> HeaderFacts:
    meant = {key: side for key in header.phrases if (side := profile.side_of_phrase.get(key))}
    if not meant:
        return header
    claims = (Claim(f"{key.split(':')[0]}, as learnt here,", side) for key, side in meant.items())
    return replace(header, described=(*header.described, *claims))


def _with_markers(
    reading: Reading, header: HeaderFacts, features: Features, profile: Profile
) -> Reading:
    layer = profile.layer if features.model == profile.model else None
    if layer and header.station in layer.one_sided_stations:
        layer = None
    if not (layer or profile.alphabets or profile.staff_codes or profile.corner_stations):
        return reading
    marks, alphabets = [], profile.alphabets_at(header.station, features.alphabet)
    for mark in features.marks:
        odds = starting_odds(mark, alphabets)
        if layer:
            odds = _with_layer(odds, mark, layer, fold_of(header.study_instance_uid))
        elif mark.passed_over:
            continue
        if mark.may_be_initial and profile.staff_codes:
            mark = replace(mark, may_be_initial=False)
        if mark.doubt is Doubt.IN_CORNER and header.station in profile.corner_stations:
            mark = replace(mark, doubt=None)
        marks.append((mark, dict(zip((Side.LEFT, Side.RIGHT), odds, strict=True))))
    markers, suspected = markers_among(marks, features.thresholds)
    markers += (each for each in reading.markers if each.source is Source.PRESENTATION_STATE)
    markers.sort(key=lambda marker: -marker.confidence)
    return replace(reading, markers=tuple(markers), suspected=tuple(sorted(suspected)))


def _with_layer(odds: list[float], mark: Mark, layer: MarkerLayer, fold: int) -> list[float]:
    (weights, typical), inputs = _arrays(layer), layer_input(mark)
    changes = (weights[fold] @ inputs).tolist()
    raises = max(changes) > 0 and max(odds) < _LEANS
    if raises and (typical @ inputs[:-FLAGS]).max() < layer.least_likeness:
        changes = [min(change, 0) for change in changes]
    return list(map(_changed, odds, changes))


def _changed(odds: float, change: float) -> float:
    """It costs more to undo a letter, or to make one of nothing, than to strengthen one."""
    if change < 0:
        return odds + min(0, change + _NOISE)
    return odds + max(0, change - min(max(_NOISE / 2 - odds, 0), _NOISE))


def _bones(
    reading: Reading, header: HeaderFacts, features: Features, profile: Profile
) -> Bones | None:
    anatomy, odds = reading.anatomy, abs(features.rightness)
    view = profile.view_at.get((header.station, anatomy.body_part, anatomy.view))
    if view is None or odds < ANSWERS_FROM:
        return None
    side = Side.RIGHT if (features.rightness > 0) != view.mirrored else Side.LEFT
    limits = (view.objects_from, view.sure_from)
    return Bones(side, *(limit is not None and odds >= limit for limit in limits))


@lru_cache(4)
def _arrays(layer: MarkerLayer) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    return np.array(layer.weights, np.float32), np.array(layer.typical, np.float32)
