"""Prints the model card's tables of markers for a label table's `test` and `external` rows."""

import argparse
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sidemark.dicom.pictures import load_radiograph
from sidemark.dicom.radiograph import Gray, Radiograph
from sidemark.findings.examine import ReaderSettings, reader_for
from sidemark.laterality.approval import wilson
from sidemark.laterality.sides import Alphabet
from sidemark.laterality.witnesses import Reading
from sidemark.training.labels import Example, read_labels
from sidemark.vision.inputs import scaled
from sidemark.vision.letters import LETTERS
from sidemark.vision.markers import is_cassettes_letter
from sidemark.vision.model import Calibration, Model

MARKED = ("L", "R", "both")
CHANGES: dict[str, Callable[[Gray], Gray]] = {
    "Flipped left to right": np.fliplr,
    "Flipped top to bottom": np.flipud,
    "Turned by 90°": np.rot90,
    "Inverted": np.invert,
    "Halved": lambda pixels: scaled(pixels, max(pixels.shape) / 2),
}


@dataclass(frozen=True)
class Result:
    example: Example
    reading: Reading
    changed: dict[str, Reading]
    best: tuple[str, float]
    """The likeliest side and its confidence, before any threshold."""

    @property
    def marked(self) -> bool:
        return self.example.marker in MARKED

    @property
    def unmarked(self) -> bool:
        return self.example.marker in ("none", "other")


def measure(model: Path | None, example: Example) -> Result:
    reader = reader_for(ReaderSettings(model, Alphabet.L_R))
    pixels = load_radiograph(example.path).pixels
    changed = {
        name: reader.read(Radiograph(np.ascontiguousarray(change(pixels))))
        for name, change in CHANGES.items()
        if example.marker in MARKED
    }
    sides = [
        (side, float(detection.chances(reader.model.calibration)[LETTERS.index(side)]))
        for detection in reader.detections(pixels)
        for side in "LR"
        if not is_cassettes_letter(detection, pixels)
    ]
    best = max(sides, key=lambda side: side[1], default=("", 0.0))
    return Result(example, reader.read(Radiograph(pixels)), changed, best)


def share(outcomes: Iterable[object]) -> str:
    """A count with its 95% Wilson interval."""
    values = [bool(outcome) for outcome in outcomes]
    hits, total = sum(values), len(values)
    if not total:
        return "none"
    low, high = (100 * limit for limit in wilson(hits, total))
    return f"{hits}/{total}, {hits / total:.1%} ({low:.1f} to {high:.1f})"


def swapped(first: object, second: object) -> bool:
    return {first, second} == {"L", "R"}


def is_strict(reading: Reading) -> bool:
    return any(marker.doubt is None for marker in reading.markers)


def table(header: str, rows: Iterable[Iterable[object]]) -> None:
    print(f"\n| {header} |\n|{'---|' * len(header.split('|'))}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")


def groups(results: list[Result]) -> Iterable[tuple[str, list[Result]]]:
    for split in ("test", "external"):
        members = [r for r in results if r.example.split == split]
        for source in sorted({r.example.source for r in members}):
            yield f"`{split}`, {source}", [r for r in members if r.example.source == source]
        yield f"**All `{split}`**", members


def marker_row(name: str, results: list[Result]) -> list[str]:
    marked = [r for r in results if r.marked]
    return [
        name,
        share(r.reading.side == r.example.marker for r in marked),
        share(r.reading.side == r.example.marker and is_strict(r.reading) for r in marked),
        share(swapped(r.reading.side, r.example.marker) for r in marked),
        share(r.reading.side for r in results if r.unmarked),
    ]


def change_row(name: str, results: list[Result]) -> list[str]:
    marked = [r for r in results if r.marked]
    swaps = (
        swapped(r.changed[name].side, r.example.marker)
        or swapped(r.changed[name].side, r.reading.side)
        for r in marked
    )
    return [
        name,
        share(r.changed[name].side == r.example.marker for r in marked),
        f"{sum(swaps)}/{len(marked)}",
    ]


def mirror_row(name: str, results: list[Result]) -> list[str]:
    """A typed letter is taken as unmirrored, which fails for a source that flipped its images."""
    pairs = [
        (r.reading.markers[0].mirrored, flipped.markers[0].mirrored)
        for r in results
        if r.marked and r.example.style == "digital" and r.reading.markers
        if (flipped := r.changed["Flipped left to right"]).markers
    ]
    right = (outcome for as_is, flipped in pairs for outcome in (not as_is, flipped))
    return [name, share(right), share(as_is != flipped for as_is, flipped in pairs)]


def curve_point(threshold: float, results: list[Result]) -> tuple[float, int, int]:
    """Coverage, wrong and invented, were each image given its likeliest side above a threshold."""
    one_sided = [r for r in results if r.example.marker in ("L", "R")]
    read = [r for r in one_sided if r.best[1] >= threshold]
    wrong = sum(r.best[0] != r.example.marker for r in read)
    invented = sum(r.best[1] >= threshold for r in results if r.unmarked)
    return len(read) / len(one_sided), wrong, invented


def draw_curve(results: list[Result], calibration: Calibration, file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    thresholds = sorted({r.best[1] for r in results if r.best[1] >= 0.05})
    coverage, wrong, invented = np.array([curve_point(t, results) for t in thresholds]).T
    axes.plot(100 * coverage, invented, label="Invented, on unmarked images")
    axes.plot(100 * coverage, wrong, label="Wrong side, on marked images")
    for name in ("automatic", "report"):
        at = 100 * curve_point(getattr(calibration, name), results)[0]
        axes.axvline(at, color="gray", linestyle=":")
        axes.text(at, 11.5, name, rotation=90, ha="right", va="top")
    axes.set(xlim=(70, 100), ylim=(-0.4, 12), xlabel="Marked images given a side (%)")
    axes.set_ylabel("Errors (images)")
    axes.legend(loc="center left")
    figure.savefig(file, dpi=110, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--curve", type=Path, help="a PNG file to draw; needs Matplotlib")
    arguments = parser.parse_args()
    examples = [e for e in read_labels(arguments.labels) if e.split in ("test", "external")]
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(partial(measure, arguments.model), examples))
    parts = list(groups(results))
    table("Images | Read | Read without doubt | Wrong | Invented", (marker_row(*p) for p in parts))
    table("Change | Read | Swapped", (change_row(name, results) for name in CHANGES))
    table("Images | Mirroring right | Changes with a flip", (mirror_row(*p) for p in parts))
    if arguments.curve:
        draw_curve(results, Model.open(arguments.model).calibration, arguments.curve)


if __name__ == "__main__":
    main()
