"""Prints how well marker conventions are read, drawn with none of the training simulator's code.

They go onto a label table's unmarked images, at any angle and mirrored or not. Give typefaces that
the model did not learn from.
"""

import argparse
import string
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from sidemark.dicom.pictures import load_radiograph
from sidemark.dicom.radiograph import Gray, Radiograph
from sidemark.training.labels import read_labels
from sidemark.vision.inputs import scaled
from sidemark.vision.model import Model
from sidemark.vision.reader import Reader

CAP, MIDDLE = 60, 300
WORDS = "LAT LATERAL LEG LOWER LUMBAR LABEL LINE RADIUS RPO LAO RESULT RULER ROOM RIBS CLR JRB"


class Sheet:
    """Ink, measured in capital heights from the middle."""

    def __init__(self, font: Path, side: str, random: Random) -> None:
        self.ink = Image.new("L", (2 * MIDDLE, 2 * MIDDLE))
        self.pen, self.font, self.side, self.random = ImageDraw.Draw(self.ink), font, side, random

    def code(self, shape: str) -> str:
        pools = {"A": string.ascii_uppercase, "9": string.digits}
        return "".join(self.random.choice(pools[kind]) for kind in shape)

    def text(self, text: str, x: float = 0, y: float = 0, size: float = 1, fill: int = 255) -> None:
        font = ImageFont.truetype(self.font, 1.45 * CAP * size)
        self.pen.text((MIDDLE + x * CAP, MIDDLE + (y + size / 2) * CAP), text, fill, font, "ms")

    def box(self, across: float, down: float, y: float = 0) -> list[float]:
        return [MIDDLE + CAP * each for each in (-across, y - down, across, y + down)]


def joined(shape: str) -> Callable[[Sheet], None]:
    return lambda sheet: sheet.text(sheet.side + sheet.code(shape))


def above_initials(sheet: Sheet) -> None:
    other = "L" if sheet.side == "R" else "R"
    sheet.text(sheet.side)
    sheet.text(other + sheet.code("AA"), y=1.05, size=sheet.random.uniform(0.5, 0.9))


def in_oval(sheet: Sheet) -> None:
    sheet.text(sheet.side)
    sheet.pen.ellipse(sheet.box(sheet.random.uniform(0.8, 1.5), 1), outline=255, width=5)


def small_in_ring(sheet: Sheet) -> None:
    sheet.text(sheet.side, size=0.55)
    sheet.pen.ellipse(sheet.box(0.55, 0.55), outline=255, width=3)


def touching_beads(sheet: Sheet) -> None:
    sheet.text(sheet.side)
    sheet.pen.ellipse(sheet.box(0.45, 0.45, -0.85), outline=255, width=8)
    sheet.pen.ellipse(sheet.box(0.14, 0.14, -0.8), 255)


def cut_from_plate(sheet: Sheet) -> None:
    sheet.pen.rounded_rectangle(sheet.box(0.8, 1.3, 0.4), 12, 255)
    sheet.text(sheet.side, fill=0)
    sheet.text(sheet.code("99"), y=1.05, size=0.55, fill=0)


def cut_lengthwise(sheet: Sheet) -> None:
    sheet.text(sheet.side)
    sheet.pen.rectangle((0, 0, MIDDLE - CAP * sheet.random.uniform(0, 0.25), 2 * MIDDLE), 0)


def in_diamond(sheet: Sheet) -> None:
    sheet.text(sheet.side)
    sheet.pen.regular_polygon((MIDDLE, MIDDLE, 1.4 * CAP), 4, 45, outline=255, width=6)


def underlined(sheet: Sheet) -> None:
    sheet.text(sheet.side)
    sheet.pen.rectangle(sheet.box(0.6, 0.05, 0.72), 255)


def initials_on_arc(sheet: Sheet) -> None:
    sheet.text(sheet.side)
    for angle, character in zip((2.4, 1.57, 0.74), sheet.code("AAA"), strict=True):
        sheet.text(character, 1.1 * np.cos(angle), 1.1 * np.sin(angle), 0.5)


def between_digits(sheet: Sheet) -> None:
    sheet.text(sheet.side)
    for x in (-0.85, 0.85):
        sheet.text(sheet.code("9"), x, size=0.6)


def hatched(sheet: Sheet) -> None:
    sheet.text(sheet.side)
    for y in range(0, 2 * MIDDLE, 9):
        sheet.pen.line((0, y, 2 * MIDDLE, y), 0, 3)


