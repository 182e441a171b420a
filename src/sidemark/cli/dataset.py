"""Defines `sidemark dataset`, which builds a data set and exchanges its boxes."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import sidemark
from sidemark.archives import is_url
from sidemark.cli import options
from sidemark.cli.options import AN_ARCHIVE, choice, option, with_groups
from sidemark.cli.terminal import print_json, say, showing_progress, unless_json
from sidemark.common.text import counted
from sidemark.dataset import BoxFormat
from sidemark.laterality.sides import Alphabet

app = typer.Typer(no_args_is_help=True, help="Curate a data set to train and evaluate on.")

Folder = Annotated[Path, typer.Argument(metavar="FOLDER", help="The data set.")]


@app.command()
@with_groups
def build(
    *,
    source: options.Source,
    folder: Folder,
    key_file: options.KeyFile,
    sample: Annotated[
        int | None, option("N", "Take so many studies at random.  [default: all]", min=1)
    ] = None,
    accessions: Annotated[
        Path | None, option("FILE", "Take the studies with these accession numbers.")
    ] = None,
    split: Annotated[
        str | None,
        option("A/B/C", "Per cent of patients to train, validate and test.  [default: 70/20/10]"),
    ] = None,
    seed: Annotated[
        int | None, option("N", "The seed of the sample and the splits.  [default: 0]")
    ] = None,
    name: Annotated[
        str, option("--name NAME", "What new images have in the column 'source'.")
    ] = "site",
    external: Annotated[
        bool, typer.Option("--external", help="Put new patients in the split 'external'.")
    ] = False,
    json: options.JsonObject = False,
    alphabet: options.Letters = Alphabet.L_R,
    model: options.ModelFolder = None,
    workers: options.WorkerCount = None,
    query: options.QueryOptions,
    connection: options.ConnectionOptions,
) -> None:
    """Make a data set from a folder or an archive, or add to one.

    If SOURCE is the output of `deid`, its reports give fracture labels, and its tables are joined.
    Nothing in SOURCE is changed. Run it again to carry on after a stop: corrections are kept.
    """
    from sidemark.dataset.summary import in_words

    if not is_url(source):
        query.refuse(needs=AN_ARCHIVE)
    with showing_progress() as progress:
        made = sidemark.build_dataset(
            source,
            folder,
            key_file=key_file,
            sample=sample,
            accessions=accessions,
            split=split,
            seed=seed,
            name=name,
            external=external,
            settings=connection.settings_for(source),
            since=query.since,
            until=query.until,
            modalities=query.modality or (),
            model=model,
            alphabet=alphabet,
            workers=workers,
            progress=progress,
            warn=lambda line: say(line, aside=True),
        )
    if json:
        print_json(made.as_json())
    for line in in_words(made):
        say(line, aside=json)
    quoted = shlex.quote(str(folder))
    if made.contradictions:
        doubtful = counted(made.contradictions, "label")
        say(f"Check {doubtful} first: sidemark dataset contradictions {quoted}", aside=json)
    say(f"Correct labels in a browser: sidemark serve --dataset {quoted}", aside=json)


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder.")],
) -> None:
    """Make a small export with reports and a clinical table, to try a fracture study on.

    The patients are made up, and the fractures are drawn. It needs the `demo` extra.
    """
    made = sidemark.make_demo_study(folder)
    say(f"Made {made.images}, {made.reports} and {made.table}.")


@app.command()
def contradictions(folder: Folder, json: options.Json = False) -> None:
    """List the unchecked labels that the marker contradicts, worst first."""
    found = sidemark.list_contradictions(folder)
    for each in unless_json(found, json):
        say(f"{folder / each.row['file']}  {each.reason}")
    say(f"{counted(len(found), 'label')} to check.", aside=json)


@app.command()
def export(
    folder: Folder,
    format: Annotated[
        BoxFormat, choice("--format FORMAT", f"The boxes' format: {', '.join(BoxFormat)}.")
    ],
    output: Annotated[Path, option("DIR", "A new folder.")],
    proposed: Annotated[
        bool,
        typer.Option(
            "--proposed", help="Add the images that have no boxes, with the model's boxes."
        ),
    ] = False,
) -> None:
    """Write the images and their boxes as COCO or YOLO."""
    with showing_progress(resumable=False) as progress:
        done = sidemark.export_boxes(folder, output, format, proposed=proposed, progress=progress)
    boxes = counted(done.boxes, "box", "boxes")
    say(f"Wrote {counted(done.images, 'image')} and {boxes} to {output}.")
    if done.left_out:
        say(f"Left out {counted(done.left_out, 'image')} that may have a marker but no box.")
    if proposed:
        say(f"The boxes of {counted(done.proposed, 'image')} are the model's, and are no labels.")
    if not done.deidentified:
        say("NOT DE-IDENTIFIED: the images may show names. Keep them from outside services.")


@app.command("import")
def import_(
    folder: Folder,
    boxes: Annotated[
        Path, typer.Argument(metavar="BOXES", help="A COCO file, or a COCO or YOLO folder.")
    ],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace boxes and markers that a person has given.")
    ] = False,
    accept_proposals: Annotated[
        bool, typer.Option("--accept-proposals", help="Take the model's untouched boxes too.")
    ] = False,
) -> None:
    """Take boxes from COCO or YOLO into the labels."""
    done = sidemark.import_boxes(
        folder, boxes, overwrite=overwrite, accept_proposals=accept_proposals
    )
    say(f"Took the boxes of {counted(len(done.changed), 'image')}; {done.unchanged:,} unchanged.")
    for file in done.markers_changed:
        say(f"{file}: its marker label now follows the boxes.")
    for file in done.kept:
        say(f"{file}: not changed, as a person has labelled it otherwise; see --overwrite.")
    if done.proposals:
        say(
            f"Passed over {counted(len(done.proposals), 'image')} whose boxes are the model's own, "
            "untouched; see --accept-proposals."
        )
    if done.other_images or done.other_classes:
        say(
            f"Passed over {counted(done.other_images, 'image')} not in the data set, and "
            f"{counted(done.other_classes, 'box', 'boxes')} of other classes."
        )
