"""Defines `sidemark read`, `train` and `evaluate`, which run, make and score a model."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sidemark
from sidemark.cli.options import (
    Json,
    JsonObject,
    Letters,
    ModelFolder,
    ReadingMethod,
    Report,
    SummaryOnly,
    WorkerCount,
    check_report,
    option,
)
from sidemark.cli.terminal import complain, print_json, say, showing_progress
from sidemark.common.text import counted
from sidemark.errors import SettingError
from sidemark.evaluation import DEFAULT_BOUND, DEFAULT_PICTURES, DEFAULT_SAMPLE, DEFAULT_THRESHOLD
from sidemark.laterality.sides import Alphabet
from sidemark.laterality.witnesses import Doubt, Limbs, Reading

if TYPE_CHECKING:
    from sidemark.evaluation.results import Evaluation
    from sidemark.vision.fracture import Fracture

_REMARKS = {
    Doubt.CLASSIFIER_ONLY: "by the classifier",
    Doubt.CLASSIFIER_DIFFERS: "the classifier differs",
    Doubt.OVERRULED: "overruling a letter of the other side",
}
_LIMBS = {Limbs.ONE: "one limb", Limbs.BOTH: "both sides", Limbs.UNCLEAR: "limbs unclear"}


def read(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH", help="DICOM, PNG, JPEG or TIFF files, or folders."),
    ],
    json: Json = False,
    fracture: Annotated[
        bool, typer.Option("--fracture", help="Add the chance of a fracture, for research only.")
    ] = False,
    overlay: Annotated[
        Path | None, option("DIR", "Write each as a PNG: markers boxed, or 'no marker read'.")
    ] = None,
    alphabet: Letters = Alphabet.L_R,
    model: ModelFolder = None,
    method: ReadingMethod = None,
    workers: WorkerCount = None,
) -> None:
    """Read the side marker and the anatomy on each image.

    It says what each image shows, whatever its header claims. Folders are searched, and other files
    in them, such as DICOMDIR and reports, are passed over. Each file is read by itself, so only
    `audit` sees a marker in a separate presentation state.
    """
    found = failed = False
    with showing_progress(resumable=False) as progress:
        for result in sidemark.read_images(
            *paths,
            model=model,
            alphabet=alphabet,
            method=method,
            fracture=fracture,
            overlays=overlay,
            workers=workers,
            progress=progress,
        ):
            found = True
            if json:
                print_json(result.as_json())
            elif result.reading:
                say(f"{result.path}: {_reading_in_words(result.reading)}")
                if result.fracture:
                    say(f"  fracture: {_chance_in_words(result.fracture)}")
                if result.overlay:
                    say(f"  picture: {result.overlay}")
            if result.error:
                complain(f"{result.path}: {result.error}")
                failed = True
    if not found:
        complain("no DICOM, PNG, JPEG or TIFF files were found")
    raise typer.Exit(1 if failed else 0)


def train(
    recipe: Annotated[
        str, typer.Argument(metavar="RECIPE", help="A recipe file, or a built-in recipe's name.")
    ],
    labels: Annotated[Path, option("FILE.csv", "The label table.")],
    output: Annotated[Path, option("DIR", "The model folder to write.")],
    base: Annotated[
        Path | None,
        option("DIR", "The model to keep untrained parts from, if not the shipped one."),
    ] = None,
) -> None:
    """Train and calibrate a model from a label table.

    It needs the `train` extra. What RECIPE does not train comes from the model --base, or else from
    the shipped one. Run it again to carry on after a stop.
    """
    job = sidemark.train  # Lightning sets up its logging as it is imported
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("timm").setLevel(logging.ERROR)  # it warns of each layer that is cut off
    logging.getLogger("sidemark").setLevel(logging.INFO)
    model = job(recipe, labels, output, base)
    say(f"The model is in {model.folder}. Use it with --model.")


def evaluate(
    labels: Annotated[Path, option("FILE.csv", "The label table.")],
    predictions: Annotated[Path, option("FILE.jsonl", "What read --json or audit --json printed.")],
    json: JsonObject = False,
    report: Report = None,
    outcome: Annotated[
        str, option("COLUMN", "The column to score, against the field of that name.")
    ] = "marker",
    truth: Annotated[
        str | None, option("COLUMN", "The column of labels.  [default: the one of --outcome]")
    ] = None,
    split: Annotated[
        list[str] | None,
        option("NAME", "A split to score. May be repeated.  [default: test and external]"),
    ] = None,
    where: Annotated[
        list[str] | None,
        option(
            "COLUMN=VALUE",
            "Score only the rows with this value. If it is repeated, a row needs one of the "
            "values of each column named.",
        ),
    ] = None,
    skip_missing: Annotated[
        bool, typer.Option("--skip-missing", help="Go on though a labelled image is missing.")
    ] = False,
    threshold: Annotated[
        float, option("P", "The probability from which an outcome is yes.")
    ] = DEFAULT_THRESHOLD,
    bound: Annotated[
        float, option("RATE", "The wrong-side rate to be shown, as a fraction.")
    ] = DEFAULT_BOUND,
    summary_only: SummaryOnly = False,
    pictures: Annotated[
        int, option("N", "Errors to show with pictures.", min=0, max=10_000)
    ] = DEFAULT_PICTURES,
    model: Annotated[
        Path | None,
        option("DIR", "The model that predicted, for activation maps.  [default: the shipped one]"),
    ] = None,
    draw_review: Annotated[
        Path | None,
        option("FILE.csv", "Write a sheet for manual review, and its pictures as FILE.html."),
    ] = None,
    sample: Annotated[
        int, option("N", "Errors to draw, and as many agreements.", min=1, max=3000)
    ] = DEFAULT_SAMPLE,
    review: Annotated[
        Path | None, option("FILE.csv", "Revise the accuracy by a sheet that was filled in.")
    ] = None,
    workers: WorkerCount = None,
) -> None:
    """Score predictions against a label table.

    It needs the `evaluate` extra.
    """
    check_report(report, summary_only)
    conditions: dict[str, list[str]] = {}
    for condition in where or ():
        column, equals, value = condition.partition("=")
        if not (equals and column.strip()):
            raise SettingError("--where must be COLUMN=VALUE")
        conditions.setdefault(column, []).append(value)
    with showing_progress(resumable=False) as progress:
        result = sidemark.evaluate(
            labels,
            predictions,
            outcome=outcome,
            truth=truth,
            splits=split or (),
            where=conditions,
            skip_missing=skip_missing,
            threshold=threshold,
            bound=bound,
            report=report,
            summary_only=summary_only,
            pictures=pictures,
            model=model,
            draw_review=draw_review,
            sample=sample,
            review=review,
            workers=workers,
            progress=progress,
        )
    from sidemark.evaluation.cases import some_of
    from sidemark.evaluation.job import review_page_of

    if json:
        print_json(result.as_json())
    else:
        for line in _scores_in_words(result):
            say(line)
    for notice in result.notices:
        say(f"Note: {notice}", aside=True)
    if missing := result.left_out.no_prediction:
        say(f"No prediction: {some_of(missing)}", aside=True)
    if report:
        say(f"Report: {report}", aside=json)
    if draw_review:
        pictured = review_page_of(draw_review)
        say(f"Fill in {draw_review} from {pictured}, then give it with --review.", aside=json)


def _scores_in_words(result: "Evaluation") -> Iterator[str]:
    from sidemark.evaluation import wording
    from sidemark.evaluation.labels import MARKER, YES
    from sidemark.evaluation.wording import area, in_words, percent

    splits = f" in {' and '.join(result.splits)}" if result.splits else ""
    images = counted(result.images, "image")
    where = " and ".join(f"{name} is {' or '.join(each)}" for name, each in result.where.items())
    rows = f"{splits} where {where}" if where else splits
    against = "" if result.truth == result.outcome else f" against {result.truth}"
    yield f"Scored {result.outcome}{against} on {images}{rows}, with 95% intervals."
    yield f"Accuracy: {in_words(result.overall)}"
    yes_or_no = result.threshold is not None
    if yes_or_no:
        yield from wording.rates_in_words(result.rates[YES])
    for name, share in () if yes_or_no else result.per_class.items():
        answers = (f"{n:,} as {to}" for to, n in result.confusion[name].items() if n and to != name)
        yield f"  {name}: {', '.join([in_words(share), *answers])}"
    by_class = result.outcome != MARKER and not yes_or_no
    for name, curve in list(result.roc.items())[: None if by_class else 1]:
        if curve:
            of = f" of {name}" if by_class else ""
            yield f"AUC{of}: {wording.curve_in_words(curve)}"
    for rule, scores in result.studies.items():
        yield f"Studies, by {wording.RULES[rule].lower()}: {in_words(scores.overall)}"
        if yes_or_no:
            yield from wording.rates_in_words(scores.rates[YES])
            if curve := scores.roc[YES]:
                yield f"  AUC: {wording.curve_in_words(curve)}"
    if result.baseline:
        yield f"Recorded header: {in_words(result.baseline.header.overall)}"
        yield f"  the reader, on those images: {in_words(result.baseline.reader.overall)}"
    if result.detector:
        yield f"Boxes: mAP {area(result.detector.map_50)} at IoU 0.5"
    for name, bound in result.wrong_side.items():
        yield f"{wording.BOUNDS[name]}: {wording.what_is_shown(bound)}."
        yield f"  {wording.what_is_needed(bound)}"
    if review := result.review:
        yield f"Reviewed errors that were right: {in_words(review.errors_overturned)}"
        yield f"Reviewed agreements that were right: {in_words(review.agreements_upheld)}"
        if review.revised_by_errors is not None:
            yield f"Accuracy revised by the errors alone: {percent(review.revised_by_errors)}"
        if revised := review.revised:
            spread = wording.interval(revised.low, revised.high)
            yield f"Accuracy revised by both: {percent(revised.accuracy)} ({spread})"


def _reading_in_words(reading: Reading) -> str:
    anatomy = reading.anatomy
    shows = f"{anatomy.body_part}, {_LIMBS[anatomy.limbs]}, {anatomy.view}"
    if anatomy.side:
        shows += f"; the bones suggest {anatomy.side} ({anatomy.side_confidence:.3f})"
    if reading.side is None:
        return f"unknown (no marker read); {shows}"
    notes = [f"confidence {reading.confidence:.3f}"]
    notes += ["mirrored"] * any(marker.mirrored for marker in reading.standing)
    doubts = {marker.doubt for marker in reading.markers}
    notes += [remark for doubt, remark in _REMARKS.items() if doubt in doubts]
    return f"{reading.side} ({', '.join(notes)}); {shows}"


def _chance_in_words(fracture: "Fracture") -> str:
    if not fracture.applies:
        return "not assessed, since this looks like a chest or abdomen"
    return f"probability {fracture.probability:.3f} (for research, not for diagnosis)"
