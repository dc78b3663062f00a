"""A batch's labels, as the losses take them. No shape in a loss depends on a value, and none waits for the device."""

from typing import NamedTuple

import torch
from torch import Tensor

from model_defs.heads.grid import Grid


class Targets(NamedTuple):
    """Boxes are x1, y1, x2, y2 in input pixels. To YOLO's losses, a box of zeros is padding."""

    boxes: Tensor
    labels: Tensor
    images: Tensor  # each box's place in the batch
    ignored_boxes: Tensor
    ignored_images: Tensor


def ignored_cells(targets: Targets, grid: Grid, batch: int) -> Tensor:
    """A flat mask, by the grid's numbers, of the cells that an ignored region touches."""
    # Each region adds 1 at two of its corners and -1 at the others; running sums then fill it in.
    rows, columns = grid.shapes[0]
    edges = targets.ignored_boxes / grid.strides[0]
    low, high = edges[:, :2].floor(), edges[:, 2:].ceil()
    x, y = torch.stack([low, high], dim=1).long().clamp(min=0).minimum(grid.sizes[0]).unbind(dim=2)
    places = (targets.ignored_images[:, None, None] * (rows + 1) + y[:, :, None]) * (columns + 1) + x[:, None]
    signs = (2 * torch.eye(2, device=edges.device) - 1).expand(len(edges), 2, 2)
    marks = edges.new_zeros(batch * (rows + 1) * (columns + 1)).index_add_(0, places.flatten(), signs.flatten())
    finest = marks.view(batch, rows + 1, columns + 1).cumsum(dim=1).cumsum(dim=2)[:, :rows, :columns]
    levels = [finest.unflatten(2, (wide, -1)).unflatten(1, (tall, -1)).amax(dim=(2, 4)) for tall, wide in grid.shapes]
    return torch.cat([level.flatten(1) for level in levels], dim=1).flatten() > 0
