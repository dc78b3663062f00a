from collections.abc import Mapping

from torch import Tensor, nn

from model_defs.blocks.conv import ConvNormAct
from model_defs.blocks.csp import C3
from model_defs.blocks.pooling import SPPF


class CSPDarknet(nn.Module):
    """YOLOv5's backbone. `channels` is keyed by stride from 2 up, and `repeats` from 4 up."""

    def __init__(self, channels: Mapping[int, int], repeats: Mapping[int, int]) -> None:
        super().__init__()
        self.stem = ConvNormAct(3, channels[2], kernel=6, stride=2)
        self.stages = nn.ModuleDict(
            {
                str(stride): nn.Sequential(
                    ConvNormAct(channels[stride // 2], channels[stride], kernel=3, stride=2),
                    C3(channels[stride], channels[stride], count, residual=True),
                )
                for stride, count in repeats.items()
            }
        )
        self.pyramid = SPPF(channels[max(repeats)])

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        x = self.stem(images)
        features = {}
        for stride, stage in self.stages.items():
            x = features[int(stride)] = stage(x)
        features[max(features)] = self.pyramid(x)
        return features
