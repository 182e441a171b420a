"""Approvals as a label table for `sidemark train`.

A reviewer gives the limb's side, and a label is the letter on the image. They are the same only
where the reviewer agreed with a letter in the pixels, so only there is a letter given.
"""

import csv
import io
from collections.abc import Iterable, Iterator

from sidemark.audit.text import spreadsheet_cell
from sidemark.laterality.reading import Limbs, Source
from sidemark.laterality.sides import Side
from sidemark.live.review.gallery import why_gone
from sidemark.repair.proposals import Proposal, weigh_study
from sidemark.repair.status import Status
from sidemark.store.cases import approved_studies
from sidemark.store.database import Database
from sidemark.store.decisions import Decision
from sidemark.store.stations import load_stations

COLUMNS = (
    "file", "group", "source", "marker", "boxes", "body_part", "limbs", "side", "sop_instance_uid",
)  # fmt: skip


def stream_labels(database: Database) -> Iterator[str]:
    """The CSV text, in pieces. No transaction stays open while the reader takes its time."""
    yield "\ufeff" + _lines([COLUMNS])  # the byte order mark is how Excel knows UTF-8
    after: str | None = None
    while True:
        with database.reading() as db:
            stations, studies = load_stations(db), approved_studies(db, after)
            images = [each for _, study in studies for each in weigh_study(db, study, stations)]
        if not studies:
            return
        after = studies[-1][0]
        standing = (each for each in images if each.status in (Status.APPROVED, Status.RECORDED))
        # One approval can cover a received file and the archive's copy. Training reads only files.
        once: dict[Decision | None, Proposal] = {}
        for each in standing:
            if not why_gone(each.case) and (each.case.received or each.decision not in once):
                once[each.decision] = each
        yield _lines(map(_row, once.values()))


def _row(image: Proposal) -> tuple[object, ...]:
    case, side, reading = image.case, image.side, image.case.evidence.reading
    letters = [each for each in case.evidence.markers if each.source is Source.PIXELS]
    agreed = bool(letters) and case.evidence.shown is side and letters == [*case.evidence.markers]
    boxes = [f"{each.side} {' '.join(map(str, each.box))}" for each in letters if each.box]
    seen_as = reading.anatomy if reading else None
    part = seen_as.body_part if seen_as else ""
    limbs = Limbs.BOTH if side is Side.BOTH else Limbs.ONE
    return (
        case.location,
        case.study_instance_uid,
        "review",
        case.evidence.marker if agreed else "unsure" if letters else None,
        ";".join(boxes) if agreed else None,
        part if part.upper() == case.header.body_part else None,
        limbs if side is Side.BOTH or (seen_as and seen_as.limbs is limbs) else None,
        side,
        case.header.sop_instance_uid,
    )


def _lines(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(map(spreadsheet_cell, row) for row in rows)
    return text.getvalue()
