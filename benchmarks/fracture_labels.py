"""Scores the fracture labels and the sides that are taken from made-up reports.

    python benchmarks/fracture_labels.py FILE... [--show]

Each report follows a line such as `=== en 1 L`: its language, its label or `?` where it should have
none, and its side or `-`. A model wrote and labelled those in fracture_reports/.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

from sidemark.dataset.reports.labels import read_reports


def reports(file):
    _, *parts = re.split(r"(?m)^=== (\w+) (\S) (\S+)\n", file.read_text(encoding="utf-8"))
    for language, label, side, text in zip(*[iter(parts)] * 4, strict=True):
        yield language, label.strip("?"), side.strip("-"), text


def measure(samples, show):
    counts = Counter()
    for _, label, side, text in samples:
        report = read_reports([text])
        given = report.answer.label
        if label:
            counts.update(stated=1, right=given == label, wrong=given not in ("", label))
        else:
            counts.update(unstated=1, invented=bool(given))
        if side is not None:
            counts.update(sides=bool(side), side_found=bool(side) and report.side == side)
            counts.update(side_wrong=report.side not in ("", side))
        if show and (given != label or side not in (None, report.side)):
            print(f"{label or '?'} {side}, but {report.side} {report.answer}\n  {text!r}")
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--show", action="store_true", help="print each mistake")
    options = parser.parse_args()
    for file in options.files:
        print(
            "{name}: {0[right]} of {0[stated]} labelled rightly, {0[wrong]} wrongly; "
            "{0[invented]} of {0[unstated]} hedged or silent ones given a label; "
            "{0[side_found]} of {0[sides]} sides found, {0[side_wrong]} wrong".format(
                measure(reports(file), options.show), name=file.name
            )
        )


if __name__ == "__main__":
    main()
