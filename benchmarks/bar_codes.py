"""How many made-up bar codes are found whole on real radiographs, and how many where there is none.

python benchmarks/bar_codes.py labels.csv [--images 300] [--seed 2]
"""

import argparse
import csv
import random
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import zxingcpp

from sidemark.deid.pixels.barcodes import barcodes_in
from sidemark.vision.shapes import mask_of

KINDS = ["QRCode", "DataMatrix", "Aztec", "PDF417", "Code128", "Code39"]
#: The tones of the ink and of its label.
STYLES = {"label": (0, 255), "inverted": (255, 0), "faint": (100, 150), "no label": (255, None)}


def barcode_mask(pixels):
    return mask_of((code.rect.corners for code in barcodes_in(pixels)), pixels.shape)


def stamped(pixels, kind, style, draw):
    """The image with a code anywhere on it, enlarged if that would not fit, and the code's area."""
    text = "ZX440917" if kind.startswith("Code") else "Quixley Orsolya ZX440917"
    code = zxingcpp.create_barcode(text, getattr(zxingcpp.BarcodeFormat, kind))
    ink = np.array(code.to_image(add_quiet_zones=False))[:, :: draw.choice([1, -1])] == 0
    module = np.ones([draw.choice([2, 2, 3, 3, 4, 6])] * 2, np.float32)
    planes = np.pad(ink, 8), np.pad(np.ones_like(ink), 8), np.ones(np.add(ink.shape, 16), bool)
    planes = [np.kron(plane, module) for plane in planes]
    reach = int(np.hypot(*planes[0].shape)) // 2 + 2
    zoom = max(1, 2.4 * reach / min(pixels.shape))
    pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom)
    middle = np.array(planes[0].shape[::-1]) // 2
    angle = draw.choice([90 * draw.randrange(4), draw.uniform(0, 360)])
    turn = cv2.getRotationMatrix2D(middle.tolist(), angle, 1)
    turn[:, 2] += [draw.randint(reach, side - reach) for side in pixels.shape[::-1]] - middle
    ink, area, label = (cv2.warpAffine(plane, turn, pixels.shape[::-1]) for plane in planes)
    for cover, tone in zip((label, ink), STYLES[style][::-1], strict=True):
        if tone is not None:
            pixels = pixels * (1 - cover) + tone * cover
    return np.rint(pixels).astype(np.uint8), area > 0.5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--images", type=int, default=300)
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    draw, tried, found, seconds = random.Random(options.seed), Counter(), Counter(), []
    with options.labels.open(encoding="utf-8-sig") as file:
        files = [row["file"] for row in csv.DictReader(file) if row["split"] != "train"]
    for name in draw.sample(files, options.images):
        pixels = cv2.imread(str(options.labels.parent / name), cv2.IMREAD_GRAYSCALE)
        start = time.process_time()
        tried["as it is"] += 1
        found["as it is"] += int(barcode_mask(pixels).any())
        seconds.append(time.process_time() - start)
        kind, style = draw.choice(KINDS), draw.choice(list(STYLES))
        pixels, area = stamped(pixels, kind, style, draw)
        tried.update([kind, style])
        if barcode_mask(pixels)[area].mean() > 0.99:
            found.update([kind, style])
    for group in [*KINDS, *STYLES, "as it is"]:
        print(f"{group}: {found[group]} of {tried[group]}")
    print(f"Median CPU time: {np.median(seconds):.2f} s")


if __name__ == "__main__":
    main()
