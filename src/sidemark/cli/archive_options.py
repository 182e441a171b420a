"""Options for reaching an archive, the same in every command that does."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from sidemark.archives import is_url
from sidemark.archives import settings as defaults
from sidemark.archives.credentials import Credentials
from sidemark.archives.settings import ArchiveSettings, Hours
from sidemark.errors import SettingError

Value = TypeVar("Value")

Url = Annotated[
    str | None,
    typer.Argument(metavar="URL", help="The archive, as it was audited. Leave it out for folders."),
]
CredentialsFile = Annotated[
    Path | None,
    typer.Option(
        "--credentials",
        metavar="FILE",
        help="DICOMweb: a file with username and password, or token.  "
        "[default: SIDEMARK_USERNAME and SIDEMARK_PASSWORD, or SIDEMARK_TOKEN]",
    ),
]
CaFile = Annotated[
    Path | None,
    typer.Option("--ca-file", metavar="FILE", help="DICOMweb: the authority to trust, as PEM."),
]
PlainHttp = Annotated[
    bool, typer.Option("--plain-http", help="DICOMweb: send credentials even without TLS.")
]
AeTitle = Annotated[
    str, typer.Option("--ae-title", metavar="TITLE", help="DIMSE: Sidemark's own AE title.")
]
MovePort = Annotated[
    int | None,
    typer.Option(
        "--move-port", metavar="N", help="DIMSE: use C-MOVE and not C-GET, receiving on this port."
    ),
]
Rate = Annotated[
    float | None, typer.Option("--rate", metavar="N", help="The most requests in a second.")
]
WorkingHours = Annotated[
    str | None,
    typer.Option("--hours", metavar="HH:MM-HH:MM", help="Ask the archive only at these hours."),
]
Retries = Annotated[
    int, typer.Option("--retries", metavar="N", help="Further tries while the archive is down.")
]
Timeout = Annotated[
    float, typer.Option("--timeout", metavar="SECONDS", help="How long the archive may be silent.")
]

AE_TITLE = defaults.DEFAULT_AE_TITLE
RETRIES = defaults.DEFAULT_RETRIES
TIMEOUT = defaults.DEFAULT_TIMEOUT
_NAMES = "credentials ca_file plain_http ae_title move_port rate hours retries timeout"


def archive_settings(context: typer.Context) -> ArchiveSettings:
    """For a command with parameters of these types, named as their options are."""
    given = {name: context.params[name] for name in _NAMES.split()}
    file, hours = given.pop("credentials"), given.pop("hours")
    credentials = Credentials.from_file(file) if file else Credentials.from_environment()
    return as_usage_error(
        lambda: ArchiveSettings(credentials, hours=Hours.parse(hours) if hours else None, **given)
    )


def archive_words(context: typer.Context, *others: str) -> list[str]:
    """Those of these options, and of the `others`, that were given, as they can be typed again."""
    words = []
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        if parameter.name in (*_NAMES.split(), *others) and value not in (parameter.default, ()):
            words += [parameter.opts[0]] if value is True else [parameter.opts[0], str(value)]
    return words


def refuse_for_folder(
    context: typer.Context, *others: str, needs: str = "an archive's URL as the source"
) -> None:
    """An ignored filter or limit would be taken for one that worked."""
    if words := archive_words(context, *others):
        raise typer.BadParameter(f"it needs {needs}", param_hint=words[0])


def require_url(source: str | None) -> None:
    if source is not None and not is_url(source):
        raise typer.BadParameter(
            "only an archive is named: folders are known from --db", param_hint="URL"
        )


def as_usage_error(make: Callable[[], Value]) -> Value:
    try:
        return make()
    except SettingError as error:
        raise typer.BadParameter(str(error)) from None
