"""A head with no anchors. Each cell has the logits of one box, and for each class a score of how well that box fits."""

import math
from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from model_defs.detector import Candidates
from model_defs.heads.box_coding import bounded_exp, corners
from model_defs.heads.grid import Grid, joined
from model_defs.heads.head import Head

FIRST_CLASS = 4

_FIRST_SIZE = 2.5  # in cells


class PointHead(Head):
    per_cell = 1

    def __init__(self, channels: Mapping[int, int], classes: int) -> None:
        super().__init__(channels, classes)
        self.outputs = nn.ModuleDict({str(stride): self._output(channels[stride], stride) for stride in self.strides})

    def _output(self, channels: int, stride: int) -> nn.Conv2d:
        conv = nn.Conv2d(channels, FIRST_CLASS + self.classes, 1)
        assert conv.bias is not None
        # Start from a prior of 8 objects in a 640 px square, or background swamps the first steps.
        conv.bias.detach()[FIRST_CLASS:] += math.log(8 / self.classes / (640 / stride) ** 2)
        return conv

    @staticmethod
    def decode(logits: Tensor, cells: Tensor, strides: Tensor, dim: int = -1) -> Tensor:
        """Corner boxes in pixels, from fp32 logits, the (x, y) of their cells and their levels' strides."""
        shift, size = logits.narrow(dim, 0, 2), logits.narrow(dim, 2, 2)
        return corners((cells + 0.5 + shift) * strides, _FIRST_SIZE * strides * bounded_exp(size), dim)

    def decode_level(self, level: int, logits: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        return self.decode(logits, cells, self.level_strides[level].float(), dim=1), logits[:, FIRST_CLASS:].sigmoid()

    def candidates(self, levels: Sequence[Tensor], min_score: float) -> Candidates:
        everything = joined(levels)[:, :, 0]
        scores = everything[..., FIRST_CLASS:].float().sigmoid()
        image, cell, label = (scores >= min_score).nonzero(as_tuple=True)
        level, points = Grid(levels, self.level_strides).locate(cell)
        boxes = self.decode(everything[image, cell, :FIRST_CLASS].float(), points, self.level_strides[level, None])
        return Candidates(boxes, scores[image, cell, label], label, image)
