"""Defines `sidemark audit`, `export`, `forget` and `stations`, and words an audit's totals."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sidemark
from sidemark.archives import is_url
from sidemark.audit import DEFAULT_PICTURES
from sidemark.cli import options
from sidemark.cli.options import AN_ARCHIVE, choice, command, option, with_groups
from sidemark.cli.terminal import print_json, say, showing_progress, unless_json
from sidemark.common.text import counted
from sidemark.common.workers import keep_freed_memory
from sidemark.laterality.sides import Alphabet
from sidemark.laterality.study import StudyRule

if TYPE_CHECKING:
    from sidemark.audit.folder import AuditResult
    from sidemark.store.counts import Totals
    from sidemark.store.stations import Station

_MOST_ABSENT = 10
Scheduler = Annotated[
    str | None, option("--scheduler URL", "Read on a Dask cluster, as tcp://HOST:8786 or tls://.")
]
Orders = Annotated[
    Path | None,
    option(
        "--orders FILE.csv",
        "Orders from the RIS, with the columns accession_number and description. They stay in the "
        "database.",
    ),
]
VotingRule = Annotated[
    StudyRule | None,
    choice(
        "--study-rule RULE",
        f"How images vote on their study's side: {', '.join(StudyRule)}.  "
        "[default: majority; in the ensemble, strict_majority]",
    ),
]
stations = typer.Typer(no_args_is_help=True, help="See, clear or place holds on X-ray stations.")
StationName = Annotated[str, typer.Argument(metavar="STATION", help="As `stations list` shows it.")]
Note = Annotated[str, option("--note TEXT", "Why it is held or cleared.")]


@with_groups
def audit(
    *,
    source: options.Source,
    db: options.Database = options.DATABASE,
    report: options.Report = None,
    summary_only: options.SummaryOnly = False,
    pictures: options.PictureCount = DEFAULT_PICTURES,
    csv: options.Table = None,
    orders: Orders = None,
    json: options.Json = False,
    alphabet: options.SitesLetters = Alphabet.L_R,
    model: options.ModelFolder = None,
    method: options.ReadingMethod = None,
    study_rule: VotingRule = None,
    workers: options.WorkerCount = None,
    scheduler: Scheduler = None,
    query: options.QueryOptions,
    connection: options.ConnectionOptions,
) -> None:
    """Compare each radiograph's marker with its header.

    It judges every DICOM file in SOURCE and changes none. Run it again to carry on after a stop, or
    to take in new images. It writes nothing inside an audited folder. A report or table replaces an
    existing text file, but never an image or a database.
    """
    options.check_report(report, summary_only)
    job: Callable[..., AuditResult]
    if settings := connection.settings_for(source):
        keep_freed_memory()
        job = partial(
            sidemark.audit_archive,
            settings=settings,
            since=query.since,
            until=query.until,
            modalities=query.modality or (),
            only_missing=query.only_missing,
        )
    else:
        query.refuse(needs=AN_ARCHIVE)
        job = sidemark.audit_folder
    with showing_progress() as progress:
        result = job(
            source,
            db=db,
            report=report,
            summary_only=summary_only,
            pictures=pictures,
            csv=csv,
            orders=orders,
            model=model,
            alphabet=alphabet,
            method=method,
            study_rule=study_rule,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    if result.orders:
        say(result.orders.summary(), aside=json)
    if result.with_sides:
        studies = counted(result.with_sides, "study", "studies")
        say(f"Left out: {studies} in which every limb records a side, unchecked.", aside=json)
    for folder in result.absent[:_MOST_ABSENT]:
        drop = command(db, "forget", subject=str(folder))
        say(f"{folder} is not there. Its findings are kept; to drop them: {drop}", aside=json)
    again = connection.words()
    present_totals(
        result.totals, db, source, report, json=json, examined=result.examined, again=again
    )


@with_groups
def export(
    *,
    source: Annotated[
        str | None,
        typer.Argument(metavar="SOURCE", help="Only the findings of this folder or archive."),
    ] = None,
    db: options.Database = options.DATABASE,
    report: options.Report = None,
    csv: options.Table = None,
    json: options.Json = False,
    summary_only: options.SummaryOnly = False,
    pictures: options.PictureCount = DEFAULT_PICTURES,
    workers: options.WorkerCount = None,
    connection: options.ConnectionOptions,
) -> None:
    """Write the findings of earlier audits, without auditing again.

    It covers the whole database, or one SOURCE, and writes nothing inside an audited folder.
    """
    options.check_report(report, summary_only)
    settings = connection.settings_for(source)
    with showing_progress() as progress:
        totals = sidemark.export_findings(
            db,
            source=source,
            csv=csv,
            report=report,
            summary_only=summary_only,
            pictures=pictures,
            workers=workers,
            settings=settings,
            progress=progress,
        )
    present_totals(totals, db, source, report, json=json, again=connection.words())


def forget(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="As it was audited.")],
    db: options.Database = options.DATABASE,
) -> None:
    """Drop the findings of an audited folder that is gone for good.

    FOLDER may be a part of an audited folder. Stations are then counted without it. It refuses a
    folder that still holds files, and touches no image.

    Where a copy of an image has been audited in another folder, its approval and its undo go to
    that copy, as after a move. Other decisions and journal entries are kept, and apply again if the
    folder returns. To remove those too, use `purge`.
    """
    result = sidemark.forget_folder(folder, db=db)
    say(f"Forgot {counted(result.files, 'file')} of {folder}.")
    if result.followed:
        say(f"Decisions and repairs go on with the audited copies of {result.followed:,} of them.")


@stations.command("list")
def list_stations(db: options.Database = options.DATABASE, json: options.Json = False) -> None:
    """Show each station's count of left and right studies, and its holds."""
    found = sidemark.list_stations(db)
    for station in unless_json(found, json):
        _describe_station(station)
    if not found:
        say("No limb images have been audited into this database.", aside=json)


