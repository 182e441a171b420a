"""The options that narrow `fix` and `review`."""

from typing import Annotated

import typer

Since = Annotated[
    str | None, typer.Option("--since", metavar="DATE", help="Only studies from this YYYY-MM-DD.")
]
Until = Annotated[
    str | None, typer.Option("--until", metavar="DATE", help="Only studies up to this YYYY-MM-DD.")
]
Station = Annotated[
    str | None, typer.Option("--station", metavar="NAME", help="Only this station's images.")
]
BodyPart = Annotated[
    str | None, typer.Option("--body-part", metavar="PART", help="Only this part, such as HAND.")
]
