"""Plans the changes of `fix`, and writes them if asked to."""

from collections.abc import Container, Iterator, Mapping, Sequence
from datetime import date
from functools import partial
from itertools import chain, groupby
from pathlib import Path

from sqlalchemy import Connection

from sidemark.archives.protocol import ArchiveError
from sidemark.archives.settings import ArchiveSettings
from sidemark.common.workers import Progress, unwatched
from sidemark.errors import SettingError
from sidemark.findings.judging import judge_all, judged_afresh
from sidemark.findings.statuses import Proposal, review_statuses, stream_proposals, update_statuses
from sidemark.laterality.series import Attribute
from sidemark.repair.destination import Destination
from sidemark.repair.outcomes import FileOutcome, Listener, Result, RunResult, ignore_outcome
from sidemark.repair.overlap import OverlappingWriter
from sidemark.repair.plan import Batch, plan_study
from sidemark.repair.writing import (
    DestinationFactory,
    count_outcomes,
    find_late_stores,
    settle_interrupted,
)
from sidemark.store import DEFAULT_DATABASE, journal
from sidemark.store.cases import Case, studies_with
from sidemark.store.connections import take_write_lock
from sidemark.store.database import open_database
from sidemark.store.filters import Filters
from sidemark.store.journal import JournalEntry, StartedRun, WriteState
from sidemark.store.staleness import mark_for_self_test
from sidemark.store.stations import load_stations

_OUTDATED = "the rules, evidence or holds have changed since its study was judged: audit again"


def plan_fix(
    db: str | Path = DEFAULT_DATABASE,
    *,
    archive: str | None = None,
    settings: ArchiveSettings | None = None,
    new_uid: bool = False,
    output: str | Path | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
    station: str | None = None,
    body_part: str | None = None,
    limit: int | None = None,
    attribute: Attribute | str | None = None,
    progress: Progress = unwatched,
) -> Iterator[FileOutcome]:
    """Stream what `apply_fix` would do: in place, unless with `output` or `new_uid`.

    Each outcome has the fields that `fix --json` prints.
    """
    filters = Filters.of(since, until, station, body_part)
    _check(archive, new_uid, output, limit)
    with (
        open_database(db) as connection,
        DestinationFactory(connection, archive, settings, progress) as destinations,
    ):
        destination, _ = destinations.chosen(output, new_uid=new_uid, applying=False)
        destination.attribute = Attribute(attribute or destination.attribute)
        for step in _steps(connection, destination, filters, limit, set()):
            if isinstance(step, FileOutcome):
                yield step
            else:
                yield from (change.outcome(Result.PLANNED) for change in step)


def apply_fix(
    db: str | Path = DEFAULT_DATABASE,
    *,
    archive: str | None = None,
    settings: ArchiveSettings | None = None,
    in_place: bool = False,
    new_uid: bool = False,
    output: str | Path | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
    station: str | None = None,
    body_part: str | None = None,
    limit: int | None = None,
    attribute: Attribute | str | None = None,
    each: Listener = ignore_outcome,
    progress: Progress = unwatched,
) -> RunResult:
    """Write the automatic and the approved sides. `each` is called with every file's outcome.

    They go into the audited folders, or else into the `archive` with this URL. A file that fails is
    counted, and the rest go on. After an interruption, the same call carries on the same run.
    An `attribute` for missing sides, `ImageLaterality` or `Laterality`, stays the site's choice.

    Returns the `run`, the `counts` by result, and the number `failed`.
    """
    if in_place + new_uid + (output is not None) != 1:
        raise SettingError(f"choose either in_place or {'new_uid' if archive else 'output'}")
    filters = Filters.of(since, until, station, body_part)
    _check(archive, new_uid, output, limit)
    with (
        open_database(db, write=True) as connection,
        DestinationFactory(connection, archive, settings, progress) as destinations,
    ):
        destination, recorded = destinations.chosen(output, new_uid=new_uid, applying=True)
        if attribute:
            destination.attribute = Attribute(attribute)
            journal.choose_attribute(connection, destination.attribute)
            connection.commit()
        mark_for_self_test(connection)  # people may have found a route wrong since the audit
        run = journal.begin_run(
            connection, "fix", filters.as_request() | {"limit": limit}, destination=recorded
        )
        settled = _settle(connection, run, destinations, recorded)
        written = _write(connection, run.id, destination, filters, limit)
        counts = count_outcomes(chain(settled, written), "Writing", each, progress)
        journal.end_run(connection, run.id)
        return RunResult(
            run.id if journal.count_written(connection, run.id, None) else None, counts
        )


