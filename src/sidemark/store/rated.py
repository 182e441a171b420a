"""Keeps one row for each limb image that was checked, with the faults that it was made with.

A finding says how an image stands now, and there can be one for each copy. The rates need each
image once, as it was made, so a row here stays a conflict after the image is corrected or deleted.
It holds digests in place of UIDs, because it can outlive the file.
"""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields, replace

from sqlalchemy import ColumnElement, Connection, bindparam, func, literal, or_, select, text

from sidemark.laterality.evidence import REJECTED
from sidemark.laterality.findings import Finding, Verdict
from sidemark.laterality.orders import THE_ORDER
from sidemark.store.evidence import FileFilter
from sidemark.store.schema import DIMENSIONS, RECEIVED, SUMMED, arrivals, files, rate_counts, rated
from sidemark.store.sql import AnyRow, insert

RATED_MONTH = func.substr(rated.c.study_date, text("1"), text("7"))
_PAGE = 500


@dataclass(frozen=True)
class _Rated:
    """Holds a row. The table explains the fields."""

    image: str
    study: str
    file_id: int | None
    stamp: str
    recorded: str
    study_date: str
    station: str
    body_part: str
    operator: str
    conflicts: int
    missing: int
    no_marker: int
    mirrored: int
    studies: int = 0
    checked: int = 1


def uid_digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:24]


def rate_findings(db: Connection, which: FileFilter, judged: Sequence[tuple[int, Finding]]) -> None:
    """Brings the rows up to date with these files' new findings."""
    columns = files.c["id", "location", "scan_id", "stamp", "operator"]
    stored = {row.id: row for row in db.execute(select(*columns).where(which))}
    # An archive's copy comes last, and so is the one that the row leads to: a received one expires.
    in_order = sorted(judged, key=lambda each: (stored[each[0]].scan_id != RECEIVED, each[0]))
    seen = [(_as_rated(stored[file_id], finding), finding) for file_id, finding in in_order]
    old = _load(db, rated.c.file_id.in_(select(files.c.id).where(which)))
    for start in range(0, len(seen), _PAGE):
        page = [row for row, _ in seen[start : start + _PAGE]]
        images, studies = {row.image for row in page}, {row.study for row in page}
        old |= _load(db, or_(rated.c.image.in_(images), rated.c.study.in_(studies)))
    new, by_file = dict(old), {row.file_id: row for row in old.values()}
    first_sent = _first_sent_as(db, which)
    for row, finding in seen:
        key, verdict = first_sent.get(row.image, row.image), finding.ruling.verdict
        if key != row.image:
            new.pop(row.image, None)
        if (its := by_file.get(row.file_id)) and its.image != key and its.image in new:
            if its.study == row.study:  # as when a fix gave it a new UID
                key = its.image
            else:
                new[its.image] = replace(new[its.image], file_id=None)
        earlier = new.get(key)
        if verdict not in (Verdict.NOT_APPLICABLE, Verdict.UNREADABLE):
            new[key] = _merged(earlier, replace(row, image=key))
        elif earlier and not earlier.conflicts and _is_no_limb(finding):
            del new[key]
    _save(db, old, _with_studies_counted(new.values()))


def rated_studies(db: Connection, uids: Collection[str]) -> set[str]:
    by_digest = {uid_digest(uid): uid for uid in uids}
    found = db.scalars(select(rated.c.study).where(rated.c.study.in_(by_digest)))
    return {by_digest[digest] for digest in found}


def forget_rated(db: Connection, uids: Collection[str], which: FileFilter) -> None:
    """Takes these studies and files out of the rates."""
    of_file = rated.c.file_id.in_(select(files.c.id).where(which))
    _save(db, _load(db, or_(rated.c.study.in_(list(map(uid_digest, uids))), of_file)), {})


def forget_deleted_images(db: Connection, until: str) -> None:
    """Takes out of the rates the images that have gone, and were made by this day."""
    gone = (rated.c.file_id.is_(None), rated.c.study_date <= until)
    page = rated.c.id.in_(select(rated.c.id).where(*gone).limit(_PAGE))
    while rows := _load(db, page):
        _save(db, rows, {})


def recount_rates(db: Connection) -> None:
    """Makes the monthly sums anew from the rows."""
    db.execute(rate_counts.delete())
    for omitted in DIMENSIONS:
        kept = [name for name in DIMENSIONS if name != omitted]
        groups = [RATED_MONTH, *(rated.c[name] for name in kept)]
        sums = (func.sum(rated.c[name]) for name in SUMMED)
        query = select(literal(omitted), literal(""), *groups, *sums).group_by(*groups)
        names = ["omits", omitted, "month", *kept, *SUMMED]
        db.execute(rate_counts.insert().from_select(names, query))


