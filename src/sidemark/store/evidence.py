"""Saves what was learnt from each file as JSON, and reads it back study by study."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    FromClause,
    Select,
    bindparam,
    exists,
    func,
    or_,
    select,
)

from sidemark.laterality.evidence import Evidence, FileEvidence, needs_pixels, with_rejections
from sidemark.laterality.orders import with_anothers_orders, with_orders
from sidemark.laterality.sides import Remark, Saying, Side
from sidemark.laterality.study import StudyRule
from sidemark.laterality.witnesses import (
    UNPAIRED,
    Anatomy,
    Bones,
    Claim,
    Doubt,
    HeaderFacts,
    Limbs,
    Marker,
    Method,
    People,
    Reading,
    Source,
)
from sidemark.store.features import save_features
from sidemark.store.orders import Exam, load_exams
from sidemark.store.people import people_columns
from sidemark.store.scans import IS_UNREAD
from sidemark.store.schema import RECEIVED, FileKind, files, scans, state_markers, superseded
from sidemark.store.sql import AnyRow

FileFilter = ColumnElement[bool]  # a condition on `files`
_InSource = tuple[str, bytes]  # a SOP Instance UID, and the root of a scan
_STUDIES_IN_A_PAGE = 100
_READINGS_IN_A_PAGE = 500
_LONGEST_UID = 256  # as in a header's facts
_RULE = re.compile(r',"study_rule":"([^"]+)"(?=}$)')
"""Says where a stored reading holds the rule that its audit was given, if any."""
_STUDY_TIME = re.compile(r'"study_time":"[^"]*",')
_ANATOMY_SIDE = re.compile(r',"side":[^,]+,"side_confidence":[^,}]+')
"""Compression moves it a little, so it does not tell two copies of an image apart."""
_LATER_FIELDS = ("rejects", "phrases", "filled", "typed", "bones")
_UPDATE_FILE = files.update().where(files.c.id == bindparam("file"))
_DELETE_MARKERS = state_markers.delete().where(state_markers.c.file_id == bindparam("file"))


@dataclass(frozen=True)
class StoredImage:
    file_id: int
    scan_id: int
    study_uid: str  # kept from an earlier audit if the header has since been lost
    source: bytes  # the root of its scan
    scan_finished: bool
    evidence: Evidence
    study_rule: StudyRule | None


def encode(value: HeaderFacts | Reading | Marker | tuple[Marker, ...]) -> str:
    return json.dumps(value, default=_fields, separators=(",", ":"))


def decode_header(text: str) -> HeaderFacts:
    fields = json.loads(text)
    claims: dict[str, Any] = {key: _claims(fields[key]) for key in ("recorded", "described")}
    claims |= {key: tuple(fields.get(key, ())) for key in ("rejects", "phrases")}
    return HeaderFacts(**fields | claims | {"remarks": _remarks(fields)})


def decode_reading(text: str) -> Reading:
    fields = json.loads(text)
    seen = fields["anatomy"]
    side = seen.get("side") and Side(seen["side"])
    anatomy = Anatomy(**seen | {"limbs": Limbs(seen["limbs"]), "side": side})
    suspected = tuple(map(Side, fields["suspected"]))
    method = Method(fields.get("method", Method.DETECTOR))
    markers = tuple(map(_marker, fields["markers"]))
    bones = (its := fields.get("bones")) and Bones(**its | {"side": Side(its["side"])})
    return Reading(markers, anatomy, suspected, method, _remarks(fields), bones)


def decode_markers(text: str) -> tuple[Marker, ...]:
    return tuple(map(_marker, json.loads(text)))


def save_evidence(
    db: Connection, file_id: int, found: FileEvidence, reader_fingerprint: str
) -> None:
    evidence = found.evidence or Evidence(HeaderFacts())
    row = {
        "examined_with": reader_fingerprint,
        "kind": FileKind.DICOM if found.evidence else FileKind.STRAY,
        "sop_instance_uid": evidence.header.sop_instance_uid or None,
        "header": found.evidence and encode(evidence.header),
        "reading": evidence.reading and encode(evidence.reading),
        "error": evidence.error,
        "resent": None,
    } | people_columns(db, evidence.header.people if needs_pixels(evidence.header) else People())
    # A file that can no longer be read stays in its study, which must not seem whole without it.
    if evidence.header.study_instance_uid or not evidence.error:
        row["study_instance_uid"] = evidence.header.study_instance_uid or None
    db.execute(_UPDATE_FILE, row | {"file": file_id})
    save_features(db, file_id, found.features)
    db.execute(_DELETE_MARKERS, {"file": file_id})
    for uid, marker in found.state_markers:
        drawn = {"sop_instance_uid": uid[:_LONGEST_UID], "marker": encode(marker)}
        db.execute(state_markers.insert(), drawn | {"file_id": file_id})


def add_reading(db: Connection, file_id: int, stamp: str, found: FileEvidence) -> None:
    """Saves what the pixels show of a file whose header is stored, unless it has changed since."""
    assert found.evidence
    reading = found.evidence.reading and encode(found.evidence.reading)
    this = files.update().where(files.c.id == file_id, files.c.stamp == stamp)
    if db.execute(this, {"reading": reading, "error": found.evidence.error}).rowcount:
        save_features(db, file_id, found.features)


def keep_study_rule(db: Connection, which: FileFilter, rule: StudyRule | None) -> None:
    """Stores an audit's rule with its readings, so that `fix` judges alike. Commits as it goes."""
    reading, ending = files.c.reading, f',"study_rule":"{rule}"}}' if rule else "}"
    differs = ~reading.endswith(ending) if rule else reading.contains('"study_rule":')
    ours = select(files.c.id, reading).where(which, differs)
    ours, last = ours.order_by(files.c.id).limit(_READINGS_IN_A_PAGE), 0
    while page := db.execute(ours.where(files.c.id > last)).all():
        rows = [{"file": id_, "reading": _RULE.sub("", text)[:-1] + ending} for id_, text in page]
        db.execute(_UPDATE_FILE, rows)
        db.commit()
        last = page[-1].id


