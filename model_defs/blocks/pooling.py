from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from model_defs.blocks.conv import ConvNormAct


def pool_pyramid(x: Tensor) -> list[Tensor]:
    """`x` and its maxima over windows of 5, 9 and 13, which three chained 5x5 pools give more cheaply."""
    pyramid = [x]
    for _ in range(3):
        pyramid.append(max_pool2d(pyramid[-1], 5, stride=1, padding=2))
    return pyramid


class SPPF(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = ConvNormAct(channels, channels // 2)
        self.join = ConvNormAct(channels * 2, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat(pool_pyramid(self.enter(x)), dim=1))


class SPPCSPCGroup(nn.Module):
    """Pyramid pooling on one side of a cross-stage split, with every convolution in four groups."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        conv = partial(ConvNormAct, outputs=channels, groups=4)
        self.before = nn.Sequential(conv(channels), conv(channels, kernel=3), conv(channels))
        self.after = nn.Sequential(conv(4 * channels), conv(channels, kernel=3))
        self.bypass = conv(channels)
        self.join = conv(2 * channels)

    def forward(self, x: Tensor) -> Tensor:
        pooled = self.after(torch.cat(pool_pyramid(self.before(x)), dim=1))
        return self.join(torch.cat([pooled, self.bypass(x)], dim=1))
