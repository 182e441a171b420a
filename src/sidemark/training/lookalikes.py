"""Simulates the text, icons and metal that are taken for a side letter and are none."""

import re

import numpy as np
from numpy.random import Generator

from sidemark.training.glyphs import CAP_HEIGHT, Typeface
from sidemark.training.lettering import (
    Point,
    Spot,
    Stamp,
    oval,
    pick,
    rectangle,
    remark,
    text_width,
    window_caption,
    write,
)


def metal_stamp(rng: Generator) -> Stamp:
    stamp = Stamp(lead=True)
    kinds = (_electrode, _bent_wire, _curled_wire, _screws, _clip, _bone_plate, _clutter)
    pick(rng, kinds)(stamp, rng)
    return stamp


def lookalike_stamp(faces: list[Typeface], rng: Generator) -> Stamp:
    if rng.random() < 0.55:
        stamp = Stamp(lead=rng.random() < 0.2)
        lettering = pick(rng, [_text] * 13 + [_caption] * 6 + [_monogram] * 2 + [_trademark])
        lettering(stamp, pick(rng, faces), rng)
        if rng.random() < 0.2:
            x0, y0, x1, y1 = stamp.bounds()
            stamp.back_with(rectangle(x0 - 0.2, y0 - 0.3, x1 + 0.2, y1 + 0.3))
        return stamp
    if rng.random() < 0.45:
        return metal_stamp(rng)
    if rng.random() < 0.4:
        stamp = Stamp(lead=False)
        pick(rng, (_lettered_flip_icon, _label_box))(stamp, pick(rng, faces), rng)
        return stamp
    stamp = Stamp(lead=rng.random() < 0.2)
    drawings = (_pointer, _pointer, _star, _ruler, _flip_icon, _frame_corner, _ideograms)
    pick(rng, drawings)(stamp, rng)
    return stamp


def bystander_stamp(faces: list[Typeface], rng: Generator) -> Stamp:
    """Draws what lies beside a marker by chance. It holds no L or R, which would need an answer."""
    kind, stamp = rng.random(), Stamp(lead=False)
    if kind < 0.25:
        return metal_stamp(rng)
    if kind < 0.4:  # a coin or a ball, for scale
        stamp.lead = True
        stamp.polygon(oval(0, 0, *[rng.uniform(0.5, 2)] * 2))
        stamp.spots.append(Spot(0, 0, 1))
    elif kind < 0.5:
        pick(rng, (_pointer, _star, _ruler))(stamp, rng)
    else:
        face, gap = pick(rng, faces), rng.uniform(0.05, 0.2)
        for y in pick(rng, ((0,), (0,), (0, 1.5))):
            text = re.sub("[LR]", "", f"{remark(rng)} {remark(rng)}")
            write(stamp, face, text, (rng.uniform(-4, -1), y), 1, gap)
    return stamp


def arrow(stamp: Stamp, centre: Point, rng: Generator) -> None:
    angle = pick(rng, (-np.pi / 2, rng.uniform(0, 2 * np.pi)))
    along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    head, width = rng.uniform(0.25, 0.6), rng.uniform(0.05, 0.22)
    tip = centre + along * 0.5
    barbs = [tip - along * head + across * head * side * rng.uniform(0.6, 0.9) for side in (1, -1)]
    outline = [(x, y) for x, y in (barbs[0], tip, barbs[1])]
    if rng.random() < 0.5:
        stamp.polygon(outline)
    else:
        stamp.line(outline, width)
    stamp.line([tuple(tip - along * width), tuple(tip - along * rng.uniform(0.9, 2.5))], width)
    x, y = tip - along * head / 2
    stamp.spots.append(Spot(x, y, 1.8 * head))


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
    """Draws a pin with its end turned over, far longer than a letter's stem."""
    for x in np.arange(pick(rng, (1, 1, 2))) * rng.uniform(0.4, 1.2):
        hook = (x + rng.uniform(0.1, 0.55), 0.5 + rng.normal(-0.1, 0.25))
        shaft = (x - 0.3 + rng.normal(0, 0.4), -rng.uniform(2.2, 5))
        stamp.line([shaft, (x - 0.3, 0.5), hook], rng.uniform(0.06, 0.25))
    stamp.spots += [Spot(0, 0, 1, tempting=True), Spot(0, shaft[1] / 2, -shaft[1], tempting=True)]


def _curled_wire(stamp: Stamp, rng: Generator) -> None:
    """Draws a short pin, suture or fragment, whose strokes wander as no letter's do."""
    turns = rng.normal(0, 0.22, 14)
    turns[rng.choice(14, rng.integers(2, 5), replace=False)] += rng.choice([-1.3, 1.3])
    turns[:3] += rng.choice([-0.8, 0.8])
    heading = np.cumsum(turns)
    path = np.cumsum(np.stack([np.cos(heading), np.sin(heading)], 1), 0)
    path = (path - (path.min(0) + path.max(0)) / 2) / np.ptp(path, axis=0).max()
    stamp.line([(x, y) for x, y in path], rng.uniform(0.05, 0.18))
    stamp.spots.append(Spot(0, 0, rng.uniform(0.75, 1.2), tempting=True))


