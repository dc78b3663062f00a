"""IoU with penalties, between corner boxes along the last axis. The loss is one minus the value."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from model_defs.spec import BoxLoss

_EPS = 1e-7


class _Pair(NamedTuple):
    iou: Tensor
    centre_penalty: Tensor
    size: Tensor
    target_size: Tensor
    hull_size: Tensor


def _compare(boxes: Tensor, targets: Tensor) -> _Pair:
    low, high = boxes.split(2, dim=-1)
    target_low, target_high = targets.split(2, dim=-1)
    size, target_size = high - low, target_high - target_low
    overlap = _area((high.minimum(target_high) - low.maximum(target_low)).clamp(min=0))
    hull_size = high.maximum(target_high) - low.minimum(target_low)
    distance = ((low + high - target_low - target_high) / 2).square().sum(dim=-1)
    iou = overlap / (_area(size) + _area(target_size) - overlap + _EPS)
    return _Pair(iou, distance / (hull_size.square().sum(dim=-1) + _EPS), size, target_size, hull_size)


def _area(size: Tensor) -> Tensor:
    return size[..., 0] * size[..., 1]


def _slope(size: Tensor) -> Tensor:
    return torch.atan2(size[..., 0], size[..., 1] + _EPS)


def iou(boxes: Tensor, targets: Tensor) -> Tensor:
    """The intersection over union of each corner box with its target."""
    return _compare(boxes, targets).iou


def ciou(boxes: Tensor, targets: Tensor) -> Tensor:
    """Complete IoU: IoU less penalties for the distance of the centres and for the aspect ratio."""
    pair = _compare(boxes, targets)
    aspect = (_slope(pair.target_size) - _slope(pair.size)).square() * (4 / math.pi**2)
    weight = (aspect / (1 - pair.iou + aspect + _EPS)).detach()
    return pair.iou - pair.centre_penalty - weight * aspect


def eiou(boxes: Tensor, targets: Tensor) -> Tensor:
    """Efficient IoU: IoU less penalties for the distance of the centres, for the width and for the height."""
    pair = _compare(boxes, targets)
    sides = (pair.size - pair.target_size).square() / (pair.hull_size.square() + _EPS)
    return pair.iou - pair.centre_penalty - sides.sum(dim=-1)


PENALISED_IOU: dict[BoxLoss, Callable[[Tensor, Tensor], Tensor]] = {"ciou": ciou, "eiou": eiou}
