"""Saves findings and their review statuses, and reads them back as a stream."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, and_, bindparam, exists, or_, select

from sidemark.laterality.findings import OPEN_VERDICTS, Finding, Status, Tier, Verdict
from sidemark.laterality.witnesses import HeaderFacts, Marker
from sidemark.store.evidence import FileFilter, decode_header, decode_markers, encode
from sidemark.store.profiles import latest_version
from sidemark.store.rated import rate_findings
from sidemark.store.samples import withhold
from sidemark.store.scans import Root, in_archive, path_as_given, under
from sidemark.store.schema import decisions, files, findings, scans
from sidemark.store.sql import AnyRow

_DECIDED = {
    Status.APPROVED: "a person has approved a side, which has yet to be written",
    Status.REJECTED: "a person has rejected it, so no side will be written",
    Status.RECORDED: "a person has confirmed the recorded side",
    Status.PENDING: "a person must approve it, because of a decision on this or another image",
}


@dataclass(frozen=True)
class ImageFinding:
    """Holds one file's line of the audit."""

    path: str  # as found under the folder that was given
    verdict: Verdict
    proposal: str | None
    automatic: bool
    reason: str
    recorded: str | None
    described: str | None
    marker: str
    confidence: float
    mirrored: bool
    study_side: str
    body_part: str | None
    limbs: str | None
    station: str
    study_date: str
    accession_number: str
    study_instance_uid: str | None
    sop_instance_uid: str | None
    location: Path
    markers: tuple[Marker, ...]
    header: HeaderFacts
    stamp: str
    route: str | None = None
    obstacle: str | None = None
    status: Status | None = (
        None  # which takes in people's decisions, as `automatic` and `reason` do
    )
    url: str | None = None  # for an image in an archive, whose `location` is no file

    def as_json(self) -> dict[str, object]:
        location = self.url or str(self.location)
        return {name: getattr(self, name) for name in EXPORTED} | {"location": location}


_FIELDS = tuple(field.name for field in fields(ImageFinding))
EXPORTED = tuple(name for name in _FIELDS if name not in ("markers", "header", "stamp", "url"))


def decided_among(db: Connection, which: FileFilter) -> list[int]:
    """Gives the id of one file in each of these studies that has a decision."""
    rows = db.execute(select(files.c.id, files.c.study_instance_uid).where(which, has_decisions()))
    return list({study or file_id: file_id for file_id, study in rows}.values())


def has_decisions() -> FileFilter:
    """Selects the files that a decision may bear on. One with no study is known by its location."""
    study = files.c.study_instance_uid
    return or_(
        exists().where(decisions.c.study_instance_uid == study),
        exists().where(decisions.c.sop_instance_uid == files.c.sop_instance_uid),
        and_(study.is_(None), exists().where(decisions.c.location == files.c.location)),
    )


def save_statuses(db: Connection, statuses: Mapping[int, str | None]) -> None:
    """Stores statuses by file. None stands for the status that a finding has with no decision."""
    rows = [{"its_id": file_id, "now": status} for file_id, status in statuses.items()]
    differs = findings.c.status.is_distinct_from(bindparam("now"))
    its = findings.update().where(findings.c.file_id == bindparam("its_id"), differs)
    if rows:
        db.execute(its.values(status=bindparam("now")), rows)


def replace_findings(
    db: Connection, which: FileFilter, judged: Sequence[tuple[int, Finding]]
) -> None:
    by_profile = latest_version(db) > 0
    these = findings.c.file_id.in_(select(files.c.id).where(which))
    db.execute(findings.delete().where(these))
    if rows := [_row(file_id, finding, by_profile) for file_id, finding in judged]:
        db.execute(findings.insert(), rows)
        withhold(db, these)
        rate_findings(db, which, judged)


def cleared_at(stations: Collection[str]) -> FileFilter:
    """Selects these stations' files that are approved, or automatic but for a failed sample."""
    withheld = findings.c.failed_sample.is_not(None)
    cleared = findings.c.automatic | withheld | (findings.c.status == Status.APPROVED)
    query = select(findings.c.file_id).where(findings.c.station.in_(stations), cleared)
    return query.where(findings.c.file_id == files.c.id).exists()


def stream_findings(
    db: Connection,
    root: Root | None = None,
    verdict: Verdict | None = None,
    status: Status | None = None,
    limit: int | None = None,
) -> Iterator[ImageFinding]:
    """Yields findings in path order or, with a `limit`, the most recent, which matter most."""
    of_file = files.c["location", "study_instance_uid", "sop_instance_uid", "header", "stamp"]
    query = (
        select(findings, *of_file, scans.c.root, scans.c.given)
        .select_from(findings.join(files).join(scans))
        .where(under(root))
    )
    if verdict:
        query = query.where(findings.c.verdict == verdict)
    if status in (Status.AUTOMATIC, Status.PENDING):
        as_judged = findings.c.automatic == (status is Status.AUTOMATIC)
        reopened = findings.c.status == status
        query = query.where((as_judged & findings.c.status.is_(None)) | reopened)
    elif status:
        query = query.where(findings.c.status == status)
    if limit is not None:
        query = query.order_by(findings.c.study_date.desc()).limit(limit)
    for row in db.execute(query.order_by(files.c.location).execution_options(yield_per=500)):
        values = {name: each for name, each in row._asdict().items() if name in _FIELDS}
        location = os.fsdecode(row.location)
        typed: dict[str, Any] = {
            "path": path_as_given(row),
            "location": Path(location),
            "url": location if in_archive(location) else None,
            "verdict": Verdict(row.verdict),
            "marker": row.marker or "unknown",
            "study_side": row.study_side or "unknown",
            "markers": decode_markers(row.markers),
            "header": decode_header(row.header),
        }
        yield ImageFinding(**values | typed | _as_decided(row))


def _as_decided(row: AnyRow) -> dict[str, Any]:
    """Gives the fields that a person's decision changes, so that no export offers what it stops."""
    if not row.status:
        return {"status": Tier.of(row.verdict, row.automatic).status}
    status, reason = Status(row.status), row.reason
    if row.verdict in OPEN_VERDICTS and (row.automatic or status is not Status.PENDING):
        reason = f"{reason.rpartition('; ')[0] or reason.removesuffix('.')}; {_DECIDED[status]}."
    return {"status": status, "automatic": False, "route": None, "reason": reason}


def _row(file_id: int, finding: Finding, by_profile: bool) -> dict[str, object]:
    evidence = finding.evidence
    header, reading = evidence.header, evidence.reading
    return vars(finding.ruling) | {
        "file_id": file_id,
        "recorded": evidence.recorded,
        "described": evidence.described,
        "marker": evidence.marker,
        "confidence": reading.confidence if reading else 0.0,
        "markers": encode(evidence.markers),
        "site_reading": encode(reading) if reading and by_profile else None,
        "mirrored": finding.mirrored,
        "study_side": finding.study_side,
        "body_part": evidence.body_part,
        "limbs": reading and reading.anatomy.limbs,
        "station": header.station,
        "study_date": header.study_date,
        "accession_number": header.accession_number,
    }
