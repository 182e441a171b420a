"""Simulates side markers as hospitals make them, with their rings, boxes, plates and beads.

Material, content, layout and holder vary independently.
"""

import string

import cv2
import numpy as np
from numpy.random import Generator

from sidemark.training.glyphs import (
    CAP_HEIGHT,
    Typeface,
    arched,
    cut_letter,
    pixelated,
    slanted,
    solid,
    splayed,
    stencilled,
)
from sidemark.training.lettering import (
    SIDE_WORDS,
    SIZE,
    VIEWS,
    Point,
    Spot,
    Stamp,
    joined_code,
    oval,
    pick,
    rectangle,
    remark,
    rounded,
    staff_code,
    text_width,
    write,
)
from sidemark.training.lookalikes import arrow
from sidemark.vision.letters import NO_LETTER

_PI, _EL = "П", "Л"
# Weighted towards the characters most like an L or an R, whole or cut.
_OTHER_CHARACTERS = "PPPBBBAAKKFFFHHTTJJCCUUVVMNOQWXYZ777123344568890#%" + _PI * 14 + _EL * 30
# An I is a mere bar, which many look-alikes are too, so it needs more examples.
_OTHER_SIDES = (*"DDDDIIIIIIIIEEEEGGSS", "DX", "DX", "SIN", "SIN")


def encircle(stamp: Stamp, rng: Generator) -> None:
    """Puts a ring or an oval round all the letters, or a disc behind them."""
    x0, y0, x1, y1 = stamp.bounds()
    x, y = (x0 + x1) / 2 + rng.normal(0, 0.04), (y0 + y1) / 2 + rng.normal(0, 0.04)
    across = down = np.hypot(x1 - x0, y1 - y0) / 2 + rng.uniform(0.05, 0.75)
    if rng.random() < 0.3:
        across, down = (0.71 * length + rng.uniform(0.1, 0.7) for length in (x1 - x0, y1 - y0))
    if stamp.lead or rng.random() < 0.8:
        stamp.line(oval(x, y, across, down), rng.uniform(0.04, 0.18), closed=True)
        if stamp.lead or rng.random() < 0.3:
            return
    rim = rng.uniform(0.05, 0.25)
    stamp.back_with(oval(x, y, across + rim, down + rim))


def box(stamp: Stamp, rng: Generator) -> None:
    """Puts typed letters on a box, or in a frame."""
    x0, y0, x1, y1 = stamp.bounds()
    across, down = rng.uniform(0.03, 0.55), rng.uniform(0.08, 0.6)
    right = across * rng.uniform(0.5, 1.5) + rng.uniform(0, 2) * (rng.random() < 0.1)
    corners = _outline((x0 - across, y0 - down), (x1 + right, y1 + down), rng)
    outlined = min(across, down) > 0.18 and rng.random() < 0.35
    if outlined:
        stamp.line(corners, rng.uniform(0.03, 0.12), closed=True)
    if not outlined or rng.random() < 0.5:
        stamp.back_with(corners)


def fuse_with_bead_cup(stamp: Stamp, letter: str, rng: Generator) -> None:
    """Makes the bead cup part of a single letter: the bowl of an R, or in the corner of an L."""
    x0, _, x1, _ = stamp.bounds()
    radius = rng.uniform(0.27, 0.46)
    if letter == "R":
        x, y = x0 + radius + rng.uniform(0.05, 0.2), -0.5 + radius * rng.uniform(0.45, 0.85)
        stamp.erase(oval(x, y, radius, radius))
    else:
        x = x0 + (x1 - x0) * rng.uniform(0.25, 0.45) + radius
        y = rng.uniform(0.1, 0.32) - radius
    _bead_cup(stamp, (x, y), radius, rng)


