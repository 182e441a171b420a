"""Burns made-up names and dates into radiographs, cleans them, and measures what is left.

A string is judged by its own ink, which is known, and never by reading it again. An image that
is withheld, or held for a person, is counted as such and left out of the other figures.
"""

import argparse
import calendar
import csv
import re
import string
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator, default_rng
from PIL import Image, ImageDraw, ImageFont

from sidemark.deid.pixels.cleaner import PixelCleaner
from sidemark.demo.archive import cr_image
from sidemark.dicom.pictures import load_radiograph
from sidemark.dicom.radiograph import Gray, Radiograph
from sidemark.errors import UnreadableError
from sidemark.laterality.approval import wilson
from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import Box, Marker
from sidemark.vision.inputs import scaled
from sidemark.vision.reader import Reader

FAMILIES = ("DejaVuS", "Liberation", "FreeS", "FreeMono", "Nimbus", "OpenSans", "Carlito", "B612")
SYLLABLES = "an ber cha del er fi gor hal is jo kow li mar nel o pet qui ros son ta vik wu"
SCRIPTS = {
    "Arabic": ("Noto*Arabic-*", "محمد أحمد فاطمة خالد ليلى يوسف سعيد حسن مريم عبدالله"),
    "Hebrew": ("Noto*Hebrew-*", "דוד כהן שרה לוי יוסף מזרחי רחל אברהם"),
    "Cyrillic": ("DejaVuS*", "Иванов ПЁТР Кузнецова Юлия ЖУКОВ Дмитрий"),
    "Greek": ("DejaVuS*", "Γιώργος ΠΑΠΑΔΑΚΗΣ Ελένη Ψαρράς Δημήτρης"),
    "Devanagari": ("Noto*Devanagari-*", "राहुल शर्मा प्रिया गुप्ता अमित सिंह"),
    "Thai": ("Noto*Thai-*", "สมชาย ใจดี มาลี ศรีสุข วิชัย ทองคำ"),
    "Tamil": ("Noto*Tamil-*", "முருகன் கவிதா செல்வம் லட்சுமி"),
    "Korean": ("Noto*CJK-*", "김민준 이서연 박지훈 최수아"),
    "Chinese": ("Noto*CJK-*", "王小明 李秀英 张伟 陈静"),
}
"""The font files and some common names of each script other than the Latin."""
FULL_SIZE, FULL_SIZE_EVERY = 3000, 15
SMALLEST = 7
"""A capital's height in pixels."""
LEAST_CONTRAST = 60
MOST_INK_LEFT = 0.25
"""Of one average character, in a string that counts as gone."""

Fonts = dict[str, list[Path]]  # by script


@dataclass(frozen=True)
class Planted:
    text: str
    traits: tuple[str, ...]
    ink: tuple[np.ndarray, np.ndarray]
    """Rows and columns."""

    def characters_left(self, blanked: np.ndarray) -> float:
        return float((~blanked[self.ink]).mean() * len(self.text.replace(" ", "")))


@dataclass(frozen=True)
class Case:
    number: int
    file: Path
    marker: str
    """The table's label."""
    with_strings: bool


@dataclass(frozen=True)
class Result:
    case: Case
    strings: list[tuple[tuple[str, ...], float]] = field(default_factory=list)
    """Each one's traits, and how many characters' worth of its ink is unchanged."""
    before: set[Side] = field(default_factory=set)
    after: set[Side] = field(default_factory=set)
    body_changed: float = 0
    seconds: float = 0
    withheld: str = ""
    held: str = ""
    """The first doubt, for which it waits for a person."""

    @property
    def uncovered(self) -> set[Side]:
        """Sides that the reader missed until the text had gone, and that the label confirms."""
        return {side for side in self.after - self.before if self.case.marker in (side, "both")}

    @property
    def invented(self) -> set[Side]:
        return self.after - self.before - self.uncovered

    def summary(self) -> str:
        sides = " to ".join("".join(sorted(each)) or "-" for each in (self.before, self.after))
        left = " ".join(f"{left:.2f}" for _, left in self.strings)
        outcome = self.withheld or f"{sides}; body {self.body_changed:.2%}; left {left} {self.held}"
        return f"{self.case.number} {self.case.file.name}: {outcome}"


def fonts_in(folder: Path, *, other_scripts: bool) -> Fonts:
    if not other_scripts:
        return {"Latin": sorted(f for f in folder.rglob("*.[ot]tf") if f.name.startswith(FAMILIES))}
    return {
        script: sorted(f for f in folder.rglob(pattern) if not re.search("Cond|Thin|Light", f.name))
        for script, (pattern, _) in SCRIPTS.items()
    }


