"""Trains the detector's networks in rounds, each starting from the last one's weights."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sidemark.dicom.radiograph import Gray
from sidemark.laterality.sides import Side
from sidemark.laterality.witnesses import Limbs
from sidemark.training.calibration import lowest_threshold
from sidemark.training.detector_recipe import BackbonePlan, DetectorRecipe, FinderPlan
from sidemark.training.glyphs import Typeface
from sidemark.training.labels import Example
from sidemark.training.limb_scenes import LimbScenes
from sidemark.training.loop import Lesson, fit, has_bfloat16, is_finished, mean_loss, run
from sidemark.training.losses import (
    ANATOMY_CLASSES,
    READER_HEADS,
    AnatomyNetwork,
    anatomy_lesson,
    finder_lesson,
    reader_lesson,
)
from sidemark.training.marker_scenes import MarkerScenes
from sidemark.training.networks import Classifier, Finder, GoogLeNetFinder
from sidemark.training.real_places import LabelledPatches, Mined, Miner, labelled_places
from sidemark.training.recipe_parts import Recipe, RecipeError
from sidemark.training.schedules import round_schedule
from sidemark.vision.anatomy import AnatomyReader, rightness_of, side_confidence
from sidemark.vision.inputs import Floats, anatomy_input, equalised
from sidemark.vision.model import SideCalibration

log = logging.getLogger(__name__)

_STREAMS = ("finder", "reader", "anatomy", "mining", "validation")
"""Each has its own stream of random numbers."""
_VALIDATION_BATCHES = 12
_TYPICAL_BATCH = 256

Images = list[tuple[Example, Gray]]

NO_SIDE = SideCalibration(temperature=1.0, thresholds={})
_CALIBRATED_TOGETHER = (
    ("hip", "femur", "knee", "tibia", "ankle", "shoulder", "humerus"),
    ("hand", "forearm", "elbow", "foot"),  # placed and hung in many ways, so far more often wrong
)
_SURE_ENOUGH_TO_TEACH = 1.5
"""In log odds."""
_WRONG_SIDES = 0.01
_LOOSEST_THRESHOLD = 0.9
_FEWEST_TO_CALIBRATE = 40


def new_networks(recipe: DetectorRecipe) -> dict[str, nn.Module]:
    torch.manual_seed(recipe.seed)
    networks: dict[str, nn.Module] = {}
    with _loading(plan := recipe.finder):
        googlenet = plan.backbone == "googlenet"
        networks["finder"] = GoogLeNetFinder(pretrained=plan.pretrained) if googlenet else Finder()
    heads = [*READER_HEADS.values()]
    networks["reader"] = _classifier(recipe, recipe.reader, heads, centred=True)
    if recipe.anatomy:
        heads = [*map(len, ANATOMY_CLASSES.values())]
        networks["anatomy"] = _classifier(
            recipe, recipe.anatomy, heads, centred=False, kind=AnatomyNetwork
        )
    return networks


def typical_inputs(
    recipe: DetectorRecipe, images: Images, faces: list[Typeface]
) -> dict[str, Floats]:
    """Draws a large batch of what the finder and the reader each see."""
    parts = MarkerScenes(images, faces), labelled_places(images), LabelledPatches([], [])
    lessons = {
        "finder": finder_lesson(*parts, _TYPICAL_BATCH, bfloat16=False, size=recipe.finder.patch),
        "reader": reader_lesson(*parts, recipe.lens, _TYPICAL_BATCH, bfloat16=False),
    }
    return {
        name: lesson.draw(np.random.default_rng(seed_of(recipe, name, 0)), 0)[0]
        for name, lesson in lessons.items()
    }


def train_markers(
    networks: Mapping[str, nn.Module],
    recipe: DetectorRecipe,
    images: Images,
    validation: Images,
    faces: list[Typeface],
    checkpoints: Path,
) -> None:
    """Trains the finder and reader, each round on the last one's mistakes on real images."""
    fast = has_bfloat16()
    finder, reader, scenes = networks["finder"], networks["reader"], MarkerScenes(images, faces)
    boxes = Mined.from_labels(validation)
    held_out = MarkerScenes(validation, faces), boxes.letters, boxes.fooled_reader

    def mine(judge: nn.Module | None, number: int) -> Mined:
        last = "reader" if number <= len(recipe.reader.rounds) else "finder"
        schedule = round_schedule(getattr(recipe, last), number, len(images))
        if is_finished(schedule.steps, _checkpoint(checkpoints, last, number)):
            return Mined.from_labels(images)  # the round only has its weights to load
        log.info("round %d: looking for mistakes in %d images", number, len(images))
        miner = Miner(finder, judge, recipe.lens, recipe.pyramid, fast)
        return miner.mine(images, np.random.default_rng(seed_of(recipe, "mining", number)))

    for number in range(1, max(len(recipe.finder.rounds), len(recipe.reader.rounds)) + 1):
        untrained = number == 1 and not recipe.from_base
        mined = Mined.from_labels(images) if untrained else mine(reader, number)
        taught = scenes, mined.letters, mined.fooled_finder
        lessons = [
            partial(finder_lesson, *parts, bfloat16=fast, size=recipe.finder.patch)
            for parts in (taught, held_out)
        ]
        fit_round("finder", finder, lessons, recipe, number, checkpoints, len(images))
        if untrained:
            mined = mine(None, number)
        taught = scenes, mined.letters, mined.fooled_reader
        lessons = [
            partial(reader_lesson, *parts, recipe.lens, bfloat16=fast)
            for parts in (taught, held_out)
        ]
        fit_round("reader", reader, lessons, recipe, number, checkpoints, len(images))


