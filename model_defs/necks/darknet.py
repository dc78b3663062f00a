"""The necks of YOLOv3, YOLOv4 and YOLOv4-tiny. Layers are declared in the order of Darknet's weight files."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn

from model_defs.blocks.conv import Upsample
from model_defs.blocks.darknet import alternating_convs, leaky_conv
from model_defs.blocks.pooling import pool_pyramid


class Level(nn.Module):
    """One stride: what arrives from its neighbour is joined with its own feature, and goes through a trunk."""

    def __init__(self, arrive: nn.Module | None, trunk: nn.Module, output: nn.Module) -> None:
        super().__init__()
        self.arrive = arrive
        self.trunk = trunk
        self.output = output

    def forward(self, neighbour: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
        """What goes on to the next level, and what goes to the head."""
        x = self.trunk(own if self.arrive is None else torch.cat([self.arrive(neighbour), own], dim=1))
        return x, self.output(x)


class FPN(nn.Module):
    """Levels from the coarsest to the finest."""

    def __init__(self, levels: Mapping[int, Level], channels: Mapping[int, int]) -> None:
        super().__init__()
        self.channels = channels
        self.levels = nn.ModuleDict({str(stride): level for stride, level in levels.items()})

    def forward(self, features: Mapping[int, Tensor]) -> dict[int, Tensor]:
        return _through(self.levels, features)


def _through(levels: nn.ModuleDict, features: Mapping[int, Tensor]) -> dict[int, Tensor]:
    x, outputs = None, {}
    for stride, level in levels.items():
        x, outputs[int(stride)] = level(x, features[int(stride)])
    return outputs


def _enlarge(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(leaky_conv(inputs, outputs), Upsample())


def yolov3_neck(channels: Mapping[int, int]) -> FPN:
    """Build YOLOv3's top-down neck, for a backbone with these widths by stride."""
    levels: dict[int, Level] = {}
    for stride in sorted(channels, reverse=True):
        width, half = channels[stride], channels[stride] // 2
        arrive = _enlarge(channels[2 * stride] // 2, half) if levels else None
        trunk = alternating_convs(width + half if levels else width, half, 5)
        levels[stride] = Level(arrive, trunk, leaky_conv(half, width, 3))
    return FPN(levels, channels)


def tiny_neck(channels: Mapping[int, int]) -> FPN:
    """Zhao's third level has the widths of the second."""
    wide = channels[32]
    half, quarter = wide // 2, wide // 4
    levels = {32: Level(None, leaky_conv(wide, half), leaky_conv(half, wide, 3))}
    for stride in sorted(channels, reverse=True)[1:]:
        levels[stride] = Level(_enlarge(half, quarter), leaky_conv(quarter + channels[stride], half, 3), nn.Identity())
    return FPN(levels, {stride: wide if stride == 32 else half for stride in channels})


class _Descent(nn.Module):
    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.arrive = _enlarge(coarse // 2, fine // 2)
        self.lateral = leaky_conv(fine, fine // 2)
        self.trunk = alternating_convs(fine, fine // 2, 5)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.trunk(torch.cat([self.lateral(fine), self.arrive(coarse)], dim=1))


class YoloV4Neck(nn.Module):
    """Pyramid pooling, a top-down pass and a bottom-up one."""

    def __init__(self, channels: Mapping[int, int]) -> None:
        super().__init__()
        self.channels = channels
        steps, deepest = list(pairwise(sorted(channels))), channels[32]
        self.before_pooling = alternating_convs(deepest, deepest // 2, 3)
        self.after_pooling = alternating_convs(2 * deepest, deepest // 2, 3)
        self.descents = nn.ModuleDict(
            {str(fine): _Descent(channels[coarse], channels[fine]) for fine, coarse in reversed(steps)}
        )
        self.levels = nn.ModuleDict()
        for stride in sorted(channels):
            width, half = channels[stride], channels[stride] // 2
            arrive = leaky_conv(channels[stride // 2] // 2, half, 3, 2) if self.levels else None
            trunk = alternating_convs(width, half, 5) if self.levels else nn.Identity()
            self.levels[str(stride)] = Level(arrive, trunk, leaky_conv(half, width, 3))

    def forward(self, features: Mapping[int, Tensor]) -> dict[int, Tensor]:
        down = {32: self.after_pooling(torch.cat(pool_pyramid(self.before_pooling(features[32]))[::-1], dim=1))}
        for stride, descent in self.descents.items():
            down[int(stride)] = descent(down[2 * int(stride)], features[int(stride)])
        return _through(self.levels, down)
