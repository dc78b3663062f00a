"""The YOLO head. Each level gives (batch, rows, columns, anchors, 5 + classes) logits: box, objectness, classes."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from model_defs.detector import Candidates
from model_defs.heads.box_coding import BoxCoding
from model_defs.spec import ANCHORS_PER_LEVEL

OBJECTNESS = 4


class AnchorHead(nn.Module):
    anchors: Tensor

    def __init__(
        self,
        channels: Mapping[int, int],
        classes: int,
        anchors: Sequence[tuple[float, float]],
        codings: Mapping[int, BoxCoding],
    ) -> None:
        super().__init__()
        self.strides = sorted(channels)
        self.classes = classes
        self.codings = [codings[stride] for stride in self.strides]
        sizes = torch.tensor(anchors, dtype=torch.float32).view(len(channels), ANCHORS_PER_LEVEL, 2)
        self.register_buffer("anchors", sizes, persistent=False)
        self.outputs = nn.ModuleDict({str(stride): self._output(channels[stride], stride) for stride in self.strides})

    def _output(self, channels: int, stride: int) -> nn.Conv2d:
        conv = nn.Conv2d(channels, ANCHORS_PER_LEVEL * (5 + self.classes), 1)
        assert conv.bias is not None
        # Start from a prior of 8 objects in a 640 px square, or background swamps the first steps.
        bias = conv.bias.detach().view(ANCHORS_PER_LEVEL, -1)
        bias[:, OBJECTNESS] += math.log(8 / (640 / stride) ** 2)
        bias[:, OBJECTNESS + 1 :] -= math.log(self.classes)
        return conv

    def forward(self, features: Mapping[int, Tensor]) -> list[Tensor]:
        return [
            conv(features[int(stride)]).permute(0, 2, 3, 1).unflatten(3, (ANCHORS_PER_LEVEL, -1))
            for stride, conv in self.outputs.items()
        ]

    def candidates(self, levels: Sequence[Tensor], min_score: float) -> Candidates:
        """Every (box, class) of one image that scores at least `min_score`. `levels` has no batch dimension."""
        found = []
        for level, anchors, stride, coding in zip(levels, self.anchors, self.strides, self.codings, strict=True):
            # No score exceeds its objectness, so nearly all cells are dropped before anything is decoded.
            row, column, anchor = (level[..., OBJECTNESS].float().sigmoid() >= min_score).nonzero(as_tuple=True)
            logits = level[row, column, anchor].float()
            scores = logits[:, OBJECTNESS, None].sigmoid()
            if self.classes > 1:
                scores = scores * logits[:, OBJECTNESS + 1 :].sigmoid()
            boxes = coding.decode(logits[:, :4], torch.stack([column, row], dim=1), anchors[anchor], stride)
            kept, labels = (scores >= min_score).nonzero(as_tuple=True)
            found.append((boxes[kept], scores[kept, labels], labels))
        return Candidates(*(torch.cat(parts) for parts in zip(*found, strict=True)))
