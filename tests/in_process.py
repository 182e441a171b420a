"""A worker pool that starts no process, since a worker takes longer to start than most tests."""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest.mock import patch

from repair_samples import evidence_of

from sidemark.archives.folder import temporary_copy
from sidemark.common import workers
from sidemark.errors import SidemarkError
from sidemark.laterality.evidence import FileEvidence, needs_pixels


class InProcessWorkers:
    """Stands in for `Workers`, and turns errors into outcomes as a real worker does."""

    def __init__(self, *_):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def close(self):
        pass

    def call(self, function, item):
        if isinstance(outcome := workers._outcome(partial(function, item)), SidemarkError):
            raise outcome
        return outcome

    def map(self, function, items, ahead=0):
        return ((item, self.call(function, item)) for item in items)

    def map_together(self, function, items, _):
        return workers.Workers.map_together(self, function, items, 1)


@contextmanager
def without_a_model():
    """Audits read each image's marker from its header, as `repair_samples.image` puts it there."""
    with (
        patch("sidemark.audit.archive.Workers", InProcessWorkers),
        patch("sidemark.audit.folder.Workers", InProcessWorkers),
        patch("sidemark.audit.intake.examine_copy", _copy_examined),
        patch("sidemark.audit.distribution.examine_together", examined),
    ):
        yield


def examined(_, files):
    found = (evidence_of(path) for _, path in files)
    return [FileEvidence(e if needs_pixels(e.header) else replace(e, reading=None)) for e in found]


def _copy_examined(_, copy):
    with temporary_copy(copy.content) as path:
        return examined(_, [(0, path)])[0]
