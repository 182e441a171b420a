"""Finds each file's study and date from the start of its header, so that studies are read whole.

A study may be spread over a folder's tree, so none is known to be whole before this is done.
"""

import re
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from pydicom import uid
from pydicom.filereader import read_partial
from pydicom.tag import BaseTag, Tag

from sidemark.archives.addresses import is_uid
from sidemark.common.workers import Failure, Workers
from sidemark.dicom.attributes import first
from sidemark.dicom.guards import failing_as
from sidemark.dicom.scope import is_presentation_state
from sidemark.errors import UnreadableError
from sidemark.findings.examine import header_alone
from sidemark.store.scans import Scan, Turn

_KEYWORDS = ("StudyInstanceUID", "SOPInstanceUID", "SOPClassUID", "StudyDate", "StudyTime")
_TAGS = [Tag(keyword) for keyword in _KEYWORDS]
_START_BYTES = 32 * 1024
_FIRST = "~"
"""It is the place of a file that can bear on any study: one whose own is unknown, or a
presentation state, which names its images by UID alone."""


def sort_files(scan: Scan, pool: Workers, count: Callable[[int], None]) -> None:
    """Gives a turn to each file that is to be read and has none. Commits as it goes."""
    done = 0
    for page, turns in pool.map(_turns_of, scan.unsorted(), ahead=2):
        found = [Turn(_FIRST)] * len(page) if isinstance(turns, Failure) else turns
        scan.sort({file_id: turn for (file_id, _), turn in zip(page, found, strict=True)})
        count(done := done + len(page))


def _turns_of(page: Sequence[tuple[int, Path]]) -> list[Turn]:
    return [_turn_of(path) for _, path in page]


def _turn_of(path: Path) -> Turn:
    try:
        study, instance, sop_class, day, time = _from_the_start(path) or _from_the_header(path)
    except UnreadableError:
        return Turn(_FIRST)
    if not study or is_presentation_state(sop_class):
        return Turn(_FIRST, study, instance)
    day, time = (re.sub(r"[^0-9]", "", each) for each in (day, time))
    return Turn(f"{day[:8]:0<8}{time[:4]:0<4}{zlib.crc32(study.encode()):08x}", study, instance)


def _from_the_start(path: Path) -> list[str] | None:
    """Takes a fraction of the whole header's time. It gives None for anything out of the usual."""
    beyond: list[BaseTag] = []

    def has_passed(tag: BaseTag, *_: object) -> bool:
        beyond.extend([tag] * (tag > _TAGS[0]))
        return bool(beyond)

    with suppress(UnreadableError), failing_as("damaged"), path.open("rb") as file:
        start = file.read(_START_BYTES)
        if uid.DeflatedExplicitVRLittleEndian.encode() not in start:  # it could inflate to any size
            ds = read_partial(BytesIO(start), has_passed, specific_tags=[*_TAGS])
            values = [first(ds, keyword) for keyword in _KEYWORDS]
            return values if beyond and all(map(is_uid, values[:3])) else None
    return None


def _from_the_header(path: Path) -> list[str]:
    facts = header_alone(path)
    uids = facts.study_instance_uid, facts.sop_instance_uid, facts.sop_class_uid
    return [*uids, facts.study_date, facts.study_time]
