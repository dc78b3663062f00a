from collections.abc import Mapping
from itertools import pairwise

from torch import Tensor, nn

from model_defs.blocks.conv import ConvNormAct
from model_defs.necks.parts import NeckParts


class PAN(nn.Module):
    """YOLOv5's neck: a top-down pass, then a bottom-up one, over the strides that key `channels`.

    Layers are named by stride, so a model with one more level keeps the names of the others.
    """

    def __init__(self, channels: Mapping[int, int], parts: NeckParts) -> None:
        super().__init__()
        self.channels = channels
        self.steps = list(pairwise(sorted(channels)))
        self.narrow, self.upsample, self.top_down, self.shrink, self.bottom_up = (nn.ModuleDict() for _ in range(5))
        for fine, coarse in self.steps:
            width = channels[fine]
            self.narrow[str(coarse)] = ConvNormAct(channels[coarse], width)
            self.upsample[str(coarse)] = parts.upsample(width)
            self.top_down[str(fine)] = parts.fuse(width, width)
            self.shrink[str(fine)] = ConvNormAct(width, width, kernel=3, stride=2)
            self.bottom_up[str(coarse)] = parts.fuse(width, channels[coarse])

    def forward(self, features: Mapping[int, Tensor]) -> dict[int, Tensor]:
        x = features[max(self.channels)]
        narrowed = {}
        for fine, coarse in reversed(self.steps):
            narrowed[coarse] = self.narrow[str(coarse)](x)
            x = self.top_down[str(fine)](self.upsample[str(coarse)](narrowed[coarse]), features[fine])
        outputs = {min(self.channels): x}
        for fine, coarse in self.steps:
            outputs[coarse] = self.bottom_up[str(coarse)](self.shrink[str(fine)](outputs[fine]), narrowed[coarse])
        return outputs
