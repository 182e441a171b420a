"""`sidemark fix`."""

from collections import Counter
from functools import partial
from typing import Annotated, Any

import typer

import sidemark
from sidemark.audit.text import counted
from sidemark.cli import filters, options
from sidemark.cli.outcomes import command, progress_beside_outcomes, show
from sidemark.cli.terminal import say
from sidemark.repair.status import Result


def fix(
    db: options.Database = options.DATABASE,
    apply: Annotated[bool, typer.Option("--apply", help="Write, and not only plan.")] = False,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Change the audited files themselves.")
    ] = False,
    output: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write corrected copies into this folder.")
    ] = None,
    since: filters.Since = None,
    until: filters.Until = None,
    station: filters.Station = None,
    body_part: filters.BodyPart = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop after this many whole studies.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Write the automatic and the approved sides. Without --apply, only print the plan.

    Never use --in-place on a PACS's own storage folder: its index would no longer match its
    files. Those images must be corrected through the PACS.
    """
    if in_place and output is not None:
        raise typer.BadParameter("choose one", param_hint="--in-place and --output")
    if apply and not in_place and output is None:
        raise typer.BadParameter("it needs --in-place or --output DIR", param_hint="--apply")
    chosen: dict[str, Any] = {"since": since, "until": until, "station": station}
    chosen |= {"body_part": body_part, "limit": limit, "output": output}
    each, tell = partial(show, json=json), partial(say, aside=json)
    with progress_beside_outcomes() as progress:
        if apply:
            result = sidemark.apply_fix(
                db, in_place=in_place, each=each, progress=progress, **chosen
            )
            counts, run = result.counts, result.run
        else:
            counts, run = Counter[Result](), None
            for outcome in sidemark.plan_fix(db, progress=progress, **chosen):
                counts[outcome.result] += 1
                each(outcome)

    done = counted(counts[Result.FIXED if apply else Result.PLANNED], "file")
    rest = f"{counts[Result.LEFT_ALONE]:,} left alone, {counts[Result.FAILED]:,} failed"
    tell(f"{done} changed, {rest}." if apply else f"Plan: {done} to change, {rest}.")
    if run:
        tell(f"Next: audit again to verify. To take it back: {command(db, 'undo', '--run', run)}")
    elif counts[Result.PLANNED]:
        where = "" if in_place or output else " and either --in-place or --output DIR"
        tell(f"Nothing was changed. Next: run this again with --apply{where}.")
    elif not counts[Result.FAILED]:
        tell(f"Next: see what waits for a person: {command(db, 'review', '--status', 'pending')}")
    raise typer.Exit(1 if counts[Result.FAILED] else 0)
