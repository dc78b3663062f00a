"""Channel attention."""

import math

from torch import Tensor, nn


class SqueezeExcite(nn.Module):
    """Hu et al., 2018, with their reduction of 16."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 16, 8)  # fewer, and a narrow model's ReLUs may all die
        self.squeeze = nn.Linear(channels, hidden)
        self.excite = nn.Linear(hidden, channels)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.excite(self.squeeze(x.mean(dim=(2, 3))).relu()).sigmoid()[:, :, None, None]


class ECA(nn.Module):
    """Wang et al., 2020: each channel's gate comes from the means of its neighbours."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        kernel = int((math.log2(channels) + 1) / 2) | 1
        self.conv = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.conv(x.mean(dim=(2, 3))[:, None]).sigmoid()[:, 0, :, None, None]
