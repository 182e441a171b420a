"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

from sidemark.errors import SettingError
from sidemark.laterality.alphabets import Alphabet
from sidemark.laterality.reading import Method
from sidemark.store import DEFAULT_DATABASE

Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines on standard output.")]
JsonObject = Annotated[
    bool, typer.Option("--json", help="Print one JSON object on standard output.")
]
LETTERS_HELP = f"The letters on this site's markers: {', '.join(Alphabet)}."
Letters = Annotated[
    Alphabet,
    typer.Option(
        "--alphabet",
        envvar="SIDEMARK_ALPHABET",
        case_sensitive=False,
        metavar="LETTERS",
        help=LETTERS_HELP,
    ),
]
ModelFolder = Annotated[
    Path | None,
    typer.Option("--model", metavar="DIR", help="A model folder, in place of the shipped one."),
]
ReadingMethod = Annotated[
    Method | None,
    typer.Option(
        "--method",
        case_sensitive=False,
        metavar="METHOD",
        help=f"What gives the side: {', '.join(Method)}.  [default: the model's own]",
    ),
]
WorkerCount = Annotated[
    int | None,
    typer.Option("--workers", min=1, metavar="N", help="Processes to use.  [default: all cores]"),
]
DATABASE = str(DEFAULT_DATABASE)
_DATABASE_HELP = "The findings: an SQLite file, or postgresql://USER@HOST/NAME."
Database = Annotated[
    str, typer.Option("--db", envvar="SIDEMARK_DB", metavar="PATH_OR_URL", help=_DATABASE_HELP)
]
DatabaseOverSettings = Annotated[
    str | None,
    typer.Option("--db", metavar="PATH_OR_URL", help=f"{_DATABASE_HELP}  [default: {DATABASE}]"),
]
SettingsFile = Annotated[
    Path | None,
    typer.Option(
        "--settings",
        envvar="SIDEMARK_SETTINGS",
        metavar="FILE",
        help="The service's settings, as TOML, which may name the database.",
    ),
]
KeyFile = Annotated[
    Path,
    typer.Option(
        "--key-file", metavar="FILE", help="The pseudonyms' secret key. It is made on first use."
    ),
]
Person = Annotated[str, typer.Option("--by", metavar="NAME", help="Who decided, for the record.")]
Report = Annotated[
    Path | None, typer.Option("--report", metavar="FILE.html", help="Write the report.")
]
SummaryOnly = Annotated[
    bool, typer.Option("--summary-only", help="Leave all patient data out of the report.")
]
PictureCount = Annotated[
    int,
    typer.Option(
        "--pictures", min=0, max=10_000, metavar="N", help="Conflicts to show with pictures."
    ),
]
Table = Annotated[
    Path | None, typer.Option("--csv", metavar="FILE.csv", help="Write every finding as a table.")
]


def check_report(report: Path | None, summary_only: bool) -> None:
    if summary_only and not report:
        raise SettingError("--summary-only needs --report")
