"""The backbones of YOLOv3 and YOLOv4. Layers are declared in the order of Darknet's weight files."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from model_defs.backbones.staged import StagedBackbone
from model_defs.blocks.csp import Bottleneck
from model_defs.blocks.darknet import leaky_conv, mish_conv

REPEATS = {2: 1, 4: 2, 8: 8, 16: 8, 32: 4}

_Size = Callable[[int], int]


def _residuals(conv: Callable[..., nn.Module], channels: int, hidden: int, count: int) -> list[nn.Module]:
    return [Bottleneck(nn.Sequential(conv(channels, hidden), conv(hidden, channels, 3))) for _ in range(count)]


def darknet53(channels: _Size, repeats: _Size) -> StagedBackbone:
    """Build YOLOv3's backbone. `channels` gives each stride's width, and `repeats` scales each stage's depth."""

    def stage(stride: int) -> nn.Module:
        width = channels(stride)
        shrink = leaky_conv(channels(stride // 2), width, 3, 2)
        return nn.Sequential(shrink, *_residuals(leaky_conv, width, width // 2, repeats(REPEATS[stride])))

    return StagedBackbone(leaky_conv(3, channels(1), 3), {stride: stage(stride) for stride in REPEATS})


class _CspStage(nn.Module):
    def __init__(self, inputs: int, outputs: int, repeats: int, is_first: bool) -> None:
        super().__init__()
        side = outputs if is_first else outputs // 2
        self.shrink = mish_conv(inputs, outputs, 3, 2)
        self.bypass = mish_conv(outputs, side)
        residuals = _residuals(mish_conv, side, outputs // 2, repeats)
        self.main = nn.Sequential(mish_conv(outputs, side), *residuals, mish_conv(side, side))
        self.join = mish_conv(2 * side, outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.shrink(x)
        return self.join(torch.cat([self.main(x), self.bypass(x)], dim=1))


def csp_darknet53(channels: _Size, repeats: _Size) -> StagedBackbone:
    """Build YOLOv4's backbone, with the arguments of `darknet53`."""
    stages = {
        stride: _CspStage(channels(stride // 2), channels(stride), repeats(count), is_first=stride == 2)
        for stride, count in REPEATS.items()
    }
    return StagedBackbone(mish_conv(3, channels(1), 3), stages)
