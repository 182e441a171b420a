"""`sidemark undo`."""

from functools import partial
from typing import Annotated

import typer

import sidemark
from sidemark.audit.text import counted
from sidemark.cli import options
from sidemark.cli.outcomes import progress_beside_outcomes, show
from sidemark.cli.terminal import print_json, say
from sidemark.repair.status import Result


def undo(
    db: options.Database = options.DATABASE,
    last: Annotated[
        bool, typer.Option("--last", help="The last run that changed something.")
    ] = False,
    run: Annotated[
        int | None,
        typer.Option(min=1, max=2**63 - 1, metavar="N", help="A run, as --list numbers it."),
    ] = None,
    study: Annotated[
        str | None, typer.Option(metavar="UID", help="Only the study with this instance UID.")
    ] = None,
    list_: Annotated[bool, typer.Option("--list", help="Show the runs, and undo none.")] = False,
    json: options.Json = False,
) -> None:
    """Take back what `fix` wrote, byte for byte.

    A file that someone else has changed since is refused.
    """
    if list_ == bool(last or run or study) or (last and run):
        raise typer.BadParameter("choose --last, --run N, --study UID or --list")
    if list_:
        _list_runs(db, json)
        return
    with progress_beside_outcomes() as progress:
        result = sidemark.undo_fix(
            db, last=last, run=run, study=study, each=partial(show, json=json), progress=progress
        )
    if result.counts:
        restored = counted(result.counts[Result.RESTORED], "file")
        say(f"{restored} restored, {result.failed:,} failed.", aside=json)
    else:
        say("There is nothing to undo.", aside=json)
    raise typer.Exit(1 if result.failed else 0)


def _list_runs(db: str, json: bool) -> None:
    runs = sidemark.list_runs(db)
    for run in runs:
        if json:
            print_json(run.as_json())
            continue
        output = run.destination.get("output")
        say(
            f"Run {run.id}, {run.started_at:%Y-%m-%d %H:%M} UTC, "
            f"{f'copies in {output}' if output else 'in place'}: "
            f"{counted(run.written, 'file')} changed, {run.undone:,} undone"
            f"{'' if run.finished else '; it did not finish'}"
        )
    if not runs:
        say("No run has changed anything.", aside=json)
