"""Records what people decided about images, and lists past decisions and fixes.

Nothing is deleted: a later decision outranks an earlier.
"""

import os
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Column, Connection, FromClause, Select, Table, and_, func, select

from sidemark.laterality.sides import Side
from sidemark.store.cases import Case
from sidemark.store.evidence import FileFilter
from sidemark.store.journal import WriteState
from sidemark.store.samples import Sampled
from sidemark.store.schema import decisions, files, findings, journal, runs, superseded, write_backs
from sidemark.store.sql import AnyRow, JsonText, now


class Action(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    WITHDRAW = "withdraw"


@dataclass(frozen=True)
class Decision:
    id: int
    location: str
    study_instance_uid: str
    sop_instance_uid: str
    stamp: str
    evidence: str
    action: Action
    side: Side | None
    """Only an approval has one. It need not be the side that was proposed."""
    person: str
    reason: str
    at: datetime


@dataclass(frozen=True)
class _Past:
    id: int
    at: datetime
    side: str | None
    path: str
    case_id: int | None  # None, like the next three, once the image has left the database
    accession_number: str | None
    station: str | None
    body_part: str | None


@dataclass(frozen=True)
class PastDecision(_Past):
    action: str
    person: str
    reason: str


@dataclass(frozen=True)
class PastRepair(_Past):
    """Describes a write. With no `side`, the image only made way for another's."""

    run: int
    state: str
    approved_by: str | None  # None where it was automatic
    to_archive: bool  # or else to a file, which may be only the service's copy


@dataclass(frozen=True)
class QueuedDecision(PastDecision):
    """Describes an approval, or a request for an undo, that has yet to reach the PACS."""

    undo: bool
    failures: int
    cause: str | None


def record_decision(
    db: Connection,
    case: Case,
    evidence: str,
    action: Action,
    side: Side | None,
    person: str,
    reason: str,
    at: datetime | None = None,
) -> None:
    image = _image(case.location, case.study_instance_uid, case.header.sop_instance_uid)
    decided = {"action": action, "side": side, "person": person, "reason": reason}
    seen = {"stamp": case.stamp, "evidence": evidence, "at": at or now()}
    db.execute(decisions.insert(), image | decided | seen)


def record_rejection(db: Connection, image: Sampled, person: str, reason: str) -> None:
    """Rejects a sampled image that is no longer in the audit, in case it comes back."""
    its = _image(image.location, image.study_instance_uid, image.sop_instance_uid)
    decided = {"action": Action.REJECT, "person": person, "reason": reason, "at": now()}
    db.execute(decisions.insert(), its | decided | {"stamp": "", "evidence": ""})


def decisions_on(db: Connection, study_instance_uid: str, location: str) -> list[Decision]:
    """Gives a study's decisions, oldest first. An image with no study is known by its location."""
    query = select(decisions).order_by(decisions.c.id)
    if study_instance_uid:
        query = query.where(decisions.c.study_instance_uid == study_instance_uid)
    else:
        query = query.where(decisions.c.location == os.fsencode(location))
    return [_decision(row) for row in db.execute(query)]


def decisions_among(db: Connection, which: FileFilter) -> list[Decision]:
    """Gives the decisions in these files' studies, oldest first."""
    studies = decisions.c.study_instance_uid.in_(select(files.c.study_instance_uid).where(which))
    return list(
        map(_decision, db.execute(select(decisions).where(studies).order_by(decisions.c.id)))
    )


def decisions_elsewhere(db: Connection, study: str, uids: Collection[str]) -> list[Decision]:
    """Gives each other study's latest decision on an image with one of these SOP Instance UIDs."""
    query = select(decisions).where(decisions.c.sop_instance_uid.in_(uids)).order_by(decisions.c.id)
    found = map(_decision, db.execute(query) if uids else ())
    latest = {(each.study_instance_uid, each.sop_instance_uid): each for each in found}
    return [each for each in latest.values() if not study or each.study_instance_uid != study]


def past_decisions(db: Connection, before: int | None, limit: int) -> list[PastDecision]:
    own = decisions.c["at", "action", "person", "reason"]
    query = _with_image(decisions, decisions, decisions.c.location, before).add_columns(*own)
    return [PastDecision(**row) for row in _rows(db, query.limit(limit))]


def queued_decisions(db: Connection, before: int | None, limit: int) -> list[QueuedDecision]:
    joined = write_backs.join(decisions, decisions.c.id == write_backs.c.decision_id)
    query = _with_image(decisions, joined, decisions.c.location, before).add_columns(
        *decisions.c["at", "action", "person", "reason"],
        *write_backs.c["undo", "failures", "cause"],
    )
    # By the queue's own ids, or the whole history would be walked to find a few of them.
    queued = decisions.c.id.in_(select(write_backs.c.decision_id))
    return [QueuedDecision(**row) for row in _rows(db, query.where(queued).limit(limit))]


def past_repairs(db: Connection, before: int | None, limit: int) -> list[PastRepair]:
    joined = journal.join(runs, runs.c.id == journal.c.run_id).outerjoin(decisions)
    query = _with_image(journal, joined, journal.c.source, before).add_columns(
        runs.c.started_at.label("at"),
        runs.c.id.label("run"),
        journal.c.state,
        JsonText(runs.c.destination, "archive").is_not(None).label("to_archive"),
        decisions.c.person.label("approved_by"),
    )
    made = query.where(journal.c.state.not_in([WriteState.DROPPED, WriteState.AWAY]))
    return [PastRepair(**row) for row in _rows(db, made.limit(limit))]


def _decision(row: AnyRow) -> Decision:
    typed: dict[str, Any] = {
        "location": os.fsdecode(row.location),
        "action": Action(row.action),
        "side": row.side and Side(row.side),
        "at": row.at.replace(tzinfo=UTC),
    }
    return Decision(**row._asdict() | typed)


def _with_image(
    table: Table, joined: FromClause, location: Column[bytes], before: int | None
) -> Select[*tuple[Any, ...]]:
    # Another image may have taken its place.
    same = func.coalesce(files.c.sop_instance_uid, "") == table.c.sop_instance_uid
    image = (
        joined.outerjoin(files, and_(files.c.location == location, same))
        .outerjoin(superseded, superseded.c.file_id == files.c.id)
        .outerjoin(findings, findings.c.file_id == func.coalesce(superseded.c.by_id, files.c.id))
    )
    query = select(
        *table.c["id", "side"],
        location.label("path"),
        findings.c.file_id.label("case_id"),
        *findings.c["accession_number", "station", "body_part"],
    ).select_from(image)
    return (query.where(table.c.id < before) if before else query).order_by(table.c.id.desc())


def _rows(db: Connection, query: Select[*tuple[Any, ...]]) -> list[dict[str, Any]]:
    return [
        row._asdict()
        | {"at": row.at.replace(tzinfo=UTC), "path": row.path.decode(errors="backslashreplace")}
        for row in db.execute(query)
    ]


def _image(location: str, study: str, uid: str) -> dict[str, object]:
    return {"location": os.fsencode(location), "study_instance_uid": study, "sop_instance_uid": uid}
