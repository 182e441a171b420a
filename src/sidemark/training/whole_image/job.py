"""Trains each backbone of a recipe, and writes the best as a model folder."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sidemark.common.files import file_digest
from sidemark.common.tables import TableError
from sidemark.laterality.witnesses import Method
from sidemark.training.labels import (
    Example,
    hold_out,
    load_images,
    read_labels,
    refuse_missing_images,
)
from sidemark.training.loop import ERROR, Lesson, Record, fit, mean_loss, write_records
from sidemark.training.marker_scenes import MarkerScenes, is_background
from sidemark.training.model_folder import (
    Workspace,
    export_network,
    inherit,
    restore,
    write_manifest,
)
from sidemark.training.real_places import labelled_places
from sidemark.training.recipe_parts import RecipeError
from sidemark.training.whole_image import lessons
from sidemark.training.whole_image.lessons import (
    letter_lesson,
    letter_schedule,
    whole_image_schedule,
)
from sidemark.training.whole_image.network import Head, OutcomeNetwork
from sidemark.training.whole_image.recipe import WholeImageRecipe
from sidemark.training.whole_image.samples import CLASSES, Images, Samples, label_of, remarked
from sidemark.vision.model import Model, verified
from sidemark.vision.whole_image import framed, network_input

log = logging.getLogger(__name__)

_MOST_FOR_THE_MEAN = 1000
_TYPICAL_IMAGES = 48
_MOST_SIMULATED_TO_VALIDATE = 200
_LETTER_VALIDATION = 12


def train_whole_image(recipe: WholeImageRecipe, workspace: Workspace) -> Model:
    examples = read_labels(workspace.table, fractures="fracture" in recipe.outcomes)
    parts = hold_out(examples, recipe.validation_share)
    tested = [example for example in examples if recipe.test and example.split == "test"]
    refuse_missing_images(workspace.table, [*parts[0], *parts[1], *tested])
    outcomes = _learnable(recipe, workspace.table, *parts)
    scenes = MarkerScenes([], recipe.faces())
    learn, validation = (_labelled(part, recipe, outcomes) for part in parts)
    if not (learn and validation):
        raise TableError(f"{workspace.table}: too few of its images can be read")
    log.info("learning from %d images, validating on %d", len(learn), len(validation))
    held_out = validation + _simulated(validation, recipe, scenes)
    classes = {outcome: CLASSES[outcome] for outcome in outcomes}
    mean = _inputs(learn, recipe, _MOST_FOR_THE_MEAN).mean(0)
    # All are made first, so that a wrong name does not show only after hours.
    networks = {name: OutcomeNetwork(recipe, name, classes, mean) for name in recipe.backbones}
    role = "fracture" if outcomes == ["fracture"] else "classifier"
    if recipe.from_base:
        for network in networks.values():
            _start_from(workspace.base, role, network, _inputs(learn, recipe, _TYPICAL_IMAGES))
    checkpoints = workspace.claim(recipe)

    if recipe.letter_steps and "side" in outcomes:
        _teach_letters(networks, recipe, outcomes.index("side"), (learn, validation), checkpoints)
    samples = Samples(learn, recipe, outcomes, scenes)
    records = {
        name: fit(
            network,
            Lesson(samples.draw, lessons.outcome_loss),
            lambda net: lessons.figures(lessons.score(net, held_out, recipe.framing, outcomes)),
            whole_image_schedule(recipe, samples.steps),
            checkpoints / f"{name}.ckpt",
            [recipe.seed],
        )
        for name, network in networks.items()
    }
    best = min(records, key=lambda name: records[name][ERROR])
    network = networks[best]
    threshold = _calibrate(network, recipe, outcomes, learn, held_out)
    rows = [_row(name, "validation", record) for name, record in records.items()]
    if testing := _labelled(tested, recipe, outcomes):
        scored = lessons.score(network, testing, recipe.framing, outcomes)
        rows.append(_row(best, "test", lessons.figures(scored)))
    write_records(rows, workspace.folder / "backbones.csv")

    file = workspace.folder / f"{role}.onnx"
    # A base's own fracture network would answer in place of the head that was just trained.
    manifest = inherit(workspace, but={role, *{"fracture"} & {*outcomes}})
    export_network(network, recipe.framing.crop, file)
    manifest["whole_image"][role] = {
        "framing": asdict(recipe.framing),
        "classes": classes,
        "threshold": threshold,
        "sha256": file_digest(file),
        "backbone": best,
        "licence": recipe.licence,
        "training_data": {
            "learned_from": Counter(example.source for example, _ in learn),
            "calibrated_on": Counter(example.source for example, _ in validation),
        },
        "recipe": recipe.model_dump(exclude={"licence"}),
    }
    if role == "fracture":
        manifest["method"] = workspace.base.method
    elif "side" in outcomes:
        manifest["method"] = Method.CLASSIFIER
    return write_manifest(workspace.folder, manifest)


def _start_from(base: Model, role: str, network: OutcomeNetwork, typical: Tensor) -> None:
    spec = base.whole_image.get(role)
    if not spec or spec.classes != network.classes:
        raise RecipeError(f"from_base: {base.folder} has no {role} network with these outcomes")
    restore(network, verified(base.folder / f"{role}.onnx", spec.sha256), typical.numpy())


def _teach_letters(
    networks: Mapping[str, OutcomeNetwork],
    recipe: WholeImageRecipe,
    head: int,
    parts: tuple[Images, Images],
    checkpoints: Path,
) -> None:
    if not all(any(is_background(example) for example, _ in part) for part in parts):
        log.warning("too few images have 'boxes' or the marker 'none', so letter_steps is left out")
        return
    faces = recipe.faces()
    taught, held_out = (
        letter_lesson(MarkerScenes(part, faces), labelled_places(part), head) for part in parts
    )
    validate = mean_loss(held_out, min(_LETTER_VALIDATION, recipe.letter_steps), [recipe.seed, 2])
    for name, network in networks.items():
        checkpoint = checkpoints / f"{name}-letters.ckpt"
        fit(network, taught, validate, letter_schedule(recipe), checkpoint, [recipe.seed, 1])


def _learnable(
    recipe: WholeImageRecipe, table: Path, learn: list[Example], validation: list[Example]
) -> list[str]:
    """Lists the recipe's outcomes that the table has labels for."""
    outcomes: list[str] = []
    causes = []
    for outcome in dict.fromkeys(recipe.outcomes):
        column = "marker" if outcome == "side" else outcome
        simulated = outcome == "side" and recipe.simulated and any(map(is_background, learn))
        if not simulated and len({label_of(example, outcome) for example in learn} - {None}) < 2:
            causes.append(f"the rows to learn from have fewer than two values of '{column}'")
        elif not any(label_of(example, outcome) for example in validation):
            causes.append(f"no row held out for validation has a '{column}'")
        else:
            outcomes.append(outcome)
    if not outcomes:
        raise TableError(f"{table}: {'; '.join(causes)}")
    for cause in causes:
        log.warning("%s: %s, so that head is left out", table, cause)
    if "side" in outcomes and not any(is_background(row) for row in learn):
        cause = "no row to learn from has 'boxes' or the marker 'none'"
        log.warning("%s: %s, so the network will give a side to unmarked images", table, cause)
    return outcomes


