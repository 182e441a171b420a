"""One seeded, resumable optimisation loop for every network."""

import logging
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from sidemark.training.muon import Muon
from sidemark.training.recipe import Round
from sidemark.vision.inputs import Floats

log = logging.getLogger(__name__)

Loss = Callable[[nn.Module, np.random.Generator], Tensor]
"""Draws one batch with the generator and gives the network's loss on it."""

_CHECKPOINT_EVERY = 100
_WEIGHT_DECAY = 0.02
_NARROWEST_HIDDEN = 16


def run(network: nn.Module, images: Floats, *, bfloat16: bool) -> list[Tensor]:
    """The network's outputs for a batch. Where a CPU has bfloat16, dense layers gain by it."""
    with torch.autocast("cpu", enabled=bfloat16):
        return [output.float() for output in network(_as_batch(images))]


def _as_batch(images: Floats) -> Tensor:
    # Channels last is the layout that the CPU's convolution kernels work in.
    return torch.from_numpy(images)[:, None].to(memory_format=torch.channels_last)


def fit(network: nn.Module, loss: Loss, plan: Round, checkpoint: Path, seed: list[int]) -> None:
    """Train for one round, carrying on from the checkpoint if there is one."""
    network.to(memory_format=torch.channels_last)
    learnable = [weights for weights in network.parameters() if weights.requires_grad]
    optimizers = _optimizers(learnable, plan)
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        network.load_state_dict(saved["network"])
        for name, optimizer in optimizers.items():
            optimizer.load_state_dict(saved[name])
        done = saved["step"]
    network.train()
    recent = []
    for step in range(done + 1, plan.steps + 1):
        # Seeding each step makes a resumed run the same as an unbroken one.
        rng = np.random.default_rng([*seed, step])
        torch.manual_seed(int(rng.integers(2**31)))
        value = loss(network, rng)
        network.zero_grad()
        torch.autograd.backward(value)
        nn.utils.clip_grad_norm_(learnable, 5.0)
        for optimizer in optimizers.values():
            optimizer.param_groups[0]["lr"] = plan.learning_rate * _rate_factor(step, plan.steps)
            optimizer.step()
        recent.append(value.item())
        if step % _CHECKPOINT_EVERY == 0 or step == plan.steps:
            log.info(
                "%s: step %d/%d, loss %.4f", checkpoint.stem, step, plan.steps, np.mean(recent)
            )
            recent.clear()
            state = {name: optimizer.state_dict() for name, optimizer in optimizers.items()}
            partial = checkpoint.with_suffix(".partial")
            torch.save({"network": network.state_dict(), "step": step, **state}, partial)
            partial.replace(checkpoint)
    network.eval()


def is_finished(plan: Round, checkpoint: Path) -> bool:
    return checkpoint.exists() and torch.load(checkpoint)["step"] >= plan.steps


def _optimizers(learnable: list[nn.Parameter], plan: Round) -> dict[str, torch.optim.Optimizer]:
    """Muon suits the hidden layers' matrices. Heads, depthwise filters and biases are narrower."""

    def for_muon(weights: Tensor) -> bool:
        return plan.muon and weights.ndim > 1 and min(weights.shape[:2]) >= _NARROWEST_HIDDEN

    rest = [weights for weights in learnable if not for_muon(weights)]
    adam = torch.optim.AdamW(rest, weight_decay=_WEIGHT_DECAY, fused=True)
    if not plan.muon:
        return {"optimizer": adam}
    return {"optimizer": adam, "muon": Muon(filter(for_muon, learnable), _WEIGHT_DECAY)}


def _rate_factor(step: int, steps: int) -> float:
    warm_up = min(1.0, step / min(100, steps))
    return warm_up * (0.505 + 0.495 * math.cos(math.pi * step / steps))
