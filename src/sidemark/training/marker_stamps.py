"""Side markers as they are made: lead letters in holders, and letters typed at the console."""

import cv2
import numpy as np
from numpy.random import Generator

from sidemark.training.glyphs import CAP_HEIGHT, Typeface, cut_letter, solid, stencilled
from sidemark.training.lettering import (
    SIDE_WORDS,
    VIEWS,
    pick,
    remark,
    staff_code,
    text_width,
    write,
)
from sidemark.training.lookalikes import arrow
from sidemark.training.stamp import SIZE, Spot, Stamp, oval, rectangle
from sidemark.vision.letters import NO_LETTER

# Weighted towards the characters most like an L or an R, whole or cut.
_OTHER_CHARACTERS = "PPPBBBAAKKFFFHHTTJJCCUUVVMNOQWXYZ777123344568890#%"
_OTHER_SIDES = (*"DDDIIEEEGGSS", "DX", "DX", "SIN", "SIN")


def marker_stamp(faces: list[Typeface], rng: Generator) -> Stamp:
    """An L or R, another alphabet's letter, or some other character dressed just like them."""
    stamp, face = Stamp(lead=rng.random() < 0.6), pick(rng, faces)
    stamp.cut_out = stamp.lead and rng.random() < 0.27
    kind = rng.random()
    letter = pick(rng, "LR") if kind < 0.75 else pick(rng, _OTHER_SIDES)
    letter = NO_LETTER if kind > 0.92 else letter
    text = letter
    if letter == NO_LETTER:
        text = pick(rng, _OTHER_CHARACTERS)
    elif len(letter) > 1 or rng.random() < (0.14 if stamp.lead else 0.35):
        text = pick(rng, SIDE_WORDS[letter])
    elif letter in "LR" and rng.random() < (0.45 if stamp.lead else 0.1):
        face = face | {letter: cut_letter(letter, rng)}
    if text == "R" and stamp.cut_out and rng.random() < 0.65:
        face = face | {text: stencilled(face[text], rng)}
    elif text == "R" and stamp.lead and rng.random() < 0.08:
        face = face | {text: solid(face[text])}
    bolder = pick(rng, (0, 0, 0, 1, 1, 2, 2) if stamp.lead else (0, 0, 0, 0, 0, 1))
    # A heavy R made bolder loses its counter, and would teach that any blob is an R.
    bolder = min(bolder, max(0, int((0.85 - face[text[0]].density) / 0.08)))
    gap = rng.uniform(0.05, 0.24) + bolder / 20
    write(stamp, face, text, (-text_width(face, text[0], 1, 0) / 2, 0), 1, gap, letter)
    stamp.embolden(bolder)
    if rng.random() < 0.04:
        stamp.hollow(pick(rng, (2, 255)))

    if stamp.lead and not stamp.cut_out and rng.random() < (0.12 if text == "L" else 0.02):
        _expose_twice(stamp, rng)

    if len(text) == 1 and rng.random() < (0.08 if stamp.lead else 0.2):
        _encircle(stamp, rng)
    elif text == "L" and rng.random() < (0.3 if stamp.lead else 0.07):
        _sign_in_crook(stamp, pick(rng, faces), rng)
    elif len(text) < 3 and not stamp.lead and rng.random() < 0.2:
        _type_on(stamp, face, gap, rng)
    elif rng.random() < (0.6 if stamp.lead else 0.12):
        _sign(stamp, pick(rng, (face, pick(rng, faces))), rng)
    if rng.random() < (0.12 if stamp.lead else 0.35):
        _annotate(stamp, pick(rng, (face, pick(rng, faces))), rng)
    if stamp.lead:
        _mount(stamp, rng)
    elif stamp.plate is None and rng.random() < 0.35:
        _box(stamp, rng)
    if rng.random() < 0.06:
        _cross_with_wire(stamp, rng)
    return stamp


def _expose_twice(stamp: Stamp, rng: Generator) -> None:
    """A plate used twice, or two markers laid together. Two Ls can close into an R's bowl."""
    matrix = cv2.getRotationMatrix2D((SIZE / 2, SIZE / 2), rng.normal(0, 18), rng.uniform(0.7, 1.1))
    matrix[:, 2] = matrix[:, 2] + rng.uniform(-0.45, 0.45, 2) * CAP_HEIGHT
    stamp.ink = np.maximum(stamp.ink, cv2.warpAffine(stamp.ink, matrix, (SIZE, SIZE)))