def _labelled(examples: list[Example], recipe: WholeImageRecipe, outcomes: Sequence[str]) -> Images:
    useful = [row for row in examples if any(label_of(row, outcome) for outcome in outcomes)]
    return load_images(useful, 2 * recipe.size)


def _simulated(images: Images, recipe: WholeImageRecipe, scenes: MarkerScenes) -> Images:
    """Simulates markers, since real ones alone reward telling the side from the hospital."""
    markable = [image for image in images if is_background(image[0])]
    count = min(_MOST_SIMULATED_TO_VALIDATE, round(len(markable) * recipe.simulated))
    rng = np.random.default_rng(recipe.seed)
    chosen = (markable[int(n)] for n in rng.permutation(len(markable))[:count])
    return [remarked(example, pixels, scenes, rng) for example, pixels in chosen]


def _inputs(images: Images, recipe: WholeImageRecipe, most: int) -> Tensor:
    some, framing = images[:: -(-len(images) // most)], recipe.framing
    return torch.as_tensor(np.stack([network_input(framed(p, framing), framing) for _, p in some]))


def _calibrate(
    network: OutcomeNetwork,
    recipe: WholeImageRecipe,
    outcomes: list[str],
    learn: Images,
    held_out: Images,
) -> float | None:
    """Gives the ensemble's threshold."""
    scored = lessons.score(network, held_out, recipe.framing, outcomes)
    for outcome, head in zip(outcomes, network.heads, strict=True):
        assert isinstance(head, Head)
        prior = torch.zeros(len(CLASSES[outcome]))
        # Balanced sides are wanted, whatever a table's mix. Balanced fractures are not.
        if outcome == recipe.balance == "fracture":
            counts = Counter(label_of(example, outcome) for example, _ in learn)
            prior = torch.tensor([counts[name] + 1 for name in CLASSES[outcome]]).log()
        if outcome in scored:
            lessons.calibrate(head, scored[outcome], prior)
    if "side" not in outcomes:
        return None
    side = lessons.score(network, held_out, recipe.framing, outcomes).get("side")
    return lessons.ensemble_threshold(side) if side else 1.0


def _row(backbone: str, split: str, record: Record) -> dict[str, object]:
    shares = {k: round(v, 4) for k, v in record.items() if k.endswith(("_accuracy", "_auroc"))}
    log.info("%s, %s: %s", backbone, split, ", ".join(f"{k} {v}" for k, v in shares.items()))
    return {"backbone": backbone, "split": split, **shares}
