"""Defines the detector's networks, which take batches of one-channel images from `vision`."""

import timm
import torch
from torch import Tensor, nn
from torchvision import models

_STAGES = (("conv1", 64), ("conv3", 192), ("inception3b", 480), ("inception4e", 832))
_WHOLE = ("inception5b", 1024)


class GoogLeNet(nn.Sequential):
    """Runs Torchvision's layers up to the end of a stage, for one channel and any size."""

    def __init__(self, stage: int, *, pretrained: bool) -> None:
        super().__init__()
        last, self.width = (*_STAGES, _WHOLE)[stage]
        whole = models.googlenet(weights="DEFAULT" if pretrained else None, init_weights=False)
        for name, layer in whole.named_children():
            self.add_module(name, layer)
            if name == last:
                break
        first = whole.conv1.conv
        first.weight, first.in_channels = nn.Parameter(first.weight.detach().sum(1, True)), 1
        for layer in self.modules():
            if isinstance(layer, nn.MaxPool2d) and layer.kernel_size == 3:
                # Padded, so that each cell is centred on its first pixel, as the finder's are.
                layer.padding, layer.ceil_mode = 1, False

    def forward(self, images: Tensor) -> list[Tensor]:
        return [super().forward(images)]  # type: ignore[no-untyped-call]


def conv_block(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Finder(nn.Module):
    """Says for each cell whether an L, R or other side letter is there, where, and how tall."""

    def __init__(self) -> None:
        super().__init__()
        # Widths are multiples of 16, which ONNX Runtime's vector kernels fill exactly.
        self.body = nn.Sequential(
            conv_block(1, 32, 4, kernel=7),
            conv_block(32, 48, 2),
            conv_block(48, 48),
            _Refinement(48),
            _Refinement(48),
        )
        self.head = _finder_head(48, cells=1)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.head(self.body(images)),)


class GoogLeNetFinder(nn.Module):
    """Finds letters without the last pooling, as DetectNet does. An output covers four cells."""

    def __init__(self, *, pretrained: bool) -> None:
        super().__init__()
        self.body = GoogLeNet(4, pretrained=pretrained)
        del self.body.maxpool4
        self.head = _finder_head(self.body.width, cells=4)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (nn.functional.pixel_shuffle(self.head(self.body(images)[0]), 2),)


class Classifier(nn.Module):
    """Puts parallel linear heads on a backbone that is cut after a given stage."""

    def __init__(
        self, backbone: str, stage: int, heads: list[int], *, pretrained: bool, centred: bool
    ) -> None:
        super().__init__()
        self.backbone: nn.Module
        if backbone == "plain":
            self.backbone, width = _Plain(), _Plain.WIDTH
        elif backbone == "googlenet":
            self.backbone = GoogLeNet(stage, pretrained=pretrained)
            width = self.backbone.width
        else:
            self.backbone = timm.create_model(
                backbone, pretrained=pretrained, in_chans=1, features_only=True, out_indices=[stage]
            )
            width = self.backbone.feature_info.channels()[0]  # type: ignore[union-attr, operator]
        self.centred = centred
        self.neck = nn.Sequential(nn.Linear(2 * width, 256), nn.ReLU())
        self.heads = nn.ModuleList(nn.Linear(256, classes) for classes in heads)

    def freeze(self, prefixes: tuple[str, ...]) -> None:
        """Keeps the named layers as pretrained. The first cost most and need change least."""
        for name, weights in self.backbone.named_parameters():
            weights.requires_grad = not name.startswith(prefixes)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        features = self.backbone(images)[0]
        if self.centred:  # the letter in the middle is the subject, and the rest is its context
            edge = (features.shape[-1] - 1) // 2
            focus = features[
                :, :, edge : features.shape[-1] - edge, edge : features.shape[-1] - edge
            ]
            salient = focus.mean((2, 3))
        else:
            salient = features.amax((2, 3))
        summary = self.neck(torch.cat([features.mean((2, 3)), salient], 1))
        return tuple(head(summary) for head in self.heads)


def average(network: nn.Module, other: nn.Module, share: float) -> None:
    """Moves a network's weights towards those of one that it was trained from, by this share."""
    for own, others in zip(network.state_dict().values(), other.state_dict().values(), strict=True):
        if own.is_floating_point():
            own.lerp_(others, share)


class _Refinement(nn.Module):
    """Widens the view by a cell each way, at half the cost of a full convolution."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False),
            conv_block(width, 2 * width, kernel=1),
            nn.Conv2d(2 * width, width, 1, bias=False),
            nn.BatchNorm2d(width),
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(features + self.change(features))


def _finder_head(width: int, cells: int) -> nn.Conv2d:
    head = nn.Conv2d(width, 5 * cells, 1)
    assert head.bias is not None
    nn.init.constant_(head.bias[: 2 * cells], -4.0)  # nearly every cell holds no letter
    return head


class _Plain(nn.Sequential):
    """Serves as a backbone of seven plain layers, which needs no download."""

    WIDTH = 192

    def __init__(self) -> None:
        widths, strides = (1, 32, 48, 64, 96, 96, 160, self.WIDTH), (2, 1, 2, 2, 1, 2, 1)
        super().__init__(*map(conv_block, widths, widths[1:], strides))

    def forward(self, images: Tensor) -> list[Tensor]:
        return [super().forward(images)]  # type: ignore[no-untyped-call]
