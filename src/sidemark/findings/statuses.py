"""Works out each image's review status from its finding and people's decisions, and stores it."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC

from sqlalchemy import Connection

from sidemark.archives.addresses import is_uid
from sidemark.laterality.approval import approval_concerns
from sidemark.laterality.findings import OPEN_VERDICTS, Status, Verdict
from sidemark.laterality.orders import THE_EXPORT, THE_ORDER
from sidemark.laterality.self_test import without_recorded_side
from sidemark.laterality.sides import Side
from sidemark.store.cases import Case, open_studies, study_of
from sidemark.store.connections import take_write_lock
from sidemark.store.decisions import Action, Decision, decisions_elsewhere, decisions_on
from sidemark.store.evidence import FileFilter, study_pages
from sidemark.store.filters import Filters
from sidemark.store.findings import decided_among, has_decisions, save_statuses
from sidemark.store.scans import in_archive
from sidemark.store.schema import Fact, read_fact, save_fact
from sidemark.store.stations import Station, load_stations
from sidemark.store.write_backs import WriteBackTarget, keep_queued, write_back_target


@dataclass(frozen=True)
class Proposal:
    case: Case
    evidence: str  # a digest of what a person would be deciding on
    status: Status | None  # None where there is nothing to decide
    decision: Decision | None = None
    note: str | None = None  # why a person must look, beyond the finding's own reason
    withheld: bool = False  # whether only a failed sample keeps it from being automatic

    @property
    def path(self) -> str:
        return self.case.path

    @property
    def side(self) -> Side | None:
        """Gives the side that was approved, else the one that is proposed."""
        if self.decision and self.status in (Status.APPROVED, Status.RECORDED):
            return self.decision.side
        return self.case.ruling.proposal

    @property
    def cleared(self) -> Side | None:
        """Gives the side that `fix` may write."""
        return self.side if self.status in (Status.AUTOMATIC, Status.APPROVED) else None

    def as_json(self) -> dict[str, object]:
        case, header, decision = self.case, self.case.header, self.decision
        return {
            "path": case.path,
            "study_instance_uid": case.study_instance_uid or None,
            "sop_instance_uid": header.sop_instance_uid or None,
            "status": self.status,
            "side": self.side,
            "proposal": case.ruling.proposal,
            "recorded": case.evidence.recorded,
            "verdict": case.ruling.verdict,
            "reason": case.ruling.reason,
            "note": self.note,
            "station": header.station,
            "study_date": header.study_date,
            "body_part": case.body_part,
            "accession_number": header.accession_number,
            "decision": decision
            and {
                "action": decision.action,
                "side": decision.side,
                "by": decision.person,
                "at": decision.at.isoformat(),
                "reason": decision.reason,
            },
        }


def review_statuses(
    db: Connection, study: Sequence[Case], stations: Mapping[str, Station]
) -> list[Proposal]:
    """Gives each image of one study its status, in time that is linear in the study's size."""
    if not study:
        return []
    decisions = _by_image(decisions_on(db, study[0].study_instance_uid, study[0].location))
    approved = {uid: its[-1].side for uid, its in decisions.items() if its[-1].side}
    approved_sides = set(approved.values())
    marked = sorted({case.evidence.marker for case in study if case.evidence.marker})
    proposals = []
    for case in study:
        uid = case.header.sop_instance_uid
        # A person's side counts like a marker's: the study no longer shows only one.
        bearing = {approved.get(uid)} if case.evidence.described_as_bilateral else approved_sides
        proposals.append(
            _status_of(
                case,
                _evidence_digest(case, marked),
                decisions[uid],
                stations.get(case.header.station),
                marked,
                doubted=bool(bearing - {None, case.ruling.proposal}),
            )
        )
    automatic = {p.case.header.sop_instance_uid for p in proposals if p.status is Status.AUTOMATIC}
    elsewhere = _by_image(decisions_elsewhere(db, study[0].study_instance_uid, automatic - {""}))
    return [
        _unless_withheld(_unless_overruled(each, elsewhere[each.case.header.sop_instance_uid]))
        for each in proposals
    ]


