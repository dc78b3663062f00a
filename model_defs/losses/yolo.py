from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from model_defs.heads.anchor_head import OBJECTNESS, AnchorHead, decode_boxes
from model_defs.losses.assignment import Targets, ignored_cells, match
from model_defs.losses.iou import PENALISED_IOU
from model_defs.spec import BoxLoss, LossConfig

TERMS = ("box", "objectness", "classification")

# YOLOv5's weights are stated for 640 px squares, 80 classes and three levels; other shapes are scaled to those.
_REFERENCE_SIDE, _REFERENCE_CLASSES, _REFERENCE_LEVELS = 640, 80, 3
_LEVEL_BALANCE = {3: (4.0, 1.0, 0.4), 4: (4.0, 1.0, 0.25, 0.06)}


class YoloLoss:
    """YOLOv5's loss, in fp32. Gives the weighted `TERMS` for an average image of the batch."""

    def __init__(self, head: AnchorHead, box_loss: BoxLoss, config: LossConfig) -> None:
        self.head = head
        self.penalised_iou = PENALISED_IOU[box_loss]
        self.config = config

    def __call__(self, levels: Sequence[Tensor], targets: Targets) -> Tensor:
        per_level = zip(levels, self.head.anchors, self.head.strides, _LEVEL_BALANCE[len(levels)], strict=True)
        terms = torch.stack([self._level(*level, targets) for level in per_level])
        return terms.mean(dim=0) * _REFERENCE_LEVELS

    def _level(self, level: Tensor, anchors: Tensor, stride: int, balance: float, targets: Targets) -> Tensor:
        batch, rows, columns, per_cell, _ = level.shape
        logits = level.float().flatten(0, 3)
        matches = match(targets.boxes, anchors, stride, rows, columns, self.config.anchor_ratio)
        x, y = matches.cells.unbind(dim=1)
        slots = ((targets.images[matches.targets] * rows + y) * columns + x) * per_cell + matches.anchors
        matched = logits.index_select(0, slots)
        count = max(len(slots), 1)

        boxes = decode_boxes(matched[:, :4], matches.cells, anchors[matches.anchors], stride)
        quality = self.penalised_iou(boxes, targets.boxes[matches.targets])
        box = (1 - quality).sum() / count

        # Where two boxes share a slot the better fit wins; a plain assignment would depend on thread timing.
        wanted = logits.new_zeros(len(logits)).scatter_reduce_(0, slots, quality.detach(), "amax")
        taught = (~ignored_cells(targets, stride, batch, rows, columns)).repeat_interleave(per_cell).float()
        taught[slots] = 1
        objectness = binary_cross_entropy_with_logits(logits[:, OBJECTNESS], wanted, taught, reduction="sum")
        objectness = objectness * balance / (batch * per_cell * (_REFERENCE_SIDE / stride) ** 2)

        classification = torch.zeros_like(box)
        if self.head.classes > 1:
            labels = one_hot(targets.labels[matches.targets], self.head.classes).float()
            errors = binary_cross_entropy_with_logits(matched[:, OBJECTNESS + 1 :], labels, reduction="sum")
            classification = errors / (count * _REFERENCE_CLASSES)

        weights = self.config
        return torch.stack(
            [box * weights.box, objectness * weights.objectness, classification * weights.classification]
        )
