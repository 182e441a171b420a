"""Turns a study's proposals into the changes that are safe to make. Nothing here writes."""

import hashlib
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sidemark.dicom.correction import side_patch, takes_laterality
from sidemark.errors import EditError, UnreadableError
from sidemark.findings.statuses import Proposal
from sidemark.laterality.evidence import REJECTED
from sidemark.laterality.findings import Status, Verdict
from sidemark.laterality.series import Blocked, Member, SideAttributes
from sidemark.laterality.sides import Side
from sidemark.repair.destination import FAILURES, Destination, Target, cause_of
from sidemark.repair.outcomes import FileOutcome, Result
from sidemark.store.decisions import Decision
from sidemark.store.filters import Filters
from sidemark.store.journal import Write

_IN_DOUBT = "an interrupted run left this study unsettled: `sidemark fix --apply` settles it first"


@dataclass(frozen=True)
class Change:
    proposal: Proposal
    target: Target
    side: Side | None
    """It is None where the image only gives up the series' Laterality, for another image's sake."""
    attributes: SideAttributes

    @property
    def reason(self) -> str:
        why = f"approved by {self.approval.person}" if self.approval else "automatic"
        if self.side is None:
            why = "its series can no longer hold a side for all its images"
        return f"{why}; {self.target.note}" if self.target.note else why

    @property
    def approval(self) -> Decision | None:
        by_person = self.side and self.proposal.status is not Status.AUTOMATIC
        return self.proposal.decision if by_person else None

    def outcome(self, result: Result, reason: str | None = None) -> FileOutcome:
        told = _outcome(self.proposal, result, reason or self.reason)
        if result is not Result.PLANNED:
            return replace(told, side=self.side)
        location = self.target.location
        return replace(
            told,
            side=self.side,
            before=self.target.attributes,
            after=self.attributes,
            output=None if location == self.proposal.case.location else location,
            undo=self.target.undo,
        )

    def prepare(self, destination: Destination) -> Write:
        """Make the patch, and read the whole object for the digests of its two versions."""
        case, decision = self.proposal.case, self.approval
        with destination.open(case, self.target) as source:
            now = datetime.now().astimezone()
            patch = side_patch(
                source,
                self.attributes,
                self.side,
                now,
                self.target.new_uid,
                self.target.new_series_uid,
                approved=bool(decision),
            )
            source.seek(0)
            old, new = hashlib.sha256(), hashlib.sha256()
            while piece := source.read(1 << 20):
                old.update(piece)
            for piece in patch.apply(source):
                new.update(piece)
        return Write(
            path=case.path,
            source=case.location,
            source_stamp=case.stamp,
            location=self.target.location,
            stamp="" if self.target.created else self.target.current.stamp,
            created=self.target.created,
            study_instance_uid=case.study_instance_uid,
            series_instance_uid=case.header.series_instance_uid,
            sop_instance_uid=case.header.sop_instance_uid,
            side=self.side,
            decision_id=decision.id if decision else None,
            before=self.target.attributes,
            after=self.attributes,
            patch=patch,
            old_digest=old.hexdigest(),
            new_digest=new.hexdigest(),
        )


Batch = list[Change]
"""A batch is written whole or not at all, since a part would leave a series inconsistent."""


def plan_study(
    study: Sequence[Proposal],
    filters: Filters,
    destination: Destination,
    in_doubt: Container[str] = (),
) -> Iterator[Batch | FileOutcome]:
    """Give the batches to write, and an outcome for each cleared image that cannot be written.

    `in_doubt` holds the locations of images whose last write is not settled.
    """
    for proposal in (p for p in study if p.case.received and filters.matches(p.case)):
        # What a received file records says nothing of the archive's copy.
        owed = proposal.cleared or proposal.status is Status.RECORDED
        if owed and (reason := destination.why_out_of_reach(proposal.case)):
            yield _outcome(proposal, Result.LEFT_ALONE, reason)
    wanted = {p.case.location: p for p in study if p.cleared and filters.matches(p.case)}
    if not wanted:
        return
    changes = destination.detect_changes([proposal.case for proposal in study])
    unsettled = any(proposal.case.location in in_doubt for proposal in study)
    stale = _IN_DOUBT if unsettled else changes.stale
    for location, proposal in wanted.items():
        if reason := changes.absent.get(location, stale):
            yield _outcome(proposal, Result.LEFT_ALONE, reason)
    if stale:
        return

    series: dict[str, list[Proposal]] = defaultdict(list)
    for proposal in study:
        series[proposal.case.header.series_instance_uid or proposal.case.location].append(proposal)
    whole = changes.whole and all(
        case.study_instance_uid and case.header.series_instance_uid
        for case in (proposal.case for proposal in study)
    )
    for images in series.values():
        present = [
            image
            for image in images
            if image.case.location not in changes.absent
            and image.case.header.out_of_scope != REJECTED
        ]
        if any(image.case.location in wanted for image in present):
            complete = _instances(present) == _instances(images)
            yield from _plan_series(present, wanted, destination, whole=whole and complete)


