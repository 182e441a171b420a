"""An archive with a few hands in it, audited without a model, and the jobs run against it."""

from io import BytesIO

from in_process import without_a_model
from pydicom import dcmread
from repair_samples import DX, image
from samples import L, R

import sidemark
from sidemark.archives.settings import ArchiveSettings

FIXED = {"a/1": (None, "L"), "a/2": (None, "L"), "b/1": (None, "R")}


def hands():
    """A series that changes as one, and an image that changes by itself."""
    return [
        image("a/1", L, Laterality=""),
        image("a/2", L, Laterality=""),
        image("b/1", R, **DX),
    ]


def sides(objects):
    """Each image's Laterality and Image Laterality, by the name that it was made with."""
    headers = [dcmread(BytesIO(content)) for content in objects.values()]
    images = [ds for ds in headers if "PixelData" in ds]
    found = {ds.DerivationDescription: ds for ds in images}
    assert len(found) == len(images), "an image is there twice"
    return {name: (ds.get("Laterality"), ds.get("ImageLaterality")) for name, ds in found.items()}


def as_folder(objects, root):
    root.mkdir()
    for uid, content in objects.items():
        (root / uid).write_bytes(content)
    return root


class Site:
    def __init__(self, db, url, settings=None):
        self.db, self.url = db, url
        self.connection_options = {
            "archive": url,
            "settings": settings or ArchiveSettings(retries=0),
        }

    def audit(self, **options):
        """The verdicts, in order."""
        with without_a_model():
            sidemark.audit_archive(
                self.url, settings=self.connection_options["settings"], db=self.db, **options
            )
        return sorted(each.verdict for each in sidemark.list_findings(self.db))

    def plan(self, **options):
        return list(sidemark.plan_fix(self.db, **self.connection_options | options))

    def fix(self, **options):
        return self._run(sidemark.apply_fix, {"in_place": "new_uid" not in options} | options)

    def undo(self, **options):
        return self._run(sidemark.undo_fix, options or {"last": True})

    def _run(self, job, options):
        """The results, in order. The `outcomes` are kept even if the job raises."""
        self.outcomes = []
        job(self.db, each=self.outcomes.append, **self.connection_options | options)
        return sorted(each.result for each in self.outcomes)
