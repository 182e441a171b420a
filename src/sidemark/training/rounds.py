"""Trains the networks in rounds, each starting from the last one's weights."""

import logging
from pathlib import Path

import numpy as np
import torch
from torch import nn

from sidemark.dicom.radiograph import Gray
from sidemark.training import anatomy_loss, reader_loss
from sidemark.training.finder_loss import finder_loss
from sidemark.training.labels import Example
from sidemark.training.limb_scenes import LimbScenes
from sidemark.training.loop import fit
from sidemark.training.marker_scenes import MarkerScenes
from sidemark.training.mining import Mined, Miner
from sidemark.training.networks import Classifier, Finder
from sidemark.training.real_places import Places, labelled_places
from sidemark.training.recipe import BackbonePlan, Recipe, RecipeError

log = logging.getLogger(__name__)

_FINDER, _READER, _ANATOMY, _MINING = range(4)
"""Each has its own stream of random numbers."""


def new_networks(recipe: Recipe) -> dict[str, nn.Module]:
    torch.manual_seed(recipe.seed)
    return {
        "finder": Finder(),
        "reader": _classifier(recipe, recipe.reader, [*reader_loss.HEADS.values()], centred=True),
        "anatomy": _classifier(
            recipe, recipe.anatomy, [*map(len, anatomy_loss.HEADS.values())], centred=False
        ),
    }


def train_markers(
    finder: nn.Module,
    reader: nn.Module,
    recipe: Recipe,
    images: list[tuple[Example, Gray]],
    scenes: MarkerScenes,
    checkpoints: Path,
) -> None:
    """Each round learns from the mistakes that the round before it makes on the real images."""
    mined = Mined(labelled_places(images), Places([], []), Places([], []))
    for number in range(1, max(len(recipe.finder.rounds), len(recipe.reader.rounds)) + 1):
        if number > 1:
            mined = mine(finder, reader, recipe, images, number)
        finder_round(finder, recipe, scenes, mined, number, checkpoints)
        if number == 1:
            mined = mine(finder, None, recipe, images, number)
        reader_round(reader, recipe, scenes, mined, number, checkpoints)


def mine(
    finder: nn.Module,
    reader: nn.Module | None,
    recipe: Recipe,
    images: list[tuple[Example, Gray]],
    number: int,
) -> Mined:
    log.info("round %d: looking for mistakes in %d images", number, len(images))
    miner = Miner(finder, reader, recipe.lens, recipe.preprocessing.pyramid, _has_bfloat16())
    return miner.mine(images, np.random.default_rng([recipe.seed, _MINING, number]))


def finder_round(
    finder: nn.Module, recipe: Recipe, scenes: MarkerScenes, mined: Mined, number: int, folder: Path
) -> None:
    plan = recipe.finder
    if number <= len(plan.rounds):
        places = mined.letters, mined.fooled_finder
        loss = finder_loss(scenes, *places, plan.batch, bfloat16=_has_bfloat16())
        seed = [recipe.seed, _FINDER, number]
        fit(finder, loss, plan.rounds[number - 1], folder / f"finder-{number}.pt", seed)


def reader_round(
    reader: nn.Module, recipe: Recipe, scenes: MarkerScenes, mined: Mined, number: int, folder: Path
) -> None:
    plan = recipe.reader
    if number <= len(plan.rounds):
        places = mined.letters, mined.fooled_reader
        loss = reader_loss.reader_loss(
            scenes, *places, recipe.lens, plan.batch, bfloat16=_has_bfloat16()
        )
        seed = [recipe.seed, _READER, number]
        fit(reader, loss, plan.rounds[number - 1], folder / f"reader-{number}.pt", seed)


def train_anatomy(
    network: nn.Module, recipe: Recipe, scenes: LimbScenes, checkpoints: Path
) -> None:
    loss = anatomy_loss.anatomy_loss(scenes, recipe.anatomy.size, recipe.anatomy.batch)
    for number, plan in enumerate(recipe.anatomy.rounds, 1):
        fit(
            network,
            loss,
            plan,
            checkpoints / f"anatomy-{number}.pt",
            [recipe.seed, _ANATOMY, number],
        )


def _classifier(
    recipe: Recipe, plan: BackbonePlan, heads: list[int], *, centred: bool
) -> Classifier:
    torch.manual_seed(recipe.seed)
    try:
        network = Classifier(plan.backbone, plan.stage, heads, pretrained=True, centred=centred)
    except (RuntimeError, OSError) as error:
        raise RecipeError(f"the backbone '{plan.backbone}' cannot be loaded: {error}") from None
    network.freeze(plan.frozen)
    return network


def _has_bfloat16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