def to_new_series(batch: Batch, destination: Destination) -> Iterator[Batch | FileOutcome]:
    """Give the batch with a new Series Instance UID in each image, or why it is skipped."""
    move = destination.in_new_series
    moved = [
        replace(c, target=move(c.proposal.case, c.target, c.attributes.laterality)) for c in batch
    ]
    if obstacle := next((c.target.obstacle for c in moved if c.target.obstacle), None):
        yield from (c.outcome(Result.LEFT_ALONE, obstacle) for c in batch if c.side)
    else:
        yield moved


def _instances(images: Sequence[Proposal]) -> set[str]:
    return {image.case.header.sop_instance_uid or image.case.location for image in images}


def _plan_series(
    images: Sequence[Proposal], wanted: Container[str], destination: Destination, *, whole: bool
) -> Iterator[Batch | FileOutcome]:
    try:
        targets = [destination.target(image.case) for image in images]
        sides = [_side_for(*pair, wanted) for pair in zip(images, targets, strict=True)]
        members = [
            _member(image, target, side, destination)
            for image, target, side in zip(images, targets, sides, strict=True)
        ]
    except FAILURES as error:
        reason = f"an image of its series cannot be read: {cause_of(error)}"
        yield from (
            _outcome(image, Result.FAILED, reason)
            for image in images
            if image.case.location in wanted
        )
        return

    arranged = destination.arrange(members, whole=whole)
    changes = []
    for index, (image, target, member) in enumerate(zip(images, targets, members, strict=True)):
        if sides[index] and member.obstacle:
            yield _outcome(image, Result.LEFT_ALONE, member.obstacle)
        elif isinstance(arranged, Blocked):
            if member.cleared:
                other = images[arranged.member].path
                reason = (
                    f"{other} of the same series would have to change too, but {arranged.cause}"
                )
                yield _outcome(image, Result.LEFT_ALONE, reason)
        elif arranged[index] != member.attributes or _misrecords(target, member.cleared):
            changes.append(Change(image, target, member.cleared, arranged[index]))
    shared = {member.attributes.laterality for member in members}
    if all(c.attributes.laterality == c.target.attributes.laterality for c in changes):
        yield from ([change] for change in changes)
    elif destination.moves_series and len(shared) == 1 and all(shared):
        yield from to_new_series(changes, destination)
    else:
        yield changes


def _side_for(image: Proposal, target: Target, wanted: Container[str]) -> Side | None:
    """Give the side to write. A confirmed one such as "LEFT" may be respelt for its series."""
    if image.status is Status.RECORDED and image.side and target.attributes.contradict(image.side):
        return image.side
    return image.cleared if image.case.location in wanted else None


def _misrecords(target: Target, side: Side | None) -> bool:
    """Say whether any record names another side, as a coded modifier can beside right ones."""
    return side is not None and any(c.side != side for c in target.current.header.recorded)


def _member(image: Proposal, target: Target, side: Side | None, destination: Destination) -> Member:
    obstacle = target.obstacle
    # Only a site's rule makes an image automatic that records "unpaired".
    by_rule = image.status is Status.AUTOMATIC and target.attributes.hold_only("U")
    if side and target.attributes.contradict(side) and not (by_rule or _has_reason(image)):
        obstacle = (
            "it already holds another value for its side: "
            "a person must approve overwriting that, with a reason"
        )
    if not obstacle and (side or target.attributes.laterality is not None):
        obstacle = _why_uneditable(image, target, side, destination)
    return Member(
        target.attributes,
        takes_laterality(image.case.header.sop_class_uid),
        cleared=None if obstacle else side,
        disputed=image.case.ruling.verdict in (Verdict.CONFLICT, Verdict.UNREADABLE)
        and image.status is not Status.RECORDED,
        obstacle=obstacle,
    )


def _has_reason(image: Proposal) -> bool:
    explained = image.status is Status.APPROVED and bool(image.decision and image.decision.reason)
    return explained or image.status is Status.RECORDED


def _why_uneditable(
    image: Proposal, target: Target, side: Side | None, destination: Destination
) -> str | None:
    """Try the edit, so that the plan promises nothing that the edit would refuse."""
    with destination.open(image.case, target) as source:
        try:
            side_patch(source, SideAttributes(), side, datetime.now().astimezone(), target.new_uid)
        except (EditError, UnreadableError) as error:
            return str(error)
    return None


def _outcome(proposal: Proposal, result: Result, reason: str) -> FileOutcome:
    case = proposal.case
    uids = (case.study_instance_uid, case.header.sop_instance_uid)
    return FileOutcome(case.path, *uids, result, reason, proposal.cleared)
