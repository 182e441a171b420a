"""What a technologist should hear of while the patient is still in the room."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from sidemark.laterality import wording
from sidemark.laterality.evidence import Evidence
from sidemark.laterality.findings import Finding, Verdict
from sidemark.laterality.header import HeaderFacts
from sidemark.laterality.sides import Side, combine

_OPPOSITE = {Side.LEFT: Side.RIGHT, Side.RIGHT: Side.LEFT}


class Cause(StrEnum):
    CONFLICT = "conflict"
    MISSING_MARKER = "missing_marker"
    FILL_CONTRADICTED = "fill_contradicted"
    """A side was written into a forwarded image, and a later arrival speaks against it."""


@dataclass(frozen=True)
class Concern:
    cause: Cause
    reason: str
    """One sentence of fixed words, which quotes nothing from the header."""


def concerns_about(finding: Finding, *, doubtful_markers: bool = True) -> Iterator[Concern]:
    """A conflict comes first. An image with no marker may have one too, within its header."""
    image, verdict = finding.evidence, finding.ruling.verdict
    if image.header.for_processing or verdict in (Verdict.NOT_APPLICABLE, Verdict.UNREADABLE):
        return
    if verdict is Verdict.CONFLICT:
        yield Concern(Cause.CONFLICT, finding.ruling.reason)
    elif doubtful_markers and (reason := _doubtful_conflict(image)):
        yield Concern(Cause.CONFLICT, reason)
        return
    if image.marker is None:
        yield Concern(Cause.MISSING_MARKER, "No side marker was found on the image.")


def is_recent(header: HeaderFacts, local_now: datetime, max_age: timedelta) -> bool:
    """In doubt it is: a study with no time may be from the end of its day, with no date today."""
    if not header.study_date:
        return True
    began = datetime.fromisoformat(f"{header.study_date}T{header.study_time or '23:59'}")
    return local_now - began <= max_age


def _doubtful_conflict(image: Evidence) -> str | None:
    """A wrong alert costs a glance, so a letter need only be more likely than not.

    Beside a marker that was read, such a letter is as a rule the technologist's initial.
    """
    if image.reading is None or image.marker or image.two_limbs:
        return None
    suspected = combine(image.reading.suspected)
    for claim in image.claims:
        if suspected in _OPPOSITE and claim.side is _OPPOSITE[suspected]:
            side = wording.SIDE_WORDS[suspected]
            return f"{wording.says(claim)} but a marker that is hard to read seems to say {side}."
    return None
