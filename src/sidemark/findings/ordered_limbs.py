"""Reads the pixels of an image that was taken on a chest's protocol, once its order names a limb.

A worker knows nothing of orders, so it reads only the header of such an image at first.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from sidemark.archives.protocol import RefusedError
from sidemark.common.workers import Failure, Workers
from sidemark.findings.examine import ReaderSettings, examine
from sidemark.laterality.evidence import Evidence, FileEvidence
from sidemark.store.cases import Case, awaiting_pixels
from sidemark.store.connections import take_write_lock
from sidemark.store.evidence import FileFilter, add_reading

Opener = Callable[[Case], AbstractContextManager[Path]]


def read_ordered_limbs(
    db: Connection,
    among: FileFilter,
    pool: Workers,
    reader: ReaderSettings,
    opened: Opener = lambda case: nullcontext(Path(case.location)),
) -> Iterator[Case]:
    """Yields each such image once its reading is saved. The caller judges it, and commits."""
    for case in awaiting_pixels(db, among):
        db.commit()
        try:
            with opened(case) as path:
                found = pool.call(partial(examine, reader, whatever_the_part=True), (case.id, path))
        except RefusedError as error:
            found = Failure(str(error))
        if isinstance(found, Failure) or not (found.evidence and _is_read(found.evidence, case)):
            cause = found.cause if isinstance(found, Failure) else "its file has changed"
            found = FileEvidence(Evidence(case.header, error=cause))
        take_write_lock(db)
        add_reading(db, case.id, case.stamp, found)
        yield case


def _is_read(image: Evidence, case: Case) -> bool:
    same = image.header.sop_instance_uid == case.header.sop_instance_uid
    return same and bool(image.reading or image.error)
