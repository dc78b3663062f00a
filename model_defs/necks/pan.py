from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from model_defs.blocks.conv import ConvNormAct
from model_defs.blocks.csp import C3


class PAN(nn.Module):
    """YOLOv5's neck: a top-down pass, then a bottom-up one, over the strides that key `channels`.

    Layers are named by stride, so a model with one more level keeps the names of the others.
    """

    def __init__(self, channels: Mapping[int, int], repeats: int) -> None:
        super().__init__()
        self.steps = list(pairwise(sorted(channels)))
        self.narrow, self.top_down = nn.ModuleDict(), nn.ModuleDict()
        self.shrink, self.bottom_up = nn.ModuleDict(), nn.ModuleDict()
        for fine, coarse in self.steps:
            width = channels[fine]
            self.narrow[str(coarse)] = ConvNormAct(channels[coarse], width)
            self.top_down[str(fine)] = C3(2 * width, width, repeats, residual=False)
            self.shrink[str(fine)] = ConvNormAct(width, width, kernel=3, stride=2)
            self.bottom_up[str(coarse)] = C3(2 * width, channels[coarse], repeats, residual=False)

    def forward(self, features: Mapping[int, Tensor]) -> list[Tensor]:
        x = features[self.steps[-1][1]]
        narrowed = {}
        for fine, coarse in reversed(self.steps):
            narrowed[coarse] = self.narrow[str(coarse)](x)
            enlarged = functional.interpolate(narrowed[coarse], scale_factor=2.0)
            x = self.top_down[str(fine)](torch.cat([enlarged, features[fine]], dim=1))
        outputs = [x]
        for fine, coarse in self.steps:
            x = self.bottom_up[str(coarse)](torch.cat([self.shrink[str(fine)](x), narrowed[coarse]], dim=1))
            outputs.append(x)
        return outputs