def mount(stamp: Stamp, rng: Generator) -> None:
    """Adds a lead marker's holder and fittings, or the plate that its letters are cut from."""
    x0, y0, x1, y1 = stamp.bounds()
    if not stamp.cut_out and rng.random() < 0.36:
        radius = rng.uniform(0.2, 0.62)
        reach = radius - 0.15 + 0.8 * rng.random() ** 2
        x, y = (x0 + x1) / 2 + rng.normal(0, 0.08), pick(rng, (y0 - reach, y1 + reach, y1 + reach))
        if rng.random() < 0.15:
            x, y = pick(rng, (x0 - reach, x1 + reach)), rng.normal(0, 0.2)
        if rng.random() < 0.25:
            stamp.polygon(oval(x, y, radius, radius), int(rng.integers(120, 256)))
        else:
            _bead_cup(stamp, (x, y), radius, rng)
        stamp.spots.append(Spot(x, y, 2 * radius, tempting=rng.random() < 0.3))
        x0, y0, x1, y1 = stamp.bounds()
    if stamp.cut_out or rng.random() < 0.45:
        left, top, right, bottom = rng.uniform(0.1, 0.7) * rng.uniform(0.7, 1.4, 4)
        longer = rng.uniform(0.3, 2.5) * (rng.random() < 0.35)
        up, sideways = pick(rng, ((1, 0), (1, 0), (0, 1)))
        start = x0 - left - longer * sideways, y0 - top - longer * up
        corners = _plate(start, (x1 + right, y1 + bottom), rng, oblong=longer > 0)
        stamp.back_with(corners)
        if not stamp.cut_out and rng.random() < 0.25:
            stamp.line(corners, rng.uniform(0.03, 0.15), closed=True)
        if longer > 0.9 and up and rng.random() < 0.5:  # to hang it by
            stamp.erase(oval((x0 + x1) / 2, start[1] + 0.5, 0.25, 0.25))
    if rng.random() < 0.08:
        _fastening(stamp, (x0, y0), (x1, y1), rng)


def marker_stamp(faces: list[Typeface], rng: Generator) -> Stamp:
    """Draws an L or R, another alphabet's letter, or another character dressed like them."""
    stamp = Stamp(lead=rng.random() < 0.6)
    stamp.cut_out = stamp.lead and rng.random() < 0.22
    kind = rng.random()
    letter = pick(rng, "LR") if kind < 0.73 else pick(rng, _OTHER_SIDES)
    letter = NO_LETTER if kind > 0.91 else letter
    text = letter
    if letter == NO_LETTER:
        text = pick(rng, _OTHER_CHARACTERS)
    elif len(letter) > 1 or rng.random() < (0.1 if stamp.lead else 0.24):
        text = pick(rng, SIDE_WORDS[letter])
    plain = pick(rng, faces)
    face = _styled(plain, text, stamp, rng) if len(text) == 1 else plain
    bolder = pick(rng, (0, 0, 0, 1, 1, 2, 2) if stamp.lead else (0, 0, 0, 0, 0, 1))
    # A heavy R made bolder loses its counter, and would teach that any blob is an R.
    bolder = min(bolder, max(0, int((0.85 - face[text[0]].density) / 0.08)))
    gap = rng.uniform(0.03, 0.24) + bolder / 20
    write(stamp, face, text, (-text_width(face, text[0], 1, 0) / 2, 0), 1, gap, letter)
    joined = text in ("L", "R", "LT", "RT", "LEFT", "RIGHT") and rng.random() < 0.25
    if joined:
        link = pick(rng, "--/") * (rng.random() < (0.12 if len(text) < 3 else 0.7))
        code = link + joined_code(rng)
        _join_to_code(stamp, pick(rng, (plain, plain, pick(rng, faces))), code, gap, rng)
    stamp.embolden(bolder)
    if rng.random() < 0.04:
        stamp.hollow(pick(rng, (2, 255)))
    if not joined:
        _lay_out(stamp, text, (plain, pick(rng, faces)), gap, rng)
    if rng.random() < (0.12 if stamp.lead else 0.3):
        _annotate(stamp, pick(rng, (plain, pick(rng, faces))), rng)
    if stamp.lead:
        mount(stamp, rng)
    elif stamp.plate is None and rng.random() < 0.35:
        box(stamp, rng)
    if rng.random() < 0.06:
        _cross_with_wire(stamp, rng)
    return stamp


def _outline(start: Point, end: Point, rng: Generator) -> list[Point]:
    if rng.random() < 0.3:
        return rounded(*start, *end, rng.uniform(0.1, 0.6))
    return rectangle(*start, *end)


def _plate(start: Point, end: Point, rng: Generator, *, oblong: bool) -> list[Point]:
    """Outlines a rectangle, a disc, or a shape that was cut by hand or bought for fun."""
    kind = rng.random()
    if oblong or kind > 0.35:
        return _outline(start, end, rng)
    x, y = np.add(start, end) / 2
    radius = 0.45 * float(np.hypot(*np.subtract(end, start)))
    if kind < 0.22:
        return oval(x, y, radius, radius)
    corners = oval(0, 0, radius, radius)[:: pick(rng, (2, 4))]
    reaches = rng.uniform(1.05, 1.5, len(corners))
    return [(x + a * reach, y + b * reach) for (a, b), reach in zip(corners, reaches, strict=True)]


