"""Times the marker and anatomy models together on one core, on images already decoded."""

import argparse
import statistics
import time
from pathlib import Path

import cv2

from sidemark.dicom.pictures import load_radiograph
from sidemark.vision.model import Model
from sidemark.vision.reader import Reader


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    reader = Reader(Model.open(arguments.model))
    reader.read(load_radiograph(arguments.images[0]))
    times = []
    for path in arguments.images:
        radiograph = load_radiograph(path)
        start = time.perf_counter()
        reader.read(radiograph)
        times.append(1000 * (time.perf_counter() - start))
    print(f"{len(times)} images: mean {statistics.mean(times):.1f} ms, slowest {max(times):.1f} ms")


if __name__ == "__main__":
    main()
