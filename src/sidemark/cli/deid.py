"""Defines `sidemark deid`, which makes a de-identified copy."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import sidemark
from sidemark.cli import options
from sidemark.cli.options import Json, KeyFile, Letters, ModelFolder, WorkerCount, option
from sidemark.cli.serve import serve_site_until_stopped
from sidemark.cli.terminal import complain, print_json, say, showing_progress
from sidemark.common.extras import require_extra
from sidemark.common.text import counted
from sidemark.deid.outcomes import REPORT_WAITS, DeidOutcome, DeidStatus
from sidemark.laterality.sides import Alphabet


def deid(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A folder of DICOM files. It is only read.")
    ],
    dest: Annotated[
        Path, typer.Argument(metavar="DEST", help="A new folder, or one made with the same key.")
    ],
    key_file: KeyFile,
    reports: Annotated[
        Path | None,
        option("FILE.csv", "Reports, as accession_number and text; or a folder of .txt or SR."),
    ] = None,
    table: Annotated[
        Path | None, option("FILE.csv", "A clinical table, to get the same pseudonyms.")
    ] = None,
    site_lists: Annotated[
        Path | None, option("FILE.csv", "Your own words and columns to keep and to remove.")
    ] = None,
    summary: Annotated[
        Path | None, option("DIR", "Where the pages to check go.  [default: beside the key]")
    ] = None,
    stretch: Annotated[
        int | None,
        option(
            "PERCENT", "For a new key: the most that an interval grows, from 0 to 50.  [default: 5]"
        ),
    ] = None,
    json: Json = False,
    alphabet: Letters = Alphabet.L_R,
    model: ModelFolder = None,
    workers: WorkerCount = None,
) -> None:
    """Make a de-identified copy of radiographs and their reports."""
    reasons: Counter[str] = Counter()
    failed = False

    def note(outcome: DeidOutcome) -> None:
        nonlocal failed
        failed |= outcome.failed
        if json:
            print_json(outcome.as_json())
        if outcome.reason:
            reasons[f"{outcome.status}: {outcome.reason}"] += 1

    with showing_progress() as progress:
        result = sidemark.deidentify(
            source,
            dest,
            key_file=key_file,
            reports=reports,
            table=table,
            site_lists=site_lists,
            summary=summary,
            stretch=stretch,
            model=model,
            alphabet=alphabet,
            workers=workers,
            each=note,
            warn=_warn,
            progress=progress,
        )
    counts, tell = result.counts, partial(say, aside=json)
    texts = [released for released in (result.reports, result.table) if released]
    # Exports name files after patients and this may go to a log, so only the summary names them.
    for reason, count in reasons.most_common():
        complain(f"{counted(count, 'file')} {reason}")
    for released in texts:
        for reason, count in released.reasons.most_common():
            kept = "held" if reason == REPORT_WAITS else "withheld"
            complain(f"{counted(count, 'row')} {kept} from {released.path.name}: {reason}")
        for remark in released.notes:
            complain(remark)
    others = (
        f", {counts[s]:,} {s}" for s in DeidStatus if counts[s] and s is not DeidStatus.RELEASED
    )
    tell(f"Released {counted(counts[DeidStatus.RELEASED], 'file')} to {dest}{''.join(others)}.")
    for released in texts:
        waiting = released.reasons[REPORT_WAITS]
        rest = {"held": waiting, "withheld": released.reasons.total() - waiting}
        held = "".join(f", {count:,} {state}" for state, count in rest.items() if count)
        tell(f"Released {counted(released.count, 'row')} to {released.path}{held}.")
    if result.held:
        wait = counted(result.held, "image or report waits", "images and reports wait")
        tell(f"{wait} for a person: {result.review}")
    tell(f"Before you pass anything on, check each file in {result.summary}")
    if counts.total() == counts[DeidStatus.SKIPPED]:
        complain("no DICOM files were found")
    raise typer.Exit(1 if failed else 0)


release = typer.Typer(
    no_args_is_help=True, help="Review a de-identified copy, or withdraw a patient from it."
)
_Dest = Annotated[Path, typer.Argument(metavar="DEST", help="An output folder of `deid`.")]
_ItsKey = Annotated[Path, option("--key-file FILE", "The key that it was made with.")]
_ItsSummary = Annotated[Path | None, option("DIR", "As it was given to `deid`.")]


@release.command()
def review(
    dest: _Dest,
    key_file: _ItsKey,
    summary: _ItsSummary = None,
    db: options.DatabaseOverSettings = None,
    http_port: Annotated[
        int | None, option("N", "The port; 0 picks a free one.  [default: 8080]", min=0, max=65535)
    ] = None,
    settings: options.SettingsFile = None,
) -> None:
    """Serve the page on which held images and reports are decided.

    The database holds only the accounts and the access log. Each decision changes DEST at once.
    Ctrl-C stops it.
    """
    require_extra("deid")
    loaded = sidemark.load_settings(settings, db=db, http_port=http_port)
    from sidemark.web.serving import serving_release

    serve_site_until_stopped(loaded, serving_release(loaded, dest, key_file, summary))


@release.command()
def withdraw(
    dest: _Dest,
    patient: Annotated[
        str, typer.Argument(metavar="PATIENT", help="Their Patient ID, or their pseudonym.")
    ],
    key_file: _ItsKey,
    summary: _ItsSummary = None,
    undo: Annotated[bool, typer.Option("--undo", help="Let the next run take them again.")] = False,
) -> None:
    """Delete a patient's images, reports and rows, and keep them out of later runs."""
    done = sidemark.withdraw_patient(dest, patient, key_file=key_file, summary=summary, undo=undo)
    if undo:
        say(f"{done.patient} is no longer withdrawn. Run `deid` again to release them.")
        return
    deleted = f"{counted(done.files, 'file')} and {counted(done.rows, 'row')}"
    say(f"Withdrew {done.patient}, and deleted {deleted} from {dest}.")
    say(
        "Build any data set again, to take them out of it. "
        "Copies that you have passed on are not changed."
    )


def _warn(notice: str) -> None:
    for line in notice.splitlines():
        say(line, aside=True)
