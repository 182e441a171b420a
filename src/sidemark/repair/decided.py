"""Writes one study's approvals to an archive, or undoes them, for the service's write-back.

It takes the same steps as `fix` and `undo`, and its caller holds the same lock on the database.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection

from sidemark.findings.judging import judge_studies
from sidemark.findings.statuses import Proposal, review_statuses, update_statuses
from sidemark.laterality.findings import Status
from sidemark.repair.fix import locations_in_doubt, plan_as_judged_now
from sidemark.repair.outcomes import FileOutcome
from sidemark.repair.undo import undo_batch
from sidemark.repair.writing import DestinationFactory, end_if_halted, find_late_stores, write_batch
from sidemark.store import journal
from sidemark.store.cases import Case, examine_again, studies_with
from sidemark.store.connections import take_write_lock
from sidemark.store.filters import Filters
from sidemark.store.journal import JournalEntry, WriteState
from sidemark.store.schema import files
from sidemark.store.stations import load_stations
from sidemark.store.write_backs import WriteBack, queued_in


def batches_to_settle(db: Connection, url: str) -> list[list[JournalEntry]]:
    """List the batches that a kill or an outage left in doubt in this archive."""
    return [batch for batch in journal.batches_in_doubt(db) if _went_to(db, batch[0], url)]


def settle(db: Connection, destinations: DestinationFactory, study: str | None) -> None:
    """Settle what is in doubt, and any late store into a `study`. Raises if nothing may follow."""
    assert destinations.named

    def applies_to(entry: JournalEntry, its: Mapping[str, Any]) -> bool:
        return entry.study_instance_uid == study and its["archive"] == destinations.named

    find_late_stores(db, destinations, applies_to, WriteState.PENDING)
    for batch in batches_to_settle(db, destinations.named):
        stuck = destinations.of_run(batch[0].run_id).settle(batch, interrupted=True)
        _judge(db, batch[0].study_instance_uid)
        if stuck:
            end_if_halted(stuck)


def write_approvals(
    db: Connection, destinations: DestinationFactory, due: Sequence[WriteBack], *, new_uid: bool
) -> Iterator[FileOutcome]:
    """Write the approvals that are `due` in one study, and no other side."""
    study, wanted = due[0].study_instance_uid, {entry.decision_id for entry in due}
    proposals = [
        replace(each, status=Status.PENDING)
        if each.cleared and not _rests_on(each, wanted)
        else each
        for each in review_statuses(db, cases_of(db, study), load_stations(db))
    ]
    destination, recorded = destinations.chosen(None, new_uid=new_uid, applying=True)
    in_doubt = locations_in_doubt(db)
    for step in plan_as_judged_now(db, proposals, Filters(), destination, in_doubt):
        if isinstance(step, FileOutcome):
            yield step
            continue
        # Planning takes a while, and a person may have taken a decision back meanwhile.
        queued = {entry.decision_id for entry in queued_in(db, study)}
        if all(change.approval.id in queued for change in step if change.approval):
            run_id = journal.todays_run(db, journal.WRITE_BACK, recorded)
            yield from write_batch(db, run_id, destination, step)
    take_write_lock(db)
    update_statuses(db, [cases_of(db, study)])
    db.commit()


def undo_writes(
    db: Connection, destinations: DestinationFactory, due: Sequence[WriteBack]
) -> Iterator[FileOutcome]:
    """Restore these images of one study, newest write first.

    A later write that builds on theirs is undone first. Any other image's approval still stands,
    and so is queued again.
    """
    assert destinations.named
    study, uids = due[0].study_instance_uid, {entry.sop_instance_uid for entry in due}
    written = list(journal.written_batches(db, None, study))
    chosen: list[list[JournalEntry]] = []
    for batch in (each for each in reversed(written) if _went_to(db, each[0], destinations.named)):
        theirs = any(entry.sop_instance_uid in uids and entry.side for entry in batch)
        if theirs or any(_builds_on(batch, earlier) for earlier in chosen):
            chosen.append(batch)
    for batch in reversed(chosen):
        run_id = journal.todays_run(db, journal.UNDO_ASKED, None)
        yield from undo_batch(db, run_id, destinations, batch, in_order=True)
    for case in cases_of(db, study):  # undoing a fill goes past the archive's audited copy
        if case.header.sop_instance_uid in uids and not case.received:
            examine_again(db, case.location)
    _judge(db, study)


def cases_of(db: Connection, study: str) -> list[Case]:
    found = (cases for cases in studies_with(db, (), [study]) if cases)
    return next((cases for cases in found if cases[0].study_instance_uid == study), [])


def _judge(db: Connection, study: str) -> None:
    judge_studies(db, files.c.study_instance_uid == study)
    db.commit()


def _rests_on(proposal: Proposal, decisions: Collection[int]) -> bool:
    approval = proposal.decision if proposal.status is Status.APPROVED else None
    return approval is not None and approval.id in decisions


def _builds_on(later: Sequence[JournalEntry], earlier: Sequence[JournalEntry]) -> bool:
    """Say whether a batch changed one of the same images, or their series' Laterality."""
    images = {entry.sop_instance_uid for entry in earlier}
    series = {entry.series_instance_uid for entry in earlier}
    return any(
        entry.sop_instance_uid in images
        or (
            entry.series_instance_uid in series
            and entry.before.laterality != entry.after.laterality
        )
        for entry in later
    )


def _went_to(db: Connection, entry: JournalEntry, url: str) -> bool:
    """Say whether it was written to this archive, or filled in on the way to it."""
    recorded = journal.destination_of(db, entry.run_id) or {}
    return recorded.get("archive") == url or recorded.get("kind") == "forwarded"
