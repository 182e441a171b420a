"""Defines `sidemark fix` and `undo`, which write sides and restore what was there."""

from collections import Counter
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

import sidemark
from sidemark.cli import options
from sidemark.cli.options import AN_ARCHIVE, command, option, require_url, with_groups
from sidemark.cli.review import tell_of_failed_samples
from sidemark.cli.terminal import complain, print_json, say, showing_progress, unless_json
from sidemark.common.text import counted
from sidemark.common.workers import keep_freed_memory
from sidemark.errors import SettingError
from sidemark.repair.outcomes import Result, Undo

if TYPE_CHECKING:
    from sidemark.repair.outcomes import FileOutcome

_VERBS = {Result.PLANNED: "would change", Result.FIXED: "changed", Result.RESTORED: "restored"}
_UNDO_NOTICES = {
    Undo.EXACT: "Undo sends back each object byte for byte as it was retrieved.",
    Undo.EQUIVALENT: "Undo will not be exact. Over DIMSE it restores every attribute and pixel, "
    "but the archive may encode them in other bytes than it first had. DICOMweb avoids that.",
    Undo.IMPOSSIBLE: "Undo will be impossible: an archive takes no rejected UID again. One that "
    "ignores rejection notes is found out at the first image, which it then shows twice.",
}


@with_groups
def fix(
    *,
    archive: options.Url = None,
    db: options.Database = options.DATABASE,
    apply: Annotated[bool, typer.Option("--apply", help="Write, and not only plan.")] = False,
    in_place: Annotated[
        bool,
        typer.Option("--in-place", help="Change the audited files, or overwrite in the archive."),
    ] = False,
    new_uid: Annotated[
        bool,
        typer.Option(
            "--new-uid", help="Archive: store under a new UID, with a rejection note for the old."
        ),
    ] = False,
    output: Annotated[str | None, option("DIR", "Write corrected copies into this folder.")] = None,
    filters: options.FilterOptions,
    limit: Annotated[
        int | None,
        option("N", "Stop after this many whole studies with something to write.", min=1),
    ] = None,
    attribute: Annotated[
        str | None,
        option(
            "KEYWORD",
            "Put missing sides into ImageLaterality or Laterality. With --apply, later runs and "
            "serve follow it.  [default: as last chosen, or ImageLaterality]",
        ),
    ] = None,
    json: options.Json = False,
    connection: options.ConnectionOptions,
) -> None:
    """Write the automatic and the approved sides.

    Without --apply it only prints the plan, which assumes --in-place. --apply needs one of
    --in-place and --output, or with an archive's URL one of --in-place and --new-uid. It asks no
    question.

    Never use --in-place on a PACS's own storage folder: its index would no longer match its files.
    Those images must be corrected through the PACS, by giving its URL.
    """
    require_url(archive)
    settings = connection.settings_for(archive)
    keep_freed_memory()
    if new_uid and archive is None:
        raise SettingError(f"--new-uid needs {AN_ARCHIVE}")
    if archive and output is not None:
        raise SettingError("--output is for folders, and not an archive")
    other = "--new-uid" if archive else "--output DIR"
    ways = in_place + new_uid + (output is not None)
    if ways > 1:
        raise SettingError(f"choose one of --in-place and {other}")
    if apply and not ways:
        raise SettingError(f"--apply needs --in-place or {other}")
    chosen: dict[str, Any] = asdict(filters) | {"limit": limit, "output": output}
    chosen["attribute"] = attribute
    each, tell = partial(_show, json=json), partial(say, aside=json)
    if archive:
        chosen |= {"archive": archive, "settings": settings, "new_uid": new_uid}
        tell(_undo_notice(archive, db, new_uid))
    with showing_progress() as progress:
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
    rest = f"{counts[Result.LEFT_ALONE]:,} skipped, {counts[Result.FAILED]:,} failed"
    tell(f"{done} changed, {rest}." if apply else f"Plan: {done} to change, {rest}.")
    held_back = tell_of_failed_samples(db, json)
    if run and new_uid:
        tell("Next: audit again to verify.")
    elif run:
        there = [archive, *connection.words()] if archive else []
        again = command(db, "undo", *there, "--run", run)
        tell(f"Next: audit again to verify. To undo it: {again}")
    elif counts[Result.PLANNED]:
        where = "" if ways else f" and either --in-place or {other}"
        tell(f"Nothing was changed. Next: run this again with --apply{where}.")
    elif not (counts[Result.FAILED] or held_back):
        tell(f"Next: see what waits for a person: {command(db, 'review', '--status', 'pending')}")
    raise typer.Exit(1 if counts[Result.FAILED] else 0)


