"""Whether an image's decision surely still stands, in SQL, so that lists can pass over it.

The rules are in `repair.proposals`. This errs only one way: what it does not call settled is put
to them.
"""

from sqlalchemy import ColumnElement, Connection, and_, false, func, or_, select

from sidemark.laterality.sides import Side
from sidemark.store.schema import decisions, files, findings, station_events
from sidemark.store.site_tables import decision_grounds


def record_grounds(db: Connection, just_made: ColumnElement[bool]) -> None:
    """Of these decisions."""
    images = decisions.join(files, files.c.location == decisions.c.location).join(findings)
    rows = select(decisions.c.id, _grounds()).select_from(images).where(just_made)
    db.execute(decision_grounds.insert().from_select(["decision_id", "grounds"], rows))


def settled() -> ColumnElement[bool]:
    """For a query over `findings` joined to `files`."""
    made = decisions.alias()
    here = made.c.location == files.c.location
    on_any_copy = and_(made.c.sop_instance_uid != "", made.c.study_instance_uid != "")
    held_since = (
        select(and_(station_events.c.held, station_events.c.at > made.c.at))
        .where(station_events.c.station == findings.c.station)
        .order_by(station_events.c.id.desc())
        .limit(1)
        .correlate(findings, made)
        .scalar_subquery()
    )
    recorded = and_(
        findings.c.recorded == made.c.side,
        func.json_array_length(files.c.header, "$.recorded") == 1,
    )
    unchanged = and_(
        made.c.action == "approve",
        made.c.stamp == files.c.stamp,
        decision_grounds.c.grounds == _grounds(),
        ~func.coalesce(held_since, false()),
    )
    latest = (
        select(or_(made.c.action == "reject", and_(here, or_(recorded, unchanged))))
        .select_from(made.outerjoin(decision_grounds, decision_grounds.c.decision_id == made.c.id))
        .where(
            made.c.study_instance_uid == func.coalesce(files.c.study_instance_uid, ""),
            made.c.sop_instance_uid == func.coalesce(files.c.sop_instance_uid, ""),
            or_(here, on_any_copy),
        )
        .order_by(made.c.id.desc())
        .limit(1)
        .correlate(findings, files)
    )
    return func.coalesce(latest.scalar_subquery(), false())


def _grounds() -> ColumnElement[str]:
    """Changes whenever the digest of the evidence does, unless the file itself has changed."""
    other, its = files.alias(), findings.alias()
    marked = (
        select(func.printf("%d%d%d", *(func.max(its.c.marker == side) for side in Side)))
        .select_from(other.join(its))
        .where(other.c.study_instance_uid == files.c.study_instance_uid)
        .correlate(files)
        .scalar_subquery()
    )
    own = findings.c["verdict", "proposal", "marker", "limbs", "recorded", "described"]
    return func.printf("%s " * 7, *own, marked)
