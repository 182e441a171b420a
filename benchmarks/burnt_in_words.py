"""Measures how often burnt-in text objects, when it should and when it should not.

The radiographs are real. The corrections are drawn on them, the Latin ones in unseen typefaces.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset

from sidemark.dicom.facts import burnt_in_remarks
from sidemark.dicom.pictures import load_radiograph
from sidemark.dicom.radiograph import Gray
from sidemark.laterality.approval import wilson
from sidemark.training.labels import read_labels
from sidemark.vision.inputs import scaled
from sidemark.vision.text import TextReader

AGAINST_RIGHT = [
    "WRONG MARKER - LEFT", "Left knee", "marker incorrect", "this is the left side", "LEFT",
    "Correction: LT", "LINKS", "poignet gauche", "IZQUIERDA", "Sinistra", "vänster", "SOL EL",
    "mislabelled", "pé esquerdo", "KIRI",
]  # fmt: skip
OTHER_SCRIPTS = ["левая кисть", "ΑΡΙΣΤΕΡΟ", "左膝関節", "좌측 무릎", "רגל שמאל", "الأيسر"]
HARMLESS = [
    "PORTABLE ERECT",
    "weight bearing",
    "POST REDUCTION",
    "Right wrist",
    "AP 12:40",
    "in cast",
]
UNSEEN_FONTS = (
    "**/ComicNeue-Bold.otf **/LeagueSpartan-Medium.otf **/Quicksand-Medium.ttf **/routed-gothic.ttf"
)


def drawn(pixels: Gray, text: str, font: Path, rng: np.random.Generator) -> Gray:
    """In white with a dark edge, anywhere, with letters 2 to 6% of the image's size."""
    picture = Image.fromarray(scaled(pixels, max(1000, *pixels.shape)))
    face = ImageFont.truetype(
        font, np.sqrt(picture.width * picture.height) * rng.uniform(0.02, 0.06)
    )
    face = face.font_variant(size=face.size * min(1, 0.95 * picture.width / face.getlength(text)))
    room = (picture.width - face.getlength(text), picture.height - 1.5 * face.size)
    place = tuple(rng.uniform(0, max(1, each)) for each in room)
    ImageDraw.Draw(picture).text(place, text, 0, face, stroke_width=1)
    ImageDraw.Draw(picture).text(place, text, 255, face)
    return np.array(picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--splits", nargs="+", default=["test", "external"])
    parser.add_argument("--fonts", type=Path, default=Path("/usr/share/fonts"))
    parser.add_argument("--every", type=int, default=1, help="take one image in so many")
    parser.add_argument("--misses", action="store_true", help="print each one")
    options = parser.parse_args()
    fonts = [next(options.fonts.glob(pattern)) for pattern in UNSEEN_FONTS.split()]
    wide = [
        next(options.fonts.glob(f"**/{name}")) for name in ("FreeSerif.ttf", "NotoSansCJK-Bold.ttc")
    ]
    reader, rng, results, seconds = TextReader(), np.random.default_rng(0), defaultdict(list), []

    def record(row: str, pixels: Gray, side: str, about: str, *, should: bool) -> bool:
        lines = reader.read(np.ascontiguousarray(pixels))
        objects = any(each.says != side for each in burnt_in_remarks(Dataset(), lines, ""))
        results[row].append(objects)
        if options.misses and objects != should:
            print(row, about, lines, sep=" | ")
        return objects

    limbs = [
        each
        for each in read_labels(options.labels)
        if each.split in options.splits and each.marker in ("L", "R") and each.limbs == "one"
    ]
    for number, example in enumerate(limbs[:: options.every]):
        pixels, started = load_radiograph(example.path).pixels, time.process_time()
        record("Real, as they are", pixels, str(example.marker), example.path.name, should=False)
        seconds.append(time.process_time() - started)
        if example.marker != "R":
            continue
        font, text = fonts[number % len(fonts)], str(rng.choice(AGAINST_RIGHT))
        marked = drawn(pixels, text, font, rng)
        record("A correction in Latin letters", marked, "R", text, should=True)
        turned = np.rot90(marked, rng.integers(1, 4)) if number % 2 else marked[:, ::-1]
        record("The same, turned or mirrored", turned, "R", text, should=True)
        text = str(rng.choice(OTHER_SCRIPTS))
        marked = drawn(pixels, text, wide[ord(text[0]) > 0x3000], rng)
        record("The other side in another script", marked, "R", text, should=True)
        text = str(rng.choice(HARMLESS))
        record("Harmless text", drawn(pixels, text, font, rng), "R", text, should=False)

    print("| Images | Objected |\n|---|---|")
    for row, objected in results.items():
        low, high = wilson(sum(objected), len(objected))
        share = f"{np.mean(objected):.1%} ({100 * low:.1f} to {100 * high:.1f})"
        print(f"| {row} | {sum(objected)}/{len(objected)}, {share} |")
    print(f"\n{1000 * np.mean(seconds):.1f} ms of CPU an image")


if __name__ == "__main__":
    main()
