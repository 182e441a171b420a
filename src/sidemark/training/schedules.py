"""The optimisers and learning rates of the detector's rounds."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from sidemark.training.detector_recipe import Round
from sidemark.training.loop import Schedule
from sidemark.training.muon import Muon

_EPOCH = 100
_WEIGHT_DECAY = 0.02
_NARROWEST_HIDDEN = 16


def round_schedule(plan: Round) -> Schedule:
    return Schedule(
        plan.steps,
        _EPOCH,
        partial(_optimizers, plan),
        lambda step, _: plan.learning_rate * cosine(step, plan.steps),
    )


def cosine(step: int, steps: int) -> float:
    """The share of the learning rate: a short rise, then a fall to a hundredth."""
    warm_up = min(1.0, (step + 1) / min(100, steps))
    return warm_up * (0.505 + 0.495 * math.cos(math.pi * (step + 1) / steps))


def _optimizers(plan: Round, learnable: list[nn.Parameter]) -> list[torch.optim.Optimizer]:
    """Muon suits the hidden layers' matrices. Heads, depthwise filters and biases are narrower."""

    def for_muon(weights: Tensor) -> bool:
        return plan.muon and weights.ndim > 1 and min(weights.shape[:2]) >= _NARROWEST_HIDDEN

    rest = [weights for weights in learnable if not for_muon(weights)]
    adam = torch.optim.AdamW(rest, weight_decay=_WEIGHT_DECAY, fused=True)
    return [adam, Muon(filter(for_muon, learnable), _WEIGHT_DECAY)] if plan.muon else [adam]
