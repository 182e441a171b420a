"""`sidemark audit` and `sidemark export`."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sidemark
from sidemark.archives import is_url
from sidemark.archives.settings import Selection
from sidemark.audit.report import DEFAULT_PICTURES
from sidemark.cli import archive_options as reach
from sidemark.cli import options
from sidemark.cli.terminal import print_json, say
from sidemark.laterality.alphabets import Alphabet
from sidemark.laterality.votes import StudyRule

if TYPE_CHECKING:
    from sidemark.audit.folder import AuditResult
    from sidemark.store.totals import Totals

Source = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A folder, a DICOMweb URL, or a DIMSE peer as dicom://AE_TITLE@HOST:PORT.",
    ),
]
Since = Annotated[
    str | None, typer.Option("--since", metavar="DATE", help="An archive's studies from this day.")
]
Until = Annotated[
    str | None, typer.Option("--until", metavar="DATE", help="An archive's studies up to this day.")
]
Modalities = Annotated[
    list[str] | None,
    typer.Option("--modality", metavar="CODES", help="An archive's studies with these, as CR,DX."),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler", metavar="URL", help="Read on a Dask cluster, as tcp://HOST:8786 or tls://."
    ),
]
Rule = Annotated[
    StudyRule | None,
    typer.Option(
        "--study-rule",
        case_sensitive=False,
        metavar="RULE",
        help=f"How images vote on their study's side: {', '.join(StudyRule)}.  "
        "[default: majority, and strict_majority in the ensemble]",
    ),
]


def audit(
    context: typer.Context,
    source: Source,
    db: options.Database = options.DATABASE,
    report: options.Report = None,
    summary_only: options.SummaryOnly = False,
    pictures: options.PictureCount = DEFAULT_PICTURES,
    csv: options.Table = None,
    json: options.Json = False,
    alphabet: options.Letters = Alphabet.L_R,
    model: options.ModelFolder = None,
    method: options.ReadingMethod = None,
    study_rule: Rule = None,
    workers: options.WorkerCount = None,
    scheduler: Scheduler = None,
    since: Since = None,
    until: Until = None,
    modality: Modalities = None,
    credentials: reach.CredentialsFile = None,
    ca_file: reach.CaFile = None,
    plain_http: reach.PlainHttp = False,
    ae_title: reach.AeTitle = reach.AE_TITLE,
    move_port: reach.MovePort = None,
    rate: reach.Rate = None,
    hours: reach.WorkingHours = None,
    retries: reach.Retries = reach.RETRIES,
    timeout: reach.Timeout = reach.TIMEOUT,
) -> None:
    """Compare each radiograph's marker with its header.

    Nothing in SOURCE is changed. Run it again to carry on after a stop, or to take in new images.
    """
    from sidemark.cli.progress import showing_progress

    _check_report_options(report, summary_only)
    job: Callable[..., AuditResult]
    if is_url(source):
        from sidemark.audit.archive import audit_archive

        reach.as_usage_error(lambda: Selection.of(since, until, modality or ()))
        chosen = partial(audit_archive, since=since, until=until, modalities=modality or ())
        job = partial(chosen, settings=reach.archive_settings(context))
    else:
        reach.refuse_for_folder(context, "since", "until", "modality")
        job = sidemark.audit_folder
    with showing_progress() as progress:
        result = job(
            source,
            db=db,
            report=report,
            summary_only=summary_only,
            pictures=pictures,
            csv=csv,
            model=model,
            alphabet=alphabet,
            method=method,
            study_rule=study_rule,
            workers=workers,
            scheduler=scheduler,
            progress=progress,
        )
    again = reach.archive_words(context)
    present(result.totals, db, source, report, json=json, examined=result.examined, again=again)


def export(
    context: typer.Context,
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
    credentials: reach.CredentialsFile = None,
    ca_file: reach.CaFile = None,
    plain_http: reach.PlainHttp = False,
    ae_title: reach.AeTitle = reach.AE_TITLE,
    move_port: reach.MovePort = None,
    rate: reach.Rate = None,
    hours: reach.WorkingHours = None,
    retries: reach.Retries = reach.RETRIES,
    timeout: reach.Timeout = reach.TIMEOUT,
) -> None:
    """Write the findings of earlier audits, without auditing again."""
    from sidemark.cli.progress import showing_progress

    _check_report_options(report, summary_only)
    if not is_url(source):
        reach.refuse_for_folder(context)
    settings = reach.archive_settings(context) if is_url(source) else None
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
    present(totals, db, source, report, json=json, again=reach.archive_words(context))


def present(
    totals: "Totals",
    db: str,
    source: str | None,
    report: Path | None,
    *,
    json: bool = False,
    examined: int | None = None,
    again: Sequence[str] = (),
) -> None:
    """`again` holds the options that the next command needs too."""
    from sidemark.cli.summary import next_step, summary

    if json:
        for finding in sidemark.list_findings(db, source=source):
            print_json(finding.as_json())
    for line in (*summary(totals, db, examined), next_step(totals, db, source, report, again)):
        say(line, aside=json)


def _check_report_options(report: Path | None, summary_only: bool) -> None:
    if summary_only and not report:
        raise typer.BadParameter("it needs --report", param_hint="--summary-only")
