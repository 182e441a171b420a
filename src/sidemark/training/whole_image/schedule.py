"""The optimiser and learning rate of a whole-image recipe."""

from collections.abc import Sequence

import torch
from torch import nn

from sidemark.training.curves import Record
from sidemark.training.detector_recipe import Plan, Round
from sidemark.training.loop import Schedule
from sidemark.training.schedules import cosine, round_schedule
from sidemark.training.whole_image.recipe import WholeImageRecipe


def whole_image_schedule(recipe: WholeImageRecipe, epoch: int) -> Schedule:
    steps = recipe.epochs * epoch

    def optimizers(weights: list[nn.Parameter]) -> list[torch.optim.Optimizer]:
        if recipe.optimizer == "adamw":
            return [torch.optim.AdamW(weights, weight_decay=0.05, fused=True)]
        nesterov = recipe.optimizer == "nesterov"
        return [torch.optim.SGD(weights, momentum=0.9, weight_decay=1e-4, nesterov=nesterov)]

    def rate(step: int, history: Sequence[Record]) -> float:
        if recipe.decay == "plateau":
            return recipe.learning_rate * 0.5 ** _epochs_without_gain(history)
        if recipe.decay == "cosine":
            return recipe.learning_rate * cosine(step, steps)
        return recipe.learning_rate * float((1 - step / steps) ** recipe.power)

    return Schedule(steps, epoch, optimizers, rate)


def letter_schedule(recipe: WholeImageRecipe) -> Schedule:
    """As the detector's reader learns."""
    only = Round(steps=recipe.letter_steps, learning_rate=2e-3, muon=True)
    return round_schedule(Plan(batch=2, rounds=(only,)), 1, 0)


def _epochs_without_gain(history: Sequence[Record]) -> int:
    losses = [record["validation_loss"] for record in history]
    return sum(loss >= min(losses[:epoch]) for epoch, loss in enumerate(losses) if epoch)
