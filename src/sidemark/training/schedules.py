"""The optimisers and learning rates of the detector's rounds."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from sidemark.training.detector_recipe import Plan, Round
from sidemark.training.loop import Schedule
from sidemark.training.muon import Muon

_EPOCH = 100
_NARROWEST_HIDDEN = 16


def round_schedule(network: Plan, number: int, images: int) -> Schedule:
    """Of a round counted from 1, with so many images to learn from."""
    plan = network.rounds[number - 1]
    epoch = math.ceil(images / (plan.batch or network.batch)) if plan.epochs else _EPOCH
    steps = plan.steps or epoch * (plan.epochs or 0)

    def rate(step: int, _: object) -> float:
        share = plan.decay ** (step // epoch) if plan.decay else cosine(step, steps)
        return plan.learning_rate * share

    return Schedule(steps, epoch, partial(_optimizers, plan), rate)


def cosine(step: int, steps: int) -> float:
    """The share of the learning rate: a short rise, then a fall to a hundredth."""
    warm_up = min(1.0, (step + 1) / min(100, steps))
    return warm_up * (0.505 + 0.495 * math.cos(math.pi * (step + 1) / steps))


def _optimizers(plan: Round, learnable: list[nn.Parameter]) -> list[torch.optim.Optimizer]:
    """Muon suits the hidden layers' matrices. Heads, depthwise filters and biases are narrower."""

    def for_muon(weights: Tensor) -> bool:
        return plan.muon and weights.ndim > 1 and min(weights.shape[:2]) >= _NARROWEST_HIDDEN

    rest = [weights for weights in learnable if not for_muon(weights)]
    adam = torch.optim.AdamW(rest, weight_decay=plan.weight_decay, fused=True)
    return [adam, Muon(filter(for_muon, learnable), plan.weight_decay)] if plan.muon else [adam]
