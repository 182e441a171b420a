"""`sidemark demo`."""

from pathlib import Path
from typing import Annotated

import typer

import sidemark
from sidemark.cli.audit import present
from sidemark.cli.terminal import say
from sidemark.demo import DEFAULT_FOLDER


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Where the archive and the report go.")
    ] = DEFAULT_FOLDER,
) -> None:
    """Make a small archive with known faults, and audit it."""
    from sidemark.cli.progress import showing_progress

    with showing_progress() as progress:
        made = sidemark.run_demo(folder, progress=progress)
    say(f"Made and audited {made.archive}")
    present(made.result.totals, str(made.db), str(made.archive), made.report)
