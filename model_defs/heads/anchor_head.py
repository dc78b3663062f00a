"""The YOLO head. Each anchor of each cell has the logits of a box, its objectness and the classes."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from model_defs.detector import Candidates
from model_defs.heads.box_coding import BoxCoding, bounded_exp, corners
from model_defs.heads.grid import Grid, joined
from model_defs.heads.head import Head

OBJECTNESS = 4


class AnchorHead(Head):
    anchors: Tensor
    reaches: Tensor

    def __init__(
        self,
        channels: Mapping[int, int],
        classes: int,
        anchors: Sequence[tuple[float, float]],
        codings: Mapping[int, BoxCoding],
    ) -> None:
        super().__init__(channels, classes)
        self.per_cell = len(anchors) // len(channels)
        reaches = [float(codings[stride].reach) for stride in self.strides]
        self.reaches_neighbours = min(reaches) >= 2
        self.exponential = codings[self.strides[0]].exponential
        sizes = torch.tensor(anchors, dtype=torch.float32).view(len(channels), self.per_cell, 2)
        self.register_buffer("anchors", sizes, persistent=False)
        self.register_buffer("reaches", torch.tensor(reaches), persistent=False)
        self.outputs = nn.ModuleDict({str(stride): self._output(channels[stride], stride) for stride in self.strides})

    def _output(self, channels: int, stride: int) -> nn.Conv2d:
        conv = nn.Conv2d(channels, self.per_cell * (5 + self.classes), 1)
        assert conv.bias is not None
        # Start from a prior of 8 objects in a 640 px square, or background swamps the first steps.
        bias = conv.bias.detach().view(self.per_cell, -1)
        bias[:, OBJECTNESS] += math.log(8 / (640 / stride) ** 2)
        bias[:, OBJECTNESS + 1 :] -= math.log(self.classes)
        return conv

    def decode(
        self, logits: Tensor, cells: Tensor, anchors: Tensor, strides: Tensor, reaches: Tensor, dim: int = -1
    ) -> Tensor:
        """Corner boxes in pixels, from fp32 logits, the (x, y) of their cells, and what their levels give them."""
        shift, size = logits.narrow(dim, 0, 2), logits.narrow(dim, 2, 2)
        centre = (cells + 0.5 + (shift.sigmoid() - 0.5) * reaches) * strides
        stretch = bounded_exp(size) if self.exponential else (2 * size.sigmoid()).square()
        return corners(centre, anchors * stretch, dim)

    def decode_level(self, level: int, logits: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        anchors, stride = self.anchors[level].t()[:, :, None], self.level_strides[level].float()
        boxes = self.decode(logits, cells, anchors, stride, self.reaches[level], dim=1)
        return boxes, self._scores(logits, dim=1)

    def _scores(self, logits: Tensor, dim: int) -> Tensor:
        scores = logits.narrow(dim, OBJECTNESS, 1).sigmoid()
        return scores * logits.narrow(dim, OBJECTNESS + 1, self.classes).sigmoid() if self.classes > 1 else scores

    def candidates(self, levels: Sequence[Tensor], min_score: float) -> Candidates:
        everything = joined(levels)
        # No score exceeds its objectness, so nearly all cells are dropped before anything is decoded.
        image, cell, anchor = (everything[..., OBJECTNESS].float().sigmoid() >= min_score).nonzero(as_tuple=True)
        logits = everything[image, cell, anchor].float()
        scores = self._scores(logits, dim=1)
        level, points = Grid(levels, self.level_strides).locate(cell)
        boxes = self.decode(
            logits, points, self.anchors[level, anchor], self.level_strides[level, None], self.reaches[level, None]
        )
        kept, labels = (scores >= min_score).nonzero(as_tuple=True)
        return Candidates(boxes[kept], scores[kept, labels], labels, image[kept])
