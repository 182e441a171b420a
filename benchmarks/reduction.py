"""Compares what is read from a reduced decoding with what is read from every pixel.

    python benchmarks/reduction.py labels.csv [--split external] [--stored-as "JPEG 2000"]

Each labelled picture is first enlarged to five million 12-bit pixels.
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

from full_size import SYNTAXES, as_dicom, enlarged

from sidemark.dicom.pictures import load_radiograph
from sidemark.dicom.pixels import decode
from sidemark.vision.reader import Reader


def outcome(label, side):
    if label == "none":
        return "invented" if side else "unmarked, and left so"
    return "read" if side == label else "wrong" if side in ("L", "R") else "missed"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("labels", type=Path)
    parser.add_argument("--split", default="external")
    parser.add_argument("--stored-as", choices=list(SYNTAXES), default="uncompressed")
    arguments = parser.parse_args()
    with arguments.labels.open(newline="") as table:
        rows = [row for row in csv.DictReader(table) if row["split"] == arguments.split]

    reader, counts = Reader(), {"whole": Counter(), "reduced": Counter()}
    for number, row in enumerate(row for row in rows if row["marker"] in ("L", "R", "none")):
        values = enlarged(load_radiograph(arguments.labels.parent / row["file"]).pixels, number)
        image = as_dicom(values, number, SYNTAXES[arguments.stored_as])
        for count, detail in zip(counts.values(), (None, reader.detail), strict=True):
            radiograph = decode(image, detail)
            count["reduced"] += radiograph.reduced_from is not None
            count[outcome(row["marker"], reader.read(radiograph).side)] += 1
    for name, count in counts.items():
        print(f"{name}: {dict(count)}")


if __name__ == "__main__":
    main()
