"""Loads audited images a study at a time, and keeps their rows true when a repair writes one."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from sqlalchemy import ColumnElement, Connection, exists, or_, select

from sidemark.laterality.evidence import Evidence, with_study_remarks
from sidemark.laterality.findings import OPEN_VERDICTS, Obstacle, Route, Ruling, Verdict
from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import HeaderFacts
from sidemark.store.evidence import (
    decode_header,
    decode_markers,
    decode_reading,
    encode,
    in_context,
    study_keys,
)
from sidemark.store.orders import Exam, load_exams
from sidemark.store.scans import STUDY_UNKNOWN, path_as_given
from sidemark.store.schema import (
    RECEIVED,
    FileKind,
    arrivals,
    decisions,
    files,
    findings,
    sampled,
    scans,
    superseded,
)
from sidemark.store.sql import AnyRow, is_id

_PAGE = 500
_JUDGED = findings.join(files).join(scans)


@dataclass(frozen=True)
class Case:
    id: int  # of its row in `files`
    location: str
    path: str  # as found under the folder that was given
    stamp: str
    study_instance_uid: str  # kept from an earlier audit if the header has since been lost
    evidence: Evidence
    ruling: Ruling
    body_part: str | None
    received: bool = False  # whether it came by the service's DICOM port
    failed_sample: int | None = None
    """It is the sample but for whose failure its ruling would be automatic."""
    by_profile: bool = False  # whether the site's profile read it
    exam: Exam = field(default_factory=Exam, compare=False)
    """It holds the orders from the RIS, whose sides and remarks are among the header's."""

    @property
    def header(self) -> HeaderFacts:
        return self.evidence.header


@dataclass(frozen=True)
class Version:
    """Describes an object as it is stored now."""

    stamp: str
    header: HeaderFacts


def open_studies(db: Connection, *where: ColumnElement[bool]) -> Iterator[list[Case]]:
    """Yields each study with a finding that fits `where` and has a proposal, conflict or decision.

    It reads page by page, so that the caller can commit in between.
    """
    decided = exists().where(decisions.c.location == files.c.location).correlate(files)
    is_open = or_(findings.c.verdict.in_(OPEN_VERDICTS), decided)
    # As a subquery, so that the walk follows the index on the key and not that on verdicts.
    wanted = select(findings).where(findings.c.file_id == files.c.id, is_open, *where)
    for key, page in study_keys(db, wanted.exists(), _PAGE):
        yield from (_cases(db, key == each) for each in page)


def studies_with(
    db: Connection, locations: Collection[str], uids: Collection[str]
) -> Iterator[list[Case]]:
    """Yields once each study that has one of these locations, instance UIDs or study UIDs."""
    study, found = files.c.study_instance_uid, set[tuple[str | None, int]]()
    for column, values in (
        (files.c.location, [os.fsencode(each) for each in locations]),
        (files.c.sop_instance_uid, list(uids)),
        (study, list(uids)),
    ):
        for start in range(0, len(values), _PAGE):
            rows = db.execute(
                select(study, files.c.id).where(column.in_(values[start : start + _PAGE]))
            )
            found |= {(uid, 0 if uid else file_id) for uid, file_id in rows}
    for uid, file_id in sorted(found, key=lambda key: (key[1], key[0])):
        yield _cases(db, study == uid if uid else files.c.id == file_id)


def study_of(db: Connection, case_id: int) -> list[Case]:
    """Gives the images of this image's study, or none if there is no such image."""
    this = is_id(files.c.id, case_id)
    study = db.scalar(select(files.c.study_instance_uid).where(this))
    return _cases(db, files.c.study_instance_uid == study if study else this)


def case_of(db: Connection, case_id: int) -> Case | None:
    """Gives one image without the cost of loading its study."""
    return next(iter(_cases(db, is_id(files.c.id, case_id))), None)


def awaiting_pixels(db: Connection, among: ColumnElement[bool]) -> list[Case]:
    """Gives the images that were not read for their body part, and whose order names a limb."""
    unread = files.c.reading.is_(None) & files.c.error.is_(None)
    return _cases(db, (findings.c.verdict == Verdict.UNREADABLE) & unread & among)


def approved_studies(db: Connection, after: str | None) -> list[tuple[str, list[Case]]]:
    """Gives the next page of studies in which a side was ever approved, each with its UID."""
    study, approval = decisions.c.study_instance_uid, decisions.c.side.is_not(None)
    keys = select(study).where(approval, *([] if after is None else [study > after]))
    found = []
    for uid in db.scalars(keys.distinct().order_by(study).limit(_PAGE)).all():
        if uid:
            found.append((uid, _cases(db, files.c.study_instance_uid == uid)))
        else:
            places = db.scalars(
                select(decisions.c.location).where(approval, study == "").distinct()
            )
            found += [(uid, _cases(db, files.c.location == place)) for place in places.all()]
    return found


def judged_stamps(db: Connection, locations: Collection[str]) -> dict[str, str]:
    """Gives the stamps of those of these files of which an audit knows the study, if any."""
    query = select(files.c.location, files.c.stamp)
    these = files.c.location.in_(map(os.fsencode, locations))
    rows = db.execute(query.where(these, ~STUDY_UNKNOWN))
    return {os.fsdecode(location): stamp for location, stamp in rows}