def _bead_cup(stamp: Stamp, centre: Point, radius: float, rng: Generator) -> None:
    """Draws the ring whose loose beads show whether the patient stood or lay."""
    stamp.line(oval(*centre, radius, radius), rng.uniform(0.04, 0.2), closed=True)
    bead = radius * rng.uniform(0.12, 0.24)
    heap = centre + rng.uniform(-0.4, 0.4, 2) * radius * (rng.random() < 0.6)
    for angle in rng.uniform(0, 2) + np.arange(pick(rng, (1, 3, 3, 3))) * 2.1:
        x, y = heap + 1.3 * bead * np.array([np.cos(angle), np.sin(angle)])
        stamp.polygon(oval(x, y, bead, bead))


def _fastening(stamp: Stamp, start: Point, end: Point, rng: Generator) -> None:
    """Draws a chain, a clip or a bracket beside the letters, which may be bent like an L."""
    side, height = pick(rng, (1, -1)), rng.uniform(0.8, 1.8)
    x, y = (end[0] + 0.9 if side > 0 else start[0] - 0.9) + rng.normal(0, 0.15), rng.normal(0, 0.5)
    kind, width = rng.random(), rng.uniform(0.05, 0.2)
    if kind < 0.3:
        for a, b in oval(x + side * height / 2, y, height, height)[:: pick(rng, (1, 2))]:
            stamp.polygon(oval(a, b, 0.08, 0.08))
    elif kind < 0.65:
        loop = rounded(x - 0.25, y - height, x + 0.25, y + height / 2, 0.25)
        stamp.line(loop[: rng.integers(16, 29)], width / 2)
        stamp.line([(x, y - 0.7 * height), (x + rng.normal(0, 0.1), y + height / 2)], width / 2)
    else:
        foot = (x + side * rng.uniform(0.2, 0.5), y + height / 2 + rng.normal(0, 0.2))
        stamp.line([(x + rng.normal(0, 0.3), y - 2 * height), (x, y + height / 2), foot], width)
    stamp.spots.append(Spot(x, y, height, tempting=True))


def _styled(face: Typeface, character: str, stamp: Stamp, rng: Generator) -> Typeface:
    """Gives the typeface, with one character as its material may shape it."""
    glyph = arched(face["L"], rng) if character in (_PI, _EL) else face[character]
    if character == _EL:
        glyph = splayed(glyph, rng)
    if character in "LR" and rng.random() < (0.45 if stamp.lead else 0.15):
        glyph = cut_letter(character, rng)
    if character == "R" and stamp.cut_out and rng.random() < 0.65:
        glyph = stencilled(glyph, rng)
    elif character == "R" and stamp.lead and rng.random() < 0.08:
        glyph = solid(glyph)
    elif rng.random() < (0.03 if stamp.lead else 0.15):
        glyph = slanted(glyph, rng.uniform(0.12, 0.35))
    elif not stamp.lead and rng.random() < 0.08:
        glyph = pixelated(glyph, int(rng.integers(7, 14)))
    return face | {character: glyph}


def _lay_out(
    stamp: Stamp, text: str, faces: tuple[Typeface, Typeface], gap: float, rng: Generator
) -> None:
    """Adds initials, a view, beads or a ring to the side. The first face is the side's own."""
    loose = stamp.lead and not stamp.cut_out
    if loose and rng.random() < (0.06 if text == "L" else 0.02):
        _expose_twice(stamp, rng)
    elif loose and text in ("L", "R") and rng.random() < 0.13:
        fuse_with_bead_cup(stamp, text, rng)
    if len(text) == 1 and rng.random() < (0.06 if stamp.lead else 0.25):
        encircle(stamp, rng)
    elif text == "L" and rng.random() < (0.3 if stamp.lead else 0.07):
        _sign_in_crook(stamp, faces[1], rng)
    elif len(text) < 3 and not stamp.lead and rng.random() < 0.25:
        _type_on(stamp, faces[0], gap, rng)
    elif rng.random() < (0.74 if stamp.lead else 0.25):
        signs = (*[_sign] * 7, _sign_beside, _sign_around, _sign_as_large)
        pick(rng, signs)(stamp, pick(rng, faces), rng)
        if stamp.lead and rng.random() < 0.25:  # a strong exposure runs the characters together
            stamp.embolden(1)
        if loose and rng.random() < 0.06:
            encircle(stamp, rng)


