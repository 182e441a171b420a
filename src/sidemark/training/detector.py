"""Trains the detector's networks, calibrates them and writes them as a model folder."""

import logging
from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from torch import nn

from sidemark.dicom.radiograph import Gray
from sidemark.training.calibration import UNCALIBRATED, calibrate_markers, one_limb_threshold
from sidemark.training.detector_recipe import DetectorRecipe
from sidemark.training.glyphs import Typeface
from sidemark.training.labels import (
    Example,
    TableError,
    hold_out,
    load_images,
    read_labels,
    refuse_missing_images,
)
from sidemark.training.limb_scenes import LimbScenes
from sidemark.training.losses import ANATOMY_CLASSES
from sidemark.training.marker_scenes import MarkerScenes, is_background
from sidemark.training.model_folder import (
    Workspace,
    export_network,
    inherit,
    restore,
    write_manifest,
)
from sidemark.training.networks import average
from sidemark.training.rounds import (
    NO_SIDE,
    calibrate_side,
    new_networks,
    train_anatomy,
    train_markers,
    typical_inputs,
)
from sidemark.vision.letters import LETTERS
from sidemark.vision.model import Model
from sidemark.vision.reader import Reader

log = logging.getLogger(__name__)

Images = list[tuple[Example, Gray]]


def train_detector(plan: DetectorRecipe, workspace: Workspace) -> Model:
    table = workspace.table
    examples = hold_out(read_labels(table), plan.validation_share)
    refuse_missing_images(table, [*examples[0], *examples[1]])
    faces = plan.faces()
    learn, validation = (load_images(part) for part in examples)
    _check_enough(table, learn, "to learn from")
    _check_enough(table, validation, "held out for calibration")
    log.info("learning from %d images, calibrating on %d", len(learn), len(validation))
    if plan.anatomy and not (_shows_anatomy(learn) and _shows_anatomy(validation)):
        log.warning("too few images have 'body_part' and 'limbs': the base's anatomy network stays")
        plan = plan.model_copy(update={"anatomy": None})
    networks = new_networks(plan)
    if plan.from_base:
        for name, typical in typical_inputs(plan, learn, faces).items():
            restore(networks[name], workspace.base.folder / f"{name}.onnx", typical)
    checkpoints = workspace.claim(plan)
    started = {name: deepcopy(networks[name]) for name in ("finder", "reader") if plan.base_share}
    train_markers(networks, plan, learn, validation, faces, checkpoints)
    for name, network in started.items():
        average(networks[name], network, plan.base_share)
    if plan.anatomy:
        train_anatomy(networks["anatomy"], plan, learn, validation, checkpoints)
    return write_model(networks, plan, learn, validation, faces, workspace)


def write_model(
    networks: Mapping[str, nn.Module],
    recipe: DetectorRecipe,
    learn: Images,
    validation: Images,
    faces: list[Typeface],
    workspace: Workspace,
) -> Model:
    folder, manifest = workspace.folder, inherit(workspace, but=networks)
    base = workspace.base
    preprocessing = recipe.preprocessing(base.preprocessing)
    sizes = {"finder": None, "reader": recipe.reader.size, "anatomy": preprocessing.anatomy_size}
    typical = typical_inputs(recipe, learn, faces) if recipe.int8 else {}
    for name, network in networks.items():
        export_network(network, sizes[name], folder / f"{name}.onnx", typical.get(name))
    manifest.pop("adaptations", None)  # they were of the networks that are now replaced
    manifest |= {
        "preprocessing": asdict(preprocessing),
        "classes": {
            **base.classes,
            "letter": LETTERS,
            **(ANATOMY_CLASSES if recipe.anatomy else {}),
        },
        "licence": recipe.licence,
        "training_data": {
            "learned_from": Counter(example.source for example, _ in learn),
            "calibrated_on": Counter(example.source for example, _ in validation),
        },
        "recipe": recipe.model_dump(exclude={"licence"}),
    }
    if recipe.anatomy:
        manifest["anatomy_side"] = asdict(NO_SIDE)
    # Until calibration ends, the folder holds thresholds that let next to nothing through.
    model = write_manifest(folder, manifest | {"calibration": asdict(UNCALIBRATED)})
    log.info("calibrating")
    reader, count = Reader(model), recipe.simulated_validation
    rng, one_limb = np.random.default_rng(recipe.seed), base.calibration.one_limb
    markers = calibrate_markers(reader, validation, MarkerScenes(validation, faces), count, rng)
    if recipe.anatomy:
        scenes = LimbScenes(validation)
        one_limb = one_limb_threshold(reader, validation, scenes, count, rng)
        manifest["anatomy_side"] = asdict(calibrate_side(reader.anatomy, scenes))
    calibration = replace(markers, one_limb=one_limb)
    return write_manifest(folder, manifest | {"calibration": asdict(calibration)})


def _check_enough(table: Path, images: Images, purpose: str) -> None:
    if not any(is_background(example) for example, _ in images):
        raise TableError(f"{table}: no image {purpose} has 'boxes' or the marker 'none'")


def _shows_anatomy(images: Images) -> bool:
    return any(example.body_part and example.limbs for example, _ in images)
