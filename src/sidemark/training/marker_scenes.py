"""Puts stamps on patches of real radiographs, cuts them at edges, and knows the right answers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import cv2
import numpy as np
from numpy.random import Generator

from sidemark.dicom.radiograph import Gray
from sidemark.laterality.witnesses import Box
from sidemark.training.glyphs import CAP_HEIGHT, Typeface
from sidemark.training.labels import Example
from sidemark.training.lettering import SIZE, Spot, Stamp, pick
from sidemark.training.lookalikes import bystander_stamp, lookalike_stamp
from sidemark.training.marker_stamps import marker_stamp
from sidemark.training.processing import blurred, degraded, log_uniform, turned
from sidemark.vision.inputs import Floats, letter_crop, scaled
from sidemark.vision.letters import NO_LETTER
from sidemark.vision.rows import GOES_ON, Meaning, meaning_of, spelt

_SMALLEST_LEGIBLE = 6.8
"""Pixels of letter height."""
_MOST_TRIES = 10
_CROWDED, _MOST_COVERED = 0.16, 0.15
"""The share of patches with something else beside the marker, and how much of it that may hide."""
_ALONE, _NO_ROW = 0.06, 0.12
"""How often the speller is shown a lone letter, and no letter, which a reader may take for rows."""
_PIECES = {("R", True): 0.2, ("R", False): 0.08, ("L", True): 0.025, ("L", False): 0.025}
"""How often a piece of a letter is shown in its place, by letter and whether it is cut out."""


@dataclass(frozen=True)
class Edge:
    normal: Floats
    offset: float

    def clearance(self, point: tuple[float, float]) -> float:
        return float(self.offset - self.normal @ point)

    def hides(self, points: Floats) -> Floats:
        depth = points[..., 0] * self.normal[0] + points[..., 1] * self.normal[1] - self.offset
        return np.asarray(np.clip(depth + 0.5, 0, 1), np.float32)


def with_edges(
    values: Floats, at: tuple[float, float], height: float, rng: Generator
) -> tuple[Floats, list[Edge]]:
    """Gives a patch up to two edges near something `height` tall at a point."""
    edges = [_edge(at, height, rng) for _ in range(pick(rng, (0, 0, 0, 0, 0, 1, 1, 1, 1, 2)))]
    for edge in edges:
        values = _collimated(values, edge, _grid(len(values)), height, rng)
    return values, edges


@dataclass(frozen=True)
class Target:
    """Holds a letter in a patch, in the patch's pixels. None stands for not known."""

    x: float
    y: float
    height: float
    letter: str
    mirrored: bool | None = None
    visible: float | None = None
    """The share of its ink that no edge hides."""
    optional: bool = False
    """Cut so far, or in such a word, that "no letter" is as good. Another letter is still wrong."""
    starts_row: bool | None = None
    """Other characters of its size follow it with no space between."""
    direction: tuple[float, float] = (1, 0)
    """In which it is read."""


def is_background(example: Example) -> bool:
    """Says whether stamps may go on an image. A marker with no box could be anywhere."""
    return bool(example.boxes) or example.marker == "none"


