"""Declares the options that several commands share, and spells them in suggested commands."""

import os
import shlex
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from functools import partial, wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

import typer

import sidemark
from sidemark.archives import is_url
from sidemark.archives.credentials import Credentials
from sidemark.archives.settings import (
    DEFAULT_AE_TITLE,
    DEFAULT_CONNECTIONS,
    DEFAULT_RETRIES,
    DEFAULT_TIMEOUT,
    ArchiveSettings,
    Hours,
)
from sidemark.errors import SettingError
from sidemark.laterality.sides import Alphabet
from sidemark.laterality.witnesses import Method
from sidemark.store import DEFAULT_DATABASE
from sidemark.store.address import db_option


@dataclass(frozen=True)
class Options:
    """Groups the options that several commands take together.

    Each field is annotated as a Typer option, and is named as that option is.
    """

    def words(self) -> list[str]:
        """Gives the options that were set, as they can be typed again."""
        words = []
        for field in fields(self):
            if (value := getattr(self, field.name)) != field.default:
                name = f"--{field.name.replace('_', '-')}"
                words += [name] if value is True else [name, str(value)]
        return words

    def refuse(self, *, needs: str) -> None:
        """Raises if any is set, since an ignored filter would be taken for one that worked."""
        if words := self.words():
            raise SettingError(f"{words[0]} needs {needs}")


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each `Options` parameter in that parameter's place."""
    groups: dict[str, type[Options]] = {}
    shown: list[Parameter] = []
    for parameter in signature(command).parameters.values():
        if isinstance(kind := parameter.annotation, type) and issubclass(kind, Options):
            groups[parameter.name] = kind
            shown += signature(kind).parameters.values()
        else:
            shown.append(parameter)

    @wraps(command)
    def gathered(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    by_name = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in shown]
    gathered.__signature__ = signature(command).replace(parameters=by_name)  # type: ignore[attr-defined]
    return gathered


def option(usage: str, help: str, **settings: Any) -> Any:
    """Declares an option with a value, as "--days N", or as "N" if its parameter names it."""
    *names, metavar = usage.split()
    return typer.Option(*names, metavar=metavar, help=help, **settings)


def _or_the_sites(context: typer.Context, option: typer.CallbackParam, given: Any) -> Any:
    """Takes an option that was left out from the settings that `serve` uses, if any are named."""
    source = context.get_parameter_source(option.name or "")
    if not (file := os.environ.get("SIDEMARK_SETTINGS")) or not source or source.name != "DEFAULT":
        return given
    settings = sidemark.load_settings(file)
    if option.name == "db" and "db" not in settings.model_fields_set and not Path(given).exists():
        raise SettingError(
            f"{file}, which SIDEMARK_SETTINGS names, has no `db`, and there is no {given} here: "
            "add the site's database to it, or give --db"
        )
    return str(getattr(settings, option.name or ""))


choice = partial(option, case_sensitive=False)
Json = Annotated[
    bool, typer.Option("--json", help="Print JSON Lines, and all else on standard error.")
]
JsonObject = Annotated[
    bool, typer.Option("--json", help="Print one JSON object, and all else on standard error.")
]
LETTERS_HELP = f"The letters on this site's markers: {', '.join(Alphabet)}."
Letters = Annotated[
    Alphabet, choice("--alphabet LETTERS", LETTERS_HELP, envvar="SIDEMARK_ALPHABET")
]
SitesLetters = Annotated[
    Alphabet,
    choice("--alphabet LETTERS", LETTERS_HELP, envvar="SIDEMARK_ALPHABET", callback=_or_the_sites),
]
ModelFolder = Annotated[
    Path | None, option("--model DIR", "A model folder, in place of the shipped one.")
]
ReadingMethod = Annotated[
    Method | None,
    choice(
        "--method METHOD", f"What gives the side: {', '.join(Method)}.  [default: the model's own]"
    ),
]
WorkerCount = Annotated[
    int | None, option("--workers N", "Processes to use.  [default: all cores]", min=1)
]
DATABASE = str(DEFAULT_DATABASE)
_DATABASE_HELP = "The findings: an SQLite file, or postgresql://USER@HOST/NAME."
Database = Annotated[
    str, option("--db PATH_OR_URL", _DATABASE_HELP, envvar="SIDEMARK_DB", callback=_or_the_sites)
]
DatabaseOverSettings = Annotated[
    str | None,
    option(
        "--db PATH_OR_URL",
        f"{_DATABASE_HELP}  [default: SIDEMARK_DB, else the settings' db, else {DATABASE}]",
    ),
]
SettingsFile = Annotated[
    Path | None,
    option(
        "--settings FILE",
        "The service's settings, as TOML, which may name the database.",
        envvar="SIDEMARK_SETTINGS",
    ),
]
KeyFile = Annotated[
    Path,
    option(
        "--key-file FILE",
        "The pseudonyms' secret key, outside the output folder. It is made on first use.",
    ),
]
Person = Annotated[str, option("--by NAME", "The person who decides.")]
Report = Annotated[
    Path | None, option("--report FILE.html", "Write the report, as one self-contained file.")
]
SummaryOnly = Annotated[
    bool,
    typer.Option(
        "--summary-only", help="Leave patient data out of the report. A CSV or JSON keeps its own."
    ),
]
PictureCount = Annotated[
    int, option("--pictures N", "Conflicts to show with pictures, up to 10,000.", min=0, max=10_000)
]
Table = Annotated[
    Path | None, option("--csv FILE.csv", "Write every finding as a table, in UTF-8.")
]