def made_up(rng: Generator) -> str:
    syllables = SYLLABLES.split()
    first, last = ("".join(rng.choice(syllables, rng.integers(2, 4))).title() for _ in range(2))
    initial = rng.choice(list("LRLR" + string.ascii_uppercase[:8]))
    day, month, year = rng.integers(1, 29), rng.integers(1, 13), rng.integers(1925, 2026)
    forms = [
        f"{first} {last}",
        f"{last}, {first}".upper(),
        f"{last}^{first}".upper(),
        f"{first} {initial} {last}".upper(),
        f"{last} {first} {initial}".upper(),
        f"Dr. {initial}. {last}",
        f"{day:02}/{month:02}/{year}",
        f"{year}-{month:02}-{day:02} {rng.integers(24):02}:{rng.integers(60):02}",
        f"DOB {day} {calendar.month_abbr[month]} {year}",
        f"{day}.{month}.{year % 100:02}",
        f"ID {rng.integers(10**6, 10**8)}",
        f"{first[0]}{initial}{last[0]}",
    ]
    return str(rng.choice(forms))


def lettering(text: str, font_file: Path, capital: float, smooth: bool) -> Gray:
    font = ImageFont.truetype(font_file, 100)
    tall = -font.getbbox("H", anchor="ls")[1] if text.isascii() else 72
    font = font.font_variant(size=round(100 * capital / tall))
    left, top, right, bottom = font.getbbox(text)
    canvas = Image.new("L", (int(right - left) + 4, int(bottom - top) + 4))
    pen = ImageDraw.Draw(canvas)
    pen.fontmode = "L" if smooth else "1"
    pen.text((2 - left, 2 - top), text, 255, font)
    return np.array(canvas)


def plant(pixels: Gray, taken: np.ndarray, fonts: Fonts, rng: Generator) -> Planted | None:
    """In place, clear of what is `taken`. None if the string finds no room."""
    script, side = list(fonts)[rng.integers(len(fonts)) if len(fonts) > 1 else 0], max(pixels.shape)
    names = SCRIPTS[script][1].split() if script in SCRIPTS else None
    text = " ".join(rng.choice(names, rng.integers(1, 4))) if names else made_up(rng)
    capital = np.exp(rng.uniform(np.log(max(SMALLEST, side / 330)), np.log(max(12, side / 25))))
    font = fonts[script][rng.integers(len(fonts[script]))]
    alpha = lettering(text, font, capital, rng.random() < 0.8)
    turn = rng.choice(["level", "quarter turn", "upside down", "slanted"], p=[0.55, 0.2, 0.1, 0.15])
    angles = {"quarter turn": rng.choice([90, 270]), "upside down": 180, "level": 0}
    angle = angles.get(turn, rng.uniform(0, 360))
    mirrored = rng.random() < 0.2
    picture = Image.fromarray(alpha[:, ::-1] if mirrored else alpha)
    alpha = np.array(picture.rotate(angle, Image.Resampling.BILINEAR, expand=True))
    room = np.array(pixels.shape) - alpha.shape
    for _ in range(30 if room.min() >= 0 else 0):
        # Half lie along the edges, where devices print, and half anywhere.
        top, left = (room * rng.beta(*[rng.choice([0.25, 1])] * 2, size=2)).astype(int)
        window = np.s_[top : top + alpha.shape[0], left : left + alpha.shape[1]]
        behind = pixels[window][alpha > 0]
        tones = [tone for tone in (255, 0, rng.integers(256)) if _stands_out(tone, behind)]
        if tones and not taken[window].any():
            break
    else:
        return None
    tone, cover = rng.choice(tones), alpha / 255
    visible = np.abs(pixels[window].astype(int) - tone) >= LEAST_CONTRAST / 4
    pixels[window] = np.rint(pixels[window] * (1 - cover) + tone * cover)
    taken[window] = True
    rows, columns = np.nonzero(visible & (alpha > alpha.max() / 2))
    traits = (
        script,
        str(turn),
        "mirrored" if mirrored else "not mirrored",
        "light on dark" if tone > behind.mean() else "dark on light",
        "under 10 px" if capital < 10 else "10 to 20 px" if capital < 20 else "over 20 px",
        "over anatomy" if behind.mean() > 60 and behind.std() > 4 else "on a plain background",
        "initials" if len(text) == 3 and not names else "names, dates and numbers",
        *([f"on a {FULL_SIZE} px image"] if side == FULL_SIZE else []),
    )
    return Planted(text, traits, (rows + top, columns + left))


def _stands_out(tone: int, behind: Gray) -> bool:
    return bool(np.percentile(np.abs(behind.astype(int) - tone), 10) >= LEAST_CONTRAST)


def with_strings(
    pixels: Gray, markers: list[Box], fonts: Fonts, rng: Generator
) -> tuple[Gray, list[Planted]]:
    pixels, taken = pixels.copy(), np.zeros(pixels.shape, bool)
    for left, top, right, bottom in markers:
        taken[top:bottom, left:right] = True
    planted = [plant(pixels, taken, fonts, rng) for _ in range(rng.integers(2, 5))]
    return pixels, [each for each in planted if each]


@cache
def tools() -> tuple[Reader, PixelCleaner]:
    cv2.setNumThreads(1)
    reader = Reader()
    return reader, PixelCleaner(reader)


def markers_in(pixels: Gray) -> tuple[Marker, ...]:
    return tools()[0].read(Radiograph(pixels)).markers


