"""`sidemark read`."""

from pathlib import Path
from typing import Annotated

import typer

import sidemark
from sidemark.cli.options import Json, Letters, ModelFolder, WorkerCount
from sidemark.cli.terminal import complain, print_json, say
from sidemark.laterality.alphabets import Alphabet
from sidemark.laterality.reading import Limbs, Reading

_LIMBS = {Limbs.ONE: "one limb", Limbs.BOTH: "both sides", Limbs.UNCLEAR: "limbs unclear"}


def read(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH", help="DICOM, PNG, JPEG or TIFF files, or folders."),
    ],
    json: Json = False,
    overlay: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a picture of what was found in each image."),
    ] = None,
    alphabet: Letters = Alphabet.L_R,
    model: ModelFolder = None,
    workers: WorkerCount = None,
) -> None:
    """Read the side marker and the anatomy on each image."""
    found = failed = False
    for result in sidemark.read_images(
        *paths, model=model, alphabet=alphabet, overlays=overlay, workers=workers
    ):
        found = True
        if json:
            print_json(result.as_json())
        elif result.reading:
            say(f"{result.path}: {_in_words(result.reading)}")
            if result.overlay:
                say(f"  picture: {result.overlay}")
        if result.error:
            complain(f"{result.path}: {result.error}")
            failed = True
    if not found:
        complain("no DICOM, PNG, JPEG or TIFF files were found")
    raise typer.Exit(1 if failed else 0)


def _in_words(reading: Reading) -> str:
    anatomy = reading.anatomy
    shows = f"{anatomy.body_part}, {_LIMBS[anatomy.limbs]}, {anatomy.view}"
    if reading.side is None:
        return f"unknown (no marker read); {shows}"
    mirrored = ", mirrored" if any(marker.mirrored for marker in reading.markers) else ""
    return f"{reading.side} (confidence {reading.confidence:.3f}{mirrored}); {shows}"
