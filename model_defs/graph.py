"""A YOLO model as one graph, from bytes to scored boxes, for other runtimes."""

import torch
from torch import Tensor, nn

from model_defs.detector import Detector, as_input
from model_defs.families.yolo import Yolo
from model_defs.heads.anchor_head import OBJECTNESS, AnchorHead
from model_defs.heads.point_head import FIRST_CLASS, PointHead

INPUT, OUTPUTS = "pixels", ("boxes", "scores")


class Graph(nn.Module):
    """From (batch, height, width, 3) bytes to corner boxes (batch, n, 4) and their scores (batch, n, classes)."""

    def __init__(self, model: Detector) -> None:
        """Takes `model` over: it can no longer be trained."""
        super().__init__()
        assert isinstance(model, Yolo)
        model.fold_batch_norms()
        self.model = model
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = [], []
        for level, logits in enumerate(self.model(as_input(pixels.float()))):
            ys, xs = torch.meshgrid(torch.arange(logits.shape[1]), torch.arange(logits.shape[2]), indexing="ij")
            decoded = _decode_level(self.model.head, logits, level, torch.stack([xs, ys], dim=2)[:, :, None].float())
            boxes.append(decoded[0].flatten(1, 3))
            scores.append(decoded[1].flatten(1, 3))
        return torch.cat(boxes, dim=1), torch.cat(scores, dim=1)


def _decode_level(head: AnchorHead | PointHead, logits: Tensor, level: int, cells: Tensor) -> tuple[Tensor, Tensor]:
    stride = head.level_strides[level].float()
    if isinstance(head, PointHead):
        return head.decode(logits, cells, stride), logits[..., FIRST_CLASS:].sigmoid()
    boxes = head.decode(logits, cells, head.anchors[level], stride, head.reaches[level])
    chances = logits[..., OBJECTNESS:].sigmoid()
    return boxes, chances[..., :1] * chances[..., 1:] if head.classes > 1 else chances[..., :1]