def _sign(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    """The technologist's initials or number, close to the letter and sometimes touching it."""
    x0, y0, x1, y1 = stamp.bounds()
    height = rng.uniform(0.3, 0.8) if rng.random() < 0.72 else rng.uniform(0.8, 1.1)
    place, gap = rng.random(), rng.uniform(0.06, 0.35)
    # At the letter's own size, only being in a row with others tells an initial from a side.
    code = staff_code(rng, plain=height > 0.8 and place >= 0.6)
    while height > 0.8 and code[:2] in ("LT", "RT"):
        code = staff_code(rng)
    if height < 0.65 and rng.random() < 0.1:
        code = code[0]
    width, space = text_width(face, code, height, gap), 0.65 * rng.random() ** 1.5 - 0.05
    if place < 0.6:
        y = y1 + space + height / 2 if place < 0.47 else y0 - space - height / 2
        write(stamp, face, code, ((x0 + x1 - width) / 2 + rng.normal(0, 0.15), y), height, gap)
    elif place < 0.85:
        space += 0.35 * (height > 0.8 and not code.isdigit())
        x = x1 + space if place < 0.8 else x0 - space - width
        write(stamp, face, code, (x, pick(rng, (0, y1 - height / 2))), height, gap)
    else:
        x, y = 0.0, y1 + space + height / 2
        if place > 0.92:
            x, y = pick(rng, (x1 + 0.2 + height / 2, x0 - 0.2 - height / 2)), -0.4
        for row, character in enumerate(code):
            start = (x - text_width(face, character, height, 0) / 2, y + row * height * (1.1 + gap))
            write(stamp, face, character, start, height, 0)


def _sign_in_crook(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    """Initials that fill the corner of an L give it the outline of an R."""
    x0, _, x1, _ = stamp.bounds()
    height, stacked = rng.uniform(0.26, 0.52), stamp.lead and rng.random() < 0.7
    height *= 1 if stacked else rng.uniform(1, 1.4)
    x, y = x0 + (x1 - x0) * rng.uniform(0.36, 0.75), rng.uniform(0.05, 0.3) - height / 2
    rows = staff_code(rng)[:2] if stacked else [staff_code(rng)]
    for row, text in enumerate(rows):
        write(stamp, face, text, (x, y - 1.15 * height * row), height, 0.12)
    stamp.embolden(int(rng.random() < 0.3))


def _type_on(stamp: Stamp, face: Typeface, gap: float, rng: Generator) -> None:
    """One line from the console, such as "L AP" or "RT/JD": only a space sets the side apart."""
    x0, _, x1, _ = stamp.bounds()
    text = pick(rng, (*VIEWS, remark(rng), remark(rng), staff_code(rng)))
    kind, space = rng.random(), gap + rng.uniform(0.26, 0.45)
    if kind < 0.25:
        write(stamp, face, pick(rng, "///-.") + text, (x1 + gap * rng.random(), 0), 1, gap)
    elif kind < 0.8:
        write(stamp, face, text, (x1 + space, 0), 1, gap)
    else:
        write(stamp, face, text, (x0 - space - text_width(face, text, 1, gap), 0), 1, gap)


def _cross_with_wire(stamp: Stamp, rng: Generator) -> None:
    """A lead, a tube or a holder's ring that runs over the letter or close by."""
    radius, angle = rng.uniform(0.6, 5), rng.uniform(0, 2 * np.pi)
    x, y = (radius + rng.normal(0, 0.5)) * np.array([np.cos(angle), np.sin(angle)])
    letters = stamp.ink.copy()
    stamp.line(oval(x, y, radius, radius), rng.uniform(0.03, 0.14), closed=True)
    stamp.ink = np.maximum(letters, (stamp.ink * rng.uniform(0.25, 0.9)).astype(np.uint8))


def _annotate(stamp: Stamp, face: Typeface, rng: Generator) -> None:
    """A view, a body part or an arrow beside the marker."""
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


def _encircle(stamp: Stamp, rng: Generator) -> None:
    radius = rng.uniform(0.75, 1.25)
    if stamp.lead or rng.random() < 0.7:
        stamp.line(oval(0, 0, radius, radius), rng.uniform(0.05, 0.16), closed=True)
        radius += rng.uniform(0.05, 0.25)
        if stamp.lead or rng.random() < 0.3:
            return
    stamp.back_with(oval(0, 0, radius, radius))


def _box(stamp: Stamp, rng: Generator) -> None:
    x0, y0, x1, y1 = stamp.bounds()
    across, down = rng.uniform(0.03, 0.55), rng.uniform(0.08, 0.6)
    corners = rectangle(x0 - across, y0 - down, x1 + across * rng.uniform(0.5, 1.5), y1 + down)
    outlined = min(across, down) > 0.18 and rng.random() < 0.35
    if outlined:
        stamp.line(corners, rng.uniform(0.03, 0.12), closed=True)
    if not outlined or rng.random() < 0.5:
        stamp.back_with(corners)


def _mount(stamp: Stamp, rng: Generator) -> None:
    """The holder, with its position beads or its clip; or the plate that the letter is cut from."""
    x0, y0, x1, y1 = stamp.bounds()
    if not stamp.cut_out and rng.random() < 0.3:
        radius = rng.uniform(0.15, 0.65)
        reach = radius + rng.uniform(-0.05, 0.7)
        y = pick(rng, (y0 - reach, y1 + reach))
        if rng.random() < 0.5:
            stamp.polygon(oval(0, y, radius, radius), int(rng.integers(120, 256)))
        else:
            stamp.line(oval(0, y, radius, radius), 0.05, closed=True)
            for x, down in rng.uniform(-0.5, 0.5, (3, 2)) * radius:
                stamp.polygon(oval(x, y + down, 0.09, 0.09))
        stamp.spots.append(Spot(0, y, 2 * radius))
        x0, y0, x1, y1 = stamp.bounds()
    if stamp.cut_out or rng.random() < 0.4:
        left, top, right, bottom = rng.uniform(0.15, 0.7) * rng.uniform(0.7, 1.4, 4)
        top += rng.uniform(0, 2.5) * (rng.random() < 0.25)
        if rng.random() < 0.25:
            radius = np.hypot(x1 - x0, y1 - y0) / 2 + left / 2
            stamp.back_with(oval((x0 + x1) / 2, (y0 + y1) / 2, radius, radius))
        else:
            corners = rectangle(x0 - left, y0 - top, x1 + right, y1 + bottom)
            stamp.back_with(corners)
            if not stamp.cut_out and rng.random() < 0.2:
                stamp.line(corners, rng.uniform(0.03, 0.15), closed=True)
