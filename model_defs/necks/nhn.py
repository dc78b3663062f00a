from collections.abc import Mapping
from itertools import pairwise

from torch import Tensor, nn

from model_defs.blocks.conv import ConvNormAct
from model_defs.necks.parts import NeckParts


class NHN(nn.Module):
    """Zhang's neck. Every level keeps its backbone stage's width, so that the stage can be added to its output."""

    def __init__(self, channels: Mapping[int, int], parts: NeckParts) -> None:
        super().__init__()
        self.channels = channels
        self.steps = list(pairwise(sorted(channels)))
        self.deepest = ConvNormAct(channels[max(channels)], channels[max(channels)])
        self.finest = ConvNormAct(channels[min(channels)], channels[min(channels)])
        self.enlarge, self.descend, self.reduce, self.ascend = (nn.ModuleDict() for _ in range(4))
        for fine, coarse in self.steps:
            narrow, wide = channels[fine], channels[coarse]
            self.enlarge[str(coarse)] = nn.Sequential(ConvNormAct(wide, narrow), parts.upsample(narrow))
            self.descend[str(fine)] = parts.fuse(narrow, narrow)
            self.reduce[str(fine)] = ConvNormAct(narrow, wide, kernel=3, stride=2)
            self.ascend[str(coarse)] = parts.fuse(wide, wide)

    def forward(self, features: Mapping[int, Tensor]) -> dict[int, Tensor]:
        finest, deepest = min(self.channels), max(self.channels)
        down = {deepest: self.deepest(features[deepest])}
        for fine, coarse in reversed(self.steps):
            down[fine] = self.descend[str(fine)](self.enlarge[str(coarse)](down[coarse]), features[fine])
        up = {finest: self.finest(down[finest])}
        for fine, coarse in self.steps:
            up[coarse] = self.ascend[str(coarse)](self.reduce[str(fine)](up[fine]), down[coarse])
        return {stride: x + features[stride] for stride, x in up.items()}
