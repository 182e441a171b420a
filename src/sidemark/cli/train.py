"""`sidemark train`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

import sidemark
from sidemark.cli.terminal import say


def train(
    recipe: Annotated[
        str,
        typer.Argument(metavar="RECIPE", help="A recipe file, or a built-in recipe's name."),
    ],
    labels: Annotated[Path, typer.Option(metavar="FILE.csv", help="The label table.")],
    output: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write.")],
    base: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The model to keep untrained parts from, if not the shipped one."
        ),
    ] = None,
) -> None:
    """Train and calibrate a model from a label table. Run it again to carry on after a stop."""
    job = sidemark.train  # Lightning sets up its logging as it is imported
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("timm").setLevel(logging.ERROR)  # it warns of each layer that is cut off
    logging.getLogger("sidemark").setLevel(logging.INFO)
    model = job(recipe, labels, output, base)
    say(f"The model is in {model.folder}. Use it with --model.")
