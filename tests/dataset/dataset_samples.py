"""Small made-up radiographs, and a build that starts no process."""

import csv
from unittest import mock

import cv2
import numpy as np
from in_process import InProcessWorkers
from samples import radiograph, write

from sidemark.dataset import intake, job
from sidemark.dataset.folder import DataSet


def picture(seed, shape=(96, 80)):
    coarse = np.random.default_rng(seed).integers(20, 200, (6, 5), np.uint8)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def exam(number, patient=None, pixels=None, instance=1, **attributes):
    """A study of its own, and a patient of its own unless one is named."""
    pixels = picture([number, instance]) if pixels is None else pixels
    names = {"PatientID": f"SECRET-{patient or number}", "AccessionNumber": f"SECRET{number:04}"}
    return radiograph(pixels, f"study {number}", instance, **names | attributes)


def put(folder, *exams):
    for ds in exams:
        write(ds, folder / f"{ds.AccessionNumber}-{ds.InstanceNumber}.dcm")


def build(source, folder, reads="", **options):
    """Without the model: it `reads` the same on every image."""
    options.setdefault("key_file", folder.parent / "keys" / "key")
    with (
        mock.patch.object(job, "Workers", InProcessWorkers),
        mock.patch.object(intake, "proposed_cells", return_value={"proposed_marker": reads}),
    ):
        return job.build_dataset(source, folder, **options)


def rows_by_number(folder):
    """By the number that `exam` was given, as the lookup table tells it."""
    with (folder.parent / "keys" / "key.lookup.csv").open(encoding="utf-8-sig") as file:
        numbers = {r["accession_pseudonym"]: r["accession_number"] for r in csv.DictReader(file)}
    rows = DataSet.open(folder).rows().values()
    return {int(numbers[row["accession_number"]][-4:]): row for row in rows}


def edit_by_hand(folder, change):
    """As a spreadsheet would save it. `change` is given the rows by number."""
    rows = rows_by_number(folder)
    change(rows)
    with (folder / "labels.csv").open("w", encoding="utf-8-sig", newline="") as file:
        columns = {column: None for row in rows.values() for column in row}
        table = csv.DictWriter(file, columns, delimiter=";")
        table.writeheader()
        table.writerows(rows.values())
