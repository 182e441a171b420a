"""Makes one case of an image that was received more than once, or both received and audited.

Each copy keeps its row in `files`. One is the case, and the others are superseded: they have no
finding, so nothing lists or counts them, and they are no witnesses.

| The image has | Its case is |
|---|---|
| Several received versions | The one that arrived last |
| An audited copy | That copy, since it is what the hospital keeps |
| An archive's copy, and a changed version since | That version, until the archive is read again |

A copy that cannot be read takes no part in this. Nor do two audited copies supersede each other.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sqlalchemy import Connection, Select, bindparam, exists, select

from sidemark.laterality.witnesses import HeaderFacts, Reading, overlap
from sidemark.store.evidence import FileFilter, decode_header, decode_reading, unread_files
from sidemark.store.scans import in_archive
from sidemark.store.schema import (
    RECEIVED,
    alerts,
    arrivals,
    decisions,
    files,
    findings,
    sampled,
    scans,
    superseded,
)
from sidemark.store.sql import AnyRow, is_id

_SAME_PLACE = 0.5  # the least overlap of one marker's boxes in two encodings of an image
_OF_ARRIVAL = arrivals.c["received_at", "latest_at", "pixels", "exposure", "replaced_by"]
_COPIES = (
    select(files, scans.c.root, *_OF_ARRIVAL)
    .select_from(files.join(scans).outerjoin(arrivals))
    .where(files.c.header.is_not(None), files.c.error.is_(None))
    .order_by(files.c.id)
)


def current_case_id(db: Connection, file_id: int) -> int:
    """Gives the case that a file is a copy of, so that an old link leads to it."""
    while by := db.scalar(select(superseded.c.by_id).where(is_id(superseded.c.file_id, file_id))):
        file_id = by
    return file_id


def copies_of(db: Connection, case_id: int) -> list[int]:
    """Gives a case's id, and those of all the copies that it supersedes."""
    found, latest = [], [case_id]
    while latest:
        found += latest
        latest = list(
            db.scalars(select(superseded.c.file_id).where(superseded.c.by_id.in_(latest)))
        )
    return found


def superseded_headers(db: Connection, case_id: int) -> list[HeaderFacts]:
    others = files.c.id.in_(copies_of(db, case_id)[1:])
    return list(map(decode_header, db.scalars(select(files.c.header).where(others))))


def received_copy(db: Connection, case_id: int) -> tuple[str, str] | None:
    """Gives the location and stamp of a received file that shows the same as an audited case."""
    copies = {c.id: c for c in db.execute(_COPIES.where(files.c.id.in_(copies_of(db, case_id))))}
    case = copies.pop(case_id, None)
    alike = [c for c in copies.values() if case and c.scan_id == RECEIVED and _alike(c, case)]
    return (os.fsdecode(alike[-1].location), alike[-1].stamp) if alike else None


def settle_copies(db: Connection, which: FileFilter) -> None:
    """Chooses the case of each of these images, and hands it all that was about their copies."""
    uids = _received_uids(which)
    images = _copies_by_image(db, uids)
    now = {old: new for copies in images for old, new in _superseded(db, copies)}
    ours = select(files.c.id).where(which)
    if images:  # a copy may lie outside `which`
        ours = select(files.c.id).where(which | files.c.sop_instance_uid.in_(uids))
    stored = db.execute(select(superseded).where(superseded.c.file_id.in_(ours)))
    before: dict[int, int] = {row.file_id: row.by_id for row in stored}
    old_id = bindparam("old", type_=files.c.id.type)
    if ended := [{"old": old} for old, _ in before.items() - now.items()]:
        db.execute(superseded.delete().where(superseded.c.file_id == old_id), ended)
    if begun := [{"old": old, "new": new} for old, new in now.items() - before.items()]:
        db.execute(superseded.insert().values(file_id=old_id, by_id=bindparam("new")), begun)
        db.execute(findings.delete().where(findings.c.file_id == old_id), begun)
        its_alerts = alerts.update().where(alerts.c.file_id == old_id)
        db.execute(its_alerts.values(file_id=bindparam("new")), begun)
    if now:
        _hand_on(db, uids, images, now)


def note_resent(db: Connection, file_id: int) -> bool:
    """Marks the audited copies that a received one differs from, and says if there are any."""
    uid = select(files.c.sop_instance_uid).where(files.c.id == file_id).scalar_subquery()
    copies = db.execute(_COPIES.where(files.c.sop_instance_uid == uid)).all()
    if not (arrived := next((copy for copy in copies if copy.id == file_id), None)):
        return False
    outdated = [
        copy
        for copy in copies
        if copy.scan_id != RECEIVED
        and copy.study_instance_uid == arrived.study_instance_uid
        and not (
            decode_header(copy.header) == decode_header(arrived.header) and _alike(copy, arrived)
        )
    ]
    for copy in outdated:
        # An archive's index may not show the change, and an audit goes by that.
        again = {"examined_with": None} if _is_in_archive(copy) else {}
        db.execute(files.update().where(files.c.id == copy.id), {"resent": True} | again)
    return bool(outdated)


