"""How four logits become a box."""

from typing import NamedTuple

import torch
from torch import Tensor

_LARGEST_EXPONENT = 10.0


class BoxCoding(NamedTuple):
    reach: float  # how many cells wide the range of a box's centre is
    exponential: bool  # Darknet's sizes are exp(t) times the anchor's; YOLOv5's are (2 sigmoid(t)) squared

    @property
    def reaches_neighbours(self) -> bool:
        return self.reach >= 2

    def decode(self, logits: Tensor, cells: Tensor, anchors: Tensor, stride: int) -> Tensor:
        """Corner boxes in pixels, from (n, 4) logits, the (x, y) of their cells and their anchors' sizes."""
        shift, size = logits.float().split(2, dim=1)
        centre = (cells + 0.5 + (shift.sigmoid() - 0.5) * self.reach) * stride
        stretch = size.clamp(max=_LARGEST_EXPONENT).exp() if self.exponential else (2 * size.sigmoid()).square()
        return torch.cat([centre - stretch * anchors / 2, centre + stretch * anchors / 2], dim=1)