class MarkerScenes:
    def __init__(self, images: list[tuple[Example, Gray]], faces: list[Typeface]) -> None:
        self._faces = faces
        self._backgrounds = [
            (pixels, [box for _, box in example.boxes])
            for example, pixels in images
            if is_background(example)
        ]

    def draw(
        self, size: int, at: tuple[float, float], height: float, rng: Generator, markers: float
    ) -> tuple[Gray, Target, list[Target]]:
        """Gives a patch, the thing `height` tall at a point in it, and every side letter.

        `markers` is the share of patches that hold a marker and not a look-alike.
        """
        make = marker_stamp if rng.random() < markers else lookalike_stamp
        while not (stamp := make(self._faces, rng)).inner_spots:
            pass
        focus = _focus(stamp, rng)
        matrix = _pose(stamp, focus, at, height, rng)
        pixels, edges = self._scene(stamp, focus, matrix, size, rng)
        return pixels, _answer(focus, stamp, matrix, edges), _letters(stamp, matrix, edges)

    def row(
        self, size: int, at: tuple[float, float], height: float, rng: Generator
    ) -> tuple[Gray, str]:
        """Gives a patch and the text of a level row that starts with an L or R at a point.

        Now and then something else is there, and the text is empty.
        """
        is_row, spots = rng.random() > _NO_ROW, list[Spot]()
        while not spots:
            make = marker_stamp if rng.random() < (0.75 if is_row else 0.3) else lookalike_stamp
            stamp = make(self._faces, rng)
            firsts = [s for s in stamp.inner_spots if s.character in ("L", "R")]
            firsts = [s for s in firsts if not stamp.joined_to(s, -1)]
            if is_row:
                spots = [s for s in firsts if stamp.joined_to(s, 1) or rng.random() < _ALONE]
            else:
                spots = [s for s in stamp.inner_spots if s not in firsts]
        focus = pick(rng, spots)
        matrix = _pose(stamp, focus, at, height, rng)
        if not is_row:
            return self._scene(stamp, focus, matrix, size, rng)[0], ""
        pixels, edges = self._scene(stamp, focus, matrix := _levelled(matrix, at), size, rng)
        end = Edge(np.array([1, 0], np.float32), size - 0.3 * height)
        shown, whole = (_row(focus, stamp, matrix, each) for each in ([*edges, end], edges))
        return pixels, shown + GOES_ON * (shown != whole)

    def _scene(
        self, stamp: Stamp, focus: Spot, matrix: Floats, size: int, rng: Generator
    ) -> tuple[Gray, list[Edge]]:
        at, height = tuple(matrix @ (focus.x, focus.y, 1)), focus.height * _scale(matrix)
        background = partial(self.background, size, height, rng)
        values = _printed(stamp, matrix, size, background, at, height, rng)
        if rng.random() < 0.1:
            values = 255 - values
        near, whole = (at, height), stamp.spots[0]
        if whole.letter == "R" and not focus.glyph and focus.height < whole.height:
            # What an edge leaves of an R is found in pieces, and one of them may be an L.
            near = tuple(matrix @ (whole.x, whole.y, 1)), 0.6 * height / focus.height
        framed, edges = with_edges(values, *near, rng)
        if stamp.uncut or _is_stranded(focus, stamp, matrix, edges):
            framed, edges = values, []
        if rng.random() < _CROWDED:
            framed = self._crowded(framed, at, max(height, whole.height * _scale(matrix)), rng)
        # What is left of a cut letter needs the detail that a whole one could spare.
        sizes = (t.height * (t.visible or 0) ** 0.7 for t in _letters(stamp, matrix, edges))
        return degraded(framed, rng, min([height, *sizes]) / _SMALLEST_LEGIBLE), edges

    def _crowded(
        self, patch: Floats, at: tuple[float, float], height: float, rng: Generator
    ) -> Floats:
        """Adds a caption or metal that has nothing to do with the marker, and may touch it."""
        while not (stamp := bystander_stamp(self._faces, rng)).spots:
            pass
        own, angle = height * log_uniform(rng, 0.35, 1.1), rng.uniform(0, math.tau)
        reach = (height + own) / 2 * rng.uniform(0.9, 2.6)
        near = at[0] + reach * math.cos(angle), at[1] + reach * math.sin(angle)
        if not all(0 < each < len(patch) for each in near):
            return patch
        matrix = _pose(stamp, pick(rng, stamp.spots), near, own, rng)
        crowded = _printed(stamp, matrix, len(patch), lambda: patch, near, own, rng, tries=1)
        under = _around(at, height)
        changed = np.abs(crowded[under] - patch[under]) > 25
        return patch if changed.mean() > _MOST_COVERED else crowded

    def stamp(
        self, patch: Floats, at: tuple[float, float], height: float, rng: Generator
    ) -> tuple[Floats, list[Target]]:
        """Puts a marker or a look-alike on a square, and lists every side letter that shows."""
        make = marker_stamp if rng.random() < 0.9 else lookalike_stamp
        while not (stamp := make(self._faces, rng)).inner_spots:
            pass
        matrix = _pose(stamp, stamp.spots[0], at, height, rng)
        values = _printed(stamp, matrix, len(patch), lambda: patch, at, height, rng)
        letters = _letters(stamp, matrix, [])
        return values, [t for t in letters if min(t.x, t.y) > 0 and max(t.x, t.y) < len(patch)]

    def background(self, size: int, height: float, rng: Generator) -> Floats:
        for _ in range(20):
            pixels, boxes = pick(rng, self._backgrounds)
            span = size / height * max(pixels.shape) * log_uniform(rng, 0.012, 0.15)
            span = min(span, min(pixels.shape) - 2)
            x, y = (rng.uniform(span / 2, length - span / 2) for length in pixels.shape[::-1])
            if not any(_is_near(box, x, y, span) for box in boxes):
                patch = turned(letter_crop(pixels, x, y, span, size), rng).astype(np.float32)
                break
        else:
            patch = np.zeros((size, size), np.float32)
        if rng.random() < 0.6:
            level = patch.mean()
            patch = (patch - level) * log_uniform(rng, 0.5, 2.2) + level * rng.uniform(0.3, 1.2)
            patch += rng.uniform(0, 110) * (rng.random() < 0.3)
        if rng.random() < 0.2:  # grain under the marker, which a typed letter covers
            grain = blurred(rng.standard_normal((size, size), np.float32), rng.uniform(0.5, 1.5))
            patch += grain * log_uniform(rng, 3, 25)
        return np.clip(patch, 0, 255)