def update_statuses(db: Connection, studies: Iterable[Sequence[Case]]) -> None:
    """Stores the statuses anew, in the transaction that changed a decision, file or finding.

    With write-back on, it also queues each approval that the PACS is not known to hold.
    """
    stations, target, statuses = load_stations(db), write_back_target(db), {}
    for study in filter(None, studies):
        proposals = review_statuses(db, study, stations)
        for each in proposals:
            usual = each.status is each.case.ruling.tier.status
            statuses[each.case.id] = None if usual else each.status
        if target:
            _queue_write_backs(db, target, proposals)
    save_statuses(db, statuses)


def goes_to(case: Case, url: str) -> bool:
    """Says whether write-back is for this image: it was received, or audited in that archive."""
    identified = is_uid(case.study_instance_uid) and is_uid(case.header.sop_instance_uid)
    return identified and (case.received or case.location.startswith(f"{url}/studies/"))


def update_decided_statuses(db: Connection, which: FileFilter) -> None:
    """Stores anew the statuses in those of these studies that have a decision."""
    if decided := decided_among(db, which):
        update_statuses(db, (study_of(db, file_id) for file_id in decided))


def backfill_statuses(db: Connection) -> None:
    """Stores, once, the statuses for decisions from before they were kept. Commits as it goes."""
    if read_fact(db, Fact.STATUSES) is None:
        for page in study_pages(db, has_decisions()):
            take_write_lock(db)
            update_decided_statuses(db, page)
            db.commit()
        save_fact(db, Fact.STATUSES, b"")
        db.commit()


def stream_proposals(db: Connection, filters: Filters) -> Iterator[list[Proposal]]:
    """Yields each whole study that may have an image within the filters, in the order of UIDs."""
    stations = load_stations(db)
    # The station may be typed as it is shown, which only `Filters.matches` can compare.
    for study in open_studies(db, *replace(filters, station=None).conditions()):
        yield review_statuses(db, study, stations)


def json_digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _queue_write_backs(db: Connection, target: WriteBackTarget, study: Sequence[Proposal]) -> None:
    ours = {p.case.header.sop_instance_uid: p for p in study if goes_to(p.case, target.url)}
    standing = {uid: each.decision.id if each.decision else None for uid, each in ours.items()}
    approvals = {
        uid: each.decision.id
        for uid, each in ours.items()
        if each.decision
        # What a received image records may not be what the PACS holds.
        if each.status is Status.APPROVED or (each.status is Status.RECORDED and each.case.received)
    }
    keep_queued(db, target, study[0].case.study_instance_uid, approvals, standing)


def _by_image(decisions: Iterable[Decision]) -> defaultdict[str, list[Decision]]:
    grouped = defaultdict(list)
    for decision in decisions:
        grouped[decision.sop_instance_uid].append(decision)
    return grouped


def _unless_overruled(proposal: Proposal, elsewhere: Sequence[Decision]) -> Proposal:
    """Asks a person if its UID was overruled in another study: it may have moved, or share it."""
    if proposal.status is Status.AUTOMATIC and any(
        each.action is Action.REJECT or each.side not in (None, proposal.side) for each in elsewhere
    ):
        note = "a person overruled this side for an image with its UID in another study"
        return replace(proposal, status=Status.PENDING, note=note)
    return proposal


def _unless_withheld(proposal: Proposal) -> Proposal:
    if proposal.status is Status.AUTOMATIC and proposal.case.failed_sample:
        return replace(proposal, status=Status.PENDING, withheld=True)
    return proposal


