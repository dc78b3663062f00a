"""The residual branches of ConvNeXt (Liu et al., 2022) and HorNet (Rao et al., 2022).

They work on (batch, height, width, channels), which costs no copy when the memory is channels-last.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

# The papers' 1e-6 suits hundreds of epochs on ImageNet; from there a short run would never use the branch.
_FIRST_LAYER_SCALE = 0.1


class _Depthwise7x7(nn.Conv2d):
    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, 7, padding=3, groups=channels)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.movedim(3, 1)).movedim(1, 3)


class _ScaledMlp(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels, eps=1e-6)
        self.layers = nn.Sequential(nn.Linear(channels, 4 * channels), nn.GELU(), nn.Linear(4 * channels, channels))
        self.scale = nn.Parameter(torch.full([channels], _FIRST_LAYER_SCALE))

    def forward(self, x: Tensor) -> Tensor:
        return self.scale * self.layers(self.norm(x))


class ConvNeXtBranch(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.depthwise = _Depthwise7x7(channels)
        self.mlp = _ScaledMlp(channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.mlp(self.depthwise(x.movedim(1, 3))).movedim(3, 1)


class RecursiveGatedConv(nn.Module):
    """gnConv: a narrow signal is gated by ever wider slices of one depthwise convolution."""

    def __init__(self, channels: int, order: int = 3) -> None:
        super().__init__()
        self.widths = [channels >> halvings for halvings in reversed(range(order))]
        self.enter = nn.Linear(channels, self.widths[0] + sum(self.widths))
        self.depthwise = _Depthwise7x7(sum(self.widths))
        self.widen = nn.ModuleList(nn.Linear(*pair) for pair in pairwise([*self.widths, channels]))

    def forward(self, x: Tensor) -> Tensor:
        signal, gates = self.enter(x).split([self.widths[0], sum(self.widths)], dim=3)
        for gate, widen in zip(self.depthwise(gates).split(self.widths, dim=3), self.widen, strict=True):
            signal = widen(signal * gate)
        return signal


class HorNetBranch(nn.Module):
    """What a HorNet block adds to its input, over both of its residual steps."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels, eps=1e-6)
        self.gated = RecursiveGatedConv(channels)
        self.scale = nn.Parameter(torch.full([channels], _FIRST_LAYER_SCALE))
        self.mlp = _ScaledMlp(channels)

    def forward(self, x: Tensor) -> Tensor:
        x = x.movedim(1, 3)
        mixed = self.scale * self.gated(self.norm(x))
        return (mixed + self.mlp(x + mixed)).movedim(3, 1)
