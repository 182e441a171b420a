"""Lists proposals, and records a person's approvals, rejections and withdrawals of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from sqlalchemy import Connection

from sidemark.common.text import printable
from sidemark.errors import SettingError
from sidemark.findings.statuses import Proposal, review_statuses, stream_proposals, update_statuses
from sidemark.laterality.approval import approval_concerns, why_confirm
from sidemark.laterality.findings import Status, Verdict
from sidemark.laterality.sides import Side
from sidemark.review.alerts import follow_decisions
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.alerts import study_key
from sidemark.store.cases import Case, studies_with
from sidemark.store.connections import take_write_lock
from sidemark.store.database import open_database
from sidemark.store.decisions import Action, record_decision
from sidemark.store.filters import Filters
from sidemark.store.samples import fail_samples
from sidemark.store.scans import stored_names
from sidemark.store.sql import now
from sidemark.store.stations import held_stations, load_stations

_BY_FILTER = {
    # What each action reaches when no image is named.
    Action.REJECT: (Status.AUTOMATIC, Status.PENDING, Status.APPROVED),
    Action.WITHDRAW: (Status.APPROVED, Status.REJECTED),
}


@dataclass
class Decided:
    count: int = 0
    refused: list[tuple[str, str]] = field(default_factory=list)
    """Holds each image for which nothing was recorded, with the cause."""
    failed_samples: list[int] = field(default_factory=list)
    """These are the samples that the decisions failed, by finding one of their images wrong."""


@dataclass
class ApprovalPreview:
    """Shows what approving by filter is about to do. Nothing has been approved yet."""

    approvals: list[tuple[str, Side]] = field(default_factory=list)
    """Holds each image that would be approved, with its side."""
    refused: list[tuple[str, str]] = field(default_factory=list)
    """Holds each image that fits the filter and must be approved by name, with the cause."""


def list_proposals(
    db: str | Path = DEFAULT_DATABASE,
    *,
    status: Status | str | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
    station: str | None = None,
    body_part: str | None = None,
) -> Iterator[Proposal]:
    """Stream every image with a proposal, a conflict or a decision, study by study.

    Each has a `path`, a `status`, a `side` and a `decision`.
    """
    filters = Filters.of(since, until, station, body_part)
    if status not in (None, *Status):
        raise SettingError(f"status must be one of {', '.join(Status)}")
    with open_database(db) as connection:
        yield from (
            p for p in matching_proposals(connection, filters) if status in (None, p.status)
        )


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
    confirm: Callable[[ApprovalPreview], bool] = lambda _: True,
    db: str | Path = DEFAULT_DATABASE,
) -> Decided:
    """Let `fix` write the proposal, or another `side`.

    An image is a path, or an instance or study UID. One that needs extra care, as a conflict does,
    must be named and needs a `reason`. With filters or `everything`, `confirm` is first shown what
    would be approved, and nothing is unless it returns true.

    `confirm` is given the `approvals` and the `refused`. Returns the `count` decided, those
    `refused` with the cause, and any `failed_samples`.
    """
    if side not in (None, *Side):
        raise SettingError(f"side must be one of {', '.join(Side)}")
    if side and not images:
        raise SettingError("a side can be given only to images that are named")
    request = _Request(Action.APPROVE, by, reason, Side(side) if side else None)
    filters = Filters.of(since, until, station, body_part)
    return _decide(db, request, images, filters, everything, confirm)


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
    """Keep `fix` from writing a side into these images, and into any copy of them.

    It takes images and returns its result as `approve_proposals` does.
    """
    request = _Request(Action.REJECT, by, reason)
    return _decide(db, request, images, Filters.of(since, until, station, body_part), everything)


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
    """Withdraw approvals and rejections. A side that was written stays until it is undone.

    It takes images and returns its result as `approve_proposals` does.
    """
    request = _Request(Action.WITHDRAW, by, reason)
    return _decide(db, request, images, Filters.of(since, until, station, body_part), everything)


def matching_proposals(db: Connection, filters: Filters) -> Iterator[Proposal]:
    for study in stream_proposals(db, filters):
        yield from (each for each in study if each.status and filters.matches(each.case))


def find_by_name(db: Connection, names: Iterable[str | Path]) -> dict[str, list[Proposal]]:
    """Finds for each name the images at that path, or with that instance or study UID."""
    found: dict[str, list[Proposal]] = {str(name): [] for name in names}
    places, uids = defaultdict(set), defaultdict(set)
    for name in filter(None, found):
        uids[printable(name)].add(name)
        for place in (name, *stored_names(name)):
            places[str(place)].add(name)
    stations = load_stations(db)
    for study in studies_with(db, list(places), list(uids)):
        for proposal in review_statuses(db, study, stations):
            case = proposal.case
            by_study = uids[case.study_instance_uid] if proposal.status else set()
            for name in places[case.location] | uids[case.header.sop_instance_uid] | by_study:
                found[name].append(proposal)
    return found


def decide(
    db: Connection,
    proposals: Iterable[Proposal],
    action: Action,
    *,
    by: str,
    reason: str = "",
    side: Side | None = None,
) -> Decided:
    """Records the same decision on each image that can take it. The caller commits.

    They all get the same time, by which they are later known to have been decided together.
    """
    decided, locations, sides, studies, at = Decided(), set(), {}, {}, now()
    person, why = printable(by.strip()), printable(reason.strip())
    for proposal in proposals:
        case, given = proposal.case, (side or proposal.side) if action is Action.APPROVE else None
        if action is Action.APPROVE and (cause := _why_not_approved(case, given, reason)):
            decided.refused.append((proposal.path, cause))
        elif action is Action.WITHDRAW and not (proposal.decision and proposal.status):
            decided.refused.append((proposal.path, "nothing has been decided about it"))
        else:
            record_decision(db, case, proposal.evidence, action, given, person, why, at)
            studies[study_key(case.study_instance_uid, case.id)] = case.id
            locations.add(case.location)
            sides[case.header.sop_instance_uid] = given
            decided.count += 1
    if action is not Action.WITHDRAW:
        decided.failed_samples = fail_samples(db, sides, person)
    update_statuses(db, studies_with(db, locations, sides.keys() - {""}))
    follow_decisions(db, studies, person)
    return decided


def why_no_side(case: Case) -> str | None:
    """Says why not even a person can give the image a side, or gives None if they can."""
    if case.ruling.verdict is Verdict.UNREADABLE:
        return "it cannot be read"
    seen_unpaired = case.header.ordered_limb and case.ruling.verdict is Verdict.NOT_APPLICABLE
    if case.header.out_of_scope or case.header.paired is False or seen_unpaired:
        return "it is not a radiograph of a part that has a side"
    return None


def require_person(by: str) -> None:
    if not by.strip():
        raise SettingError("a decision needs the name of the person who made it")


@dataclass(frozen=True)
class _Request:
    action: Action
    by: str
    reason: str
    side: Side | None = None


def _decide(
    db: str | Path,
    request: _Request,
    images: Sequence[str | Path],
    filters: Filters,
    everything: bool,
    confirm: Callable[[ApprovalPreview], bool] = lambda _: True,
) -> Decided:
    require_person(request.by)
    if sum((bool(images), filters != Filters(), everything)) != 1:
        raise SettingError("choose the images in one way: by name, by filters, or all of them")
    refused: list[tuple[str, str]] = []
    with open_database(db, write=True) as connection:
        if images:
            chosen = _by_name(connection, images, refused)
        elif request.action is Action.APPROVE:
            chosen = _as_previewed(connection, filters, request.reason, confirm, refused)
        else:
            reached = _BY_FILTER[request.action]
            chosen = (
                each for each in matching_proposals(connection, filters) if each.status in reached
            )
        decided = decide(connection, chosen, **vars(request))
        connection.commit()
    return replace(decided, refused=refused + decided.refused)


def _by_name(
    db: Connection, images: Sequence[str | Path], refused: list[tuple[str, str]]
) -> Iterable[Proposal]:
    found = find_by_name(db, images)
    unknown = "no audited image or open study is called that"
    refused += [(name, unknown) for name, proposals in found.items() if not proposals]
    return {each.case.id: each for proposals in found.values() for each in proposals}.values()


def _as_previewed(
    db: Connection,
    filters: Filters,
    reason: str,
    confirm: Callable[[ApprovalPreview], bool],
    refused: list[tuple[str, str]],
) -> Iterator[Proposal]:
    """Yields what a filter approves: only what `confirm` was shown, and only as it was shown."""
    preview, shown = ApprovalPreview(refused=refused), {}
    for proposal, cause in _pending(db, filters, reason):
        if cause:
            refused.append((proposal.path, cause))
        elif proposal.side:
            preview.approvals.append((proposal.path, proposal.side))
            shown[proposal.case.id] = (proposal.case.stamp, proposal.evidence, proposal.path)
    db.commit()  # a person may take their time, and the service and the site go on meanwhile
    if not confirm(preview):
        return
    take_write_lock(db)
    for proposal, cause in _pending(db, filters, reason):
        case = proposal.case
        if not cause and shown.get(case.id) == (case.stamp, proposal.evidence, proposal.path):
            del shown[case.id]
            yield proposal
    refused += [(path, "it has changed since it was shown") for *_, path in shown.values()]


def _pending(
    db: Connection, filters: Filters, reason: str
) -> Iterator[tuple[Proposal, str | None]]:
    """Yields each pending image that fits, with the cause if a filter must not approve it."""
    held = held_stations(db)
    for study in stream_proposals(db, filters):
        pending = [each for each in study if each.status is Status.PENDING]
        disputed = any(each.case.ruling.verdict is Verdict.CONFLICT for each in pending)
        for proposal in (each for each in pending if filters.matches(each.case)):
            if cause := _why_by_name(proposal, proposal.case.header.station in held, disputed):
                yield proposal, f"{cause}: look at it, and approve it by name"
            else:
                yield proposal, _why_not_approved(proposal.case, proposal.side, reason)


def _why_by_name(proposal: Proposal, station_held: bool, study_disputed: bool) -> str | None:
    case, side = proposal.case, proposal.side
    if case.ruling.verdict is Verdict.CONFLICT:
        return "it is a conflict"
    if side and (concern := next(approval_concerns(case.evidence, case.ruling, side), None)):
        return concern
    if study_disputed:
        return "another image of its study has a conflict that nobody has decided"
    if case.evidence.outdated:
        return "an earlier release examined its study, and read fewer of its texts"
    if station_held:
        return "its station is on hold"
    if case.failed_sample:
        return f"sample {case.failed_sample} failed its check"
    return proposal.note


def _why_not_approved(case: Case, side: Side | None, reason: str) -> str | None:
    if cause := why_no_side(case):
        return cause
    if side is None:
        return "no side is proposed for it: give one"
    if not reason.strip() and (question := why_confirm(case.evidence, case.ruling, side)):
        return f"approving it needs a reason, because {question}"
    return None
