"""Tells an image's story: what arrived, who decided, and whether the PACS now holds that side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from sqlalchemy import Connection

from sidemark.archives.addresses import split_location
from sidemark.archives.spool import Task, ticket
from sidemark.errors import SidemarkError
from sidemark.findings.statuses import Proposal, goes_to
from sidemark.laterality.findings import Status
from sidemark.laterality.sides import Side
from sidemark.laterality.wording import SIDE_WORDS
from sidemark.review.decisions import decide
from sidemark.store import write_backs
from sidemark.store.alerts import BY_HAND, Closure, list_alerts, study_key
from sidemark.store.cases import Case
from sidemark.store.copies import copies_of
from sidemark.store.decisions import Action, Decision, decisions_on, record_decision
from sidemark.store.journal import WriteState, undone_by_command
from sidemark.store.scans import in_archive
from sidemark.store.stories import PastWrite, arrivals_among, past_writes
from sidemark.store.write_backs import WriteBack, WriteBackTarget

_CLOSED = {
    Closure.REPEATED: "Closed the alert, as the exposure was repeated.",
    Closure.ANNOTATED: "Closed the alert, as the image was annotated.",
    Closure.FALSE_ALARM: "Closed the alert as a false alarm.",
    Closure.DECIDED: "The decision closed the alert.",
    Closure.CORRECTED: "The alert was closed, because what arrived later corrected it.",
}


class PacsState(StrEnum):
    """Says where a decision stands in the place that keeps the image: a PACS, or a folder."""

    WAITING = "waiting"
    WRITTEN = "written"
    FAILED = "failed"
    HELD = "held"
    """The image had the approved side already."""
    NOT_WRITTEN = "not_written"
    """Nothing will write it until somebody runs `fix`, or turns write-back on."""
    UNDOING = "undoing"
    UNDO_FAILED = "undo_failed"
    UNDONE = "undone"


@dataclass(frozen=True)
class InPacs:
    state: PacsState
    text: str  # whole sentences
    at: datetime | None = None  # when it was written or undone, or will next be tried
    written: Side | None = None
    """Sidemark wrote this side, and the image keeps it until that is undone."""
    can_undo: bool = False  # whether `ask_undo` will take it
    undo_command: str | None = None  # for a written side that the service cannot undo


@dataclass(frozen=True)
class Event:
    at: datetime
    text: str
    person: str | None = None  # with one, the text says what they did: "Approved left."


class CannotUndoError(SidemarkError):
    """Says why no undo was asked for."""


def state_in_pacs(db: Connection, image: Proposal) -> InPacs | None:
    """Says whether the PACS holds what was decided. None if nothing was approved or written."""
    case, target = image.case, write_backs.write_back_target(db)
    writes = [each for each in _writes(db, case) if each.side and _reached(each, case)]
    standing = [each for each in writes if each.state is WriteState.WRITTEN]
    last = standing[-1] if standing and _records(case, standing[-1].side) else None
    queued = write_backs.queued_in(db, case.study_instance_uid)
    entry = next((e for e in queued if e.sop_instance_uid == case.header.sop_instance_uid), None)
    at: datetime | None
    if entry and target and goes_to(case, target.url):
        state, text, at = *_queued(entry, image), _aware(entry.due_at)
    elif found := _unqueued(db, image, writes, last):
        state, text, at = found
    else:
        return None
    if last is None or state is PacsState.UNDOING:
        return InPacs(state, text, at)
    if _service_undoes(last, target):
        return InPacs(state, text, at, last.side, can_undo=True)
    command = f"sidemark undo --run {last.run_id}"
    command += f" --study {case.study_instance_uid}" * bool(case.study_instance_uid)
    return InPacs(state, text, at, last.side, undo_command=None if last.new_uid else command)


def story_of(db: Connection, case: Case) -> list[Event]:
    """Gives all that has happened to any copy of an image, oldest first."""
    events = (*_arrivals(db, case), *_alerts(db, case), *_decisions(db, case), *_changes(db, case))
    return sorted(events, key=lambda event: event.at)


def ask_undo(db: Connection, image: Proposal, by: str) -> None:
    """Has the service restore the image in the PACS, and keeps the side from being written again.

    The caller holds the write lock, and commits. Raises `CannotUndoError`.
    """
    state, case = state_in_pacs(db, image), image.case
    if not state or not state.written:
        raise CannotUndoError("it holds no side that Sidemark wrote")
    if not state.can_undo:
        raise CannotUndoError("the service cannot undo this write")
    reason = "asked to undo the write"
    unattended = any(w.side and not w.approved and not w.undone_at for w in _writes(db, case))
    if unattended or image.status is Status.REJECTED:
        decide(db, [image], Action.REJECT, by=by, reason=reason)
    elif decide(db, [image], Action.WITHDRAW, by=by, reason=reason).refused:  # as it was already
        record_decision(db, case, image.evidence, Action.WITHDRAW, None, by, reason)
    decision = _decisions_on(db, case)[-1]
    write_backs.queue_undo(db, case.study_instance_uid, case.header.sop_instance_uid, decision.id)


def _queued(entry: WriteBack, image: Proposal) -> tuple[PacsState, str]:
    if entry.failures and entry.undo:
        text = f"The undo failed, and will be tried again: {entry.cause}."
        return PacsState.UNDO_FAILED, f"{text} To stop that, give the image a side or reject it."
    if entry.failures:
        return PacsState.FAILED, f"Not written to the PACS, and will be tried again: {entry.cause}."
    because = f" It is held up, because {entry.cause}." if entry.cause else ""
    if entry.undo:
        return PacsState.UNDOING, f"Waiting to be undone in the PACS.{because}"
    step = "checked in" if image.status is Status.RECORDED else "written to"
    return PacsState.WAITING, f"Waiting to be {step} the PACS.{because}"


def _unqueued(
    db: Connection, image: Proposal, writes: Sequence[PastWrite], last: PastWrite | None
) -> tuple[PacsState, str, datetime | None] | None:
    case = image.case
    place = "the PACS" if case.received or in_archive(case.location) else "the file"
    only_ours = case.received and not last and _changed_here(db, case)
    if image.decision and (image.status is Status.APPROVED or (only_ours and image.decision.side)):
        if undone_by_command(db, image.decision.id) and writes:
            text = f"The write was undone in {place}. Approve it again to have it written again."
            return PacsState.UNDONE, text, writes[-1].undone_at
        return PacsState.NOT_WRITTEN, f"Not written to {place}. {_how_to_write(case)}", None
    if image.status is Status.PENDING and image.note and not last and _was_approved(db, case):
        return PacsState.NOT_WRITTEN, f"Not written to {place}, because {image.note}.", None
    if last and last.filled and ticket(Path(last.location), Task.FORWARD).exists():
        return PacsState.WAITING, "Filled in, and waiting to be forwarded to the PACS.", None
    if last and last.side:
        side = SIDE_WORDS[last.side]
        kept = " It keeps that side until the write is undone."
        disowned = image.decision and not image.decision.side
        text = f"Written to {place}, which holds {side}.{kept if disowned else ''}"
        if last.filled:
            text = f"Forwarded to the PACS with {side} filled in.{kept if disowned else ''}"
        return PacsState.WRITTEN, text, last.written_at
    if image.status is Status.RECORDED and image.side:
        has = "It arrived with" if case.received else f"{place[0].upper()}{place[1:]} already holds"
        return PacsState.HELD, f"{has} {SIDE_WORDS[image.side]}, so nothing needs writing.", None
    if writes and writes[-1].state is WriteState.UNDONE:
        text = f"The write was undone, and {place} holds the image as it was before."
        return PacsState.UNDONE, text, writes[-1].undone_at
    return None


def _was_approved(db: Connection, case: Case) -> bool:
    made = _decisions_on(db, case)
    return bool(made and made[-1].side)


def _decisions_on(db: Connection, case: Case) -> list[Decision]:
    made = decisions_on(db, case.study_instance_uid, case.location)
    return [each for each in made if each.sop_instance_uid == case.header.sop_instance_uid]


def _how_to_write(case: Case) -> str:
    if case.received:
        return "Write-back is off: an administrator must turn it on, or audit and fix the PACS."
    if in_archive(case.location):
        return f"An administrator must run: sidemark fix {split_location(case.location)[0]}"
    return "The next sidemark fix writes it. This case came from a folder, so no PACS is changed."


def _writes(db: Connection, case: Case) -> list[PastWrite]:
    return past_writes(db, case.study_instance_uid, case.header.sop_instance_uid, case.location)


def _reached(write: PastWrite, case: Case) -> bool:
    """Says whether a write went to the place that keeps the image, and not to a copy of it."""
    if write.filled:
        return case.received or in_archive(case.location)
    return write.location == case.location and not case.received


def _changed_here(db: Connection, case: Case) -> bool:
    standing = (each for each in _writes(db, case) if each.state is WriteState.WRITTEN)
    return any(each.location == case.location for each in standing)


def _records(case: Case, side: Side | None) -> bool:
    return {claim.side for claim in case.header.recorded} == {side}


def _service_undoes(write: PastWrite, target: WriteBackTarget | None) -> bool:
    return bool(target and (write.filled or (write.archive == target.url and not write.new_uid)))


def _arrivals(db: Connection, case: Case) -> Iterator[Event]:
    copies = copies_of(db, case.id)
    if case.exam.changed_at:
        yield Event(_aware(case.exam.changed_at), "Its order came, or was last changed.")
    for number, each in enumerate(arrivals_among(db, copies)):
        if number:
            yield Event(each.at, f"Another version arrived, {_with_side(each.recorded)}.")
        else:
            source = f" from {each.station}" if each.station else ""
            yield Event(each.at, f"Arrived{source}, {_with_side(each.recorded)}.")
        if each.latest_at > each.at:
            yield Event(each.latest_at, "It was sent again.")
        if each.replaced_at and each.replaced_by not in copies:
            text = f"A corrected copy arrived under a new UID, as case {each.replaced_by}."
            yield Event(each.replaced_at, f"{text} This one is still kept.")


def _with_side(recorded: str | None) -> str:
    return f"recorded as {SIDE_WORDS.get(recorded, recorded)}" if recorded else "with no side"


def _alerts(db: Connection, case: Case) -> Iterator[Event]:
    for alert in list_alerts(db, study=study_key(case.study_instance_uid, case.id)):
        if alert.case_id == case.id:
            yield Event(alert.seen_at, f"An alert was raised: {alert.reason}")
            if alert.closed_as and alert.closed_at:
                by = alert.closed_by if alert.closed_as in BY_HAND else None
                yield Event(alert.closed_at, _CLOSED[alert.closed_as], by)


def _decisions(db: Connection, case: Case) -> Iterator[Event]:
    for each in _decisions_on(db, case):
        other = "Rejected it" if each.action is Action.REJECT else "Withdrew the decision"
        done = f"Approved {SIDE_WORDS[each.side]}" if each.side else other
        yield Event(each.at, f"{done}: {each.reason}" if each.reason else f"{done}.", each.person)


def _changes(db: Connection, case: Case) -> Iterator[Event]:
    undone = {}
    for each in _writes(db, case):
        place = "the PACS" if each.archive else "a file"
        if each.filled and each.side:
            text = f"Sidemark filled in {SIDE_WORDS[each.side]} on the way to the PACS."
        elif each.side:
            text = f"Sidemark wrote {SIDE_WORDS[each.side]} to {place}, in run {each.run_id}."
        else:
            text = f"Sidemark changed it in {place} to make way for another image's side."
        yield Event(each.written_at, text)
        if each.undone_at:  # one undo takes back a write together with its repeats
            minute = each.undone_at.replace(second=0, microsecond=0)
            undone[place, minute] = Event(each.undone_at, f"The write was undone in {place}.")
    yield from undone.values()


def _aware(at: datetime) -> datetime:
    return at.replace(tzinfo=UTC)
