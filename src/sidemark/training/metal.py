"""Metal on or in the patient, which is as bright as a lead letter and sometimes shaped like one."""

import numpy as np
from numpy.random import Generator

from sidemark.training.lettering import pick
from sidemark.training.stamp import Spot, Stamp, oval


def metal_stamp(rng: Generator) -> Stamp:
    stamp = Stamp(lead=True)
    kinds = (_electrode, _bent_wire, _curled_wire, _screws, _clip, _bone_plate, _clutter)
    pick(rng, kinds)(stamp, rng)
    return stamp


def _electrode(stamp: Stamp, rng: Generator) -> None:
    radius = rng.uniform(0.2, 0.5)
    stamp.line(
        oval(0, -0.2, radius, radius * rng.uniform(0.5, 1)), rng.uniform(0.08, 0.3), closed=True
    )
    if rng.random() < 0.5:
        stamp.polygon(oval(0, -0.2, radius / 2.5, radius / 2.5))
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(np.full(14, rng.normal(0, 0.2)))
    path = np.cumsum(np.stack([np.cos(heading), np.sin(heading)], 1) * 0.35, 0) - (0, 0.2)
    wire = [(x, y) for x, y in path]
    stamp.line(wire[: rng.integers(2, 5)], rng.uniform(0.1, 0.35))
    stamp.line(wire, rng.uniform(0.03, 0.08))
    stamp.spots.append(Spot(0, 0, rng.uniform(0.8, 1.5)))


def _bent_wire(stamp: Stamp, rng: Generator) -> None:
    """A pin with its end turned over, far longer than a letter's stem."""
    for x in np.arange(pick(rng, (1, 1, 2))) * rng.uniform(0.4, 1.2):
        hook = (x + rng.uniform(0.1, 0.55), 0.5 + rng.normal(-0.1, 0.25))
        shaft = (x - 0.3 + rng.normal(0, 0.4), -rng.uniform(2.2, 5))
        stamp.line([shaft, (x - 0.3, 0.5), hook], rng.uniform(0.06, 0.25))
    stamp.spots += [Spot(0, 0, 1, tempting=True), Spot(0, shaft[1] / 2, -shaft[1], tempting=True)]


def _curled_wire(stamp: Stamp, rng: Generator) -> None:
    """A short pin, suture or fragment, whose strokes wander as no letter's do."""
    turns = rng.normal(0, 0.22, 14)
    turns[rng.choice(14, rng.integers(2, 5), replace=False)] += rng.choice([-1.3, 1.3])
    turns[:3] += rng.choice([-0.8, 0.8])
    heading = np.cumsum(turns)
    path = np.cumsum(np.stack([np.cos(heading), np.sin(heading)], 1), 0)
    path = (path - (path.min(0) + path.max(0)) / 2) / np.ptp(path, axis=0).max()
    stamp.line([(x, y) for x, y in path], rng.uniform(0.05, 0.18))
    stamp.spots.append(Spot(0, 0, rng.uniform(0.75, 1.2), tempting=True))


def _clip(stamp: Stamp, rng: Generator) -> None:
    """A safety pin, a spring or a staple: two legs at a sharp angle, from a coil or a knot."""
    width, spread = rng.uniform(0.05, 0.14), rng.uniform(0.15, 0.75)
    for angle in (0, spread):
        length = rng.uniform(0.7, 1.3)
        stamp.line(
            [(-0.2, 0.4), (-0.2 + length * np.sin(angle), 0.4 - length * np.cos(angle))], width
        )
    radius = rng.uniform(0.05, 0.2)
    stamp.line(oval(-0.2, 0.4, radius, radius), width, closed=True)
    if rng.random() < 0.5:
        stamp.polygon(oval(-0.2, -0.5, *rng.uniform(0.08, 0.22, 2)))
    stamp.spots.append(Spot(0, 0, rng.uniform(0.85, 1.25), tempting=True))


def _screws(stamp: Stamp, rng: Generator) -> None:
    """Two screws or pins that nearly meet. A letter's arms join, and have no heads."""
    angle, width = rng.normal(np.pi / 2, 0.3), rng.uniform(0.07, 0.18)
    corner, headed = np.array([-0.3, 0.45]), rng.random(2) < 0.6
    for heading, length, has_head in zip(
        (0, angle), (1, rng.uniform(0.4, 0.9)), headed, strict=True
    ):
        along = np.array([np.sin(heading), -np.cos(heading)])
        gap = width + rng.uniform(0.07, 0.2) * (1 if headed.any() else 2) if heading else 0
        start, end = corner + along * gap + rng.normal(0, 0.03, 2), corner + along * length
        stamp.line([tuple(start), tuple(end)], width * rng.uniform(0.7, 1.2))
        if has_head:
            stamp.polygon(oval(*end, *width * rng.uniform(1.05, 1.6, 2)))
    stamp.spots.append(Spot(0, 0, rng.uniform(0.9, 1.15), tempting=True))
    stamp.uncut = True


def _bone_plate(stamp: Stamp, rng: Generator) -> None:
    length, width = rng.uniform(1.8, 5), rng.uniform(0.1, 0.25)
    stamp.line([(-0.3, 0.5), (-0.3 + rng.normal(0, 0.2), -length)], width * rng.uniform(1, 1.8))
    for y in np.arange(0.45, -length, -rng.uniform(0.5, 1.4)):
        tip = np.array([rng.uniform(0.4, 1.4), y + rng.normal(0, 0.15)])
        stamp.line([(-0.4, y), tuple(tip)], width * 0.7)
        for x, down in np.linspace((0, y), tip, 7):
            stamp.line([(x, down - width * 0.6), (x + 0.03, down + width * 0.6)], 0.04)
    stamp.spots += [Spot(0, 0, 1, tempting=True), Spot(0, -length / 3, min(length, 2))]


def _clutter(stamp: Stamp, rng: Generator) -> None:
    """Clips, fasteners, jewellery and fragments."""
    for _ in range(rng.integers(1, 5)):
        x, y = rng.normal(0, 0.35, 2)
        if rng.random() < 0.5:
            shape = oval(x, y, *rng.uniform(0.1, 0.55, 2))
            stamp.line(shape[: pick(rng, (28, 28, 18))], rng.uniform(0.05, 0.25))
        else:
            shape = oval(x, y, *rng.uniform(0.08, 0.45, 2))[:: rng.integers(3, 8)]
            stamp.polygon([(a + rng.normal(0, 0.07), b + rng.normal(0, 0.07)) for a, b in shape])
    stamp.spots.append(Spot(0, 0, rng.uniform(0.8, 1.4)))
