"""GoogLeNet as a backbone of the detector, as in the paper's DetectNet."""

from torch import Tensor, nn
from torchvision import models

_STAGES = (("conv1", 64), ("conv3", 192), ("inception3b", 480), ("inception4e", 832))
_WHOLE = ("inception5b", 1024)


class GoogLeNet(nn.Sequential):
    """Torchvision's layers up to the end of a stage, for one channel and any size."""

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
