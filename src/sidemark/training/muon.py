"""Muon (Jordan et al., 2024): momentum whose every direction takes an equal step.

PyTorch's own takes no convolutions, and works in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_ADAM_STEP = 0.2
"""The usual root mean square of AdamW's update. Matching it lets both share a learning rate."""
_NOISE_FLOOR = 1e-4


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__([{"params": list(weights)}], {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Callable[[], object] = lambda: None) -> None:  # type: ignore[override]
        closure()  # Lightning calls its hooks through it
        (group,) = self.param_groups
        for weights in group["params"]:
            if weights.grad is None:  # a layer after the stage that is used
                continue
            momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
            momentum.lerp_(weights.grad, 1 - _MOMENTUM)
            matrix = weights.grad.lerp(momentum, _MOMENTUM).flatten(1)
            update = _whitened(matrix) if len(matrix) <= matrix.shape[1] else _whitened(matrix.T).T
            rate = group["lr"] * _ADAM_STEP * max(matrix.shape) ** 0.5
            weights.mul_(1 - group["lr"] * group["weight_decay"])
            weights.sub_(update.reshape(weights.shape), alpha=rate)


def _whitened(wide: Tensor) -> Tensor:
    """The matrix with its singular values set to one, but for those that are mere noise."""
    # Dead units leave rows of zeros, on which single precision fails to converge.
    squares, directions = torch.linalg.eigh((wide @ wide.T).double())
    scales = (squares.clamp(min=0) + _NOISE_FLOOR * squares[-1] + 1e-20).rsqrt()
    return torch.mm(((directions * scales) @ directions.T).float(), wide)