def _join_to_code(stamp: Stamp, face: Typeface, code: str, gap: float, rng: Generator) -> None:
    """Adds a staff code of about the letter's size, in its row and with no space between."""
    _, _, x1, y1 = stamp.bounds()
    height = 1.0 if rng.random() < 0.6 else rng.uniform(0.6, 1.08)
    x, y = x1 + gap, pick(rng, (0, y1 - height / 2))
    if rng.random() < 0.1:  # typed as a second annotation, over the letter's foot
        x -= gap + rng.uniform(0, 0.3) * (stamp.spots[-1].character == "L")
    narrow = rng.uniform(-0.04, 0.1) if rng.random() < 0.2 else gap
    for character in code:  # lead characters are glued on one by one
        write(stamp, face, character, (x, y + rng.normal(0, 0.04) * stamp.lead), height, 0)
        x += text_width(face, character, height, 0) + narrow


def _expose_twice(stamp: Stamp, rng: Generator) -> None:
    """Doubles the ink, as a plate used twice or two markers do. Two Ls can close into an R."""
    matrix = cv2.getRotationMatrix2D((SIZE / 2, SIZE / 2), rng.normal(0, 18), rng.uniform(0.7, 1.1))
    matrix[:, 2] = matrix[:, 2] + rng.uniform(-0.45, 0.45, 2) * CAP_HEIGHT
    stamp.ink = np.maximum(stamp.ink, cv2.warpAffine(stamp.ink, matrix, (SIZE, SIZE)))


