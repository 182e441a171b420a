"""Learns a site's alphabet, and a linear layer that tells its markers from its other marks.

No mark is labelled. An image's side is explained by whichever of its marks fits best, by none, or
by a wrong header, and the layer makes the sides of all the images as likely as it can. A mark
beside a sure marker explains nothing, so that a logo cannot take the marker's place. Nor does one
that always stands in one place on one side's images.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sidemark.findings.profile import FLAGS, layer_input, starting_odds
from sidemark.laterality.marks import Features, Mark
from sidemark.laterality.sides import Alphabet, Side
from sidemark.laterality.site import FOLDS, MarkerLayer, Profile, fold_of
from sidemark.laterality.witnesses import Doubt
from sidemark.learning.comparison import Outcomes
from sidemark.learning.examples import ONE_SIDE, Example, Study

Array = NDArray[np.float32]
_Place = tuple[object, int, int]  # what it is measured from, and how far across and down

_LEAST_OF_EACH_LETTER = 2
_FEWEST_TO_KEEP_AN_ALPHABET, _STRAY_LETTERS = 8, 0.1
_RIGHT_FOR_A_WRONG = 5
_MOST_IMAGES = 3_000
_READ, _SURE, _PLAIN = 1.5, 3.0, 5.0
"""The log odds of a letter that is read, that is sure, and that needs no teaching."""
_ONE_SIDED = 0.15
"""The rarer side's share of a station's images, below which its logo could pass for a marker."""
_FEWEST_TO_BE_ONE_SIDED = 8
_PLACE, _PLACES_ACROSS = 8, 40
"""A place is a square of so many pixels, or else a cell of a grid over the image."""
_FIXED = 0.15
"""The share of one side's images that have a mark in a place, from which it is fixed there."""

# How likely an image's side is, beside 1 for an image whose only marker names it.
_MARKED_TWICE, _MARKED_WRONGLY, _MARKED_BOTH = 0.9, 0.03, 0.02
_UNMARKED = (0.1, 0.25)
"""The same, for one with no marker. It starts low, so that an unread convention is found."""
_SPREADS = (2.5, 10.0)
"""The log odds by which a layer is expected to change a mark: where all are read, and none is."""
_SIDE_SPREAD = 0.8
"""Beside that, by how much it may change which side a mark names."""
_STEPS, _RATE, _FLAG_SCALE = 150, 0.4, 0.3
_A_KIND, _MOST_KINDS, _SLACK = 6, 12, 1.5


