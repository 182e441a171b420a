"""`sidemark undo`."""

from functools import partial
from typing import Annotated, Any

import typer

import sidemark
from sidemark.audit.text import counted
from sidemark.cli import options
from sidemark.cli.archive_options import Reach, Url, require_url
from sidemark.cli.groups import with_groups
from sidemark.cli.hints import command
from sidemark.cli.outcomes import show
from sidemark.cli.progress import showing_progress
from sidemark.cli.terminal import print_json, say
from sidemark.errors import SettingError
from sidemark.repair.status import Result


@with_groups
def undo(
    *,
    archive: Url = None,
    db: options.Database = options.DATABASE,
    last: Annotated[
        bool, typer.Option("--last", help="The last run that changed something.")
    ] = False,
    run: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="A run, as --list numbers it."),
    ] = None,
    study: Annotated[
        str | None, typer.Option(metavar="UID", help="Only the study with this instance UID.")
    ] = None,
    list_: Annotated[bool, typer.Option("--list", help="Show the runs, and undo none.")] = False,
    json: options.Json = False,
    reach: Reach,
) -> None:
    """Take back what `fix` wrote.

    Files come back byte for byte, and one that someone else has changed since is refused. A run
    in an archive is undone there, as exactly as its plan said: give the URL if it needs
    credentials.
    """
    if list_ == bool(last or run or study) or (last and run):
        raise SettingError("choose --last, --run N, --study UID or --list")
    if list_:
        _list_runs(db, json)
        return
    require_url(archive)
    settings = reach.settings()
    with showing_progress() as progress:
        result = sidemark.undo_fix(
            db,
            last=last,
            run=run,
            study=study,
            archive=archive,
            settings=settings,
            each=partial(show, json=json),
            progress=progress,
        )
    if result.counts:
        restored = counted(result.counts[Result.RESTORED], "file")
        say(f"{restored} restored, {result.failed:,} failed.", aside=json)
    else:
        say("There is nothing to undo.", aside=json)
    if last and result.failed and result.run:
        say(
            f"Next: mend the cause and run this again. --last stays at run {result.run} until it "
            f"is wholly undone, so take an earlier one by --run: {command(db, 'undo', '--list')}",
            aside=json,
        )
    raise typer.Exit(1 if result.failed else 0)


def _list_runs(db: str, json: bool) -> None:
    runs = sidemark.list_runs(db)
    for run in runs:
        if json:
            print_json(run.as_json())
            continue
        say(
            f"Run {run.id}, {run.started_at:%Y-%m-%d %H:%M} UTC, "
            f"{_where(run.destination)}: "
            f"{counted(run.written, 'file')} changed, {run.undone:,} undone"
            f"{'' if run.finished else '; it did not finish'}"
        )
    if not runs:
        say("No run has changed anything.", aside=json)


def _where(destination: dict[str, Any]) -> str:
    if destination["kind"] == "forwarded":
        return f"filled by serve on the way to {destination['archive']}"
    if archive := destination.get("archive"):
        return f"{'under new UIDs' if destination['new_uid'] else 'in place'} in {archive}"
    return f"copies in {destination['output']}" if destination["output"] else "in place"
