"""What was learnt from each file: saved one by one, and read back study by study."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Exists,
    FromClause,
    Row,
    Select,
    Text,
    exists,
    func,
    or_,
    select,
    true,
)

from sidemark.laterality.evidence import Evidence, Examination
from sidemark.laterality.header import HeaderFacts
from sidemark.laterality.reading import Doubt
from sidemark.laterality.votes import StudyRule
from sidemark.store.encoding import decode_header, decode_marker, decode_reading, encode
from sidemark.store.schema import RECEIVED, Kind, files, scans, state_markers

Which = ColumnElement[bool]
"""A condition on `files`."""
_STUDIES_IN_A_PAGE = 100
_RULE = "$.study_rule"
"""Where a stored reading holds the rule that its audit was given, if any."""


@dataclass(frozen=True)
class StoredImage:
    file_id: int
    scan_id: int
    scan_finished: bool
    evidence: Evidence
    study_rule: StudyRule | None


def save_examination(db: Connection, file_id: int, found: Examination, examiner: str) -> None:
    evidence = found.evidence or Evidence(HeaderFacts())
    row = {
        "examined_with": examiner,
        "kind": Kind.DICOM if found.evidence else Kind.STRAY,
        "sop_instance_uid": evidence.header.sop_instance_uid or None,
        "header": found.evidence and encode(evidence.header),
        "reading": evidence.reading and encode(evidence.reading),
        "error": evidence.error,
    }
    # A file that can no longer be read stays in its study, which must not seem whole without it.
    if evidence.header.study_instance_uid or not evidence.error:
        row["study_instance_uid"] = evidence.header.study_instance_uid or None
    db.execute(files.update().where(files.c.id == file_id), row)
    db.execute(state_markers.delete().where(state_markers.c.file_id == file_id))
    for uid, marker in found.state_markers:
        db.execute(
            state_markers.insert(),
            {"file_id": file_id, "sop_instance_uid": uid, "marker": encode(marker)},
        )


def keep_study_rule(db: Connection, which: Which, scan_id: int, rule: StudyRule | None) -> None:
    """So that whatever judges these images again, such as `fix`, does so as their audit did."""
    reading = files.c.reading
    differs = func.json_extract(reading, _RULE).is_distinct_from(rule)
    kept = func.json_set(reading, _RULE, rule) if rule else func.json_remove(reading, _RULE)
    # The sum, so that the index on studies is the one used.
    ours = files.update().where(which, files.c.scan_id + 0 == scan_id, reading.is_not(None))
    db.execute(ours.where(differs).values(reading=kept))


def study_pages(db: Connection, among: Which | None = None) -> Iterator[Which]:
    """Whole studies, a few at a time, so that the caller can commit in between.

    Each that has a file `among` those given, or else every one.
    """
    study = files.c.study_instance_uid
    for key, last, kind in ((study, "", study.is_not(None)), (files.c.id, 0, study.is_(None))):
        keys = select(key).where(kind, true() if among is None else among).distinct().order_by(key)
        while page := db.scalars(keys.where(key > last).limit(_STUDIES_IN_A_PAGE)).all():
            yield key.in_(page)
            last = page[-1]


def load_studies(db: Connection, which: Which) -> list[list[StoredImage]]:
    """An image with no study is a study of its own."""
    drawn: dict[int, dict[str, bool]] = defaultdict(dict)
    for file_id, marker, received in db.execute(_state_markers().where(which)):
        drawn[file_id][marker] = received and drawn[file_id].get(marker, True)
    query = (
        select(files, scans.c.finished_at, _uid_reused().label("reused"))
        .add_columns(func.json_extract(files.c.reading, _RULE).label("rule"))
        .select_from(files.join(scans))
        .where(which, files.c.header.is_not(None))
        .order_by(files.c.study_instance_uid, files.c.id)
    )
    studies = groupby(db.execute(query).all(), lambda row: row.study_instance_uid or row.id)
    return [[_image(row, drawn[row.id]) for row in study] for _, study in studies]


def studies_with_gaps(db: Connection, which: Which) -> set[str]:
    """Those of which an archive may hold more than it listed."""
    study = files.c.study_instance_uid
    gaps = select(study).where(which, files.c.kind == Kind.UNLISTED, study.is_not(None))
    return set(db.scalars(gaps))


@cache
def _uid_reused() -> Exists:
    other = files.alias()
    return exists().where(
        other.c.sop_instance_uid == files.c.sop_instance_uid,
        other.c.scan_id + 0 == files.c.scan_id,  # so that the index on UIDs is the one used
        other.c.id != files.c.id,
        _content(other) != _content(files),
    )


def _content(table: FromClause) -> ColumnElement[str]:
    """Less the study's time, which a row lacks if it is older than format 3."""
    header = func.json_remove(table.c.header, "$.study_time", type_=Text)
    return header + func.coalesce(table.c.reading, "")


@cache
def _state_markers() -> Select[int, str, bool]:
    """Each image, each marker that a presentation state puts on it, and if that was received."""
    state = files.alias()
    # Another archive's presentation state may mean another image by the same UID.
    same_source = or_(
        state.c.scan_id + 0 == files.c.scan_id,
        state.c.study_instance_uid + "" == files.c.study_instance_uid,
    )
    on_it = state_markers.c.sop_instance_uid == files.c.sop_instance_uid
    marks = files.join(state_markers, on_it).join(state, state.c.id == state_markers.c.file_id)
    received = (state.c.scan_id == RECEIVED).label("received")
    return (
        select(files.c.id, state_markers.c.marker, received).select_from(marks).where(same_source)
    )


def _image(row: Row[*tuple[Any, ...]], drawn: dict[str, bool]) -> StoredImage:
    """`drawn` says of each marker whether only received presentation states hold it."""
    reading = decode_reading(row.reading) if row.reading else None
    if reading and drawn:
        every = list(reading.markers)
        for text, only_received in sorted(drawn.items()):
            marker = decode_marker(text)
            unconfirmed = only_received and row.scan_id != RECEIVED
            every.append(replace(marker, doubt=Doubt.STATE_NOT_AUDITED) if unconfirmed else marker)
        reading = replace(reading, markers=tuple(sorted(every, key=lambda m: -m.confidence)))
    evidence = Evidence(decode_header(row.header), reading, row.error, row.reused)
    rule = StudyRule(row.rule) if row.rule else None
    return StoredImage(row.id, row.scan_id, row.finished_at is not None, evidence, rule)