@cache
def _grid(size: int) -> Floats:
    return np.ascontiguousarray(np.indices((size, size)).T + 0.5, np.float32)


def _edge(at: tuple[float, float], height: float, rng: Generator) -> Edge:
    angle = np.pi / 2 * rng.integers(4) + rng.normal(0, 0.3) * (rng.random() < 0.35)
    normal = np.array([np.cos(angle), np.sin(angle)], np.float32)
    distance = rng.uniform(0, 0.5) if rng.random() < 0.5 else rng.uniform(0.45, 2.2)
    return Edge(normal, float(normal @ at + distance * height))


def _collimated(values: Floats, edge: Edge, grid: Floats, height: float, rng: Generator) -> Floats:
    hidden, kind = edge.hides(grid), rng.random()
    if kind < 0.55:
        return values * (1 - hidden)
    if kind > 0.8:
        hidden = blurred(hidden, height * rng.uniform(0.02, 0.15))
    values = values + hidden * (np.float32(pick(rng, (255, rng.uniform(20, 255)))) - values)
    if rng.random() < 0.6:
        values *= 1 - Edge(edge.normal, edge.offset + height * rng.uniform(0.05, 0.8)).hides(grid)
    return values


def _printed(
    stamp: Stamp,
    matrix: Floats,
    size: int,
    background: Callable[[], Floats],
    at: tuple[float, float],
    height: float,
    rng: Generator,
    tries: int = _MOST_TRIES,
) -> Floats:
    ink = _placed(stamp.ink, matrix, size)
    plate = None if stamp.plate is None else _placed(stamp.plate, matrix, size)
    under = _around(at, height)
    # A letter that nobody could see would teach the reader to see letters in bone.
    for _ in range(tries):
        patch = background()
        if stamp.lead:
            values = _exposed(patch, ink, plate, under, height, rng, cut_out=stamp.cut_out)
        else:
            values = _typed(patch, ink, plate, under, height, rng)
        if _is_legible(values[under], patch[under], ink[under]):
            break
    return values


def _around(at: tuple[float, float], height: float) -> tuple[slice, slice]:
    top, left = (max(0, int(centre - height / 2)) for centre in at[::-1])
    return slice(top, top + int(height) + 1), slice(left, left + int(height) + 1)


