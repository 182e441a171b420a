"""`sidemark audit` and `sidemark export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sidemark
from sidemark.audit.report import DEFAULT_PICTURES
from sidemark.cli import options
from sidemark.cli.terminal import print_json, say
from sidemark.laterality.alphabets import Alphabet

if TYPE_CHECKING:
    from sidemark.store.totals import Totals


def audit(
    source: Annotated[str, typer.Argument(metavar="FOLDER", help="A folder of DICOM files.")],
    db: options.Database = options.DATABASE,
    report: options.Report = None,
    summary_only: options.SummaryOnly = False,
    pictures: options.PictureCount = DEFAULT_PICTURES,
    csv: options.Table = None,
    json: options.Json = False,
    alphabet: options.Letters = Alphabet.L_R,
    model: options.ModelFolder = None,
    workers: options.WorkerCount = None,
) -> None:
    """Compare each radiograph's marker with its header.

    No file under FOLDER is changed. Run it again to carry on after a stop, or to take in new files.
    """
    from sidemark.cli.progress import showing_progress

    _check_report_options(report, summary_only)
    with showing_progress() as progress:
        result = sidemark.audit_folder(
            source,
            db=db,
            report=report,
            summary_only=summary_only,
            pictures=pictures,
            csv=csv,
            model=model,
            alphabet=alphabet,
            workers=workers,
            progress=progress,
        )
    present(result.totals, db, source, report, json=json, examined=result.examined)


def export(
    source: Annotated[
        str | None,
        typer.Argument(metavar="FOLDER", help="Only the findings under this folder."),
    ] = None,
    db: options.Database = options.DATABASE,
    report: options.Report = None,
    csv: options.Table = None,
    json: options.Json = False,
    summary_only: options.SummaryOnly = False,
    pictures: options.PictureCount = DEFAULT_PICTURES,
    workers: options.WorkerCount = None,
) -> None:
    """Write the findings of earlier audits, without auditing again."""
    from sidemark.cli.progress import showing_progress

    _check_report_options(report, summary_only)
    with showing_progress() as progress:
        totals = sidemark.export_findings(
            db,
            source=source,
            csv=csv,
            report=report,
            summary_only=summary_only,
            pictures=pictures,
            workers=workers,
            progress=progress,
        )
    present(totals, db, source, report, json=json)


def present(
    totals: "Totals",
    db: str,
    source: str | None,
    report: Path | None,
    *,
    json: bool = False,
    examined: int | None = None,
) -> None:
    from sidemark.cli.summary import next_step, summary

    if json:
        for finding in sidemark.list_findings(db, source=source):
            print_json(finding.as_json())
    for line in (*summary(totals, db, examined), next_step(totals, db, source, report)):
        say(line, aside=json)


def _check_report_options(report: Path | None, summary_only: bool) -> None:
    if summary_only and not report:
        raise typer.BadParameter("it needs --report", param_hint="--summary-only")
