"""Makes the tutorial's export: made-up patients, with radiographs, reports and a clinical table."""

import random
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import cv2
import numpy as np

from sidemark.common.files import make_private_folder, replace_file
from sidemark.common.tables import write_csv
from sidemark.demo.archive import cr_image, encoded, left_leg, right_leg, trimmed
from sidemark.dicom.radiograph import Gray
from sidemark.errors import OutputError

_VIEWS = 2
_TIBIA, _HALF_WIDTH = 192, 30  # its middle on the trimmed left leg, in pixels
_CASES = (
    # The patient, the leg, whether it is broken, and the report.
    ("Quigley^Edith", "L", True, "History: Mrs Quigley fell at home. Fracture?\n"
     "Findings: There is an oblique fracture of the left tibial shaft."),
    ("Adeyemi^Tunde", "R", False, "History: Pain after a fall. Rule out fracture.\n"
     "Findings: Right lower leg. No fracture or dislocation."),
    ("Kowalczyk^Maja", "R", True, "Displaced fracture of the right tibia. The fibula is intact."),
    ("Brennan^Declan", "L", False, "Left lower leg. No acute fracture. Reported by Dr Okafor."),
    ("Fairclough^Nora", "L", False, "Left lower leg. A fracture of the tibia cannot be excluded."),
    ("Venkatesh^Arjun", "R", True, "Fracture of the left tibia."),  # it names the wrong side
    ("Lindqvist^Astrid", "L", True, "Frågeställning: Fraktur?\nFraktur i vänster tibia."),
    ("Bergström^Nils", "R", False, "Höger underben. Ingen fraktur."),
    ("Oberhuber^Greta", "R", True, "Dislozierte Fraktur der Tibia rechts."),
    ("Zimmermann^Lukas", "L", False, "Unterschenkel links. Kein Nachweis einer Fraktur."),
    ("Etxeberria^Pilar", "L", True, "Fractura desplazada de la tibia izquierda."),
    ("Quintero^Mateo", "R", False, "Pierna derecha. No se observa fractura."),
    ("Delacroix^Colette", "R", True, "Fracture déplacée du tibia droit."),
    ("Moreau^Étienne", "L", False, "Jambe gauche. Absence de fracture."),
)  # fmt: skip


@dataclass(frozen=True)
class DemoStudy:
    images: Path
    reports: Path
    table: Path


def make_demo_study(folder: str | Path) -> DemoStudy:
    """Write a small made-up export into the new or empty `folder`, to try a fracture study on.

    Every image is one real leg from pydicom-data, and its fractures are drawn.

    Returns the paths `images`, `reports` and `table`.
    """
    folder, chance = Path(folder), random.Random(0)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise OutputError(f"{folder} holds other files: name a new or empty folder")
    study = DemoStudy(folder / "images", folder / "reports.csv", folder / "table.csv")
    make_private_folder(folder)
    make_private_folder(study.images)
    reports = [("accession_number", "text")]
    table: list[tuple[object, ...]] = [("patient_id", "name", "age", "surgery")]
    for number, (name, side, broken, report) in enumerate(_CASES, 1):
        patient, accession, age = (
            f"MRN{48210 + number}",
            f"XR{7300 + number}",
            chance.randint(20, 85),
        )
        day = date(2024, 3, 1) + timedelta(9 * number)
        for view in range(1, _VIEWS + 1):
            image = cr_image(_leg(side, broken, chance), accession, view)
            image.SpecificCharacterSet = "ISO_IR 192"
            image.PatientName, image.PatientID, image.AccessionNumber = name, patient, accession
            image.StudyDate, image.PatientBirthDate = f"{day:%Y%m%d}", f"{day.year - age}0115"
            image.Laterality = side
            replace_file(study.images / f"{accession}-{view}.dcm", encoded(image))
        reports.append((accession, report))
        table.append((patient, name.replace("^", ", "), age, int(broken and chance.random() < 0.6)))
    write_csv(study.reports, reports, cell=None)
    write_csv(study.table, table)
    return study


def _leg(side: str, broken: bool, chance: random.Random) -> Gray:
    """Gives the leg in a frame of its own, so that no two images are copies."""
    pixels = trimmed(left_leg() if side == "L" else right_leg())
    if broken:
        middle = _TIBIA if side == "L" else pixels.shape[1] - _TIBIA + 5
        pixels = _with_fracture(pixels, middle, chance)
    return pixels[chance.randint(0, 80) : -chance.randint(1, 80)].copy()


def _with_fracture(pixels: Gray, middle: int, chance: random.Random) -> Gray:
    """Draws a jagged gap across the tibia, and shifts the bone below it."""
    x, y = np.meshgrid(*(np.arange(length, dtype=np.float32) for length in pixels.shape[::-1]))
    teeth = np.cumsum([chance.uniform(-2, 2) for _ in range(pixels.shape[1])])
    line = chance.randint(200, 400) + chance.uniform(-1, 1) * (x - middle) + teeth - teeth[middle]
    near = np.clip((_HALF_WIDTH + 25 - np.abs(x - middle)) / 20, 0, 1)
    shift = chance.uniform(2, 12) * near * (y > line) * np.clip(1 - (y - line) / 150, 0, 1)
    moved = cv2.remap(pixels, (x - shift).astype(np.float32), y, cv2.INTER_LINEAR)
    gap = np.exp(-(((y - line) / chance.uniform(1.5, 4)) ** 2)) * (np.abs(x - middle) < _HALF_WIDTH)
    return np.asarray(moved * (1 - 0.25 * gap), np.uint8)
