"""Fine-tunes the finder and the reader in rounds, each locating more letters than the last."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from sidemark.errors import SidemarkError
from sidemark.training.adaptation.graph import GraphNetwork
from sidemark.training.adaptation.lessons import lessons
from sidemark.training.adaptation.locating import Images, Locator
from sidemark.training.adaptation.recipe import AdaptationRecipe
from sidemark.training.finder_loss import finder_lesson
from sidemark.training.glyphs import Typeface
from sidemark.training.marker_scenes import MarkerScenes, is_background
from sidemark.training.mining import Miner
from sidemark.training.reader_loss import reader_lesson
from sidemark.training.real_places import Places, labelled_places
from sidemark.training.rounds import fit_round, seed_of
from sidemark.vision.model import Model

log = logging.getLogger(__name__)

_REAL_SHARE = 0.25
"""Of a batch. Most of the rest is simulated as in first training, so that it is not forgotten."""
_FAINTEST, _FAINTEST_ONCE_TUNED = 0.05, 0.4
"""Chances of a letter. Tuning on the other images' likenesses makes them too easy a comparison."""


def tune(
    base: Model,
    recipe: AdaptationRecipe,
    learn: Images,
    validation: Images,
    faces: list[Typeface],
    checkpoints: Path,
) -> tuple[Model, MarkerScenes]:
    """The tuned model, and scenes on the images that it did not learn from.

    Its networks lie among the checkpoints with no manifest, so that nothing else can open it.
    """
    finder, reader = (GraphNetwork(base.folder / name) for name in ("finder.onnx", "reader.onnx"))
    tuned, locator = replace(base, folder=checkpoints), Locator(base)
    untuned, lens = locator, locator.lens
    miner = Miner(finder, reader, lens, base.preprocessing.pyramid, bfloat16=False)
    teach = {
        "finder": partial(finder_lesson, bfloat16=False, real_share=_REAL_SHARE),
        "reader": partial(reader_lesson, bfloat16=False, real_share=_REAL_SHARE),
    }
    for number in range(1, max(len(recipe.finder.rounds), len(recipe.reader.rounds)) + 1):
        log.info("round %d: looking for letters and mistakes in %d images", number, len(learn))
        floor = _FAINTEST if number == 1 else _FAINTEST_ONCE_TUNED
        known, unseen = (_known(locator.located(part, floor)) for part in (learn, validation))
        taught = MarkerScenes(known, faces), lessons(untuned, known)
        held_out = MarkerScenes(unseen, faces), labelled_places(unseen), Places([], [])
        mined = miner.mine(known, np.random.default_rng(seed_of(recipe, "mining", number)))
        for name, network, mistakes, view in (
            ("finder", finder, mined.fooled_finder, ()),
            ("reader", reader, mined.fooled_reader, (lens,)),
        ):
            pair = [partial(teach[name], *each, *view) for each in ((*taught, mistakes), held_out)]
            fit_round(name, network, pair, recipe, number, checkpoints, len(learn))
            network.save(checkpoints / f"{name}.onnx")
        locator = Locator(tuned)
    return tuned, held_out[0]


def _known(images: Images) -> Images:
    if not (known := [(example, pixels) for example, pixels in images if is_background(example)]):
        cause = "no labelled letter was found on the images"
        raise SidemarkError(f"{cause}; give 'boxes' for some patients of each side")
    return known
