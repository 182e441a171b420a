"""A small export with an image and two reports that wait, for the tests of their review."""

import csv
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from deid.deid_samples import GLOW, exam
from PIL import Image, ImageDraw, ImageFont
from samples import write

import sidemark
from sidemark.deid.items import ItemState
from sidemark.deid.review import open_review
from sidemark.demo.archive import trimmed, unmarked_leg
from sidemark.vision.inputs import scaled

OTHER = {"PatientID": "5001", "PatientName": "OTHER^ANN", "AccessionNumber": "ACC77"}
REPORTS = {
    "ACC550981": "No fracture of the right tibia. The Zorvath splint is in place.",
    "ACC77": "Fracture of the left radius. The Zorvath splint is in place <b>.",
}


def in_doubt():
    """A leg whose R may be a marker or an initial."""
    pixels = np.pad(scaled(trimmed(unmarked_leg()), 400), ((0, 0), (160, 0)), constant_values=20)
    picture = Image.fromarray(pixels)
    ImageDraw.Draw(picture).text((10, 30), "R QUIX", 255, ImageFont.load_default(30))
    return np.array(picture)


@dataclass
class Export:
    root: Path

    @classmethod
    def made(cls, root):
        write(exam(in_doubt(), "doubt"), root / "export" / "doubt.dcm")
        write(exam(GLOW, "plain", **OTHER), root / "export" / "plain.dcm")
        with (root / "reports.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("accession_number", "text"), *REPORTS.items()])
        (root / "table.csv").write_text("patient_id,grade\n77120345,1\n5001,2\n")
        export = cls(root)
        export.first = export.run()
        shutil.copytree(root, root.with_name(f"{root.name}-saved"))
        return export

    def restored(self):
        """As after its first run, and in the same place, by which the decisions know it."""
        for name in ("out", "keys"):
            shutil.rmtree(self.root / name, ignore_errors=True)
            shutil.copytree(self.root.with_name(f"{self.root.name}-saved") / name, self.root / name)
        for extra in (self.root / "export").glob("copy*"):
            extra.unlink()
        return self

    @property
    def dest(self):
        return self.root / "out"

    @property
    def key(self):
        return self.root / "keys" / "key"

    def run(self, dest="out"):
        outcomes = []
        texts = {"reports": self.root / "reports.csv", "table": self.root / "table.csv"}
        self.result = sidemark.deidentify(
            self.root / "export",
            self.root / dest,
            key_file=self.key,
            workers=1,
            each=outcomes.append,
            **texts,
        )
        return {Path(each.path).name: each for each in outcomes}

    def review(self):
        return open_review(self.dest, self.key, None)

    def images(self, dest="out"):
        return sorted((self.root / dest).rglob("*.dcm"))

    def rows(self, name="reports.csv", dest="out"):
        with (self.root / dest / name).open(newline="") as file:
            return sorted(row[-1] for row in list(csv.reader(file))[1:])


def listed(review, state=ItemState.HELD):
    with review.reading() as output:
        return [review.shown(item.id) for item in output.items.listed(state, 0, 100)]
