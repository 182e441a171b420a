"""Gathers what helps a reviewer beyond the image: the patient's earlier sides, and the viewer."""

from dataclasses import dataclass
from string import Formatter
from urllib.parse import quote

from sqlalchemy import Connection

from sidemark.dicom.people import ExamDetails
from sidemark.findings.statuses import Proposal, review_statuses
from sidemark.laterality.findings import Status, Verdict
from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import REGIONS
from sidemark.store.cases import Case, study_of
from sidemark.store.people import earlier_studies
from sidemark.store.stations import load_stations

_MOST_STUDIES, _MOST_SHOWN = 20, 6


@dataclass(frozen=True)
class EarlierSide:
    """Says which side of one body part an earlier study took, and how that is known."""

    case_id: int
    study_date: str
    body_part: str | None
    side: Side | None  # None while its witnesses disagree
    known_by: str
    same_region: bool


def earlier_sides(db: Connection, case: Case) -> list[EarlierSide]:
    """Gives the sides of the patient's earlier studies, those of the same region first."""
    stations, found = load_stations(db), list[EarlierSide]()
    studies = earlier_studies(db, case.id, case.study_instance_uid, case.header.study_date)
    for case_id in studies[:_MOST_STUDIES]:
        sides: dict[tuple[str | None, Side | None], EarlierSide] = {}
        for image in review_statuses(db, study_of(db, case_id), stations):
            if known := _known_side(image):
                it, same = image.case, _region(image.case) == _region(case)
                earlier = EarlierSide(it.id, it.header.study_date, it.body_part, *known, same)
                sides.setdefault((it.body_part, earlier.side), earlier)
        found += sides.values()
    return sorted(found, key=lambda each: not each.same_region)[:_MOST_SHOWN]


def viewer_link(template: str | None, case: Case, details: ExamDetails | None) -> str | None:
    """Fills in the viewer's address, unless the image lacks a value that it asks for."""
    values = {
        "study_instance_uid": case.study_instance_uid,
        "series_instance_uid": case.header.series_instance_uid,
        "sop_instance_uid": case.header.sop_instance_uid,
        "accession_number": case.header.accession_number,
        "patient_id": details.patient_id if details else "",
    }
    if not template or not all(values[n] for _, n, *_ in Formatter().parse(template) if n):
        return None
    return template.format_map({n: quote(v, "", errors="replace") for n, v in values.items()})


def _known_side(image: Proposal) -> tuple[Side | None, str] | None:
    evidence, verdict = image.case.evidence, image.case.ruling.verdict
    if image.status in (Status.APPROVED, Status.RECORDED):
        return image.side, "decided by a person"
    if verdict is Verdict.CONFLICT:
        return None, "its witnesses disagree"
    if image.status is Status.AUTOMATIC:
        return image.side, "read by Sidemark"
    if verdict in (Verdict.OK, Verdict.UNMARKED) and isinstance(evidence.recorded, Side):
        checked = verdict is Verdict.OK and not evidence.header.written_unattended
        return evidence.recorded, "recorded and marked" if checked else "recorded"
    return None


def _region(case: Case) -> str | None:
    return REGIONS.get(case.body_part or "", case.body_part)
