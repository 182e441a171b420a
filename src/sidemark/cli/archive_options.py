"""Options for reaching an archive, the same in every command that does."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from sidemark.archives import is_url
from sidemark.archives.credentials import Credentials
from sidemark.archives.settings import (
    DEFAULT_AE_TITLE,
    DEFAULT_RETRIES,
    DEFAULT_TIMEOUT,
    ArchiveSettings,
    Hours,
)
from sidemark.cli.groups import Options
from sidemark.errors import SettingError

AN_ARCHIVE = "an archive's URL"

Source = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A folder, a DICOMweb URL, or a DIMSE peer as dicom://AE_TITLE@HOST:PORT.",
    ),
]
Url = Annotated[
    str | None,
    typer.Argument(metavar="URL", help="The archive, as it was audited. Leave it out for folders."),
]


@dataclass(frozen=True)
class Query(Options):
    """Which of an archive's studies to take."""

    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Archive: only studies from this YYYY-MM-DD.")
    ] = None
    until: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Archive: only studies up to this YYYY-MM-DD."),
    ] = None
    modality: Annotated[
        list[str] | None,
        typer.Option(metavar="CODES", help="Archive: only studies with these, as CR,DX."),
    ] = None


@dataclass(frozen=True)
class Reach(Options):
    """How to reach it."""

    credentials: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="DICOMweb: a file with username and password, or token.  "
            "[default: SIDEMARK_USERNAME and SIDEMARK_PASSWORD, or SIDEMARK_TOKEN]",
        ),
    ] = None
    ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="DICOMweb: the authority to trust, as PEM.")
    ] = None
    plain_http: Annotated[
        bool, typer.Option("--plain-http", help="DICOMweb: send credentials even without TLS.")
    ] = False
    ae_title: Annotated[
        str, typer.Option(metavar="TITLE", help="DIMSE: Sidemark's own AE title.")
    ] = DEFAULT_AE_TITLE
    move_port: Annotated[
        int | None,
        typer.Option(metavar="N", help="DIMSE: use C-MOVE and not C-GET, receiving on this port."),
    ] = None
    rate: Annotated[
        float | None, typer.Option(metavar="N", help="Archive: the most requests in a second.")
    ] = None
    hours: Annotated[
        str | None, typer.Option(metavar="HH:MM-HH:MM", help="Archive: ask only at these hours.")
    ] = None
    retries: Annotated[
        int, typer.Option(metavar="N", help="Archive: further tries while it is down.")
    ] = DEFAULT_RETRIES
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Archive: how long it may be silent.")
    ] = DEFAULT_TIMEOUT

    def settings(self) -> ArchiveSettings:
        given = asdict(self)
        file, hours = given.pop("credentials"), given.pop("hours")
        credentials = Credentials.from_file(file) if file else Credentials.from_environment()
        return ArchiveSettings(credentials, hours=Hours.parse(hours) if hours else None, **given)

    def settings_for(self, source: str | None) -> ArchiveSettings | None:
        """None for a folder, which takes none of these options."""
        if is_url(source):
            return self.settings()
        self.refuse(needs=AN_ARCHIVE)
        return None


def require_url(source: str | None) -> None:
    if source is not None and not is_url(source):
        raise SettingError("URL must be an archive's: folders are known from --db")
