import torch
from torch import Tensor, nn

from model_defs.blocks.conv import ConvNormAct


class Bottleneck(nn.Module):
    def __init__(self, channels: int, residual: bool) -> None:
        super().__init__()
        self.pointwise = ConvNormAct(channels, channels)
        self.spatial = ConvNormAct(channels, channels, 3)
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        y = self.spatial(self.pointwise(x))
        return x + y if self.residual else y


class C3(nn.Module):
    """A cross-stage partial block: half of the channels go through bottlenecks, half go round them."""

    def __init__(self, inputs: int, outputs: int, repeats: int, residual: bool) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = ConvNormAct(inputs, half)
        self.bypass = ConvNormAct(inputs, half)
        self.blocks = nn.Sequential(*(Bottleneck(half, residual) for _ in range(repeats)))
        self.join = ConvNormAct(2 * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.blocks(self.enter(x)), self.bypass(x)], dim=1))
