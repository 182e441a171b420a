"""Prints the tables of docs/evidence/learning.md, from a label table's `test` and `external` limbs.

Each trial wraps real radiographs in made-up headers, audits them, learns, and counts what is then
automatic. Half of the studies record their side. Name the parts to run, or none for all.
"""

import argparse
import json
import random
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import accuracy
import cv2
import numpy as np
from accuracy import table
from anatomy import OTHER, SIDES, blanked, swapped
from PIL import Image, ImageDraw, ImageFont

import sidemark
from sidemark.demo.archive import cr_image
from sidemark.dicom.pictures import load_radiograph
from sidemark.laterality.witnesses import Limbs
from sidemark.training.labels import read_labels

WORDS = {"L": "LEFT", "R": "RIGHT"}
DOTS = {
    "L": "10000 10000 10000 10000 10000 10000 11111",
    "R": "11110 10001 10001 11110 10100 10010 10001",
}


@dataclass(frozen=True)
class Hospital:
    """Says how an archive is made. Each number is a share of its studies or of its images."""

    source: str = "btxrd"
    copies: int = 1  # of each radiograph, in different studies
    convention: str | None = None  # which is drawn in place of the real marker
    ordered: float = 0.6
    wrong_headers: float = 0.01
    always: str | None = None  # the side that every header records
    logo: bool = False  # on each image of a room whose recorded studies are all left
    unnamed: bool = False  # no header names a room, and the logo's takes every recorded left
    planted: float = 0  # of the frontal views: the other letter, with a header to match
    unmarked: float = 0.04
    wrong_orders: float = 0.03
    comparisons: float = 0.03


def share(count, total):
    return accuracy.share([True] * count + [False] * (total - count))


def dot_matrix(side, _):
    rows = np.array([[int(dot) for dot in row] for row in DOTS[side].split()], np.float32)
    dot = np.zeros((12, 12), np.float32)
    cv2.circle(dot, (6, 6), 3, 1, -1, cv2.LINE_AA)
    return np.kron(rows, dot)


def lettered(text, stroke=0):
    canvas = Image.new("L", (400, 140))
    font = ImageFont.truetype("DejaVuSans.ttf", 80)
    ImageDraw.Draw(canvas).text((20, 20), text, 255, font, stroke_width=stroke, stroke_fill=255)
    return np.array(canvas.crop(canvas.getbbox()), np.float32) / 255


def struck_through(side, _):
    letter = np.pad(lettered(side, 2), 14)
    height, width = letter.shape
    cv2.line(letter, (0, height), (width, 0), 1, 7)
    return cv2.line(letter, (0, 0), (width, height), 1, 7)


CONVENTIONS = {
    "Dot matrix": dot_matrix,
    "Cyrillic letters": lambda side, _: lettered({"L": "Л", "R": "П"}[side], 2),
    "A letter between digits": lambda side, rng: lettered(f"{rng.randrange(10)}{side}7", 1),
    "A letter and two initials": lambda side, rng: lettered(side + rng.choice(["JB", "MK"]), 2),
    "A letter on a wire cross": struck_through,
}


def stamp(pixels, ink, height, rng, corner=None):
    """Draws ink on the darkest of a few places, or else in a corner."""
    size = (max(2, round(ink.shape[1] * height / ink.shape[0])), height)
    ink = cv2.resize(ink, size, interpolation=cv2.INTER_AREA)
    rows, columns = (whole - part - 20 for whole, part in zip(pixels.shape, ink.shape, strict=True))
    places = [(rng.randrange(20, rows), rng.randrange(20, columns)) for _ in range(6)]
    windows = [
        pixels[y : y + size[1], x : x + size[0]] for y, x in ([corner] if corner else places)
    ]
    window = min(windows, key=np.mean)
    window[:] = window + ink * rng.uniform(0.6, 1) * (245.0 - window)


def picture(example, side, hospital, rng, *, marked, planted, logo):
    pixels = load_radiograph(example.path).pixels.copy()
    boxes = [box for _, box in example.boxes]
    if planted:
        return swapped(pixels, boxes, side)
    if hospital.convention or not marked:
        pixels = blanked(pixels, boxes, side)
    if hospital.convention or logo:
        pixels = cv2.resize(pixels, None, fx=2, fy=2)
    if hospital.convention and marked:
        stamp(pixels, CONVENTIONS[hospital.convention](side, rng), rng.randrange(22, 34), rng)
    if logo:
        stamp(pixels, lettered("Ŀ£", 2), 24, rng, corner=(70, 90))
    return pixels


