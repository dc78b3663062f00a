import torch
from torch import Tensor, nn

from model_defs.blocks.conv import ConvNormAct


class SPPF(nn.Module):
    """Spatial pyramid pooling: three chained 5x5 max-pools stand for windows of 5, 9 and 13."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = ConvNormAct(channels, channels // 2)
        self.pool = nn.MaxPool2d(5, stride=1, padding=2)
        self.join = ConvNormAct(channels * 2, channels)

    def forward(self, x: Tensor) -> Tensor:
        pyramid = [self.enter(x)]
        for _ in range(3):
            pyramid.append(self.pool(pyramid[-1]))
        return self.join(torch.cat(pyramid, dim=1))