def body(pixels: Gray) -> np.ndarray:
    """Roughly: what is brighter than the air, once letters are smoothed away."""
    small = cv2.medianBlur(scaled(pixels, 128), 7)
    level, _ = cv2.threshold(small, 0, 255, cv2.THRESH_OTSU)
    return cv2.resize(small, pixels.shape[::-1]) > level / 2


def trial(case: Case, fonts: Fonts, seed: int, pictures: Path | None) -> Result:
    pixels = load_radiograph(case.file).pixels
    if case.with_strings and case.number % FULL_SIZE_EVERY == 0:
        pixels = scaled(pixels, FULL_SIZE)
    before = markers_in(pixels)
    given, planted = pixels, []
    if case.with_strings:
        boxes = [marker.box for marker in before if marker.box]
        given, planted = with_strings(pixels, boxes, fonts, default_rng([seed, case.number]))
    start = time.process_time()
    try:
        cleaned = tools()[1].clean(cr_image(given, "study", 1))
    except UnreadableError as error:
        return Result(case, withheld=str(error))
    seconds, after = time.process_time() - start, cleaned.after
    changed = after != cleaned.before
    if pictures:
        name = f"{case.number}{'' if case.with_strings else '-plain'}.png"
        cv2.imwrite(str(pictures / name), np.hstack([given, after]))
    return Result(
        case,
        [(each.traits, each.characters_left(changed)) for each in planted],
        {marker.side for marker in before},
        {marker.side for marker in markers_in(after)},
        float(changed[body(pixels)].mean()),
        seconds,
        held=cleaned.doubts[0].kind if cleaned.doubts else "",
    )


def row(title: str, outcomes: list[bool]) -> None:
    if count := len(outcomes):
        low, high = wilson(sum(outcomes), count)
        share = f"{sum(outcomes) / count:.1%} ({low:.1%} to {high:.1%})"
        print(f"| {title} | {sum(outcomes)}/{count} | {share} |")


def report(title: str, results: list[Result]) -> None:
    print(f"\n| {title} | Count | Share (95% interval) |\n|---|---|---|")
    row("Images withheld", [bool(result.withheld) for result in results])
    row("Images held for a person", [bool(result.held) for result in results])
    results = [result for result in results if not result.withheld and not result.held]
    strings = [each for result in results for each in result.strings]
    row("Strings gone", [left <= MOST_INK_LEFT for _, left in strings])
    for trait in sorted({trait for traits, _ in strings for trait in traits}):
        row(f"... {trait}", [left <= MOST_INK_LEFT for traits, left in strings if trait in traits])
    row("Markers still read", [side in r.after for r in results for side in r.before])
    row("Images with a new side that is not their label", [bool(r.invented) for r in results])
    row("Images whose labelled marker is read only after", [bool(r.uncovered) for r in results])
    if not strings:
        shares = [result.body_changed for result in results]
        row("Images with no pixel of the body changed", [share == 0 for share in shares])
        row("Images with under 1% of the body changed", [share < 0.01 for share in shares])
        print(f"\nOf the body's area: mean {np.mean(shares):.3%}, most {max(shares):.2%} changed.")
    print(f"\nMedian time: {np.median([result.seconds for result in results]):.2f} s of one core.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="a table with the columns file, marker and split")
    parser.add_argument("--splits", nargs="+", default=["test", "external"])
    parser.add_argument("--images", type=int, default=300, help="to burn strings into")
    parser.add_argument("--plain", type=int, default=100, help="more, to clean as they are")
    parser.add_argument("--skip", type=int, default=0, help="images that were studied before")
    parser.add_argument("--seed", type=int, default=0, help="of the strings")
    parser.add_argument("--fonts", type=Path, default=Path("/usr/share/fonts"))
    parser.add_argument("--other-scripts", action="store_true", help="needs the Noto fonts")
    parser.add_argument("--pictures", type=Path, help="a folder for each image, before and after")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    fonts = fonts_in(options.fonts, other_scripts=options.other_scripts)
    with options.labels.open(newline="") as table:
        rows = list(csv.DictReader(table))
    # The splits take turns, so that the smaller one weighs as much.
    shuffled = [
        default_rng(0).permutation([row["file"] for row in rows if row["split"] == split])
        for split in options.splits
    ]
    files = [options.labels.parent / file for turn in zip(*shuffled, strict=False) for file in turn]
    chosen = enumerate(files[options.skip :][: options.images + options.plain])
    markers = {options.labels.parent / row["file"]: row["marker"] for row in rows}
    cases = [Case(number, file, markers[file], number < options.images) for number, file in chosen]
    if options.pictures:
        options.pictures.mkdir(parents=True, exist_ok=True)
    results = []
    with ProcessPoolExecutor(options.workers) as pool:
        run = partial(trial, fonts=fonts, seed=options.seed, pictures=options.pictures)
        for result in pool.map(run, cases):
            results.append(result)
            print(result.summary(), file=sys.stderr)
    for title, planted in (("With strings", True), ("As they are", False)):
        if group := [result for result in results if result.case.with_strings == planted]:
            report(title, group)


if __name__ == "__main__":
    main()
