from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from model_defs.detector import Candidates


class Head(nn.Module, ABC):
    """Gives (batch, rows, columns, predictions in a cell, logits) for each level. The classes' logits come last."""

    per_cell: int
    level_strides: Tensor
    outputs: nn.ModuleDict

    def __init__(self, channels: Mapping[int, int], classes: int) -> None:
        super().__init__()
        self.strides = sorted(channels)
        self.classes = classes
        self.register_buffer("level_strides", torch.tensor(self.strides), persistent=False)

    def forward(self, features: Mapping[int, Tensor]) -> list[Tensor]:
        return [
            conv(features[int(stride)]).permute(0, 2, 3, 1).unflatten(3, (self.per_cell, -1))
            for stride, conv in self.outputs.items()
        ]

    @abstractmethod
    def candidates(self, levels: Sequence[Tensor], min_score: float) -> Candidates:
        """Every (box, class) that scores at least `min_score`."""

    @abstractmethod
    def decode_level(self, level: int, logits: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """All of a level's boxes and scores, from (batch, logits, predictions in a cell, cells) and the (2, 1, cells)
        x and y. They come in that layout too, whose long rows suit other runtimes' vector code.
        """