def study_keys(
    db: Connection, among: FileFilter, size: int = _STUDIES_IN_A_PAGE
) -> Iterator[tuple[Column[Any], Sequence[Any]]]:
    """Yields a column and a page of its values, one for each study with a file `among` these.

    The column is the study's UID, and then the id for files that have no study.
    """
    study = files.c.study_instance_uid
    for key, last, kind in ((study, "", study.is_not(None)), (files.c.id, 0, study.is_(None))):
        keys = select(key).where(kind, among).distinct().order_by(key).limit(size)
        while page := db.scalars(keys.where(key > last)).all():
            yield key, page
            last = page[-1]


def load_studies(db: Connection, which: FileFilter) -> list[list[StoredImage]]:
    """Gives these files' evidence by study. An image with no study is a study of its own.

    A superseded copy is left out.
    """
    drawn: dict[int, dict[str, bool]] = defaultdict(dict)
    for file_id, marker, received in db.execute(_state_markers().where(which)):
        drawn[file_id][marker] = received and drawn[file_id].get(marker, True)
    query = (
        select(files, scans.c.root, scans.c.finished_at)
        .select_from(files.join(scans))
        .where(which, files.c.header.is_not(None), ~IS_UNREAD, ~_is_superseded(files))
        .order_by(files.c.study_instance_uid, files.c.id)
    )
    rows = db.execute(query).all()
    reused = _reused_uids(db, which)
    images = {row.id: _image(row, drawn[row.id], reused) for row in rows}
    exams = load_exams(db, (each.evidence.header.accession_number for each in images.values()))
    studies = groupby(rows, lambda row: row.study_instance_uid or row.id)
    return [
        _as_a_study([(images[row.id], row.patient_id) for row in study], exams)
        for _, study in studies
    ]


def in_context(study: Sequence[Evidence], exams: Iterable[Exam]) -> list[Evidence]:
    """Adds to each header what is said of its image from outside its file. Each has its exam."""
    return [
        with_anothers_orders(with_orders(each, exam.orders), exam.anothers_orders)
        for each, exam in zip(with_rejections(study), exams, strict=True)
    ]


def studies_with_gaps(db: Connection, which: FileFilter) -> set[str]:
    """Gives the studies of which an archive may hold more than it listed."""
    study = files.c.study_instance_uid
    gaps = select(study).where(which, files.c.kind == FileKind.UNLISTED, study.is_not(None))
    return set(db.scalars(gaps))


def unread_files(db: Connection, which: FileFilter) -> dict[str, set[_InSource]]:
    """Gives by study the files that an audit has yet to read, each as its UID and its source."""
    study, found = files.c.study_instance_uid, defaultdict(set)
    query = select(study, files.c.sop_instance_uid, scans.c.root).join(scans)
    for its, uid, root in db.execute(query.where(which, IS_UNREAD, study.is_not(None))):
        found[its].add((uid, root))
    return dict(found)


def study_pages(db: Connection, among: FileFilter) -> Iterator[FileFilter]:
    """Yields those studies whole, a few at a time, so that the caller can commit in between."""
    return (key.in_(page) for key, page in study_keys(db, among))


