"""What decisions make of each finding, stored so that lists need not weigh them."""

from collections.abc import Mapping

from sqlalchemy import Connection, and_, bindparam, exists, or_, select

from sidemark.store.evidence import Which
from sidemark.store.schema import decisions, files, findings


def decided_among(db: Connection, which: Which) -> list[int]:
    """The id of one file in each of these studies that has a decision."""
    rows = db.execute(select(files.c.id, files.c.study_instance_uid).where(which, has_decisions()))
    return list({study or file_id: file_id for file_id, study in rows}.values())


def has_decisions() -> Which:
    """An image with no study is known by its location."""
    study = files.c.study_instance_uid
    return or_(
        exists().where(decisions.c.study_instance_uid == study),
        exists().where(decisions.c.sop_instance_uid == files.c.sop_instance_uid),
        and_(study.is_(None), exists().where(decisions.c.location == files.c.location)),
    )


def save_statuses(db: Connection, statuses: Mapping[int, str | None]) -> None:
    """By file. None where it is the status that the finding has with no decision."""
    rows = [{"its_id": file_id, "now": status} for file_id, status in statuses.items()]
    differs = findings.c.status.is_distinct_from(bindparam("now"))
    its = findings.update().where(findings.c.file_id == bindparam("its_id"), differs)
    if rows:
        db.execute(its.values(status=bindparam("now")), rows)
