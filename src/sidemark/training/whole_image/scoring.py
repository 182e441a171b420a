"""The loss, the figures on held-out images, and the calibration of a whole-image network."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sidemark.training.curves import ERROR, Record
from sidemark.training.loop import run
from sidemark.training.whole_image.network import Head
from sidemark.training.whole_image.outcomes import UNLABELLED, targets_of
from sidemark.training.whole_image.samples import Images
from sidemark.vision.model import Framing
from sidemark.vision.whole_image import framed, network_input

log = logging.getLogger(__name__)

TRUE_POSITIVE_FRACTION = 0.99
_BATCH = 16
_TEMPERATURES = np.geomspace(0.5, 8, 33).tolist()


@dataclass(frozen=True)
class Scored:
    """One head's logits for the images that have its label, and those labels."""

    logits: Tensor
    targets: Tensor


def outcome_loss(network: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
    heads = zip(run(network, images, bfloat16=False), targets.T, strict=False)
    losses = [functional.cross_entropy(*head, reduction="sum") for head in heads]
    return torch.stack(losses).sum() / len(images)


def score(
    network: nn.Module, images: Images, framing: Framing, outcomes: Sequence[str]
) -> dict[str, Scored]:
    """For each outcome that some of the images have a label for."""
    outputs = []
    for start in range(0, len(images), _BATCH):
        squares = (framed(pixels, framing) for _, pixels in images[start : start + _BATCH])
        batch = np.stack([network_input(square, framing) for square in squares])
        with torch.no_grad():
            outputs.append(run(network, batch, bfloat16=False)[: len(outcomes)])
    targets = torch.tensor([targets_of(example, outcomes) for example, _ in images]).T
    heads = zip(outcomes, zip(*outputs, strict=True), targets, targets != UNLABELLED, strict=True)
    return {
        outcome: Scored(torch.cat(logits).cpu()[known], labels[known])
        for outcome, logits, labels, known in heads
        if known.any()
    }


def figures(scored: Mapping[str, Scored]) -> Record:
    """Each head's accuracy; for fractures, which are rare, the area under the ROC curve."""
    shares = {}
    for outcome, head in scored.items():
        if outcome == "fracture" and len(set(head.targets.tolist())) == 2:
            shares["fracture_auroc"] = _area_under_curve(head)
        else:
            right = head.logits.argmax(1) == head.targets
            shares[f"{outcome}_accuracy"] = right.double().mean().item()
    losses = (functional.cross_entropy(head.logits, head.targets) for head in scored.values())
    return {
        "validation_loss": sum(loss.item() for loss in losses),
        ERROR: 1 - sum(shares.values()) / len(shares),
        **shares,
    }


def calibrate(head: Head, held_out: Scored, prior: Tensor) -> None:
    """Makes chances probabilities. `prior` is the log of each class's true over its shown share."""

    def log_loss(temperature: float) -> float:
        logits = held_out.logits / temperature + prior
        return functional.cross_entropy(logits, held_out.targets).item()

    head.temperature.fill_(min(_TEMPERATURES, key=log_loss))
    head.prior.copy_(prior)


def ensemble_threshold(side: Scored) -> float:
    """The highest that 99% of the marked images reach for their own side, as in the paper.

    Where that is under one half, the classifier is too weak for the rule, and would overrule the
    detector most. It then decides only above its surest wrong side.
    """
    chances = side.logits.softmax(1)
    own = chances.gather(1, side.targets[:, None])[side.targets > 0].numpy()
    if not len(own):
        return 1.0
    reached = float(np.quantile(own, 1 - TRUE_POSITIVE_FRACTION, method="lower"))
    if reached >= 0.5:
        return math.floor(reached * 10_000) / 10_000
    confidences, answers = chances.max(1)
    wrong = confidences[(answers > 0) & (answers != side.targets)].tolist()
    threshold = min(1.0, round(max([0.5, *wrong]) + 1e-4, 4))
    log.warning(
        "no threshold gives a true-positive fraction of 99%%, so in the ensemble the classifier "
        "decides only from %s, above its surest wrong side",
        threshold,
    )
    return threshold


def _area_under_curve(head: Scored) -> float:
    lead = head.logits[:, 1] - head.logits[:, 0]
    others, broken = lead[head.targets == 0].sort().values, lead[head.targets == 1]
    below = torch.searchsorted(others, broken) + torch.searchsorted(others, broken, right=True)
    return below.double().mean().item() / 2 / len(others)