def _sign(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    """Adds the technologist's initials or number, close to the letter and sometimes touching it."""
    x0, y0, x1, y1 = stamp.bounds()
    height = rng.uniform(0.3, 0.8) if rng.random() < 0.72 else rng.uniform(0.8, 1.1)
    place, gap = rng.random(), 0.02 + 0.33 * rng.random() ** 1.5
    # At the letter's own size, only being in a row with others tells an initial from a side.
    code = staff_code(rng, plain=height > 0.8 and place >= 0.5)
    while height > 0.8 and code[:2] in ("LT", "RT"):
        code = staff_code(rng)
    if height < 0.65 and rng.random() < 0.1:
        code = code[0]
    elif rng.random() < 0.05:
        code = code.lower()
    width, space = text_width(face, code, height, gap), 0.7 * rng.random() ** 1.8 - 0.09
    if place < 0.5:
        y = y1 + space + height / 2 if place < 0.41 else y0 - space - height / 2
        write(stamp, face, code, ((x0 + x1 - width) / 2 + rng.normal(0, 0.15), y), height, gap)
    elif place < 0.7:
        space += 0.35 * (height > 0.8 and not code.isdigit())
        x = x1 + space if place < 0.65 else x0 - space - width
        write(stamp, face, code, (x, pick(rng, (0, y1 - height / 2, y1, y0))), height, gap)
    else:
        x, y, step = 0.0, y1 + space + height / 2, (0.0, height * (1.05 + gap))
        if place > 0.85:  # down a diagonal
            step = (height * rng.uniform(0.3, 0.8), height * rng.uniform(0.7, 1.1))
            x = -step[0] * rng.uniform(0, 1)
        for row, character in enumerate(code):
            left = x + row * step[0] - text_width(face, character, height, 0) / 2
            write(stamp, face, character, (left, y + row * step[1]), height, 0)


def _sign_beside(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    """Stacks initials close beside the letter, upright or lying, so that they form one block."""
    x0, _, x1, _ = stamp.bounds()
    code, column = staff_code(rng), Stamp(stamp.lead)
    height = min(0.8, rng.uniform(0.85, 1.7) / len(code))
    if rng.random() < 0.35:
        write(column, face, code, (-text_width(face, code, height, 0.1) / 2, 0), height, 0.1)
        column.ink = np.rot90(column.ink, pick(rng, (1, 3))).copy()
    else:
        for row, character in enumerate(code):
            y = 1.12 * height * (row - (len(code) - 1) / 2)
            write(
                column, face, character, (-text_width(face, character, height, 0) / 2, y), height, 0
            )
    reach = column.bounds()[2] + 0.4 * rng.random() ** 2
    # The foot of an L leaves room above it.
    inward = rng.uniform(0, 0.3) * (stamp.spots[0].character == "L")
    x = pick(rng, (x1 + reach - inward, x1 + reach - inward, x0 - reach))
    y = rng.normal(0, 0.1) - inward
    shift = round(y * CAP_HEIGHT), round(x * CAP_HEIGHT)
    stamp.ink = np.maximum(stamp.ink, np.roll(column.ink, shift, (0, 1)))
    stamp.spots.append(Spot(x, y, height))


def _sign_around(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    """Puts a code's smaller characters on several sides of the letter."""
    x0, y0, x1, y1 = stamp.bounds()
    code, height, space = staff_code(rng), rng.uniform(0.35, 0.7), 0.45 * rng.random() ** 1.5
    level = pick(rng, (0, 0, y1 - height / 2, y0 + height / 2))
    sides = [0, 1, 2] if rng.random() < 0.65 else rng.permutation(4)
    for character, side in zip(code, sides, strict=False):
        width = text_width(face, character, height, 0)
        starts = (
            (x0 - space - width, level),
            (x1 + space, level),
            ((x0 + x1 - width) / 2, y1 + space + height / 2),
            ((x0 + x1 - width) / 2, y0 - space - height / 2),
        )
        write(stamp, face, character, starts[side], height, 0)


def _sign_as_large(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    """Adds a line of large initials that starts with an L or an R, and so rivals the letter."""
    x0, y0, x1, y1 = stamp.bounds()
    code = pick(rng, "LR") + "".join(pick(rng, string.ascii_uppercase) for _ in range(2))
    height = rng.uniform(0.6, 1)
    gap, reach = rng.uniform(0.02, 0.2), height / 2 + 0.5 * rng.random() ** 2 - 0.04
    x = pick(rng, (x0, *[(x0 + x1 - text_width(face, code, height, gap)) / 2] * 2))
    write(stamp, face, code, (x, y1 + reach if rng.random() < 0.8 else y0 - reach), height, gap)


def _sign_in_crook(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    """Fills the corner of an L with initials, which give it the outline of an R."""
    x0, _, x1, _ = stamp.bounds()
    height, stacked = rng.uniform(0.26, 0.52), stamp.lead and rng.random() < 0.55
    height *= 1 if stacked else rng.uniform(1, 1.4)
    x, y = x0 + (x1 - x0) * rng.uniform(0.3, 0.75), rng.uniform(0.02, 0.34) - height / 2
    rows = staff_code(rng)[:2] if stacked else [staff_code(rng)]
    for row, text in enumerate(rows):
        write(stamp, face, text, (x, y - 1.15 * height * row), height, 0.12)
    stamp.embolden(int(rng.random() < 0.3))


def _type_on(stamp: Stamp, face: Typeface, gap: float, rng: Generator) -> None:
    """Types a console's line, such as "L AP" or "RT/JD": only a space sets the side apart."""
    x0, _, x1, _ = stamp.bounds()
    text = pick(rng, (*VIEWS, remark(rng), remark(rng), *(staff_code(rng) for _ in range(3))))
    kind, space = rng.random(), gap + rng.uniform(0.26, 0.45)
    if kind < 0.25:
        write(stamp, face, pick(rng, "//--.") + text, (x1 + gap * rng.random(), 0), 1, gap)
    elif kind < 0.8 or text.isdigit():  # after a number, an L is a window's level
        write(stamp, face, text, (x1 + space, 0), 1, gap)
    else:
        write(stamp, face, text, (x0 - space - text_width(face, text, 1, gap), 0), 1, gap)


def _cross_with_wire(stamp: Stamp, rng: Generator) -> None:
    """Draws a lead, a tube or a holder's ring that runs over the letter or close by."""
    radius, angle = rng.uniform(0.6, 5), rng.uniform(0, 2 * np.pi)
    x, y = (radius + rng.normal(0, 0.5)) * np.array([np.cos(angle), np.sin(angle)])
    letters = stamp.ink.copy()
    stamp.line(oval(x, y, radius, radius), rng.uniform(0.03, 0.14), closed=True)
    stamp.ink = np.maximum(letters, (stamp.ink * rng.uniform(0.25, 0.9)).astype(np.uint8))


def _annotate(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    """Adds a view, a body part or an arrow beside the marker."""
    x0, y0, x1, y1 = stamp.bounds()
    text, gap, place = remark(rng), rng.uniform(0.05, 0.2), rng.random()
    height = 1.0 if rng.random() < 0.45 else rng.uniform(0.4, 1.2)
    width, space = text_width(face, text, height, gap), 0.45 + 0.65 * rng.random() ** 2
    if place < 0.25:
        write(stamp, face, text, (x1 + space, 0), height, gap)
    elif place < 0.4:
        write(stamp, face, text, (x0 - space - width, 0), height, gap)
    elif place < 0.85:
        y = y1 + space - 0.25 + height / 2 if place < 0.72 else y0 - space + 0.25 - height / 2
        write(stamp, face, text, (pick(rng, (x0, -width / 2)), y), height, gap)
    elif place < 0.92 and len(stamp.spots) == 1:
        brackets = pick(rng, ("()", "()", "[]"))
        write(stamp, face, brackets[0], (x0 - 0.4, 0), 1, 0)
        write(stamp, face, brackets[1], (x1 + 0.12, 0), 1, 0)
    else:
        arrow(stamp, (pick(rng, (x0 - space - 0.3, x1 + space + 0.3)), rng.normal(0, 0.4)), rng)