def _check(
    archive: str | None, new_uid: bool, output: str | Path | None, limit: int | None
) -> None:
    if archive is None and new_uid:
        raise SettingError("new_uid is for an archive")
    if archive is not None and output is not None:
        raise SettingError("output is for folders")
    if output == "":
        raise SettingError("the name of the output folder is empty")
    if limit is not None and limit < 1:
        raise SettingError("limit must be at least 1")


def _settle(
    db: Connection,
    run: StartedRun,
    destinations: DestinationFactory,
    recorded: Mapping[str, object],
) -> Iterator[FileOutcome]:
    def applies_to(_: JournalEntry, its: Mapping[str, object]) -> bool:
        return its["archive"] == destinations.named

    find_late_stores(db, destinations, applies_to, WriteState.PENDING)
    if run.after_interruption or journal.batches_in_doubt(db):
        yield from settle_interrupted(db, destinations, applies_to, recorded)
        judge_all(db)


def _write(
    db: Connection, run_id: int, destination: Destination, filters: Filters, limit: int | None
) -> Iterator[FileOutcome]:
    done = journal.studies_written(db, run_id) if limit else set()
    writer = OverlappingWriter(db, run_id, destination)
    try:
        for _, steps in groupby(_steps(db, destination, filters, limit, done), _study_key):
            approved = None
            for step in steps:
                if isinstance(step, FileOutcome):
                    yield from writer.finish()
                    yield step
                else:
                    yield from writer.write(step)
                    approved = next((c.proposal.case for c in step if c.approval), approved)
            # Once for each study. If a kill comes first, the next judging stores the statuses.
            if approved:
                writer.afterwards(partial(_store_statuses, db, approved))
    except ArchiveError:  # in planning, which must not hide what has been written
        yield from writer.finish()
        raise
    yield from writer.finish()


def _store_statuses(db: Connection, case: Case) -> None:
    take_write_lock(db)
    update_statuses(db, studies_with(db, [case.location], [case.study_instance_uid]))
    db.commit()


def _study_key(step: Batch | FileOutcome) -> str:
    if isinstance(step, FileOutcome):
        return step.study_instance_uid or step.path
    return step[0].proposal.case.study_instance_uid or step[0].proposal.path


def _steps(
    db: Connection, destination: Destination, filters: Filters, limit: int | None, done: set[str]
) -> Iterator[Batch | FileOutcome]:
    """Plan each study, up to `limit` that have something to write, counting those `done`."""
    in_doubt = locations_in_doubt(db)
    unfinished = set(done)  # one of them may have been interrupted between its series
    for study in stream_proposals(db, filters):
        key = study[0].case.study_instance_uid or study[0].case.location
        if limit and len(done) >= limit and key not in unfinished:
            if not unfinished:
                return
            continue
        unfinished.discard(key)
        for step in plan_as_judged_now(db, study, filters, destination, in_doubt):
            if limit and not isinstance(step, FileOutcome):
                done.add(key)
            yield step


def locations_in_doubt(db: Connection) -> set[str]:
    entries = (entry for batch in journal.batches_in_doubt(db) for entry in batch)
    return {at for entry in entries for at in (entry.source, entry.location)}


def plan_as_judged_now(
    db: Connection,
    study: Sequence[Proposal],
    filters: Filters,
    destination: Destination,
    in_doubt: Container[str],
) -> Iterator[Batch | FileOutcome]:
    """Plan a study, but skip each batch with a side that judging it afresh would not clear."""
    outdated = _outdated(db, study)
    for step in plan_study(study, filters, destination, in_doubt):
        if isinstance(step, list) and any(c.side and c.proposal.case.id in outdated for c in step):
            yield from (c.outcome(Result.LEFT_ALONE, _OUTDATED) for c in step if c.side)
        else:
            yield step


def _outdated(db: Connection, study: Sequence[Proposal]) -> set[int]:
    """Find the cases that their stored finding clears for a side, and judging now would not."""
    if not (cleared := {(each.case.id, each.cleared) for each in study if each.cleared}):
        return set()
    now = review_statuses(db, judged_afresh(db, [each.case for each in study]), load_stations(db))
    # No audit reads the service's own copies again, so a person's approval of one stands.
    current = [each for each in now if each.case.received or not each.case.evidence.outdated]
    return {case_id for case_id, _ in cleared - {(each.case.id, each.cleared) for each in current}}
