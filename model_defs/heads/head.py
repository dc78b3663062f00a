from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from model_defs.class_map import ClassMap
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

    def remap_classes(self, own: Tensor, source: Tensor, classes: ClassMap) -> Tensor | None:
        """An output layer's weight or bias `own`, with the rows of `source` for the box and for the shared classes.

        None if the source is another kind of head, or has another width.
        """
        first_class = len(own) // self.per_cell - self.classes
        if source.shape != (self.per_cell * (first_class + classes.source_count), *own.shape[1:]):
            return None
        rows = own.clone().unflatten(0, (self.per_cell, -1))
        source_rows = source.unflatten(0, (self.per_cell, -1))
        rows[:, :first_class] = source_rows[:, :first_class]
        for label, source_label in classes.shared.items():
            rows[:, first_class + label] = source_rows[:, first_class + source_label]
        return rows.flatten(0, 1)

    @abstractmethod
    def candidates(self, levels: Sequence[Tensor], min_score: float) -> Candidates:
        """Every (box, class) that scores at least `min_score`."""

    @abstractmethod
    def decode_level(self, level: int, logits: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """All of a level's boxes and scores, from (batch, logits, predictions in a cell, cells) and the (2, 1, cells)
        x and y. They come in that layout too, whose long rows suit other runtimes' vector code.
        """
