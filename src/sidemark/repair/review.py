"""The `review` job: a person looks at proposals, and decides."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from sqlalchemy import Connection

from sidemark.audit.proposals import Proposal, weigh_study
from sidemark.audit.statuses import weigh_again
from sidemark.audit.text import printable
from sidemark.errors import SettingError
from sidemark.laterality.findings import Verdict
from sidemark.laterality.sides import Side
from sidemark.laterality.status import Status
from sidemark.repair.selection import Selection, stream_proposals
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.cases import Case, studies_with
from sidemark.store.database import open_database
from sidemark.store.decisions import Action, record_decision
from sidemark.store.scans import require_finished_audit, stored_names
from sidemark.store.stations import load_stations

_BY_FILTER = {
    # What each action reaches when no image is named. It never overturns a rejection.
    Action.APPROVE: (Status.PENDING,),
    Action.REJECT: (Status.AUTOMATIC, Status.PENDING, Status.APPROVED),
    Action.WITHDRAW: (Status.APPROVED, Status.REJECTED),
}


@dataclass
class Decided:
    count: int = 0
    refused: list[tuple[str, str]] = field(default_factory=list)
    """Each image for which nothing was recorded, with the cause."""


def list_proposals(
    db: str | Path = DEFAULT_DATABASE,
    *,
    status: Status | str | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
    station: str | None = None,
    body_part: str | None = None,
) -> Iterator[Proposal]:
    """Every image with a proposal, a conflict or a decision, study by study."""
    selection = Selection.of(since, until, station, body_part)
    if status not in (None, *Status):
        raise SettingError(f"status must be one of {', '.join(Status)}")
    with open_database(db) as connection:
        require_finished_audit(connection)
        yield from (p for p in selected(connection, selection) if status in (None, p.status))


def approve_proposals(
    *images: str | Path,
    by: str,
    reason: str = "",
    side: Side | str | None = None,
    everything: bool = False,
    since: date | str | None = None,
    until: date | str | None = None,
    station: str | None = None,
    body_part: str | None = None,
    db: str | Path = DEFAULT_DATABASE,
) -> Decided:
    """Let `fix` write the proposal, or another `side`. An image is a path, or an instance or
    study UID. A conflict, and overwriting what is recorded, need a `reason`."""
    if side not in (None, *Side):
        raise SettingError(f"side must be one of {', '.join(Side)}")
    if side and not images:
        raise SettingError("a side can be given only to images that are named")
    ruling = _Ruling(Action.APPROVE, by, reason, Side(side) if side else None)
    return _decide(db, ruling, images, Selection.of(since, until, station, body_part), everything)


def reject_proposals(
    *images: str | Path,
    by: str,
    reason: str = "",
    everything: bool = False,
    since: date | str | None = None,
    until: date | str | None = None,
    station: str | None = None,
    body_part: str | None = None,
    db: str | Path = DEFAULT_DATABASE,
) -> Decided:
    """Keep `fix` from writing a side into these images, and into any copy of them."""
    ruling = _Ruling(Action.REJECT, by, reason)
    return _decide(db, ruling, images, Selection.of(since, until, station, body_part), everything)


def withdraw_decisions(
    *images: str | Path,
    by: str,
    reason: str = "",
    everything: bool = False,
    since: date | str | None = None,
    until: date | str | None = None,
    station: str | None = None,
    body_part: str | None = None,
    db: str | Path = DEFAULT_DATABASE,
) -> Decided:
    """Take back approvals and rejections. A side that was written stays until it is undone."""
    ruling = _Ruling(Action.WITHDRAW, by, reason)
    return _decide(db, ruling, images, Selection.of(since, until, station, body_part), everything)


def selected(db: Connection, selection: Selection) -> Iterator[Proposal]:
    for study in stream_proposals(db, selection):
        yield from (each for each in study if each.status and selection.holds(each.case))


def named(db: Connection, name: str | Path) -> list[Proposal]:
    """The images at a path, or with an instance or study UID."""
    places = {str(name), *map(str, stored_names(name))}
    uid, stations = printable(str(name)), load_stations(db)
    return [
        proposal
        for study in (studies_with(db, places, uid) if uid else ())
        for proposal in weigh_study(db, study, stations)
        if proposal.case.location in places
        or uid == proposal.case.header.sop_instance_uid
        or (uid == proposal.case.study_instance_uid and proposal.status)
    ]


def decide(
    db: Connection,
    proposal: Proposal,
    action: Action,
    *,
    by: str,
    reason: str = "",
    side: Side | None = None,
) -> str | None:
    """Record one decision, or give the cause why it cannot be made. The caller commits."""
    side = (side or proposal.side) if action is Action.APPROVE else None
    if action is Action.APPROVE and (cause := _why_not_approved(proposal, side, reason)):
        return cause
    if action is Action.WITHDRAW and not (proposal.decision and proposal.status):
        return "nothing has been decided about it"
    person, why = printable(by.strip()), printable(reason.strip())
    record_decision(db, proposal.case, proposal.evidence, action, side, person, why)
    case = proposal.case
    weigh_again(db, studies_with(db, [case.location], case.header.sop_instance_uid))
    return None


def why_no_side(case: Case) -> str | None:
    """Why not even a person can give it a side."""
    if case.ruling.verdict is Verdict.UNREADABLE:
        return "it cannot be read"
    if case.header.out_of_scope or case.header.paired is False:
        return "it is not a radiograph of a part that has a side"
    return None


def overwrites(case: Case, side: Side) -> bool:
    return any(claim.side != side for claim in case.header.recorded)


def require_person(by: str) -> None:
    if not by.strip():
        raise SettingError("a decision needs the name of the person who made it")


@dataclass(frozen=True)
class _Ruling:
    action: Action
    by: str
    reason: str
    side: Side | None = None


def _decide(
    db: str | Path,
    ruling: _Ruling,
    images: Sequence[str | Path],
    selection: Selection,
    everything: bool,
) -> Decided:
    require_person(ruling.by)
    if sum((bool(images), selection != Selection(), everything)) != 1:
        raise SettingError("choose the images in one way: by name, by filters, or all of them")
    decided = Decided()
    with open_database(db, write=True) as connection:
        require_finished_audit(connection)
        if images:
            chosen = _by_name(connection, images, decided)
        else:
            chosen = _by_filter(connection, selection, ruling.action, decided)
        for proposal in chosen:
            if cause := decide(connection, proposal, **vars(ruling)):
                decided.refused.append((proposal.path, cause))
            else:
                decided.count += 1
        connection.commit()
    return decided


def _by_name(db: Connection, images: Sequence[str | Path], decided: Decided) -> Iterator[Proposal]:
    seen = set()
    for name in images:
        if not (found := named(db, name)):
            decided.refused.append((str(name), "no audited image or open study is called that"))
        yield from (proposal for proposal in found if proposal.case.location not in seen)
        seen |= {proposal.case.location for proposal in found}


def _by_filter(
    db: Connection, selection: Selection, action: Action, decided: Decided
) -> Iterator[Proposal]:
    held = {name for name, station in load_stations(db).items() if station.held}
    for proposal in selected(db, selection):
        if proposal.status not in _BY_FILTER[action]:
            continue
        if action is Action.APPROVE and proposal.case.header.station in held:
            decided.refused.append((proposal.path, "its station is on hold: approve it by name"))
        elif action is Action.APPROVE and proposal.note:
            decided.refused.append((proposal.path, f"{proposal.note}: approve it by name"))
        else:
            yield proposal


def _why_not_approved(proposal: Proposal, side: Side | None, reason: str) -> str | None:
    case = proposal.case
    if cause := why_no_side(case):
        return cause
    if side is None:
        return "no side is proposed for it: give one"
    if reason.strip():
        return None
    if overwrites(case, side):
        return "overwriting a recorded side needs a reason, since the marker may be what is wrong"
    if case.ruling.verdict is Verdict.CONFLICT or case.evidence.shown not in (None, side):
        return "its witnesses disagree, so approving a side needs a reason"
    return None
