from collections.abc import Mapping

from torch import Tensor, nn


class StagedBackbone(nn.Module):
    """A stem, then one stage for each stride."""

    def __init__(self, stem: nn.Module, stages: Mapping[int, nn.Module]) -> None:
        super().__init__()
        self.stem = stem
        self.stages = nn.ModuleDict({str(stride): stage for stride, stage in stages.items()})

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        x = self.stem(images)
        features = {}
        for stride, stage in self.stages.items():
            x = features[int(stride)] = stage(x)
        return features