def build(folder, examples, hospital, seed):
    """Writes an archive, and gives each file's kind and true side."""
    rng, truth, alike = random.Random(seed), {}, {}
    for example in examples:
        if example.source == hospital.source:
            alike.setdefault((example.body_part, SIDES[example.boxes[0][0]]), []).append(example)
    studies = []
    for (part, side), group in sorted(alike.items()) * hospital.copies:
        rest = rng.sample(group, len(group))
        while rest:
            studies.append((part, side, [rest.pop() for _ in rest[: rng.randint(1, 3)]]))
    folder.mkdir()
    for number, (part, side, views) in enumerate(studies):
        recorded, wrong_order = rng.random() < 0.5, rng.random() < hospital.wrong_orders
        order = OTHER[side] if wrong_order else side if rng.random() < hospital.ordered else None
        logo = hospital.logo and number % 2 == 0 and (side == "L" or not recorded)
        logo = logo or (hospital.logo and hospital.unnamed and recorded and side == "L")
        shots = [(view, side, rng.random() >= hospital.unmarked) for view in views]
        if rng.random() < hospital.comparisons and (others := alike.get((part, OTHER[side]))):
            shots.append((rng.choice(others), OTHER[side], False))
        plant = rng.random() < hospital.planted
        for index, (view, its, marked) in enumerate(shots):
            planted = plant and view.view == "frontal" and its == side
            pixels = picture(view, its, hospital, rng, marked=marked, planted=planted, logo=logo)
            ds = cr_image(pixels, f"{seed} {number}", index)
            ds.SeriesInstanceUID += f".{index}"[: 64 - len(ds.SeriesInstanceUID)]
            ds.BodyPartExamined = {"tibia": "LEG"}.get(part, part.upper())
            ds.StudyDescription = f"XR {ds.BodyPartExamined} {WORDS.get(not plant and order, '')}"
            ds.StudyDate = f"2024{number % 12 + 1:02}01"
            room = "LOGO" if logo else f"ROOM {number % 4 // 2}"
            ds.StationName = "" if hospital.unnamed else room
            wrong = planted or rng.random() < hospital.wrong_headers
            if recorded or planted:
                ds.Laterality = hospital.always or (OTHER[its] if wrong else its)
            faulty = wrong_order or its != side or ds.get("Laterality", its) != its
            kind = "planted" if planted else "faulty" if faulty else "sound"
            name = f"{number}-{index}.dcm"
            truth[name] = (kind, its, "Laterality" not in ds, marked)
            ds.save_as(folder / name, enforce_file_format=True)
    return truth


def count(db, truth):
    counts = Counter()
    for finding in sidemark.list_findings(db):
        kind, side, missing, marked = truth[Path(finding.path).name]
        wanted, conflict = kind == "sound" and missing, finding.verdict == "conflict"
        counts.update(
            {
                "missing": wanted,
                "filled": wanted and finding.automatic and finding.proposal == side,
                "wrong": finding.automatic and finding.proposal != side,
                kind: 1,
                f"{kind} flagged": conflict,
                "unmarked": not marked and kind != "planted",
                "invented": not marked and kind != "planted" and finding.marker != "unknown",
            }
        )
    return counts


def trial(examples, hospital, arguments, name):
    before, after = Counter(), Counter()
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as scratch:
            place = Path(tempfile.mkdtemp(prefix=f"{name} {seed} ", dir=arguments.keep or scratch))
            truth = build(place / "archive", examples, hospital, seed)
            (place / "truth.json").write_text(json.dumps(truth))
            sidemark.audit_folder(place / "archive", db=place / "db", model=arguments.model)
            before += count(place / "db", truth)
            sidemark.learn(place / "db")
            after += count(place / "db", truth)
    return before, after


def repaired(hospitals, examples, arguments):
    rows = []
    for name, hospital in hospitals.items():
        before, after = trial(examples, hospital, arguments, name)
        filled = (share(each["filled"], each["missing"]) for each in (before, after))
        alarms = f"{after['sound flagged']}/{after['sound']}"
        invented = f"{after['invented']}/{after['unmarked']}"
        rows.append([name, *filled, before["wrong"] + after["wrong"], alarms, invented])
    table("Site | Filled as shipped | After `learn` | Wrong | False alarms | Invented", rows)


def real(examples, arguments):
    repaired({name: Hospital(name) for name in ("btxrd", "unifesp")}, examples, arguments)


def conventions(examples, arguments):
    sites = {name: Hospital(copies=2, convention=name) for name in CONVENTIONS}
    repaired(sites, examples, arguments)


def misleading(examples, arguments):
    new = Hospital(copies=2, convention="A letter on a wire cross", unmarked=0.15)
    sites = {
        "One header in ten is wrong": replace(new, wrong_headers=0.1),
        "Every header says left": replace(new, always="L"),
        "A logo in a left-only room": replace(new, logo=True),
        "The same on every recorded left, with no room named": replace(
            new, logo=True, unnamed=True
        ),
    }
    repaired(sites, examples, arguments)


def wrong_markers(examples, arguments):
    rows = []
    for planted in (0.05, 0.15):
        outcomes = trial(examples, Hospital(planted=planted), arguments, f"planted {planted}")
        flagged = (share(each["planted flagged"], each["planted"]) for each in outcomes)
        alarms = share(outcomes[1]["sound flagged"], outcomes[1]["sound"])
        rows.append([f"{planted:.0%}", *flagged, alarms])
    table("Studies planted | Flagged as shipped | After `learn` | Untouched, flagged", rows)


PARTS = {part.__name__: part for part in (real, conventions, misleading, wrong_markers)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--model", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the archives")
    arguments = parser.parse_args()
    examples = [
        each
        for each in read_labels(arguments.labels)
        if each.split in ("test", "external")
        and each.limbs is Limbs.ONE
        and each.body_part not in (None, "pelvis", "trunk", "other")
        and len({SIDES.get(letter) for letter, _ in each.boxes} - {None}) == 1
    ]
    for name in arguments.parts or PARTS:
        PARTS[name](examples, arguments)


if __name__ == "__main__":
    main()
