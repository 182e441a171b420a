"""Where each image stands, between its finding and what people have decided."""

import hashlib
import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from sidemark.laterality.findings import Verdict
from sidemark.laterality.sides import Side
from sidemark.laterality.status import Status
from sidemark.store.cases import Case
from sidemark.store.decisions import Action, Decision, decisions_elsewhere, decisions_on
from sidemark.store.scans import in_archive
from sidemark.store.stations import Station


@dataclass(frozen=True)
class Proposal:
    case: Case
    evidence: str
    """A digest of what a person would be deciding on."""
    status: Status | None
    """None where there is nothing to decide."""
    decision: Decision | None = None
    note: str | None = None
    """Why a person must look, beyond the finding's own reason."""

    @property
    def path(self) -> str:
        return self.case.path

    @property
    def side(self) -> Side | None:
        """The side that was approved, else the one that is proposed."""
        if self.decision and self.status in (Status.APPROVED, Status.RECORDED):
            return self.decision.side
        return self.case.ruling.proposal

    @property
    def cleared(self) -> Side | None:
        """The side that `fix` may write."""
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


def weigh_study(
    db: Connection, study: Sequence[Case], stations: Mapping[str, Station]
) -> list[Proposal]:
    if not study:
        return []
    decisions = decisions_on(db, study[0].study_instance_uid, study[0].location)
    latest = {decision.sop_instance_uid: decision for decision in decisions}
    approvals = [decision for decision in latest.values() if decision.side]
    marked = sorted({case.evidence.marker for case in study if case.evidence.marker})
    received = [case for case in study if case.received]
    weighed = [
        _weigh(
            case,
            _as_received(case, received),
            _digest(case, marked),
            decisions,
            approvals,
            stations.get(case.header.station),
        )
        for case in study
    ]
    automatic = {p.case.header.sop_instance_uid for p in weighed if p.status is Status.AUTOMATIC}
    elsewhere = decisions_elsewhere(db, study[0].study_instance_uid, automatic - {""})
    return [_unless_overruled(proposal, elsewhere) for proposal in weighed]


def _unless_overruled(proposal: Proposal, elsewhere: Sequence[Decision]) -> Proposal:
    """It may have been moved from that study, or only share a UID. A person must tell which."""
    if proposal.status is Status.AUTOMATIC and any(
        each.sop_instance_uid == proposal.case.header.sop_instance_uid
        and (each.action is Action.REJECT or each.side not in (None, proposal.side))
        for each in elsewhere
    ):
        note = "a person overruled this side for an image with its UID in another study"
        return replace(proposal, status=Status.PENDING, note=note)
    return proposal


def _as_received(case: Case, received: Sequence[Case]) -> Case | None:
    """The service's copy of an archive's image, if they differ at most in a recorded side.

    A side that a person approved on it is meant for the archive.
    """
    if not in_archive(case.location):
        return None
    same = [e for e in received if e.header.sop_instance_uid == case.header.sop_instance_uid]
    seen = {(replace(e.header, recorded=()), e.evidence.reading) for e in (case, *same)}
    return same[0] if len(same) == len(seen) == 1 else None


def _weigh(
    case: Case,
    as_received: Case | None,
    evidence: str,
    decisions: Sequence[Decision],
    approvals: Sequence[Decision],
    station: Station | None,
) -> Proposal:
    copies = {each.location: each for each in (case, as_received) if each}
    decision = next((each for each in reversed(decisions) if _concerns(each, case, copies)), None)
    note = None
    if decision and decision.action is Action.REJECT:
        return Proposal(case, evidence, Status.REJECTED, decision)
    if decision and decision.action is Action.APPROVE:
        if {claim.side for claim in case.header.recorded} == {decision.side}:
            return Proposal(case, evidence, Status.RECORDED, decision)
        if not (note := _why_lapsed(decision, copies[decision.location], evidence, station)):
            return Proposal(case, evidence, Status.APPROVED, decision)
    # A new hold reaches the station's findings only a few at a time.
    if case.ruling.automatic and not (station and station.held):
        if not any(_casts_doubt(approval, case) for approval in approvals):
            return Proposal(case, evidence, Status.AUTOMATIC, decision)
        note = note or "a person gave another side to an image of this study"
    is_open = note or case.ruling.verdict in (Verdict.MISSING, Verdict.CONFLICT)
    if is_open and case.evidence.guessed:
        note = note or "no letter was read on it, and the side is only the classifier's"
    return Proposal(case, evidence, Status.PENDING if is_open else None, decision, note)


def _concerns(decision: Decision, case: Case, locations: Container[str]) -> bool:
    """An approval is of one file. A rejection follows the image to every copy and place."""
    if decision.sop_instance_uid != case.header.sop_instance_uid:
        return False
    follows = decision.action is not Action.APPROVE and decision.sop_instance_uid
    return bool(follows) or decision.location in locations


def _why_lapsed(
    approval: Decision, case: Case, evidence: str, station: Station | None
) -> str | None:
    if approval.stamp != case.stamp:
        return "the file has changed since it was approved"
    if approval.evidence != evidence:
        return "the evidence has changed since it was approved"
    if station and station.held and station.history[-1].at > approval.at:
        return "its station was put on hold after it was approved"
    return None


def _casts_doubt(approval: Decision, case: Case) -> bool:
    """A person's side counts like a marker's: the study no longer shows only one."""
    same_image = approval.sop_instance_uid == case.header.sop_instance_uid
    explained = case.evidence.described_as_bilateral and not same_image
    return approval.side is not case.ruling.proposal and not explained


def _digest(case: Case, marked_in_study: Sequence[Side]) -> str:
    """Leaves out what fixing another image changes, such as which attribute holds a side."""
    evidence = case.evidence
    seen = (
        case.ruling.verdict,
        case.ruling.proposal,
        evidence.marker,
        evidence.shown,
        sorted({claim.side for claim in case.header.recorded}),
        sorted({claim.side for claim in case.header.described}),
        marked_in_study,
    )
    return hashlib.sha256(json.dumps(seen).encode()).hexdigest()[:32]
