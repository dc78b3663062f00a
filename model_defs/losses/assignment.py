"""Which predictions learn which box, and which learn nothing."""

from typing import NamedTuple

import torch
from torch import Tensor


class Targets(NamedTuple):
    """The labels of a batch. Boxes are x1, y1, x2, y2 in input pixels."""

    boxes: Tensor
    labels: Tensor
    images: Tensor  # each box's place in the batch
    ignored_boxes: Tensor
    ignored_images: Tensor


class Matches(NamedTuple):
    targets: Tensor
    anchors: Tensor
    cells: Tensor  # x, y


def match(
    boxes: Tensor, anchors: Tensor, stride: int, rows: int, columns: int, max_ratio: float, neighbours: bool = True
) -> Matches:
    """YOLOv5's rule for one level.

    A box goes to each anchor whose sides are within `max_ratio` of its own: in the cell that holds its
    centre and, with `neighbours`, in the nearer horizontal and the nearer vertical neighbour of that cell.
    """
    ratio = (boxes[:, None, 2:] - boxes[:, None, :2]) / anchors
    fits = ratio.maximum(1 / ratio).amax(dim=2) < max_ratio

    centre = (boxes[:, :2] + boxes[:, 2:]) / (2 * stride)
    home = centre.floor()
    towards = (centre - home - 0.5).sign()
    moves = towards[:, None] * boxes.new_tensor([[0, 0], [1, 0], [0, 1]])
    cells = home[:, None] + moves
    usable = ((cells >= 0) & (cells < boxes.new_tensor([columns, rows]))).all(dim=2)
    usable[:, 1:] &= (towards != 0) & neighbours  # a centre in the very middle of its cell has no nearer neighbour

    target, anchor, neighbour = (fits[:, :, None] & usable[:, None, :]).nonzero(as_tuple=True)
    return Matches(target, anchor, cells[target, neighbour].long())


def ignored_cells(targets: Targets, stride: int, batch: int, rows: int, columns: int) -> Tensor:
    """A (batch, rows, columns) mask of the cells that an ignored region touches."""
    x1, y1, x2, y2 = (targets.ignored_boxes / stride).split(1, dim=1)
    xs, ys = torch.arange(columns, device=x1.device), torch.arange(rows, device=x1.device)
    touched = ((ys + 1 > y1) & (ys < y2))[:, :, None] & ((xs + 1 > x1) & (xs < x2))[:, None, :]
    return x1.new_zeros(batch, rows, columns).index_add_(0, targets.ignored_images, touched.to(x1.dtype)) > 0
