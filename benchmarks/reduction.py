"""Compares what is read from a reduced decoding of JPEG 2000 with what is read from every pixel.

    python benchmarks/reduction.py labels.csv [--split external]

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
    arguments = parser.parse_args()
    with arguments.labels.open(newline="") as table:
        rows = [row for row in csv.DictReader(table) if row["split"] == arguments.split]

    reader, counts = Reader(), {"uncompressed": Counter(), "JPEG 2000": Counter()}
    for number, row in enumerate(row for row in rows if row["marker"] in ("L", "R", "none")):
        values = enlarged(load_radiograph(arguments.labels.parent / row["file"]).pixels, number)
        for name, count in counts.items():
            radiograph = decode(as_dicom(values, number, SYNTAXES[name]), reader.detail)
            count["reduced"] += radiograph.reduced_from is not None
            count[outcome(row["marker"], reader.read(radiograph).side)] += 1
    for name, count in counts.items():
        print(f"{name}: {dict(count)}")


if __name__ == "__main__":
    main()
