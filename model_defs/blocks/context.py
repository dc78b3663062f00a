import torch
from torch import Tensor, nn

from model_defs.blocks.conv import ConvNormAct

_DILATIONS = (1, 3, 5)


class CAM(nn.Module):
    """Song's context augmentation: three dilated branches, mixed at each pixel by softmax weights."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = channels // 4
        self.branches = nn.ModuleList(
            nn.Sequential(ConvNormAct(channels, narrow, 3, dilation=dilation), ConvNormAct(narrow, channels))
            for dilation in _DILATIONS
        )
        self.weigh = nn.Conv2d(len(_DILATIONS) * channels, len(_DILATIONS), 1)

    def forward(self, x: Tensor) -> Tensor:
        near, middle, far = (branch(x) for branch in self.branches)
        weights = self.weigh(torch.cat([near, middle, far], dim=1)).softmax(dim=1)
        return near * weights[:, :1] + middle * weights[:, 1:2] + far * weights[:, 2:]
