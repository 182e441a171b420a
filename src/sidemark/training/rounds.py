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
from sidemark.training.loop import Loss, fit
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
        log.info("round %d: looking for mistakes in %d images", number, len(images))
        miner = Miner(finder, judge, recipe.lens, recipe.preprocessing.pyramid, fast)
        return miner.mine(images, np.random.default_rng(_seed(recipe, "mining", number)))

    for number in range(1, max(len(recipe.finder.rounds), len(recipe.reader.rounds)) + 1):
        mined = Mined.from_labels(images) if number == 1 else mine(reader, number)
        places = mined.letters, mined.fooled_finder
        loss = finder_loss(scenes, *places, recipe.finder.batch, bfloat16=fast)
        _fit_round("finder", finder, loss, recipe, number, checkpoints)
        if number == 1:
            mined = mine(None, number)
        places = mined.letters, mined.fooled_reader
        loss = reader_loss.reader_loss(
            scenes, *places, recipe.lens, recipe.reader.batch, bfloat16=fast
        )
        _fit_round("reader", reader, loss, recipe, number, checkpoints)


def train_anatomy(
    network: nn.Module, recipe: Recipe, scenes: LimbScenes, checkpoints: Path
) -> None:
    loss = anatomy_loss.anatomy_loss(scenes, recipe.anatomy.size, recipe.anatomy.batch)
    for number in range(1, len(recipe.anatomy.rounds) + 1):
        _fit_round("anatomy", network, loss, recipe, number, checkpoints)


def _fit_round(
    name: str, network: nn.Module, loss: Loss, recipe: Recipe, number: int, checkpoints: Path
) -> None:
    """A network whose recipe has fewer rounds sits this one out."""
    rounds = getattr(recipe, name).rounds
    if number <= len(rounds):
        checkpoint = checkpoints / f"{name}-{number}.pt"
        fit(network, loss, rounds[number - 1], checkpoint, _seed(recipe, name, number))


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
