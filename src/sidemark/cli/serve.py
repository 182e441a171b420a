"""`sidemark serve`."""

from pathlib import Path
from typing import Annotated

import typer

from sidemark.cli import options
from sidemark.cli.foreground import review_until_stopped, serve_until_stopped
from sidemark.errors import SettingError


def _port(what: str, default: int) -> typer.models.OptionInfo:
    text = f"The port {what}; 0 picks a free one.  [default: {default}]"
    return typer.Option(min=0, max=65535, metavar="N", help=text)  # type: ignore[no-any-return]


def serve(
    db: options.DatabaseOverSettings = None,
    dicom_port: Annotated[int | None, _port("that receives images", 11112)] = None,
    http_port: Annotated[int | None, _port("of the review site", 8080)] = None,
    notify: Annotated[
        list[str] | None,
        typer.Option(metavar="APPRISE_URL", help="Where alerts go. May be repeated."),
    ] = None,
    settings: options.SettingsFile = None,
    model: options.ModelFolder = None,
    alphabet: Annotated[
        str | None, typer.Option(metavar="LETTERS", help=options.LETTERS_HELP)
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Processes to use.  [default: 2]")
    ] = None,
    dataset: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR_OR_CSV",
            help="Correct this data set's or table's labels, and open no DICOM port.",
        ),
    ] = None,
    reviewers: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=2,
            metavar="N",
            help="With --dataset, the answers that each image needs.  [default: as before, or 2]",
        ),
    ] = None,
) -> None:
    """Check images as they arrive, with alerts and a review site.

    Both ports listen on this machine only, unless the settings open them. Ctrl-C or SIGTERM stops
    it, and the next start carries on with whatever was queued.
    """
    from sidemark.live.settings_file import load_settings

    if dataset and (dicom_port is not None or notify or model or alphabet or workers):
        raise SettingError("--dataset goes only with --reviewers, --db, --http-port and --settings")
    if reviewers and not dataset:
        raise SettingError("--reviewers needs --dataset")
    loaded = load_settings(
        settings,
        db=db,
        model=model,
        alphabet=alphabet,
        workers=workers,
        dicom_port=dicom_port,
        http_port=http_port,
        notify=notify,
    )
    if dataset:
        review_until_stopped(loaded, dataset, reviewers)
    else:
        serve_until_stopped(loaded)