def _as_a_study(
    images: Sequence[tuple[StoredImage, str | None]], exams: Mapping[str, Exam]
) -> list[StoredImage]:
    theirs = (exams[each.evidence.header.accession_number].of(patient) for each, patient in images)
    completed = in_context([each.evidence for each, _ in images], theirs)
    return [replace(image, evidence=e) for (image, _), e in zip(images, completed, strict=True)]


def _fields(value: object) -> dict[str, object]:
    """Gives the fields to store. Copies are found by equal text, so later defaults are left out."""
    stored = ((name, each) for name, each in vars(value).items() if name != "people")
    return {
        n: each
        for n, each in stored
        if each is not Method.DETECTOR and (each or n not in _LATER_FIELDS)
    }


def _claims(claims: Iterable[dict[str, str]]) -> tuple[Claim, ...]:
    return tuple(
        Claim(claim["field"], UNPAIRED if claim["side"] == UNPAIRED else Side(claim["side"]))
        for claim in claims
    )


def _remarks(fields: dict[str, Any]) -> tuple[Remark, ...]:
    if "remarks" not in fields:
        return (Remark("", Saying.UNREAD),)
    return tuple(Remark(**each | {"says": Saying(each["says"])}) for each in fields["remarks"])


def _marker(fields: dict[str, Any]) -> Marker:
    typed: dict[str, Any] = {
        "side": Side(fields["side"]),
        "box": fields["box"] and tuple(fields["box"]),
        "source": Source(fields["source"]),
        "doubt": fields["doubt"] and Doubt(fields["doubt"]),
    }
    return Marker(**fields | typed)


def _reused_uids(db: Connection, which: FileFilter) -> set[_InSource]:
    """Gives the UIDs that different files have within one source. An unread file may differ."""
    other, same = files.alias(), files.alias()
    uid, theirs = other.c.sop_instance_uid, select(files.c.sop_instance_uid).where(which)
    repeated = select(uid).where(uid.in_(theirs)).group_by(uid).having(func.count() > 1)
    copies = select(scans.c.root, *same.c["sop_instance_uid", "kind", "header", "reading"])
    contents: dict[_InSource, set[str]] = defaultdict(set)
    for root, its, kind, header, reading in db.execute(
        copies.join_from(same, scans).where(same.c.sop_instance_uid.in_(repeated)).distinct()
    ):
        if kind in (None, FileKind.CHANGED):
            contents[its, root].add("")
        elif header:
            # Less the study's time, which a row lacks if it is older than format 3.
            content = _STUDY_TIME.sub("", header) + _ANATOMY_SIDE.sub("", reading or "")
            contents[its, root].add(content)
    return {key for key, found in contents.items() if len(found) > 1}


def _is_superseded(file: FromClause) -> ColumnElement[bool]:
    return exists().where(superseded.c.file_id == file.c.id)


@cache
def _state_markers() -> Select[int, str, bool]:
    """Selects each image, each presentation state's marker on it, and whether that was received."""
    state = files.alias()
    # Another archive's presentation state may mean another image by the same UID.
    its_root, our_root = (
        select(scans.c.root).where(scans.c.id == each.c.scan_id).correlate(each).scalar_subquery()
        for each in (state, files)
    )
    same_source = or_(
        its_root == our_root,
        state.c.study_instance_uid + "" == files.c.study_instance_uid,
    )
    on_it = state_markers.c.sop_instance_uid == files.c.sop_instance_uid
    marks = files.join(state_markers, on_it).join(state, state.c.id == state_markers.c.file_id)
    received = (state.c.scan_id == RECEIVED).label("received")
    return (
        select(files.c.id, state_markers.c.marker, received)
        .select_from(marks)
        .where(same_source, ~_is_superseded(state))
    )


def _image(row: AnyRow, drawn: dict[str, bool], reused: set[_InSource]) -> StoredImage:
    """Builds an image. `drawn` says of each marker whether only received states hold it."""
    reading = decode_reading(row.reading) if row.reading else None
    if reading and drawn:
        every = list(reading.markers)
        for text, only_received in sorted(drawn.items()):
            marker = _marker(json.loads(text))
            unconfirmed = only_received and row.scan_id != RECEIVED
            every.append(replace(marker, doubt=Doubt.STATE_NOT_AUDITED) if unconfirmed else marker)
        reading = replace(reading, markers=tuple(sorted(every, key=lambda m: -m.confidence)))
    uid_reused = (row.sop_instance_uid, row.root) in reused
    evidence = Evidence(decode_header(row.header), reading, row.error, uid_reused)
    rule = StudyRule(kept[1]) if (kept := _RULE.search(row.reading or "")) else None
    study, finished = row.study_instance_uid or "", row.finished_at is not None
    return StoredImage(row.id, row.scan_id, study, row.root, finished, evidence, rule)
