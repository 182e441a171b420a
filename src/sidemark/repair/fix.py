"""The `fix` job: plan, and if asked to, write."""

from collections import Counter
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from sqlalchemy import Connection

from sidemark.audit.judging import judge_all
from sidemark.audit.progress import Progress, unwatched
from sidemark.errors import SettingError
from sidemark.repair.destination import Destination
from sidemark.repair.folder import Folder
from sidemark.repair.outcomes import Listener, Outcome, RunResult, unheard
from sidemark.repair.plan import Batch, plan_study
from sidemark.repair.proposals import require_finished_audit, stream_proposals
from sidemark.repair.selection import Selection
from sidemark.repair.status import Result
from sidemark.repair.writing import settle_interrupted, write_batch
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.database import open_database
from sidemark.store.journal import batches_in_doubt, count_written, studies_written
from sidemark.store.runs import begin_run, end_run


def plan_fix(
    db: str | Path = DEFAULT_DATABASE,
    *,
    output: str | Path | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
    station: str | None = None,
    body_part: str | None = None,
    limit: int | None = None,
    progress: Progress = unwatched,
) -> Iterator[Outcome]:
    """What `apply_fix` would do to each file: in place, or as copies in `output`."""
    selection = Selection.of(since, until, station, body_part)
    _check(output, limit)
    with open_database(db) as connection:
        require_finished_audit(connection)
        folder = Folder.checked(connection, output, progress)
        for step in _steps(connection, folder, selection, limit, set()):
            if isinstance(step, Outcome):
                yield step
            else:
                yield from (change.outcome(Result.PLANNED) for change in step)


def apply_fix(
    db: str | Path = DEFAULT_DATABASE,
    *,
    in_place: bool = False,
    output: str | Path | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
    station: str | None = None,
    body_part: str | None = None,
    limit: int | None = None,
    each: Listener = unheard,
    progress: Progress = unwatched,
) -> RunResult:
    """Write the automatic and the approved sides. `each` is called with every file's outcome.

    A file that fails is counted, and the rest go on. After an interruption, the same call carries
    on the same run.
    """
    if in_place == (output is not None):
        raise SettingError("choose either in_place or output")
    selection = Selection.of(since, until, station, body_part)
    _check(output, limit)
    counts: Counter[Result] = Counter()
    with open_database(db, write=True) as connection:
        require_finished_audit(connection)
        folder = Folder.checked(connection, output, progress)
        request = vars(selection) | {"limit": limit}
        run = begin_run(connection, "fix", request, destination=folder.as_recorded())
        for outcome in _write(connection, run.id, run.after_interruption, folder, selection, limit):
            counts[outcome.result] += 1
            each(outcome)
            progress("Writing", counts.total(), None)
        end_run(connection, run.id)
        return RunResult(run.id if count_written(connection, run.id, None) else None, counts)


def _check(output: str | Path | None, limit: int | None) -> None:
    if output == "":
        raise SettingError("the name of the output folder is empty")
    if limit is not None and limit < 1:
        raise SettingError("limit must be at least 1")


def _write(
    db: Connection,
    run_id: int,
    after_interruption: bool,
    destination: Destination,
    selection: Selection,
    limit: int | None,
) -> Iterator[Outcome]:
    if after_interruption or batches_in_doubt(db):
        yield from settle_interrupted(db)
        judge_all(db)
        db.commit()
    done = studies_written(db, run_id) if limit else set()
    for step in _steps(db, destination, selection, limit, done):
        if isinstance(step, Outcome):
            yield step
        else:
            yield from write_batch(db, run_id, destination, step)


def _steps(
    db: Connection,
    destination: Destination,
    selection: Selection,
    limit: int | None,
    done: set[str],
) -> Iterator[Batch | Outcome]:
    """`limit` counts the studies in which there is something to write, with those `done`."""
    in_doubt = {entry.source for batch in batches_in_doubt(db) for entry in batch}
    unfinished = set(done)  # one of them may have been interrupted between its series
    for study in stream_proposals(db, selection):
        key = study[0].case.study_instance_uid or study[0].case.location
        if limit and len(done) >= limit and key not in unfinished:
            if not unfinished:
                return
            continue
        unfinished.discard(key)
        for step in plan_study(study, selection, destination, in_doubt):
            if limit and not isinstance(step, Outcome):
                done.add(key)
            yield step