@with_groups
def undo(
    *,
    archive: options.Url = None,
    db: options.Database = options.DATABASE,
    last: Annotated[
        bool, typer.Option("--last", help="The last run that changed something and is not undone.")
    ] = False,
    run: Annotated[int | None, option("N", "A run, as --list numbers it.", min=1)] = None,
    study: Annotated[
        str | None, option("UID", "Only this study; with no run, in every run.")
    ] = None,
    list_: Annotated[bool, typer.Option("--list", help="Show the runs, and undo none.")] = False,
    json: options.Json = False,
    connection: options.ConnectionOptions,
) -> None:
    """Undo what `fix` wrote.

    Choose --last or --run, or --study with either or alone. It asks no question. Files are restored
    byte for byte, and one that someone else has changed since is refused. A run in an archive is
    undone there, as exactly as its plan said: give the URL only if it needs credentials.
    """
    if list_ == bool(last or run or study) or (last and run):
        raise SettingError("choose --last, --run N, --study UID or --list")
    if list_:
        _list_runs(db, json)
        return
    require_url(archive)
    settings = connection.settings()
    with showing_progress() as progress:
        result = sidemark.undo_fix(
            db,
            last=last,
            run=run,
            study=study,
            archive=archive,
            settings=settings,
            each=partial(_show, json=json),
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


def _show(outcome: "FileOutcome", *, json: bool) -> None:
    if json:
        print_json(outcome.as_json())
    if outcome.result is Result.FAILED:
        complain(f"{outcome.path}: {outcome.reason}")
    elif json:
        return
    elif outcome.result is Result.LEFT_ALONE:
        say(f"{outcome.path}: skipped: {outcome.reason}")
    else:
        changes = ", ".join(
            f"{keyword} from {_value(change['from'])} to {_value(change['to'])}"
            for keyword, change in outcome.changes.items()
        )
        where = f" in the copy {outcome.output}" if outcome.output else ""
        what = f"{_VERBS[outcome.result]} {changes or 'the coded side'}{where}"
        say(f"{outcome.path}: {what} ({outcome.reason})")


def _value(value: str | None) -> str:
    return "absent" if value is None else value or "empty"


def _undo_notice(archive: str, db: str, new_uid: bool) -> str:
    from sidemark.archives.addresses import Address
    from sidemark.store.connections import originals_folder
    from sidemark.store.database import open_database

    undo = Undo.IMPOSSIBLE if new_uid else Undo.over(Address.parse(archive).url)
    policy = "With --new-uid" if new_uid else "With --in-place"
    with open_database(db) as database:
        folder = originals_folder(database)
    return f"{policy}, each original is first kept in {folder}. {_UNDO_NOTICES[undo]}"


def _list_runs(db: str, json: bool) -> None:
    runs = sidemark.list_runs(db)
    for run in unless_json(runs, json):
        say(
            f"Run {run.id}, {run.started_at:%Y-%m-%d %H:%M} UTC, "
            f"{_destination_in_words(run.destination)}: "
            f"{counted(run.written, 'file')} changed, {run.undone:,} undone"
            f"{f', with version {run.profile} of the profile' if run.profile else ''}"
            f"{'' if run.finished else '; it did not finish'}"
        )
    if not runs:
        say("No run has changed anything.", aside=json)


def _destination_in_words(destination: dict[str, Any]) -> str:
    if destination["kind"] == "forwarded":
        return f"filled by serve on the way to {destination['archive']}"
    if archive := destination.get("archive"):
        return f"{'under new UIDs' if destination['new_uid'] else 'in place'} in {archive}"
    return f"copies in {destination['output']}" if destination["output"] else "in place"
