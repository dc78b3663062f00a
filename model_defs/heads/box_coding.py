"""How four logits become a box."""

from typing import NamedTuple

import torch
from torch import Tensor

_LARGEST_EXPONENT = 10.0


class BoxCoding(NamedTuple):
    reach: float  # how many cells wide the range of a box's centre is
    exponential: bool  # Darknet's sizes are exp(t) times the anchor's; YOLOv5's are (2 sigmoid(t)) squared


def bounded_exp(logits: Tensor) -> Tensor:
    return logits.clamp(max=_LARGEST_EXPONENT).exp()


def corners(centre: Tensor, size: Tensor, dim: int = -1) -> Tensor:
    half = size / 2
    return torch.cat([centre - half, centre + half], dim)