def unidentified(db: Connection) -> Iterator[str]:
    """Yields the files and folders that could not be read, and so may belong to any series."""
    query = select(files.c.location).where(
        files.c.study_instance_uid.is_(None),
        files.c.error.is_not(None),
        files.c.kind != FileKind.STRAY,
    )
    return map(os.fsdecode, db.scalars(query))


def follow_write(db: Connection, location: str, stamps: Collection[str], now: Version) -> None:
    """Records that Sidemark changed only the header of the file that had one of these stamps.

    So its reading and the decisions on it still hold. The next audit reads it again all the same.
    """
    place = os.fsencode(location)
    seen = decisions.update().where(decisions.c.location == place, decisions.c.stamp.in_(stamps))
    db.execute(seen.values(stamp=now.stamp))
    audited = files.update().where(files.c.location == place, files.c.stamp.in_(stamps))
    db.execute(audited.values(stamp=now.stamp, header=encode(now.header), examined_with=None))


def follow_replacement(db: Connection, old: str, uid: str, new: str, now: Version) -> None:
    """Moves the image at `old`, whose UID was `uid`, to `new` with the decisions made on it."""
    was, place = os.fsencode(old), os.fsencode(new)
    image = {"location": place, "sop_instance_uid": now.header.sop_instance_uid}
    made = select(*(each for each in decisions.c if each is not decisions.c.id)).where(
        decisions.c.study_instance_uid == now.header.study_instance_uid,
        decisions.c.sop_instance_uid == uid,
        or_(decisions.c.location == was, decisions.c.side.is_(None)),  # an approval is of one file
    )
    if uid == now.header.sop_instance_uid:  # only its series is another
        db.execute(decisions.update().where(decisions.c.location == was).values(image))
    else:
        its_id = select(files.c.id).where(files.c.location == was).scalar_subquery()
        received = select(superseded.c.file_id).where(superseded.c.by_id == its_id)
        db.execute(
            arrivals.update().where(arrivals.c.file_id.in_(received)).values(replaced_by=its_id)
        )
        for row in db.execute(made.order_by(decisions.c.id)).all():
            db.execute(decisions.insert(), row._asdict() | image)
    db.execute(sampled.update().where(sampled.c.location == was).values(image))
    if db.scalar(select(files.c.id).where(files.c.location == place)):  # an audit has come by
        forget_file(db, old)
    moved = image | {"stamp": now.stamp, "header": encode(now.header), "examined_with": None}
    db.execute(files.update().where(files.c.location == was).values(moved))


def examine_again(db: Connection, location: str) -> None:
    """Makes the next audit read a file, whatever its stamp."""
    here = files.c.location == os.fsencode(location)
    db.execute(files.update().where(here).values(examined_with=None))


def case_at(db: Connection, location: str) -> Case | None:
    return next(iter(_cases(db, files.c.location == os.fsencode(location))), None)


def save_ruling(db: Connection, case: Case, ruling: Ruling) -> None:
    """Replaces one finding's ruling, after a write has changed the side that its file records."""
    row = vars(ruling) | {"recorded": case.evidence.recorded, "failed_sample": None}
    db.execute(findings.update().where(findings.c.file_id == case.id).values(row))


def forget_file(db: Connection, location: str) -> None:
    db.execute(files.delete().where(files.c.location == os.fsencode(location)))


def _cases(db: Connection, which: ColumnElement[bool]) -> list[Case]:
    of_finding = findings.c["verdict", "reason", "proposal", "automatic", "markers", "body_part"]
    later = findings.c["failed_sample", "route", "obstacle", "site_reading"]
    of_scan = scans.c["root", "given"]
    query = select(files, *of_finding, *later, *of_scan).select_from(_JUDGED)
    # An audit that is under way may have found that a judged file is DICOM no longer.
    query = query.where(files.c.header.is_not(None))
    rows = db.execute(query.where(which).order_by(files.c.location)).all()
    study = list(map(_case, rows))
    exams = load_exams(db, (case.header.accession_number for case in study))
    theirs = [
        exams[case.header.accession_number].of(row.patient_id)
        for case, row in zip(study, rows, strict=True)
    ]
    remarked = with_study_remarks(in_context([case.evidence for case in study], theirs))
    return [
        replace(case, evidence=each, exam=exam)
        for case, each, exam in zip(study, remarked, theirs, strict=True)
    ]


def _case(row: AnyRow) -> Case:
    reading = row.reading and decode_reading(row.site_reading or row.reading)
    if reading:
        reading = replace(reading, markers=decode_markers(row.markers))
    return Case(
        id=row.id,
        location=os.fsdecode(row.location),
        path=path_as_given(row),
        stamp=row.stamp,
        study_instance_uid=row.study_instance_uid or "",
        evidence=Evidence(decode_header(row.header), reading, row.error),
        ruling=Ruling(
            Verdict(row.verdict),
            row.reason,
            row.proposal and Side(row.proposal),
            row.automatic,
            row.route and Route(row.route),
            row.obstacle and Obstacle(row.obstacle),
        ),
        body_part=row.body_part,
        received=row.scan_id == RECEIVED,
        failed_sample=row.failed_sample,
        by_profile=row.site_reading is not None,
    )
