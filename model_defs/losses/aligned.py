"""The loss of the point head, in fp32: of the cells near a box, those that already predict it best learn it.

The ranking and the soft scores are task-aligned, as in TOOD (Feng et al., 2021). Here a box's candidates are a few
cells at each level, so the cost does not grow with boxes times cells.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from model_defs.heads.grid import Grid, joined
from model_defs.heads.point_head import FIRST_CLASS, PointHead
from model_defs.losses.assignment import central_cells
from model_defs.losses.iou import PENALISED_IOU, iou
from model_defs.losses.targets import Targets, ignored_cells
from model_defs.spec import BoxLoss, LossConfig

ALIGNED_TERMS = ("box", "classification")

_BOX_WEIGHT = 6.0
_CONFIDENCE_POWER, _OVERLAP_POWER = 0.5, 6
MIN_IOU = 0.01  # so that a box which nothing overlaps yet still has a ranking


def aligned_loss(
    head: PointHead, levels: Sequence[Tensor], targets: Targets, box_loss: BoxLoss, config: LossConfig
) -> Tensor:
    """Compute the weighted `ALIGNED_TERMS` from the head's logits at each of its `levels`."""
    grid, batch = Grid(levels, head.level_strides), len(levels[0])
    logits = joined(levels).float().flatten(0, 2)
    scores = logits[:, FIRST_CLASS:]
    cells, usable = central_cells(targets.boxes, grid)
    slots = grid.number(cells, targets.images)
    chosen = logits.index_select(0, slots.flatten()).view(*slots.shape, logits.shape[1])
    # From here on the axes are box and candidate.
    boxes, truth = head.decode(chosen, cells, grid.strides[:, None, None]).flatten(1, 2), targets.boxes[:, None]
    slots, usable = slots.flatten(1), usable.flatten(1)

    with torch.no_grad():
        overlap = iou(boxes, truth).clamp(min=MIN_IOU)
        confidence = scores[slots, targets.labels[:, None]].sigmoid().clamp(min=1e-6)
        fitness = confidence**_CONFIDENCE_POWER * overlap**_OVERLAP_POWER * usable
        learns = usable & (fitness >= fitness.topk(config.positives, dim=1).values[:, -1:])
        # A cell that two boxes want goes to the one that it fits better.
        claim = overlap * learns
        best_claim = logits.new_zeros(len(logits)).scatter_reduce_(0, slots.flatten(), claim.flatten(), "amax")
        learns &= claim >= best_claim[slots]
        fitness, overlap = fitness * learns, overlap * learns
        quality = fitness / fitness.amax(dim=1, keepdim=True).clamp(min=1e-30) * overlap.amax(dim=1, keepdim=True)
        places = (slots * head.classes + targets.labels[:, None]).flatten()
        wanted = logits.new_zeros(scores.numel()).scatter_reduce_(0, places, quality.flatten(), "amax").view_as(scores)
        valid_mask = (best_claim > 0) | ~ignored_cells(targets, grid, batch)

    errors = binary_cross_entropy_with_logits(scores, wanted, reduction="none")
    classification = (errors * valid_mask[:, None]).sum()
    box = ((1 - PENALISED_IOU[box_loss](boxes, truth)) * quality).sum()
    terms = torch.stack([box * config.weight("box", _BOX_WEIGHT), classification * config.weight("classification")])
    return terms / quality.sum().clamp(min=1)
