"""The losses of the anchor heads, in fp32. Each gives the weighted box, objectness and class terms."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from model_defs.heads.anchor_head import OBJECTNESS, AnchorHead
from model_defs.heads.grid import Grid, joined
from model_defs.losses.assignment import fitting_anchors, nearest_cells
from model_defs.losses.iou import PENALISED_IOU
from model_defs.losses.targets import Targets, ignored_cells
from model_defs.spec import BoxLoss, LossConfig

ANCHOR_TERMS = ("box", "objectness", "classification")

# YOLOv5's weights are stated for 640 px squares, 80 classes and three levels; other shapes are scaled to those.
_YOLOV5_WEIGHTS = {"box": 0.05, "objectness": 1.0, "classification": 0.5}
_REFERENCE_SIDE, _REFERENCE_CLASSES, _REFERENCE_LEVELS = 640, 80, 3
_LEVEL_BALANCE = {2: (4.0, 1.0), 3: (4.0, 1.0, 0.4), 4: (4.0, 1.0, 0.25, 0.06)}


class LevelErrors(NamedTuple):
    """Sums over a batch, one for each level."""

    box: Tensor
    objectness: Tensor
    classification: Tensor
    matches: Tensor
    strides: Sequence[int]
    per_cell: int


def level_errors(
    head: AnchorHead, levels: Sequence[Tensor], targets: Targets, box_loss: BoxLoss, max_ratio: float
) -> LevelErrors:
    """Match each box to the anchors whose sides are within `max_ratio` of its own, and sum the errors."""
    grid, batch = Grid(levels, head.level_strides), len(levels[0])
    logits = joined(levels).float().flatten(0, 2)
    # From here on the axes are box, level, nearby cell and anchor.
    cells, usable = nearest_cells(targets.boxes, grid, head.reaches_neighbours)
    matched = usable[..., None] & fitting_anchors(targets.boxes, head.anchors, max_ratio)[:, :, None]
    anchors = torch.arange(head.per_cell, device=logits.device)
    slots = (grid.number(cells, targets.images)[..., None] * head.per_cell + anchors).flatten()
    chosen = logits.index_select(0, slots).view(*matched.shape, logits.shape[1])

    strides, reaches = grid.strides[:, None, None, None], head.reaches[:, None, None, None]
    boxes = head.decode(chosen, cells[:, :, :, None], head.anchors[:, None], strides, reaches)
    quality = PENALISED_IOU[box_loss](boxes, targets.boxes[:, None, None, None])
    box = ((1 - quality) * matched).sum(dim=(0, 2, 3))

    # Where two boxes share a slot the better fit wins; a plain assignment would depend on thread timing.
    fit = torch.where(matched, quality.detach().clamp(min=0), -1).flatten()
    wanted = logits.new_full([len(logits)], -1).scatter_reduce_(0, slots, fit, "amax").view(-1, head.per_cell)
    valid_mask = (wanted >= 0) | ~ignored_cells(targets, grid, batch)[:, None]
    errors = valid_mask * _cross_entropy(logits[:, OBJECTNESS].view_as(wanted), wanted.clamp(min=0))
    by_level = errors.view(batch, -1).split([rows * columns * head.per_cell for rows, columns in grid.shapes], 1)
    objectness = torch.stack([level.sum() for level in by_level])

    classification = torch.zeros_like(box)
    if head.classes > 1:
        is_label = targets.labels[:, None, None, None, None] == torch.arange(head.classes, device=logits.device)
        guesses = chosen[..., OBJECTNESS + 1 :]
        errors = _cross_entropy(guesses, is_label.float().expand_as(guesses)).sum(dim=4)
        classification = (errors * matched).sum(dim=(0, 2, 3))
    return LevelErrors(box, objectness, classification, matched.sum(dim=(0, 2, 3)), head.strides, head.per_cell)


def yolov5_loss(errors: LevelErrors, batch: int, config: LossConfig) -> Tensor:
    """Each level's box and class terms are means over its matches, and its objectness a mean over its cells."""
    levels, matches = len(errors.strides), errors.matches.clamp(min=1)
    objectness = [
        level * (balance / (batch * errors.per_cell * (_REFERENCE_SIDE / stride) ** 2))
        for level, stride, balance in zip(
            errors.objectness.unbind(), errors.strides, _LEVEL_BALANCE[levels], strict=True
        )
    ]
    terms = errors.box / matches, torch.stack(objectness), errors.classification / (matches * _REFERENCE_CLASSES)
    weights = [config.weight(term, _YOLOV5_WEIGHTS[term]) for term in ANCHOR_TERMS]
    return _weighted(terms, weights) * (_REFERENCE_LEVELS / levels)


def per_match_loss(errors: LevelErrors, config: LossConfig) -> Tensor:
    """Zhao's: everything summed, over the number of matched anchors."""
    weights = [config.weight(term) for term in ANCHOR_TERMS]
    return _weighted(errors[:3], weights) / errors.matches.sum().clamp(min=1)


def _cross_entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, wanted, reduction="none")


def _weighted(terms: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    return torch.stack([term.sum() * weight for term, weight in zip(terms, weights, strict=True)])
