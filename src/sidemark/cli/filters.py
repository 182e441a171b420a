"""The options that narrow `fix` and `review`."""

from dataclasses import dataclass
from typing import Annotated

import typer

from sidemark.cli.groups import Options


@dataclass(frozen=True)
class Filters(Options):
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only studies from this YYYY-MM-DD.")
    ] = None
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="Only studies up to this YYYY-MM-DD.")
    ] = None
    station: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this station's images.")
    ] = None
    body_part: Annotated[
        str | None, typer.Option(metavar="PART", help="Only this part, such as HAND.")
    ] = None
