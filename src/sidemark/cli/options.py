"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

from sidemark.laterality.alphabets import Alphabet

Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines on standard output.")]
Letters = Annotated[
    Alphabet,
    typer.Option(
        "--alphabet",
        envvar="SIDEMARK_ALPHABET",
        case_sensitive=False,
        metavar="LETTERS",
        help=f"The letters on this site's markers: {', '.join(Alphabet)}.",
    ),
]
ModelFolder = Annotated[
    Path | None,
    typer.Option("--model", metavar="DIR", help="A model folder, in place of the shipped one."),
]
WorkerCount = Annotated[
    int | None,
    typer.Option("--workers", min=1, metavar="N", help="Processes to use.  [default: all cores]"),
]