def other_alphabet(studies: Sequence[Study]) -> Alphabet | None:
    """Gives the alphabet, other than the audit's, whose letters name the known side most often.

    It is read beside the audit's own, which another room may well be using. A letter in one room's
    logo makes no alphabet: both sides must have theirs, and the two must seldom meet on one limb.
    """
    counts: Counter[tuple[Alphabet, Side]] = Counter()
    examples = [each for study in studies for each in study if not each.evidence.two_limbs]
    for example in examples[:: 1 + len(examples) // _MOST_IMAGES]:
        if not example.features:
            continue
        marks = (mark.logits for mark in example.features.marks if not mark.passed_over)
        letters = {max(each, key=each.__getitem__) for each in marks if max(each.values()) > 1}
        if example.side and example.evidence.sure_marker is example.side:
            letters = set(filter(example.features.alphabet.side_of, letters))  # the rest are spare
        for alphabet in set(Alphabet) - {example.features.alphabet}:
            named = set(filter(None, map(alphabet.side_of, letters)))
            for side in named if example.side or len(named) > 1 else ():
                counts[alphabet, side] += 1 if named == {example.side} else -1
    scores = {name: [counts[name, side] for side in ONE_SIDE] for name in Alphabet}
    found = [name for name, its in scores.items() if min(its) >= _LEAST_OF_EACH_LETTER]
    return max(found, key=lambda name: sum(scores[name]), default=None)


def stations_without(alphabet: Alphabet, studies: Sequence[Study]) -> tuple[str, ...]:
    """Gives the stations whose markers are in the audit's alphabet, and hardly ever in this one."""
    own, other = Counter[str](), Counter[str]()
    for example in (each for study in studies for each in study):
        marks = example.features.marks if example.features else ()
        own[example.station] += bool(example.evidence.sure_marker)
        other[example.station] += any(max(m.odds([alphabet]).values()) > _SURE for m in marks)
    enough = (name for name, count in own.items() if count >= _FEWEST_TO_KEEP_AN_ALPHABET)
    return tuple(sorted(name for name in enough if other[name] < _STRAY_LETTERS * own[name]))


def corner_stations(outcomes: Outcomes) -> tuple[str, ...]:
    """Gives the stations at which letters in a corner name the limb's side, whichever that is.

    A cassette's own letter is always the same one.
    """
    named, against = defaultdict[str, list[Side | None]](list), Counter[str]()
    for each in (each for study in outcomes for each in study if each.example.side and each.read):
        if all(marker.doubt is Doubt.IN_CORNER for marker in each.evidence.markers):
            named[each.example.station] += [each.read] * bool(each.right)
            against[each.example.station] += bool(each.wrong and each.example.is_independent)
    sound = [name for name, its in named.items() if len(its) > _RIGHT_FOR_A_WRONG * against[name]]
    both_sides = len({side for name in sound for side in named[name]}) == 2
    return tuple(sorted(sound)) if both_sides else ()


def fit_layer(studies: Sequence[Study], profile: Profile) -> MarkerLayer | None:
    """Fits a layer for each fold on the other folds. Gives None if nothing can teach one."""
    examples = [each for study in studies for each in study if _can_teach(each, profile)]
    counts = Counter((each.station, each.side) for each in examples)
    totals = Counter(each.station for each in examples)
    rarer = {name: min(counts[name, Side.LEFT], counts[name, Side.RIGHT]) for name in totals}
    one_sided = sorted(
        name
        for name, total in totals.items()
        if total >= _FEWEST_TO_BE_ONE_SIDED and rarer[name] < _ONE_SIDED * total
    )
    examples = [each for each in examples if rarer[each.station] and each.station not in one_sided]
    if not examples:
        return None
    marks = _Marks.of(_hardest(examples, profile), profile)
    weights = _fit(marks)
    changes = np.einsum("msf,mf->ms", weights[marks.fold], marks.inputs)
    own_change = np.where(marks.sign > 0, changes[:, 1], changes[:, 0])
    markers = marks.own + own_change > _SURE
    if not markers.any():
        return None
    taught = markers & (marks.own < _SURE)
    typical, least = _kinds(marks.inputs[taught if taught.sum() >= _A_KIND else markers, :-FLAGS])
    by_fold = tuple((left, right) for left, right in map(_as_tuples, weights))
    return MarkerLayer(by_fold, _as_tuples(typical), least, (*one_sided,))


@dataclass(frozen=True)
class _Marks:
    """Holds the marks of images whose side is known, one in each row."""

    inputs: Array
    own: Array  # the starting odds that it names its image's side
    other: Array
    sign: Array  # 1 if that side is right, and else -1
    spare: NDArray[np.bool_]  # whether it is fixed, or another mark surely names that side already
    image: NDArray[np.int_]
    fold: NDArray[np.int_]
    weight: Array

    @classmethod
    def of(cls, examples: list[Example], profile: Profile) -> Self:
        counts = Counter((each.station, each.side) for each in examples)
        rows, fixed = [], _fixed_places(examples)
        for number, each in enumerate(examples):
            assert each.features and each.side
            sign = 1 if each.side is Side.RIGHT else -1
            # Each station's sides weigh the same, so that nothing of the room predicts a side.
            weight = min(1, counts[each.station, each.side.other] / counts[each.station, each.side])
            fold = fold_of(each.evidence.header.study_instance_uid)
            odds = [pair[::sign] for pair in _odds_of(each, profile)]
            sure = sum(own > _SURE for _, own in odds)
            for mark, (other, own) in zip(each.features.marks, odds, strict=True):
                is_fixed = not fixed.isdisjoint(_places(mark, each.features))
                spare = sure > 1 if own > _SURE else sure > 0 or is_fixed
                rows.append((layer_input(mark), own, other, sign, spare, number, fold, weight))
        kinds = (np.float32, np.float32, np.float32, np.float32, bool, int, int, np.float32)
        return cls(*map(np.array, zip(*rows, strict=True), kinds))


def _fixed_places(examples: Sequence[Example]) -> set[_Place]:
    """Finds where many of one side's images have a mark. A console's letters do so on both."""
    fixed = []
    for side in ONE_SIDE:
        its = [each.features for each in examples if each.side is side and each.features]
        counts = Counter(place for f in its for mark in f.marks for place in _places(mark, f))
        least = max(_FEWEST_TO_BE_ONE_SIDED, _FIXED * len(its))
        fixed.append({place for place, count in counts.items() if count >= least})
    left, right = fixed
    return set() if left - right and right - left else left ^ right


def _places(mark: Mark, image: Features) -> Iterator[_Place]:
    """Yields a mark's place from each corner, and in proportion, since images differ in size."""
    (rows, columns), (x, y) = image.shape, mark.box[:2]
    for right, bottom in product((0, 1), repeat=2):
        yield (right, bottom), (x - right * columns) // _PLACE, (y - bottom * rows) // _PLACE
    yield None, x * _PLACES_ACROSS // columns, y * _PLACES_ACROSS // rows


def _odds_of(example: Example, profile: Profile) -> list[list[float]]:
    assert example.features
    alphabets = profile.alphabets_at(example.station, example.features.alphabet)
    return [starting_odds(mark, alphabets) for mark in example.features.marks]


def _can_teach(example: Example, profile: Profile) -> bool:
    features = example.features
    if not (example.side and features and features.model == profile.model):
        return False
    return bool(features.marks and features.marks[0].features)


def _hardest(examples: list[Example], profile: Profile) -> list[Example]:
    """Keeps a bounded number: up to half that are not plain, so that a rare convention stays."""

    def is_plain(example: Example) -> bool:
        named = [each for pair in _odds_of(example, profile) for each in pair if each > 0]
        return len(named) == 1 and named[0] > _PLAIN

    kinds: tuple[list[Example], list[Example]] = ([], [])
    for example in examples:
        kinds[is_plain(example)].append(example)
    return [each for kind in kinds for each in kind[:: 1 + 2 * len(kind) // _MOST_IMAGES]]


def _fit(marks: _Marks) -> Array:
    """Gives, for each fold, the weights that add to the odds of left and of right."""
    # Features share a large common part, which would make every mark seem alike.
    mean = marks.inputs.mean(0)
    mean[-FLAGS:] = 0
    x = marks.inputs - mean
    scale = np.full_like(mean, _FLAG_SCALE)
    scale[:-FLAGS] = 1 / (np.linalg.norm(x[:, :-FLAGS], axis=1).mean() + 1e-6)
    x *= scale

    # The columns say for each fold whether a mark is a marker, and then which side it names.
    read = len(set(marks.image[marks.own > _READ])) / len(set(marks.image))
    spread = np.interp(read, (0.4, 0.95), _SPREADS[::-1])
    spreads = np.repeat(np.array([spread, _SIDE_SPREAD * spread], np.float32), FOLDS)
    taught = marks.weight[:, None] * (marks.fold[:, None] != np.arange(FOLDS))
    own, other, sign = marks.own[:, None], marks.other[:, None], marks.sign[:, None]
    spare, (as_read, _) = marks.spare[:, None], _chances(own, other)
    free = np.ones((x.shape[1], 2 * FOLDS), np.float32)
    free[-FLAGS:, FOLDS:] = 0  # a side for every mark could only come from there being more of it

    w, momentum, squares = (np.zeros_like(free) for _ in range(3))
    for step in range(1, _STEPS + 1):  # Adam, with one rate for all the weights of a column
        marker, side = np.split(x @ w, 2, axis=1)
        unmarked = float(np.interp(step, (0, _STEPS / 2), _UNMARKED))
        odds = own + marker + sign * side, other + marker - sign * side
        needed = np.where(spare, -np.inf, odds)
        to_own, to_other = _pull(needed[0], needed[1], marks.image, unmarked)
        names, goes_against = _chances(*odds)
        # A spare mark is kept from becoming more of a letter than the reader found it.
        to_own += spare * np.minimum(as_read - names, 0)
        to_other -= spare * goes_against
        pulls = np.hstack([taught * (to_own + to_other), taught * (to_own - to_other) * sign])
        gradient = (x.T @ pulls - w / spreads**2) * free
        momentum = 0.8 * momentum + 0.2 * gradient
        squares = 0.95 * squares + 0.05 * (gradient**2).mean(0)
        rate = _RATE * (1 - step / (_STEPS + 1))
        w += rate * momentum / np.sqrt(squares / (1 - 0.95**step) + 1e-12)

    w *= scale[:, None]
    w[-1] -= mean @ w
    marker, side = np.split(w.T, 2)
    return np.stack([marker - side, marker + side], axis=1)


def _kinds(markers: Array) -> tuple[Array, float]:
    """Groups markers by k-means. Gives the means, and a likeness that nearly all of them reach."""
    count = int(np.clip(len(markers) // (3 * _A_KIND), 1, _MOST_KINDS))
    means = markers[:: len(markers) // count][:count]
    for _ in range(10):
        nearest = (markers @ means.T).argmax(1)
        sizes = np.bincount(nearest)
        common = np.flatnonzero(sizes >= min(_A_KIND, sizes.max()))
        means = np.stack([markers[nearest == kind].mean(0) for kind in common])
        means /= np.linalg.norm(means, axis=1, keepdims=True)
    low, middle = np.percentile((markers @ means.T).max(1), (10, 50))
    return means, round(float(low - _SLACK * (middle - low)), 4)


def _as_tuples(rows: Array) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, np.round(rows.astype(float), 4).tolist()))


def _chances(own: Array, other: Array) -> tuple[Array, Array]:
    named, against = (np.exp(np.clip(each, -20, 12)) for each in (own, other))
    return named / (1 + named + against), against / (1 + named + against)


def _pull(
    own: Array, other: Array, owner: NDArray[np.int_], unmarked: float
) -> tuple[Array, Array]:
    """Gives the slope of each image's log likelihood in each mark's odds of its side and the other.

    Marks are independent, so the chances of none, one or several markers are sums and products of
    their odds.
    """
    firsts = np.flatnonzero(np.diff(owner, prepend=-1))
    named, against = (np.exp(np.clip(each, -20, 12).astype(float)) for each in (own, other))
    only_own, every = (
        np.multiply.reduceat(each, firsts)[owner] for each in (1 + named, 1 + named + against)
    )
    one_own, one_other = (np.add.reduceat(each, firsts)[owner] for each in (named, against))
    likelihood = (
        unmarked
        + one_own
        + _MARKED_TWICE * (only_own - 1 - one_own)
        + _MARKED_WRONGLY * one_other
        + _MARKED_BOTH * (every - only_own - one_other)
    )
    rest = _MARKED_BOTH * every / (1 + named + against)
    by_own = 1 - _MARKED_TWICE + (_MARKED_TWICE - _MARKED_BOTH) * only_own / (1 + named) + rest
    by_other = _MARKED_WRONGLY - _MARKED_BOTH + rest
    expected = 1 / (1 + named + against)
    return (
        (named * (by_own / likelihood - expected)).astype(np.float32),
        (against * (by_other / likelihood - expected)).astype(np.float32),
    )