def _received_uids(which: FileFilter) -> Select[str]:
    """Selects the UIDs of those of these images that were received, and have another copy."""
    received, other = files.alias(), files.alias()
    uid, theirs = received.c.sop_instance_uid, select(files.c.sop_instance_uid).where(which)
    has_copy = exists().where(other.c.sop_instance_uid == uid, other.c.id != received.c.id)
    query = select(uid).join_from(received, arrivals).where(uid.in_(theirs.correlate(None)))
    return query.where(has_copy | arrivals.c.replaced_by.is_not(None)).correlate(None)


def _copies_by_image(db: Connection, uids: Select[str]) -> list[list[AnyRow]]:
    copies = db.execute(_COPIES.where(files.c.sop_instance_uid.in_(uids))).all()
    audited = {copy.study_instance_uid for copy in copies if copy.scan_id != RECEIVED}
    unread = unread_files(db, files.c.study_instance_uid.in_(audited)) if audited else {}
    # An audited copy gets no finding until its source has no more to read of the study.
    half_read = {(study, root) for study, its in unread.items() for _, root in its}
    images = defaultdict(list)
    for copy in copies:
        if (copy.study_instance_uid, copy.root) not in half_read:
            images[copy.study_instance_uid, copy.sop_instance_uid].append(copy)
    return list(images.values())


def _superseded(db: Connection, copies: Sequence[AnyRow]) -> Iterator[tuple[int, int]]:
    """Yields each copy of one image that is not a case, with the one that takes its place."""
    versions = [copy for copy in copies if copy.scan_id == RECEIVED]
    if not versions:
        return
    last = max(versions, key=lambda copy: (copy.latest_at or copy.received_at, copy.id))
    audited = [copy for copy in copies if copy.scan_id != RECEIVED]
    current = [copy for copy in audited if not copy.resent]
    case: int = max(current, key=_is_in_archive).id if current else last.id
    if not current and last.replaced_by:
        case = db.scalar(select(files.c.id).where(files.c.id == last.replaced_by)) or case
    for copy in versions:
        # A faulty modality gives one UID to several exposures.
        another_image = copy.exposure and last.exposure and copy.exposure != last.exposure
        if copy.id != case and not another_image:
            yield copy.id, case
    yield from ((copy.id, case) for copy in audited if copy.resent and _is_in_archive(copy))


def _hand_on(
    db: Connection, uids: Select[str], images: Iterable[Sequence[AnyRow]], by: Mapping[int, int]
) -> None:
    """Moves decisions and places in samples from superseded copies to their cases."""
    heirs: dict[bytes, tuple[AnyRow, AnyRow, Sequence[AnyRow]]] = {}
    for copies in images:
        by_id = {copy.id: copy for copy in copies}
        heirs |= {c.location: (c, by_id[by[c.id]], copies) for c in copies if by.get(c.id) in by_id}
    for made in db.execute(select(decisions).where(decisions.c.sop_instance_uid.in_(uids))).all():
        if made.location in heirs and _was_seen(made, *heirs[made.location]):
            new = heirs[made.location][1]
            moved = {"location": new.location, "stamp": new.stamp}
            db.execute(decisions.update().where(decisions.c.id == made.id), moved)
    for place in db.scalars(
        select(sampled.c.location).where(sampled.c.sop_instance_uid.in_(uids))
    ).all():
        if place in heirs:
            there = {"location": heirs[place][1].location}
            db.execute(sampled.update().where(sampled.c.location == place), there)


def _was_seen(decision: AnyRow, old: AnyRow, new: AnyRow, copies: Sequence[AnyRow]) -> bool:
    """Says whether the new copy shows the picture that a person decided on in the old one.

    An approval that moves to it still lapses there if the witnesses differ.
    """
    if decision.stamp != old.stamp or (old.pixels and new.pixels and old.pixels != new.pixels):
        return False
    versions = [copy for copy in copies if copy.scan_id == RECEIVED]
    one_picture = len({copy.pixels or copy.reading for copy in versions}) == 1
    known = one_picture and any(copy.received_at <= decision.at for copy in versions)
    # An archive may have compressed a known picture, which moves the reading a little.
    return _alike(old, new) and (known or _reading(old) == _reading(new))


def _alike(one: AnyRow, other: AnyRow) -> bool:
    """Says whether two copies are in one series, and show the same part with the same markers."""
    if len({decode_header(copy.header).series_instance_uid for copy in (one, other)}) > 1:
        return False
    ours, its = _reading(one), _reading(other)
    return _show_the_same(ours, its) if ours and its else ours == its


def _reading(copy: AnyRow) -> Reading | None:
    return decode_reading(copy.reading) if copy.reading else None


def _show_the_same(one: Reading, other: Reading) -> bool:
    seen = {
        (each.anatomy.body_part, each.anatomy.limbs, len(each.markers)) for each in (one, other)
    }
    return len(seen) == 1 and all(
        any(
            (ours.side, ours.mirrored) == (its.side, its.mirrored)
            and (not (ours.box and its.box) or overlap(ours.box, its.box) >= _SAME_PLACE)
            for its in other.markers
        )
        for ours in one.markers
    )


def _is_in_archive(copy: AnyRow) -> bool:
    return in_archive(os.fsdecode(copy.location))