def _is_near(box: Box, x: float, y: float, span: float) -> bool:
    reach = span / 2 + 0.8 * (box[2] - box[0])
    return max(abs((box[0] + box[2]) / 2 - x), abs((box[1] + box[3]) / 2 - y)) < reach


def _focus(stamp: Stamp, rng: Generator) -> Spot:
    first, kind = stamp.inner_spots[0], rng.random()
    # The corner of a large letter passes for a small L, and so does a piece of a stencil.
    if first.glyph and rng.random() < _PIECES.get((first.letter, stamp.cut_out), 0.12):
        x, y = first.glyph.points[rng.integers(len(first.glyph.points))] * first.height / CAP_HEIGHT
        most = 0.38 if first.letter == "L" else 0.62
        return Spot(first.x + 0.8 * x, first.y + 0.8 * y, first.height * rng.uniform(0.22, most))
    if kind < 0.04:  # from afar, a marker and the bone or frame beside it pass for one large letter
        height = first.height * rng.uniform(2.8, 5)
        x, y = rng.normal(0, 0.3 * height, 2)
        return Spot(x, y, height)
    if kind < 0.09 and (corner := _holders_corner(stamp, rng)):
        return corner
    tempting = [spot for spot in stamp.inner_spots if spot.tempting and spot.letter == NO_LETTER]
    if first.letter != NO_LETTER and kind > (0.36 if tempting else 0.15):
        return first
    return pick(rng, tempting if tempting and rng.random() < 0.75 else stamp.inner_spots)


def _holders_corner(stamp: Stamp, rng: Generator) -> Spot | None:
    """Picks a corner of a plate, a box or a fitting, which has two arms as an L has."""
    shapes = stamp.ink if stamp.plate is None else stamp.plate
    corners = cv2.goodFeaturesToTrack(scaled(shapes, SIZE / 4), 12, 0.1, 3)
    if corners is None:
        return None
    height = rng.uniform(0.5, 1.2)
    x, y = (4 * pick(rng, list(corners))[0] - SIZE / 2) / CAP_HEIGHT + rng.normal(0, 0.25, 2)
    letters = (spot for spot in stamp.spots if spot.letter != NO_LETTER or spot.tempting)
    apart = all(math.hypot(spot.x - x, spot.y - y) > 0.75 * spot.height for spot in letters)
    return Spot(x, y, height) if apart else None


def _pose(
    stamp: Stamp, focus: Spot, at: tuple[float, float], height: float, rng: Generator
) -> Floats:
    """Draws the affine map from the stamp's capital heights to the patch's pixels."""
    angle = 0.0 if rng.random() < 0.6 else np.pi / 2 * rng.integers(4)
    if rng.random() < (0.5 if stamp.lead else 0.2):
        angle = rng.uniform(0, 2 * np.pi)
    elif stamp.lead or rng.random() < 0.15:
        angle += rng.normal(0, 0.15)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    mirror = -1 if rng.random() < (0.45 if stamp.lead else 0.35) else 1
    slant = rng.uniform(-0.3, 0) * (rng.random() < 0.06)
    shape = np.array(
        [[mirror * log_uniform(rng, 0.72 if stamp.lead else 0.8, 1.2), mirror * slant], [0, 1]]
    )
    # Exports that force a square image squash everything on it.
    squash = np.diag([log_uniform(rng, 0.5, 2) if rng.random() < 0.18 else 1, 1])
    linear = squash @ turn @ shape
    linear *= height / (focus.height * _scale(linear))
    return np.asarray(np.column_stack([linear, at - linear @ (focus.x, focus.y)]), np.float32)


def _levelled(matrix: Floats, at: tuple[float, float]) -> Floats:
    """Turns and mirrors a pose about a point, so that its rows read from left to right."""
    cos, sin = matrix[:, 0] / np.hypot(*matrix[:, 0])
    down = np.sign(np.linalg.det(matrix[:, :2]))
    turn = np.array([[cos, sin], [-sin * down, cos * down]])
    return np.asarray(turn @ matrix + np.outer(at - turn @ at, (0, 0, 1)), np.float32)


