"""From a recipe and a label table to a model folder."""

import glob
import hashlib
import logging
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from torch import nn

from sidemark.dicom.radiograph import Gray
from sidemark.errors import SidemarkError
from sidemark.training.calibration import UNCALIBRATED, calibrate
from sidemark.training.export import export_network, write_manifest
from sidemark.training.glyphs import Typeface, typefaces
from sidemark.training.images import load_images
from sidemark.training.labels import Example, LabelError, hold_out, read_labels
from sidemark.training.limb_scenes import LimbScenes
from sidemark.training.marker_scenes import MarkerScenes
from sidemark.training.recipe import Recipe, RecipeError, read_recipe
from sidemark.training.rounds import new_networks, train_anatomy, train_markers
from sidemark.vision.model import Model
from sidemark.vision.reader import Reader

log = logging.getLogger(__name__)

Images = list[tuple[Example, Gray]]


def train(recipe: str | Path, labels: str | Path, output: str | Path) -> Model:
    """Train, calibrate and write a model folder. Called again, it carries on where it stopped."""
    plan, table, folder = read_recipe(recipe), Path(labels), Path(output)
    examples = hold_out(read_labels(table), plan.validation_share)
    faces = load_faces(plan)
    learn, validation = (load_images(part) for part in examples)
    _check_enough(table, learn, "to learn from")
    _check_enough(table, validation, "held out for calibration")
    log.info("learning from %d images, calibrating on %d", len(learn), len(validation))
    networks = new_networks(plan)
    checkpoints = _claim(folder, plan, table)
    scenes = MarkerScenes(learn, faces)
    train_markers(networks["finder"], networks["reader"], plan, learn, scenes, checkpoints)
    train_anatomy(networks["anatomy"], plan, LimbScenes(learn), checkpoints)
    return write_model(networks, plan, learn, validation, faces, folder)


def load_faces(recipe: Recipe) -> list[Typeface]:
    files: set[Path] = set()
    for pattern in recipe.fonts:
        if not (found := glob.glob(pattern, recursive=True)):  # noqa: PTH207
            raise RecipeError(
                f"no font matches {pattern}; install it, or take it out of the recipe"
            )
        files.update(map(Path, found))
    return typefaces(sorted(files))


def write_model(
    networks: Mapping[str, nn.Module],
    recipe: Recipe,
    learn: Images,
    validation: Images,
    faces: list[Typeface],
    folder: Path,
) -> Model:
    sizes = {"finder": None, "reader": recipe.reader.size, "anatomy": recipe.anatomy.size}
    for name, network in networks.items():
        export_network(network, sizes[name], folder / f"{name}.onnx")
    about = {
        "licence": recipe.licence,
        "training_data": {
            "learned_from": Counter(example.source for example, _ in learn),
            "calibrated_on": Counter(example.source for example, _ in validation),
        },
        "recipe": recipe.model_dump(exclude={"licence"}),
    }
    # Until calibration ends, the folder holds thresholds that let next to nothing through.
    write_manifest(folder, recipe.preprocessing, UNCALIBRATED, about)
    log.info("calibrating")
    calibration = calibrate(
        Reader(Model.open(folder)),
        validation,
        MarkerScenes(validation, faces),
        LimbScenes(validation),
        recipe.simulated_validation,
        np.random.default_rng(recipe.seed),
    )
    write_manifest(folder, recipe.preprocessing, calibration, about)
    return Model.open(folder)


def _check_enough(table: Path, images: Images, purpose: str) -> None:
    examples = [example for example, _ in images]
    if not any(example.boxes or example.marker == "none" for example in examples):
        raise LabelError(f"{table}: no image {purpose} has 'boxes' or the marker 'none'")
    if not any(example.body_part and example.limbs for example in examples):
        raise LabelError(f"{table}: no image {purpose} has a 'body_part' and 'limbs'")


def _claim(folder: Path, recipe: Recipe, table: Path) -> Path:
    """The folder for checkpoints, which only the run that began them may carry on."""
    checkpoints = folder / "checkpoints"
    run = hashlib.sha256(recipe.model_dump_json().encode() + table.read_bytes()).hexdigest()
    mark = checkpoints / f"{run[:16]}.run"
    try:
        if not mark.exists() and folder.exists() and any(folder.iterdir()):
            cause = "it is not empty, and was not started with this recipe and table"
            raise SidemarkError(f"{folder}: {cause}; choose another folder")
        checkpoints.mkdir(parents=True, exist_ok=True)
        mark.touch()
    except OSError as error:
        raise SidemarkError(f"{folder}: {error.strerror}") from None
    return checkpoints