def check_report(report: Path | None, summary_only: bool) -> None:
    if summary_only and not report:
        raise SettingError("--summary-only needs --report")


@dataclass(frozen=True)
class FilterOptions(Options):
    since: Annotated[
        str | None,
        option("DATE", "Only studies from this day: YYYY-MM-DD, yesterday, or such as 7d."),
    ] = None
    until: Annotated[
        str | None, option("DATE", "Only studies up to and including this YYYY-MM-DD.")
    ] = None
    station: Annotated[str | None, option("NAME", "Only this station's images.")] = None
    body_part: Annotated[str | None, option("PART", "Only this part, such as HAND.")] = None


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
class QueryOptions(Options):
    """Says which of an archive's studies to take."""

    since: Annotated[
        str | None,
        option(
            "DATE",
            "Archive: only studies from this day (YYYY-MM-DD, yesterday, or such as 7d), "
            "and without --until any older ones that are new since the last audit.",
        ),
    ] = None
    until: Annotated[
        str | None, option("DATE", "Archive: only studies up to and including this YYYY-MM-DD.")
    ] = None
    modality: Annotated[
        list[str] | None, option("CODES", "Archive: only studies with these, as CR,DX.")
    ] = None
    only_missing: Annotated[
        bool,
        typer.Option(
            "--only-missing",
            help="Archive: leave out studies whose limbs all record a side, right or wrong.",
        ),
    ] = False


@dataclass(frozen=True)
class ConnectionOptions(Options):
    """Says how to connect to an archive."""

    credentials: Annotated[
        Path | None,
        option(
            "FILE",
            "DICOMweb: a file with username and password, or token.  "
            "[default: SIDEMARK_USERNAME and SIDEMARK_PASSWORD, or SIDEMARK_TOKEN]",
        ),
    ] = None
    ca_file: Annotated[Path | None, option("FILE", "DICOMweb: the authority to trust, as PEM.")] = (
        None
    )
    plain_http: Annotated[
        bool, typer.Option("--plain-http", help="DICOMweb: send credentials even without TLS.")
    ] = False
    ae_title: Annotated[str, option("TITLE", "DIMSE: Sidemark's own AE title.")] = DEFAULT_AE_TITLE
    move_port: Annotated[
        int | None, option("N", "DIMSE: use C-MOVE and not C-GET, receiving on this port.")
    ] = None
    connections: Annotated[
        int, option("N", "Archive: the most requests at one time. Fewer while it is slow.")
    ] = DEFAULT_CONNECTIONS
    rate: Annotated[float | None, option("N", "Archive: the most requests in a second.")] = None
    hours: Annotated[str | None, option("HH:MM-HH:MM", "Archive: ask only at these hours.")] = None
    retries: Annotated[int, option("N", "Archive: further tries while it is down.")] = (
        DEFAULT_RETRIES
    )
    timeout: Annotated[float, option("SECONDS", "Archive: how long it may be silent.")] = (
        DEFAULT_TIMEOUT
    )

    def settings(self) -> ArchiveSettings:
        given = asdict(self)
        file, hours = given.pop("credentials"), given.pop("hours")
        credentials = Credentials.from_file(file) if file else Credentials.from_environment()
        return ArchiveSettings(credentials, hours=Hours.parse(hours) if hours else None, **given)

    def settings_for(self, source: str | None) -> ArchiveSettings | None:
        """Gives an archive's settings, or None for a folder, which takes none of these options."""
        if is_url(source):
            return self.settings()
        self.refuse(needs=AN_ARCHIVE)
        return None


def require_url(source: str | None) -> None:
    if source is not None and not is_url(source):
        raise SettingError("URL must be an archive's: folders are known from --db")


def command(db: str, name: str, *options: object, subject: str | None = None) -> str:
    """Spells a command for pasting into a shell, even if the `subject` looks like an option."""
    words = [*map(str, options), *([] if db == _implied_database() else db_option(db))]
    if subject is not None:
        words = [*words, "--", subject] if subject.startswith("-") else [subject, *words]
    return shlex.join(["sidemark", *name.split(), *words])


def _implied_database() -> str | None:
    """Gives the database that a command without --db would use, if it would run."""
    try:
        file = os.environ.get("SIDEMARK_SETTINGS")
        return str(sidemark.load_settings(file).db) if file else DATABASE
    except SettingError:
        return None