def _scale(linear: np.ndarray) -> float:
    """Gives the longer side of a letter that is one unit tall."""
    across, down = np.hypot(*linear[:, :2])
    return float(max(down, 0.75 * across))


def _placed(layer: Gray, matrix: Floats, size: int) -> Floats:
    shrink = 1
    while _scale(matrix) * shrink < 0.6 * CAP_HEIGHT and shrink < 8:
        layer, shrink = (
            np.asarray(cv2.resize(layer, None, None, 0.5, 0.5, cv2.INTER_AREA)),
            2 * shrink,
        )
    linear = matrix[:, :2] * shrink / CAP_HEIGHT
    shift = matrix[:, 2] - 0.5 - linear @ np.full(2, SIZE / shrink / 2 - 0.5)
    return cv2.warpAffine(layer, np.column_stack([linear, shift]), (size, size)) / np.float32(255)


def _is_legible(values: Floats, before: Floats, ink: Floats) -> bool:
    """Says whether ink stands out from its ground, at the coarseness of the smallest letters."""
    layers = values, values - before, ink
    seen, added, drawn = (cv2.resize(v, (10, 10), interpolation=cv2.INTER_AREA) for v in layers)
    drawn = drawn - drawn.mean()
    if drawn.std() < 0.01:
        return True
    signal = min(abs(np.mean(seen * drawn)), abs(np.mean(added * drawn))) / drawn.std()
    return bool(signal > max(11, 0.72 * seen.std()))


def _exposed(
    patch: Floats,
    ink: Floats,
    plate: Floats | None,
    under: tuple[slice, slice],
    height: float,
    rng: Generator,
    *,
    cut_out: bool,
) -> Floats:
    if plate is not None:
        holder = plate * rng.uniform(0.03, 0.35)
        ink = plate * (1 - ink) if cut_out else np.maximum(ink, holder)
    level, spread = (value.item() for value in cv2.meanStdDev(patch[under]))
    if level > 215:
        patch, level = patch * np.float32(215 / level), 215
    ink = blurred(ink, max(0.3, height * log_uniform(rng, 0.012, 0.06)))
    contrast = max((255 - level) * log_uniform(rng, 0.2, 1.3), 16 + 1.2 * spread)
    if rng.random() < 0.2:  # the beam fades towards the field's edge
        ramp = np.linspace(1, rng.uniform(0.2, 0.8), len(patch), dtype=np.float32)
        ink = ink * np.rot90(np.broadcast_to(ramp, ink.shape), int(rng.integers(4)))
    return np.minimum(patch + ink * (265 - patch) * np.float32(contrast / (265 - level)), 255)


def _typed(
    patch: Floats,
    ink: Floats,
    plate: Floats | None,
    under: tuple[slice, slice],
    height: float,
    rng: Generator,
) -> Floats:
    if plate is not None:
        shade = pick(rng, (0, 0, rng.uniform(0, 110), rng.uniform(60, 200), 255))
        opacity = pick(rng, (1, 1, 1, 0.6))
        patch = np.asarray(patch + plate * (shade - patch) * opacity, np.float32)
    level, spread = (value.item() for value in cv2.meanStdDev(patch[under]))
    value = 255.0 if rng.random() < 0.6 else min(255, level + log_uniform(rng, 20, 200) + spread)
    rimmed = plate is None and rng.random() < 0.35
    lost = value - level < 20 + spread
    if (lost and not rimmed) or (level > 90 + spread and rng.random() < 0.15):
        value, rimmed = rng.uniform(0, 0.3) * level, False
    if rimmed:
        reach = max(1, round(height * rng.uniform(0.03, 0.09)))
        shadow = reach if rng.random() < 0.5 else round(height * rng.uniform(0.08, 0.32))
        rim = np.roll(ink, (shadow, shadow), (0, 1))
        if rng.random() < 0.35 or lost:
            rim = np.asarray(cv2.dilate(ink, np.ones((2 * reach + 1,) * 2, np.uint8)))
        patch = patch * (np.float32(1) - rim)
    if height > 12 and rng.random() < 0.15:  # drawn without anti-aliasing
        ink = (ink > 0.35).astype(np.float32)
    return patch + ink * (np.float32(value) - patch)