def _first_sent_as(db: Connection, which: FileFilter) -> dict[str, str]:
    """Maps each image that is a corrected copy under a new UID to the one that it replaced."""
    copy = files.alias()
    query = select(copy.c.sop_instance_uid, files.c.sop_instance_uid).select_from(
        files.join(arrivals).join(copy, copy.c.id == arrivals.c.replaced_by)
    )
    pairs = db.execute(query.where(which).order_by(files.c.id.desc()))
    return {uid_digest(new): uid_digest(old) for new, old in pairs if new and old}


def _as_rated(file: AnyRow, finding: Finding) -> _Rated:
    evidence, header, verdict = finding.evidence, finding.evidence.header, finding.ruling.verdict
    image = uid_digest(header.sop_instance_uid)
    # A received image with a known UID is a later version, as when the console corrects it.
    if (evidence.uid_reused and file.scan_id != RECEIVED) or not header.sop_instance_uid:
        name = os.fsdecode(file.location).rpartition("/")[2]
        image = uid_digest(header.study_instance_uid, header.sop_instance_uid, name)
    ordered = (f" {each.side}" for each in header.described if each.field == THE_ORDER)
    return _Rated(
        image=image,
        study=uid_digest(header.study_instance_uid) if header.study_instance_uid else image,
        file_id=file.id,
        stamp=file.stamp + "".join(ordered),
        recorded=evidence.recorded or "",
        study_date=header.study_date,
        station=header.station,
        body_part=evidence.body_part or "",
        operator=file.operator or "",
        conflicts=int(verdict is Verdict.CONFLICT),
        missing=int(verdict is Verdict.MISSING or header.written_unattended),
        no_marker=int(evidence.marker is None),
        mirrored=int(finding.mirrored),
    )


def _is_no_limb(finding: Finding) -> bool:
    """An image that a note has since rejected is not applicable either, but it was made."""
    rejected = finding.evidence.header.out_of_scope == REJECTED
    return finding.ruling.verdict is Verdict.NOT_APPLICABLE and not rejected


def _merged(earlier: _Rated | None, now: _Rated) -> _Rated:
    """Keeps the faults that a change to the image or its order mended, but no misjudged one."""
    if earlier is None:
        return now
    now = replace(now, operator=now.operator or earlier.operator)
    if earlier.recorded == now.recorded and not (earlier.conflicts and earlier.stamp != now.stamp):
        return now
    return replace(
        now,
        stamp=earlier.stamp,
        recorded=earlier.recorded,
        operator=earlier.operator or now.operator,  # and not whoever corrected it
        conflicts=max(earlier.conflicts, now.conflicts),
        missing=max(earlier.missing, now.missing),
    )


def _with_studies_counted(rows: Iterable[_Rated]) -> dict[str, _Rated]:
    firsts: dict[tuple[str, ...], str] = {}
    counted = {}
    for row in sorted(rows, key=lambda row: row.image):
        group = (row.study, row.station, row.body_part, row.operator)
        counted[row.image] = replace(
            row, studies=int(firsts.setdefault(group, row.image) == row.image)
        )
    return counted


def _load(db: Connection, which: ColumnElement[bool]) -> dict[str, _Rated]:
    query = select(*(rated.c[field.name] for field in fields(_Rated))).where(which)
    return {row.image: _Rated(*row) for row in db.execute(query)}


def _save(db: Connection, old: dict[str, _Rated], new: dict[str, _Rated]) -> None:
    """Replaces the rows that differ, and changes the monthly sums by as much."""
    removed = [row for key, row in old.items() if new.get(key) != row]
    added = [row for key, row in new.items() if old.get(key) != row]
    changes: defaultdict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for sign, rows in ((-1, removed), (1, added)):
        for row, omitted in ((row, omitted) for row in rows for omitted in DIMENSIONS):
            values = ("" if name == omitted else getattr(row, name) for name in DIMENSIONS)
            change = {name: sign * getattr(row, name) for name in SUMMED}
            changes[omitted, row.study_date[:7], *values].update(change)
    keys = [dict(zip(("omits", "month", *DIMENSIONS), key, strict=True)) for key in changes]
    if removed:
        its = rated.delete().where(rated.c.image == bindparam("key"))
        db.execute(its, [{"key": row.image} for row in removed])
    if added:
        db.execute(rated.insert(), [vars(row) for row in added])
    if changes:
        adding = insert(db, rate_counts)
        sums = {name: rate_counts.c[name] + adding.excluded[name] for name in SUMMED}
        adding = adding.on_conflict_do_update(index_elements=rate_counts.primary_key, set_=sums)
        db.execute(adding, [key | by for key, by in zip(keys, changes.values(), strict=True)])
    if removed:  # or a name would outlast its images
        same = (column == bindparam(column.name) for column in rate_counts.primary_key)
        db.execute(rate_counts.delete().where(*same, rate_counts.c.checked == 0), keys)