def _clip(stamp: Stamp, rng: Generator) -> None:
    """Draws a safety pin, spring or staple: two legs at a sharp angle, from a coil or knot."""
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
    """Draws two screws or pins that nearly meet. A letter's arms join, and have no heads."""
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


def _text(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    gap = rng.uniform(0.05, 0.25)
    for y in pick(rng, ((0,), (0,), (0, 1.5), (-1.6, 0, 1.6))):
        text = " ".join(remark(rng) for _ in range(pick(rng, (1, 1, 2))))
        start = -min(text_width(face, text, 1, gap) * rng.uniform(0.3, 0.7), 3.5)
        write(stamp, face, text, (start, y), 1, gap)
    stamp.embolden(int(stamp.lead and rng.random() < 0.5))


def _caption(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    text, gap = window_caption(rng), rng.uniform(0.06, 0.2)
    if stacked := rng.random() < 0.12:  # only the width above it tells this level from a marker
        text = f"L {rng.integers(20, 4096)}"
    before = text[: max(text.find("L"), 0)]
    write(stamp, face, text, (-text_width(face, before, 1, gap) - 0.5, 0), 1, gap)
    if stacked:
        start = (rng.uniform(-0.9, -0.5), pick(rng, (-1, -1, 1)) * rng.uniform(1.3, 1.7))
        write(stamp, face, f"W {rng.integers(100, 4096)}", start, 1, gap)
        stamp.uncut = True
    elif rng.random() < 0.5:
        write(stamp, face, remark(rng), (rng.uniform(-4, 0), pick(rng, (-1.6, 1.6))), 1, gap)


def _trademark(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    """Draws a ringed R like many markers, but small and raised at the end of a name."""
    name, height, size = remark(rng), rng.uniform(1.3, 2), rng.uniform(0.45, 0.7)
    start = -text_width(face, name, height, 0.1) - size * rng.uniform(1, 1.5)
    write(stamp, face, name, (start, rng.uniform(-0.2, 0.45) * height), height, 0.1)
    stamp.spots.clear()
    write(stamp, face, "R", (-text_width(face, "R", size, 0) / 2, 0), size, 0)
    stamp.line(oval(0, 0, 0.9 * size, 0.9 * size), 0.06, closed=True)


def _monogram(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    """Draws a logo of two equal capitals, aslant. One right under the other is an initial."""
    pair = rng.permutation(["L", "R"]).tolist()
    x, y = rng.uniform(0.65, 1.15), rng.uniform(0.4, 0.95) * pick(rng, (1, 1, -1))
    if rng.random() < 0.15:
        pair[rng.integers(2)] = pick(rng, "ABCHKMNPVWX")
    write(stamp, face, pair[0], (-text_width(face, pair[0], 1, 0) / 2, 0), 1, 0)
    if outlined := rng.random() < 0.5:
        stamp.embolden(int(rng.integers(3)))
        inside = stamp.ink
        stamp.hollow(255)
    start = (x - text_width(face, pair[1], 1, 0) / 2, y)
    write(stamp, face, pair[1], start, rng.uniform(0.88, 1.15), 0)
    if rng.random() < 0.65:
        x0, y0, x1, y1 = stamp.bounds()
        margin = rng.uniform(0.15, 0.5)
        corners = rectangle(x0 - margin, y0 - margin, x1 + margin, y1 + margin)
        stamp.back_with(corners, int(rng.integers(130, 256)))
        stamp.lead = stamp.cut_out = stamp.lead or outlined
        if outlined:  # one letter lighter than the ground, and the other darker
            stamp.plate = np.maximum(np.asarray(stamp.plate), inside)
        if rng.random() < 0.3:
            stamp.line(corners, rng.uniform(0.04, 0.12), closed=True)


def _pointer(stamp: Stamp, rng: Generator) -> None:
    arrow(stamp, (0, 0), rng)


def _star(stamp: Stamp, rng: Generator) -> None:
    """Draws the asterisk or cross that flags a finding."""
    arms, width = int(rng.integers(3, 9)), rng.uniform(0.06, 0.22)
    for angle in np.arange(arms) * 2 * np.pi / arms:
        stamp.line([(0, 0), (0.5 * np.sin(angle), -0.5 * np.cos(angle))], width)
    stamp.spots.append(Spot(0, 0, rng.uniform(0.9, 1.3)))


def _ruler(stamp: Stamp, rng: Generator) -> None:
    width, tick, pitch = rng.uniform(0.03, 0.12), rng.uniform(0.25, 0.9), rng.uniform(0.3, 1.8)
    stamp.line([(-0.3, 0.5), (-0.3, -5)], width)
    for number, y in enumerate(np.arange(0.5, -5, -pitch)):
        stamp.line([(-0.3, y), (-0.3 + (tick if number % 5 == 0 else 0.6 * tick), y)], width)
    stamp.spots += [Spot(0, 0, 1, tempting=True), Spot(0, -pitch, 1)]


def _flip_icon(stamp: Stamp, rng: Generator) -> None:
    width = rng.uniform(0.04, 0.14)
    if rng.random() < 0.5:
        gap, reach = rng.uniform(0.06, 0.2), rng.uniform(0.45, 0.8)
        for side in (1, -1):
            triangle = [
                (side * gap, -0.5),
                (side * gap, 0.5),
                (side * reach, pick(rng, (0.5, 0.5, 0))),
            ]
            stamp.line(triangle, width, closed=True)
            if rng.random() < 0.4:
                stamp.polygon(triangle)
    else:
        bend = (
            oval(0, 0, 0.5, 0.5)[: rng.integers(9, 23)]
            if rng.random() < 0.6
            else [(0, -0.5), (0, 0.4)]
        )
        stamp.line([*bend, (0.5, 0.4)] if len(bend) == 2 else bend, width)
        x, y = bend[0]
        stamp.polygon([(x - 0.25, y + 0.1), (x + 0.25, y + 0.1), (x, y - 0.3)])
    if rng.random() < 0.4:
        stamp.line(rectangle(-0.9, -0.9, 0.9, 0.9), width, closed=True)
    stamp.spots.append(Spot(0, 0, rng.uniform(0.8, 1.5)))


def _lettered_flip_icon(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    """Draws a console's sign for a flip or turn: an R with its reflection, or with an arrow."""
    width, half = rng.uniform(0.04, 0.12), text_width(face, "R", 1, 0) / 2
    write(stamp, face, "R", (-half, 0), 1, 0)
    kind, middle = rng.random(), 0.0
    if kind < 0.65:
        middle = pick(rng, (1, -1)) * (half + rng.uniform(0.03, 0.35))
        reflection = np.roll(stamp.ink[:, ::-1], round(2 * middle * CAP_HEIGHT), 1)
        stamp.ink = np.maximum(stamp.ink, reflection // pick(rng, (1, 1, 2)))
        if rng.random() < 0.6:
            stamp.line([(middle, -0.7), (middle, 0.7)], width)
    if kind > 0.45:
        radius = abs(middle) + rng.uniform(0.75, 1)
        bend = oval(middle, 0, radius, rng.uniform(0.75, 1))[pick(rng, (16, 16, 9)) : 27]
        stamp.line(bend, width)
        for x, y in (bend[0], bend[-1])[: 1 + (kind < 0.85)]:
            stamp.polygon([(x - 0.22, y - 0.1), (x + 0.22, y - 0.1), (x, y + 0.3)])
    if rng.random() < 0.5:
        box = stamp.bounds() + rng.uniform(0.1, 0.3) * np.array([-1, -1, 1, 1])
        if rng.random() < 0.5:
            stamp.back_with(rectangle(*box))
        else:
            stamp.line(rectangle(*box), width, closed=True)
    stamp.uncut = True


def _label_box(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    """Draws a grey label, of which a mask or its own shadow may leave only two edges."""
    right, top = (
        rng.uniform(1.8, 5, 2) * (1, -1)
        if rng.random() < 0.7
        else rng.uniform(0.5, 1.5, 2) * (1, -1)
    )
    stamp.polygon(rectangle(-0.35, top, right, 0.5), int(rng.integers(90, 256)))
    if max(right, -top) > 1.8 and rng.random() < 0.7:
        stem, foot = rng.uniform(0.04, 0.35, 2)
        stamp.erase(rectangle(stem - 0.35, top - 0.2, right + 0.2, 0.5 - foot))
        if rng.random() < 0.5:
            write(stamp, face, remark(rng), (stem + 0.1, -0.5), rng.uniform(0.4, 0.9), 0.1)
            stamp.spots.clear()
    stamp.spots.append(Spot(0, 0, 1, tempting=True))
    stamp.uncut = True


def _frame_corner(stamp: Stamp, rng: Generator) -> None:
    """Draws the corner of a crop mark, with thin equal arms, or of a frame, whose arms run on."""
    if rng.random() < 0.15:
        stamp.line([(-0.5, -0.5), (-0.5, 0.5), (0.5, 0.5)], rng.uniform(0.03, 0.07))
    else:
        far = rng.uniform(2.2, 6, 2)
        corners = rectangle(-0.35, -far[0], far[1], 0.5)
        stamp.line(corners, rng.uniform(0.04, 0.3), closed=True)
    stamp.spots.append(Spot(0, 0, 1, tempting=True))


def _ideograms(stamp: Stamp, rng: Generator) -> None:
    width = rng.uniform(0.05, 0.11)
    for x in np.arange(-rng.integers(0, 3), rng.integers(1, 3)) * 1.2:
        for _ in range(rng.integers(4, 9)):
            ends = rng.uniform(-0.5, 0.5, (2, 2))
            if (axis := int(rng.integers(5)) // 2) < 2:
                ends[:, axis], ends[:, 1 - axis] = ends[0, axis], rng.uniform(0.1, 0.5, 2) * (1, -1)
            stamp.line([(x + across, down) for across, down in ends], width)
        stamp.spots.append(Spot(x, 0, 1))