def _status_of(
    case: Case,
    evidence: str,
    decisions: Sequence[Decision],
    station: Station | None,
    marked: Sequence[Side],
    *,
    doubted: bool,
) -> Proposal:
    decision = next((each for each in reversed(decisions) if _applies_to(each, case)), None)
    note = None
    unlike = decisions and not decision and in_archive(case.location)
    if unlike and case.evidence.recorded != decisions[-1].side:
        note = "a person approved a side on another copy of it, which may not show the same"
    if decision and decision.action is Action.REJECT:
        return Proposal(case, evidence, Status.REJECTED, decision)
    if decision and decision.action is Action.APPROVE:
        # An earlier release wrote approved sides without showing anyone what objects to them.
        objected = (
            case.header.written_unattended
            and decision.side
            and case.evidence.objections(decision.side)
        )
        otherwise = _ordered_since(case, decision) - {decision.side, Side.BOTH}
        unseen = (objected and decision.evidence != evidence) or otherwise
        if {claim.side for claim in case.header.recorded} == {decision.side} and not unseen:
            return Proposal(case, evidence, Status.RECORDED, decision)
        if not (note := _why_lapsed(decision, case, evidence, station, marked)):
            return Proposal(case, evidence, Status.APPROVED, decision)
    # A new hold reaches the station's findings only a few at a time.
    if (case.ruling.automatic or case.failed_sample) and not (
        doubted or (station and station.held)
    ):
        return Proposal(case, evidence, Status.AUTOMATIC, decision)
    if doubted and case.ruling.verdict is Verdict.MISSING:
        note = note or "a person gave another side to an image of this study"
    is_open = (note and not case.header.out_of_scope) or case.ruling.verdict in OPEN_VERDICTS
    if is_open and case.evidence.guessed:
        note = note or "no letter was read on it, and the side is only the classifier's"
    return Proposal(case, evidence, Status.PENDING if is_open else None, decision, note)


def _ordered_since(case: Case, approval: Decision) -> set[str]:
    """Gives the ordered sides, if an order came or changed after an approval."""
    ordered = {each.side for each in case.header.described if each.field in (THE_ORDER, THE_EXPORT)}
    changed_at = case.exam.changed_at
    later = changed_at is not None and changed_at.replace(tzinfo=UTC) > approval.at
    return {*ordered} if later else set()


def _applies_to(decision: Decision, case: Case) -> bool:
    """Says whether a decision counts here: an approval is of one file, the rest of every copy."""
    follows = decision.action is not Action.APPROVE and decision.sop_instance_uid
    return bool(follows) or decision.location == case.location


def _why_lapsed(
    approval: Decision, case: Case, evidence: str, station: Station | None, marked: Sequence[Side]
) -> str | None:
    if approval.stamp != case.stamp:
        return "the file has changed since it was approved"
    # A profile changes what is read all over an archive. Unless that objects, nobody is asked.
    # Nor is anybody when an order has come that names the approved side.
    explained = case.by_profile or _ordered_since(case, approval) == {approval.side}
    if approval.evidence != evidence and not (explained and _fits(approval, case, marked)):
        return "the evidence has changed since it was approved"
    if station and station.held and station.history[-1].at > approval.at:
        return "its station was put on hold after it was approved"
    return None


def _fits(approval: Decision, case: Case, marked_in_study: Sequence[Side]) -> bool:
    """Says whether nothing speaks against its side but what the unchanged file records."""
    assert approval.side
    if set(marked_in_study) - {approval.side} and not case.ruling.automatic:
        return False
    unruled = replace(case.ruling, verdict=Verdict.MISSING)
    return not any(approval_concerns(without_recorded_side(case.evidence), unruled, approval.side))


def _evidence_digest(case: Case, marked_in_study: Sequence[Side]) -> str:
    """Digests what a person decides on, less what fixing another image changes."""
    evidence, proposal = case.evidence, case.ruling.proposal
    sides = [proposal] if proposal else [Side.LEFT, Side.RIGHT]
    objections = [each for side in sides for each in evidence.objections(side)]
    return json_digest(
        case.ruling.verdict,
        case.ruling.proposal,
        evidence.marker,
        evidence.shown,
        sorted({claim.side for claim in case.header.recorded}),
        sorted({claim.side for claim in case.header.described}),
        marked_in_study,
        *sorted({(each.field, each.says) for each in objections if "Modifier" not in each.field}),
    )
