"""Trains the networks in rounds, each starting from the last one's weights."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from sidemark.dicom.radiograph import Gray
from sidemark.training import anatomy_loss, reader_loss
from sidemark.training.finder_loss import finder_loss
from sidemark.training.labels import Example
from sidemark.training.limb_scenes import LimbScenes
from sidemark.training.loop import Loss, fit, is_finished
from sidemark.training.marker_scenes import MarkerScenes
from sidemark.training.mining import Mined, Miner
from sidemark.training.networks import Classifier, Finder
from sidemark.training.recipe import BackbonePlan, Recipe, RecipeError

log = logging.getLogger(__name__)

_STREAMS = ("finder", "reader", "anatomy", "mining")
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
    fast = bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def mine(judge: nn.Module | None, number: int) -> Mined:
        last = "reader" if number <= len(recipe.reader.rounds) else "finder"
        plan = getattr(recipe, last).rounds[number - 1]
        if is_finished(plan, _checkpoint(checkpoints, last, number)):
            return Mined.from_labels(images)  # the round only has its weights to load
        log.info("round %d: looking for mistakes in %d images", number, len(images))
        miner = Miner(finder, judge, recipe.lens, recipe.preprocessing.pyramid, fast)
        return miner.mine(images, np.random.default_rng(_seed(recipe, "mining", number)))

    for number in range(1, max(len(recipe.finder.rounds), len(recipe.reader.rounds)) + 1):
        mined = Mined.from_labels(images) if number == 1 else mine(reader, number)
        places = mined.letters, mined.fooled_finder
        loss = partial(finder_loss, scenes, *places, bfloat16=fast)
        _fit_round("finder", finder, loss, recipe, number, checkpoints)
        if number == 1:
            mined = mine(None, number)
        places = mined.letters, mined.fooled_reader
        loss = partial(reader_loss.reader_loss, scenes, *places, recipe.lens, bfloat16=fast)
        _fit_round("reader", reader, loss, recipe, number, checkpoints)


def train_anatomy(
    network: nn.Module, recipe: Recipe, scenes: LimbScenes, checkpoints: Path
) -> None:
    loss = partial(anatomy_loss.anatomy_loss, scenes, recipe.anatomy.size)
    for number in range(1, len(recipe.anatomy.rounds) + 1):
        _fit_round("anatomy", network, loss, recipe, number, checkpoints)


def _fit_round(
    name: str,
    network: nn.Module,
    loss_for_batch: Callable[[int], Loss],
    recipe: Recipe,
    number: int,
    checkpoints: Path,
) -> None:
    """A network whose recipe has fewer rounds sits this one out."""
    plan = getattr(recipe, name)
    if number <= len(plan.rounds):
        this, checkpoint = plan.rounds[number - 1], _checkpoint(checkpoints, name, number)
        loss = loss_for_batch(this.batch or plan.batch)
        fit(network, loss, this, checkpoint, _seed(recipe, name, number))


def _checkpoint(checkpoints: Path, name: str, number: int) -> Path:
    return checkpoints / f"{name}-{number}.pt"


def _seed(recipe: Recipe, stream: str, number: int) -> list[int]:
    return [recipe.seed, _STREAMS.index(stream), number]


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
