"""YOLOv4-tiny's backbone. Layers are declared in the order of Darknet's weight files."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from model_defs.blocks.darknet import leaky_conv


class _TinyCsp(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.enter = leaky_conv(channels, channels, 3)
        self.first = leaky_conv(half, half, 3)
        self.second = leaky_conv(half, half, 3)
        self.join = leaky_conv(channels, channels)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The block's feature, and the next block's input."""
        x = self.enter(x)
        first = self.first(x.chunk(2, dim=1)[1])
        feature = self.join(torch.cat([self.second(first), first], dim=1))
        return feature, max_pool2d(torch.cat([x, feature], dim=1), 2)


class CSPDarknetTiny(nn.Module):
    def __init__(self, channels: Callable[[int], int]) -> None:
        super().__init__()
        self.stem = nn.Sequential(leaky_conv(3, channels(2), 3, 2), leaky_conv(channels(2), channels(4), 3, 2))
        self.stages = nn.ModuleDict({str(stride): _TinyCsp(channels(stride)) for stride in (4, 8, 16)})
        self.last = leaky_conv(channels(32), channels(32), 3)

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        x = self.stem(images)
        features = {}
        for stride, stage in self.stages.items():
            features[int(stride)], x = stage(x)
        return features | {32: self.last(x)}