def _is_stranded(focus: Spot, stamp: Stamp, matrix: Floats, edges: list[Edge]) -> bool:
    """Says whether an initial, or the L of LAT, passes for a marker, its neighbours hidden."""
    if not (edges and focus.glyph and focus.tempting and focus.letter == NO_LETTER):
        return False
    neighbours = (
        matrix @ (spot.x, spot.y, 1)
        for spot in stamp.spots
        if 0 < math.hypot(spot.x - focus.x, spot.y - focus.y) < 2 * max(spot.height, focus.height)
    )
    return all(any(edge.hides(centre) > 0.5 for edge in edges) for centre in neighbours)


def _answer(focus: Spot, stamp: Stamp, matrix: Floats, edges: list[Edge]) -> Target:
    """Gives what the reader should say of a spot.

    It sees a letter's neighbours too coarsely to tell LAT from L47. So it may take any word for its
    first letter, as long as it says that a row follows, which is then spelt.
    """
    if focus.character not in ("L", "R"):
        return _target(focus, matrix, edges)
    row = _row(focus, stamp, matrix, edges)
    starts_row = len(row) > 1
    if focus.letter != NO_LETTER:
        return replace(_target(focus, matrix, edges), starts_row=starts_row)
    is_first = not _neighbours(focus, -1, stamp, matrix, edges)
    if starts_row and is_first and meaning_of(row) is Meaning.OTHER:
        target = _target(replace(focus, letter=focus.character), matrix, edges)
        return replace(target, optional=True, starts_row=True)
    return _target(focus, matrix, edges)


def _row(first: Spot, stamp: Stamp, matrix: Floats, edges: list[Edge]) -> str:
    return spelt(first.character + _neighbours(first, 1, stamp, matrix, edges))


def _neighbours(spot: Spot, step: int, stamp: Stamp, matrix: Floats, edges: list[Edge]) -> str:
    """Gives the characters that show after a spot in its row, or for a step of -1 before it."""
    other = stamp.joined_to(spot, step)
    if not other or any(edge.hides(matrix @ (other.x, other.y, 1)) > 0.5 for edge in edges):
        return ""
    return other.character + _neighbours(other, step, stamp, matrix, edges)


def _letters(stamp: Stamp, matrix: Floats, edges: list[Edge]) -> list[Target]:
    return [_target(spot, matrix, edges) for spot in stamp.spots if spot.letter != NO_LETTER]


def _target(spot: Spot, matrix: Floats, edges: list[Edge]) -> Target:
    x, y = matrix @ (spot.x, spot.y, 1)
    letter, visible, optional = spot.letter, 1.0, False
    if edges and spot.glyph and letter != NO_LETTER:
        ink = spot.glyph.points
        points = ink * (spot.height / CAP_HEIGHT) @ matrix[:, :2].T + np.array([x, y], np.float32)
        shown = np.max([edge.hides(points) for edge in edges], axis=0) < 0.5
        visible = float(shown.mean())
        # An L that has lost an arm is a bar, however much of its ink remains. Any large piece of
        # an R is taught as an R, so that none is taken for an L.
        least = {"L": 0.27, "R": 0.35}.get(letter, 0.65)
        extent = (0.42 if letter == "R" else 0.5, 0.4)
        optional = visible < least or bool(
            (np.ptp(ink[shown], axis=0) < extent * np.ptp(ink, axis=0)).any()
        )
    mirrored = bool(matrix[0, 0] * matrix[1, 1] < matrix[0, 1] * matrix[1, 0])
    height, direction = spot.height * _scale(matrix), matrix[:, 0] / np.hypot(*matrix[:, 0])
    return Target(x, y, height, letter, mirrored, visible, optional, direction=tuple(direction))