@stations.command()
def clear(
    name: StationName, by: options.Person, note: Note = "", db: options.Database = options.DATABASE
) -> None:
    """Lift a hold, once you have seen that the station's letters are real markers.

    The decision is saved, and the stored images are judged again.
    """
    _describe_station(sidemark.clear_station(name, by=by, note=note, db=db))


@stations.command()
def hold(
    name: StationName, by: options.Person, note: Note = "", db: options.Database = options.DATABASE
) -> None:
    """Make nothing from a station automatic until it is cleared.

    The decision is saved, and the stored images are judged again.
    """
    _describe_station(sidemark.hold_station(name, by=by, note=note, db=db))


def present_totals(
    totals: "Totals",
    db: str,
    source: str | None,
    report: Path | None,
    *,
    json: bool = False,
    examined: int | None = None,
    again: Sequence[str] = (),
) -> None:
    """Prints the totals and the next command, which gets the options in `again` too."""
    from sidemark.audit.self_test import closing_lines

    if json:
        for finding in sidemark.list_findings(db, source=source):
            print_json(finding.as_json())
    tested, can_learn = closing_lines(db)
    if can_learn:
        learn = command(db, "learn", *again, subject=source if is_url(source) else None)
        tested.append(f"To release more, let it learn this site's markers and views: {learn}")
    next_step = _next_step(totals, db, source, report, again)
    for line in (*_summary(totals, db, examined), *tested, next_step):
        say(line, aside=json)


def _summary(totals: "Totals", db: str, examined: int | None) -> Iterator[str]:
    from sidemark.audit.summary import (
        changes_notice,
        gap_notices,
        hold_notice,
        omissions,
        outcomes_of,
    )

    counts = totals.counts
    heading = (
        f"{counted(counts.files, 'DICOM file')} in {counted(totals.studies, 'study', 'studies')}"
    )
    unchanged = 0 if examined is None else counts.files + totals.strays - examined
    yield heading + (f" ({counted(unchanged, 'unchanged file')} skipped)" if unchanged > 0 else "")
    width = len(f"{counts.files:,}")
    for key, outcome in outcomes_of(counts).items():
        yield f"  {getattr(counts, key):>{width},}  {outcome.label}"
    yield from filter(None, [changes_notice(totals), *omissions(totals)])
    yield from gap_notices(totals, most=10)
    for station in totals.held:
        yield hold_notice(station)
        clear = command(db, "stations clear", "--by", "YOUR NAME", subject=station.label)
        yield f"  After checking its images: {clear}"


def _next_step(
    totals: "Totals", db: str, source: str | None, report: Path | None, again: Sequence[str]
) -> str:
    if not totals.counts.files and is_url(source):
        return "Next: the archive listed no images, so check the dates and the modalities."
    if not totals.counts.files:
        return (
            "Next: no DICOM files were found, so check that this is the folder of the export, "
            "and unpack any ZIP file in it."
        )
    if report:
        return f"Next: open {report.absolute()} in a browser."
    write = command(db, "export", "--report", "report.html", *again, subject=source)
    return f"Next: write a report with pictures: {write}"


def _describe_station(station: "Station") -> None:
    state = "ON HOLD" if station.held else "not on hold"
    tally = station.tally
    say(f"{station.label}: {state}; studies that read left {tally.left:,}, right {tally.right:,}")
    for event in station.history:
        what = f"{'held' if event.held else 'cleared'} by {event.person or 'the audit'}"
        say(f"  {event.at:%Y-%m-%d %H:%M} UTC  {what}" + (f": {event.note}" if event.note else ""))
