"""Stores each recorded image's trial, and counts the trials up as the self-test."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, func, or_, select

from sidemark.laterality.findings import Finding
from sidemark.laterality.self_test import Agreement, SelfTest, is_constant
from sidemark.laterality.sides import Side
from sidemark.laterality.site import Dimension
from sidemark.store.evidence import FileFilter
from sidemark.store.schema import Fact, decisions, files, findings, read_fact, trials

_SHOWN_MONTHS, _RECENT_MONTHS = 12, 3
_STUDIES = func.count(trials.c.study.distinct())
Failures = frozenset[tuple[Dimension, str]]


def replace_trials(
    db: Connection, which: FileFilter, judged: Iterable[tuple[int, Finding]]
) -> None:
    db.execute(trials.delete().where(trials.c.file_id.in_(select(files.c.id).where(which))))
    studies: dict[str | int, int] = {}
    rows = []
    for file_id, finding in judged:
        if finding.trial:
            image, header = finding.evidence, finding.evidence.header
            own = {
                "file_id": file_id,
                "study": studies.setdefault(header.study_instance_uid or file_id, file_id),
                "station": header.station,
                "body_part": image.body_part or "",
                "month": header.study_date[:7],
            }
            rows.append(vars(finding.trial) | own)
    if rows:
        db.execute(trials.insert(), rows)


def count_self_test(db: Connection) -> SelfTest:
    """Counts the trials, with people's latest decisions."""
    counts = (
        func.count(),
        func.count().filter(trials.c.written),
        _STUDIES.filter(~trials.c.written),
    )
    recorded, written, studies = db.execute(select(*counts)).one()
    constant = constant_stations(db)
    valid = and_(~trials.c.written, trials.c.route.is_not(None), trials.c.station.not_in(constant))
    against = list(_disagreements(db, valid))

    def by(key: ColumnElement[Any] | None, *where: ColumnElement[bool]) -> dict[str, Agreement]:
        return _agreements(db, key, and_(valid, *where), against)

    this_month = f"{date.today():%Y-%m}"
    past = (trials.c.month >= "1", trials.c.month <= this_month)  # BETWEEN takes no collation
    dated = select(trials.c.month).where(valid, *past).distinct()
    months = db.scalars(dated.order_by(trials.c.month.desc()).limit(_SHOWN_MONTHS)).all()
    stations = by(trials.c.station)
    # A long, sound record must not hide a new fault.
    lately = by(trials.c.station, trials.c.month.in_(months[:_RECENT_MONTHS]))
    failing = sorted({name for its in (stations, lately) for name in its if its[name].fails})
    sound = trials.c.station.not_in(failing)
    groups = {
        Dimension.ROUTE: by(trials.c.route, sound),
        Dimension.STATION: stations,
        Dimension.BODY_PART: by(trials.c.body_part, sound),
        Dimension.MONTH: by(trials.c.month, sound, trials.c.month.in_(months)),
    }
    failed = [(Dimension.STATION, name) for name in failing] + [
        (dimension, name)
        for dimension in (Dimension.ROUTE, Dimension.BODY_PART)
        for name, agreement in groups[dimension].items()
        if agreement.fails
    ]
    overall, untyped = (by(None, *where)[""] for where in ([sound], [sound, ~trials.c.typed]))
    elsewhere = findings.c.automatic, findings.c.station.not_in(stations)
    untested = db.scalar(select(func.count()).where(*elsewhere)) or 0
    return SelfTest(
        recorded, written, studies, (*constant,), overall, untyped, groups, (*failed,), untested
    )


def constant_stations(db: Connection) -> list[str]:
    sides = (_STUDIES.filter(trials.c.recorded == side) for side in (Side.LEFT, Side.RIGHT))
    query = select(trials.c.station, *sides).where(~trials.c.written).group_by(trials.c.station)
    return sorted(name for name, left, right in db.execute(query) if is_constant(left, right))


def load_failures(db: Connection) -> Failures:
    """Gives the groups that failed when the self-test was last counted."""
    stored = json.loads(read_fact(db, Fact.FAILURES) or "[]")
    return frozenset((Dimension(dimension), name) for dimension, name in stored)


def _disagreements(db: Connection, valid: ColumnElement[bool]) -> Iterator[tuple[int, bool]]:
    """Yields each trial that disagrees, by its file, and whether a person has confirmed that."""
    same = (
        decisions.c[name] == files.c[name] for name in ("sop_instance_uid", "study_instance_uid")
    )
    latest = select(func.coalesce(decisions.c.side, decisions.c.action)).where(*same)
    said = latest.order_by(decisions.c.id.desc()).limit(1).scalar_subquery()
    decided = files.c.sop_instance_uid.in_(select(decisions.c.sop_instance_uid))
    ids = select(files.c.id).where(decided)
    query = select(trials.c.file_id, trials.c.side, trials.c.recorded, said).join_from(
        trials, files
    )
    wanted = or_(trials.c.side != trials.c.recorded, trials.c.file_id.in_(ids))
    for file_id, side, recorded, decision in db.execute(query.where(valid, wanted)):
        if decision in (None, "withdraw"):
            if side != recorded:
                yield file_id, False
        # To reject a conflict is to leave the header as it is.
        elif side != (recorded if decision == "reject" else decision):
            yield file_id, True


def _agreements(
    db: Connection,
    key: ColumnElement[Any] | None,
    where: ColumnElement[bool],
    against: list[tuple[int, bool]],
) -> dict[str, Agreement]:
    """Counts by a column, or else all together under the empty name."""
    name = [] if key is None else [key]
    confirmed: defaultdict[str, dict[int, bool]] = defaultdict(dict)
    for start in range(0, len(against), 500):
        page = dict(against[start : start + 500])
        query = select(trials.c.file_id, trials.c.study, *name).where(where)
        for file_id, study, *its in db.execute(query.where(trials.c.file_id.in_(page))):
            studies = confirmed["".join(its)]
            studies[study] = studies.get(study, False) or page[file_id]
    totals = select(func.count(), _STUDIES, *name).where(where).group_by(*name).order_by(*name)
    found = {}
    for images, count, *its in db.execute(totals):
        outcomes = Counter(confirmed["".join(its)].values())
        found["".join(its)] = Agreement(images, count, outcomes[False], outcomes[True])
    return found
