"""The losses of the YOLO families, in fp32. Each gives the weighted box, objectness and class terms."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from model_defs.heads.anchor_head import OBJECTNESS, AnchorHead
from model_defs.losses.assignment import Targets, ignored_cells, match
from model_defs.losses.iou import PENALISED_IOU
from model_defs.spec import ANCHORS_PER_LEVEL, BoxLoss, LossConfig

# YOLOv5's weights are stated for 640 px squares, 80 classes and three levels; other shapes are scaled to those.
_YOLOV5_WEIGHTS = (0.05, 1.0, 0.5)
_REFERENCE_SIDE, _REFERENCE_CLASSES, _REFERENCE_LEVELS = 640, 80, 3
_LEVEL_BALANCE = {2: (4.0, 1.0), 3: (4.0, 1.0, 0.4), 4: (4.0, 1.0, 0.25, 0.06)}


class LevelErrors(NamedTuple):
    """The three terms summed over one level of a batch."""

    sums: Tensor
    matches: int
    stride: int


def level_errors(
    head: AnchorHead, levels: Sequence[Tensor], targets: Targets, box_loss: BoxLoss, max_ratio: float
) -> list[LevelErrors]:
    errors = []
    for level, anchors, stride, coding in zip(levels, head.anchors, head.strides, head.codings, strict=True):
        batch, rows, columns, per_cell, _ = level.shape
        logits = level.float().flatten(0, 3)
        matches = match(targets.boxes, anchors, stride, rows, columns, max_ratio, coding.reaches_neighbours)
        x, y = matches.cells.unbind(dim=1)
        slots = ((targets.images[matches.targets] * rows + y) * columns + x) * per_cell + matches.anchors
        matched = logits.index_select(0, slots)

        boxes = coding.decode(matched[:, :4], matches.cells, anchors[matches.anchors], stride)
        quality = PENALISED_IOU[box_loss](boxes, targets.boxes[matches.targets])
        box = (1 - quality).sum()

        # Where two boxes share a slot the better fit wins; a plain assignment would depend on thread timing.
        wanted = logits.new_zeros(len(logits)).scatter_reduce_(0, slots, quality.detach(), "amax")
        taught = (~ignored_cells(targets, stride, batch, rows, columns)).repeat_interleave(per_cell).float()
        taught[slots] = 1
        objectness = binary_cross_entropy_with_logits(logits[:, OBJECTNESS], wanted, taught, reduction="sum")

        classification = torch.zeros_like(box)
        if head.classes > 1:
            labels = one_hot(targets.labels[matches.targets], head.classes).float()
            classification = binary_cross_entropy_with_logits(matched[:, OBJECTNESS + 1 :], labels, reduction="sum")
        errors.append(LevelErrors(torch.stack([box, objectness, classification]), len(slots), stride))
    return errors


def yolov5_loss(errors: Sequence[LevelErrors], batch: int, config: LossConfig) -> Tensor:
    """Each level's box and class terms are means over its matches, and its objectness a mean over its cells."""
    terms = []
    for (sums, matches, stride), balance in zip(errors, _LEVEL_BALANCE[len(errors)], strict=True):
        slots, count = batch * ANCHORS_PER_LEVEL * (_REFERENCE_SIDE / stride) ** 2, max(matches, 1)
        terms.append(sums / sums.new_tensor([count, slots / balance, count * _REFERENCE_CLASSES]))
    return torch.stack(terms).mean(dim=0) * _REFERENCE_LEVELS * terms[0].new_tensor(config.weights(_YOLOV5_WEIGHTS))


def per_match_loss(errors: Sequence[LevelErrors], config: LossConfig) -> Tensor:
    """Zhao's: everything summed, over the number of matched anchors."""
    sums = torch.stack([level.sums for level in errors]).sum(dim=0)
    return sums * sums.new_tensor(config.weights()) / max(sum(level.matches for level in errors), 1)
