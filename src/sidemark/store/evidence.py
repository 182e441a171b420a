"""What was learnt from each file: saved one by one, and read back study by study."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, Row, Select, and_, func, or_, select

from sidemark.laterality.evidence import Evidence, Examination
from sidemark.laterality.header import HeaderFacts
from sidemark.store.encoding import decode_header, decode_marker, decode_reading, encode
from sidemark.store.schema import Kind, files, scans, state_markers


@dataclass(frozen=True)
class StoredImage:
    file_id: int
    scan_id: int
    scan_finished: bool
    evidence: Evidence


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


def stream_studies(db: Connection) -> Iterator[list[StoredImage]]:
    """Holds one study in memory at a time. An image with no study is a study of its own."""
    rows = db.execute(_images_by_study().execution_options(yield_per=500))
    for _, study in groupby(rows, lambda row: row.study_instance_uid or row.id):
        yield [_image(list(joined)) for _, joined in groupby(study, lambda row: row.id)]


def studies_with_gaps(db: Connection) -> set[str]:
    """Those of which an archive may hold more than it listed."""
    study = files.c.study_instance_uid
    return set(db.scalars(select(study).where(files.c.kind == Kind.UNLISTED, study.is_not(None))))


def _images_by_study() -> Select[*tuple[Any, ...]]:
    """A row for each image and each presentation state marker on it."""
    content = files.c.header + func.coalesce(files.c.reading, "")
    reused = (
        select(files.c.scan_id, files.c.sop_instance_uid)
        .group_by(files.c.scan_id, files.c.sop_instance_uid)
        .having(func.min(content) != func.max(content))
        .subquery()
    )
    state = files.alias()
    drawn = (
        select(state_markers, state.c.scan_id, state.c.study_instance_uid).join(state).subquery()
    )
    same_image = and_(
        drawn.c.sop_instance_uid == files.c.sop_instance_uid,
        # Another archive's presentation state may mean another image by the same UID.
        or_(
            drawn.c.scan_id == files.c.scan_id,
            drawn.c.study_instance_uid == files.c.study_instance_uid,
        ),
    )
    namesake = and_(
        reused.c.scan_id == files.c.scan_id, reused.c.sop_instance_uid == files.c.sop_instance_uid
    )
    return (
        select(files, scans.c.finished_at, drawn.c.marker, reused.c.scan_id.label("reused"))
        .select_from(files.join(scans).outerjoin(reused, namesake).outerjoin(drawn, same_image))
        .where(files.c.header.is_not(None))
        .order_by(files.c.study_instance_uid, files.c.id)
    )


def _image(joined: Sequence[Row[*tuple[Any, ...]]]) -> StoredImage:
    row = joined[0]
    reading = decode_reading(row.reading) if row.reading else None
    if reading and row.marker:
        drawn = map(decode_marker, sorted({each.marker for each in joined}))
        markers = sorted((*reading.markers, *drawn), key=lambda marker: -marker.confidence)
        reading = replace(reading, markers=tuple(markers))
    evidence = Evidence(decode_header(row.header), reading, row.error, row.reused is not None)
    return StoredImage(row.id, row.scan_id, row.finished_at is not None, evidence)