def code_on_arc(sheet: Sheet) -> None:
    for x, character in enumerate(sheet.side + sheet.code("99"), -1):
        sheet.text(character, 0.9 * x, 0.3 * x**2)


def on_bar_code(sheet: Sheet) -> None:
    sheet.text(sheet.side)
    for x in range(MIDDLE - CAP, MIDDLE + CAP, 12):
        sheet.pen.line(
            (x, MIDDLE + 0.7 * CAP, x, MIDDLE + 1.4 * CAP), 255, sheet.random.randint(2, 9)
        )


def word(sheet: Sheet) -> None:
    sheet.side = ""
    sheet.text(sheet.random.choice(WORDS.split()))


def cyrillic_pi(sheet: Sheet) -> None:
    """Drawn by strokes, since few typefaces have it. It stands for right, and holds two Ls."""
    sheet.side = ""
    left, top, right, bottom = sheet.box(sheet.random.uniform(0.3, 0.42), 0.5)
    corners = [(left, bottom), (left, top), (right, top), (right, bottom)]
    sheet.pen.line(corners, 255, sheet.random.randint(6, 14), "curve")


def caption(sheet: Sheet) -> None:
    sheet.side = ""
    sheet.text(f"W {sheet.code('999')} L {sheet.code('99')}", x=-1)


CONVENTIONS = {
    "Joined to digits, as R47": joined("99"),
    "Joined to a letter and digits, as LC12": joined("A99"),
    "Joined to initials, as LJB": joined("AA"),
    "Above initials that start with the other side": above_initials,
    "In an oval": in_oval,
    "Small, in a ring": small_in_ring,
    "Between two digits": between_digits,
    "Touching a bead ring": touching_beads,
    "Cut from a plate": cut_from_plate,
    "Cut down its length": cut_lengthwise,
    "Held out: in a diamond": in_diamond,
    "Held out: underlined": underlined,
    "Held out: initials on an arc": initials_on_arc,
    "Held out: hatched": hatched,
    "Held out: joined to a code on an arc": code_on_arc,
    "Held out: on a bar code": on_bar_code,
    "No marker: the Cyrillic П": cyrillic_pi,
    "No marker: a word": word,
    "No marker: a window caption": caption,
}


def printed(ink: Image.Image, pixels: Gray, random: Random) -> Gray:
    """The image with the ink, typed or as lead, on the darkest of a few places."""
    lead = random.random() < 0.5
    if lead:
        ink = ink.filter(ImageFilter.MaxFilter(3)).filter(ImageFilter.BoxBlur(1))
    ink = ImageOps.mirror(ink) if random.random() < 0.4 else ink
    ink = ink.rotate(random.uniform(0, 360) if random.random() < 0.6 else 0, Image.BILINEAR)
    size = min(round(len(pixels) * random.uniform(0.2, 0.55)), *pixels.shape)
    alpha = np.asarray(ink.resize((size, size), Image.BOX)) / 255
    pixels = pixels.copy()
    corners = [[random.randint(0, length - size) for length in pixels.shape] for _ in range(6)]
    patches = (pixels[top : top + size, left : left + size] for top, left in corners)
    patch = min(patches, key=lambda patch: (patch * alpha).sum())
    patch[:] = patch + alpha * (255 - patch) * (random.uniform(0.5, 1) if lead else 1)
    return pixels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("fonts", type=Path, nargs="+")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--count", type=int, default=200, help="images of each convention")
    arguments = parser.parse_args()
    reader = Reader(Model.open(arguments.model))
    rows = [e for e in read_labels(arguments.labels) if e.split == arguments.split]
    unmarked = Random(0).sample([e.path for e in rows if e.marker == "none"], 50)
    backgrounds = [scaled(load_radiograph(path).pixels, 512) for path in unmarked]
    print("| Convention | Right | Without doubt | Wrong or invented |\n|---|---|---|---|")
    for name, draw in CONVENTIONS.items():
        random, counts = Random(name), Counter()
        for _ in range(arguments.count):
            sheet = Sheet(random.choice(arguments.fonts), random.choice("LR"), random)
            draw(sheet)
            reading = reader.read(
                Radiograph(printed(sheet.ink, random.choice(backgrounds), random))
            )
            right = (reading.side or "") == sheet.side
            counts["right"] += right
            counts["sure"] += right and any(marker.doubt is None for marker in reading.markers)
            counts["wrong"] += not right and reading.side in ("L", "R")
        print(f"| {name} | {counts['right']} | {counts['sure']} | {counts['wrong']} |")


if __name__ == "__main__":
    main()
