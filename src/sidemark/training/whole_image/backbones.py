"""Turns a backbone's name into layers that give a grid of features."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torchvision import models

from sidemark.training.recipe_parts import RecipeError

_GOOGLENET_GAIN = 0.226 / 0.5
"""Its weights expect images divided by 0.5, and not by ImageNet's deviation."""


class _Timm(nn.Module):
    def __init__(self, name: str, size: int, stage: int, pretrained: bool) -> None:
        super().__init__()
        fixed = timm.get_pretrained_cfg_value(name, "fixed_input_size")
        cut: dict[str, Any] = {"feature_cls": "getter"} if stage >= 0 else {}  # drops later layers
        self.layers = timm.create_model(
            name,
            pretrained=pretrained,
            in_chans=1,
            features_only=True,
            out_indices=[stage],
            img_size=size if fixed else None,
            **cut,
        )
        self._channels_last = getattr(self.layers, "output_fmt", None) == "NHWC"

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(images)[0]
        return features.permute(0, 3, 1, 2) if self._channels_last else features


class _Torchvision(nn.Module):
    def __init__(self, layers: nn.Sequential, gain: float) -> None:
        super().__init__()
        self.layers, self._gain = layers, gain

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers((images * self._gain).expand(-1, 3, -1, -1))
        return features


def new_backbone(
    name: str, size: int, stage: int = -1, *, pretrained: bool
) -> tuple[nn.Module, int]:
    """The backbone for squares of this size, and the number of features in each of its cells."""
    try:
        if name == "googlenet":
            backbone: nn.Module = _Torchvision(_googlenet(pretrained), _GOOGLENET_GAIN)
        elif name == "alexnet":
            backbone = _Torchvision(_alexnet(pretrained), 1)
        else:
            backbone = _Timm(name, size, stage, pretrained)
        with torch.no_grad():
            return backbone, backbone.eval()(torch.zeros(1, 1, size, size)).shape[1]
    except (RuntimeError, OSError, AssertionError, IndexError) as error:
        raise RecipeError(f"the backbone '{name}' cannot be used: {error}") from None


def _googlenet(pretrained: bool) -> nn.Sequential:
    whole = models.googlenet(weights="DEFAULT" if pretrained else None, init_weights=False)
    layers = nn.Sequential()
    for name, layer in whole.named_children():
        if name.startswith(("conv", "maxpool", "inception")):
            layers.add_module(name, layer)
    return layers


def _alexnet(pretrained: bool) -> nn.Sequential:
    """Its two dense layers become convolutions, so that it takes any size from 224 pixels."""
    whole = models.alexnet(weights="DEFAULT" if pretrained else None)
    layers = nn.Sequential()
    layers.add_module("features", whole.features)
    for name, dense, kernel in (("fc6", whole.classifier[1], 6), ("fc7", whole.classifier[4], 1)):
        sliding = nn.Conv2d(dense.in_features // kernel**2, dense.out_features, kernel)
        sliding.load_state_dict(
            {"weight": dense.weight.reshape(sliding.weight.shape), "bias": dense.bias}
        )
        layers.add_module(name, nn.Sequential(nn.Dropout(), sliding, nn.ReLU()))
    return layers
