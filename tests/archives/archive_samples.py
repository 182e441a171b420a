"""Small DICOM objects, and an archive in memory that caps and matches as real ones do."""

from datetime import date, timedelta
from fnmatch import fnmatchcase

import numpy as np
from samples import radiograph

from sidemark.archives.protocol import Answer, Level, RefusedError
from sidemark.archives.queries import UID, RateLimiter
from sidemark.archives.remote import Archive
from sidemark.archives.settings import ArchiveSettings


def chest(study="study", instance=1, **attributes):
    """The audit needs no model to judge a chest."""
    defaults = {"BodyPartExamined": "CHEST", "StudyDescription": "XR", "StudyDate": "20240301"}
    return radiograph(np.eye(16, dtype=np.uint8), study, instance, **defaults | attributes)


class Index:
    """Answers queries from `images`, each a row with its study's and series' attributes."""

    def __init__(self, images, cap, *, admits=False, blank_matches=False, counts=True, ignores=()):
        self.images, self.cap, self.admits, self.counts = images, cap, admits, counts
        self.blank_matches, self.ignores = blank_matches, ignores
        self.queries = 0

    def archive(self):
        return Archive("dicom://A@localhost:104", self, RateLimiter(ArchiveSettings(), print))

    def find(self, level, match, keys, most):
        self.queries += 1
        groups = {}
        for image in self.images:
            if all(self._fits(key, image.get(key), wanted) for key, wanted in match.items()):
                groups.setdefault(image[UID[level]], []).append(image)
        rows = [self._row(level, images, keys) for images in groups.values()]
        shown = rows[: min(self.cap, most)]
        return Answer(shown, len(shown) == most or (self.admits and len(shown) < len(rows)))

    def page(self, match, keys, offset):
        raise RefusedError("it has no pages")

    def headers(self, study_uid, keys):
        return []

    def _row(self, level, images, keys):
        row = dict(images[0])
        if self.counts and level is not Level.IMAGE:
            row[f"NumberOf{level.title()}RelatedInstances"] = str(len(images))
            series = {image["SeriesInstanceUID"] for image in images}
            row["NumberOfStudyRelatedSeries"] = str(len(series))
        return {key: row[key] for key in keys if row.get(key)}

    def _fits(self, key, value, wanted):
        if key in self.ignores:
            return True
        if not value:
            return self.blank_matches
        if key in ("StudyDate", "StudyTime"):
            first, last = wanted.split("-")
            return first <= value <= (last or "~")
        if "case" in self.ignores:
            value, wanted = value.upper(), wanted.upper()
        return fnmatchcase(value, wanted) if "*" in wanted else value == wanted


def row(study, series=1, image=1, **attributes):
    return {
        "StudyInstanceUID": f"1.{study}",
        "SeriesInstanceUID": f"2.{study}.{series}",
        "SOPInstanceUID": f"3.{study}.{series}.{image}",
        "SeriesNumber": str(series),
        "InstanceNumber": str(image),
    } | attributes


def day(number):
    return f"{date(2024, 1, 1) + timedelta(number):%Y%m%d}"


def visit(number, days=1):
    return {
        "StudyDate": day(number % days),
        "StudyTime": f"{8 + number // 60 % 12:02}{number % 60:02}07.5",
        "PatientID": f"{chr(ord('A') + number % 26)}{number}",
        "AccessionNumber": f"A{number:04}",
    }