def fit_round(
    name: str,
    network: nn.Module,
    lessons: Sequence[Callable[[int], Lesson]],
    recipe: Recipe,
    number: int,
    checkpoints: Path,
    images: int,
) -> None:
    """Trains one round. `lessons` give one to learn and one to validate on, for a batch size.

    A network whose recipe has fewer rounds sits this one out.
    """
    plan = getattr(recipe, name)
    if number <= len(plan.rounds):
        this, checkpoint = plan.rounds[number - 1], _checkpoint(checkpoints, name, number)
        taught, held_out = (lesson(this.batch or plan.batch) for lesson in lessons)
        schedule = round_schedule(plan, number, images)
        batches = min(_VALIDATION_BATCHES, schedule.steps, schedule.epoch)
        validate = mean_loss(held_out, batches, seed_of(recipe, "validation", 0))
        seed = seed_of(recipe, name, number)
        fit(network, taught, validate, schedule, checkpoint, seed)


def seed_of(recipe: Recipe, stream: str, number: int) -> list[int]:
    return [recipe.seed, _STREAMS.index(stream), number]


def train_anatomy(
    network: nn.Module, recipe: DetectorRecipe, learn: Images, validation: Images, checkpoints: Path
) -> None:
    """Trains in rounds, each learning hard pairs and unmarked limbs' sides from the last."""
    assert recipe.anatomy
    size, taught = recipe.anatomy.size, LimbScenes(learn)
    lessons = [partial(anatomy_lesson, scenes, size) for scenes in (taught, LimbScenes(validation))]
    for number in range(1, len(recipe.anatomy.rounds) + 1):
        if number > 1:
            taught.emphasise_hard_pairs(partial(chance_of_one, network, size))
            inferred = taught.infer_sides(partial(sure_side, network, size))
            log.info("round %d: %d limbs with no marker show their side", number, inferred)
        fit_round("anatomy", network, lessons, recipe, number, checkpoints, len(learn))


def chance_of_one(network: nn.Module, size: int, pixels: Gray) -> float:
    logits = _logits(network, "limbs", [anatomy_input(pixels, size)])
    return float(logits[0].softmax(0)[ANATOMY_CLASSES["limbs"].index(Limbs.ONE)])


def sure_side(network: nn.Module, size: int, pixels: Gray) -> Side | None:
    """Gives the side, if any, that an image shows both as it is and equalised upside down."""
    looks = anatomy_input(pixels, size), anatomy_input(equalised(pixels, size), size)[::-1, ::-1]
    logits = _logits(network, "side", [each for look in looks for each in (look, look[:, ::-1])])
    first, second = (rightness_of(pair) for pair in logits.numpy().reshape(2, 2, 2))
    if abs(first + second) / 2 < _SURE_ENOUGH_TO_TEACH or first * second <= 0:
        return None
    return Side.RIGHT if first > 0 else Side.LEFT


def calibrate_side(reader: AnatomyReader, scenes: LimbScenes) -> SideCalibration:
    """Calibrates the side on held-out real limbs, with their markers painted out."""
    seen = [(reader.estimate(scene.pixels), scene.side) for scene in scenes.sided]
    parts = np.array([estimate.likeliest("body_part") for estimate, _ in seen], str)
    leads = np.array([e.rightness if side is Side.RIGHT else -e.rightness for e, side in seen])
    temperatures = (step / 20 for step in range(4, 101))
    temperature = min(temperatures, key=lambda t: float(np.logaddexp(0, -leads / t).sum()))
    confidences = np.array([side_confidence(lead, temperature) for lead in leads], np.float32)
    thresholds: dict[str, float] = {}
    for group in _CALIBRATED_TOGETHER:
        members = np.isin(parts, group) & (leads != 0)
        if members.sum() < _FEWEST_TO_CALIBRATE:
            cause = "too few of them are held out with a boxed marker"
            log.warning("anatomy_side will be unknown for %s: %s", ", ".join(group), cause)
            continue
        needed = lowest_threshold(confidences[members], leads[members] > 0, _WRONG_SIDES)
        thresholds |= dict.fromkeys(group, max(_LOOSEST_THRESHOLD, needed))
    return SideCalibration(temperature, thresholds)


def _checkpoint(checkpoints: Path, name: str, number: int) -> Path:
    return checkpoints / f"{name}-{number}.ckpt"


def _classifier(
    recipe: DetectorRecipe,
    plan: BackbonePlan,
    heads: list[int],
    *,
    centred: bool,
    kind: type[Classifier] = Classifier,
) -> Classifier:
    torch.manual_seed(recipe.seed)
    with _loading(plan):
        network = kind(
            plan.backbone, plan.stage, heads, pretrained=plan.pretrained, centred=centred
        )
    network.freeze(plan.frozen)
    return network


@contextmanager
def _loading(plan: FinderPlan | BackbonePlan) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RecipeError(
            f"the pretrained weights of '{plan.backbone}' cannot be downloaded: {error}; "
            "run it once where they can be, or set pretrained = false in the recipe"
        ) from None
    except RuntimeError as error:
        raise RecipeError(f"the backbone '{plan.backbone}' cannot be loaded: {error}") from None


@torch.no_grad()
def _logits(network: nn.Module, head: str, looks: list[Floats]) -> Tensor:
    return run(network.eval(), np.stack(looks), bfloat16=False)[
        list(ANATOMY_CLASSES).index(head)
    ].cpu()
